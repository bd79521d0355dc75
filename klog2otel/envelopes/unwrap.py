"""Decide a file's shape from its first bytes, and read its lines accordingly."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice

from klog2otel.common.ticks import TICK, Tick
from klog2otel.envelopes import documents, sections, tables
from klog2otel.envelopes.bulk import UnreadLines, in_bulk
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.order import find_disorder, oldest_first
from klog2otel.envelopes.partials import Partials
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.splitting import Warn, whole_lines, whole_texts
from klog2otel.envelopes.wrapping import find_wrapping, rejoined
from klog2otel.records.origin import Origin

_SAMPLE_BYTES = 128 << 10
_SAMPLE_LINES = 100

# Lines that say how to read later ones, so they are never skipped. CRI marks a split line with P.
MARKERS = (*sections.MARKERS, "stderr P", "stdout P")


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
        first_lines = self.lines([head[:_SAMPLE_BYTES]], lambda *_: None)
        self.sample = list(
            islice((line for line in first_lines if line is not TICK), _SAMPLE_LINES)
        )
        self._disorder = find_disorder(self.sample)

    @property
    def ordered(self) -> bool:
        """Whether lines come as they were written. A store shuffles those of one millisecond."""
        return not (self._document or self._table or self._disorder)

    def lines(self, chunks: Iterable[bytes | Tick], warn: Warn) -> Iterator[Line | Tick]:
        """In the file's own order."""
        peeler = self._new_peeler()
        if self._document:
            data = (chunk for chunk in chunks if chunk is not TICK)
            return documents.lines(codecs.iterdecode(data, "utf-8", "replace"), peeler)
        texts = whole_texts(chunks, warn)
        if self._table:
            return tables.lines(texts, self._table, peeler, warn)
        return peeler.lines(rejoined(texts, self._wrapping) if self._wrapping else texts)

    def contents(
        self, chunks: Iterable[bytes | Tick], warn: Warn
    ) -> Iterator[UnreadLines | Line | Tick]:
        """Oldest first, and in bulk where the shape allows."""
        if self._disorder:
            return oldest_first(self.lines(chunks, warn), self._disorder)
        if self._document or self._table or self._wrapping:
            return self.lines(chunks, warn)
        return in_bulk(whole_lines(chunks, warn), self._new_peeler())

    def _new_peeler(self) -> Peeler:
        return Peeler(self._origin, Partials(self._docker_marks_ends))
