"""A process died. Deaths that follow each other are one crash loop."""

import re
from collections.abc import Iterator

from klog2otel.common.times import MINUTE
from klog2otel.diagnosis.incidents.candidate import STATED, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation
from klog2otel.diagnosis.incidents.model import BOOT_NS, EXIT_NS, Model, Run
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Window, length_ns, series_by, series_of
from klog2otel.error_classes import CLASSES
from klog2otel.records.facts import Classed, Fact, FactKind
from klog2otel.records.incidents import Phrase, Severity, Wording, phrase
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER
from klog2otel.records.starts import LONGEST_BACK_OFF_NS

_GAVE_UP_ON = (FactKind.STORE_UNREACHABLE, FactKind.ERROR, FactKind.NOT_READY)
_MISS_STORE = (FactKind.STORE_UNREACHABLE, FactKind.STORE_CALL_FAILED, FactKind.PEER_LOST)
_MISS_SERVER = (FactKind.RENEWAL_FAILED,)
_NO_WORDS = (FactKind.EXITED, FactKind.KILLED, FactKind.VANISHED)
_PATIENCE_NS = 2 * MINUTE  # of a client that waits for the API server
_SIGNAL = re.compile(r"code=(?:killed|dumped)|status=1[3-5]\d").search


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    loops = evidence.loops(lambda run: run.has_died and not run.died_of_lost_lease)
    for runs in loops:
        evidence.take_runs(runs)
        yield _crash(runs, evidence)
    yield from _back_offs(evidence, {runs[0].program.name for runs in loops})


def _crash(runs: list[Run], evidence: Evidence) -> Candidate:
    before = runs[0].earlier_end if not runs[0].stayed_up else None
    if len(runs) > 1 and runs[0].how_ended == "vanished" and _has_own_error(runs[1]):
        before, runs = runs[0].dated_end, runs[1:]  # the start that fails is the root
    program, own = runs[0].program, [run for run in runs if _has_own_error(run)]
    telling = (own or runs)[-1]
    errors = [error for run in own or runs if (error := _error_of(run))]
    error = errors[-1] if errors else None
    is_one_error = len({each.name for each in errors}) == 1
    layer = Layer.SERVER_PROCESS if program.serves_api else Layer.CLIENT
    if program.is_store:
        layer = Layer.STORE_FAULT if own else Layer.STORE_PROCESS
    name = _name_of(telling, evidence.model)
    calls = [] if own or layer is not Layer.CLIENT else _last_calls(telling, evidence)
    candidate = Candidate(
        "crash",
        _wording(telling, name, error, is_one_error, calls),
        layer,
        culprit=name,
        stated=telling.how_ended != "vanished",
        error=error,
        severity=Severity.OUTSIDE,
        blocks=program.is_server,
        takes_down=program,
        run=runs[-1],
        own_deaths=len(runs),
    )
    for run in sorted(runs, key=lambda run: run.last_lines[0].kind in _NO_WORDS):
        first, *others = evidence.last_lines(run)
        if run.how_ended == "vanished":
            first.start_ns = first.end_ns = run.end_ns = _time_of_death(run, evidence)
        candidate.rest_on([first])
        candidate.cite(others)
        candidate.last_death_ns = max(candidate.last_death_ns, first.end_ns)
        candidate.add_death(run, evidence.model.servers.of(run.writer).name, _told_of_death(run))
        _take_own_evidence(candidate, run, bool(own), evidence)
    candidate.cite(calls)
    if own:  # an exit status adds nothing to last words
        reasons = candidate.reasons.items()
        candidate.reasons = {key: told for key, told in reasons if not told.startswith("code=")}
    if before and (before.kind is FactKind.VANISHED or before.kind is FactKind.STOPPING):
        _add_earlier_end(candidate, before, runs[0])
    if own and candidate.blocks and runs[0].is_first and not runs[0].stayed_up:
        # The kubelet keeps only the last runs of a loop, and its clients' logs go back further.
        if missed_ns := _missed_since(runs[0], Window(0, runs[0].end_ns), evidence):
            candidate.down_since_ns = missed_ns - EXIT_NS
    if not own:
        _mark_as_symptom(candidate, runs)
    _judge_by_role(candidate, runs[0], evidence.model)
    return candidate


def _told_of_death(run: Run) -> Phrase:
    line = run.last_lines[0]
    if run.how_ended == "vanished":
        return phrase("{} ended without logging why", run.writer)
    if run.how_ended == "timed out":
        return phrase("systemd timed out the start of {}", run.program.name)
    verb = "was killed" if run.how_ended == "killed" else "exited"
    if not line.reason:
        return phrase(f"{{}} {verb}", run.writer)
    return phrase(f"{{}} {verb} with {{:text}}", run.writer, line.reason)


