"""etcd reports slow syncs. They explain the waits of that time, if they fill enough of it."""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.bursts import STORE_SIGNS, Burst, bursts_of
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.causes.storage_leader import LEADER_SIGNS, LOSSES, SIDE_EFFECTS
from klog2otel.diagnosis.incidents.clues import Sign, count_of
from klog2otel.diagnosis.incidents.periods import (
    Run,
    length_ns,
    overlap_ns,
    runs_of,
    widened,
)
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind
from klog2otel.records.provenance import Server

_GAP_NS = 10 * SECOND
_SHARE_OF_BURST = 0.25  # etcd logs only the syncs that take over a second
_PROBE_TIMEOUT_NS = 2 * SECOND


def cases(scene: Scene) -> Iterator[Case]:
    runs = list(runs_of(scene.signs(FactKind.SLOW_SYNC), _GAP_NS))
    bursts = bursts_of(scene) if runs else []
    for run in runs:
        near = [b for b in bursts if b.goes_with(run)]
        explained = [burst for burst in near if _explains(run, burst)]
        if near and count_of(run.items) == 1 and (not explained or _was_frozen(run, scene)):
            continue
        server = _slowest_server(run)
        own = [sync for sync in run.items if sync.server == server]
        # A file's name tells nothing new, unless there are several members to tell apart.
        culprit = None if server.is_named_by_path and len(scene.members) < 2 else server.name
        case = Case("storage_disk", culprit, stated=True, shown_by=FactKind.SLOW_SYNC)
        case.rest_on(own)
        case.rest_on(sync for sync in run.items if not sync.taken)
        for burst in explained:
            burst.give_to(case)
        elections = scene.signs(*LEADER_SIGNS, during=widened(case, after_ns=_GAP_NS))
        case.cite([*elections, *scene.signs(*SIDE_EFFECTS, during=widened(case))])
        cost_leader = case.cites(*LOSSES)
        if not cost_leader and all(b.is_minor(scene) or not b.waits for b in explained):
            case.needs_count = scene.enough
        yield case


def _slowest_server(run: Run[Sign]) -> Server:
    took_ns: Counter[Server] = Counter()
    for sync in run.items:
        took_ns[sync.server] += sync.count * sync.fact.took_ns
    return took_ns.most_common(1)[0][0]


def _explains(run: Run[Sign], burst: Burst) -> bool:
    near = widened(burst)
    syncing_ns = sum(max(overlap_ns(sync, near), 0) for sync in run.items)
    return syncing_ns >= _SHARE_OF_BURST * length_ns(burst)


def _was_frozen(run: Run[Sign], scene: Scene) -> bool:
    """A member that waits for its disk still logs the calls that give up. A frozen one cannot."""
    inside = widened(run, -SECOND, -SECOND)
    if length_ns(inside) < _PROBE_TIMEOUT_NS:
        return False
    server = run.items[0].server
    signs = scene.all_signs(*STORE_SIGNS, FactKind.SLOW_AGREEMENT, during=inside)
    if any(s.server == server and s.first_logged_ns < inside.end_ns for s in signs):
        return False
    if any(sign.first_logged_ns < inside.end_ns for sign in signs):
        return True  # the API server's calls gave up, and only its side says so
    reads = (wait for wait in scene.all_waits(inside) if wait.is_read and wait.failed)
    return any(wait.end_ns < inside.end_ns for wait in reads)
