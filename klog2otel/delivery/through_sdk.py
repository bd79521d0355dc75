"""Our spans as the SDK's objects, with the same ids and times, and exporters that take them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from opentelemetry import trace as api
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from klog2otel import model
from klog2otel.delivery.answers import ITS_LOG, Accepted, Answer, Post, Refused
from klog2otel.delivery.receiver import USER_AGENT, Receiver
from klog2otel.errors import DeliveryError
from klog2otel.model import SCOPE, Span, Trace
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Batch

_SCOPE = InstrumentationScope(SCOPE)
_SAMPLED = api.TraceFlags(api.TraceFlags.SAMPLED)
_KINDS = {kind.name.lower(): kind for kind in api.SpanKind}
_UNSET = api.Status()


@dataclass(slots=True)
class SizedSpan:
    sdk_span: ReadableSpan
    size: int

    def __len__(self) -> int:
        return self.size


def spans(trace: Trace) -> list[SizedSpan]:
    return [SizedSpan(_sdk_span(span, trace), _size_of(span)) for span in trace.spans]


resource = as_protobuf.resource  # only for its size, since each SDK span carries its own


def post_to(exporter: SpanExporter, batch: Batch[SizedSpan]) -> Accepted:
    if exporter.export(_spans_in(batch)) is not SpanExportResult.SUCCESS:
        raise DeliveryError(f"{type(exporter).__name__} reported a failure")
    return Accepted()


@contextmanager
def official_poster(receiver: Receiver) -> Iterator[Post[SizedSpan]]:
    """Posts through the official OTLP/HTTP exporter, and gives the answer that it does not tell."""
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    from klog2otel.delivery.over_http import AnswerKeepingSession

    def post(batch: Batch[SizedSpan]) -> Answer:
        session.answer = Refused("the exporter failed", ITS_LOG)  # unless it makes a request
        exporter.export(_spans_in(batch))
        return session.answer

    with AnswerKeepingSession(receiver) as session:
        with _without_header_warnings():
            exporter = OTLPSpanExporter(
                endpoint=receiver.url,
                headers={"user-agent": USER_AGENT, **receiver.headers},
                timeout=receiver.timeout,
                compression=Compression.Gzip if receiver.gzip else Compression.NoCompression,
                session=session,
            )
        yield post


@contextmanager
def _without_header_warnings() -> Iterator[None]:
    """The exporter reads OTEL_EXPORTER_OTLP_HEADERS too, and logs in full any that it dislikes."""
    logger = logging.getLogger("opentelemetry.util.re")
    logger.addFilter(only_ours := logging.Filter("klog2otel"))
    try:
        yield
    finally:
        logger.removeFilter(only_ours)


def _spans_in(batch: Batch[SizedSpan]) -> list[ReadableSpan]:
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
    """No less than the bytes of its protobuf, and quicker to learn."""
    size = 120 + _size_of_named(span) + len((span.error or "").encode()) + 40 * len(span.links)
    return size + 20 * len(span.events) + sum(map(_size_of_named, span.events))


def _size_of_named(item: Span | model.Event) -> int:
    text = "".join([item.name, *item.attributes, *map(str, item.attributes.values())])
    return len(text.encode()) + 16 * len(item.attributes)


def _context(trace_id: str, span_id: str) -> api.SpanContext:
    return api.SpanContext(int(trace_id, 16), int(span_id, 16), False, _SAMPLED)


@lru_cache(maxsize=256)
def _resource(attributes: tuple[tuple[str, str], ...]) -> Resource:
    return Resource(dict(attributes))
