"""`export`: traces to any SpanExporter, in batches, with every span accounted for."""

import queue
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from klog2otel.common.background import queued
from klog2otel.common.limits import MAX_BATCH_BYTES
from klog2otel.delivery.receipt import Receipt, note_trace, undelivered
from klog2otel.delivery.sdk_spans import sdk_span, size_of, size_of_attributes
from klog2otel.errors import DeliveryError
from klog2otel.model import Trace

_LINGER_SECONDS = 0.2
_QUEUED_TRACES = 1000

# Hands one batch over, and counts on the receipt what was accepted. Raises DeliveryError.
Deliver = Callable[[Sequence[ReadableSpan], Receipt], None]


def export(traces: Iterable[Trace], exporter: SpanExporter, *, live: bool = False) -> Receipt:
    """Give traces to an `opentelemetry-sdk` exporter, which stays open. Raises DeliveryError.

    Set `live` for traces from `read(follow=True)`, so that none waits for a full batch.
    """

    def deliver(spans: Sequence[ReadableSpan], receipt: Receipt) -> None:
        if exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise DeliveryError(f"{type(exporter).__name__} reported a failure")
        receipt.spans += len(spans)

    return in_batches(traces, deliver, live)


def in_batches(traces: Iterable[Trace], deliver: Deliver, live: bool) -> Receipt:
    receipt = Receipt()
    arriving = _with_pauses(traces) if live else iter(traces)
    batch: list[ReadableSpan] = []
    resources: set[int] = set()
    size = seen = 0
    try:
        for trace in arriving:
            if trace is None:
                if batch:
                    deliver(batch, receipt)
                batch, resources, size = [], set(), 0
                continue
            seen += len(trace.spans)
            note_trace(receipt, trace)
            resource = hash(tuple(trace.resource.items()))
            for span in trace.spans:
                needed = size_of(span)
                if resource not in resources:
                    size += 100 + size_of_attributes(trace.resource)
                if batch and size + needed > MAX_BATCH_BYTES:
                    deliver(batch, receipt)
                    batch, resources, size = [], set(), 100 + size_of_attributes(trace.resource)
                resources.add(resource)
                batch.append(sdk_span(span, trace))
                size += needed
        if batch:
            deliver(batch, receipt)
    except DeliveryError as error:
        seen += 0 if live else sum(len(trace.spans) for trace in arriving if trace)
        raise undelivered(str(error), receipt.spans, seen - receipt.spans) from None
    return receipt


def _with_pauses(traces: Iterable[Trace]) -> Iterator[Trace | None]:
    """The traces, and None whenever one of them has waited long enough for company."""
    arrived = queued(traces, _QUEUED_TRACES)
    while True:
        due = time.monotonic() + _LINGER_SECONDS
        while (left := due - time.monotonic()) > 0:
            try:
                item = arrived.get(timeout=left)
            except queue.Empty:
                break
            if not isinstance(item, Trace):
                yield None
                if item:
                    raise item
                return
            yield item
        yield None
