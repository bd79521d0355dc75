"""Everything that is open for one process: held blocks, waits, a startup."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import END_OF_TIME, SECOND
from klog2otel.diagnosis.calls import Calls
from klog2otel.diagnosis.causes import record_time_split
from klog2otel.diagnosis.failures import (
    FailureLine,
    Failures,
    fail_with_closed_webhooks,
    failure_line,
)
from klog2otel.diagnosis.milestones import milestone_of, source_file
from klog2otel.diagnosis.observed import Observed
from klog2otel.diagnosis.stalls import LONGEST_REQUEST, Stalls
from klog2otel.diagnosis.startup import Startup, StartupFinder
from klog2otel.diagnosis.startup_trace import startup_trace
from klog2otel.model import Trace
from klog2otel.readers.blocks.records import Block, Entry
from klog2otel.readers.clock import OUT_OF_ORDER
from klog2otel.records.origin import Origin
from klog2otel.render.ids import Ids
from klog2otel.render.resource import API_SERVER, COMPONENT_OF_CALLER, component_of, resource_of

if TYPE_CHECKING:
    from klog2otel.diagnosis.companions import Companions

_HOLD = SECOND
_HOLD_TICKS = 2
_QUIET_TICKS = 140  # 35 s, longer than any wait for a webhook


@dataclass(frozen=True)
class Brief:
    """What to look for, and where results go."""

    ids: Ids
    kinds: frozenset[str]
    resource: Mapping[str, str]
    companions: "Companions | None"
    emit: Callable[[Trace], None]
    on_failed_webhook: Callable[[FailureLine], None]


class Process:
    def __init__(self, origin: Origin, pid: str | None, brief: Brief) -> None:
        self.origin, self._pid = origin, pid
        self._brief = brief
        self._now_ns = 0
        self._quiet_ticks = 0
        self._component: str | None = None
        self._version: str | None = None
        self._resources: dict[str | None, Mapping[str, str]] = {}
        self._held: deque[Observed] = deque()
        self._failures = Failures()
        self._calls = Calls()
        self._stalls = Stalls(brief.ids) if "stall" in brief.kinds else None
        self._finder = StartupFinder()
        self._successor_began = False

    @property
    def starting(self) -> bool:
        current = self._finder.current
        return bool(self._finder.unproven or (current and not current.over))

    def resource_for(self, block: Block) -> Mapping[str, str]:
        shown = component_of(block)
        if shown not in self._resources:
            if shown and not self._component:
                self._learn(shown, self._version)
            facts = shown, self._component, self._version, self._brief.resource
            self._resources[shown] = resource_of(self.origin, *facts)
        return self._resources[shown]

    def add_block(self, trace: Trace, seen_elsewhere: bool) -> None:
        root = trace.spans[0]
        self._advance(root.end_ns)
        self._held.append(Observed(trace, root, self._now_ns + _HOLD, seen_elsewhere))

    def add_entry(self, entry: Entry) -> bool:
        """True if the entry proves that the process has just begun."""
        milestone, subject = milestone_of(entry)
        if entry.time_ns is None and not (milestone == "died" and self._now_ns):
            return False
        time = entry.time_ns or self._now_ns  # a panic has no clock
        if self._pid and not entry.pid and abs(time - self._now_ns) > OUT_OF_ORDER:
            return False  # another logger's clock, which knows a zone that klog's may not
        self._advance(time)
        if line := failure_line(entry):
            self._failures.add(line)
            if line.kind == "webhook":
                self._brief.on_failed_webhook(line)
        if not self._component and (shown := COMPONENT_OF_CALLER.get(source_file(entry))):
            self._learn(shown, self._version)
        earlier = self._finder.current
        began = self._finder.take((entry, time, milestone, subject))
        if began:
            self._settle()
            if earlier:
                earlier.interruption = earlier.interruption or "the process began again"
                self._emit_startup(earlier)
        current = self._finder.current
        if current and (began or milestone == "version"):
            self._learn(API_SERVER, current.version)
        return began is not None

    def note_successor(self) -> None:
        """Another process began in the same place. If this one logs no more, it had died."""
        self._successor_began = True

    def tick(self) -> None:
        for block in self._held:
            block.ticks += 1
        self._quiet_ticks += 1
        if self._held and self._held[0].ticks >= _HOLD_TICKS:
            self._failures.place_lines(self._held, END_OF_TIME)
            while self._held and self._held[0].ticks >= _HOLD_TICKS:
                self._release()
        if self._quiet_ticks == _QUIET_TICKS:
            self._settle()
            current = self._finder.current
            if current and (current.over or "priority_classes" in current.marks):
                self._close_startup()

    def finish(self) -> None:
        self._settle()
        self._finder.give_up_unproven()
        self._close_startup()

    def _learn(self, component: str, version: str | None) -> None:
        self._component, self._version = component, version
        self._resources = {}

    def _advance(self, time_ns: int) -> None:
        self._quiet_ticks, self._successor_began = 0, False
        held = self._held
        if time_ns <= self._now_ns and len(held) < MAX_HELD:
            if time_ns < self._now_ns - OUT_OF_ORDER:
                self.finish()
                self._now_ns = time_ns
            return
        now = self._now_ns = max(time_ns, self._now_ns)
        if self._failures.waiting:
            self._failures.place_lines(held, now)
        while held and (held[0].due_ns < now or len(held) >= MAX_HELD):
            self._release()
        if self._stalls:
            self._emit_stalls(self._stalls, now)
        current = self._finder.current
        if current and current.over and now > current.last_ns + LONGEST_REQUEST:
            self._close_startup()

    def _settle(self) -> None:
        self._failures.place_lines(self._held, END_OF_TIME)
        while self._held:
            self._release()
        if self._stalls:
            self._emit_stalls(self._stalls, None)

    def _release(self) -> None:
        block = self._held.popleft()
        root, spans = block.root, block.trace.spans
        self._failures.mark(block, self._held)
        if root.kind != "server":
            self._calls.add(block)
        else:
            if self._calls.unclaimed:
                calls = self._calls.claim(block, self._held)
                fail_with_closed_webhooks(block, calls)
                spans = spans + [span for call in calls for span in call.trace.spans]
            if self._brief.companions:
                self._brief.companions.describe_request(root)
        record_time_split(root, spans)
        if self._stalls:
            self._stalls.add(block)
        if self._finder.current:
            self._finder.current.add_request(block)
        if not block.seen_elsewhere:
            self._brief.emit(block.trace)

    def _emit_stalls(self, stalls: Stalls, now_ns: int | None) -> None:
        for stall in stalls.closed(now_ns):
            if self._brief.companions:
                self._brief.companions.cite_etcd(stall.root)
            self._brief.emit(stall)

    def _close_startup(self) -> None:
        startup, self._finder.current = self._finder.current, None
        if startup:
            if self._successor_began:
                startup.interruption = startup.interruption or "the process began again"
            self._emit_startup(startup)

    def _emit_startup(self, startup: Startup) -> None:
        if "startup" in self._brief.kinds:
            resource = resource_of(
                self.origin, API_SERVER, None, startup.version, self._brief.resource
            )
            self._brief.emit(startup_trace(startup, self._brief.ids, resource))
