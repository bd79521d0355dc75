"""A process died, and no other case explains it."""

from collections.abc import Hashable

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.lives import Ending
from klog2otel.diagnosis.incidents.periods import Window
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind
from klog2otel.records.provenance import API_SERVER, ETCD, UNKNOWN_COMPONENT

_RECENT_NS = 30 * SECOND


def case_of(ending: Ending, scene: Scene) -> Case:
    stated = ending.kind is not FactKind.VANISHED
    case = Case("crash", _process_name(ending), stated, ending.kind, own_deaths=1)
    case.rest_on(ending.signs[:1])
    case.cite(ending.signs[1:])
    case.cover(ending if stated else _time_away(ending, scene))
    case.add_ending(ending)
    case.stops_all_requests = ending.server.component in (API_SERVER, ETCD)
    if ending.server.component == API_SERVER:
        if ending.restart and not ending.restart.is_stuck and not stated:
            case.cover(ending.restart)
        cut_off = (wait for wait in scene.waits(case) if wait.is_incomplete)
        case.hold(wait for wait in cut_off if wait.server == ending.server)
    return case


def is_of(case: Case, program: Hashable) -> bool:
    return case.cause == "crash" and case.endings[0].program == program


def _process_name(ending: Ending) -> str | None:
    fact, component = ending.signs[0].fact, ending.server.component
    origin = fact.writer.origin
    if fact.kind is FactKind.EXITED:
        return fact.subject
    program = origin.unit or (origin.container if component == UNKNOWN_COMPONENT else component)
    return origin.pod or program


def _time_away(ending: Ending, scene: Scene) -> Window:
    """A quiet server's last line may be much older than its death. Its clients notice at once."""
    refused = scene.all_signs(FactKind.RENEWAL_FAILED, during=ending)
    if refused and ending.server.component == API_SERVER:
        return Window(refused[0].start_ns, ending.end_ns)
    is_recent = ending.end_ns - ending.start_ns <= _RECENT_NS
    return Window(ending.start_ns if is_recent else ending.end_ns, ending.end_ns)
