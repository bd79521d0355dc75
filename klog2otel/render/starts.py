"""The trace of an API server's startup, and of a boot with all its processes."""

from klog2otel.common.times import MS
from klog2otel.model import Span, Trace
from klog2otel.records.provenance import API_SERVER
from klog2otel.records.starts import Boot, Milestone, Start
from klog2otel.render.attributes import Rendering, known, mark_failed
from klog2otel.render.derived import DerivedTrace
from klog2otel.render.ids import link_to

_MILESTONE_KEYS = {
    Milestone.SERVING: "klog.startup.serving_ms",
    Milestone.CACHES: "klog.startup.caches_ms",
    Milestone.PRIORITY_CLASSES: "klog.startup.priority_classes_ms",
}
_ERROR_TYPE = "startup_failed"


def startup_trace(start: Start, rendering: Rendering) -> Trace:
    name = start.writer.component if start.is_aggregated else API_SERVER
    trace = DerivedTrace(start, f"{name} startup", "startup", rendering)
    phases = _describe(trace.root, start, trace, "")

    def holder(start_ns: int, end_ns: int) -> Span:
        return next(
            (p for p in phases if p.start_ns <= start_ns and end_ns <= p.end_ns), trace.root
        )

    for index, wait in enumerate(start.waits):
        times, identity = (wait.start_ns, wait.end_ns), f"wait {index} {wait.cache}"
        span = trace.add(holder(*times), f"wait {wait.label}", "wait", identity, *times)
        span.attributes |= {"klog.wait": wait.cache, **known({"klog.inferred": wait.end_guessed})}
        _show_end(span, wait.finished, start)
    for own_id, request in rendering.ids.in_order(start.requests):
        parent = holder(request.start_ns, min(request.end_ns, start.end_ns))
        trace.add_request(parent, request, own_id)
    for task in start.tasks:
        times, kind = (task.start_ns, task.end_ns), "check" if task.is_check else "task"
        span = trace.add(holder(*times), task.name, kind, f"task {task.name}", *times)
        span.attributes |= known(
            {"klog.inferred": task.inferred, "klog.task.requests": task.requests}
        )
        _show_end(span, task.finished, start)
    return Trace(trace.id, trace.spans, rendering.resource(start.writer))


def boot_trace(boot: Boot, rendering: Rendering) -> Trace:
    trace, starts = DerivedTrace(boot, boot.name, "boot", rendering), boot.starts
    trace.root.attributes |= rendering.place(starts[0].first.place)
    if any(start.outcome == "unfinished" for start in starts):
        trace.root.attributes["klog.incomplete"] = True
    if failed := [start for start in starts if start.error]:
        message = f"{len(failed)} of {len(starts)} starts failed: {failed[0].error}"
        mark_failed(trace.root, message, _ERROR_TYPE)
    for start in starts:
        component, times = start.writer.component, (start.start_ns, start.end_ns)
        identity = f"{component} {start.start_ns} {start.writer.pid} "
        process = trace.add(trace.root, f"{component} start", "process", identity, *times)
        if start.is_api_server:
            process.links = (link_to(rendering.ids.of(start)),)
        for span in (process, *_describe(process, start, trace, identity)):
            span.resource = rendering.among_others(start.writer)
    return Trace(trace.id, trace.spans, rendering.among_others(boot.writer))


def _describe(span: Span, start: Start, trace: DerivedTrace, identity: str) -> list[Span]:
    """Fill in the span of a start, and add those of its phases, which are returned."""
    attributes = span.attributes
    attributes |= {"klog.startup.outcome": start.outcome} | trace.rendering.place(start.first.place)
    for milestone, key in _MILESTONE_KEYS.items():
        if milestone in start.reached_ns:
            attributes[key] = (start.reached_ns[milestone] - start.start_ns) // MS
    attributes |= known({"klog.inferred": start.outcome not in ("ready", "standby")})
    attributes |= known({"klog.incomplete": start.outcome == "unfinished"})
    if start.is_first is not None:
        attributes["klog.startup.first"] = start.is_first
    attributes |= known({"klog.startup.unshown_events": start.unshown_warnings})
    attributes |= known({"klog.startup.waiting_for": start.waiting_for})
    span.events = tuple(map(trace.rendering.event, start.warnings))
    if start.failure:
        mark_failed(span, start.failure, _ERROR_TYPE)
    phases = []
    for phase in start.phases:
        own = f"{identity}phase {phase.name}"
        phases.append(trace.add(span, phase.name, "phase", own, phase.start_ns, phase.end_ns))
        _show_end(phases[-1], phase.finished, start)
    return phases


def _show_end(span: Span, finished: bool, start: Start) -> None:
    if not finished:
        span.attributes["klog.inferred"] = True
        if start.error:
            mark_failed(span, "unfinished when the process ended", _ERROR_TYPE)
