"""A startup's milestones as a trace: phases, the caches waited for, and slow requests."""

import re
from collections.abc import Mapping

from klog2otel.common.text import shortened
from klog2otel.common.times import MS
from klog2otel.diagnosis.observed import distinct
from klog2otel.diagnosis.startup import Startup
from klog2otel.model import Attributes, Span, Trace
from klog2otel.render.build import file_name
from klog2otel.render.ids import Ids, derived_span_id, span_id

# Each phase and the milestone that ends it.
_PHASES = (
    ("configure", "reconciler"),
    ("install APIs", "api_added"),
    ("prepare to serve", "serving"),
    ("sync caches", "caches"),
    ("bootstrap", "ready"),
)
_TYPE_ARGUMENTS = re.compile(r"\[[^,\]]*\.(\w+)[,\]].*")


def startup_trace(startup: Startup, ids: Ids, resource: Mapping[str, str]) -> Trace:
    marks = _marks(startup)
    outcome, end, error = _outcome(startup, marks)
    start, first = startup.start_ns, startup.first
    trace_id = ids.of_trace("startup", start, " ".join(first.message.split()[:5]))
    attributes: Attributes = {
        "klog.kind": "startup",
        "klog.startup.outcome": outcome,
        "log.file.name": file_name(first.file),
        "klog.line": first.line,
    }
    for mark in ("serving", "caches", "priority_classes"):
        if mark in marks:
            attributes[f"klog.startup.{mark}_ms"] = (marks[mark] - start) // MS
    if outcome != "ready":
        attributes["klog.inferred"] = True
    if outcome == "unfinished":
        attributes["klog.incomplete"] = True
    if startup.unshown_events:
        attributes["klog.startup.unshown_events"] = startup.unshown_events
    root = Span(
        "kube-apiserver startup", span_id(trace_id, 0), None, start, max(end, start), attributes
    )
    root.events = tuple(event for event in startup.events if event.time_ns <= end)
    phases = _phases(trace_id, root, marks, stuck=outcome in ("failed", "unfinished"))
    spans = [root, *phases, *_waits(trace_id, startup, root, phases)]
    if outcome in ("failed", "unfinished"):
        _name_what_it_waited_for(spans, error)
    for block in distinct(startup.requests):
        if block.root.start_ns < end:
            parent = _holder(phases, block.root.start_ns, min(block.root.end_ns, end)) or root
            spans.append(block.as_request_span(trace_id, parent))
    return Trace(trace_id, spans, resource)


def _marks(startup: Startup) -> dict[str, int]:
    marks = dict(startup.marks)
    ends = [wait.end_ns for wait in startup.waits if wait.end_ns]
    went_on = "ready" in marks or ("priority_classes" in marks and not startup.death)
    if "serving" in marks and ends and (went_on or len(ends) == len(startup.waits)):
        marks["caches"] = max(*ends, marks["serving"])
    return marks


def _outcome(startup: Startup, marks: dict[str, int]) -> tuple[str, int, str | None]:
    if "ready" in marks:
        return "ready", marks["ready"], None
    if startup.death:
        return "failed", startup.last_ns, startup.death
    if "priority_classes" in marks or ("caches" in marks and startup.interruption):
        end = max(marks.get("priority_classes", 0), marks.get("caches", 0))
        return "ready not logged", end, None
    if startup.interruption:
        return "failed", startup.last_ns, f"{startup.interruption} before it was ready"
    return "unfinished", startup.last_ns, None


def _phases(trace_id: str, root: Span, marks: dict[str, int], stuck: bool) -> list[Span]:
    phases = []
    start, names = root.start_ns, []
    for index, (name, mark) in enumerate(_PHASES):
        names.append(name)
        is_last = not any(later in marks for _, later in _PHASES[index + 1 :])
        if mark not in marks and not is_last:
            continue  # older releases log no added API, so two phases cannot be told apart
        end = min(max(marks.get(mark, root.end_ns), start), root.end_ns)
        attributes: Attributes = {"klog.kind": "phase"}
        if mark not in marks:
            attributes["klog.inferred"] = True
        label = names[0] if names == ["install APIs", "prepare to serve"] else " and ".join(names)
        if end > start or (stuck and mark not in marks):
            own_id = derived_span_id(trace_id, f"phase {label}")
            phases.append(Span(label, own_id, root.span_id, start, end, attributes))
        if mark not in marks:
            break
        start, names = end, []
    return phases


def _waits(trace_id: str, startup: Startup, root: Span, phases: list[Span]) -> list[Span]:
    spans = []
    for index, wait in enumerate(startup.waits):
        start = min(max(wait.start_ns, root.start_ns), root.end_ns)
        end = max(min(wait.end_ns or root.end_ns, root.end_ns), start)
        attributes: Attributes = {"klog.kind": "wait", "klog.wait": wait.name}
        if end != wait.end_ns:
            attributes["klog.inferred"] = True
        name = shortened(_TYPE_ARGUMENTS.sub(r"[\1]", wait.name).lstrip("*"), 80)
        parent = _holder(phases, start, end) or root
        own_id = derived_span_id(trace_id, f"wait {index} {wait.name}")
        spans.append(Span(f"wait {name}", own_id, parent.span_id, start, end, attributes))
    return spans


def _holder(phases: list[Span], start: int, end: int) -> Span | None:
    return next((p for p in phases if p.start_ns <= start and end <= p.end_ns), None)


def _name_what_it_waited_for(spans: list[Span], error: str | None) -> None:
    root = spans[0]
    unfinished = [span for span in spans[1:] if "klog.inferred" in span.attributes]
    caches = [
        span.name.removeprefix("wait ") for span in unfinished if "klog.wait" in span.attributes
    ]
    waited_for = shortened(", ".join(caches or [span.name for span in unfinished]), 1000)
    if waited_for:
        root.attributes["klog.startup.waiting_for"] = waited_for
    if error:
        root.error = f"{error}; still waiting for: {waited_for}" if waited_for else error
        for span in unfinished:
            span.error = "unfinished when the process ended"
        for span in (root, *unfinished):
            span.attributes["error.type"] = "startup_failed"
