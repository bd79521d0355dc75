"""Lines on timeouts and on failed webhooks, and the request or call that each belongs to."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import DAY, END_OF_TIME, MS
from klog2otel.diagnosis.process.calls import Tracked, shows_success
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation, Role, Step

# How far a line's clock may be from its block's end.
_UNNAMED_GAP = 5 * MS
_NAMED_GAP = 10 * MS
_LATE_GAP = 250 * MS
# A line waits for the blocks around it, and an unnamed one for the named lines as well.
_NAMED_WAIT = 500 * MS
_UNNAMED_WAIT = 750 * MS
_LOOK_EVERY = 100 * MS  # soon enough for blocks that are held for a second
_MAX_TRIES = 3  # with one audit id, whose lines wait at the same time

_END_GAP = 20 * MS  # between a line and the end of its call
_TIMEOUT_GAP = 50 * MS  # between a call's length and the timeout that it ran into
_MAX_LINES = 2000
_MAX_RIVALS = 200  # blocks that are searched for other calls that fit a line

_end_of, _time_of = attrgetter("end_ns"), attrgetter("time_ns")


class TimeoutLines:
    """The lines of one process that still wait for their block."""

    def __init__(self) -> None:
        self.by_audit_id: dict[str, list[Fact]] = {}  # a client may send one id with each retry
        self._named: deque[Fact] = deque(maxlen=MAX_HELD)
        self._unnamed: deque[Fact] = deque(maxlen=MAX_HELD)
        self._last_look_ns = 0

    def __len__(self) -> int:
        return len(self.by_audit_id) + len(self._named) + len(self._unnamed)

    def add(self, line: Fact) -> None:
        if line.kind is FactKind.TIMEOUT_OF_AUDIT_ID:  # its handler may run on for long
            self._forget_before(line.time_ns - DAY)
            earlier = self.by_audit_id.pop(line.subject, [])
            self.by_audit_id[line.subject] = [*earlier, line][-_MAX_TRIES:]
        elif line.kind in (FactKind.TIMEOUT_OF_PATH, FactKind.TIMEOUT_OF_UNNAMED):
            (self._named if line.subject else self._unnamed).append(line)

    def place_lines(self, held: Iterable[Tracked], now_ns: int) -> None:
        """Give each line that has waited long enough to the held block that it fits."""
        if not (self._named or self._unnamed) or 0 <= now_ns - self._last_look_ns < _LOOK_EVERY:
            return
        self._last_look_ns = now_ns if now_ns < END_OF_TIME else 0
        requests = sorted((t.block for t in held if t.block.is_request), key=_end_of)

        def near(line: Fact, gap: int) -> list[Operation]:
            first = bisect_left(requests, line.time_ns - gap, key=_end_of)
            return requests[first : bisect_right(requests, line.time_ns + gap, key=_end_of)]

        while self._named and self._named[0].time_ns < now_ns - _NAMED_WAIT:
            line = self._named.popleft()
            fitting = [b for b in near(line, _NAMED_GAP) if _is_named(b, line)] or [
                b for b in near(line, _LATE_GAP) if _is_named(b, line) and not shows_success(b)
            ]
            if len(fitting) == 1:
                fail(fitting[0], line)
        while self._unnamed and self._unnamed[0].time_ns < now_ns - _UNNAMED_WAIT:
            line = self._unnamed.popleft()
            fitting = [b for b in near(line, _UNNAMED_GAP) if self._is_unexplained(b)]
            if len(fitting) == 1:
                fail(fitting[0], line)

    def mark(self, request: Operation) -> None:
        """Apply the line that names a request's audit id."""
        if line := self._line_with_id_of(request):
            (lines := self.by_audit_id[line.subject]).remove(line)
            if not lines:
                del self.by_audit_id[line.subject]
            fail(request, line)

    def _line_with_id_of(self, request: Operation) -> Fact | None:
        """A line cannot be about a try that began after it."""
        lines = self.by_audit_id.get(request.audit_id or "", ())
        return next((line for line in lines if not _is_before(line, request.start_ns)), None)

    def _forget_before(self, time_ns: int) -> None:
        """Many requests time out and print no block, so their lines are never claimed."""
        while oldest := next(iter(self.by_audit_id.values()), None):
            if len(self.by_audit_id) < MAX_HELD and not _is_before(oldest[-1], time_ns):
                break
            del self.by_audit_id[oldest[-1].subject]

    def _is_unexplained(self, block: Operation) -> bool:
        return not (block.failure or self._line_with_id_of(block) or shows_success(block))


