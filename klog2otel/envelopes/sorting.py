"""Puts lines in order of time, on disk if they are many.

A store's stamps are coarse, so many rows share one. Those are ordered by their own clocks, and
a line with no clock stays with the line that began its entry.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from klog2otel.common import times
from klog2otel.common.klog_format import MICROSECONDS, SEVERITY, TIME_OF_DAY, TRACE_MARK
from klog2otel.common.limits import MAX_WINDOW_BYTES
from klog2otel.common.scratch import SortedSpool
from klog2otel.common.times import QUARTER, SECOND
from klog2otel.envelopes.line import Line
from klog2otel.records.provenance import Origin

# klog's header, and then the mark that all lines of some entries begin with. Both are optional.
_OPENING = re.compile(
    rf"(?:{SEVERITY}[0-9]{{4}} (?P<second>{TIME_OF_DAY})\.(?P<micro>{MICROSECONDS})"
    rf"[^\]\n]{{0,250}}\] )?(?P<mark>{TRACE_MARK})?"
)
_LINE_BYTES, _FIELDS_BYTES = 400, 3000  # about what they take in memory, beside the text
_MAX_ROW_LINES = 100
_FEW_STAMPS = 10  # too few to tell a shuffle from some misplaced rows


class _StampedRow(NamedTuple):
    """A line with a stamp, and the lines without one that follow it."""

    time_ns: int
    position: int  # in the file
    lines: list[Line]
    clock: int | None = None  # the line's own time, relative to the stamp
    mark: str | None = None

    @property
    def origin(self) -> Origin:
        return self.lines[0].origin


def backwards(lines: Iterable[Line]) -> Iterator[Line]:
    rows = (_StampedRow(0, position, [line]) for position, line in enumerate(lines))
    return (row.lines[0] for row in _reversed(rows))


def oldest_first(lines: Iterable[Line]) -> Iterator[Line]:
    direction = _Direction()
    rows = _sorted(map(direction.see, _rows(lines)), attrgetter("time_ns", "position"))
    for _, tied in groupby(rows, attrgetter("time_ns")):
        for window in _windows(_reversed(tied) if direction.is_newest_first else tied):
            for row in _by_own_clock(window) if len(window) > 1 else window:
                row.lines[0].was_shuffled = direction.is_shuffled
                yield from row.lines


def _rows(lines: Iterable[Line]) -> Iterator[_StampedRow]:
    row: _StampedRow | None = None
    for position, line in enumerate(lines):
        time = line.outer_time
        if row and time is None and len(row.lines) < _MAX_ROW_LINES:
            row.lines.append(line)
            continue
        if row:
            yield row
        if time and (opening := _OPENING.match(line.text)):
            row = _StampedRow(
                time, position, [line], _clock_of(line, opening, time), opening["mark"]
            )
        else:
            row = _StampedRow(row.time_ns if row else 0, position, [line])
    if row:
        yield row


def _clock_of(line: Line, opening: re.Match[str], stamp_ns: int) -> int | None:
    """Zones differ by quarters of an hour, so the place within a quarter needs no zone."""
    if opening["second"]:
        own = times.time_of_day_ns(opening["second"]) + int(opening["micro"]) * 1000
    elif line.stamp is not line.outer_stamp and (parts := times.split_stamp(line.stamp or "")):
        own, _ = parts
        if not own % SECOND:  # it was cut to the second
            return None
    else:
        return None
    return (own - stamp_ns + QUARTER // 2) % QUARTER


class _Direction:
    """Which way a file's rows run. The answers are final after the last row."""

    def __init__(self) -> None:
        self._of_ties = self._of_stamps = 0  # steps forwards, less those backwards
        self._stamp_changes = 0
        self._time_ns: int | None = None
        self._previous: dict[Origin, _StampedRow] = {}
        self._clocks: dict[Origin, int] = {}

    @property
    def is_newest_first(self) -> bool:
        return (self._of_ties or self._of_stamps) < 0

    @property
    def is_shuffled(self) -> bool:
        return self._stamp_changes > _FEW_STAMPS + 2 * abs(self._of_stamps)

    def see(self, row: _StampedRow) -> _StampedRow:
        origin = row.origin
        if row.time_ns != self._time_ns:
            self._of_stamps += _sign(row.time_ns - (self._time_ns or row.time_ns))
            self._stamp_changes += 1
            self._time_ns, self._previous, self._clocks = row.time_ns, {}, {}
        if (previous := self._previous.get(origin)) and row.mark and row.mark == previous.mark:
            # Of an entry's lines, the one with the clock was written first.
            self._of_ties += (previous.clock is not None) - (row.clock is not None)
        if row.clock is not None:
            self._of_ties += _sign(row.clock - self._clocks.get(origin, row.clock))
            self._clocks[origin] = row.clock
        self._previous[origin] = row
        return row


class _Entry(NamedTuple):
    clock: int
    rows: list[_StampedRow]


def _by_own_clock(rows: list[_StampedRow]) -> Iterator[_StampedRow]:
    """Rows that share a stamp. A row that overlapping exports both hold is passed on once."""
    entries = {row.position: _Entry(row.clock, [row]) for row in rows if row.clock is not None}
    latest: dict[tuple[Origin, str | None], _Entry] = {
        (row.origin, row.mark): entries[row.position]
        for row in reversed(rows)
        if row.mark and row.clock is not None
    }
    rest_of_earlier_entries = _Entry(-1, [])
    seen = set()
    for row in rows:
        if entry := entries.get(row.position):
            line = row.lines[0]
            content = row.origin, row.clock, line.text, str(line.fields)
            if content in seen and not row.mark:
                del entries[row.position]
                continue
            seen.add(content)
            latest[row.origin, row.mark] = latest[row.origin, None] = entry
        else:
            entry = latest.get((row.origin, row.mark), rest_of_earlier_entries)
            entry.rows.append(row)
            latest[row.origin, None] = entry
    for entry in sorted((rest_of_earlier_entries, *entries.values()), key=attrgetter("clock")):
        yield from entry.rows


def _windows(rows: Iterable[_StampedRow]) -> Iterator[list[_StampedRow]]:
    window: list[_StampedRow] = []
    size = 0
    for row in rows:
        if size > MAX_WINDOW_BYTES:
            yield window
            window, size = [], 0
        window.append(row)
        size += _size_of(row)
    yield window


def _reversed(rows: Iterable[_StampedRow]) -> Iterator[_StampedRow]:
    return _sorted(rows, lambda row: -row.position)


def _sorted(
    rows: Iterable[_StampedRow], key: Callable[[_StampedRow], Any]
) -> Iterator[_StampedRow]:
    with closing(SortedSpool(key, _size_of)) as spool:
        for row in rows:
            spool.add(row)
        yield from spool.drain()


def _size_of(row: _StampedRow) -> int:
    size = 0
    for line in row.lines:
        size += _LINE_BYTES + len(line.text) + (_FIELDS_BYTES if line.fields else 0)
    return size


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
