"""Bursts: times in which requests waited on something that all of them need, such as storage."""

from bisect import bisect_right
from dataclasses import dataclass

from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.clues import Sign, Wait, are_unrelated, count_of
from klog2otel.diagnosis.incidents.lives import SETTLING_NS
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Period,
    Window,
    length_ns,
    meet,
    overlap_ns,
    runs_of,
    widened,
)
from klog2otel.diagnosis.incidents.scene import ENOUGH, Scene
from klog2otel.records.facts import FactKind
from klog2otel.records.operations import SLOW_NS, Role

_GAP_NS = 2 * SECOND
_ERROR_GAP_NS = 8 * SECOND  # an error is logged when a call gives up, seconds after it began
_BLIP_NS = SECOND
_LONG_NS = 3 * SECOND
_MANY = 20  # requests that are a pattern even if none of them took a second
_RELEASE_NS = 250 * MS
STORE_SIGNS = (FactKind.SLOW_STORE_OPERATION, FactKind.STORE_CALL_FAILED)
_MAY_BLAME_STORE = (FactKind.TIMEOUT_OF_UNNAMED, FactKind.NOT_READY)
_STORAGE_STEPS = (Role.STORAGE_CALL, Role.STORAGE_RELOAD, Role.IMPLIED_READ)


@dataclass(slots=True)
class Burst:
    start_ns: int
    end_ns: int
    waits: list[Wait]
    signs: list[Sign]  # each says that the datastore was slow
    stalls: list[Window]

    @property
    def is_taken(self) -> bool:
        return any(wait.taken for wait in self.waits) or any(sign.taken for sign in self.signs)

    @property
    def shows_storage(self) -> bool:
        """Whether a log times the datastore or blames it, or the requests ended together."""
        timed = [wait for wait in self.waits if wait.spent_on == "storage" and not wait.is_list]
        told = count_of(timed) + count_of(self.signs)
        # One timed request says little about the others.
        is_told = told > 1 or not self.waits
        return is_told or bool(self.stalls) or _were_released_together(self.waits)

    def is_minor(self, scene: Scene) -> bool:
        """Every cluster has moments like this now and then."""
        failed = count_of(wait for wait in self.waits if wait.failed)
        failed += count_of(sign for sign in self.signs if not sign.fact.took_ns)
        if failed >= scene.enough:
            return False
        # A component that comes up always loads the others for a moment.
        is_settling = any(meet(self, widened(start, 0, SETTLING_NS)) for start in scene.starts)
        if is_settling and length_ns(self) < _LONG_NS:
            return True
        longest_sign_ns = max((sign.fact.took_ns for sign in self.signs), default=0)
        if longest_sign_ns >= _BLIP_NS and count_of(self.signs) >= scene.enough:
            return False
        if not (self.stalls or are_unrelated(self.waits)):
            return True
        held: list[Period] = [*self.stalls, *(wait for wait in self.waits if not wait.is_list)]
        return count_of(self.waits) < _waits_needed(max(map(length_ns, held), default=0), scene)

    def goes_with(self, period: Period) -> bool:
        """Where no request shows when they began, its errors may have come well after it."""
        after_ns = SKEW_NS if self.waits else _ERROR_GAP_NS
        return meet(self, widened(period, after_ns=after_ns)) and not self.is_taken

    def give_to(self, case: Case) -> None:
        case.cover(self)
        case.cite(self.signs)
        case.hold(wait for wait in self.waits if not wait.taken)
        for sign in self.signs:
            case.first_logged_ns = min(case.first_logged_ns, sign.first_logged_ns)


def bursts_of(scene: Scene) -> list[Burst]:
    """The bursts among the clues that no case has taken."""
    signs = store_signs(scene)
    errors = runs_of((sign for sign in signs if not sign.fact.took_ns), _ERROR_GAP_NS)
    waits = [wait for wait in scene.waits() if _suggests_storage(wait)]
    periods: list[Period] = [*waits, *signs, *errors, *scene.stalls]
    bursts = []
    for run in runs_of(periods, _GAP_NS):
        within = widened(run, SECOND // 2, SECOND // 2)
        members = [w for w in scene.waits(within) if is_victim_during(w, within)]
        burst = Burst(
            min([run.start_ns, *(wait.start_ns for wait in members)]),
            max([run.end_ns, *(wait.end_ns for wait in members)]),
            members,
            [item for item in run.items if isinstance(item, Sign)],
            [item for item in run.items if isinstance(item, Window)],
        )
        if burst.waits or burst.signs:
            bursts.append(burst)
    return bursts


def store_signs(scene: Scene) -> list[Sign]:
    blaming = (sign for sign in scene.signs(*_MAY_BLAME_STORE) if sign.fact.blames_store)
    steps = scene.signs(FactKind.HEADERLESS_STEP)
    slow = (s for s in steps if s.fact.role in _STORAGE_STEPS and s.fact.took_ns >= SLOW_NS)
    return [*scene.signs(*STORE_SIGNS), *blaming, *slow]


def is_victim_during(wait: Wait, period: Period) -> bool:
    """Whether most of a request lay in the period, and it was not slow by its own size."""
    return wait.spent_on != "own size" and 2 * overlap_ns(wait, period) >= length_ns(wait)


def _waits_needed(longest_ns: int, scene: Scene) -> int:
    if longest_ns < _BLIP_NS:
        return _MANY
    return 2 if longest_ns >= _LONG_NS or scene.is_excerpt else ENOUGH


def _suggests_storage(wait: Wait) -> bool:
    """Where nothing times a request, only those that no webhook sees point to storage."""
    if not wait.is_slow or wait.was_throttled or (wait.is_list and not wait.failed):
        return False
    if wait.spent_on != "unknown":
        return wait.spent_on == "storage"
    if wait.has_latencies:  # they rule out webhooks, but leave out the time of writes
        return not wait.is_read or wait.failed
    return wait.is_read or wait.request.resource == "leases"


def _were_released_together(waits: list[Wait]) -> bool:
    """Requests that arrive one by one and end at once have waited for one thing."""
    answered = (wait for wait in waits if wait.is_slow and not wait.failed)
    ended = sorted(answered, key=lambda wait: wait.end_ns)
    first = 0
    while first < len(ended):
        after = bisect_right(ended, ended[first].end_ns + _RELEASE_NS, key=lambda w: w.end_ns)
        group, first = ended[first:after], after
        starts = [wait.start_ns for wait in group]
        arrived_apart = max(starts) - min(starts) > 2 * _RELEASE_NS
        if count_of(group) >= ENOUGH and arrived_apart and are_unrelated(group):
            return True
    return False
