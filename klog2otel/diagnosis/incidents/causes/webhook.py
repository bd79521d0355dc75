"""A webhook failed, as a line or a request's error says, or requests spent their time in it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.clues import Sign, Wait
from klog2otel.diagnosis.incidents.periods import length_ns, runs_of, widened
from klog2otel.diagnosis.incidents.scene import Scene
from klog2otel.records.facts import FactKind
from klog2otel.records.operations import SLOW_NS

# The first of these that a case has says best how the webhook failed.
_FAILURES = (
    FactKind.WEBHOOK_FAILED_CLOSED,
    FactKind.WEBHOOK_FAILED_OPEN,
    FactKind.CONVERSION_FAILED,
    FactKind.WEBHOOK_REPORTED,
)
_GAP_NS = 20 * SECOND
_SAME_CALL_NS = 100 * MS


@dataclass(slots=True)
class _Call:
    """A request's slow or failed call."""

    wait: Wait
    start_ns: int
    end_ns: int


def cases(scene: Scene) -> Iterator[Case]:
    clues_of: dict[str | None, list[Sign | _Call]] = defaultdict(list)
    for sign in scene.signs(*_FAILURES):
        clues_of[sign.fact.subject].append(sign)
    for wait in scene.waits():
        for name, call in _calls_of(wait, scene).items():
            clues_of[name].append(call)
    for name, clues in clues_of.items():
        for run in runs_of(clues, _GAP_NS):
            signs = [clue for clue in run.items if isinstance(clue, Sign)]
            yield _case(name, signs, [c for c in run.items if isinstance(c, _Call)], scene)


def _case(name: str | None, signs: list[Sign], calls: list[_Call], scene: Scene) -> Case:
    signs.sort(key=lambda sign: _FAILURES.index(sign.kind))
    case = Case("webhook", name, stated=True, shown_by=signs[0].kind if signs else None)
    case.needs_count = scene.enough if signs else max(scene.enough, 2)
    case.stops_all_requests = any(call.wait.request.election_lock for call in calls)
    case.rest_on(signs)
    case.hold(call.wait for call in calls)
    for call in calls:
        case.cover(call)
    lengths = [*map(length_ns, calls), *(sign.fact.took_ns for sign in signs)]
    case.longest_call_ns = max(lengths)
    for sign in signs:  # a client whose patience is shorter than the webhook's leaves first
        timeouts = scene.signs(FactKind.TIMEOUT_OF_PATH, during=widened(sign, 0, SECOND))
        case.cite(timeout for timeout in timeouts if timeout.fact.method != "GET")
    return case


def _calls_of(wait: Wait, scene: Scene) -> dict[str | None, _Call]:
    """By the webhook's name, which is None if no log tells it."""
    calls: dict[str | None, _Call] = {}
    for name, ms in wait.by_webhook:
        if ms * MS >= SLOW_NS:
            calls[name] = _Call(wait, wait.start_ns, wait.start_ns + ms * MS)
    failed = _failed_call(wait, scene)
    if failed:
        name, took_ns = failed
        calls[name] = _Call(wait, max(wait.end_ns - took_ns, wait.start_ns), wait.end_ns)
    elif not calls and wait.spent_on == "webhook" and wait.is_slow:
        calls[None] = _Call(wait, wait.start_ns, wait.end_ns)
    return calls


def _failed_call(wait: Wait, scene: Scene) -> tuple[str, int] | None:
    """The webhook that failed in a request, and how long the request waited for it."""
    if wait.blame and wait.blame.kind in _FAILURES:
        return wait.blame.subject, wait.blame.took_ns
    if wait.is_read or wait.spent_on not in ("webhook", "unknown"):
        return None
    # A request survives a call that fails open, so only the times link the two.
    for sign in scene.all_signs(FactKind.WEBHOOK_FAILED_OPEN, during=wait):
        took_ns = sign.fact.took_ns
        began_with_it = sign.start_ns - _SAME_CALL_NS <= wait.start_ns <= sign.end_ns - took_ns
        ended_with_it = sign.first_logged_ns <= wait.end_ns <= sign.end_ns + _SAME_CALL_NS
        if took_ns and sign.server == wait.server and began_with_it and ended_with_it:
            return sign.fact.subject, took_ns
    return None
