"""What the cases of a scene led to. A lost lease or a death that none explains opens its own."""

from collections.abc import Hashable, Iterable

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.causes import crash, unknown
from klog2otel.diagnosis.incidents.clues import Sign
from klog2otel.diagnosis.incidents.lives import EXIT_NS, Ending, program_of
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Period, Window, meet, overlap_ns, widened
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Consequence, ConsequenceKind
from klog2otel.records.provenance import API_SERVER, ETCD

_RENEWAL_NS = 10 * SECOND  # a leader tries this long, unless its program sets another time
_LONGEST_RENEWAL_NS = 110 * SECOND  # OpenShift's operators try for 107 s
_AFTERMATH_NS = 10 * SECOND
_LEAST_OVERLAP_NS = 4 * SECOND
_TIMEOUTS = (FactKind.TIMEOUT_OF_PATH, FactKind.RENEWAL_FAILED)
_MEMBER_GONE = (FactKind.STORE_UNREACHABLE, FactKind.PEER_LOST, FactKind.LEADER_LOST)


def with_consequences(cases: list[Case], earlier: list[Case], scene: Scene) -> list[Case]:
    """The scene's cases that matter. `earlier` are those of past scenes that are still open."""
    cases = [*cases, *unknown.timeout_cases(cases, scene)]
    # A server's death may cost a leader its lease, and a lost lease makes its holder exit.
    losses = _lost_leases(scene)
    exits = {ending: loss for ending in scene.endings if (loss := _loss_before(ending, losses))}
    for ending in sorted(scene.endings, key=_order_of_blame):
        if ending not in exits:
            cases += _explain_ending(ending, [*cases, *earlier], scene)
    case_of_loss = {loss: _explain_loss(loss, cases, scene) for loss in losses}
    for ending, loss in exits.items():
        _add_ending(case_of_loss[loss], ending)
    cases = [case for case in cases if not case.is_minor]
    for case in cases:
        if case.stops_all_requests:
            _add_symptoms(case, scene)
    for case in unknown.unready_cases(scene):
        if not case.is_minor:
            _add_symptoms(case, scene)
            cases.append(case)
    return cases


def _lost_leases(scene: Scene) -> list[Sign]:
    losses = scene.signs(FactKind.LEASE_LOST)
    for ending in scene.endings:  # a paste or a filter may have kept only the last line
        if ending.kind is FactKind.QUIT_AS_LEADER and not _loss_before(ending, losses):
            losses.append(ending.signs[0])
    return losses


def _loss_before(ending: Ending, losses: list[Sign]) -> Sign | None:
    if ending.is_orderly:
        return None
    window = Window(min(ending.start_ns, ending.end_ns - EXIT_NS), ending.end_ns + SECOND)
    own = (loss for loss in reversed(losses) if _program(loss) == ending.program)
    return next((loss for loss in own if meet(loss, window)), None)


def _program(sign: Sign) -> Hashable:
    return program_of(sign.fact.writer, sign.server)


def _order_of_blame(ending: Ending) -> tuple[int, int]:
    """etcd's death may explain the API server's, and that may explain the others'."""
    return {ETCD: 0, API_SERVER: 1}.get(ending.server.component, 2), ending.start_ns


def _explain_ending(ending: Ending, cases: list[Case], scene: Scene) -> list[Case]:
    """The crash that it is, if no case explains it."""
    if ending.kind is FactKind.FATAL:  # its error is its own
        return [crash.case_of(ending, scene)]
    window = widened(ending, _AFTERMATH_NS)
    others = [case for case in cases if not crash.is_of(case, ending.program)]
    if ending.server.component == ETCD:
        others = [case for case in others if case.cites(*_MEMBER_GONE)]
    elif ending.kind is not FactKind.GAVE_UP:  # killed, which the kubelet does when probes fail
        others = [case for case in others if case.failed_count or case.cites(*_TIMEOUTS)]
    if case := _likeliest(others, window):
        if not ending.is_orderly or (case.is_serious and case.failed_count):
            _add_ending(case, ending)
        return []
    return [] if ending.is_orderly else [crash.case_of(ending, scene)]


def _explain_loss(loss: Sign, cases: list[Case], scene: Scene) -> Case:
    before = Window(loss.end_ns - _LONGEST_RENEWAL_NS, loss.end_ns + SECOND)
    failures = scene.signs(FactKind.RENEWAL_FAILED, during=before)
    failures = [sign for sign in failures if _program(sign) == _program(loss)]
    case = _likeliest(cases, Window(loss.end_ns - _RENEWAL_NS, loss.end_ns + SKEW_NS))
    if case is None:
        case = Case("unknown", shown_by=FactKind.LEASE_LOST)
        case.rest_on([loss])
        case.rest_on(failures)
        cases.append(case)
    else:
        case.cite([*failures, loss])
        case.cover(loss)
    case.is_minor, case.needs_count = False, 0
    fact = loss.fact
    lost = Consequence("lease_lost", fact.subject, fact.writer, fact.quote)
    case.add_consequence(("lease_lost", fact.subject, fact.time_ns), lost)
    return case


def _likeliest(cases: Iterable[Case], window: Period) -> Case | None:
    """A stray line or a blip explains nothing, unless it fills a good part of the window."""
    fitting = (
        case
        for case in cases
        if case.stops_all_requests
        and overlap_ns(case, window) >= (0 if case.is_serious else _LEAST_OVERLAP_NS)
    )
    return max(
        fitting,
        key=lambda case: (
            case.is_serious,
            case.cause != "unknown",
            case.request_count > 0,
            overlap_ns(case, window),
        ),
        default=None,
    )


def _add_ending(case: Case, ending: Ending) -> None:
    case.add_ending(ending)
    if not ending.is_orderly:
        case.cite(ending.signs)
        case.is_minor, case.needs_count = False, 0
        if ending.kind is not FactKind.VANISHED:
            case.cover(ending)


def _add_symptoms(case: Case, scene: Scene) -> None:
    # In a paste, the few lines before the one with the cause were chosen to go with it.
    window = widened(case, _AFTERMATH_NS if scene.is_excerpt else SKEW_NS, _AFTERMATH_NS)
    symptoms: dict[FactKind, ConsequenceKind] = {
        FactKind.NOT_READY: "not_ready",
        FactKind.THROTTLED: "throttled",
    }
    for sign in scene.all_signs(*symptoms, during=window):
        sign.taken, kind = True, symptoms[sign.kind]
        symptom = Consequence(kind, sign.server.name, sign.fact.writer, sign.fact.quote)
        case.add_consequence((kind, sign.server), symptom)
    case.hold(wait for wait in scene.waits(window) if wait.was_throttled)
