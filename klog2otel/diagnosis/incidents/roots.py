"""Follows each symptom to its root, so that one fault is one incident.

A symptom says only that something did not answer. It is explained by the state of what it depends
on: a candidate of a lower layer that was at work when the symptom began.
"""

from collections import defaultdict
from collections.abc import Iterator

from klog2otel.common.times import END_OF_TIME, MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import AFTERMATH_NS, Candidate, Layer
from klog2otel.diagnosis.incidents.evidence import Evidence
from klog2otel.diagnosis.incidents.model import Run
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Timeline,
    Window,
    length_ns,
    meet,
    overlap_ns,
    widened,
)
from klog2otel.error_classes import CLASSES
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Phrase, Severity, phrase
from klog2otel.records.starts import LONGEST_BACK_OFF_NS

_LEAST_OVERLAP_NS = 4 * SECOND  # a blip explains a symptom only if it fills so much of its onset
_RETRY_NS = 2 * MINUTE  # clients back off, and may go on complaining this long after a fault
_COSTLY_NS = MINUTE  # a restart in order takes less
_TIMEOUTS = (FactKind.TIMEOUT_OF_PATH, FactKind.RENEWAL_FAILED, FactKind.STORE_CALL_FAILED)

_ByFault = dict[tuple[str, tuple[str, str | None]], list[Candidate]]  # error class, cause, culprit


def follow_to_roots(
    candidates: list[Candidate], earlier: list[Candidate], evidence: Evidence
) -> Iterator[tuple[Candidate, Candidate | None]]:
    """Each candidate, with the root that has taken it in, if one has.

    `earlier` are those of past stretches that are still open.
    """
    root_of: dict[Candidate, Candidate] = {}
    in_order = sorted(candidates, key=lambda candidate: (candidate.layer, candidate.start_ns))
    by_onset = sorted(candidates, key=lambda c: (not c.own_deaths or bool(c.onset), c.start_ns))
    classed: _ByFault = defaultdict(list)
    for index, candidate in enumerate((*earlier, *by_onset)):
        if (error := candidate.error and candidate.error.name) and CLASSES[error].cause:
            if index >= len(earlier) and (twin := _with_same_error(candidate, error, classed)):
                root_of[candidate] = twin
                _take_in(twin, candidate, covers=True)
            else:
                classed[error, (candidate.cause, candidate.culprit)].append(candidate)

    lasting = [*earlier, *(c for c in in_order if c.run or c.backdrop)]
    brief = Timeline(c for c in in_order if not (c.run or c.backdrop))
    for symptom in in_order:
        if symptom.onset is None or symptom in root_of or (symptom.is_routine and not symptom.run):
            continue
        near = [*lasting, *brief.during(Window(symptom.onset.start_ns, symptom.end_ns + SKEW_NS))]
        fitting = [c for c in near if _explains(c, _root(c, root_of), symptom, evidence)]
        if fitting:
            direct = max(fitting, key=lambda c: _likelihood(c, _root(c, root_of), symptom))
            root_of[symptom] = root = _root(direct, root_of)
            _take_in(root, symptom, covers=bool(direct.run or direct.error or root.run))

    for candidate in in_order:
        if candidate not in root_of and candidate.blocks and not candidate.doubt:
            _add_refusals(candidate, evidence)
        yield candidate, root_of.get(candidate)


def _root(candidate: Candidate, root_of: dict[Candidate, Candidate]) -> Candidate:
    while candidate in root_of:
        candidate = root_of[candidate]
    return candidate


def _with_same_error(candidate: Candidate, error: str, classed: _ByFault) -> Candidate | None:
    """A full disk or an expired certificate shows in several programs at once."""
    around = widened(candidate, MINUTE, MINUTE)
    for (other_error, fault), others in classed.items():
        # A client is told only that its certificate was refused, and the server logs why.
        is_refusal = error == "certificate_refused" and other_error.startswith("certificate_")
        if (is_refusal or error == other_error) and fault != (candidate.cause, candidate.culprit):
            for other in others:
                if meet(other.at_work, around) and other.is_serious:
                    return other
    return None


