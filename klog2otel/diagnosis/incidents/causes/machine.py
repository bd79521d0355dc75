"""The machine stood still, went down, or was starved. Errors of the machine, such as a full disk,
are rows in the table of error classes.
"""

import re
from collections.abc import Iterator

from klog2otel.common.times import MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import (
    PAUSE_NS,
    Evidence,
    Observation,
    Wait,
    Work,
    count_of,
)
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Window,
    length_ns,
    lies_in,
    meet,
    series_of,
    widened,
)
from klog2otel.error_classes import CLASSES
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Pause, Severity, Wording, phrase
from klog2otel.records.provenance import Quote, Server
from klog2otel.records.starts import LONGEST_BACK_OFF_NS

_LONGEST_PAUSE_NS = LONGEST_BACK_OFF_NS  # the evidence reaches back no further
_STEADY = 20  # requests in ten seconds; the control plane's own leases and probes make about half
_PROBES = 10  # a starting server asks itself so often each second whether it is ready
_TIMEOUTS = (FactKind.TIMEOUT_OF_PATH, FactKind.TIMEOUT_OF_AUDIT_ID)
_OF_LEADERS = (FactKind.RENEWAL_FAILED, FactKind.LEASE_LOST)
_DEADLINE = re.compile(r"(?:^|&)timeout=(\d{1,3})s").search
# Few control planes have so many cores, and the logs do not say how many there are.
_HIGH_LOAD = 10
_LOAD_LASTS_NS = 30 * MINUTE  # the load average of a dump says little about earlier times


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    pauses = list(_pauses(evidence))
    yield from pauses
    yield from _silences(evidence, pauses)
    yield from _power_losses(evidence)
    yield from _starvation(evidence)


def _pauses(evidence: Evidence) -> Iterator[Candidate]:
    """A server that merely waits goes on taking requests, and times them out one by one. One that
    stands still does neither, and finds that they have all run out when it wakes."""
    failures: list[Observation | Wait] = [*evidence.lines(*_TIMEOUTS)]
    failures += [wait for wait in evidence.waits() if _ran_out(wait) or _is_overdue(wait)]
    for server in dict.fromkeys(failure.server for failure in failures):
        ends = (Window(f.end_ns, f.end_ns) for f in failures if f.server == server)
        for waking in series_of(ends, PAUSE_NS):
            at_once = [end for end in waking.items if end.end_ns - waking.start_ns < SECOND]
            if len(at_once) > 1 and (pause := _silence_before(waking.start_ns, server, evidence)):
                inside = widened(pause, -SKEW_NS, -SECOND)
                others_ran = any(
                    lies_in(line, inside) for line in evidence.all_lines(during=inside)
                )
                yield _pause(pause, server, others_ran, evidence)
            elif len(at_once) > 1 and _leaders_woke(waking.start_ns, evidence):
                least = Window(waking.start_ns - PAUSE_NS, waking.start_ns)
                candidate = _pause(least, server, False, evidence)
                headline = phrase("The machine was paused until {:time}", least.end_ns)
                basis = phrase(
                    "No log states this; it is inferred, since the timeouts of the API server and"
                    " of the leaders all ran out at once. The audit log would show for how long."
                )
                candidate.wording = Wording(
                    headline=headline, basis=basis, next_step=candidate.wording.next_step
                )
                yield candidate


def _leaders_woke(woke_ns: int, evidence: Evidence) -> bool:
    """A leader that runs logs a failed try after 5 s, and loses its lease 5 s later. After a pause
    it does both at once."""
    instant = Window(woke_ns - SECOND, woke_ns + SECOND)
    tries = evidence.lines(FactKind.RENEWAL_FAILED, during=instant)
    tried = {line.program for line in tries if "timeout=5s" in line.fact.quote.text}
    lost = {line.program for line in evidence.lines(FactKind.LEASE_LOST, during=instant)}
    before = Window(woke_ns - PAUSE_NS, instant.start_ns)
    is_silent = all(x.first_logged_ns > before.end_ns for x in evidence.all_lines(during=before))
    return is_silent and len(tried & lost) > 1


