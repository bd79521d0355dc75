"""OTLP's protobuf. Each tag byte is a field's number times 8, plus its wire type; the numbers
are those of opentelemetry/proto/trace/v1/trace.proto. Requests back to back parse as one."""

from binascii import unhexlify as _unhex
from collections.abc import Mapping
from functools import partial
from struct import Struct

from klog2otel.model import SCOPE, SPAN_FLAGS, SPAN_KINDS, Span, Trace, Value
from klog2otel.otlp.memo import AttributeMemo, Memo

_KIND_AND_TIMES = Struct("<BBBQBQ").pack
_TIME = Struct("<BQ").pack
_ONE_BYTE = [bytes([number]) for number in range(0x80)]
_CONTINUED = [bytes([number | 0x80]) for number in range(0x80)]
_FLAGS_OF_SPAN = b"\x85\x01" + SPAN_FLAGS.to_bytes(4, "little")
_FLAGS_OF_LINK = b"\x35" + SPAN_FLAGS.to_bytes(4, "little")


def _varint(number: int) -> bytes:
    number &= 0xFFFF_FFFF_FFFF_FFFF
    encoded = b""
    while number > 0x7F:
        encoded += _CONTINUED[number & 0x7F]
        number >>= 7
    return encoded + _ONE_BYTE[number]


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


def _attribute(tag: bytes, attribute: tuple[str, Value]) -> bytes:
    """A KeyValue."""
    key, value = attribute
    if isinstance(value, str):
        content = value.encode()
        return _opening[tag, key, b"\x0a", len(content)] + content
    content = _varint(value)
    return _opening[tag, key, b"\x10" if type(value) is bool else b"\x18", len(content)] + content


@Memo
def _opening(shape: tuple[bytes, str, bytes, int]) -> bytes:
    """All that precedes a value's own bytes, which depends only on how many they are."""
    tag, key, value_tag, length = shape
    value = value_tag + (_varint(length) if value_tag == b"\x0a" else b"")
    inner = _field(b"\x0a", key.encode()) + b"\x12" + _varint(len(value) + length) + value
    return tag + _varint(len(inner) + length) + inner


_span_opening: Memo[int] = Memo(lambda length: b"\x12" + _varint(length))
_name: Memo[str] = Memo(lambda name: _field(b"\x2a", name.encode()))
_of_span = AttributeMemo(partial(_attribute, b"\x4a")).encoded
_of_event = AttributeMemo(partial(_attribute, b"\x1a")).encoded
_of_resource = AttributeMemo(partial(_attribute, b"\x0a")).encoded


def spans(trace: Trace) -> list[bytes]:
    encoded, trace_id = [], trace.trace_id
    for span in trace.spans:
        if span.parent_id:
            ids = _unhex(f"0a10{trace_id}1208{span.span_id}2208{span.parent_id}")
        else:
            ids = _unhex(f"0a10{trace_id}1208{span.span_id}")
        times = _KIND_AND_TIMES(0x30, SPAN_KINDS[span.kind], 0x39, span.start_ns, 0x41, span.end_ns)
        content = b"".join(
            (ids, _name[span.name], times, _of_span(span.attributes), _FLAGS_OF_SPAN)
        )
        if span.error or span.events or span.links:
            content += _rare_parts(span)
        encoded.append(_span_opening[len(content)] + content)
    return encoded


def resource(attributes: Mapping[str, str]) -> bytes:
    return _field(b"\x0a", _of_resource(attributes))


def request(by_resource: Mapping[bytes, list[bytes]]) -> bytes:
    """The lengths are added up first, so that the spans' bytes are copied only once."""
    scope = _field(b"\x0a", _field(b"\x0a", SCOPE.encode()))
    parts: list[bytes] = []
    for attributes, encoded in by_resource.items():
        length = sum(map(len, encoded))
        opening = attributes + b"\x12" + _varint(len(scope) + length) + scope
        parts += (b"\x0a", _varint(len(opening) + length), opening, *encoded)
    return b"".join(parts)


def _rare_parts(span: Span) -> bytes:
    parts = b""
    for event in span.events:
        head = _TIME(0x09, event.time_ns) + _field(b"\x12", event.name.encode())
        parts += _field(b"\x5a", head + _of_event(event.attributes))
    for link in span.links:
        ids = bytes.fromhex(f"0a10{link.trace_id}1208{link.span_id}")
        parts += _field(b"\x6a", ids + _FLAGS_OF_LINK)
    if span.error:
        parts += _field(b"\x7a", _field(b"\x12", span.error.encode()) + b"\x18\x02")
    return parts
