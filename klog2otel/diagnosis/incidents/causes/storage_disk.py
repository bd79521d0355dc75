"""etcd reports slow syncs. They explain the waits of that time, if they fill enough of it."""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import AFTERMATH_NS, STATED, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, count_of
from klog2otel.diagnosis.incidents.periods import (
    Series,
    length_ns,
    overlap_ns,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import (
    LEADER_LINES,
    LOSSES,
    SIDE_EFFECTS,
    STORE_LINES,
    Burst,
    Bursts,
)
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Wording, phrase
from klog2otel.records.provenance import Server

_SHARE_OF_BURST = 0.25  # etcd logs only the syncs that take over a second
_PROBE_TIMEOUT_NS = 2 * SECOND
_GRAVE_NS = 5 * SECOND  # a leader gives up a renewal after that


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    bursts = Bursts(evidence)
    for series in series_of(evidence.lines(FactKind.SLOW_SYNC), AFTERMATH_NS):
        near = bursts.going_with(series)
        cost_leader = evidence.lines(*LOSSES, during=widened(series, after_ns=AFTERMATH_NS))
        explained = [burst for burst in near if cost_leader or _explains(series, burst)]
        if (
            near
            and count_of(series.items) == 1
            and not cost_leader
            and (not explained or _was_frozen(series, evidence))
        ):
            continue
        server = _slowest_server(series)
        # A file's name tells nothing new, unless there are several members to tell apart.
        is_nameless = server.is_named_by_path and len(evidence.model.members) < 2
        culprit = None if is_nameless else server.name
        candidate = Candidate(
            "storage_disk", _wording(culprit), Layer.STORE_FAULT, culprit=culprit, stated=True
        )
        candidate.rest_on(sync for sync in series.items if sync.server == server)
        candidate.rest_on(sync for sync in series.items if not sync.taken)
        is_felt = any(burst.doubt(evidence) is None for burst in explained)
        for burst in explained:
            burst.give_to(candidate)
        candidate.cite(
            evidence.lines(*LEADER_LINES, during=widened(candidate, after_ns=AFTERMATH_NS))
        )
        candidate.cite(evidence.lines(*SIDE_EFFECTS, during=widened(candidate)))
        is_grave = any(sync.fact.took_ns >= _GRAVE_NS for sync in series.items)
        if not (is_felt or is_grave or cost_leader) and count_of(series.items) < ENOUGH:
            candidate.doubt = phrase("one or two slow syncs held up too few requests")
        yield candidate


def _wording(member: str | None) -> Wording:
    where = phrase(" on {}", member) if member else phrase("")
    return Wording(
        headline=phrase("etcd's disk was slow{}{during}: {first}", where),
        basis=STATED,
        next_step=phrase(
            "Check the latency of etcd's disk{}{at}, and what else wrote to it.", where
        ),
    )


def _slowest_server(series: Series[Observation]) -> Server:
    took_ns: Counter[Server] = Counter()
    for sync in series.items:
        took_ns[sync.server] += sync.count * sync.fact.took_ns
    return took_ns.most_common(1)[0][0]


def _explains(series: Series[Observation], burst: Burst) -> bool:
    near = widened(burst)
    syncing_ns = sum(max(overlap_ns(sync, near), 0) for sync in series.items)
    return syncing_ns >= _SHARE_OF_BURST * length_ns(burst)


def _was_frozen(series: Series[Observation], evidence: Evidence) -> bool:
    """A member that waits for its disk still logs the calls that give up. A frozen one cannot."""
    inside = widened(series, -SECOND, -SECOND)
    if length_ns(inside) < _PROBE_TIMEOUT_NS:
        return False
    server = series.items[0].server
    lines = evidence.all_lines(*STORE_LINES, FactKind.SLOW_AGREEMENT, during=inside)
    if any(line.server == server and line.first_logged_ns < inside.end_ns for line in lines):
        return False
    if any(line.first_logged_ns < inside.end_ns for line in lines):
        return True  # the API server's calls gave up, and only its side says so
    reads = (wait for wait in evidence.all_waits(inside) if wait.is_read and wait.failed)
    return any(wait.end_ns < inside.end_ns for wait in reads)


CAUSE = Cause(
    "storage_disk", "slow etcd disk", 90, _candidates, ("etcd disk", "disk"), refines="storage"
)