def fail(step: Step, line: Fact) -> None:
    if all(known.text != line.quote.text for known in step.quotes):
        step.quotes += (line.quote,)
    step.failure = step.failure or line.failure


def _is_before(line: Fact, time_ns: int) -> bool:
    return line.has_own_time and line.time_ns < time_ns


def _is_named(block: Operation, line: Fact) -> bool:
    request = block.subject.request
    return request is not None and (request.method, request.path) == (line.method, line.subject)


class WebhookFailures:
    """The lines of one process that still wait for their call."""

    def __init__(self) -> None:
        self.lines: list[Fact] = []  # in order of time
        self._timeouts: set[int] = set()

    def add(self, line: Fact) -> None:
        insort(self.lines, line, key=_time_of)
        del self.lines[:-_MAX_LINES]
        if line.timeout_ns and len(self._timeouts) < 30:  # Kubernetes allows 1 to 30 s
            self._timeouts.add(line.timeout_ns)

    def mark(self, block: Operation, held: Iterable[Tracked]) -> None:
        if not self.lines or block.start_ns > self.lines[-1].time_ns:
            return
        for index, call in enumerate((block, *block.steps)):
            if call.subject.role is Role.WEBHOOK and (line := self._line_of(call, held)):
                if call is not block and all(step.parent != index for step in block.steps):
                    call.end_ns = max(min(line.time_ns, call.end_ns), call.start_ns)
                fail(call, line)
                if line.failure and line.failure.failed_closed:
                    fail(block, line)

    def _line_of(self, call: Step, held: Iterable[Tracked]) -> Fact | None:
        """A call has failed if there are enough lines for all the calls that fit them. In a busy
        outage it is unknown which line is whose, but they all say the same."""
        lines = self._fitting(call)
        if not lines:
            return None
        blocks = (tracked.block for tracked in islice(held, _MAX_RIVALS))
        steps = (step for block in blocks for step in (block, *block.steps))
        rivals = [
            s for s in steps if s.subject.name == call.subject.name and _ends_call(lines[0], s)
        ]
        available = {id(line) for each in (call, *rivals) for line in self._fitting(each)}
        self.lines.remove(lines[0])  # if too many calls fit it, none gets it, now or later
        return lines[0] if len(available) > len(rivals) else None

    def _fitting(self, call: Step) -> list[Fact]:
        places: set[int] = set()
        for moment in (call.end_ns, *(call.start_ns + timeout for timeout in self._timeouts)):
            first = bisect_left(self.lines, moment - _TIMEOUT_GAP, key=_time_of)
            last = bisect_right(self.lines, moment + _TIMEOUT_GAP, key=_time_of)
            places.update(range(first, last))
        return [line for place in sorted(places) if _ends_call(line := self.lines[place], call)]


def _ends_call(line: Fact, call: Step) -> bool:
    if call.subject.webhook != line.subject:
        return False
    if not call.start_ns <= line.time_ns <= call.end_ns + _END_GAP:
        return False
    timeout = line.timeout_ns
    ran_out = timeout is not None and abs(line.time_ns - call.start_ns - timeout) <= _TIMEOUT_GAP
    return ran_out or abs(line.time_ns - call.end_ns) <= _END_GAP
