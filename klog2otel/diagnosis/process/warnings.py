"""The warnings and errors that a start shows."""

from collections import Counter

from klog2otel.records.provenance import Quote
from klog2otel.records.starts import Progress

_MAX_LINES = 200
_MAX_ALIKE = 10


class Warnings:
    """One noisy source must not crowd out the line that explains the trouble. So the second half
    of the room is kept for source lines that have printed fewer than ten."""

    def __init__(self) -> None:
        self._kept: list[Quote] = []
        self._alike: Counter[str] = Counter()
        self.unshown = 0

    def add(self, line: Progress) -> None:
        if line.quote.severity == "I":
            return
        room = _MAX_LINES if self._alike[line.caller] < _MAX_ALIKE else _MAX_LINES // 2
        if line.quote.severity == "F" or len(self._kept) < room:
            self._alike[line.caller] += 1
            self._kept.append(line.quote)
        else:
            self.unshown += 1

    def until(self, end_ns: int) -> list[Quote]:
        return [quote for quote in self._kept if quote.time_ns <= end_ns]
