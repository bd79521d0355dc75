"""Gathers the records of one control plane into stretches of time, has the causes judge each
stretch, and joins the episodes of one fault into an incident."""

import re
from collections import deque
from collections.abc import Callable, Iterator

from msgspec import structs

from klog2otel.common.limits import MAX_ERROR_SHAPES, MAX_HELD, MAX_PROCESSES
from klog2otel.common.times import END_OF_TIME, MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import AFTERMATH_NS, Candidate, Layer
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.diagnosis.incidents.evidence import (
    PAUSE_NS,
    Evidence,
    Observation,
    Wait,
    Work,
    has_failed,
    is_probe,
    place_of,
)
from klog2otel.diagnosis.incidents.model import ENDINGS, Model
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Window
from klog2otel.diagnosis.incidents.roots import follow_to_roots
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.records.facts import ErrorGroup, Fact, FactKind
from klog2otel.records.incidents import (
    Citation,
    Consequence,
    Incident,
    Phrase,
    Rejected,
    Stall,
    phrase,
)
from klog2otel.records.kinds import Timed, time_of
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import API_SERVER_USER, Activity, Server, Writer
from klog2otel.records.starts import LONGEST_BACK_OFF_NS, ProcessRun, Start
from klog2otel.records.traffic import Traffic

Judged = Incident | Rejected | ProcessRun

# A stretch ends only when nothing has happened for longer than a crash loop pauses. If it fills up
# before that, it is cut where only chronic errors go on, and in the end anywhere.
_MAX_EVIDENCE = 10_000  # lines and requests that are judged together
_QUIET_NS = LONGEST_BACK_OFF_NS + MINUTE
_EPISODE_GAP_NS = MINUTE  # episodes further apart are separate traces, so `import` can finish them
_CROWDED = _MAX_EVIDENCE // 8  # waits; past this, alike ones of the same second become one
_SLOW_RANGE_NS = 3 * SECOND  # a range may be slow by its size alone, but not so slow
_GRANTS = re.compile(r"(?:cluster)?role|serviceaccount").match  # a new one refuses nobody
_MAX_SHOWN = 5  # of new errors, changes, clients and namespaces
_OF_A_SERVER = (
    FactKind.TIMEOUT_OF_PATH,
    FactKind.TIMEOUT_OF_AUDIT_ID,
    FactKind.TIMEOUT_OF_UNNAMED,
    FactKind.NOT_READY,
)
_ONLY_FOR_MODEL = ENDINGS | {FactKind.LEASE_TAKEN, FactKind.LOAD_AVERAGE, FactKind.RESTART_COUNT}