def _silences(evidence: Evidence, pauses: list[Candidate]) -> Iterator[Candidate]:
    """A pause in which nothing timed out looks just like a part that is missing from the log."""
    latest: dict[Server, Work] = {}
    for work in evidence.work.items:
        earlier, latest[work.server] = latest.get(work.server), work
        if not earlier or work.first_answer_ns - earlier.last_answer_ns < PAUSE_NS:
            continue
        silence = _silence_before(work.first_answer_ns, work.server, evidence)
        before = evidence.work.during(widened(earlier, PAUSE_NS, 0))
        has_heartbeats = any(resource == "leases" for w in before for _, resource in w.stored)
        if silence and has_heartbeats and not any(meet(silence, pause) for pause in pauses):
            told = "The audit log is silent{during}: the machine was paused, or a part is missing"
            step = "Ask the hypervisor or the host whether it paused the machine{at}."
            after = Window(silence.end_ns, silence.end_ns + PAUSE_NS)
            unready = evidence.lines(FactKind.NOT_READY, during=after)
            probes = [line for line in unready if line.server == work.server]
            has_restarted = count_of(probes) >= _PROBES
            if has_restarted:
                told = "The audit log is silent{during}, and then shows an API server that starts"
                step = "Add the API server's log{at}, for whether it was stopped or died."
            basis = phrase("Leaders renew their leases every two seconds, and it has none.")
            wording = Wording(headline=phrase(told), basis=basis, next_step=phrase(step))
            candidate = Candidate("machine", wording, Layer.MACHINE, severity=Severity.DOWN)
            candidate.doubt = phrase("nothing timed out, and this log does not say why")
            candidate.blocks = not has_restarted
            candidate.cover(silence)
            candidate.pauses = [Pause(work.server, silence.start_ns, silence.end_ns, "log")]
            quote = Quote("", "I", silence.end_ns, work.place)
            line = Fact(FactKind.SILENCE_ENDED, work.writer, quote)
            candidate.rest_on([Observation.of(line, evidence.model)])
            candidate.cite(probes if has_restarted else ())
            yield candidate


def _silence_before(woke_ns: int, server: Server, evidence: Evidence) -> Window | None:
    """A silence counts if steady traffic came before it, or requests outlasted their timeouts."""
    before = Window(woke_ns - _LONGEST_PAUSE_NS, woke_ns - SECOND)
    work = [w for w in evidence.work.during(before) if w.server == server]
    work = [period for period in work if period.last_answer_ns < before.end_ns]
    waits = [wait for wait in evidence.all_waits(before) if wait.server == server]
    signs = [
        *(period.last_answer_ns for period in work),
        *(time for wait in waits for time in (wait.start_ns, wait.end_ns)),
        *(line.end_ns for line in evidence.all_lines(during=before) if line.server == server),
    ]
    last_ns = max((time for time in signs if time < before.end_ns), default=woke_ns)
    answered = sum(w.quick_count for w in work if w.end_ns > last_ns - PAUSE_NS)
    is_overdue = any(_is_overdue(wait) for wait in waits if wait.end_ns > before.end_ns)
    has_restarted = any(
        last_ns < run.start_ns <= woke_ns and run.program.serves_api
        for run in evidence.model.core_runs(Window(last_ns, woke_ns))
    )
    is_shown = (answered >= _STEADY or is_overdue) and not has_restarted
    return Window(last_ns, woke_ns) if is_shown and woke_ns - last_ns >= PAUSE_NS else None


def _ran_out(wait: Wait) -> bool:
    """Whether it failed without an error of its own."""
    error = wait.blame and wait.blame.error
    return bool(wait.operation.failure) and not (error and not CLASSES[error.name].is_symptom)


def _is_overdue(wait: Wait) -> bool:
    """Whether it stayed open long after its own timeout. Leaders give a renewal 5 s."""
    deadline = _DEADLINE(wait.request.query)
    limit_s = int(deadline[1]) if deadline else 5 if wait.request.election_lock else 60
    return length_ns(wait) > limit_s * SECOND + PAUSE_NS


