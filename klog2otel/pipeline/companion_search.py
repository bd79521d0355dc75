"""A first pass over the files, for the audit log and etcd's log."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from datetime import tzinfo
from typing import TYPE_CHECKING

from klog2otel.envelopes.passages import Sieve
from klog2otel.envelopes.unwrap import Shape
from klog2otel.errors import InputError
from klog2otel.pipeline.opening import opened
from klog2otel.records.origin import Origin
from klog2otel.sources.content import chunks_of
from klog2otel.sources.source import Source

if TYPE_CHECKING:
    from klog2otel.diagnosis.companions import Companions


def companions_among(
    logs: Iterable[Iterable[Source]], zone: tzinfo | None, stack: ExitStack
) -> "Companions | None":
    index = None
    for source in (part for parts in logs for part in parts if part.rereadable):
        opening = opened(chunks_of(source))
        if opening.shows_companion:
            from klog2otel.diagnosis import companions

            if index is None:
                index = companions.Companions(zone)
                stack.callback(index.close)
            sieve = Sieve(companions.MARKERS, lambda: False)
            lines = Shape(opening.head, Origin()).lines(
                _until_fault(opening.chunks()), sieve, lambda *_: None
            )
            index.add(filter(None, lines), source.name)
    return index


def _until_fault(chunks: Iterable[bytes]) -> Iterable[bytes]:
    with suppress(InputError):  # the second pass reports it
        yield from chunks
