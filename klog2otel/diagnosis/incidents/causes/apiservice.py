"""An aggregated API did not answer the API server's checks, or the requests passed on to it."""

from collections import defaultdict
from collections.abc import Iterator

from klog2otel.common.times import MINUTE, SECOND
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.periods import Window, runs_of, widened
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind

_CHECK_PERIOD_NS = 30 * SECOND  # so the first line may come this long after the first victim
_RESTART_NS = 10 * SECOND  # an aggregated API is away this long whenever its pod is replaced


def cases(scene: Scene) -> Iterator[Case]:
    signs_of = defaultdict(list)
    for sign in scene.signs(FactKind.APISERVICE_FAILED, FactKind.APISERVICE_SUSPECTED):
        signs_of[sign.fact.subject].append(sign)
    for name, signs in signs_of.items():
        version, _, group = name.partition(".")
        path = f"/apis/{group}/{version}"
        for run in runs_of(signs, MINUTE):
            failures = [sign for sign in run.items if sign.kind is FactKind.APISERVICE_FAILED]
            case = Case("apiservice", name, bool(failures), (failures or run.items)[0].kind)
            case.stops_all_requests = False
            case.needs_count = scene.enough
            case.needs_ns = 0 if scene.is_excerpt else _RESTART_NS
            case.rest_on(failures)
            case.rest_on(sign for sign in run.items if not sign.taken)
            _take_victims(case, path, widened(run, _CHECK_PERIOD_NS), scene)
            yield case


def _take_victims(case: Case, path: str, window: Window, scene: Scene) -> None:
    waits = [wait for wait in scene.waits(window) if wait.request.path.startswith(path)]
    case.hold(waits)
    for wait in waits:
        case.cover(wait)
    timeouts = scene.signs(FactKind.TIMEOUT_OF_PATH, during=window)
    case.rest_on(sign for sign in timeouts if sign.fact.subject.startswith(path))
