"""Encoded spans, packed into requests that stay under the size limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

from klog2otel.common.limits import MAX_BATCH_BYTES
from klog2otel.errors import OptionError
from klog2otel.model import Trace
from klog2otel.otlp import as_json, as_protobuf

_GROUP_BYTES = 128  # what stands around one resource's spans

Encoded = tuple[bytes, list[bytes]]  # a resource and spans of it


class Encoding(Protocol):
    def spans(self, trace: Trace) -> list[bytes]: ...
    def resource(self, attributes: Mapping[str, str]) -> bytes: ...
    def request(self, groups: Iterable[Encoded]) -> bytes: ...


def encoding_named(name: str) -> Encoding:
    encodings: dict[str, Encoding] = {"json": as_json, "proto": as_protobuf}
    if name not in encodings:
        raise OptionError(f"--format {name!r}: choose json or proto")
    return encodings[name]


class Batch:
    def __init__(self) -> None:
        self.groups: dict[bytes, list[bytes]] = {}
        self.size = 0

    @property
    def span_count(self) -> int:
        return sum(map(len, self.groups.values()))

    def add(self, resource: bytes, spans: list[bytes]) -> bool:
        """False, with nothing added, if the spans do not fit. One alone always does."""
        size = self.size + sum(map(len, spans)) + len(spans)
        if resource not in self.groups:
            size += len(resource) + _GROUP_BYTES
        if size > MAX_BATCH_BYTES and (self.size or len(spans) > 1):
            return False
        self.groups.setdefault(resource, []).extend(spans)
        self.size = size
        return True

    def halves(self) -> tuple["Batch", "Batch"]:
        halves = Batch(), Batch()
        spans = [(resource, span) for resource, group in self.groups.items() for span in group]
        for index, (resource, span) in enumerate(spans):
            halves[index * 2 >= len(spans)].add(resource, [span])
        return halves


def trace_encoder(encoding: Encoding) -> Callable[[Trace], Encoded]:
    """Consecutive traces mostly share their resource, which is then encoded once."""
    last, resource = None, b""

    def encode(trace: Trace) -> Encoded:
        nonlocal last, resource
        if trace.resource is not last:
            last, resource = trace.resource, encoding.resource(trace.resource)
        return resource, encoding.spans(trace)

    return encode


def packed(traces: Iterable[Encoded]) -> Iterator[Batch]:
    """A trace is split only if it is larger than a batch."""
    batch = Batch()
    for resource, spans in traces:
        if batch.add(resource, spans):
            continue
        if batch.size:
            yield batch
            batch = Batch()
        for span in spans:
            if not batch.add(resource, [span]):
                yield batch
                batch = Batch()
                batch.add(resource, [span])
    if batch.size:
        yield batch
