"""Packs encoded traces into batches that stay under the size limit, for every kind of output."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from klog2otel.common.limits import MAX_BATCH_BYTES
from klog2otel.model import Trace

_RESOURCE_OVERHEAD_BYTES = 128  # what a request writes around the spans of one resource

S = TypeVar("S", bound=Sized)  # one encoded span, whose `len` is its size in bytes


class Encoding(Protocol[S]):
    def spans(self, trace: Trace) -> list[S]: ...
    def resource(self, attributes: Mapping[str, str]) -> bytes: ...


@dataclass(slots=True)
class Batch(Generic[S]):
    """Encoded spans, listed under their encoded resources. It may hold just one trace."""

    by_resource: dict[bytes, list[S]]

    @property
    def span_count(self) -> int:
        return sum(map(len, self.by_resource.values()))

    @property
    def size(self) -> int:
        """No less than the bytes of its request."""
        return sum(
            len(resource) + _RESOURCE_OVERHEAD_BYTES + sum(map(len, spans)) + len(spans)
            for resource, spans in self.by_resource.items()
        )

    def halves(self) -> tuple["Batch[S]", "Batch[S]"]:
        halves: tuple[Batch[S], Batch[S]] = Batch({}), Batch({})
        pairs = [(resource, span) for resource, spans in self.by_resource.items() for span in spans]
        for index, (resource, span) in enumerate(pairs):
            halves[index * 2 >= len(pairs)].by_resource.setdefault(resource, []).append(span)
        return halves


B = TypeVar("B", bound=Batch[Any])


def trace_encoder(encoding: Encoding[S]) -> Callable[[Trace], Batch[S]]:
    """Consecutive traces mostly share their resource, which is then encoded once."""
    last_resource, encoded_resource = None, b""

    def encode(trace: Trace) -> Batch[S]:
        nonlocal last_resource, encoded_resource
        if trace.resource is not last_resource:
            last_resource, encoded_resource = trace.resource, encoding.resource(trace.resource)
        for span in trace.spans:
            if span.resource is not None:
                return _of_several_services(trace, encoding)
        return Batch({encoded_resource: encoding.spans(trace)})

    return encode


def _of_several_services(trace: Trace, encoding: Encoding[S]) -> Batch[S]:
    batch: Batch[S] = Batch({})
    for span, encoded in zip(trace.spans, encoding.spans(trace), strict=True):
        resource = encoding.resource(trace.resource_of(span))
        batch.by_resource.setdefault(resource, []).append(encoded)
    return batch


def batch_sized(traces: Iterable[B | None], max_spans: int = 1 << 30) -> Iterator[list[B]]:
    """Consecutive traces, as many at a time as fit into one batch. A None ends a list early.

    A trace that is larger than a batch comes alone.
    """
    held: list[B] = []
    resources: set[bytes] = set()
    size = span_count = 0
    for trace in traces:
        added_size = added_spans = 0
        for resource, spans in trace.by_resource.items() if trace else ():
            added_spans += len(spans)
            added_size += sum(map(len, spans)) + len(spans)
            if resource not in resources:
                added_size += len(resource) + _RESOURCE_OVERHEAD_BYTES
        if held and (not trace or size + added_size > MAX_BATCH_BYTES or span_count >= max_spans):
            yield held
            held, resources, size, span_count = [], set(), 0, 0
            added_size = trace.size if trace else 0
        if trace:
            held.append(trace)
            resources.update(trace.by_resource)
            size += added_size
            span_count += added_spans
    if held:
        yield held


def merged(traces: Sequence[Batch[S]]) -> Iterator[Batch[S]]:
    """One list from `batch_sized` as one batch, or as several if it is one trace and too large."""
    batch: Batch[S] = Batch({})
    for trace in traces:
        for resource, spans in trace.by_resource.items():
            batch.by_resource.setdefault(resource, []).extend(spans)
    if len(traces) == 1 and batch.size > MAX_BATCH_BYTES and batch.span_count > 1:
        for half in batch.halves():
            yield from merged([half])
    else:
        yield batch


def batches(traces: Iterable[Batch[S] | None]) -> Iterator[Batch[S]]:
    for some in batch_sized(traces):
        yield from merged(some)