def _explains(direct: Candidate, root: Candidate, symptom: Candidate, evidence: Evidence) -> bool:
    assert symptom.onset
    if root is symptom or direct.layer >= symptom.layer:
        return False
    # An error that stops one program explains that program's trouble, and no other's.
    if not (direct.blocks or (direct.error and direct.programs & symptom.programs)):
        return False
    at_work = direct.at_work
    if direct.takes_down and evidence.model.peers_of(direct.takes_down):
        # One server of several can be away for days without harm.
        at_work.end_ns = min(at_work.end_ns, direct.end_ns + _RETRY_NS)
    if at_work.end_ns == END_OF_TIME and symptom.onset.start_ns > root.end_ns + LONGEST_BACK_OFF_NS:
        return False  # nothing has missed it since, so its next start is only not in these logs
    if direct.run and _worked_without(direct.run, symptom.onset, evidence):
        return False
    is_own_outage = symptom.own_deaths and direct.programs & symptom.programs
    is_plain_fact = root.is_serious or direct.run or direct.backdrop or is_own_outage
    if overlap_ns(at_work, symptom.onset) < (0 if is_plain_fact else _LEAST_OVERLAP_NS):
        # The logs may begin in the middle of a loop, before its root has shown.
        if not (symptom.own_deaths > 1 and 2 * overlap_ns(at_work, symptom) > length_ns(symptom)):
            return False
    if symptom.end_ns > at_work.end_ns + _RETRY_NS and not symptom.deaths:
        return False  # it went on long after, so it has a cause of its own
    if (direct.is_routine and not direct.run) or (symptom.is_routine and not root.is_serious):
        return False
    ended_with_it = at_work.start_ns - SKEW_NS <= symptom.start_ns <= direct.start_ns + SKEW_NS
    if direct.run and ended_with_it and (symptom.own_deaths or (symptom.run and root.is_serious)):
        return True
    has_failures = root.failed_count or root.cites(*_TIMEOUTS)
    began_first = at_work.start_ns < symptom.start_ns
    is_election = direct.layer is Layer.ELECTION
    return not symptom.needs_failures or is_election or bool(has_failures and began_first)


def _worked_without(run: Run, onset: Window, evidence: Evidence) -> bool:
    """Writes that succeed just before a symptom show that a peer, whose log is missing, served."""
    before = Window(onset.start_ns - AFTERMATH_NS, onset.start_ns)
    since_ns = run.end_ns + _RETRY_NS
    return any(work.stored and work.start_ns > since_ns for work in evidence.work.during(before))


def _likelihood(direct: Candidate, root: Candidate, symptom: Candidate) -> tuple[int, ...]:
    assert symptom.onset
    overlap = overlap_ns(direct.at_work, symptom.onset)
    is_told = not root.is_vague and bool(root.is_serious or direct.run)
    return not root.backdrop, is_told, root.is_serious, root.request_count > 0, overlap


def _take_in(root: Candidate, symptom: Candidate, covers: bool) -> None:
    """A blip or an orderly stop becomes an incident if it cost something."""
    is_loss = bool(symptom.deaths or "lease_lost" in symptom.consequences)
    if symptom.is_serious and not root.is_serious:
        has_lasted = length_ns(symptom) >= _COSTLY_NS and symptom.layer < Layer.CLIENT
        is_abandoned = bool(root.run) and length_ns(symptom) >= 2 * _RETRY_NS
        is_core_loss = is_loss and symptom.severity is Severity.DOWN
        if is_core_loss or has_lasted or is_abandoned or not root.run:
            root.confirm()
    if symptom.is_serious and not is_loss and not symptom.ended and symptom.citations:
        first = next(iter(symptom.citations.values()))
        line = Fact(first.kind or FactKind.ERROR, first.writer, first.quote)
        root.led_to("symptom", symptom.cause, line, _clause(symptom.wording.headline))
    root.include(symptom)
    if root.backdrop:
        root.cover(symptom)
        root.first_logged_ns = min(root.first_logged_ns, symptom.first_logged_ns)
    elif covers or symptom.layer < Layer.CLIENT or is_loss:
        root.end_ns = max(root.end_ns, symptom.end_ns if covers else _last_loss_ns(symptom))


def _last_loss_ns(symptom: Candidate) -> int:
    losses = symptom.consequences.get("lease_lost", {}).values()
    return max((loss.quote.time_ns for loss in losses), default=symptom.end_ns)


def _clause(headline: Phrase) -> Phrase:
    """A headline up to where it tells its time, which is the root's once it has been taken in."""
    template = headline.template
    for placeholder in ("{during}", "{at}", "{deaths}"):
        template = template.partition(placeholder)[0]
    return Phrase(template, headline.values)


def _add_refusals(candidate: Candidate, evidence: Evidence) -> None:
    """A server that is held up fails its probes, and its queues fill."""
    window = widened(candidate, after_ns=AFTERMATH_NS)
    for line in evidence.all_lines(FactKind.NOT_READY, FactKind.THROTTLED, during=window):
        line.taken, writer = True, line.fact.writer
        if line.kind is FactKind.NOT_READY:
            says = phrase("{} failed its readiness check", writer)
            candidate.led_to("not_ready", line.server.name, line.fact, says)
        elif line.program.serves_api:
            says = phrase("{} refused requests with 429", writer)
            candidate.led_to("throttled", line.server.name, line.fact, says)
        else:
            candidate.led_to("throttled", "", line.fact, phrase("clients were refused with 429"))
    candidate.hold(wait for wait in evidence.waits(window) if wait.was_throttled)
