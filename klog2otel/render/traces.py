"""Any record's trace, at its true time or shifted."""

from collections.abc import Callable
from typing import Any

from klog2otel.model import Trace
from klog2otel.records.incidents import Incident, Stall
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Boot, Start
from klog2otel.render.attributes import Rendering
from klog2otel.render.incidents import incident_trace, stall_trace
from klog2otel.render.operations import operation_trace
from klog2otel.render.starts import boot_trace, startup_trace

_TRACE_OF: dict[type[Traced], Callable[[Any, Rendering], Trace]] = {
    Operation: operation_trace,
    Stall: stall_trace,
    Start: startup_trace,
    Boot: boot_trace,
    Incident: incident_trace,
}


def trace_of(record: Traced, rendering: Rendering, shifts: bool) -> Trace:
    trace, by_ns = _TRACE_OF[type(record)](record, rendering), rendering.ids.shift_ns
    if shifts:
        for span in trace.spans:
            span.start_ns += by_ns
            span.end_ns += by_ns
            for event in span.events:
                event.time_ns += by_ns
        trace.root.attributes["klog.shift_ns"] = by_ns
    return trace
