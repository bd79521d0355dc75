"""Requests were slow or timed out together, or a server stayed unready, and nothing says why."""

from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.bursts import Burst, is_victim_during
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.clues import Sign, Wait, are_unrelated, count_of
from klog2otel.diagnosis.incidents.periods import Period, length_ns, lies_in, meet, runs_of, widened
from klog2otel.diagnosis.incidents.scene import ENOUGH, Scene
from klog2otel.records.facts import FactKind

_TIMEOUT_GAP_NS = 8 * SECOND
_PROBE_GAP_NS = 15 * SECOND  # the kubelet's probes come up to ten seconds apart
_LONG_UNREADY_NS = 30 * SECOND  # longer than a healthy start


def cases(scene: Scene) -> Iterator[Case]:
    for run in runs_of(filter(_is_unexplained, scene.waits()), 0):
        if count_of(run.items) < ENOUGH or not are_unrelated(run.items):
            continue
        waits = [wait for wait in scene.waits(run) if is_victim_during(wait, run)]
        burst = Burst(run.start_ns, run.end_ns, waits, [], [])
        case = Case("unknown", is_minor=burst.is_minor(scene))
        burst.give_to(case)
        yield case


def timeout_cases(cases: list[Case], scene: Scene) -> Iterator[Case]:
    """For the timeouts that none of `cases` explains. The others become their evidence."""
    timeouts = scene.signs(FactKind.TIMEOUT_OF_PATH)
    for run in runs_of((t for t in timeouts if not _is_told_by_request(t, scene)), _TIMEOUT_GAP_NS):
        if case := next((case for case in cases if _explains(case, run)), None):
            case.cite(run.items)
            case.cover(run)
            continue
        paths = {sign.fact.subject for sign in run.items}
        case = Case("unknown", shown_by=FactKind.TIMEOUT_OF_PATH)
        case.is_minor = len(paths) < min(scene.enough, 2) or count_of(run.items) < scene.enough
        case.rest_on(run.items)
        yield case


def unready_cases(scene: Scene) -> Iterator[Case]:
    """For the failed checks that are left when every other case has taken its own."""
    for run in runs_of(scene.signs(FactKind.NOT_READY), _PROBE_GAP_NS):
        case = Case("unknown", shown_by=FactKind.NOT_READY)
        case.is_minor = not scene.is_excerpt and length_ns(run) < _LONG_UNREADY_NS
        case.rest_on(run.items)
        case.rest_on(scene.signs(FactKind.HEADERLESS_STEP, during=widened(run)))
        yield case


def _explains(case: Case, timeouts: Period) -> bool:
    around = widened(case, _TIMEOUT_GAP_NS, 2 * _TIMEOUT_GAP_NS)
    is_near = meet(timeouts, widened(case)) and lies_in(timeouts, around)
    return is_near and case.stops_all_requests and not case.is_minor


def _is_unexplained(wait: Wait) -> bool:
    return wait.is_slow and wait.spent_on != "own size" and (wait.failed or not wait.is_list)


def _is_told_by_request(timeout: Sign, scene: Scene) -> bool:
    waits = scene.all_waits(widened(timeout, SECOND, SECOND))
    return any(wait.taken and wait.request.path == timeout.fact.subject for wait in waits)
