"""OTLP/JSON: hex ids, enums as integers, 64-bit integers as strings. One request is one line."""

import re
from collections.abc import Mapping

from klog2otel.common.json_text import to_json
from klog2otel.model import SCOPE, SPAN_FLAGS, SPAN_KINDS, Span, Trace, Value
from klog2otel.otlp.memo import AttributeMemo, Memo

# JSON must escape only the C0 controls, but terminals also obey C1 controls and direction marks.
_OBEYED_BY_TERMINALS = re.compile("[\x80-\x9f\u2028-\u202e\u2066-\u2069]")


def _quoted(text: str) -> bytes:
    if text.isascii():
        return to_json(text)
    quoted = to_json(text).decode()
    return _OBEYED_BY_TERMINALS.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted).encode()


def _attribute(attribute: tuple[str, Value]) -> bytes:
    key, value = attribute
    if isinstance(value, str):
        return b',{"key":%b,"value":{"stringValue":%b}}' % (_string[key], _quoted(value))
    if type(value) is bool:
        return b',{"key":%b,"value":{"boolValue":%b}}' % (_string[key], to_json(value))
    return b',{"key":%b,"value":{"intValue":"%d"}}' % (_string[key], value)


_string = Memo(_quoted)
_of_span = AttributeMemo(_attribute).encoded  # each follows a comma


def spans(trace: Trace) -> list[bytes]:
    trace_id = trace.trace_id.encode()
    return [
        b'{"traceId":"%b","spanId":"%b","parentSpanId":"%b","name":%b,"kind":%d,'
        b'"startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":[%b],"flags":%d%b}'
        % (
            trace_id,
            span.span_id.encode(),
            span.parent_id.encode() if span.parent_id else b"",
            _string[span.name],
            SPAN_KINDS[span.kind],
            span.start_ns,
            span.end_ns,
            _of_span(span.attributes)[1:],
            SPAN_FLAGS,
            _rare_parts(span) if span.error or span.events or span.links else b"",
        )
        for span in trace.spans
    ]


def resource(attributes: Mapping[str, str]) -> bytes:
    return _of_span(attributes)[1:]


def request(by_resource: Mapping[bytes, list[bytes]]) -> bytes:
    """The spans' bytes are copied as seldom as can be."""
    parts = [b'{"resourceSpans":[']
    for number, (attributes, encoded) in enumerate(by_resource.items()):
        opening = b'{"resource":{"attributes":[%b]},"scopeSpans":[{"scope":{"name":%b},"spans":['
        parts += b"," * bool(number), opening % (attributes, _string[SCOPE])
        parts += b",".join(encoded), b"]}]}"
    return b"".join((*parts, b"]}\n"))


def _rare_parts(span: Span) -> bytes:
    parts = b""
    if span.events:
        parts += b',"events":[%b]' % b",".join(
            b'{"timeUnixNano":"%d","name":%b,"attributes":[%b]}'
            % (event.time_ns, _string[event.name], _of_span(event.attributes)[1:])
            for event in span.events
        )
    if span.links:
        links = [
            {"traceId": link.trace_id, "spanId": link.span_id, "flags": SPAN_FLAGS}
            for link in span.links
        ]
        parts += b',"links":' + to_json(links)
    if span.error:
        parts += b',"status":{"code":2,"message":%b}' % _quoted(span.error)
    return parts
