"""The encoding for the SDK's exporters: our spans as its objects, with the same ids and times."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from opentelemetry import trace as api
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from klog2otel.model import SCOPE, Span, Trace, Value
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Batch

_SCOPE = InstrumentationScope(SCOPE)
_SAMPLED = api.TraceFlags(api.TraceFlags.SAMPLED)
_KINDS = {
    "internal": api.SpanKind.INTERNAL,
    "server": api.SpanKind.SERVER,
    "client": api.SpanKind.CLIENT,
}
_UNSET = api.Status()


@dataclass(slots=True)
class SizedSpan:
    sdk_span: ReadableSpan
    size: int

    def __len__(self) -> int:
        return self.size


def spans(trace: Trace) -> list[SizedSpan]:
    return [SizedSpan(_sdk_span(span, trace), _size_of(span)) for span in trace.spans]


def resource(attributes: Mapping[str, str]) -> bytes:
    """Each SDK span carries its own resource, so a batch needs this only for its size."""
    return as_protobuf.resource(attributes)


def sdk_spans_in(batch: Batch[SizedSpan]) -> list[ReadableSpan]:
    return [span.sdk_span for spans in batch.by_resource.values() for span in spans]


def _sdk_span(span: Span, trace: Trace) -> ReadableSpan:
    return ReadableSpan(
        name=span.name,
        context=_context(trace.trace_id, span.span_id),
        parent=_context(trace.trace_id, span.parent_id) if span.parent_id else None,
        resource=_resource(tuple(trace.resource_of(span).items())),
        attributes=span.attributes,
        events=[Event(event.name, event.attributes, event.time_ns) for event in span.events],
        links=[api.Link(_context(link.trace_id, link.span_id)) for link in span.links],
        kind=_KINDS[span.kind],
        status=api.Status(api.StatusCode.ERROR, span.error) if span.error else _UNSET,
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=_SCOPE,
    )


def _size_of(span: Span) -> int:
    """No less than the bytes of its protobuf."""
    texts = span.name + (span.error or "")
    size = 120 + len(texts.encode()) + _size_of_attributes(span.attributes) + 40 * len(span.links)
    for event in span.events:
        size += 20 + len(event.name.encode()) + _size_of_attributes(event.attributes)
    return size


def _size_of_attributes(attributes: Mapping[str, Value]) -> int:
    text = "".join([*attributes, *map(str, attributes.values())])
    return len(text.encode()) + 16 * len(attributes)


def _context(trace_id: str, span_id: str) -> api.SpanContext:
    return api.SpanContext(int(trace_id, 16), int(span_id, 16), False, _SAMPLED)


@lru_cache(maxsize=256)
def _resource(attributes: tuple[tuple[str, str], ...]) -> Resource:
    return Resource(dict(attributes))
