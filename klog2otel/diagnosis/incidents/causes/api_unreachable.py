"""Programs lost the API server: their calls failed, or they lost their leases.

This is nearly always a symptom. It is an incident of its own only where no log shows the root.
"""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy

from klog2otel.common.times import MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer, unexplained
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation
from klog2otel.diagnosis.incidents.model import BOOT_NS, Model, Run
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Series,
    Window,
    lies_in,
    series_by,
    series_of,
    widened,
)
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import EXITED, Severity, Wording, phrase
from klog2otel.records.provenance import API_SERVER

_FAILURES = (FactKind.RENEWAL_FAILED, FactKind.API_CALL_FAILED)
_RENEWAL_NS = 10 * SECOND  # a leader tries this long, unless its program sets another time
_LONGEST_RENEWAL_NS = 110 * SECOND  # OpenShift's operators try for 107 s
_RESTART_NS = 30 * SECOND  # an API server that is restarted is back by then
_NO_CONNECTION = re.compile(
    r"dial tcp|TLS handshake timeout|connection (?:refused|reset|lost)"
).search


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    exits = {
        id(run.lost_lease or run.last_lines[0]): run  # by the fact that tells the loss
        for run in evidence.ended
        if run.died_of_lost_lease
    }
    losses = evidence.lines(FactKind.LEASE_LOST)
    # A paste or a filter may have kept only a leader's last line.
    losses += [evidence.last_lines(run)[0] for run in exits.values() if not run.lost_lease]
    for lost in series_of(losses, _LONGEST_RENEWAL_NS):
        yield from _lost_leases(lost, len(losses), exits, evidence)
    failures = [line for line in evidence.lines(*_FAILURES) if not line.error_class]
    for series in series_of(failures, MINUTE):
        yield from _failed_calls(series.items, _opened(series, evidence.model), evidence)


def _lost_leases(
    lost: Series[Observation], count: int, exits: dict[int, Run], evidence: Evidence
) -> Iterator[Candidate]:
    """`count` is that of all losses near by. The calls that failed meanwhile are the same fault."""
    model, holders = evidence.model, {loss.program for loss in lost.items}
    around = widened(lost, _LONGEST_RENEWAL_NS, _LONGEST_RENEWAL_NS)
    tries = [x for x in evidence.lines(_FAILURES[0], during=around) if x.program in holders]
    told = Series(lost.start_ns, lost.end_ns, [*lost.items, *tries])
    blank = _opened(told, model)
    for loss in lost.items:
        candidate = deepcopy(blank)
        _add_loss(candidate, loss, exits, evidence)
        if len(lost.items) >= ENOUGH and len(holders) > 1:
            candidate.severity = Severity.DOWN
        elif count < 2 and model.has_core_log and not model.may_be_core(loss.fact.writer):
            candidate.doubt = phrase("one client lost its lease once")
        yield candidate
    near = evidence.lines(*_FAILURES, during=widened(around, MINUTE, MINUTE))
    for program in dict.fromkeys(line.program for line in near):
        own = [line for line in near if line.program is program and not line.error_class]
        if all(lies_in(line, around) for line in own):
            yield from _failed_calls(own, blank, evidence)


def _failed_calls(
    lines: list[Observation], blank: Candidate, evidence: Evidence
) -> Iterator[Candidate]:
    """Each program's failures are a symptom of their own, since they may have different roots."""
    for _, series in series_by(lambda line: line.program, lines, MINUTE):
        yield _failing(deepcopy(blank), series, evidence)


def _opened(series: Series[Observation], model: Model) -> Candidate:
    targets = Counter(line.fact.target for line in series.items if line.fact.target)
    target = max(targets, key=targets.__getitem__, default=None)
    programs = {line.program for line in series.items}
    who = phrase("{} programs", len(programs))
    if len(programs) == 1:
        fact = series.items[0].fact
        who = phrase("{}", fact.writer)
        if fact.writer.role == "unknown":
            is_named = fact.subject.startswith("kube-system/kube-")
            who = phrase("{}", fact.subject.partition("/")[2]) if is_named else phrase("A client")
    is_away = len(programs) >= ENOUGH or any(_NO_CONNECTION(x.fact.reason) for x in series.items)
    where = phrase(" at {}", target) if target else phrase("")
    if not is_away:
        is_renewal = any(line.kind is not FactKind.API_CALL_FAILED for line in series.items)
        what = "could not renew a lease" if is_renewal else "got no answer from the API server"
        headline = phrase(f"{{}} {what}{{during}}", who)
        wording = unexplained(headline, series, model)
        return Candidate("unknown", wording, Layer.CLIENT, is_vague=True, blocks=False)
    step = "Check whether the API server was running{at}, and add its log and etcd's."
    if model.has_log(series, API_SERVER):
        step = (
            "The API server logged nothing after this began, so check whether it was killed{at}"
            " (crictl ps -a, journalctl -k). If it ran, check the way to it."
        )
    if model.has_log(series, API_SERVER) and model.was_heard_after(series.start_ns + SKEW_NS):
        step = (
            "The API server's log shows no fault then, so check the way to it{at}: the load"
            " balancer, kube-proxy's rules and the network."
        )
    wording = Wording(
        headline=phrase("{} could not reach the API server{}{during}", who, where),
        basis=phrase("The log states this, but not why."),
        next_step=phrase(step),
    )
    candidate = Candidate(
        "api_unreachable", wording, Layer.CLIENT, culprit=target, stated=True, blocks=False
    )
    if len(programs) > 1 and not model.has_core_log:  # no log could show that it was a restart
        candidate.least_ns = _RENEWAL_NS
    return candidate


def _add_loss(
    candidate: Candidate, loss: Observation, exits: dict[int, Run], evidence: Evidence
) -> None:
    before = Window(loss.end_ns - _LONGEST_RENEWAL_NS, loss.end_ns + SECOND)
    tries = [x for x in evidence.lines(_FAILURES[0], during=before) if x.program is loss.program]
    candidate.rest_on([*tries, loss])
    candidate.least_ns = 0
    fact = loss.fact
    says = phrase("{} lost its lease", fact.writer)
    if fact.subject:
        says = phrase("the lease {} was lost", fact.subject)
    candidate.led_to("lease_lost", fact.subject, fact, says)
    is_core = fact.subject.startswith("kube-system/kube-") or loss.program.is_core
    candidate.severity = Severity.DOWN if is_core else Severity.OUTSIDE
    if run := exits.get(id(fact)):
        candidate.cite(line for line in evidence.last_lines(run) if line.fact is not fact)
        candidate.add_death(run, loss.server.name, phrase(EXITED, run.writer))
    candidate.onset = Window(loss.end_ns - _RENEWAL_NS, loss.end_ns + SKEW_NS)


def _failing(candidate: Candidate, series: Series[Observation], evidence: Evidence) -> Candidate:
    model = evidence.model
    candidate.rest_on(series.items)
    is_core = model.may_be_core(series.items[0].fact.writer)
    candidate.severity = Severity.FAILING if is_core else Severity.OUTSIDE
    candidate.least_count = ENOUGH
    if model.has_core_log:
        candidate.least_ns = _RESTART_NS if is_core else BOOT_NS
    elif model.is_at_end(series.end_ns, series):
        candidate.least_ns = 0
    else:
        candidate.least_ns = candidate.least_ns or _RESTART_NS
    if model.came_up_with_cluster(series):
        candidate.excuse("clients fail like this until the API server and the network are up")
    return candidate.as_symptom()


CAUSE = Cause("api_unreachable", "API server unreachable", 140, _candidates, ("no API", "API"))
