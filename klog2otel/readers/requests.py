"""A request and its failure, from what a block, an audit event or an `HTTP` line tells of it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from klog2otel.common.text import shortened, well_formed
from klog2otel.common.times import parse_duration
from klog2otel.records.operations import Failure, FailureKind, Request, Subject

ANSWERED_SIZE = 3000  # about the bytes that a request with no block takes
MAX_ERROR_LENGTH = _MAX_VALUE_LENGTH = 2000

# /api/v1/namespaces/shop/pods/cart-0/status     /apis/apps/v1/deployments
_PATH = re.compile(
    r"(?P<root>/api/[^/]+|/apis/[^/]+/[^/]+)(?P<watch>/watch)?"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!(?:status|finalize)$)[^/]))?"
    r"/(?P<resource>[a-z][a-z0-9-]{0,62})(?:/(?P<name>[^/]*)(?:/(?P<subresource>[a-z][a-z0-9-]{0,31})(?P<rest>/.*)?)?)?",
    re.DOTALL,
)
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
_METHODS = {"LIST": "GET", "WATCH": "GET", "APPLY": "PATCH", "DELETECOLLECTION": "DELETE"}
_PLAIN_RESOURCE = re.compile(r"[a-z0-9./-]{1,80}").fullmatch

_WORDS: dict[FailureKind, str] = {
    "timeout": r"(?i)deadline ?exceeded|time(?:d |-)?out",
    "canceled": r"(?i)cancell?ed",
    "connection": r"connection (?:refused|reset|lost)|no route to host|broken pipe|\bEOF\b",
    "denied": r"(?i)denied|forbidden|unauthorized",
    "conflict": r"already exists|has been modified",
    "not_found": r"not found",
}
_FAILED_WEBHOOK = re.compile(r'failed calling webhook "([^"]{1,253})"')
_TIMEOUT_PARAMETER = re.compile(r"[?&]timeout\w*=")


class ApiPath(NamedTuple):
    root: str
    namespace: str | None
    resource: str
    name: str | None
    subresource: str | None

    @property
    def kind_of_object(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource


@lru_cache(maxsize=1024)
def parse_api_path(path: str) -> ApiPath | None:
    match = _PATH.fullmatch(path)
    return ApiPath(*match.group(*ApiPath._fields)) if match else None


def request_of(verb: str, method: str | None, url: str, fields: Mapping[str, str]) -> Request:
    """`method` counts if the fields name none."""
    path, _, query = url.partition("?")
    if parts := parse_api_path(path):
        resource, subresource = parts.resource, parts.subresource or ""
        namespace, name = parts.namespace or "", parts.name or ""
    else:
        resource, subresource = fields.get("resource", ""), fields.get("subresource", "")
        namespace, name = fields.get("namespace", ""), fields.get("name", "")
        if not (verb and _PLAIN_RESOURCE(resource + subresource)):
            resource = subresource = ""
    printed = fields.get("verb") or fields.get("method") or method or ""
    address = fields.get("client", "")
    return Request(
        verb,
        _METHODS.get(printed, printed),
        path,
        query,
        fields.get("user-agent", ""),
        "" if address in ("unknown", "<redacted>") else address,
        fields.get("protocol", ""),
        resource,
        subresource,
        namespace,
        name,
    )


def request_name(request: Request) -> str:
    """`Patch pods/status`"""
    kind_of_object = "/".join(filter(None, (request.resource, request.subresource)))
    return f"{request.verb} {kind_of_object}" if kind_of_object else request.verb


def answered_subject(verb: str, uri: str, user_agent: str, address: str, name: str = "") -> Subject:
    """What an audit event or an `HTTP` line tells, in the form of a block's root."""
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


def failure_kind(message: str) -> FailureKind:
    return (_remembered_kind if len(message) <= MAX_ERROR_LENGTH else _kind)(message)


def _kind(message: str) -> FailureKind:
    return next((kind for kind, words in _WORDS.items() if re.search(words, message)), "other")


_remembered_kind = lru_cache(maxsize=256)(_kind)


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
