"""How often something happened, and over how long."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from klog2otel.common.limits import MAX_HELD
from klog2otel.pipeline.coverage import Period

Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
class Series:
    count: int = 0
    total_ns: int = 0
    period: Period = field(default_factory=Period)

    def absorb(self, other: "Series") -> None:
        self.count += other.count
        self.total_ns += other.total_ns
        self.period.cover(other.period.start_ns, other.period.end_ns)


class Recurrence(Generic[Key]):
    def __init__(self) -> None:
        self.series: dict[Key, Series] = {}

    def add(self, key: Key, start_ns: int, end_ns: int) -> None:
        if key in self.series or len(self.series) < MAX_HELD:
            once = Series(1, end_ns - start_ns, Period(start_ns, end_ns))
            self.series.setdefault(key, Series()).absorb(once)
