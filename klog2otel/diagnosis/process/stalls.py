"""Unrelated requests that wait on storage and are released together are one event."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import END_OF_TIME, MS, SECOND
from klog2otel.diagnosis.process.calls import Tracked, distinct, shows_success
from klog2otel.records.incidents import Stall
from klog2otel.records.operations import Operation, Role, TimeSplit

LONGEST_REQUEST = 65 * SECOND  # the server gives up after 60 s, so no later block overlaps

_RELEASE_WINDOW = 250 * MS
_LONG_CALL = 100 * MS
_SHORTEST_WAIT = {
    Role.STORAGE_CALL: _LONG_CALL,
    Role.IMPLIED_READ: _LONG_CALL,
    Role.STORAGE_LIST: 500 * MS,
}


class _Wait(Struct, frozen=True, gc=False):
    start_ns: int
    end_ns: int
    tracked: Tracked

    @property
    def request(self) -> Tracked:
        return self.tracked.owner or self.tracked


class Stalls:
    """Collects one process's waits, and turns each run of overlapping ones into a stall."""

    def __init__(self) -> None:
        self._waits: list[_Wait] = []
        # A list's end may hide a slow reader, so lists join a stall but never prolong one.
        self._lists: list[_Wait] = []
        self._timeouts: list[_Wait] = []
        self._next_look_ns = 0

    @property
    def size(self) -> int:
        return sum(w.tracked.block.size for w in (*self._waits, *self._lists, *self._timeouts))

    def add(self, tracked: Tracked, split: TimeSplit) -> None:
        block = tracked.block
        for step in (block, *block.steps):
            role = step.subject.role
            if role in _SHORTEST_WAIT and step.end_ns - step.start_ns >= _SHORTEST_WAIT[role]:
                if role is Role.STORAGE_LIST:
                    self._lists.append(_Wait(step.start_ns, step.end_ns, tracked))
                elif not (role is Role.IMPLIED_READ and block.is_stream):
                    self._waits.append(_Wait(step.start_ns, step.end_ns, tracked))
        if _is_bare_get(block, split):
            self._waits.append(_Wait(block.start_ns, block.end_ns, tracked))
        elif block.failure and block.timed_out and not split.webhook:
            self._timeouts.append(_Wait(block.start_ns, block.end_ns, tracked))

    def closed(self, now_ns: int) -> list[Stall]:
        """The stalls that no later block can join."""
        if len(self._waits) + len(self._lists) + len(self._timeouts) > MAX_HELD:
            now_ns = END_OF_TIME
        if now_ns < self._next_look_ns:
            return []
        self._next_look_ns = 0 if now_ns == END_OF_TIME else now_ns + LONGEST_REQUEST
        horizon = now_ns - LONGEST_REQUEST
        stalls, still_open = [], []
        for run, end in _overlapping(self._waits):
            if end >= horizon:
                still_open += run
            elif stall := self._stall(run, end):
                stalls.append(stall)
        self._waits = still_open
        oldest = min(horizon, still_open[0].start_ns) if still_open else horizon
        self._lists = [wait for wait in self._lists if wait.end_ns >= oldest]
        self._timeouts = [wait for wait in self._timeouts if wait.end_ns >= oldest]
        return stalls

    def _stall(self, run: list[_Wait], run_end: int) -> Stall | None:
        first = run[0].start_ns
        lists = [w for w in self._lists if w.start_ns < run_end and w.end_ns > first]
        released = _release(run, lists)
        if not released:
            return None
        end = released[0].end_ns
        waits = [w for w in run if w.start_ns < end]
        start = min(w.start_ns for w in (*waits, *released))
        waits += (w for w in lists if start <= w.start_ns < end <= w.end_ns)
        latest = end + _RELEASE_WINDOW
        waits += (w for w in self._timeouts if start < w.end_ns <= latest and w.start_ns < end)
        requests = distinct(wait.tracked for wait in waits)
        timeouts = [request.subject.request for request in requests if request.timed_out]
        return Stall(
            start,
            end,
            requests,
            request_count=len(requests),
            clients=len({request.client for request in requests} - {None}),
            timeouts=len(timeouts),
            election_timeouts=sum(bool(asked and asked.election_lock) for asked in timeouts),
            released=len({wait.request for wait in released}),
            released_within_ms=-((end - released[-1].end_ns) // MS),
            end_inferred=all(wait.request.block.failure for wait in released),
        )


def _is_bare_get(block: Operation, split: TimeSplit) -> bool:
    """A Get that failed prints no step, so all of it counts as waiting."""
    if split.storage_inferred or split.storage or split.serialization or block.damage:
        return False
    request = block.subject.request
    if not (request and request.verb == "Get" and request.resource) or request.is_stream:
        return False
    return block.duration_ns >= _LONG_CALL and not shows_success(block)


def _overlapping(waits: list[_Wait]) -> Iterator[tuple[list[_Wait], int]]:
    run: list[_Wait] = []
    end = 0
    for wait in sorted(waits, key=lambda wait: wait.start_ns):
        if run and wait.start_ns >= end:
            yield run, end
            run = []
        run.append(wait)
        end = max(end, wait.end_ns)
    if run:
        yield run, end


def _release(run: list[_Wait], lists: list[_Wait]) -> list[_Wait]:
    """The last group of waits that end together, in order of their end. It must hold waits of two
    requests that overlapped, and one wait that is no list."""
    by_end = sorted([*run, *lists], key=lambda wait: -wait.end_ns)
    sure = set(run)
    for index, (later, earlier) in enumerate(pairwise(by_end)):
        if later.end_ns - earlier.end_ns <= _RELEASE_WINDOW:
            window = [w for w in by_end[index:] if later.end_ns - w.end_ns <= _RELEASE_WINDOW]
            window = [w for w in window if w.start_ns < window[-1].end_ns]
            if len({wait.request for wait in window}) > 1 and not sure.isdisjoint(window):
                return window[::-1]
    return []
