"""Follows one process's lines from its first until it is ready, or dies."""

from collections import Counter
from dataclasses import dataclass, field

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import SECOND
from klog2otel.diagnosis.events import event_of, message_of
from klog2otel.diagnosis.observed import Observed
from klog2otel.model import Event
from klog2otel.readers.blocks.records import Entry

# The lines that a process may begin with, in the order in which it prints them.
_OPENINGS = {"preamble": 0, "flag": 1, "etcd_flag": 1, "external_host": 2, "version": 3}
# Other components print flags and a version too. Only kube-apiserver prints these.
_PROOFS = ("etcd_flag", "external_host", "admission", "reconciler")
_OPENING_GAP = 5 * SECOND
_MAX_UNPROVEN_LINES = 2000
# The ready line also comes later in a server's life. It counts this soon after the last milestone.
_READY_AFTER_FIRST_BOOT = 120 * SECOND
_READY_AFTER_RESTART = 5 * SECOND
_MAX_EVENTS = 200
_MAX_EVENTS_ALIKE = 10
_MAX_WAITS = 500

Marked = tuple[Entry, int, str | None, str]  # a line, its time, its milestone and subject


@dataclass(slots=True)
class Wait:
    name: str
    start_ns: int
    end_ns: int | None = None


@dataclass(eq=False)
class Startup:
    first: Entry
    start_ns: int
    last_ns: int
    version: str | None = None
    marks: dict[str, int] = field(default_factory=dict)
    waits: list[Wait] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    unshown_events: int = 0
    requests: list[Observed] = field(default_factory=list)
    death: str | None = None  # the line that the process died with
    interruption: str | None = None  # it was stopped, or began again
    over: bool = False  # no further line can change it
    _alike: Counter[str] = field(default_factory=Counter)

    def continues_with(self, line: Marked) -> bool:
        """Whether an opening line is this start's own, and not another's."""
        entry, time, milestone, _ = line
        if self.over or "reconciler" in self.marks or milestone is None:
            return False
        if time == self.marks.get(milestone):  # the same line twice
            return True
        if milestone == "preamble":
            return time - self.last_ns < _OPENING_GAP and entry.message != self.first.message
        reached = max(_OPENINGS.get(mark, 0) for mark in self.marks)
        if _OPENINGS[milestone] == reached == 1:
            return entry.message != self.first.message and time - self.last_ns < _OPENING_GAP
        return _OPENINGS[milestone] > reached

    def take(self, line: Marked) -> None:
        entry, time, milestone, subject = line
        marks = self.marks
        if self.over or self._ready_is_overdue(time):
            self.over = True
            return
        self.last_ns = max(self.last_ns, time)
        if entry.severity != "I":
            self._note(entry, time)
        if milestone == "wait":
            known = any(wait.name == subject and wait.start_ns == time for wait in self.waits[-3:])
            if "priority_classes" not in marks and len(self.waits) < _MAX_WAITS and not known:
                self.waits.append(Wait(subject, time))
        elif milestone == "synced":
            if wait := next((w for w in self.waits if w.name == subject and not w.end_ns), None):
                wait.end_ns = max(time, wait.start_ns)
        elif milestone == "api_added":
            if "serving" not in marks:  # later ones are custom resources
                marks[milestone] = time
        elif milestone == "died":
            if "priority_classes" not in marks or "PostStartHook" in entry.message:
                self.death = message_of(entry)
            self.over = True
        elif milestone == "stopped":
            self.interruption, self.over = "the process was stopped", True
        elif milestone and (milestone != "ready" or "serving" in marks):
            marks.setdefault(milestone, time)
            self.over = milestone == "ready"
            if milestone == "version":
                self.version = self.version or subject

    def add_request(self, block: Observed) -> None:
        if block.root.end_ns > self.start_ns and len(self.requests) < MAX_HELD:
            self.requests.append(block)

    def _ready_is_overdue(self, time: int) -> bool:
        patience = _READY_AFTER_FIRST_BOOT if "first_boot" in self.marks else _READY_AFTER_RESTART
        return time - self.marks.get("priority_classes", time) > patience

    def _note(self, entry: Entry, time: int) -> None:
        """One noisy source must not crowd out the line that explains the trouble."""
        room = _MAX_EVENTS if self._alike[entry.caller] < _MAX_EVENTS_ALIKE else _MAX_EVENTS // 2
        if entry.severity == "F" or len(self.events) < room:
            self._alike[entry.caller] += 1
            self.events.append(event_of(entry, time))
        else:
            self.unshown_events += 1


class StartupFinder:
    """An opening line is kept aside, with what follows it, until a line proves a new start."""

    def __init__(self) -> None:
        self.current: Startup | None = None
        self.unproven: list[Marked] = []

    def take(self, line: Marked) -> Startup | None:
        """Returns the startup that this line proves, which then is the current one."""
        _, time, milestone, _ = line
        unproven = self.unproven
        opens = milestone in _OPENINGS
        if unproven and (
            len(unproven) > _MAX_UNPROVEN_LINES
            or (opens and abs(time - unproven[0][1]) > _OPENING_GAP)
        ):
            self.give_up_unproven()
        if not (unproven or opens) or (
            not unproven and self.current and self.current.continues_with(line)
        ):
            if self.current:
                self.current.take(line)
            return None
        unproven.append(line)
        after_version = milestone == "go_settings" and any(
            m == "version" for _, _, m, _ in unproven
        )
        if milestone not in _PROOFS and not after_version:
            return None
        self.current = Startup(unproven[0][0], unproven[0][1], unproven[0][1])
        self.give_up_unproven()
        return self.current

    def give_up_unproven(self) -> None:
        if self.current:
            for line in self.unproven:
                self.current.take(line)
        self.unproven.clear()
