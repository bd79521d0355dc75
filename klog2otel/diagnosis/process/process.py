"""Everything that is open for each process of a log: held blocks, waits and starts."""

from collections import deque
from collections.abc import Callable

from klog2otel.common.limits import MAX_HELD, MAX_PROCESSES, MAX_WINDOW_BYTES
from klog2otel.common.times import END_OF_TIME, OUT_OF_ORDER, SECOND
from klog2otel.diagnosis.process.calls import Calls, Tracked
from klog2otel.diagnosis.process.component_starts import ComponentStarts
from klog2otel.diagnosis.process.stalls import LONGEST_REQUEST, Stalls
from klog2otel.diagnosis.process.startup import StartupFinder
from klog2otel.diagnosis.process.time_split import split_of_block, tighten
from klog2otel.diagnosis.process.timeouts import TimeoutLines, WebhookFailures
from klog2otel.records.facts import Fact
from klog2otel.records.kinds import Diagnosed
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Origin, Writer
from klog2otel.records.starts import Milestone, Progress

AddAnswer = Callable[[Operation], None]  # adds what the audit log knows of a request

_HOLD = SECOND  # of log time, in which a line may still tell that a block has failed
_HOLD_TICKS = 2
_QUIET_TICKS = 140  # 35 s, longer than any wait for a webhook
_LINE_BYTES = 1500
WEIGH_EVERY_BYTES = MAX_WINDOW_BYTES // 8


class Process:
    """Appends its results to `results`."""

    def __init__(self, results: list[Diagnosed], add_answer: AddAnswer, find_stalls: bool) -> None:
        self._results, self._add_answer = results, add_answer
        self.now_ns = self._quiet_ticks = 0
        self._held: deque[Tracked] = deque()
        self._timeouts, self._webhooks, self._calls = TimeoutLines(), WebhookFailures(), Calls()
        self._stalls, self._find_stalls = Stalls(), find_stalls
        self._finder, self._components = StartupFinder(), ComponentStarts()
        # Another process began in the same place. If this one logs no more, it had died.
        self.has_successor = False

    @property
    def size(self) -> int:
        """About the bytes that it holds."""
        blocks = sum(tracked.block.size for tracked in (*self._held, *self._calls.unclaimed))
        lines = _LINE_BYTES * (len(self._timeouts) + len(self._webhooks.lines))
        startup = self._finder.current
        return blocks + lines + self._stalls.size + (startup.size if startup else 0)

    def add_block(self, block: Operation, seen_elsewhere: bool) -> None:
        self._advance(block.end_ns)
        self._held.append(Tracked(block, self.now_ns + _HOLD, seen_elsewhere))

    def add_failure(self, line: Fact) -> None:
        self._advance(line.time_ns)
        (self._webhooks if line.failure and line.failure.webhook else self._timeouts).add(line)

    def add_progress(self, line: Progress) -> bool:
        """Whether the line proves that an API server has just begun."""
        self._advance(line.quote.time_ns)
        self._results += self._components.take(line)
        earlier = self._finder.current
        began = self._finder.take(line)
        if began:
            self.settle()
            if earlier:
                self._results.append(earlier.concluded(began_again=True))
        return began

    def tick(self) -> None:
        for tracked in self._held:
            tracked.ticks += 1
        self._quiet_ticks += 1
        if self._held and self._held[0].ticks >= _HOLD_TICKS:
            self._timeouts.place_lines(self._held, END_OF_TIME)
            while self._held and self._held[0].ticks >= _HOLD_TICKS:
                self._release()
        if self._quiet_ticks == _QUIET_TICKS:
            self.settle()
            current = self._finder.current
            if current and (current.over or Milestone.PRIORITY_CLASSES in current.reached):
                self._close_startup()

    def settle(self) -> None:
        """Pass on the blocks and stalls without waiting for further lines."""
        self._timeouts.place_lines(self._held, END_OF_TIME)
        while self._held:
            self._release()
        self._results += self._stalls.closed(END_OF_TIME)

    def shrink(self) -> None:
        """Free memory by passing on all that is held, though later lines might have added to it."""
        self.settle()
        self._timeouts, self._webhooks, self._calls = TimeoutLines(), WebhookFailures(), Calls()
        if self._finder.current and self._finder.current.over:
            self._close_startup()

    def finish(self) -> None:
        self.settle()
        self._finder.give_up_unproven()
        self._close_startup()
        self._results += self._components.finish(self.has_successor)

    def _advance(self, time_ns: int) -> None:
        self._quiet_ticks, self.has_successor = 0, False
        held = self._held
        if time_ns <= self.now_ns and len(held) < MAX_HELD:
            if time_ns < self.now_ns - OUT_OF_ORDER:
                self.finish()
                self.now_ns = time_ns
            return
        now = self.now_ns = max(time_ns, self.now_ns)
        self._timeouts.place_lines(held, now)
        while held and (held[0].due_ns < now or len(held) >= MAX_HELD):
            self._release()
        self._results += self._stalls.closed(now)
        if current := self._finder.current:
            current.notice_time(now)
            if current.over and now > current.last_ns + LONGEST_REQUEST:
                self._close_startup()

    def _release(self) -> None:
        tracked = self._held.popleft()
        block, calls = tracked.block, []
        is_request = block.subject.direction == "server"
        if is_request:
            self._timeouts.mark(block)
        self._webhooks.mark(block, self._held)
        if is_request:
            calls = self._calls.claim(tracked, self._held)
            self._add_answer(block)
        elif block.subject.made_by is not None:
            self._calls.unclaimed.append(tracked)
        split = block.split = split_of_block(block, calls)
        if self._find_stalls:
            self._stalls.add(tracked, split)
        if block.answer and block.answer.latencies:  # last, since stalls rest on blocks alone
            tighten(split, block.answer.latencies)
        if self._finder.current:
            self._finder.current.add_request(tracked)
        if not tracked.seen_elsewhere:
            self._results.append(block)

    def _close_startup(self) -> None:
        if startup := self._finder.current:
            self._results.append(startup.concluded(self.has_successor))
            self._finder.current = None


