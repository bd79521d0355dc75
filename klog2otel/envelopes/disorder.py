"""Whether a file's lines need sorting, which costs far more than these checks do."""

import operator
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from klog2otel.common import times
from klog2otel.common.klog_format import DAY_AND_TIME, MICROSECONDS, SEVERITY
from klog2otel.envelopes.line import Line
from klog2otel.records.provenance import Origin

_CLOCK = rf"{SEVERITY}({DAY_AND_TIME}\.{MICROSECONDS})"
_OWN_CLOCK = re.compile(_CLOCK).match
_ALL_CLOCKS = re.compile(_CLOCK.encode()).findall
# As texts, these sort as their times do: ISO 8601 without its zone, or a count since the epoch.
_SORTABLE_STAMP = r"[0-9]{4}-[0-9-]{5}[T ][0-9:.]+|[0-9]{10,19}"
_CONTEXT_LENGTH = 12
_SWAPPED_CLOCKS = 0.02  # threads race to klog's lock, so a sound log has a few out of order

Probe = tuple[Origin, int]  # who wrote a line, and when


def _rises_and_falls(values: Sequence[Any]) -> tuple[int, int]:
    later = values[1:]
    return sum(map(operator.lt, values, later)), sum(map(operator.gt, values, later))


def are_stamped(lines: Sequence[Line]) -> bool:
    return sum(line.outer_time is not None for line in lines) * 2 > len(lines)


def are_from_store(lines: Sequence[Line]) -> bool:
    return sum(line.from_store for line in lines) * 2 > len(lines)


def are_backwards(lines: Sequence[Line]) -> bool:
    """Whether klog's clocks show lines with no stamps to be newest first."""
    clocks = [match[1] for line in lines if (match := _OWN_CLOCK(line.text))]
    rises, falls = _rises_and_falls(clocks)
    return falls >= 3 and falls > 4 * rises


def are_shuffled(lines: Sequence[Line]) -> bool:
    """Whether stamps mostly fall, or often fall far. A busy server's fall a little, and often."""
    stamps = [time for line in lines if (time := line.outer_time) is not None]
    rises, falls = _rises_and_falls(stamps)
    far_falls = sum(earlier - later > times.SECOND for earlier, later in pairwise(stamps))
    return falls > rises or far_falls * 3 > rises


def are_misplaced_parts(probes: Iterable[Probe]) -> bool:
    """Whether one writer's lines come in stretches that are out of order and do not overlap.

    Stretches that do overlap are the logs of several servers, which sorting would mix.
    """
    stretches: dict[Origin, list[list[int]]] = {}
    for origin, time in probes:
        own = stretches.setdefault(origin, [])
        if not own or time < own[-1][-1] - times.CLOCK_SLACK:
            own.append([])
        own[-1].append(time)
    for own in stretches.values():
        # A stretch may jump over the time of a later one, so what counts is how they alternate.
        merged = sorted((time, number) for number, part in enumerate(own) for time in part)
        changes = sum(a != b for (_, a), (_, b) in pairwise(merged))
        if 0 < changes <= 2 * (len(own) - 1):
            return True
    return False


def is_in_order(runs: Iterable[bytes], text: str, stamp: str) -> bool:
    """Tells from the bytes alone that every line of a store's export is in order.

    It learns from one line's `text` what stands before the stamp. Whenever unsure, it says no.
    """
    if (place := text.find(stamp)) < 0:
        return False
    if text.endswith(f"\t{stamp}"):
        pattern = f"(?m)\t({_SORTABLE_STAMP})$"
    else:
        before = text[max(place - _CONTEXT_LENGTH, 0) : place] or "\n"
        pattern = f"{re.escape(before)}({_SORTABLE_STAMP})"
    stamps = [b""]
    for run in runs:
        data = b"\n" + run.removesuffix(b"\n")
        stamps = [stamps[-1], *re.findall(pattern.encode(), data)]
        rises, falls = _rises_and_falls(_ALL_CLOCKS(data))
        has_all_stamps = len(stamps) - 1 == data.count(b"\n")
        if not has_all_stamps or stamps != sorted(stamps) or falls > _SWAPPED_CLOCKS * rises:
            return False
    return True
