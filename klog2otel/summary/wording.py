"""Lengths, times and lists as people read them."""

from collections.abc import Collection, Sequence
from datetime import datetime

from klog2otel.common.text import counted, printable
from klog2otel.error_classes import abridged

_DATE, _TIME = slice(10), slice(11, 19)  # in 2026-03-25T16:58:58.697Z
_UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000))
# What each part of a time split is called, on the screen and on the page.
SPENT_ON = {
    "storage": "storage",
    "storage_inferred": "probably storage",
    "webhook": "admission webhooks",
    "serialization": "sending the answer",
    "queue": "waiting in a queue",
    "unaccounted": "not timed",
}


def seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:,.1f} s" if milliseconds >= 950 else f"{milliseconds} ms"


def roughly(milliseconds: int) -> str:
    """A length in the largest unit that it fills twice."""
    for unit, length in _UNITS:
        if milliseconds >= 2 * length:
            return counted(round(milliseconds / length), unit)
    return f"{milliseconds / 1000:.0f} s" if milliseconds >= 10_000 else seconds(milliseconds)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or f"{count:,} times"


def listed(items: Sequence[str], most: int = 4, joined_by: str = "and") -> str:
    """`a, b and c`, or `a, b and 3 others`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return f" {joined_by} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def one_line(text: str, length: int) -> str:
    return abridged(" ".join(text.split()), length)


def quoted(text: str, length: int = 200) -> str:
    return f'"{one_line(text, length)}"'


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def aligned(
    rows: Sequence[Sequence[str]], to_the_right: Collection[int] = (), gap: str = "  "
) -> list[str]:
    """A table's lines. No cell can control a terminal, or break its line."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = column_widths(cells)
    return [
        gap.join(
            cell.rjust(width) if column in to_the_right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def instant(time: str | None) -> float:
    """A row's time as a number, to sort by. 0 if it has none."""
    return datetime.fromisoformat(time).timestamp() if time else 0


def ms_between(start: str, end: str) -> int:
    return round((instant(end) - instant(start)) * 1000)


def time_of_day(time: str) -> str:
    """With its milliseconds."""
    return time[11:23]


class TimeFormat:
    """Times in ISO 8601 as times of day, each with its date if the logs cover several days."""

    def __init__(self, start: str | None, end: str | None) -> None:
        self.has_several_days = bool(start and end and start[_DATE] != end[_DATE])

    def at(self, time: str | None) -> str:
        if not time:
            return "no time"
        return f"{time[_DATE]} {time[_TIME]}" if self.has_several_days else time[_TIME]

    def window(self, start: str | None, end: str | None) -> str:
        """`16:54:24 to 16:54:30`, or one time if both are the same second."""
        if not (start and end):
            return "no time"
        if self.at(start) == self.at(end):
            return self.at(start)
        return f"{self.at(start)} to {end[_TIME] if start[_DATE] == end[_DATE] else self.at(end)}"
