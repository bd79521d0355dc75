"""A trace as an item of the page, with the details that selecting it shows."""

from klog2otel.common.text import shortened
from klog2otel.model import Trace
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.viewer.data import Details, Item, Kind, LogLine, Span, milliseconds

_KINDS: dict[str, Kind] = {"trace": "request", "stall": "stall", "startup": "startup"}
_COLOURS = {"startup": "startup", "phase": "startup", "stall": "stall"}


def item_of(record: Traced, trace: Trace) -> tuple[Item, Details]:
    root, resource, fields = trace.root, trace.resource, trace.root.attributes
    kind, file = _KINDS.get(trace.kind, "request"), str(fields.get("log.file.name", ""))
    split = record.split.by_cause() if isinstance(record, Operation) and record.split else {}
    held = [link.trace_id for span in trace.spans for link in span.links]
    item = Item(
        service=resource["service.name"],
        server=resource.get("k8s.pod.name") or resource.get("host.name", ""),
        id=trace.trace_id,
        kind=kind,
        name=root.name,
        start=milliseconds(root.start_ns),
        length=milliseconds(root.duration_ns),
        failed=root.error is not None,
        client=str(fields.get("klog.client", "")) or None,
        path=shortened(str(fields.get("url.path") or fields.get("key") or ""), 300) or None,
        split=split if kind == "request" else None,
        holds=held if kind == "stall" else None,
    )
    facts = [
        ("status", str(fields.get("http.response.status_code", ""))),
        ("user", str(fields.get("user.name", ""))),
        ("client", item.client or ""),
        ("server", item.server),
    ]
    return item, Details(
        spans=_spans_of(record, trace),
        lines=[LogLine(file, number, text) for number, text in trace.lines],
        facts=[fact for fact in facts if fact[1]],
        citation=f"{file}:{fields['klog.line']}",
        error=root.error,
        incomplete=bool(fields.get("klog.incomplete")),
    )


def _spans_of(record: Traced, trace: Trace) -> list[Span]:
    steps = (record, *record.steps) if isinstance(record, Operation) else ()
    causes = {place: step.subject.role.cause for place, step in enumerate(steps)}
    places = {span.span_id: place for place, span in enumerate(trace.spans)}
    parents = {span.parent_id for span in trace.spans}
    spans = []
    for span in trace.spans:
        kind, cause = span.attributes["klog.kind"], causes.get(places[span.span_id])
        attributes = {**span.attributes, **(trace.resource if span is trace.root else {})}
        lines = [
            LogLine(
                str(event.attributes["log.file.name"]),
                int(event.attributes["klog.line"]),
                str(event.attributes["klog.message"]),
                milliseconds(event.time_ns),
            )
            for event in span.events
        ]
        has_steps = kind == "trace" or (kind == "nested" and span.span_id in parents)
        spans.append(
            Span(
                name=span.name,
                parent=places.get(span.parent_id or "", -1),
                start=milliseconds(span.start_ns - trace.root.start_ns),
                end=milliseconds(span.end_ns - trace.root.start_ns),
                service=trace.resource_of(span)["service.name"],
                attributes=[(key, str(value)) for key, value in attributes.items()],
                who=str(span.attributes.get("klog.client", "")) or None
                if kind == "request"
                else None,
                colour=_COLOURS.get(str(kind)) if cause is None else cause,
                inferred=bool(span.attributes.get("klog.inferred")),
                has_gaps=has_steps and cause is None,
                error=span.error,
                lines=lines or None,
                links=[link.trace_id for link in span.links] or None,
            )
        )
    return spans
