"""Counts and percentiles by name, in bounded memory."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate

from klog2otel.summary.result import GroupRow

_MAX_GROUPS = 1000
_OTHERS = "(others)"


class Groups:
    def __init__(self) -> None:
        self._lengths: dict[str, Counter[int]] = {}
        self._failed: Counter[str] = Counter()

    def add(self, name: str, length_ms: int, failed: bool) -> None:
        if name not in self._lengths:
            name = name if len(self._lengths) < _MAX_GROUPS else _OTHERS
            self._lengths.setdefault(name, Counter())
        self._lengths[name][length_ms] += 1
        self._failed[name] += failed

    def rows(self) -> list[GroupRow]:
        return sorted(map(self._row, self._lengths), key=lambda row: -row["total_ms"])

    def _row(self, name: str) -> GroupRow:
        counts = self._lengths[name]
        lengths = sorted(counts)
        ranks = list(accumulate(counts[length] for length in lengths))

        def percentile(percent: int) -> int:
            """By nearest rank, so it is always a length that occurred."""
            return lengths[bisect_left(ranks, ranks[-1] * percent / 100)]

        return {
            "name": name,
            "count": ranks[-1],
            "failed": self._failed[name],
            "total_ms": sum(length * count for length, count in counts.items()),
            "p50_ms": percentile(50),
            "p90_ms": percentile(90),
            "p99_ms": percentile(99),
            "max_ms": lengths[-1],
        }
