"""What may be an incident. However much is added to a candidate, it stays small."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum, auto
from heapq import nlargest
from typing import Literal

from msgspec import structs

from klog2otel.common.limits import MAX_HELD, MAX_INCIDENT_REQUESTS, MAX_INCIDENT_ROWS
from klog2otel.common.times import END_OF_TIME, SECOND
from klog2otel.diagnosis.incidents.evidence import Evidence, Observation, Wait
from klog2otel.diagnosis.incidents.model import Model, Program, Run
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Period, Window, length_ns
from klog2otel.records.facts import Classed, ErrorGroup, Fact, FactKind
from klog2otel.records.incidents import (
    Citation,
    Consequence,
    ConsequenceKind,
    Pause,
    Phrase,
    Severity,
    Wording,
    phrase,
)
from klog2otel.records.provenance import API_SERVER, AUDIT_LOG, ETCD, KINE, Server, Writer

STATED = phrase("The log states this.")
AFTERMATH_NS = 10 * SECOND  # calls that were under way give up this long after a fault's end
_MAX_NAMES = 1000
_MAX_REASONS = 5
_NUMBERS = re.compile(r"\d+")
_FAILURES = (
    FactKind.STORE_CALL_FAILED,
    FactKind.TIMEOUT_OF_PATH,
    FactKind.TIMEOUT_OF_AUDIT_ID,
    FactKind.WEBHOOK_FAILED_CLOSED,
    FactKind.LEADER_MISSED,
)


class Layer(IntEnum):
    """Where a fault lies. Each layer depends on those before it."""

    MACHINE = auto()
    STORE_FAULT = auto()  # something that the datastore itself names
    ELECTION = auto()
    STORE_PROCESS = auto()
    STORE = auto()
    SERVER_FAULT = auto()
    SERVER_PROCESS = auto()
    SERVER = auto()
    CLIENT = auto()


@dataclass(frozen=True)
class Cause:
    """What a module in `causes` defines. A rule takes what it explains, so the more specific
    ones have the lower `order`."""

    name: str
    title: str
    order: int
    rule: Callable[[Evidence], Iterable["Candidate"]]
    labels: tuple[str, str]  # for a cell of the table of days: up to nine letters, and up to five
    _: KW_ONLY
    told_apart_by: Literal["", "culprit", "component"] = ""  # what makes two of it different faults
    refines: str = ""  # the vaguer cause that fewer logs give
    explains: Literal["", "flood", "refusals", "webhook"] = ""  # the finding that it tells too
    is_known: bool = True
    says_why: bool = True  # else only an error class does
    blames_client: bool = False  # its culprit may be one


@dataclass(eq=False)
class Candidate:
    cause: str
    wording: Wording
    layer: Layer
    _: KW_ONLY
    title: str = ""  # if that of its cause does not fit
    culprit: str | None = None
    stated: bool = False
    error: Classed | None = None
    severity: Severity = Severity.SLOW
    is_vague: bool = False

    # Why it is no incident. Later evidence may still bring it up to its least count and length.
    doubt: Phrase | None = None
    is_routine: bool = False  # the doubt is that healthy control planes do this
    least_count: int = 0
    least_ns: int = 0

    # Its place in the chain from a root to its consequences
    blocks: bool = True  # while it lasts, the layers above it cannot work
    onset: Window | None = None  # for a symptom: when its root must have been at work
    needs_failures: bool = False  # only a root that made requests fail can explain it
    takes_down: Program | None = None
    run: Run | None = None  # the last that it ended; it lasts until that program is back
    down_since_ns: int = END_OF_TIME  # if that is before its start
    backdrop: Window | None = None  # when a state of the machine held, which no line dates
    concerns: tuple[str, ...] = ()  # the resources whose change may have set it off
    recovery: Phrase | None = None

    start_ns: int = END_OF_TIME
    end_ns: int = 0
    first_logged_ns: int = END_OF_TIME
    last_failure_ns: int = 0
    episodes: int = 1
    hit: dict[Server, Writer] = field(default_factory=dict)  # it held up their requests
    witnesses: dict[Server, Writer] = field(default_factory=dict)  # they logged its cause
    programs: set[Program] = field(default_factory=set)  # likewise
    spared: dict[Server, Writer] = field(default_factory=dict)
    kept_leases: bool = False
    request_count: int = 0
    failed_count: int = 0
    throttled_count: int = 0
    longest_wait_ns: int = 0
    longest_call_ns: int = 0
    deaths: int = 0
    own_deaths: int = 0
    last_death_ns: int = 0
    clients: Counter[str] = field(default_factory=Counter)
    namespaces: Counter[str] = field(default_factory=Counter)
    worst: list[Wait] = field(default_factory=list)
    citations: dict[tuple[object, ...], Citation] = field(default_factory=dict)
    rests_on_lines: bool = False  # else on the requests' own times
    reasons: dict[str, str] = field(default_factory=dict)  # by their text without its numbers
    consequences: dict[ConsequenceKind, dict[object, Consequence]] = field(default_factory=dict)
    ended: list[Run] = field(default_factory=list)  # their restarts may show later
    new_errors: list[ErrorGroup] = field(default_factory=list)
    changes: list[Fact] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)

    @property
    def why_not(self) -> Phrase | None:
        """None if it is an incident."""
        if self.doubt:
            return self.doubt
        # Several servers and logs may tell of one failure, so their counts are not added up.
        lines = (citation.count for citation in self.citations.values())
        count = max([self.request_count, self.own_deaths, *lines])
        if count < self.least_count:
            return phrase("it has {} of the {} signs that make a pattern", count, self.least_count)
        if length_ns(self) < self.least_ns:
            lengths = length_ns(self), self.least_ns
            return phrase("it lasted {:length}, and only counts from {:length} on", *lengths)
        return None

    @property
    def is_serious(self) -> bool:
        return self.why_not is None

    @property
    def at_work(self) -> Window:
        """When it can have caused something."""
        if self.backdrop:
            return Window(self.backdrop.start_ns, self.backdrop.end_ns)
        until_ns = self.end_ns
        if self.run:
            until_ns = max(until_ns, self.run.back_ns or END_OF_TIME)
        return Window(min(self.start_ns, self.down_since_ns), until_ns)

    def as_symptom(self, before_ns: int = AFTERMATH_NS) -> "Candidate":
        """Call it when its start is known."""
        self.onset = Window(self.start_ns - before_ns, self.start_ns + SKEW_NS)
        return self

    def excuse(self, why: str, *values: object) -> None:
        self.doubt, self.is_routine = phrase(why, *values), True

    def confirm(self) -> None:
        self.doubt, self.is_routine, self.least_count, self.least_ns = None, False, 0, 0

    def cites(self, *kinds: FactKind) -> bool:
        return any(citation.kind in kinds for citation in self.citations.values())

    def cover(self, period: Period) -> None:
        self.start_ns = min(self.start_ns, period.start_ns)
        self.end_ns = max(self.end_ns, period.end_ns)

    def rest_on(self, lines: Iterable[Observation]) -> None:
        """Take the lines that show the cause. They give it its time and its reasons."""
        for line in lines:
            self.rests_on_lines = True
            self.cover(line)
            self.cite([line])
            self.add_reason(line.fact.reason)
            self.witnesses.setdefault(line.server, line.fact.writer)
            self.programs.add(line.program)
            self.first_logged_ns = min(self.first_logged_ns, line.first_logged_ns)
            self.last_failure_ns = max(self.last_failure_ns, line.end_ns * (not line.fact.took_ns))

    def cite(self, lines: Iterable[Observation]) -> None:
        """Take lines as further evidence."""
        for line in lines:
            line.taken, fact = True, line.fact
            is_death = line.kind in (FactKind.FATAL, FactKind.GAVE_UP)
            row = line.error_class
            told = _without_numbers(fact.reason) if is_death else row and row.name
            key = line.kind, line.server, told, bool(fact.quote.text)
            about = fact.kind, fact.subject, fact.reason, fact.took_ns, fact.error
            self._add_citation(key, Citation(fact.writer, fact.quote, line.count, *about))
            if line.kind in _FAILURES:
                self.severity = max(self.severity, Severity.FAILING)
                self.last_failure_ns = max(self.last_failure_ns, line.end_ns)

    def add_reason(self, reason: str) -> None:
        if reason and len(self.reasons) < _MAX_REASONS:
            self.reasons.setdefault(_without_numbers(reason), reason)

    def hold(self, waits: Iterable[Wait]) -> None:
        """Take requests as victims."""
        waits = list(waits)
        for wait in waits:
            wait.taken = True
            self.request_count += wait.count
            self.throttled_count += wait.count * wait.was_throttled
            self.longest_wait_ns = max(self.longest_wait_ns, wait.operation.wait_ns)
            self.first_logged_ns = min(self.first_logged_ns, wait.end_ns)
            self.hit.setdefault(wait.server, wait.operation.writer)
            _count(self.clients, wait.request.client, wait.count)
            _count(self.namespaces, wait.request.namespace, wait.count)
            if wait.failed:
                self.failed_count += wait.count
                self.severity = max(self.severity, Severity.FAILING)
                self.last_failure_ns = max(self.last_failure_ns, wait.end_ns)
        self._keep_worst(waits)

    def led_to(self, kind: ConsequenceKind, subject: str, fact: Fact, says: Phrase) -> None:
        """A server that is unready or refuses requests is told once, and other things each time."""
        is_state = kind in ("not_ready", "throttled")
        key = subject if is_state else (fact.time_ns, fact.quote.place)
        self._add_consequence(key, Consequence(kind, subject, fact.writer, fact.quote, says))

    def add_death(self, run: Run, subject: str, says: Phrase) -> None:
        self.deaths += 1
        self.led_to("died", subject, run.dated_end, says)
        self.add_ended(run)
        if run.program.is_core:
            self.severity = Severity.DOWN

    def add_ended(self, run: Run) -> None:
        if len(self.ended) < MAX_INCIDENT_ROWS:
            self.ended.append(run)

    def include(self, other: "Candidate") -> None:
        """Take over its evidence, its victims and its consequences."""
        self.severity = max(self.severity, other.severity)
        self.last_failure_ns = max(self.last_failure_ns, other.last_failure_ns)
        self.hit |= other.hit
        self.request_count += other.request_count
        self.failed_count += other.failed_count
        self.throttled_count += other.throttled_count
        self.longest_wait_ns = max(self.longest_wait_ns, other.longest_wait_ns)
        self.deaths += other.deaths
        self._keep_worst(other.worst)
        for name, count in other.clients.items():
            _count(self.clients, name, count)
        for name, count in other.namespaces.items():
            _count(self.namespaces, name, count)
        for run in other.ended:
            self.add_ended(run)
        for key, citation in other.citations.items():
            self._add_citation(key, citation)
        for alike in other.consequences.values():
            for which, consequence in alike.items():
                self._add_consequence(which, consequence)

    def continue_with(self, later: "Candidate", pause_ns: int) -> None:
        """`later` has the same root. It is a new episode if it comes after a longer pause."""
        self.episodes += later.start_ns - self.end_ns > pause_ns
        self.include(later)
        self.cover(later)
        self.first_logged_ns = min(self.first_logged_ns, later.first_logged_ns)
        self.least_count = min(self.least_count, later.least_count)
        self.least_ns = min(self.least_ns, later.least_ns)
        self.witnesses |= later.witnesses
        self.programs |= later.programs
        self.spared |= later.spared
        self.pauses += later.pauses[: MAX_HELD - len(self.pauses)]
        self.kept_leases &= later.kept_leases
        self.longest_call_ns = max(self.longest_call_ns, later.longest_call_ns)
        self.own_deaths += later.own_deaths
        self.last_death_ns = max(self.last_death_ns, later.last_death_ns)
        self.error = self.error or later.error
        self.run, self.recovery = later.run or self.run, later.recovery
        for reason in later.reasons.values():
            self.add_reason(reason)

    def _keep_worst(self, waits: list[Wait]) -> None:
        if waits:
            self.worst = nlargest(MAX_INCIDENT_REQUESTS, [*self.worst, *waits], key=_badness)

    def _add_consequence(self, key: object, consequence: Consequence) -> None:
        alike = self.consequences.setdefault(consequence.kind, {})
        if len(alike) < MAX_INCIDENT_ROWS:
            alike.setdefault(key, consequence)

    def _add_citation(self, key: tuple[object, ...], new: Citation) -> None:
        if known := self.citations.get(key):
            quoted = new if new.longest_ns > known.longest_ns else known
            self.citations[key] = structs.replace(quoted, count=known.count + new.count)
        elif len(self.citations) < MAX_INCIDENT_ROWS:
            self.citations[key] = new


def unexplained(headline: Phrase, period: Period, model: Model) -> Wording:
    basis = phrase("No log states the cause.")
    return Wording(headline, basis, _next_log(period, model))


def first_error(lines: Iterable[Observation]) -> Classed | None:
    """The first that says more than that something did not answer."""
    return next((line.fact.error for line in lines if line.error_class), None)


def _next_log(period: Period, model: Model) -> Phrase:
    """It never asks for a log that was given."""
    if not model.has_log(period, API_SERVER):
        return phrase("Add the API server's log and etcd's{at}.")
    if not model.has_log(period, ETCD, KINE):
        return phrase("Add the datastore's log{at}, since requests most often wait for etcd.")
    if not model.has_log(period, AUDIT_LOG):
        return phrase(
            "Add the audit log{at}, which has every request, and check the machine's CPU."
        )
    return phrase("Check the CPU and memory of the API server's machine{at}, and its webhooks.")


def _count(counts: Counter[str], name: str | None, count: int) -> None:
    if name and (name in counts or len(counts) < _MAX_NAMES):
        counts[name] += count


def _badness(wait: Wait) -> tuple[bool, int]:
    return wait.failed, wait.operation.wait_ns


def _without_numbers(reason: str) -> str:
    return _NUMBERS.sub("0", reason)
