"""One cause over one stretch of time, with what it led to."""

from typing import Literal

from msgspec import Struct, structs

from klog2otel.records.facts import ErrorGroup, FactKind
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
ConsequenceKind = Literal["lease_lost", "restart", "throttled", "not_ready"]


class Citation(Struct, frozen=True):
    """The lines of one kind from one server. The longest is quoted, or else the first."""

    writer: Writer
    quote: Quote
    count: int = 1
    kind: FactKind | None = None  # None for a slow request, and for lines that no rule knows
    subject: str = ""
    reason: str = ""
    longest_ns: int = 0


class Consequence(Struct, frozen=True):
    """The subject is a lease, or the server that restarted, refused requests or was not ready."""

    kind: ConsequenceKind
    subject: str
    writer: Writer
    quote: Quote


class Incident(Struct, kw_only=True):
    cause: Cause
    culprit: str | None
    stated: bool  # a log says so outright
    # The kind of line that the cause rests on, such as STORE_FULL or QUORUM_LOST. It is None if
    # the cause rests on the requests' own times, as for a webhook that was only slow.
    shown_by: FactKind | None = None
    start_ns: int
    end_ns: int
    first_logged_ns: int  # unlike the start, this stays the same when more log follows
    episodes: int
    writers: list[Writer]  # one for each server that it hit
    spared: list[Writer] = []  # one for each API server that had work and was not hit
    request_count: int
    failed_request_count: int  # those that were refused with a 429 too
    throttled_count: int = 0
    client_count: int = 0
    longest_request_ns: int = 0
    longest_call_ns: int = 0  # to the webhook that is the culprit
    culprit_share: float = 0  # of the server's time, for the client behind an overload
    deaths: int = 0  # of processes, whether they are the cause or a consequence
    own_deaths: int = 0  # of the process that is the culprit of a crash
    reasons: list[str] = []  # the distinct errors, in order of appearance
    requests: list[Operation]  # the worst first, as outlines
    evidence: list[Citation]  # what shows the cause comes first
    new_errors: list[ErrorGroup] = []  # lines that no rule knows, first seen as it began
    consequences: list[Consequence]  # in order of time

    @property
    def writer(self) -> Writer:
        return self.evidence[0].writer

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def harm(self) -> tuple[int, int, int, int]:
        """Greater for a worse incident."""
        lost = sum(consequence.kind == "lease_lost" for consequence in self.consequences)
        return lost + self.deaths, self.failed_request_count, self.request_count, self.duration_ns

    def outline(self) -> "Incident":
        """A copy for keeping. Of its requests it has only the worst one, and those that failed."""
        kept = self.requests[:1] + [request for request in self.requests[1:] if request.failure]
        return structs.replace(self, requests=kept)
