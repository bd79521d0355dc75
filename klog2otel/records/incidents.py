"""Trouble over a stretch of time: a stall of storage, and an incident with what it led to."""

from enum import IntEnum, auto
from typing import Literal

from msgspec import Struct, structs

from klog2otel.records.facts import Classed, ErrorGroup, Fact, FactKind
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Quote, Server, Writer

# `symptom` is a failure of something that depends on the root.
ConsequenceKind = Literal[
    "lease_lost", "died", "stopped", "restart", "throttled", "not_ready", "symptom"
]
EXITED = "{} exited"  # how a death is told that needs no more words


class Stall(Struct):
    """A time in which unrelated requests waited on storage, and were released together."""

    start_ns: int
    end_ns: int
    requests: list[Operation]  # as outlines, in order of start
    request_count: int
    clients: int
    timeouts: int
    election_timeouts: int  # of requests that renew a leader's lock
    released: int  # how many of them ended together
    released_within_ms: int
    end_inferred: bool  # those that ended together gave up, so storage may not have come back
    evidence: tuple[Fact, ...] = ()  # etcd's slow syncs, then its slow requests; longest first

    @property
    def writer(self) -> Writer:
        return self.requests[0].writer

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def harm(self) -> tuple[int, int]:
        """Greater for a worse stall."""
        return self.timeouts, self.duration_ns

    def outline(self) -> "Stall":
        """A copy for keeping. It has only the requests that began first, which give it its id, and
        the server's own storage calls, which no request stands for."""
        first_ns = self.requests[0].start_ns
        kept = [r for r in self.requests if r.start_ns == first_ns or not r.is_request]
        return structs.replace(self, requests=kept)


class Phrase(Struct, frozen=True):
    """Words whose names and times are filled in when they are shown, redacted and in a zone.

    Each `{}` takes the next value: a name, a number, a Writer, a Phrase, or a tuple of these.
    `{:text}` quotes log text and `{:words}` repeats it. `{:time}` and `{:length}` take
    nanoseconds. `{:headline}`, `{:clause}` and `{:next}` take an error class.

    The incident itself gives `{during}` (" for 20 s from 15:07:28"), `{since}` (the same after a
    comma), `{at}` (" at 15:07:28 to 15:07:48"), `{deaths}` (" 3 times in 40 s from 15:07:28"),
    `{first}` (what its first evidence says) and `{longest_call}`.
    """

    template: str
    values: tuple[object, ...] = ()


def phrase(template: str, *values: object) -> Phrase:
    return Phrase(template, values)


class Wording(Struct, frozen=True):
    """What a cause says of itself."""

    headline: Phrase  # a sentence without its full stop
    basis: Phrase  # how that is known, in whole sentences
    next_step: Phrase  # an order to the reader, in whole sentences


class Severity(IntEnum):
    """How much the control plane itself suffered."""

    OUTSIDE = auto()  # only a client or an extension had trouble
    SLOW = auto()
    FAILING = auto()
    DOWN = auto()  # a core program died or lost its lease, or nothing could be served


class Citation(Struct, frozen=True):
    """The lines of one kind from one server. The longest is quoted, or else the first.

    A request or an operation is cited by its place, and its quote has no text.
    """

    writer: Writer
    quote: Quote
    count: int = 1
    kind: FactKind | None = None  # None for slow requests
    subject: str = ""
    reason: str = ""
    longest_ns: int = 0
    error: Classed | None = None


class Consequence(Struct, frozen=True):
    kind: ConsequenceKind
    subject: str  # the lease; else the server
    writer: Writer
    quote: Quote
    says: Phrase  # a clause
    until_ns: int = 0  # when a lost lease was taken again, if a log tells


class Pause(Struct, frozen=True):
    """A time in which an API server did nothing at all."""

    server: Server
    start_ns: int
    end_ns: int
    of: Literal["machine", "server", "log"]  # what stood still; a log may only lack that part


class Incident(Struct, kw_only=True):
    """One fault over one stretch of time."""

    cause: str
    title: str  # of its cause, in a few words
    culprit: str | None
    stated: bool  # a log says so outright
    wording: Wording
    error: Classed | None = None  # the root's
    severity: Severity
    is_vague: bool = False  # it tells where the trouble lay, but not what it was
    start_ns: int
    end_ns: int
    first_logged_ns: int  # unlike the start, this stays the same when more log follows
    episodes: int
    ongoing: bool = False  # it had not ended when the logs did
    recovery: Phrase | None = None
    kept_leases: bool = False  # the leaders' logs cover it, and show no loss
    writers: list[Writer]  # one for each server that it hit
    spared: list[Writer] = []  # one for each API server that had work and was not hit
    request_count: int
    failed_request_count: int  # those that were refused with a 429 too
    throttled_count: int = 0
    client_count: int = 0
    clients: list[str] = []  # those with the most requests in it
    namespaces: list[str] = []  # likewise
    longest_wait_ns: int = 0
    longest_call_ns: int = 0  # to the webhook that is the culprit
    deaths: int = 0  # of processes, whether they are the cause or a consequence
    own_deaths: int = 0  # of the process that is the culprit of a crash
    last_death_ns: int = 0  # of that process
    reasons: list[str] = []  # the distinct errors of the root, in order of appearance
    requests: list[Operation]  # the worst first, as outlines
    evidence: list[Citation]  # what shows the cause comes first
    new_errors: list[ErrorGroup] = []  # lines that no rule knows, first seen as it began
    consequences: list[Consequence]  # in order of time; a stop may come before the root
    changes: list[Fact] = []  # audited writes just before it that concern it
    pauses: list[Pause] = []

    @property
    def writer(self) -> Writer:
        return self.evidence[0].writer

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def harm(self) -> tuple[int, ...]:
        """Greater for a worse incident."""
        lost = sum(consequence.kind == "lease_lost" for consequence in self.consequences)
        standing = self.severity, self.ongoing and self.severity is Severity.DOWN, not self.is_vague
        counts = lost + self.deaths, self.failed_request_count, self.request_count
        return *standing, *counts, self.duration_ns

    def outline(self) -> "Incident":
        """A copy for keeping. Of its requests it has only the worst one, and those that failed."""
        kept = self.requests[:1] + [request for request in self.requests[1:] if request.failure]
        return structs.replace(self, requests=kept)


class Rejected(Struct):
    """What might have been an incident, and why it is none."""

    incident: Incident
    why: Phrase  # a clause
    is_explained: bool  # it is routine, or a part of an incident; else it is only too little

    @property
    def writer(self) -> Writer:
        return self.incident.writer

    @property
    def start_ns(self) -> int:
        return self.incident.start_ns

    @property
    def end_ns(self) -> int:
        return self.incident.end_ns
