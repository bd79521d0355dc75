"""OpenTelemetry's semantic conventions, on top of the printed fields."""

import re
from collections.abc import Mapping

from klog2otel.model import Attributes

_METHODS = {"LIST": "GET", "WATCH": "GET", "APPLY": "PATCH", "DELETECOLLECTION": "DELETE"} | {
    method: method
    for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE")
}
_PROTOCOLS = {"HTTP/1.0": "1.0", "HTTP/1.1": "1.1", "HTTP/2.0": "2", "HTTP/3.0": "3"}
_ERROR_TYPES = {
    "timeout": r"(?i)deadline ?exceeded|time(?:d |-)?out",
    "canceled": r"(?i)cancell?ed",
    "connection": r"connection (?:refused|reset|lost)|no route to host|broken pipe|\bEOF\b",
    "denied": r"(?i)denied|forbidden|unauthorized",
    "conflict": r"already exists|has been modified",
    "not_found": r"not found",
}


def http_attributes(fields: Mapping[str, str], url: str | None, method: str | None) -> Attributes:
    verb = fields.get("verb") or fields.get("method") or method
    path, _, query = (url or "").partition("?")
    client = fields.get("client")
    attributes = {
        "http.request.method": verb and _METHODS.get(verb, "_OTHER"),
        "url.path": path,
        "url.query": query,
        "user_agent.original": fields.get("user-agent"),
        "client.address": None if client in ("unknown", "<redacted>") else client,
        "network.protocol.version": _PROTOCOLS.get(fields.get("protocol", "")),
    }
    return {key: value for key, value in attributes.items() if value}


def error_type(message: str) -> str:
    return next(
        (kind for kind, words in _ERROR_TYPES.items() if re.search(words, message)), "_OTHER"
    )


def client_of(attributes: Attributes) -> str | None:
    """The program that made a request: its user agent up to the first slash."""
    return str(attributes.get("user_agent.original", "")).partition("/")[0] or None
