"""Decide a file's shape from its first bytes, and read its lines accordingly."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice

from klog2otel.envelopes import documents, sections, tables
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.order import find_disorder, oldest_first
from klog2otel.envelopes.partials import Partials
from klog2otel.envelopes.passages import Sieve, Warn, passages
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.stretches import Stretch, stretches
from klog2otel.envelopes.wrapping import find_wrapping, rejoined
from klog2otel.records.origin import Origin

_SAMPLE_BYTES = 128 << 10
_SAMPLE_LINES = 100
_PARTIAL_MARKER = b" P "  # CRI's tag on a line that goes on


class Shape:
    """How one file is wrapped."""

    def __init__(self, head: bytes, origin: Origin) -> None:
        sample = head[:_SAMPLE_BYTES].decode(errors="replace")
        self._origin = origin
        self._docker_marks_ends = '\\n","stream"' in sample or '\\n", "stream"' in sample
        self._document = documents.is_document(sample)
        self._table = None if self._document else tables.find_table(sample)
        plain = not (self._document or self._table)
        self._wrapping = find_wrapping(sample) if plain else None
        first_lines = self.lines([head[:_SAMPLE_BYTES]], None, lambda *_: None)
        self.sample = list(islice(filter(None, first_lines), _SAMPLE_LINES))
        self._disorder = find_disorder(self.sample)

    @property
    def ordered(self) -> bool:
        """Whether lines come as they were written. A store shuffles those of one millisecond."""
        return not (self._document or self._table or self._disorder)

    def lines(
        self, chunks: Iterable[bytes], sieve: Sieve | None, warn: Warn
    ) -> Iterator[Line | None]:
        """In the file's own order."""
        peeler = Peeler(self._origin, Partials(self._docker_marks_ends))
        if self._document:
            return documents.lines(codecs.iterdecode(chunks, "utf-8", "replace"), peeler)
        if self._table:
            return tables.lines(passages(chunks, None, warn), self._table, peeler, warn)
        if self._wrapping:
            return peeler.lines(rejoined(passages(chunks, None, warn), self._wrapping))
        return peeler.lines(passages(chunks, sieve and _widened(sieve, peeler), warn))

    def contents(
        self, chunks: Iterable[bytes], sieve: Sieve, warn: Warn
    ) -> Iterator[Stretch | Line | None]:
        """Oldest first, and in bulk where the shape allows."""
        if self._disorder:
            return oldest_first(self.lines(chunks, None, warn), self._disorder)
        if self._document or self._table or self._wrapping:
            return self.lines(chunks, None, warn)
        peeler = Peeler(self._origin, Partials(self._docker_marks_ends))
        return stretches(passages(chunks, _widened(sieve, peeler), warn), peeler)


def _widened(sieve: Sieve, peeler: Peeler) -> Sieve:
    markers = (*sieve.markers, *sections.MARKERS, _PARTIAL_MARKER)
    return Sieve(markers, lambda: bool(peeler.partials) or sieve.attentive(), sieve.longest_skip)
