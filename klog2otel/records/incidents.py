"""One cause over one stretch of time, with what it led to."""

from typing import Literal

from msgspec import Struct

from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Quote, Writer

Cause = Literal[
    "storage",
    "storage_disk",
    "storage_leader",
    "storage_unreachable",
    "one_server",
    "webhook",
    "apiservice",
    "overload",
    "crash",
    "unknown",
]


class Citation(Struct, frozen=True):
    """A line that shows the cause, and how many like it there are."""

    writer: Writer
    quote: Quote
    count: int = 1


class Consequence(Struct, frozen=True):
    kind: Literal["lease_lost", "restart", "throttled", "not_ready"]
    subject: str
    writer: Writer
    quote: Quote


class Incident(Struct, kw_only=True):
    cause: Cause
    culprit: str | None
    stated: bool  # a log says so outright
    start_ns: int
    end_ns: int
    episodes: int
    writers: list[Writer]  # whom it hit
    request_count: int
    failed_request_count: int
    requests: list[Operation]  # the worst, as outlines
    evidence: list[Citation]
    consequences: list[Consequence]

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns
