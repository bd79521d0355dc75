"""Takes a trace's spans apart, for either encoding."""

from collections.abc import Callable

from klog2otel.model import Attributes, Span, SpanKind, Trace


def encoded_spans(
    trace: Trace,
    encode: Callable[[str, str, str | None, str, SpanKind, int, int, bytes, bytes], bytes],
    encode_attributes: Callable[[Attributes], bytes],
    encode_rare_parts: Callable[[Span], bytes],
) -> list[bytes]:
    """The rare parts are a span's error, events and links."""
    return [
        encode(
            trace.trace_id,
            span.span_id,
            span.parent_id,
            span.name,
            span.kind,
            span.start_ns,
            span.end_ns,
            encode_attributes(span.attributes),
            encode_rare_parts(span) if span.error or span.events or span.links else b"",
        )
        for span in trace.spans
    ]
