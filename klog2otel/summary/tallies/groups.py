"""Counts and percentiles of lengths, for each of many groups."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Generic, TypeVar

from klog2otel.common.limits import MAX_PROCESSES, MAX_SUMMARY_ROWS
from klog2otel.records.provenance import Writer
from klog2otel.records.traffic import ClientLoad

Key = TypeVar("Key", bound=Hashable)

MAX_NAME_LENGTH = 300  # of a key that comes from a log
# Past this many distinct lengths in all groups together, each keeps only its first two digits.
MAX_EXACT_LENGTHS = 200_000


@dataclass(slots=True)
class Group:
    lengths_ms: Counter[int] = field(default_factory=Counter)
    total_ms: int = 0
    max_ms: int = 0
    failed: int = 0
    throttled: int = 0
    writers: set[Writer] = field(default_factory=set)

    @property
    def count(self) -> int:
        return self.lengths_ms.total()

    def percentiles(self, *percents: int) -> list[int]:
        """By nearest rank, so each is a length that occurred."""
        lengths = sorted(self.lengths_ms)
        ranks = list(accumulate(self.lengths_ms[length] for length in lengths))
        return [lengths[bisect_left(ranks, ranks[-1] * percent / 100)] for percent in percents]

    def absorb(self, other: "Group") -> None:
        self.lengths_ms.update(other.lengths_ms)
        self.total_ms += other.total_ms
        self.max_ms = max(self.max_ms, other.max_ms)
        self.failed += other.failed
        self.throttled += other.throttled
        self.writers |= other.writers


class Groups(Generic[Key]):
    """The keys that come after the limit share one group, whose key is None."""

    def __init__(self) -> None:
        self._groups: dict[Key | None, Group] = {}
        self._distinct_lengths = 0
        self._round_at = MAX_EXACT_LENGTHS
        self._is_rounded = False

    def add(self, key: Key, writer: Writer, length_ms: int, failed: bool) -> None:
        self.add_load(key, writer, ClientLoad("", [length_ms], length_ms, length_ms, failed))

    def add_load(self, key: Key, writer: Writer, load: ClientLoad) -> None:
        group = self._groups.get(key) or self._new_group(key)
        counts = group.lengths_ms
        known = len(counts)
        if len(load.lengths_ms) == 1:  # much quicker than `update`
            counts[load.longest_ms] += 1
        else:
            counts.update(load.lengths_ms)
        group.total_ms += load.total_ms
        if load.longest_ms > group.max_ms:
            group.max_ms = load.longest_ms
        group.failed += load.failed
        group.throttled += load.throttled
        if len(group.writers) < MAX_PROCESSES:
            group.writers.add(writer)
        self._distinct_lengths += len(counts) - known
        if self._distinct_lengths > self._round_at:
            self._round()

    def merged(
        self, name_of: Callable[[Key], Hashable] = lambda key: key
    ) -> list[tuple[Key | None, Group]]:
        """The groups. Those whose keys have one name are added up, under one of those keys."""
        if self._is_rounded:
            self._round()
        merged: dict[Hashable, tuple[Key | None, Group]] = {}
        for key, group in self._groups.items():
            name = None if key is None else name_of(key)
            merged.setdefault(name, (key, Group()))[1].absorb(group)
        return list(merged.values())

    def _new_group(self, key: Key) -> Group:
        has_room = len(self._groups) < MAX_SUMMARY_ROWS - 1
        return self._groups.setdefault(key if has_room else None, Group())

    def _round(self) -> None:
        for group in self._groups.values():
            rounded: Counter[int] = Counter()
            for length, count in group.lengths_ms.items():
                rounded[length - length % 10 ** max(len(str(length)) - 2, 0)] += count
            group.lengths_ms = rounded
        self._distinct_lengths = sum(len(group.lengths_ms) for group in self._groups.values())
        self._round_at = self._distinct_lengths + MAX_EXACT_LENGTHS
        self._is_rounded = True