def _error_of(run: Run) -> Classed | None:
    """The class of its last words, or else of an error that it logged just before them."""
    lines = [*run.last_lines, *filter(None, [run.last_error])]
    errors = (line.error for line in lines if line.error)
    return next((error for error in errors if not CLASSES[error.name].is_symptom), None)


def _last_calls(run: Run, evidence: Evidence) -> list[Observation]:
    """The failed calls to the API server that a client gave up after."""
    if run.last_lines[0].kind is not FactKind.GAVE_UP:
        return []
    before = Window(run.end_ns - _PATIENCE_NS, run.end_ns + SKEW_NS)
    calls = evidence.lines(FactKind.API_CALL_FAILED, during=before)
    return [line for line in calls if line.program is run.program and line.fact.target]


def _has_own_error(run: Run) -> bool:
    """Else it only gave up on something, or left no words."""
    kind, error = run.last_lines[0].kind, _error_of(run)
    cause = CLASSES[error.name].cause if error else None
    if cause and cause.startswith("storage") and not run.program.is_store:
        return kind is FactKind.FATAL and cause == "storage_unreachable"
    if kind is FactKind.KILLED:
        return any("memory" in line.reason or "oom" in line.reason for line in run.last_lines)
    return kind in (FactKind.FATAL, FactKind.ERROR) or bool(cause and kind is FactKind.GAVE_UP)


def _name_of(run: Run, model: Model) -> str | None:
    if run.writer.role == "client":  # its replicas fail alike
        return run.program.name
    if run.writer.origin.pod or run.writer.role != "unknown":
        return run.writer.origin.pod or run.program.name
    is_unknown = model.servers.of(run.writer).component == run.writer.component
    return None if is_unknown else run.program.name


def _time_of_death(run: Run, evidence: Evidence) -> int:
    """A quiet server's last line may be much older than its death. Its clients notice at once."""
    away = Window(run.end_ns, run.last_lines[0].time_ns)
    if missed_ns := _missed_since(run, away, evidence):
        return max(missed_ns, away.start_ns)
    return away.start_ns if length_ns(away) <= EXIT_NS else away.end_ns


def _missed_since(run: Run, away: Window, evidence: Evidence) -> int | None:
    """When its clients began to fail, if they did so until the end of that time."""
    kinds = _MISS_STORE if run.program.is_store else _MISS_SERVER
    failing = series_of(evidence.all_lines(*kinds, during=away), MINUTE)
    return next((s.start_ns for s in failing if s.end_ns >= away.end_ns - _PATIENCE_NS), None)


def _take_own_evidence(candidate: Candidate, run: Run, is_own: bool, evidence: Evidence) -> None:
    if is_own and not run.stayed_up:  # what a failed start logged is part of its failure
        lines = evidence.lines(*_GAVE_UP_ON, during=run)
        candidate.cite(line for line in lines if line.program is run.program)
    if run.program.serves_api:
        cut_off = evidence.waits(Window(run.end_ns - SKEW_NS, run.last_lines[0].time_ns))
        own = (w for w in cut_off if evidence.model.program_of(w.operation.writer) is run.program)
        candidate.hold(wait for wait in own if wait.operation.damage)
    if run.how_ended == "vanished" and run.next and run.next.stayed_up:
        candidate.end_ns = max(candidate.end_ns, run.next.ready_ns)


def _add_earlier_end(candidate: Candidate, line: Fact, run: Run) -> None:
    if run.start_ns - line.time_ns <= LONGEST_BACK_OFF_NS:
        is_stop = line.kind is FactKind.STOPPING
        how = "was stopped in order" if is_stop else "ended without logging why"
        says = phrase(f"{{}} {how}", run.writer)
        candidate.led_to("stopped", run.program.name, line, says)
        candidate.down_since_ns = min(line.time_ns, run.start_ns)


def _mark_as_symptom(candidate: Candidate, runs: list[Run]) -> None:
    """A process that gave up may have waited since its start. One that left no words may have
    been killed by the kubelet, which does so when probes fail."""
    if waited := next((run for run in runs if run.last_lines[0].kind not in _NO_WORDS), None):
        since_ns = waited.end_ns - EXIT_NS if waited.stayed_up else waited.start_ns
        candidate.onset = Window(min(since_ns, waited.end_ns - EXIT_NS), waited.end_ns + SKEW_NS)
    else:
        candidate.as_symptom(EXIT_NS).needs_failures = True


def _judge_by_role(candidate: Candidate, run: Run, model: Model) -> None:
    is_stray = run.writer.role == "unknown" and not run.end_ns and model.has_several_programs
    if model.may_be_core(run.writer) and not is_stray:
        candidate.severity = Severity.DOWN
        error = candidate.error and CLASSES[candidate.error.name]
        was_early = candidate.onset or (error and error.routine_at_start)
        is_leader = run.program.name in (CONTROLLER_MANAGER, SCHEDULER) and not run.ready_ns
        came_up = run.back_ns and run.back_ns > run.end_ns
        if is_leader and was_early and candidate.own_deaths == 1 and came_up:
            candidate.excuse("it started before the API server was ready, and came up next time")
    elif model.has_core_log or model.has_several_programs:
        candidate.least_count = ENOUGH  # a client counts only if it keeps failing
        if candidate.own_deaths < ENOUGH and model.is_soon_after_start(candidate, BOOT_NS):
            candidate.excuse("an add-on may die once or twice while the cluster comes up")


