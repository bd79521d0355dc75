"""A record's writer, as the resource of its spans."""

from collections.abc import Mapping
from functools import lru_cache

from klog2otel.records.provenance import API_SERVER, Writer


class Resources:
    """`given` is what the user asked for. Equal writers get one object, which encoders reuse."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = given
        self._resource = lru_cache(maxsize=1024)(self._new_resource)

    def of(self, writer: Writer) -> Mapping[str, str]:
        return self._resource(writer, False)

    def among_others(self, writer: Writer) -> Mapping[str, str]:
        """In a trace of several services, `--service-name` renames only the API server."""
        return self._resource(writer, writer.component != API_SERVER)

    def _new_resource(self, writer: Writer, keeps_name: bool) -> Mapping[str, str]:
        origin = writer.origin
        known = {
            "service.name": writer.component,
            "service.version": writer.version,
            "service.instance.id": writer.own_name,
            "host.name": origin.host,
            "k8s.cluster.name": origin.cluster,
            "k8s.namespace.name": origin.namespace,
            "k8s.pod.name": origin.pod,
            "k8s.container.name": origin.container,
        }
        resource = {key: value for key, value in known.items() if value} | dict(self._given)
        return resource | {"service.name": writer.component} if keeps_name else resource
