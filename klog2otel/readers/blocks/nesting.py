"""Which item holds which, and their order in a block whose lines a log store has shuffled.

Brackets decide, since indentation does not survive every paste. In a shuffled block a line's
indent tells its depth, but not which nested trace holds it. A step begins where the one before it
ended, or where its trace began, so the right owners leave the smallest gaps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from klog2otel.common.times import HOUR, MS
from klog2otel.readers.blocks.grammar import ItemLine
from klog2otel.readers.blocks.roles import WEBHOOK_CALLS

_ROOT = -1
_ROUNDING_NS = 2 * MS  # a clock and a length are each cut to the millisecond
_MAX_ROWS = 40
_MAX_ATTEMPTS = 500
_WEBHOOK_STEP = "Request completed"  # a webhook call's only step


class _Arrangement(NamedTuple):
    gaps_ns: int
    rows: list[ItemLine]


def by_brackets(rows: Sequence[ItemLine]) -> tuple[list[int], int | None]:
    """Each row's parent (0 is the header, n is row n-1), and how many brackets stay open.

    That count is None if a bracket or an indent shows that a line is missing.
    """
    parents = []
    stack = [0]
    sound = True
    for index, row in enumerate(rows, 1):
        parents.append(stack[-1])
        if row.indent and len(row.indent) != len(stack) - 1:
            sound = False
        if row.is_nested:
            stack.append(index)
        if row.closers:
            sound = sound and len(row.closers) < len(stack)
            del stack[max(len(stack) - len(row.closers), 1) :]
    return parents, len(stack) - 1 if sound else None


def by_indent(rows: Sequence[ItemLine]) -> list[int]:
    """For a damaged block. At worst an item lands on an ancestor of its true parent."""
    parents = []
    stack = [0]
    for index, row in enumerate(rows, 1):
        del stack[len(row.indent) + 1 :]
        parents.append(stack[-1])
        if row.is_nested:
            stack.append(index)
        if row.closers:
            del stack[max(len(row.indent) + row.is_nested + 1 - len(row.closers), 1) :]
    return parents


def unshuffled(rows: list[ItemLine], is_scattered: bool) -> list[ItemLine] | None:
    """The rows as they were printed; None if their brackets and clocks do not show how.

    Rows that are only reversed still show it by their order, but scattered ones do not.
    """
    found = _arrangements(rows)
    is_ambiguous = len(found) > 1 and found[1].gaps_ns - found[0].gaps_ns <= 2 * _ROUNDING_NS
    if is_ambiguous and is_scattered:
        return None
    likeliest = _likeliest_order(rows)
    rebuilt = found[0].rows if found and not is_ambiguous else None
    if likeliest is None or rebuilt is None:
        return likeliest or rebuilt
    agree = _owners(rebuilt) == _owners(likeliest) and not _steps_back(likeliest)
    return likeliest if agree and not is_scattered else rebuilt


def look_shuffled(rows: list[ItemLine]) -> bool:
    """Some releases print 00 for every second, so their clocks say nothing of the order."""
    has_clocks = not all(row.shows_zero_seconds for row in rows)
    return by_brackets(rows)[1] != 0 or (has_clocks and _steps_back(rows) > 0)


def _owners(rows: list[ItemLine]) -> set[tuple[ItemLine, ItemLine | None]]:
    parents, _ = by_brackets(rows)
    return {(row, rows[n - 1] if n else None) for row, n in zip(rows, parents, strict=True)}


def _arrangements(rows: list[ItemLine]) -> list[_Arrangement]:
    """The best first."""
    if len(rows) > _MAX_ROWS or not any(row.indent for row in rows):
        return []
    choices = [
        [n for n, owner in enumerate(rows) if _may_hold(owner, row)] if row.indent else [_ROOT]
        for row in rows
    ]
    if prod(map(len, choices)) > _MAX_ATTEMPTS:
        return []
    return sorted(filter(None, (_arranged(rows, owners) for owners in product(*choices))))


def _may_hold(owner: ItemLine, row: ItemLine) -> bool:
    return (
        owner.is_nested
        and len(owner.indent) + 1 == len(row.indent)
        and _start_ns(row) >= owner.time_of_day_ns - _ROUNDING_NS
        and owner.name.startswith(WEBHOOK_CALLS) == (row.name == _WEBHOOK_STEP)
    )


def _arranged(rows: list[ItemLine], owners: Sequence[int]) -> _Arrangement | None:
    """None if the brackets do not close with these owners."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for n in sorted(range(len(rows)), key=lambda n: _place_among_siblings(rows[n])):
        children[owners[n]].append(n)

    def beneath(owner: int) -> Iterator[ItemLine]:
        for child in children.get(owner, ()):
            yield rows[child]
            yield from beneath(child)

    ordered = list(beneath(_ROOT))
    if not _is_well_nested(ordered):
        return None
    gaps = 0
    for owner in children.keys() - {_ROOT}:
        end = rows[owner].time_of_day_ns
        for step in (rows[n] for n in children[owner] if not rows[n].is_nested):
            gaps += abs(_start_ns(step) - end)
            end = step.time_of_day_ns
    return _Arrangement(gaps, ordered)


def _place_among_siblings(row: ItemLine) -> tuple[int, bool, bool, bool]:
    """In one millisecond, an update begins before the webhook that it calls."""
    return row.time_of_day_ns, row.is_nested, row.name in WEBHOOK_CALLS, bool(row.closers)


def _start_ns(row: ItemLine) -> int:
    """A nested trace prints its start, and a step its end."""
    return row.time_of_day_ns - (0 if row.is_nested else row.length_ns)


def _likeliest_order(rows: list[ItemLine]) -> list[ItemLine] | None:
    """Of the few orders that stores give, the one whose brackets and clocks agree best."""
    by_clock = sorted(rows, key=lambda row: (row.time_of_day_ns, _rank_in_tie(row)))
    is_indented = any(row.indent for row in rows)
    sound = [
        candidate
        for candidate in (rows[::-1], rows, by_clock)
        if (_is_well_nested(candidate) if is_indented else by_brackets(candidate)[1] == 0)
    ]
    return min(sound, key=_steps_back, default=None)


def _is_well_nested(rows: Sequence[ItemLine]) -> bool:
    """Whether all brackets close, and the indents agree with them."""
    return by_brackets(rows) == (by_indent(rows), 0)


def _rank_in_tie(row: ItemLine) -> tuple[int, int]:
    return (0, len(row.indent)) if row.is_nested else (1, 2 * -len(row.indent) + bool(row.closers))


def _steps_back(rows: Sequence[ItemLine]) -> int:
    """How often a clock is earlier than that of the sibling before it."""
    latest: dict[int, int] = {}
    count = 0
    for index, (row, parent) in enumerate(zip(rows, by_brackets(rows)[0], strict=True), 1):
        clock = latest[index] = row.time_of_day_ns
        before = latest.get(parent, clock)
        crosses_midnight = {before // HOUR, clock // HOUR} == {23, 0}
        count += (clock < before) != crosses_midnight
        latest[parent] = clock
    return count
