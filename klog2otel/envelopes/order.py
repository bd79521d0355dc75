"""Exports that are newest first, or in no order, are sorted on disk."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, pairwise

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.ticks import TICK, Tick
from klog2otel.common.times import split_stamp
from klog2otel.envelopes.line import Line
from klog2otel.errors import InputError

_KLOG_CLOCK = re.compile(KLOG_CLOCK)
_TRACE_END = "] END"


@dataclass(frozen=True)
class Disorder:
    by_stamp: bool  # else the file is simply read backwards
    ties_reversed: bool


def find_disorder(sample: list[Line]) -> Disorder | None:
    stamped = [(key, line) for line in sample if (key := _stamp_of(line)) is not None]
    if len(stamped) * 2 > len(sample):
        rises, falls = _rises_and_falls([key for key, _ in stamped])
        if falls * 3 <= rises or not falls:
            return None
        ties = [[line for _, line in tie] for _, tie in groupby(stamped, key=lambda pair: pair[0])]
        ends_last = sum((_TRACE_END in t[-1].text) - (_TRACE_END in t[0].text) for t in ties)
        return Disorder(True, ends_last < 0 or (ends_last == 0 and falls > rises))
    clocks = [match[0][1:] for line in sample if (match := _KLOG_CLOCK.match(line.text))]
    rises, falls = _rises_and_falls(clocks)
    return Disorder(False, True) if falls >= 3 and falls > 4 * rises else None


def _rises_and_falls(keys: list[int] | list[str]) -> tuple[int, int]:
    steps = [(a < b) - (a > b) for a, b in pairwise(keys)]  # type: ignore[operator]
    return steps.count(1), steps.count(-1)


def _stamp_of(line: Line) -> int | None:
    parts = None if line.stamp is None else split_stamp(line.stamp)
    return None if parts is None else parts[0] - (parts[1] or 0)


def oldest_first(lines: Iterable[Line | Tick], disorder: Disorder) -> Iterator[Line]:
    import pickle
    import sqlite3

    def rows() -> Iterator[tuple[int, int, bytes]]:
        key = 0
        for index, line in enumerate(line for line in lines if line is not TICK):
            if disorder.by_stamp:
                key = _stamp_of(line) or key
            yield key, -index if disorder.ties_reversed else index, pickle.dumps(line)

    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as spool:
            spool.execute("CREATE TABLE lines (time INTEGER, position INTEGER, line BLOB)")
            spool.executemany("INSERT INTO lines VALUES (?, ?, ?)", rows())
            for (line,) in spool.execute("SELECT line FROM lines ORDER BY time, position"):
                yield pickle.loads(line)
    except sqlite3.Error as error:
        raise InputError(f"cannot sort it in the temporary folder: {error}") from error
