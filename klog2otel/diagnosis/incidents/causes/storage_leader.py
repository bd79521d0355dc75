"""etcd lost its leader or its quorum. A first election, and a handover in good order, are none."""

from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.bursts import bursts_of
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.clues import Sign, count_of
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Run,
    Window,
    length_ns,
    meet,
    runs_of,
    widened,
)
from klog2otel.diagnosis.incidents.scene import ENOUGH, Scene
from klog2otel.records.facts import FactKind

LOSSES = (FactKind.QUORUM_LOST, FactKind.LEADER_LOST)
LEADER_SIGNS = (*LOSSES, FactKind.LEADER_MISSED, FactKind.ELECTION_BEGUN)  # the most telling first
SIDE_EFFECTS = (
    FactKind.LEADER_ELECTED,
    FactKind.PEER_LOST,
    FactKind.LATE_HEARTBEAT,
    FactKind.SLOW_AGREEMENT,
)

_GAP_NS = 30 * SECOND  # a leader that was frozen learns of its loss only when it wakes
_ELECTION_NS = 10 * SECOND


def cases(scene: Scene) -> Iterator[Case]:
    leaderless = [*scene.signs(*LOSSES, FactKind.LEADER_MISSED), *_failed_elections(scene)]
    runs = list(runs_of(leaderless, _GAP_NS))
    bursts = bursts_of(scene) if runs else []
    all_refusals = list(runs_of(scene.signs(FactKind.STORE_UNREACHABLE), _GAP_NS))
    for run in runs:
        losses = [sign for sign in run.items if sign.kind in LOSSES]
        leader_id = losses[0].fact.subject if losses else ""
        leader = scene.members.get(leader_id)
        if _was_handed_over(run, scene) or _follows_slow_disk(run, leader, scene):
            continue
        refusals = [refused for refused in all_refusals if meet(refused, widened(run))]
        earliest_ns = run.start_ns - (_ELECTION_NS if losses else SKEW_NS)
        began_with_it = [refused for refused in refusals if refused.start_ns >= earliest_ns]
        if refusals != began_with_it and not losses:
            continue  # a datastore that comes back has no leader at first
        signs = sorted(run.items, key=lambda sign: LEADER_SIGNS.index(sign.kind))
        culprit = leader.server.name if leader and not leader.server.is_named_by_path else leader_id
        case = Case("storage_leader", culprit or None, stated=True, shown_by=signs[0].kind)
        case.rest_on(signs)
        if losses and (election := _election_after(losses[-1], scene)):
            case.cover(election)
        for refused in began_with_it:  # the member that led is gone, and its port is closed
            case.cover(refused)
            case.cite(refused.items)
        for burst in bursts:
            if burst.goes_with(case):
                burst.give_to(case)
        case.cite(scene.signs(*SIDE_EFFECTS, FactKind.SLOW_SYNC, during=widened(case)))
        case.is_minor = _is_minor(case, run, bool(losses), scene)
        yield case


def _failed_elections(scene: Scene) -> Iterator[Sign]:
    """One election is how every cluster begins. A member with no quorum calls one after another."""
    for run in runs_of(scene.signs(FactKind.ELECTION_BEGUN), _ELECTION_NS):
        if count_of(run.items) >= ENOUGH and length_ns(run) >= SKEW_NS:
            yield from run.items


def _was_handed_over(run: Run[Sign], scene: Scene) -> bool:
    handovers = scene.all_signs(FactKind.LEADER_HANDED_OVER, during=widened(run))
    return bool(handovers) and all(
        any(meet(sign, widened(handover)) for handover in handovers) for sign in run.items
    )


def _follows_slow_disk(run: Run[Sign], leader: Sign | None, scene: Scene) -> bool:
    """A leader that was frozen in a sync blames its disk too, but only after the election."""
    before = Window(run.start_ns - _ELECTION_NS, run.start_ns)
    return any(
        sync.first_logged_ns <= run.start_ns and (leader is None or sync.server == leader.server)
        for sync in scene.signs(FactKind.SLOW_SYNC, during=before)
    )


def _election_after(loss: Sign, scene: Scene) -> Sign | None:
    elections = scene.all_signs(FactKind.LEADER_ELECTED)
    return next((sign for sign in elections if sign.end_ns >= loss.start_ns - SKEW_NS), None)


def _is_minor(case: Case, run: Run[Sign], etcd_says_so: bool, scene: Scene) -> bool:
    if case.request_count >= scene.enough:
        return False
    if etcd_says_so:  # members lose their leader when the whole cluster is stopped
        return scene.etcd_was_stopped(widened(run, _ELECTION_NS))
    # Clients also see a handover, as a few errors at one instant.
    return not scene.is_excerpt and (count_of(run.items) < scene.enough or length_ns(run) < SECOND)
