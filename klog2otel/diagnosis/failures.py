"""Timeout and webhook lines, and the one block that each belongs to."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import END_OF_TIME, MS, parse_duration
from klog2otel.diagnosis.events import attach, message_of
from klog2otel.diagnosis.observed import Observed
from klog2otel.model import Span
from klog2otel.readers.blocks.records import WEBHOOK_CALLS, Entry
from klog2otel.render.conventions import error_type

MARKERS = (b"-timeout activity", b"out or abort", b"metav1.Status", b"calling webhook")

_MAY_FAIL = re.compile(r"-timeout activity|out or abort|metav1\.Status|calling webhook").search
_BY_AUDIT_ID = re.compile(r'(?i)timeout or abort while handling.{0,4000}?audit-?ID="([^"]{1,128})"')
_BY_PATH = re.compile(
    r'[Pp]ost-timeout activity(?: - time-elapsed: \S{1,40}, ([A-Z]{1,10}) \\?"([^"\\]{1,4000})'
    r'|.{0,200}? method="([A-Z]{1,10})" path="([^"]{1,4000})")'
)
_UNNAMED = re.compile(
    r"FinishRequest: post-timeout|not an metav1\.Status: .{0,200}?"
    r"(?:[Dd]eadline ?[Ee]xceeded|context canceled|Handler timeout|request timed out)"
)
_WEBHOOK = re.compile(r"Failed calling webhook, failing (open|closed) ([^\s:]{1,253}):")
_WEBHOOK_TIMEOUT = re.compile(r"\?timeout=(\w{1,10})")

# How far a line's clock may be from its block's end.
_UNNAMED_GAP = 5 * MS
_NAMED_GAP = 10 * MS
_WEBHOOK_GAP = 20 * MS
_LATE_GAP = 250 * MS
# A line waits for the blocks around it, and an unnamed one for the named lines as well.
_NAMED_WAIT = 500 * MS
_UNNAMED_WAIT = 750 * MS
_LOOK_EVERY = 100 * MS  # soon enough for blocks that are held for a second


@dataclass(slots=True)
class FailureLine:
    kind: Literal["audit", "path", "unnamed", "webhook"]
    subject: tuple[str, ...]  # (audit id), (method, path), (), or (open or closed, webhook)
    time_ns: int
    entry: Entry


def failure_line(entry: Entry) -> FailureLine | None:
    text, time = entry.message, entry.time_ns
    if time is None or not _MAY_FAIL(text):
        return None
    if match := _WEBHOOK.search(text):
        return FailureLine("webhook", match.groups(), time, entry)
    if match := _BY_AUDIT_ID.search(text):
        return FailureLine("audit", match.groups(), time, entry)
    if match := _BY_PATH.search(text):
        return FailureLine("path", tuple(filter(None, match.groups())), time, entry)
    return FailureLine("unnamed", (), time, entry) if _UNNAMED.search(text) else None


class Failures:
    """The lines of one process that still wait for their block."""

    def __init__(self) -> None:
        self._by_audit_id: dict[str, Entry] = {}
        self._named: deque[FailureLine] = deque(maxlen=MAX_HELD)
        self._unnamed: deque[FailureLine] = deque(maxlen=MAX_HELD)
        self._webhooks: deque[FailureLine] = deque(maxlen=200)
        self._last_look_ns = 0
        self.waiting = False

    def add(self, line: FailureLine) -> None:
        if line.kind == "audit":  # a handler may run on long after its request was given up
            self._by_audit_id[line.subject[0]] = line.entry
            if len(self._by_audit_id) > MAX_HELD:
                del self._by_audit_id[next(iter(self._by_audit_id))]
        elif line.kind == "webhook":
            self._webhooks.append(line)
        else:
            (self._named if line.kind == "path" else self._unnamed).append(line)
            self.waiting = True

    def place_lines(self, held: Iterable[Observed], now_ns: int) -> None:
        """Give each line that has waited long enough to the held block that it fits."""
        if 0 <= now_ns - self._last_look_ns < _LOOK_EVERY:
            return
        self._last_look_ns = now_ns if now_ns < END_OF_TIME else 0
        requests = sorted((block for block in held if block.is_request), key=_end_of)

        def near(line: FailureLine, gap: int) -> list[Observed]:
            first = bisect_left(requests, line.time_ns - gap, key=_end_of)
            return requests[first : bisect_right(requests, line.time_ns + gap, key=_end_of)]

        while self._named and self._named[0].time_ns < now_ns - _NAMED_WAIT:
            line = self._named.popleft()
            fitting = [b for b in near(line, _NAMED_GAP) if _is_named(b, line)] or [
                b for b in near(line, _LATE_GAP) if _is_named(b, line) and not b.shows_success
            ]
            if len(fitting) == 1:
                _fail(fitting[0].root, line.entry, "timeout")
        while self._unnamed and self._unnamed[0].time_ns < now_ns - _UNNAMED_WAIT:
            line = self._unnamed.popleft()
            fitting = [b for b in near(line, _UNNAMED_GAP) if self._is_unexplained(b)]
            if len(fitting) == 1:
                _fail(fitting[0].root, line.entry, error_type(line.entry.message), "probable: ")
        self.waiting = bool(self._named or self._unnamed)

    def mark(self, block: Observed, others: Iterable[Observed]) -> None:
        """Apply the lines that name a block, as it is released."""
        if self._by_audit_id and block.is_request:
            if entry := self._by_audit_id.pop(block.text("audit-id"), None):
                _fail(block.root, entry, "timeout")
        if self._webhooks:
            for span in block.trace.spans:
                if span.name in WEBHOOK_CALLS:
                    self._mark_webhook(span, block, others)

    def _is_unexplained(self, block: Observed) -> bool:
        named = block.text("audit-id") in self._by_audit_id
        return not (block.root.error or named or block.shows_success)

    def _mark_webhook(self, call: Span, block: Observed, others: Iterable[Observed]) -> None:
        lines = [line for line in self._webhooks if _ends_call(line, call)]
        if len(lines) != 1:
            return
        line = lines[0]
        rivals = (s for b in others for s in b.trace.spans if s.name == call.name and s is not call)
        if any(_ends_call(line, rival) for rival in rivals):
            self._webhooks.remove(line)  # several fit, so none is marked, now or later
            return
        self._webhooks.remove(line)
        if call is not block.root and not any(
            s.parent_id == call.span_id for s in block.trace.spans
        ):
            call.end_ns = max(min(line.time_ns, call.end_ns), call.start_ns)
        kind = error_type(_WEBHOOK_TIMEOUT.sub("", line.entry.message))
        _fail(call, line.entry, kind)
        if line.subject[0] == "closed":
            _fail(block.root, line.entry, kind)


def fail_with_closed_webhooks(request: Observed, calls: Iterable[Observed]) -> None:
    """A call that is a block of its own takes its request with it, if it failed closed."""
    for call in calls:
        if request.root.error is None and "failing closed" in (call.root.error or ""):
            request.root.error, request.root.events = call.root.error, call.root.events
            request.root.attributes["error.type"] = call.text("error.type")


def _end_of(block: Observed) -> int:
    return block.root.end_ns


def _is_named(block: Observed, line: FailureLine) -> bool:
    return (block.text("http.request.method"), block.text("url.path")) == line.subject


def _ends_call(line: FailureLine, call: Span) -> bool:
    if call.attributes.get("webhook") != line.subject[1]:
        return False
    if not call.start_ns <= line.time_ns <= call.end_ns + _WEBHOOK_GAP:
        return False
    printed = _WEBHOOK_TIMEOUT.search(line.entry.message)
    timeout = parse_duration(printed[1]) if printed else None
    ran_out = timeout is not None and abs(line.time_ns - call.start_ns - timeout) <= 50 * MS
    return ran_out or abs(line.time_ns - call.end_ns) <= _WEBHOOK_GAP


def _fail(span: Span, entry: Entry, kind: str, doubt: str = "") -> None:
    attach(entry, span)
    if span.error is None:
        span.error = doubt + message_of(entry)
        span.attributes["error.type"] = kind
