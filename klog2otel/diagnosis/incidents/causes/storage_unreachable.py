"""The API server's connections to its datastore fail. A datastore that is full, corrupt or closed
is a row in the table of error classes.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import (
    AFTERMATH_NS,
    STATED,
    Candidate,
    Cause,
    Layer,
    first_error,
)
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, count_of
from klog2otel.diagnosis.incidents.model import Model
from klog2otel.diagnosis.incidents.periods import (
    Series,
    Window,
    length_ns,
    meet,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import Burst, Bursts
from klog2otel.records.facts import Classed, FactKind
from klog2otel.records.incidents import Severity, Wording, phrase
from klog2otel.records.provenance import ETCD, KINE

_GAP_NS = 45 * SECOND  # gRPC waits longer and longer before it dials again
_RESTART_NS = 30 * SECOND  # a member that is restarted is back by then
_MAX_ADDRESSES = 3


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    lines = evidence.lines(FactKind.STORE_UNREACHABLE)
    own = [line for line in lines if evidence.model.may_be_core(line.fact.writer)]
    bursts = Bursts(evidence)
    for series in series_of(own, _GAP_NS):
        yield _candidate(series, bursts.going_with(series), evidence)


def _candidate(series: Series[Observation], bursts: list[Burst], evidence: Evidence) -> Candidate:
    addresses = Counter(line.fact.subject for line in series.items).most_common(_MAX_ADDRESSES)
    culprit = ", ".join(sorted(address for address, _ in addresses))
    error = first_error(series.items)
    candidate = Candidate(
        "storage_unreachable",
        _wording(culprit, error, series, evidence.model),
        Layer.STORE,
        culprit=culprit,
        stated=True,
        error=error,
        least_count=1 if error else ENOUGH,
    )
    candidate.rest_on(series.items)
    # One member of several may be away for days and do no harm, so it explains no later stall.
    began_together = bool(bursts) and bursts[0].start_ns <= series.start_ns + AFTERMATH_NS
    for burst in bursts:
        failed = count_of(wait for wait in burst.waits if wait.failed)
        if began_together or 2 * failed > count_of(burst.waits):
            burst.give_to(candidate)
    waits = evidence.waits(series)
    candidate.hold(w for w in waits if w.blame and w.blame.kind is FactKind.STORE_UNREACHABLE)
    has_cost = candidate.request_count or candidate.severity >= Severity.FAILING
    candidate.cite(evidence.lines(FactKind.LEADER_MISSED, during=widened(candidate)))
    if not (error or candidate.failed_count) and _were_away_in_turn(series):
        candidate.doubt = phrase("its members were away one after another, as in a rolling restart")
    if not (has_cost or error or evidence.model.is_at_end(series.end_ns, series)):
        candidate.least_ns = _RESTART_NS
    if candidate.failed_count and len(addresses) == 1:
        candidate.severity = Severity.DOWN
    return candidate if error else candidate.as_symptom()


def _were_away_in_turn(series: Series[Observation]) -> bool:
    away: dict[str, Window] = {}
    for line in series.items:
        away.setdefault(line.fact.subject, Window(line.start_ns, 0)).end_ns = line.end_ns
    are_apart = not any(meet(*pair) for pair in pairwise(away.values()))
    return len(away) > 1 and are_apart and max(map(length_ns, away.values())) < _RESTART_NS


def _wording(
    address: str, error: Classed | None, series: Series[Observation], model: Model
) -> Wording:
    first = series.items[0]
    is_server = first.program.serves_api or first.fact.writer.role == "unknown"
    caller = phrase("The API server") if is_server else phrase("{}", first.program.name)
    store = (
        "etcd"
        if ("2379" in address or ":4001" in address) and KINE not in address
        else "its datastore"
    )
    told = f"{{}} could not connect to {store} at {{}}{{during}}"
    if error:
        headline = phrase(told + ": {:clause}", caller, address, error)
        return Wording(headline, STATED, phrase("{:next}", error))
    step = "Read the datastore's own log{at}, and check that it runs and can be reached."
    if model.has_log(series, ETCD):
        step = (
            "Check that etcd was running{at} and listening on that address, and the network to it."
        )
    headline = phrase(told + ": {first}", caller, address)
    return Wording(headline, STATED, phrase(step))


CAUSE = Cause(
    "storage_unreachable",
    "storage unavailable",
    100,
    _candidates,
    ("no store", "etcd"),
    refines="storage",
    blames_client=True,
)