def _pause(pause: Window, server: Server, others_ran: bool, evidence: Evidence) -> Candidate:
    waking, length = widened(pause, 0, SKEW_NS), length_ns(pause)
    what = phrase("{} was frozen", server.name) if others_ran else phrase("The machine was paused")
    wording = Wording(
        headline=phrase("{} for {:length} from {:time}", what, length, pause.start_ns),
        basis=phrase(
            "No log states this; it is inferred, since the API server took no request and logged"
            " nothing in that time, and then timed out many requests at once."
        ),
        next_step=phrase(
            "Ask the hypervisor or the host what it did{at}: a snapshot, a live migration or a"
            " suspend. Else look for heavy swapping, or a frozen cgroup."
        ),
    )
    culprit = server.name if others_ran else None
    candidate = Candidate("machine", wording, Layer.MACHINE, culprit=culprit)
    candidate.cover(pause)
    candidate.pauses = [
        Pause(server, pause.start_ns, pause.end_ns, "server" if culprit else "machine")
    ]
    candidate.rest_on(evidence.lines(*_TIMEOUTS, during=waking))
    held = [wait for wait in evidence.waits(waking) if wait.is_slow or wait.operation.failure]
    for wait in held:
        wait.failed |= wait.operation.failure is not None  # its client gave up during the pause
    candidate.hold(held)
    candidate.cite(line for line in evidence.lines(during=waking) if line.kind not in _OF_LEADERS)
    candidate.recovery = phrase("It went on by itself at {:time}.", pause.end_ns)
    return candidate


def _power_losses(evidence: Evidence) -> Iterator[Candidate]:
    """etcd and the API server end without a word, and come back together."""
    vanished = (run for run in evidence.ended if run.how_ended == "vanished")
    gone = dict.fromkeys(r for r in vanished if r.next and (r.next.stayed_up or r.next.ready_ns))
    for store in (run for run in gone if run.program.is_store):
        began_ns = store.last_lines[0].time_ns
        together = [
            run
            for run in evidence.model.core_runs(Window(began_ns - MINUTE, began_ns))
            if run in gone and run in evidence.ended and run.program.shares_machine(store.program)
            if abs(run.last_lines[0].time_ns - began_ns) < MINUTE and run.end_ns <= began_ns
        ]
        if not (servers := [run for run in together if run.program.serves_api]):
            continue
        wording = Wording(
            headline=phrase("The machine went down without stopping its programs{during}"),
            basis=phrase(
                "No log states this; it is inferred, since etcd and the API server both began"
                " again without logging an error or an orderly stop."
            ),
            next_step=phrase(
                "Look at the end of the node's previous boot (journalctl -b -1) for a power loss,"
                " a reset or a kernel panic, and at restarts of the container runtime."
            ),
        )
        culprit = store.writer.machine
        candidate = Candidate("machine", wording, Layer.MACHINE, culprit=culprit, run=servers[0])
        candidate.cover(Window(max(run.end_ns for run in together), began_ns))
        for run in together:
            candidate.rest_on(evidence.last_lines(run))
            candidate.add_ended(run)
        candidate.severity = Severity.DOWN
        evidence.take_runs(together)
        yield candidate


def _starvation(evidence: Evidence) -> Iterator[Candidate]:
    """A high load is no incident. It only explains trouble that has no other cause."""
    model = evidence.model
    loads = [fact for fact in model.node_states if fact.kind is FactKind.LOAD_AVERAGE]
    load = max(loads, key=lambda fact: float(fact.reason), default=None)
    if load is None or float(load.reason) < _HIGH_LOAD:
        return
    wording = Wording(
        headline=phrase(
            "The machine was overloaded{during}: its load average was {} when the logs were taken",
            float(load.reason),
        ),
        basis=phrase(
            "The dump states the load; that it caused the slowness is inferred, since no log names"
            " another cause."
        ),
        next_step=phrase(
            "Compare that load with the machine's number of cores, and see what uses its CPU,"
            " memory and disk (top, vmstat). Give it more, or run less on it."
        ),
    )
    candidate = Candidate("machine", wording, Layer.MACHINE, rests_on_lines=True)
    candidate.doubt = phrase("a high load that slowed nothing is no incident")
    candidate.backdrop = Window(model.logs_end_ns - _LOAD_LASTS_NS, model.logs_end_ns)
    restarted = (f for f in model.node_states if f.kind is FactKind.RESTART_COUNT)
    worst = sorted(restarted, key=lambda fact: -int(fact.reason))[:1]
    candidate.cite(Observation.of(fact, model) for fact in (load, *worst))
    yield candidate


CAUSE = Cause("machine", "machine", 10, _candidates, ("machine", "host"))
