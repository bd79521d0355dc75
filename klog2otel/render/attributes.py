"""The attributes that spans of several kinds share, and the resource of their writer."""

import re
from collections.abc import Mapping
from functools import lru_cache

from klog2otel.common.arguments import Arguments
from klog2otel.common.text import shortened, well_formed
from klog2otel.model import Attributes, Event, Span, Value
from klog2otel.records.operations import Failure, Request
from klog2otel.records.provenance import API_SERVER, Place, Quote, Writer
from klog2otel.render.ids import Ids

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE")
_PROTOCOLS = {"HTTP/1.0": "1.0", "HTTP/1.1": "1.1", "HTTP/2.0": "2", "HTTP/3.0": "3"}
_EVENT_NAMES = {"I": "info", "W": "warning", "E": "error", "F": "fatal"}


class Rendering:
    """What all traces of one run are made with. `given` is the resource that the user asked for."""

    def __init__(self, ids: Ids, given: Mapping[str, str], arguments: Arguments) -> None:
        self.ids, self._given, self._arguments = ids, given, arguments
        # Equal writers get one object, which encoders reuse.
        self.resource = lru_cache(maxsize=1024)(self._resource)
        self._known_file = lru_cache(maxsize=256)(self._file)

    def among_others(self, writer: Writer) -> Mapping[str, str]:
        """In a trace of several services, `--service-name` renames only the API server."""
        return (
            self.resource(writer) if writer.component == API_SERVER else self.resource(writer, True)
        )

    def place(self, place: Place) -> Attributes:
        return {**self._known_file(place.file), "klog.line": place.line}

    def event(self, quote: Quote, name: str = "") -> Event:
        attributes: Attributes = {"klog.message": quote.text, **self.place(quote.place)}
        return Event(name or _EVENT_NAMES[quote.severity], quote.time_ns, attributes)

    def _file(self, file: str) -> Attributes:
        path = shortened(well_formed(self._arguments.beneath(file)), 1024)
        return {"log.file.name": file_name(file), "log.file.path": path}

    def _resource(self, writer: Writer, keeps_name: bool = False) -> Mapping[str, str]:
        origin = writer.origin
        told = {
            "service.name": writer.component,
            "service.version": writer.version,
            "service.instance.id": writer.own_name,
            "host.name": origin.host,
            "k8s.cluster.name": origin.cluster,
            "k8s.namespace.name": origin.namespace,
            "k8s.pod.name": origin.pod,
            "k8s.container.name": origin.container,
        }
        resource = {key: value for key, value in told.items() if value} | dict(self._given)
        return resource | {"service.name": writer.component} if keeps_name else resource


def known(attributes: Mapping[str, Value | None]) -> Attributes:
    """Without those that are empty, zero or false."""
    return {key: value for key, value in attributes.items() if value}


def of_request(request: Request) -> Attributes:
    """OpenTelemetry's conventions, and the short values that people search by."""
    method = request.method
    told = {
        "http.request.method": method if method in _METHODS else method and "_OTHER",
        "url.path": request.path,
        "url.query": request.query,
        "user_agent.original": request.user_agent,
        "client.address": request.address,
        "network.protocol.version": _PROTOCOLS.get(request.protocol),
        "klog.client": request.client,
        "klog.namespace": request.namespace,
    }
    return known(told)


def mark_failed(span: Span, message: str, error_type: str) -> None:
    span.error = message
    span.attributes |= {"error.type": error_type, "klog.failed": True}


def is_inferred(span: Span) -> bool:
    return "klog.inferred" in span.attributes


def error_message(failure: Failure) -> str:
    return f"probable: {failure.message}" if failure.probable else failure.message


def error_type(failure: Failure, status: int | None = None) -> str:
    if failure.kind == "status" and status:
        return str(status)
    return "_OTHER" if failure.kind in ("status", "other") else failure.kind


@lru_cache(maxsize=64)
def file_name(path: str) -> str:
    return shortened(well_formed(re.split(r"[/\\]", path)[-1]), 255)
