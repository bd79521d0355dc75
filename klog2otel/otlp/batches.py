"""Packs encoded traces into batches that stay under the size limit, for every kind of output."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain
from typing import Generic, Protocol, TypeVar

from klog2otel.common.limits import MAX_BATCH_BYTES
from klog2otel.model import Trace

_RESOURCE_OVERHEAD_BYTES = 128  # what a request writes around the spans of one resource

S = TypeVar("S", bound=Sized)  # one encoded span, whose `len` is its size in bytes
ByResource = dict[bytes, list[S]]  # encoded spans, listed under their encoded resources


class Encoding(Protocol[S]):
    def spans(self, trace: Trace) -> list[S]: ...
    def resource(self, attributes: Mapping[str, str]) -> bytes: ...


def encoded(trace: Trace, encoding: Encoding[S]) -> ByResource[S]:
    by_resource: ByResource[S] = {}
    resource, its_spans = None, []
    for span, encoded_span in zip(trace.spans, encoding.spans(trace), strict=True):
        if trace.resource_of(span) is not resource:
            resource = trace.resource_of(span)
            its_spans = by_resource.setdefault(encoding.resource(resource), [])
        its_spans.append(encoded_span)
    return by_resource


class Batch(Generic[S]):
    """The spans of one request or one line of a file. `size` is no less than its bytes."""

    def __init__(self, first: ByResource[S]) -> None:
        self.by_resource: ByResource[S] = {}
        self.size = self.span_count = 0
        self.add(first)

    def add(self, trace: ByResource[S]) -> bool:
        """False, with nothing added, if the trace does not fit. An empty batch takes any."""
        size, held = self.size, self.by_resource
        for resource, spans in trace.items():
            size += sum(map(len, spans), len(spans))  # JSON puts a comma after each
            if resource not in held:
                size += len(resource) + _RESOURCE_OVERHEAD_BYTES
        if size > MAX_BATCH_BYTES and held:
            return False
        for resource, spans in trace.items():
            held.setdefault(resource, []).extend(spans)
            self.span_count += len(spans)
        self.size = size
        return True

    def parts(self, most_bytes: int) -> Iterator["Batch[S]"]:
        """It is halved until each part is that small, or is one span."""
        if self.size > most_bytes and self.span_count > 1:
            halves: tuple[ByResource[S], ByResource[S]] = {}, {}
            pairs = ((key, span) for key, spans in self.by_resource.items() for span in spans)
            for index, (resource, span) in enumerate(pairs):
                halves[index >= self.span_count // 2].setdefault(resource, []).append(span)
            for half in halves:
                yield from Batch(half).parts(most_bytes)
        elif self.span_count:
            yield self


def batches(traces: Iterable[ByResource[S] | None]) -> Iterator[Batch[S]]:
    """A trace is split only if it is larger than a batch. A None ends a batch early."""
    batch: Batch[S] = Batch({})
    for trace in chain(traces, [None]):
        if trace is None or not batch.add(trace):
            yield from batch.parts(MAX_BATCH_BYTES)
            batch = Batch(trace or {})
