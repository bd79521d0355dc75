"""Unrelated requests waited on storage, and nothing says why."""

from collections.abc import Iterator

from klog2otel.diagnosis.incidents.bursts import bursts_of
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.causes.storage_leader import SIDE_EFFECTS
from klog2otel.diagnosis.incidents.periods import widened
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind


def cases(scene: Scene) -> Iterator[Case]:
    for burst in bursts_of(scene):
        if not burst.shows_storage:
            continue
        case = Case("storage", stated=bool(burst.signs), is_minor=burst.is_minor(scene))
        if burst.signs:
            case.shown_by = max(burst.signs, key=lambda sign: sign.fact.took_ns).kind
            case.rest_on(burst.signs)
            burst.signs = []
        burst.give_to(case)
        case.cite(scene.signs(FactKind.SLOW_SYNC, *SIDE_EFFECTS, during=widened(case)))
        yield case
