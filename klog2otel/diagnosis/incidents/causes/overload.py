"""Requests queued or got 429. The culprit is the client that held the server longest.

The client that is refused most is often a bystander that shares the culprit's queue.
"""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.bursts import store_signs
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.clues import Sign, Wait, count_of
from klog2otel.diagnosis.incidents.periods import (
    Period,
    Run,
    Timeline,
    length_ns,
    lies_in,
    meet,
    runs_of,
    widened,
)
from klog2otel.diagnosis.incidents.scene import ENOUGH, Scene
from klog2otel.records.facts import FactKind

_GAP_NS = 10 * SECOND
_STORAGE_GAP_NS = 5 * SECOND
_BACKLOG_NS = 15 * SECOND  # queues take this long to drain once storage is back
_LEAST_REQUESTS = 5
_CULPRIT_SHARE = 0.4


def cases(scene: Scene) -> Iterator[Case]:
    held_back: list[Sign | Wait] = [*scene.signs(FactKind.THROTTLED)]
    held_back += [wait for wait in scene.waits() if _was_held_back(wait)]
    if not held_back:
        return
    slow_storage = Timeline(_times_of_slow_storage(scene))
    for run in runs_of(held_back, _GAP_NS):
        storage = slow_storage.during(widened(run))
        # Requests that wait for storage keep their seats, so queues are then a consequence.
        if not any(lies_in(run, widened(time, after_ns=_BACKLOG_NS)) for time in storage):
            yield _case(run, storage, scene)


def _case(run: Run[Sign | Wait], storage: list[Period], scene: Scene) -> Case:
    refusals = [clue for clue in run.items if isinstance(clue, Sign)]
    case = Case("overload", stated=True, shown_by=FactKind.THROTTLED if refusals else None)
    case.needs_count = 1 if scene.is_excerpt and refusals else _LEAST_REQUESTS
    case.rest_on(refusals)
    case.cover(run)
    held_ns = _time_held_by_client(run, scene)
    if held_ns.total():
        [(client, greatest_ns)] = held_ns.most_common(1)
        if client and greatest_ns >= _CULPRIT_SHARE * held_ns.total():
            case.culprit, case.culprit_share = client, greatest_ns / held_ns.total()
    if count_of(run.items) < case.needs_count:  # too little to explain other requests
        case.hold(clue for clue in run.items if isinstance(clue, Wait))
        return case
    flood = (w for w in scene.waits(widened(run, _GAP_NS)) if w.request.client == case.culprit)
    for stretch in runs_of(flood, 0):
        if case.culprit and meet(stretch, run):
            case.cover(stretch)
    case.hold(
        wait
        for wait in scene.waits(case)
        if _was_held_back(wait)
        or wait.request.client == case.culprit
        or (wait.spent_on == "unknown" and not any(meet(wait, time) for time in storage))
    )
    return case


def _was_held_back(wait: Wait) -> bool:
    return wait.was_throttled or wait.spent_on == "queue"


def _time_held_by_client(period: Period, scene: Scene) -> Counter[str]:
    """A request holds nothing while it queues, and one that was refused never held anything."""
    held_ns: Counter[str] = Counter()
    for work in scene.work.during(period):
        held_ns.update(work.quick_ns_of)
    for wait in scene.all_waits(period):
        if wait.is_slow and not wait.was_throttled:
            held_ns[wait.request.client or ""] += wait.count * (length_ns(wait) - wait.queued_ns)
    return held_ns


def _times_of_slow_storage(scene: Scene) -> Iterator[Period]:
    yield from scene.stalls
    clues: list[Sign | Wait] = [*store_signs(scene), *scene.signs(FactKind.SLOW_SYNC)]
    for wait in scene.waits():
        timed_out = wait.is_slow and wait.failed and not _was_held_back(wait)
        if not wait.is_list and (timed_out or wait.spent_on == "storage"):
            clues.append(wait)
    yield from (run for run in runs_of(clues, _STORAGE_GAP_NS) if count_of(run.items) >= ENOUGH)
