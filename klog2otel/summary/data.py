"""What a summary holds. Field names are the keys of `summary --json`; times are ISO 8601.

Every name and text is as it may be shown. A `citation` is `FILE:LINE`, with as much of the file's
path as tells it from the other files. `where` is the same for people: it names the component.
"""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

Status = Literal["incident", "healthy", "unknown"]


@dataclass(frozen=True)
class Finding:
    """One conclusion.

    `kind` is startup, stall, failure, webhook, lease, slowest, load, flood, datastore or
    errors. `incident` is the trace id of the incident that tells the same, if there is one. A
    `routine` finding is something that healthy servers do too.
    """

    kind: str
    text: str
    next: str
    file: str
    line: int
    start: str
    end: str
    trace_id: str | None
    server: str = ""
    citation: str = ""
    incident: str | None = None
    routine: bool = False
    where: str = ""


class Cited(TypedDict):
    server: str
    file: str
    line: int
    citation: str
    where: str


class PlaceRow(Cited):
    trace_id: str
    start: str
    end: str
    duration_ms: int


class TaskRow(TypedDict):
    name: str
    duration_ms: int


class StartupRow(PlaceRow):
    outcome: str
    error: str | None
    waiting_for: str | None
    serving_ms: int | None
    caches_ms: int | None
    priority_classes_ms: int | None
    longest_phase: str | None
    longest_phase_ms: int
    unexplained_ms: int
    first_start: bool | None
    tasks: list[TaskRow]
    requests: int
    died_later: bool


class ProcessRow(Cited):
    service: str
    start: str
    duration_ms: int
    outcome: str
    error: str | None


class StallEvidenceRow(Cited):
    kind: str
    took_ms: int


class StallRow(PlaceRow):
    requests: int
    clients: int
    timeouts: int
    leader_election_timeouts: int
    released: int
    released_within_ms: int
    end_inferred: bool
    evidence: list[StallEvidenceRow]


class RequestRow(PlaceRow):
    operation: str
    client: str | None
    number: int | None
    path: str | None
    error: str | None
    error_type: str | None
    probable: bool
    reason: str | None
    audit_id: str | None
    wait_ms: int  # from its arrival, which may be before `start`


class TimeoutRow(Cited):
    method: str
    path: str
    count: int
    first: str | None
    last: str | None


class LeaseRow(TypedDict):
    lease: str
    server: str
    client: str | None
    requests: int
    failed: int
    worst: RequestRow


class WebhookRow(Cited):
    name: str
    total_ms: int
    failed_open: int
    failed_closed: int
    failed_during_stall: int
    servers: list[str]  # all that called it; `server` is the one that is cited
    reason: str | None
    start: str
    end: str


class GroupRow(TypedDict):
    name: str
    server: str | None  # None if its requests went to several
    count: int
    failed: int
    total_ms: int
    p50_ms: int
    p90_ms: int
    p99_ms: int
    max_ms: int


class TrafficRow(GroupRow):
    throttled: int
    error_rate: float


class LineRow(Cited):
    """`text` is empty for a request or an operation, which no one line tells."""

    time: str | None
    text: str
    says: str


class EvidenceRow(LineRow):
    count: int
    shows_cause: bool  # else it shows an effect


class ConsequenceRow(LineRow):
    kind: str
    subject: str
    until: str | None  # when a lost lease was taken again


class LinkRow(LineRow):
    count: int  # how often it happened
    kind: str  # change, root, or the kind of a consequence
    until: str | None
    is_root: bool  # true of one link, which may be a consequence that the root's own line shows


class ChangeRow(LineRow):
    user: str
    verb: str
    object: str


class ErrorRow(Cited):
    count: int
    first: str | None
    last: str | None
    severity: str
    text: str
    dominates: bool
    notable: bool  # it repeats or stands in a short log, and no incident's words tell of it


class IncidentRow(TypedDict):
    cause: str
    title: str
    culprit: str | None
    stated: bool
    error_class: str | None
    cluster: str | None
    start: str | None
    end: str | None
    duration_ms: int
    worst_start: str | None  # of the episode that its trace and its sentences tell of
    worst_end: str | None
    ongoing: bool
    trace_id: str | None
    episodes: int
    server: str
    servers: list[str]
    spared_servers: list[str]
    requests: int
    failed_requests: int
    longest_wait_ms: int
    clients: list[str]
    namespaces: list[str]
    evidence: list[EvidenceRow]  # the root's first
    consequences: list[ConsequenceRow]  # in order of time
    changes: list[ChangeRow]
    chain: list[LinkRow]  # the changes, the root and its consequences, each told once
    new_errors: list[ErrorRow]
    # Each of these is some sentences, or empty.
    headline: str
    basis: str
    errors: str
    meaning: str
    impact: str
    aftermath: str
    recovery: str
    next: str


class CandidateRow(TypedDict):
    cause: str
    is_incident: bool
    why: str
    episodes: int
    start: str | None
    end: str | None
    headline: str
    evidence: list[EvidenceRow]


class DayRow(TypedDict):
    day: str
    status: Status
    incidents: int
    cause: str | None  # of the worst
    severity: int  # likewise, from 1 to 4; 0 if there is none
    trace_id: str | None


class ClusterRow(TypedDict):
    name: str | None
    status: Status
    incident_count: int
    trend: str | None  # why it is getting worse, if it is
    days: list[DayRow]  # only those that a log reaches


class ServerRow(TypedDict):
    server: str
    service: str


@dataclass(frozen=True)
class SummaryData:
    """The fields of a Summary, which the screen and the Markdown are written from."""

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
    status: Status = "unknown"
    verdict: str | None = None  # the conclusion, if the status is healthy
    conclusion: str = ""  # empty if there is an incident
    doubts: list[IncidentRow] = field(default_factory=list)  # too little to be an incident
    candidates: list[CandidateRow] = field(default_factory=list)
    incidents: list[IncidentRow] = field(default_factory=list)
    incident_count: int = 0
    blind_spots: list[str] = field(default_factory=list)
    repeated_errors: list[ErrorRow] = field(default_factory=list)
    servers: list[ServerRow] = field(default_factory=list)
    process_starts: list[ProcessRow] = field(default_factory=list)
    api_requests: int = 0
    failed_api_requests: int = 0
    datastore_operations: list[GroupRow] = field(default_factory=list)
    traffic_by_server: list[TrafficRow] = field(default_factory=list)
    traffic_by_client: list[TrafficRow] = field(default_factory=list)
    time_by_step_ms: dict[str, int] = field(default_factory=dict)
    clusters: list[ClusterRow] = field(default_factory=list)
    day_zone: str = "UTC"
    assumed_year: int | None = None
    filters: list[str] = field(default_factory=list)
    timeouts: list[TimeoutRow] = field(default_factory=list)
