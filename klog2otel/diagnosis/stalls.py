"""Unrelated requests that wait on storage and are released together are one event."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import END_OF_TIME, MS, SECOND
from klog2otel.diagnosis.observed import Observed, distinct
from klog2otel.model import Attributes, Span, Trace
from klog2otel.render.conventions import client_of
from klog2otel.render.ids import Ids, span_id
from klog2otel.render.names import STORAGE_LIST, STORAGE_READ

LONGEST_REQUEST = 65 * SECOND  # the server gives up after 60 s, so no later block overlaps

_RELEASE_WINDOW = 250 * MS
_LONG_WRITE = 100 * MS
_LONG_LIST = 500 * MS
_WRITES = ("Txn call", "Transaction committed")
_STREAMS = ("/log", "/exec", "/attach", "/portforward", "/proxy")  # long by design


class _Wait(NamedTuple):
    start_ns: int
    end_ns: int
    block: Observed


class Stalls:
    """Collects one process's waits, and turns each run of overlapping ones into a stall."""

    def __init__(self, ids: Ids) -> None:
        self._ids = ids
        self._waits: list[_Wait] = []
        # A list's end may hide a slow reader, so lists join a stall but never prolong one.
        self._lists: list[_Wait] = []
        self._timeouts: list[_Wait] = []
        self._next_look_ns = 0

    def add(self, block: Observed) -> None:
        root, spans = block.root, block.trace.spans
        for span in spans:
            name = span.name
            if name == STORAGE_LIST:
                if span.end_ns - span.start_ns >= _LONG_LIST:
                    self._lists.append(_Wait(span.start_ns, span.end_ns, block))
            elif span.end_ns - span.start_ns >= _LONG_WRITE and (
                name.startswith(_WRITES)
                or (name == STORAGE_READ and not root.name.endswith(_STREAMS))
            ):
                self._waits.append(_Wait(span.start_ns, span.end_ns, block))
        if _is_bare_get(block):
            self._waits.append(_Wait(root.start_ns, root.end_ns, block))
        elif root.error and block.timed_out and "klog.time.webhook_ms" not in root.attributes:
            self._timeouts.append(_Wait(root.start_ns, root.end_ns, block))

    def closed(self, now_ns: int | None) -> list[Trace]:
        """The stalls that no later block can join; with no time given, all of them."""
        if len(self._waits) + len(self._lists) + len(self._timeouts) > MAX_HELD:
            now_ns = None
        if now_ns is not None and now_ns < self._next_look_ns:
            return []
        self._next_look_ns = 0 if now_ns is None else now_ns + LONGEST_REQUEST
        horizon = END_OF_TIME if now_ns is None else now_ns - LONGEST_REQUEST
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

    def _stall(self, run: list[_Wait], run_end: int) -> Trace | None:
        first = run[0].start_ns
        lists = [w for w in self._lists if w.start_ns < run_end and w.end_ns > first]
        released = _release(run, lists)
        if not released:
            return None
        end = released[0].end_ns
        waits = [w for w in run if w.start_ns < end]
        start = min(w.start_ns for w in (*waits, *released))
        waits += (w for w in lists if start <= w.start_ns < end <= w.end_ns)
        waits += (
            w
            for w in self._timeouts
            if start < w.end_ns <= end + _RELEASE_WINDOW and w.start_ns < end
        )
        members = distinct([wait.block for wait in waits])
        opener = members[0]
        trace_id = self._ids.of_trace("stall", start, opener.trace.trace_id)
        attributes: Attributes = {
            "klog.kind": "stall",
            "klog.stall.requests": len(members),
            "klog.stall.clients": len({client_of(m.root.attributes) for m in members} - {None}),
            "klog.stall.timeouts": sum(member.timed_out for member in members),
            "klog.stall.released": len({wait.block.owner or wait.block for wait in released}),
            "klog.stall.released_within_ms": -((end - released[-1].end_ns) // MS),
            "log.file.name": opener.text("log.file.name"),
            "klog.line": opener.root.attributes["klog.line"],
        }
        if all((wait.block.owner or wait.block).root.error for wait in released):
            attributes["klog.inferred"] = True  # they gave up; storage may not have come back
        root = Span("storage stall", span_id(trace_id, 0), None, start, end, attributes)
        spans = [root, *(member.as_request_span(trace_id, root) for member in members)]
        return Trace(trace_id, spans, opener.trace.resource)


def _is_bare_get(block: Observed) -> bool:
    """A Get that failed prints no step, so all of it counts as waiting."""
    return (
        "klog.time.storage_inferred_ms" not in block.root.attributes
        and block.root.name.startswith("Get ")
        and block.root.duration_ns >= _LONG_WRITE
        and not block.root.name.endswith(_STREAMS)
        and not block.shows_success
        and "klog.time.serialization_ms" not in block.root.attributes
        and "klog.incomplete" not in block.root.attributes
    )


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
    """The latest waits that end together, earliest first. Two requests must have overlapped."""
    by_end = sorted([*run, *lists], key=lambda wait: -wait.end_ns)
    sure = set(run)
    for index, (later, earlier) in enumerate(pairwise(by_end)):
        if later.end_ns - earlier.end_ns <= _RELEASE_WINDOW:
            window = [w for w in by_end[index:] if later.end_ns - w.end_ns <= _RELEASE_WINDOW]
            window = [w for w in window if w.start_ns < window[-1].end_ns]
            if len({w.block.owner or w.block for w in window}) > 1 and not sure.isdisjoint(window):
                return window[::-1]
    return []
