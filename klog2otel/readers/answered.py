"""A request that an audit event or an `HTTP` line tells of, in the form of a block's root."""

import re
from functools import lru_cache

from msgspec import structs

from klog2otel.common.text import shortened, well_formed
from klog2otel.common.times import parse_duration
from klog2otel.readers.requests import (
    MAX_ERROR_LENGTH,
    failure_kind,
    parse_api_path,
    request_name,
    request_of,
)
from klog2otel.records.operations import NOTABLE_NS as NOTABLE_NS
from klog2otel.records.operations import Failure, Subject

SIZE = 3000  # about the bytes that such a request takes

_MAX_VALUE_LENGTH = 2000
_VERBS = {  # Kubernetes' verbs and HTTP's methods, each with the two names that a block prints
    "get": ("Get", "GET"),
    "head": ("Get", "HEAD"),
    "list": ("List", "LIST"),
    "watch": ("Watch", "WATCH"),
    "create": ("Create", "POST"),
    "post": ("Create", "POST"),
    "update": ("Update", "PUT"),
    "put": ("Update", "PUT"),
    "patch": ("Patch", "PATCH"),
    "apply": ("Patch", "APPLY"),
    "delete": ("Delete", "DELETE"),
    "deletecollection": ("DeleteCollection", "DELETECOLLECTION"),
    "connect": ("Connect", "CONNECT"),
    "proxy": ("Proxy", "CONNECT"),
}
_WATCH_QUERY = re.compile(r"(?:^|&)watch=(?!(?i:false|0)(?:&|$))")  # any other value means yes
_FAILED_WEBHOOK = re.compile(r'failed calling webhook "([^"]{1,253})"')
_TIMEOUT_PARAMETER = re.compile(r"[?&]timeout\w*=")


def answered_subject(verb: str, uri: str, user_agent: str, address: str, name: str = "") -> Subject:
    return _subject(*map(clipped, (verb, uri, user_agent, address, name)))


@lru_cache(maxsize=1024)  # clients ask for the same again, most of all when they are refused
def _subject(verb: str, uri: str, user_agent: str, address: str, name: str) -> Subject:
    path, _, query = uri.partition("?")
    printed, method = _VERBS.get(verb.lower(), ("HTTP Request", verb.upper()))
    parts = parse_api_path(path)
    if _WATCH_QUERY.search(query) or (parts and "/watch/" in path[: len(parts.root) + 7]):
        printed, method = _VERBS["watch"]
    elif parts and not parts.name and printed in ("Get", "Delete"):
        printed, method = _VERBS["list" if printed == "Get" else "deletecollection"]
    known = {
        "client": address,
        "resource": parts and parts.resource,
        "subresource": parts and parts.subresource,
        "namespace": parts and parts.namespace,
        "name": (parts and parts.name) or name,
        "url": path,
        "user-agent": user_agent,
        "verb": method,
    }
    fields = {key: value for key, value in known.items() if value}
    request = request_of(printed, method, uri, fields)
    if name and not request.name:  # a Create names its object only in its body
        request = structs.replace(request, name=name)
    return Subject("trace", printed, request_name(request), fields, "server", request=request)


def failure_of(status: int | None, message: str, source: str) -> Failure | None:
    """A request failed if the server could not answer it, or turned it away for load."""
    if status is None or not (status >= 500 or status == 429):
        return None
    return _failure(status, shortened(well_formed(message), MAX_ERROR_LENGTH), source)


@lru_cache(maxsize=256)
def _failure(status: int, message: str, source: str) -> Failure:
    timed_out = status == 504 or failure_kind(_TIMEOUT_PARAMETER.sub("", message)) == "timeout"
    webhook = _FAILED_WEBHOOK.search(message)
    return Failure(
        "timeout" if timed_out else "status",
        message or f"{source} records response {status}",
        webhook=webhook[1] if webhook else None,
        failed_closed=bool(webhook),
    )


def length_ns(text: object) -> int:
    """A Go duration; 0 if it is none."""
    return max(parse_duration(text) or 0, 0) if isinstance(text, str) else 0


def clipped(value: str) -> str:
    if len(value) <= _MAX_VALUE_LENGTH and value.isascii():
        return value
    return well_formed(shortened(value, _MAX_VALUE_LENGTH))