class IncidentFinder:
    """Records must come in order of start. An incident comes out some minutes after its end."""

    def __init__(self, servers: Servers, blame_of: Callable[[Operation], Fact | None]) -> None:
        """`blame_of` gives the fact that a failed request's error tells."""
        self._model, self._blame_of = Model(servers), blame_of
        self._lines: dict[tuple[object, ...], Observation] = {}
        self._waits: dict[object, Wait] = {}
        self._stalls: list[Window] = []
        self._work: deque[Work] = deque(maxlen=MAX_HELD)
        self._errors: deque[ErrorGroup] = deque(maxlen=MAX_ERROR_SHAPES)
        self._changes: deque[Fact] = deque(maxlen=MAX_PROCESSES)
        self._since_ns: dict[tuple[object, ...], int] = {}  # of each kind of line in this stretch
        self._stretch: Window | None = None
        self._acute_until_ns = 0
        self._answered_ns: dict[Server, int] = {}
        self._open: dict[tuple[object, ...], Candidate] = {}

    def add(self, record: Timed) -> list[Judged]:
        now_ns, judged = time_of(record), []
        if self._stretch and self._is_over(self._stretch, now_ns):
            judged = [*self._judge(), *self._close_before(now_ns - _QUIET_NS)]
        self._take(record)
        if self._stretch is None:
            while self._work and self._work[0].end_ns < now_ns - _QUIET_NS:
                self._work.popleft()
        return judged

    def finish(self) -> list[Judged]:
        return [*self._judge(), *self._close_before(END_OF_TIME), *self._model.finish()]

    # Gathering

    def _take(self, record: Timed) -> None:
        model = self._model
        match record:
            case Fact():
                self._add_fact(record)
            case Operation() if record.is_store_operation:
                # One process may write as several components, which only its operations show.
                model.cover(record.writer.component, record.start_ns, record.end_ns)
                access = record.subject.access
                least_ns = _SLOW_RANGE_NS if access and access.is_range else SLOW_NS
                if record.duration_ns >= least_ns:
                    kind, took_ns = FactKind.SLOW_STORE_OPERATION, record.duration_ns
                    self._add_fact(Fact(kind, record.writer, place_of(record), took_ns=took_ns))
            case Operation() | Stall() if self._is_of_other_server(record.writer):
                pass
            case Operation() if record.is_request:
                self._add_request(record)
            case Stall():
                self._stalls.append(Window(record.start_ns, record.end_ns))
                for member in record.requests:
                    if not member.is_request:  # the server's own write, which has only this block
                        self._add_wait(member, None)
            case Start():
                model.saw_start(record)
                self._extend(record.start_ns, record.start_ns)
            case Activity():
                model.saw_activity(record)
            case Traffic() if record.ends_us:
                model.saw_traffic(record)
                self._add_work(record)
            case ErrorGroup() if not (record.is_routine or record.is_mixed or record.kind):
                self._errors.append(record)

    def _add_fact(self, fact: Fact) -> None:
        if fact.is_audited:  # no line says it in words
            fact = structs.replace(fact, quote=structs.replace(fact.quote, text=""))
        model, kind, time_ns = self._model, fact.kind, fact.time_ns
        model.saw_fact(fact)
        if kind is FactKind.CHANGE:
            self._changes.append(fact)
        elif kind in _ONLY_FOR_MODEL:
            self._extend(time_ns, time_ns)
        elif kind in _OF_A_SERVER and self._is_of_other_server(fact.writer):
            pass
        elif kind is FactKind.TIMEOUT_OF_PATH and is_probe(fact.subject):
            self._add_fact(Fact(FactKind.NOT_READY, fact.writer, fact.quote, fact.subject))
        elif (kind is not FactKind.SLOW_APPLY or fact.took_ns >= SLOW_NS) and not (
            model.is_expected(fact)
        ):
            alike = kind, fact.writer, fact.error and fact.error.name, fact.target
            subject = "" if kind is FactKind.TIMEOUT_OF_AUDIT_ID else fact.subject
            told = subject, fact.blames_store, fact.user == API_SERVER_USER, bool(fact.quote.text)
            key = *alike, *told, time_ns // SECOND
            if line := self._lines.get(key):
                line.add(fact)
                return
            self._lines[key] = Observation.of(fact, model)
            is_chronic = time_ns - self._since_ns.setdefault(alike, time_ns) > _QUIET_NS
            self._extend(time_ns, time_ns, is_chronic)

    def _is_of_other_server(self, writer: Writer) -> bool:
        """An aggregated API server logs its requests as the API server does. They only follow."""
        return writer.role == "client" and self._model.has_core_log

    def _add_request(self, operation: Operation) -> None:
        request = operation.subject.request
        if request is None or request.is_stream:
            return
        blame, is_slow = self._blame_of(operation), operation.duration_ns >= SLOW_NS
        if is_probe(request.path):
            if has_failed(operation):
                where, answer = (operation.writer, place_of(operation)), operation.answer
                self._add_fact(Fact(FactKind.NOT_READY, *where, user=answer.user if answer else ""))
            if not is_slow:
                return
        elif blame and not operation.quotes:  # else a line of its own has told the same
            self._add_fact(structs.replace(blame, quote=place_of(operation)))
        if is_slow or blame or operation.failure or operation.damage:
            self._add_wait(operation, blame)

    def _add_wait(self, operation: Operation, blame: Fact | None) -> None:
        wait = Wait.of(operation, self._model.servers.of(operation.writer), blame)
        key = wait.likeness if len(self._waits) >= _CROWDED else len(self._waits)
        if alike := self._waits.get(key):
            alike.count += 1
            if operation.wait_ns > alike.operation.wait_ns:
                alike.operation = wait.operation
        else:
            self._waits[key] = wait
        self._extend(wait.start_ns, wait.end_ns)

    def _add_work(self, traffic: Traffic) -> None:
        work = Work.of(traffic, self._model.servers.of(traffic.writer))
        answered_ns = self._answered_ns.get(work.server, work.first_answer_ns)
        if work.first_answer_ns - answered_ns >= PAUSE_NS:
            self._extend(work.first_answer_ns, work.first_answer_ns)
        elif work.refused:
            self._extend(work.first_answer_ns, work.first_answer_ns, is_chronic=True)
        self._answered_ns[work.server] = max(work.last_answer_ns, answered_ns)
        self._work.append(work)

    def _extend(self, start_ns: int, end_ns: int, is_chronic: bool = False) -> None:
        self._stretch = self._stretch or Window(start_ns, end_ns)
        self._stretch.end_ns = max(self._stretch.end_ns, end_ns)
        if not is_chronic:
            self._acute_until_ns = max(self._acute_until_ns, end_ns)

    def _is_over(self, stretch: Window, now_ns: int) -> bool:
        size = len(self._lines) + len(self._waits) + len(self._stalls) + self._model.ended_count
        if now_ns - stretch.end_ns > _QUIET_NS or size >= _MAX_EVIDENCE:
            return True
        is_long = size >= _MAX_EVIDENCE // 2 or len(self._work) >= MAX_HELD // 2
        return is_long and now_ns - self._acute_until_ns > _EPISODE_GAP_NS

    # Judging

    def _judge(self) -> Iterator[Judged]:
        if (stretch := self._stretch) is None:
            return
        model, lines, waits = self._model, self._lines.values(), self._waits.values()
        evidence = Evidence(model, lines, waits, self._stalls, self._work)
        candidates = [candidate for cause in CAUSES.values() for candidate in cause.rule(evidence)]
        followed = list(follow_to_roots(candidates, list(self._open.values()), evidence))
        for candidate, root in sorted(followed, key=lambda pair: pair[0].start_ns):
            if not (candidate.citations or candidate.worst) or candidate.start_ns == END_OF_TIME:
                continue
            if root:
                title = CAUSES[root.cause].title
                why = phrase(f"it follows from the candidate at {{:time}} ({title})", root.start_ns)
                yield Rejected(self._incident(candidate), why, is_explained=True)
            elif candidate.doubt:
                yield Rejected(self._incident(candidate), candidate.doubt, candidate.is_routine)
            else:
                yield from self._file(candidate, evidence)
        self._lines, self._waits, self._stalls, self._stretch = {}, {}, [], None
        self._since_ns = {}
        yield from model.forget_before(stretch.end_ns - _QUIET_NS)

    def _file(self, candidate: Candidate, evidence: Evidence) -> Iterator[Judged]:
        candidate.spared = evidence.working_servers(candidate)
        candidate.kept_leases = self._model.kept_leases(candidate)
        key = _key(candidate)
        earlier = self._open.get(key)
        if earlier and candidate.start_ns - earlier.end_ns < _gap_ns(earlier, candidate):
            is_retried = candidate.error or candidate.layer is Layer.CLIENT  # with pauses between
            earlier.continue_with(candidate, _EPISODE_GAP_NS // 2 if is_retried else 0)
            return
        if earlier:
            yield self._verdict(earlier)
        latest_ns = min(candidate.start_ns + AFTERMATH_NS, candidate.end_ns + SKEW_NS)
        new = [g for g in self._errors if candidate.start_ns - SECOND <= g.start_ns <= latest_ns]
        candidate.new_errors = sorted(new, key=lambda group: -group.count)[:_MAX_SHOWN]
        candidate.changes = self._changes_before(candidate)
        self._open[key] = candidate

    def _changes_before(self, candidate: Candidate) -> list[Fact]:
        """Those of the last minute, and older ones whose object the evidence names."""
        told = " ".join(citation.quote.text for citation in candidate.citations.values())
        changes = [
            change
            for change in self._changes
            if change.subject.partition("/")[0] in candidate.concerns
            if not (change.method == "create" and _GRANTS(change.subject))
            if -_QUIET_NS <= change.time_ns - candidate.start_ns <= SECOND
        ]
        named = [change for change in changes if change.subject.rpartition("/")[2] in told]
        recent = [change for change in changes if candidate.start_ns - change.time_ns <= MINUTE]
        return (named or recent)[-_MAX_SHOWN:]

    def _close_before(self, time_ns: int) -> Iterator[Judged]:
        """An incident stays open while its program is down."""
        for key, candidate in list(self._open.items()):
            is_down = candidate.run and candidate.run.back_ns is None and candidate.is_serious
            is_due = candidate.end_ns < time_ns and not is_down
            if is_due or time_ns == END_OF_TIME or len(self._open) > MAX_HELD:
                yield self._verdict(self._open.pop(key))

    def _verdict(self, candidate: Candidate) -> Incident | Rejected:
        incident, why = self._incident(candidate), candidate.why_not
        return Rejected(incident, why, is_explained=False) if why else incident

    def _incident(self, candidate: Candidate) -> Incident:
        hit = candidate.hit or candidate.witnesses
        consequences = [*self._consequences(candidate), *self._restarts(candidate)]
        is_ongoing, recovery = self._outcome(candidate)
        may_have_lost = is_ongoing or "lease_lost" in candidate.consequences
        return Incident(
            cause=candidate.cause,
            title=candidate.title or CAUSES[candidate.cause].title,
            culprit=candidate.culprit,
            stated=candidate.stated,
            wording=candidate.wording,
            error=candidate.error,
            severity=candidate.severity,
            is_vague=candidate.is_vague,
            start_ns=candidate.start_ns,
            end_ns=candidate.end_ns,
            first_logged_ns=candidate.first_logged_ns,
            episodes=candidate.episodes,
            ongoing=is_ongoing,
            recovery=recovery,
            kept_leases=candidate.kept_leases and not may_have_lost,
            writers=list(hit.values()),
            spared=[writer for server, writer in candidate.spared.items() if server not in hit],
            request_count=candidate.request_count,
            failed_request_count=candidate.failed_count,
            throttled_count=candidate.throttled_count,
            client_count=len(candidate.clients),
            clients=[name for name, _ in candidate.clients.most_common(_MAX_SHOWN)],
            namespaces=[name for name, _ in candidate.namespaces.most_common(_MAX_SHOWN)],
            longest_wait_ns=candidate.longest_wait_ns,
            longest_call_ns=candidate.longest_call_ns,
            deaths=candidate.deaths,
            own_deaths=candidate.own_deaths,
            last_death_ns=candidate.last_death_ns,
            reasons=list(candidate.reasons.values()),
            requests=[wait.operation for wait in candidate.worst],
            evidence=_evidence(candidate),
            new_errors=candidate.new_errors,
            consequences=sorted(consequences, key=lambda consequence: consequence.quote.time_ns),
            changes=candidate.changes,
            pauses=candidate.pauses,
        )

    def _consequences(self, candidate: Candidate) -> Iterator[Consequence]:
        for kind, alike in candidate.consequences.items():
            for consequence in alike.values():
                takings = self._model.lease_takings if kind == "lease_lost" else ()
                times = (t.time_ns for t in takings if t.subject == consequence.subject)
                until_ns = next((t for t in times if t > consequence.quote.time_ns), 0)
                yield structs.replace(consequence, until_ns=until_ns)

    def _restarts(self, candidate: Candidate) -> Iterator[Consequence]:
        for run in candidate.ended:
            if run.next and (start := next(iter(run.next.starts.values()), None)):
                name = self._model.servers.of(start.writer).name
                says = phrase("{} started again", start.writer)
                yield Consequence("restart", name, start.writer, start.first, says)

    def _outcome(self, candidate: Candidate) -> tuple[bool, Phrase | None]:
        """Whether it is still going on at the end of the logs, or else how it ended."""
        if not candidate.end_ns:
            return False, None
        if run := candidate.run:
            if back_ns := run.back_ns:
                return False, phrase("{} was up again at {:time}.", run.writer, back_ns)
            return True, None
        if candidate.recovery:
            return False, candidate.recovery
        failed_ns = candidate.last_failure_ns
        if failed_ns and self._model.is_at_end(failed_ns, candidate):
            return True, None
        if (rest_ns := self._model.logs_end_ns - candidate.end_ns) < AFTERMATH_NS:
            return False, None
        told = "Nothing more of it is logged after {:time}, though the logs go on for {:length}."
        return False, phrase(told, candidate.end_ns, rest_ns)


def _key(candidate: Candidate) -> tuple[object, ...]:
    """Programs on two machines may have one name, and an error may have no culprit. Unlike
    symptoms with no known cause are not one trouble, unless each held the server up."""
    error = candidate.error.name if candidate.error and not candidate.culprit else None
    is_apart = not (CAUSES[candidate.cause].is_known or candidate.blocks)
    symptom = candidate.wording.headline.template.partition("{during}")[0] if is_apart else None
    return candidate.cause, candidate.culprit, candidate.takes_down, error, symptom


def _gap_ns(earlier: Candidate, later: Candidate) -> int:
    is_loop = earlier.deaths and later.deaths and not later.request_count
    return LONGEST_BACK_OFF_NS if is_loop or later.run else _EPISODE_GAP_NS


def _evidence(candidate: Candidate) -> list[Citation]:
    """A cause that rests on the requests' own times is shown by the worst of them."""
    lines = list(candidate.citations.values())
    if candidate.rests_on_lines or not candidate.worst:
        return lines
    worst, count = candidate.worst[0].operation, candidate.request_count
    longest_ns, name = candidate.longest_wait_ns, worst.subject.name
    return [Citation(worst.writer, place_of(worst), count, None, name, "", longest_ns), *lines]