class Processes:
    def __init__(self, add_answer: AddAnswer, find_stalls: bool) -> None:
        self._add_answer, self._find_stalls = add_answer, find_stalls
        self._results: list[Diagnosed] = []
        self._open: dict[tuple[Origin, str | None], Process] = {}  # in order of their last line
        self._unweighed = 0

    def add_block(self, block: Operation, seen_elsewhere: bool) -> None:
        self._of(block.writer, block.end_ns).add_block(block, seen_elsewhere)
        self._grow(block.size)

    def add_failure(self, line: Fact) -> None:
        self._of(line.writer, line.time_ns).add_failure(line)
        self._grow(_LINE_BYTES)

    def add_progress(self, line: Progress) -> None:
        process, origin = self._of(line.writer, line.quote.time_ns), line.writer.origin
        # k3s begins with etcd, and may die before it has started an API server.
        if process.add_progress(line) or (origin.unit and line.milestone is Milestone.ETCD_BEGAN):
            for (place, _), other in self._open.items():
                if other is not process and _may_replace(origin, place):
                    other.has_successor = True

    def tick(self) -> None:
        for process in self._open.values():
            process.tick()

    def finish(self) -> None:
        for process in self._open.values():
            process.finish()
        self._open = {}

    def take_results(self) -> list[Diagnosed]:
        results = self._results.copy()
        self._results.clear()
        return results

    def _of(self, writer: Writer, time_ns: int) -> Process:
        key = writer.origin, writer.pid
        process = self._open.pop(key, None) or self._new_process(writer.origin, time_ns)
        self._open[key] = process
        return process

    def _new_process(self, origin: Origin, time_ns: int) -> Process:
        if len(self._open) >= MAX_PROCESSES:
            self._open.pop(next(iter(self._open))).finish()
        for (place, _), earlier in self._open.items():
            if earlier.now_ns < time_ns - OUT_OF_ORDER and _may_replace(origin, place):
                earlier.shrink()
        return Process(self._results, self._add_answer, self._find_stalls)

    def _grow(self, size: int) -> None:
        self._unweighed += size
        if self._unweighed < WEIGH_EVERY_BYTES:
            return
        self._unweighed = 0
        sizes = [(process, process.size) for process in self._open.values()]
        total = sum(size for _, size in sizes)
        for process, size in sizes:
            if total > MAX_WINDOW_BYTES:
                process.shrink()
                total -= size


def _may_replace(new: Origin, old: Origin) -> bool:
    """Whether a new process may be a restart of the old one. Origins that differ, and name no
    host or container, may be two machines."""
    if new == old:
        return True
    same_place = new._replace(instance=None) == old._replace(instance=None)
    return same_place and bool(new.host or new.container)
