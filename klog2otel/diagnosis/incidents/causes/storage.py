"""Unrelated requests waited on storage, and nothing says why."""

from collections.abc import Iterator

from klog2otel.common.times import MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, count_of
from klog2otel.diagnosis.incidents.model import Model
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Period,
    Series,
    length_ns,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import SIDE_EFFECTS, Burst, bursts_of
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Phrase, Wording, phrase
from klog2otel.records.provenance import ETCD, KINE

_TIMED_BY_STORE = (FactKind.SLOW_STORE_OPERATION, FactKind.HEADERLESS_STEP)


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    for burst in bursts_of(evidence):
        if burst.shows_storage:
            lines = sorted(burst.lines, key=lambda line: -line.fact.took_ns)
            wording = _wording(burst, lines, evidence.model)
            candidate = Candidate(
                "storage", wording, Layer.STORE, stated=bool(lines), is_vague=True
            )
            candidate.doubt = burst.doubt(evidence)
            candidate.rest_on(lines)
            burst.give_to(candidate)
            around = widened(candidate)
            candidate.cite(evidence.lines(FactKind.SLOW_SYNC, *SIDE_EFFECTS, during=around))
            yield candidate.as_symptom(SKEW_NS)
    for series in series_of(evidence.lines(FactKind.LATE_HEARTBEAT), MINUTE):
        yield _late_heartbeats(series)


def _wording(burst: Burst, lines: list[Observation], model: Model) -> Wording:
    basis = "No log states this; it is inferred, since unrelated requests were held up together."
    # A stall holds some request from its beginning to its end.
    is_stall = 4 * max(map(length_ns, burst.waits), default=0) >= 3 * length_ns(burst)
    headline = "Storage stalled{during}" if is_stall else "Storage was slow{during}"
    if not lines and count_of(burst.waits) == 1:
        basis = "The request's own times show this."
    if lines:
        basis = "The log states that storage was at fault, but not why."
        if lines[0].kind in _TIMED_BY_STORE:
            headline = "The datastore was slow{during}"
        headline += ": {first}"
    error = next((line.fact.error for line in lines if line.error_class), None)
    step = phrase("{:next}", error) if error else _step(burst, model)
    return Wording(phrase(headline), phrase(basis), step)


def _step(period: Period, model: Model) -> Phrase:
    if model.has_log(period, KINE):
        return phrase("Check the database behind kine{at}: its disk, its size and its locks.")
    if model.has_log(period, ETCD):
        return phrase(
            "Check the CPU, memory, disk and network of etcd's machine{at}. Its log names no cause,"
            " but a frozen or starved etcd logs almost nothing."
        )
    return phrase(
        "Check etcd's log and disk latency{at}. These logs cannot say why storage was slow."
    )


def _late_heartbeats(series: Series[Observation]) -> Candidate:
    """etcd blames its disk for these, but a starved or paused process is as late."""
    wording = Wording(
        headline=phrase("etcd was held up{during}: {first}"),
        basis=phrase("The log states this, but not whether its disk or its CPU was at fault."),
        next_step=phrase("Check the disk latency and the CPU of etcd's machine{at}."),
    )
    candidate = Candidate("storage", wording, Layer.STORE, stated=True, is_vague=True)
    candidate.rest_on(series.items)
    late = count_of(line for line in series.items if line.fact.took_ns >= SECOND)
    if late < ENOUGH:
        candidate.doubt = phrase("too few heartbeats were a second late, and no leader was lost")
    return candidate.as_symptom(SKEW_NS)


CAUSE = Cause("storage", "slow storage", 120, _candidates, ("storage", "store"))
