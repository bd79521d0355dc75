"""Decide a file's shape from its first bytes, and read its lines accordingly."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

from klog2otel.common.background import TICK, Tick
from klog2otel.common.klog_format import looks_like_log_text
from klog2otel.common.limits import LOOKAHEAD_BYTES
from klog2otel.common.scratch import Spool
from klog2otel.common.times import OUT_OF_ORDER, instant_ns
from klog2otel.envelopes import (
    audit_marks,
    disorder,
    documents,
    pieces,
    sections,
    sorting,
    stamps,
    tables,
)
from klog2otel.envelopes.bulk import UnreadLines, in_bulk, one_by_one
from klog2otel.envelopes.context import FileContext, Note, Warn
from klog2otel.envelopes.dates import Dates
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.wrapping import find_wrapping, rejoined
from klog2otel.records.provenance import Origin

_SAMPLE_BYTES = 128 << 10
_SAMPLE_LINES = 100
_PROBES = 128  # lines, spread evenly over the head
_LEAST_PROBE_GAP = 2000  # bytes
_WATCH_EVERY_BYTES = 256 << 10
_MAX_PROBES = 20_000
_GOES_BACK = (
    "it goes back in time, and is read in its own order; if it was joined from the logs of several"
    " servers, give those instead"
)
_NO_MESSAGE_COLUMN = (
    "the header on line {line} names no column for the log's text, such as Message, and too few"
    " for an audit event, so export the table again with all its columns"
)
_ONLY_QUOTES = (
    "its JSON only quotes log lines, as notes or the body of an audit event may. If it is a"
    " log, give its records whole, each with its time, or take the text out with `jq -r`"
)
_JSON = re.compile(r'(?:null\s+)*[\[{\s]*"').match

# Lines with these say how to read later ones, or are counted, so they are never skipped.
# CRI marks a split line with P.
MARKERS = (*sections.MARKERS, *stamps.MARKERS, *audit_marks.MARKERS, "stderr P", "stdout P")

Content = UnreadLines | Line | Tick
T = TypeVar("T")


class Shape:
    """How one file is wrapped.

    A store's export is always put in order. A log that a process or its runtime wrote is read as it
    comes, unless its head is out of order or an earlier reading found that it `needs_sorting`.
    """

    def __init__(
        self, head: bytes, origin: Origin, is_live: bool = False, needs_sorting: bool = False
    ) -> None:
        text = self._text = head[:_SAMPLE_BYTES].decode(errors="replace")
        self._origin, self._is_live = origin, is_live
        self._is_small = len(head) < LOOKAHEAD_BYTES
        self._dates = Dates()
        self._begins_in_body = audit_marks.begins_in_body(text)
        self._may_hold_bodies = self._begins_in_body or audit_marks.mentions_body(text)
        self._may_quote = self._may_hold_bodies or bool(pieces.shows_no_export(text))
        self._strings_are_lines = not self._may_quote and pieces.are_strings_lines(text)
        self._docker_marks_ends = '\\n","stream"' in text or '\\n", "stream"' in text
        self._is_document = documents.is_document(text)
        is_manifest = any(map(sections.begins_document, text[:1000].split("\n")[:3]))
        self._table = None if self._is_document or is_manifest else tables.find_table(text)
        has_records = self._is_document or self._table is not None
        self._wrapping = None if has_records else find_wrapping(text)
        self._allows_bulk = not (has_records or self._wrapping)

        first_lines = self._lines([head[:_SAMPLE_BYTES]], self._peeler())
        self.sample = list(islice(_without_ticks(first_lines), _SAMPLE_LINES))
        has_long_records = has_records and len(self.sample) < 3 and len(head) > _SAMPLE_BYTES
        self._is_stamped = has_long_records or disorder.are_stamped(self.sample)
        self.is_export = has_records or disorder.are_from_store(self.sample)
        self._is_backwards = not self._is_stamped and disorder.are_backwards(self.sample)
        self._has_sections = self._is_stamped and any(m.encode() in head for m in sections.HEADINGS)
        self.needs_sorting = False  # known at its end: it was read in the wrong order
        self._is_out_of_order = self._is_stamped and (
            needs_sorting
            or disorder.are_shuffled(self.sample)
            or (not self.is_export and disorder.are_misplaced_parts(self._probes_of_head(head)))
        )

    @property
    def ordered(self) -> bool:
        """Whether lines come as they were written. Sorting cannot restore the order of all."""
        return not (self.is_export or self._is_backwards or self._is_out_of_order)

    @property
    def only_quotes(self) -> bool:
        """Whether it begins as JSON that holds no log entry, whatever text stands inside it."""
        is_json = bool(_JSON(self._text)) and not self._table
        return is_json and not any(line.stamp or line.severity for line in self.sample)

    def why_no_log(self) -> str | None:
        """If it looks like an export from which something was left out."""
        if self.only_quotes and looks_like_log_text(self._text):
            return _ONLY_QUOTES
        if self._is_document or (self._table and self._table.has_content):
            return None
        header = tables.header_with_times(self._text)
        return _NO_MESSAGE_COLUMN.format(line=header) if header else None

    def contents(self, chunks: Iterable[bytes | Tick], warn: Warn, note: Note) -> Iterator[Content]:
        """Oldest first, and in bulk where the shape allows."""
        peeler = self._peeler(warn, note)
        if self._is_backwards:
            return sorting.backwards(_without_ticks(self._lines(chunks, peeler)))
        may_be_unordered = self._is_stamped and self.is_export and not self._is_live
        if may_be_unordered and self._allows_bulk and not (self._is_small or self._is_out_of_order):
            return self._sorted_if_need_be(_without_ticks(chunks), peeler)
        if may_be_unordered or self._is_out_of_order:
            return sorting.oldest_first(_without_ticks(self._lines(chunks, peeler)))
        if not self._allows_bulk:
            return self._lines(chunks, peeler)
        contents = chain(in_bulk(chunks, peeler), peeler.leftovers())
        return self._watched(contents, note) if self._is_stamped else contents

    def _lines(self, chunks: Iterable[bytes | Tick], peeler: Peeler) -> Iterator[Line | Tick]:
        """In the file's own order."""
        texts = one_by_one(chunks, peeler)
        if self._is_document:
            parts = codecs.iterdecode(_without_ticks(chunks), "utf-8", "replace")
            yield from documents.Document(parts, peeler, self._text).lines()
        elif self._table:
            yield from tables.lines(_without_ticks(texts), self._table, peeler)
        else:
            yield from peeler.lines(rejoined(texts, self._wrapping) if self._wrapping else texts)
        yield from peeler.leftovers()

    def _sorted_if_need_be(self, chunks: Iterator[bytes], peeler: Peeler) -> Iterator[Content]:
        """The export waits in a temporary file until it is known to be in order, or not."""
        stamped = next(line for line in self.sample if line.outer_stamp is not None)
        text = self._text.split("\n")[stamped.number - 1]

        def kept(chunk: bytes) -> bytes:
            spool.extend([chunk])
            return chunk

        with closing(Spool[bytes](len)) as spool:
            runs = (run.data for run in _without_ticks(in_bulk(map(kept, chunks), self._peeler())))
            is_in_order = disorder.is_in_order(runs, text, str(stamped.outer_stamp))
            whole = chain(chain.from_iterable(spool.drain()), chunks)
            if is_in_order:
                yield from chain(in_bulk(whole, peeler), peeler.leftovers())
            else:
                yield from sorting.oldest_first(_without_ticks(self._lines(whole, peeler)))

    def _watched(self, contents: Iterable[Content], note: Note) -> Iterator[Content]:
        """Finds out whether a log that is read as it comes goes back in time past its head."""
        probes: list[disorder.Probe] = []
        goes_back = False
        for content in contents:
            if isinstance(content, UnreadLines) and not self._has_sections:
                size = len(content.data)
                places = (*range(0, size, _WATCH_EVERY_BYTES), size - 1)
                for origin, time in self._probes(content.data, places):
                    if probes and probes[-1][0] == origin:
                        goes_back |= time < probes[-1][1] - OUT_OF_ORDER
                    probes.append((origin, time))
                if len(probes) > _MAX_PROBES:
                    del probes[1:-1:2]
            if goes_back and self._is_live:
                note(_GOES_BACK)
            yield content
        self.needs_sorting = goes_back and disorder.are_misplaced_parts(probes)
        if goes_back and not self.needs_sorting:
            note(_GOES_BACK)

    def _probes_of_head(self, head: bytes) -> Iterator[disorder.Probe]:
        if not self._allows_bulk or self._has_sections:
            return iter(())
        if len(self.sample) < _SAMPLE_LINES and len(head) <= _SAMPLE_BYTES:  # that is all of it
            return _stamps_of(self.sample)
        return self._probes(head, range(0, len(head), max(len(head) // _PROBES, _LEAST_PROBE_GAP)))

    def _probes(self, data: bytes, places: Iterable[int]) -> Iterator[disorder.Probe]:
        starts = dict.fromkeys(data.rfind(b"\n", 0, place) + 1 for place in places)
        texts = (data[at : max(data.find(b"\n", at), at)].decode(errors="replace") for at in starts)
        return _stamps_of(self._peeler().line(text, 0) for text in texts)

    def _peeler(self, warn: Warn = lambda *_: None, note: Note = lambda _: None) -> Peeler:
        context = FileContext(
            self._dates,
            self._may_hold_bodies,
            self._may_quote,
            self._strings_are_lines,
            self._docker_marks_ends,
            warn,
            note,
        )
        return Peeler(self._origin, context, self._begins_in_body)


def _without_ticks(items: Iterable[T | Tick]) -> Iterator[T]:
    return (item for item in items if item is not TICK)


def _stamps_of(lines: Iterable[Line | None]) -> Iterator[disorder.Probe]:
    for line in lines:
        if line and (time := instant_ns(line.outer_stamp)) is not None:
            yield line.origin, time
