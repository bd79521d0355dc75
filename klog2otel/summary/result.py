"""What `summarize` returns. Field names are the keys of `summary --json`; times are ISO 8601."""

from dataclasses import asdict, dataclass
from typing import Any, TypedDict


@dataclass(frozen=True)
class Finding:
    """One conclusion. `kind` is startup, stall, failure, webhook, lease or slowest."""

    kind: str
    text: str
    next: str
    file: str
    line: int
    start: str
    end: str
    trace_id: str | None


class Place(TypedDict):
    trace_id: str
    start: str
    end: str
    duration_ms: int
    server: str
    file: str
    line: int


class StartupRow(Place):
    outcome: str
    error: str | None
    waiting_for: str | None
    serving_ms: int | None
    caches_ms: int | None
    priority_classes_ms: int | None
    longest_phase: str | None
    longest_phase_ms: int
    unexplained_ms: int
    requests: int


class Evidence(TypedDict):
    kind: str
    took_ms: int
    server: str
    file: str
    line: int


class StallRow(Place):
    requests: int
    clients: int
    timeouts: int
    leader_election_timeouts: int
    released: int
    released_within_ms: int
    end_inferred: bool
    evidence: list[Evidence]


class RequestRow(Place):
    operation: str
    client: str | None
    number: int | None
    path: str | None
    error: str | None
    error_type: str | None
    probable: bool


class LeaseRow(TypedDict):
    lease: str
    server: str
    client: str | None
    requests: int
    failed: int
    worst: RequestRow


class WebhookRow(TypedDict):
    name: str
    total_ms: int
    failed_open: int
    failed_closed: int
    failed_during_stall: int
    server: str
    file: str
    line: int
    start: str
    end: str


class GroupRow(TypedDict):
    name: str
    count: int
    failed: int
    total_ms: int
    p50_ms: int
    p90_ms: int
    p99_ms: int
    max_ms: int


@dataclass(frozen=True)
class Summary:
    """`str(summary)` is the screen that the command prints. Lists have their worst row first."""

    services: list[str]
    start: str | None
    end: str | None
    zone: str
    zone_assumed: bool
    blocks: int
    incomplete_blocks: int
    skipped_lines: int
    unreadable_files: int
    failed_blocks: int
    stall_count: int
    findings: list[Finding]
    startups: list[StartupRow]
    stalls: list[StallRow]
    failures: list[RequestRow]
    leases_at_risk: list[LeaseRow]
    time_ms: dict[str, int]
    webhooks: list[WebhookRow]
    operations: list[GroupRow]
    clients: list[GroupRow]
    caveat: str

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        from klog2otel.summary.screen import screen

        return screen(self)
