"""One span for each printed item."""

import re
from collections.abc import Callable
from functools import lru_cache

import orjson

from klog2otel.common.limits import MAX_FIELD_BYTES, MAX_FIELDS
from klog2otel.common.text import shortened, well_formed
from klog2otel.model import Attributes, Span, SpanKind
from klog2otel.readers.blocks.fields import NO_ERROR, parse_fields
from klog2otel.readers.blocks.records import Block
from klog2otel.render import names
from klog2otel.render.conventions import error_type, http_attributes
from klog2otel.render.ids import ID_STEM_LENGTH, id_ending
from klog2otel.report import Notice

MAX_STATUS_LENGTH = 2000

_AUDIT_ID = re.compile(
    r"((?:accept:[^:]*,|)audit-id:)([0-9a-f-]{36})(,[a-z][\w-]*:(?!//).*)", re.ASCII | re.DOTALL
).match
_CACHED_LENGTH = 2000


_Description = tuple[str, SpanKind, Attributes, str | None]  # name, kind, attributes, error


def spans_of(block: Block, trace_id: str, notify: Callable[[Notice], None]) -> list[Span]:
    spans: list[Span] = []
    stem, parent_id = trace_id[:ID_STEM_LENGTH], None
    for index, item in enumerate(block.items):
        fields = item.fields
        # Apart from their audit id most requests repeat, and so does the work of describing them.
        if audit := fields and _AUDIT_ID(fields):
            before, audit_id, after = audit.groups()
            fields = before + after
        if not fields or len(fields) < _CACHED_LENGTH:
            name, kind, attributes, error = _describe_cached(item.kind, item.name, fields)
        else:
            name, kind, attributes, error = _describe(item.kind, item.name, fields)
            if "klog.truncated" in attributes:
                message = f"Trace[{block.number}] has fields past the limits; they are shortened"
                notify(Notice("warning", message, block.file, block.lines[0][0]))
        attributes = attributes.copy()
        if audit:
            attributes["audit-id"] = audit_id
        if item.printed_ms is not None:
            attributes["klog.printed_ms"] = item.printed_ms
        if item.inferred:
            attributes["klog.inferred"] = True
        if index:
            parent = spans[item.parent]
            parent_id = parent.span_id
            if name == "About to write a response" and parent.name[:4] in ("Get", "Get "):
                name = names.STORAGE_READ
        own_id = stem + id_ending(index)
        spans.append(
            Span(name, own_id, parent_id, item.start_ns, item.end_ns, attributes, kind, error)
        )
        if error:
            _fail_ancestors(block, spans, error)
    root = spans[0].attributes
    if block.number is not None:
        root["klog.trace.number"] = block.number
    if block.damage:
        root["klog.incomplete"] = True
    root["log.file.name"] = file_name(block.file)
    root["klog.line"] = block.lines[0][0]
    return spans


@lru_cache(maxsize=64)
def file_name(path: str) -> str:
    return shortened(well_formed(re.split(r"[/\\]", path)[-1]), 255)


def _fail_ancestors(block: Block, spans: list[Span], error: str) -> None:
    index = block.items[len(spans) - 1].parent
    while index >= 0 and spans[index].error is None:
        spans[index].error = error
        spans[index].attributes["error.type"] = spans[-1].attributes["error.type"]
        index = block.items[index].parent


def _describe(item_kind: str, printed: str, text: str) -> _Description:
    fields = parse_fields(text)
    attributes: Attributes = {}
    if len(text) > _CACHED_LENGTH and (fitted := _within_limits(fields)) is not fields:
        fields, attributes["klog.truncated"] = fitted, True
    attributes.update((k, v) for k, v in fields.items() if not _is_reserved(k))
    name = names.general_name(printed)
    kind = "internal" if item_kind == "step" else names.kind_of(name)
    url = names.url_of(printed, fields)
    is_request = item_kind != "step" and name in names.REQUEST_METHODS
    if url or is_request:
        attributes |= http_attributes(fields, url, names.REQUEST_METHODS.get(name))
    if is_request:
        name = names.request_name(name, url and url.partition("?")[0], fields)
        kind = "server" if item_kind == "trace" else kind
    attributes["klog.kind"] = item_kind
    attributes["klog.name"] = printed
    error = next(
        (fields[key] for key in ("err", "error") if fields.get(key, "") not in NO_ERROR), None
    )
    if error is None and item_kind == "step" and printed.endswith(" failed"):
        error = printed
    if error:
        error = shortened(error, MAX_STATUS_LENGTH)
        attributes["error.type"] = error_type(error)
    if "audit-id" in attributes:  # last, since an encoder reuses all that precedes it
        attributes["audit-id"] = attributes.pop("audit-id")
    return name, kind, attributes, error


_describe_cached = lru_cache(maxsize=4096)(_describe)


def _is_reserved(key: str) -> bool:
    """Log text must not pass for something that was worked out."""
    return key.startswith("klog.") and key != "klog.text"


def _within_limits(fields: dict[str, str]) -> dict[str, str]:
    if len(fields) > MAX_FIELDS:
        fields = dict(list(fields.items())[:MAX_FIELDS])
    length = MAX_FIELD_BYTES - 1024
    while len(orjson.dumps(fields)) > MAX_FIELD_BYTES:
        fields = {key: shortened(value, length) for key, value in fields.items()}
        length = length * 3 // 4
    return fields
