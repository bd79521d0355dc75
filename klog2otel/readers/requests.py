"""A request, from its path and the fields that a block or another log prints, and the few kinds
into which its errors fall."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from klog2otel.records.operations import FailureKind, Request

# /api/v1/namespaces/shop/pods/cart-0/status     /apis/apps/v1/deployments
_PATH = re.compile(
    r"(?P<root>/api/[^/]+|/apis/[^/]+/[^/]+)(?P<watch>/watch)?"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!(?:status|finalize)$)[^/]))?"
    r"/(?P<resource>[a-z][a-z0-9-]{0,62})(?:/(?P<name>[^/]*)(?:/(?P<subresource>[a-z][a-z0-9-]{0,31})(?P<rest>/.*)?)?)?",
    re.DOTALL,
)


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
MAX_ERROR_LENGTH = 2000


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


def failure_kind(message: str) -> FailureKind:
    return (_remembered_kind if len(message) <= MAX_ERROR_LENGTH else _kind)(message)


def _kind(message: str) -> FailureKind:
    return next((kind for kind, words in _WORDS.items() if re.search(words, message)), "other")


_remembered_kind = lru_cache(maxsize=256)(_kind)
