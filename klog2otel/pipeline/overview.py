"""What a reading learns beside its traces. The summary and the page show it."""

from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from klog2otel.common.limits import MAX_HELD


@dataclass(slots=True)
class FailedWebhook:
    name: str
    failing: str  # open or closed
    file: str
    line: int
    count: int = 0
    times_ns: set[int] = field(default_factory=set)

    def add(self, time_ns: int) -> None:
        self.count += time_ns not in self.times_ns
        if len(self.times_ns) < MAX_HELD:
            self.times_ns.add(time_ns)


@dataclass
class Overview:
    first_ns: int | None = None
    last_ns: int | None = None
    zone: tzinfo = UTC
    zone_assumed: bool = False
    failed_webhooks: dict[tuple[str, str], FailedWebhook] = field(default_factory=dict)

    def cover(self, start_ns: int, end_ns: int) -> None:
        self.first_ns = min(self.first_ns or start_ns, start_ns)
        self.last_ns = max(self.last_ns or end_ns, end_ns)