def _wording(
    run: Run, name: str | None, error: Classed | None, is_one_error: bool, calls: list[Observation]
) -> Wording:
    line, who = run.last_lines[0], phrase("{}", name) if name else phrase("The process")
    headline, basis = phrase("{} died{deaths}", who), STATED
    if error:
        step = phrase("{:next}", error)
        told = "{} died{deaths}: " + ("" if is_one_error else "the last time, ") + "{:clause}"
        headline = phrase(told, who, error)
    elif run.how_ended == "timed out":
        headline = phrase("{} never got ready, and systemd timed out its start{deaths}", who)
        step = phrase("Read what it was waiting for in its last lines before each timeout.")
    elif run.how_ended == "killed" and _has_own_error(run):
        headline = phrase("{} was killed for lack of memory{deaths}", who)
        step = phrase("Check the node's memory and its limit, and what it was asked to list{at}.")
    elif run.how_ended == "killed":
        headline = phrase("{} was killed by SIGKILL{deaths}", who)
        step = phrase("Read the kernel's log{at}: it may have run out of memory (journalctl -k).")
    elif run.how_ended == "vanished":
        basis = phrase(
            "No log states this; it is inferred, since it began again without logging an error or"
            " an orderly stop."
        )
        step = phrase(
            "Read the kernel's and the kubelet's log{at}, for who killed it: a lack of memory, a"
            " failed liveness probe, or a reset of the machine."
        )
    elif line.kind is FactKind.EXITED and _SIGNAL(line.reason):
        headline = phrase("{} aborted{deaths}", who)
        step = phrase("Read its own log{at} for the assertion or the stack trace that ended it.")
    elif line.kind is FactKind.EXITED:
        headline = phrase("{} exited with an error{deaths}", who)
        basis = phrase("The log states this. It quit by itself, and was not killed.")
        step = phrase("Read the last lines that it logged before {:time}.", line.time_ns)
    elif calls:
        told = "{} died{deaths}: it could not reach the API server at {}"
        headline = phrase(told, who, calls[-1].fact.target)
        step = phrase("Check whether the API server was running{at}, and the way to it.")
    elif line.kind is FactKind.GAVE_UP:
        called = phrase("{}", line.target) if line.target else phrase("what it waited for")
        if run.program.serves_api and not line.target:
            called = phrase("its datastore")
        step = phrase("It gave up waiting, so check whether {} was up and quick{at}.", called)
    elif any(words.reason.startswith(("panic", "fatal error")) for words in run.last_lines):
        headline = phrase("{} died{deaths}, in a panic", who)
        step = phrase(
            "A panic is a bug or damaged data. Search its project's issues for these words and the"
            " first function in the stack trace below them."
        )
    else:
        step = phrase(
            "Read the lines before its last words, and compare its flags and files with those of"
            " its last good start."
        )
    return Wording(headline, basis, step)


def _back_offs(evidence: Evidence, explained: set[str]) -> Iterator[Candidate]:
    """Where a container's own log is missing, the kubelet still shows that it keeps dying."""
    lines = (x for x in evidence.lines(FactKind.BACK_OFF) if x.fact.subject not in explained)
    for name, series in series_by(lambda line: line.fact.subject, lines, 2 * MINUTE):
        is_once = all(line.fact.reason.endswith(" 10s") for line in series.items)
        told = "{} died, and was in back-off" if is_once else "{} was in a crash loop"
        wording = Wording(
            headline=phrase(told + "{during}", name),
            basis=phrase("The kubelet's log states this, but not why."),
            next_step=phrase(
                "Read the log of its last run on the node: crictl ps -a --name {}, and then"
                " crictl logs.",
                name,
            ),
        )
        layer = {ETCD: Layer.STORE_PROCESS, API_SERVER: Layer.SERVER_PROCESS}.get(name)
        candidate = Candidate("crash", wording, layer or Layer.CLIENT, culprit=name, stated=True)
        candidate.blocks, candidate.severity = layer is not None, Severity.DOWN
        candidate.rest_on(series.items)
        candidate.reasons.clear()
        candidate.down_since_ns = series.start_ns - LONGEST_BACK_OFF_NS
        if is_once:
            candidate.doubt = phrase("the kubelet waits 10 s after a single restart")
        yield candidate.as_symptom(LONGEST_BACK_OFF_NS)


CAUSE = Cause(
    "crash", "crash", 30, _candidates, ("crash", "crash"), told_apart_by="component", says_why=False
)
