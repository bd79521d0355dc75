"""What is known of one cause so far. However much is added, a case stays small."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nlargest

from msgspec import structs

from klog2otel.common.limits import MAX_INCIDENT_REQUESTS, MAX_INCIDENT_ROWS
from klog2otel.common.times import END_OF_TIME
from klog2otel.diagnosis.incidents.clues import Sign, Wait
from klog2otel.diagnosis.incidents.lives import Ending
from klog2otel.diagnosis.incidents.periods import Period, length_ns
from klog2otel.records.facts import ErrorGroup, FactKind
from klog2otel.records.incidents import Cause, Citation, Consequence
from klog2otel.records.provenance import Server, Writer

_MAX_CLIENTS = 1000
_MAX_REASONS = 5
_NUMBERS = re.compile(r"\d+")


@dataclass(eq=False)
class Case:
    cause: Cause
    culprit: str | None = None
    stated: bool = False
    shown_by: FactKind | None = None
    # A minor case is dropped unless it led to something. A case that needs more lines or more
    # time than it has may still get them from later scenes.
    is_minor: bool = False
    needs_count: int = 0
    needs_ns: int = 0
    # Only then can it explain a lost lease, a failed probe or a process that gave up.
    stops_all_requests: bool = True

    start_ns: int = END_OF_TIME
    end_ns: int = 0
    first_logged_ns: int = END_OF_TIME
    episodes: int = 1
    hit: dict[Server, Writer] = field(default_factory=dict)  # it held up their requests
    witnesses: dict[Server, Writer] = field(default_factory=dict)  # they logged its cause
    spared: dict[Server, Writer] = field(default_factory=dict)
    request_count: int = 0
    failed_count: int = 0
    throttled_count: int = 0
    longest_request_ns: int = 0
    longest_call_ns: int = 0
    culprit_share: float = 0
    deaths: int = 0
    own_deaths: int = 0
    clients: set[str] = field(default_factory=set)
    worst: list[Wait] = field(default_factory=list)
    citations: dict[tuple[object, ...], Citation] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # by their text without its numbers
    consequences: dict[tuple[object, ...], Consequence] = field(default_factory=dict)
    endings: list[Ending] = field(default_factory=list)
    new_errors: list[ErrorGroup] = field(default_factory=list)

    @property
    def is_serious(self) -> bool:
        """Whether it is worth an incident."""
        # Several servers and logs may tell of one failure, so their counts are not added up.
        count = max([self.request_count, *(line.count for line in self.citations.values())])
        return count >= self.needs_count and length_ns(self) >= self.needs_ns and not self.is_minor

    def cites(self, *kinds: FactKind) -> bool:
        return any(citation.kind in kinds for citation in self.citations.values())

    def cover(self, period: Period) -> None:
        self.start_ns = min(self.start_ns, period.start_ns)
        self.end_ns = max(self.end_ns, period.end_ns)

    def rest_on(self, signs: Iterable[Sign]) -> None:
        """Take the signs that show the cause. They give the case its time and its reasons."""
        for sign in signs:
            self.cover(sign)
            self.cite([sign])
            self.add_reason(sign.fact.reason)
            self.witnesses.setdefault(sign.server, sign.fact.writer)
            self.first_logged_ns = min(self.first_logged_ns, sign.first_logged_ns)

    def cite(self, signs: Iterable[Sign]) -> None:
        """Take signs as further evidence."""
        for sign in signs:
            sign.taken, fact = True, sign.fact
            key = sign.kind, sign.server, _without_numbers(fact.reason) if _is_death(sign) else ""
            told = fact.kind, fact.subject, fact.reason, fact.took_ns
            self._add_citation(key, Citation(fact.writer, fact.quote, sign.count, *told))

    def add_reason(self, reason: str) -> None:
        if reason and len(self.reasons) < _MAX_REASONS:
            self.reasons.setdefault(_without_numbers(reason), reason)

    def hold(self, waits: Iterable[Wait]) -> None:
        """Take requests as victims."""
        waits = list(waits)
        for wait in waits:
            wait.taken = True
            self.request_count += wait.count
            self.failed_count += wait.count * wait.failed
            self.throttled_count += wait.count * wait.was_throttled
            self.longest_request_ns = max(self.longest_request_ns, length_ns(wait))
            self.first_logged_ns = min(self.first_logged_ns, wait.end_ns)
            self.hit.setdefault(wait.server, wait.writer)
        self._add_victims(waits, {wait.request.client or "" for wait in waits})

    def add_consequence(self, key: tuple[object, ...], consequence: Consequence) -> None:
        if len(self.consequences) < MAX_INCIDENT_ROWS:
            self.consequences.setdefault(key, consequence)

    def add_ending(self, ending: Ending) -> None:
        self.deaths += not ending.is_orderly
        if len(self.endings) < MAX_INCIDENT_ROWS:
            self.endings.append(ending)

    def absorb(self, later: "Case", pause_ns: int) -> None:
        """`later` is a new episode if it comes after a longer pause than this."""
        self.episodes += later.start_ns - self.end_ns > pause_ns
        self.cover(later)
        self.first_logged_ns = min(self.first_logged_ns, later.first_logged_ns)
        if later.stated and not self.stated and later.cause == self.cause:
            self.stated, self.shown_by = True, later.shown_by
        self.needs_count = min(self.needs_count, later.needs_count)
        self.needs_ns = min(self.needs_ns, later.needs_ns)
        self.hit |= later.hit
        self.witnesses |= later.witnesses
        self.spared |= later.spared
        self.request_count += later.request_count
        self.failed_count += later.failed_count
        self.throttled_count += later.throttled_count
        self.longest_request_ns = max(self.longest_request_ns, later.longest_request_ns)
        self.longest_call_ns = max(self.longest_call_ns, later.longest_call_ns)
        self.culprit_share = max(self.culprit_share, later.culprit_share)
        self.deaths += later.deaths
        self.own_deaths += later.own_deaths
        self.endings = [*self.endings, *later.endings][:MAX_INCIDENT_ROWS]
        self._add_victims(later.worst, later.clients)
        for key, citation in later.citations.items():
            self._add_citation(key, citation)
        for reason in later.reasons.values():
            self.add_reason(reason)
        for key, consequence in later.consequences.items():
            self.add_consequence(key, consequence)

    def _add_victims(self, waits: list[Wait], clients: set[str]) -> None:
        self.worst = nlargest(MAX_INCIDENT_REQUESTS, [*self.worst, *waits], key=_badness)
        if len(self.clients) < _MAX_CLIENTS:
            self.clients |= clients - {""}

    def _add_citation(self, key: tuple[object, ...], new: Citation) -> None:
        if known := self.citations.get(key):
            quoted = new if new.longest_ns > known.longest_ns else known
            self.citations[key] = structs.replace(quoted, count=known.count + new.count)
        elif len(self.citations) < MAX_INCIDENT_ROWS:
            self.citations[key] = new


def _badness(wait: Wait) -> tuple[bool, int]:
    return wait.failed, length_ns(wait)


def _is_death(sign: Sign) -> bool:
    return sign.kind in (FactKind.FATAL, FactKind.GAVE_UP)


def _without_numbers(reason: str) -> str:
    return _NUMBERS.sub("0", reason)
