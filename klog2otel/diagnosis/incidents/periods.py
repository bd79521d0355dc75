"""Stretches of time, and series of things that follow each other closely."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from klog2otel.common.times import SECOND

# How far the clocks of two machines may differ before their lines stop counting as simultaneous.
SKEW_NS = 3 * SECOND

_start_of = attrgetter("start_ns")


class Period(Protocol):
    @property
    def start_ns(self) -> int: ...

    @property
    def end_ns(self) -> int: ...


T = TypeVar("T", bound=Period, covariant=True)
K = TypeVar("K")


@dataclass(slots=True)
class Window:
    start_ns: int
    end_ns: int


@dataclass(slots=True)
class Series(Generic[T]):
    start_ns: int
    end_ns: int
    items: list[T]  # in order of start


def length_ns(period: Period) -> int:
    return period.end_ns - period.start_ns


def widened(period: Period, before_ns: int = SKEW_NS, after_ns: int = SKEW_NS) -> Window:
    return Window(period.start_ns - before_ns, period.end_ns + after_ns)


def overlap_ns(one: Period, other: Period) -> int:
    """The time that two periods share; the gap between them counts as negative."""
    return min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)


def meet(one: Period, other: Period) -> bool:
    return overlap_ns(one, other) >= 0


def lies_in(inner: Period, outer: Period) -> bool:
    return outer.start_ns <= inner.start_ns and inner.end_ns <= outer.end_ns


def series_of(items: Iterable[T], gap_ns: int) -> Iterator[Series[T]]:
    """A series ends where nothing goes on for longer than `gap_ns`."""
    series: Series[T] | None = None
    for item in sorted(items, key=_start_of):
        if series and item.start_ns - series.end_ns <= gap_ns:
            series.items.append(item)
            series.end_ns = max(series.end_ns, item.end_ns)
            continue
        if series:
            yield series
        series = Series(item.start_ns, item.end_ns, [item])
    if series:
        yield series


def series_by(key: Callable[[T], K], items: Iterable[T], gap_ns: int) -> list[tuple[K, Series[T]]]:
    """The series of each group of items that have one key."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [(k, series) for k, alike in groups.items() for series in series_of(alike, gap_ns)]


class Timeline(Generic[T]):
    """Finds the items that meet a period without looking at all of them."""

    def __init__(self, items: Iterable[T]) -> None:
        self.items = sorted(items, key=_start_of)
        self._longest_ns = max(map(length_ns, self.items), default=0)

    def during(self, period: Period) -> list[T]:
        first = bisect_left(self.items, period.start_ns - self._longest_ns, key=_start_of)
        last = bisect_right(self.items, period.end_ns, key=_start_of)
        return [item for item in self.items[first:last] if item.end_ns >= period.start_ns]
