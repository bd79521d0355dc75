"""The last steps before a trace leaves: once only, filtered, shifted, redacted, counted."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from klog2otel.common.limits import DUPLICATE_WINDOW
from klog2otel.model import Trace
from klog2otel.options import Settings
from klog2otel.pipeline.duplicates import Recent
from klog2otel.readers.blocks.records import Block
from klog2otel.render.ids import Ids
from klog2otel.render.names import general_name
from klog2otel.report import Notice, Report

if TYPE_CHECKING:
    from klog2otel.render.redaction import Redactor


class Selection:
    def __init__(self, settings: Settings, report: Report, live: bool) -> None:
        self._settings, self._report = settings, report
        self.ids = Ids(settings.shift_ns, settings.redaction_key is not None)
        self.ready: deque[Trace] = deque()
        self.withholding_startups = False
        self.withheld = 0
        self.redactor: Redactor | None = None
        if settings.redaction_key is not None:
            from klog2otel.render import redaction

            self.redactor = redaction.Redactor(settings.redaction_key, settings.resource)
        self._wholes: Recent[tuple[int, int]] = Recent()  # each one's length, and its log
        self._emitted_once: Recent[bool] = Recent()
        self._damage: dict[str, Notice] = {}
        # Cut traces wait, since a whole copy with the same ids may follow.
        self._cut: dict[str, Trace] = {}
        self._max_cut = 0 if live else DUPLICATE_WINDOW // 5
        self._filtering = settings.since_ns or settings.until_ns or settings.min_duration_ns

    def identify(self, block: Block, log: int) -> tuple[str, bool] | None:
        """A block's trace id, and whether another log gave it already. None if this log did."""
        root = block.items[0]
        name = general_name(root.name) if self.ids.redacted else root.name
        trace_id = self.ids.of_trace("trace", root.start_ns, f"{block.number}\n{name}")
        seen = self._wholes.get(trace_id)
        if block.damage is None:
            length = root.end_ns - root.start_ns
            if seen and seen[0] != length:
                trace_id = self.ids.of_trace(
                    "trace", root.start_ns, f"{block.number}\n{name}\n{length}"
                )
                seen = self._wholes.get(trace_id)
            self._wholes.put(trace_id, (length, log))
        elif not seen:
            message = f"Trace[{block.number or ''}] is incomplete: {block.damage}"
            self._damage[trace_id] = Notice("warning", message, block.file, block.lines[0][0])
        if not seen:
            return trace_id, False
        self._report.duplicate_blocks += 1
        return None if seen[1] == log or block.damage else (trace_id, True)

    def add(self, trace: Trace) -> None:
        attributes = trace.spans[0].attributes
        if "klog.incomplete" in attributes:
            self._add_cut(trace)
        elif attributes["klog.kind"] == "trace" or self._is_first_copy(trace):
            self._pass_on(trace)

    def finish(self) -> None:
        while self._cut:
            self._pass_on_oldest_cut()

    def in_range(self, start_ns: int, end_ns: int) -> bool:
        since, until = self._settings.since_ns, self._settings.until_ns
        return (since is None or end_ns >= since) and (until is None or start_ns <= until)

    def _add_cut(self, trace: Trace) -> None:
        if self.withholding_startups and trace.kind == "startup":
            self.withheld += 1
            return
        other = self._cut.get(trace.trace_id)
        self._report.duplicate_blocks += other is not None and trace.kind == "trace"
        if other is None or len(trace.spans) > len(other.spans):
            self._cut[trace.trace_id] = trace
        if len(self._cut) > self._max_cut:
            self._pass_on_oldest_cut()

    def _pass_on_oldest_cut(self) -> None:
        trace = self._cut.pop(next(iter(self._cut)))
        damage = self._damage.pop(trace.trace_id, None)
        if self._wholes.get(trace.trace_id) or not self._is_first_copy(trace):
            self._report.duplicate_blocks += trace.kind == "trace"
            return
        if damage:
            self._report.incomplete_blocks += 1
            self._report.add(damage)
        self._pass_on(trace)

    def _is_first_copy(self, trace: Trace) -> bool:
        first = not self._emitted_once.get(trace.trace_id)
        self._emitted_once.put(trace.trace_id, True)
        return first

    def _pass_on(self, trace: Trace) -> None:
        settings, root = self._settings, trace.spans[0]
        kind = root.attributes["klog.kind"]
        self._report.blocks += kind == "trace"
        if kind not in settings.kinds:
            return
        if self._filtering and (
            root.duration_ns < settings.min_duration_ns
            or not self.in_range(root.start_ns, root.end_ns)
        ):
            self._report.filtered_traces += 1
            return
        if settings.shift_to_now:
            trace = _shifted(trace, settings.shift_ns)
        self.ready.append(self.redactor.trace(trace) if self.redactor else trace)


def _shifted(trace: Trace, by: int) -> Trace:
    """A copy, since a stall that is still open reads the original."""
    spans = [
        replace(
            span,
            start_ns=span.start_ns + by,
            end_ns=span.end_ns + by,
            events=tuple(replace(event, time_ns=event.time_ns + by) for event in span.events),
        )
        for span in trace.spans
    ]
    spans[0].attributes = spans[0].attributes | {"klog.shift_ns": by}
    return replace(trace, spans=spans)
