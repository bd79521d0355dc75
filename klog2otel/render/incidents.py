"""The traces of trouble: a stall with the requests that met it, and an incident with its evidence,
its consequences and its worst requests."""

from klog2otel.common.text import counted
from klog2otel.common.times import MS
from klog2otel.model import Span, Trace
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Incident, Stall
from klog2otel.records.provenance import Quote, Writer
from klog2otel.render.attributes import Rendering, known, mark_failed
from klog2otel.render.derived import DerivedTrace
from klog2otel.render.ids import derived_span_id
from klog2otel.render.operations import cut_to_fit

EVIDENCE_NAMES = {FactKind.SLOW_SYNC: "etcd slow fsync", FactKind.SLOW_APPLY: "etcd slow apply"}


def stall_trace(stall: Stall, rendering: Rendering) -> Trace:
    trace = DerivedTrace(stall, "storage stall", "stall", rendering)
    root, requests = trace.root, rendering.ids.in_order(stall.requests)
    opener = requests[0][1]
    root.attributes |= {
        "klog.stall.requests": len(requests),
        "klog.stall.clients": stall.clients,
        "klog.stall.timeouts": stall.timeouts,
        "klog.stall.released": stall.released,
        "klog.stall.released_within_ms": stall.released_within_ms,
        **rendering.place(opener.place),
        **known({"klog.inferred": stall.end_inferred}),
    }
    for fact in stall.evidence:
        root.events += (rendering.event(fact.quote, EVIDENCE_NAMES[fact.kind]),)
        root.events[-1].attributes["klog.took_ms"] = fact.took_ns // MS
    if stall.timeouts:
        mark_failed(root, f"{counted(stall.timeouts, 'request')} timed out", "timeout")
    for own_id, request in requests:
        trace.add_request(root, request, own_id)
    return Trace(trace.id, trace.spans, rendering.resource(opener.writer))


def incident_trace(incident: Incident, rendering: Rendering) -> Trace:
    trace = DerivedTrace(incident, f"incident: {incident.title}", "incident", rendering)
    root, failed, taken_ids = trace.root, incident.failed_request_count, set[str]()
    root.attributes |= {
        "klog.incident.cause": incident.cause,
        "klog.incident.stated": incident.stated,
        "klog.incident.episodes": incident.episodes,
        "klog.incident.requests": incident.request_count,
        "klog.incident.failed_requests": failed,
        "klog.incident.clients": incident.client_count,
        **rendering.place(incident.evidence[0].quote.place),
        **known({"klog.incident.error_class": incident.error.name if incident.error else None}),
        **known({"klog.incident.culprit": incident.culprit}),
    }
    if failed:
        mark_failed(root, f"{failed} of {incident.request_count} requests failed", "_OTHER")

    def attribute_to(writer: Writer, span: Span) -> None:
        while span.span_id in taken_ids:  # two servers logged the same at the same instant
            span.span_id = derived_span_id(trace.id, span.span_id)
        taken_ids.add(span.span_id)
        span.resource = rendering.among_others(writer)

    # A citation with no kind is a request, which has a span of its own like a consequence.
    consequent = {each.quote for each in incident.consequences} - {incident.evidence[0].quote}
    lines = [(c.kind.name, c) for c in incident.evidence if c.kind and c.quote not in consequent]
    if lines or incident.new_errors:
        heading = _add_heading(trace, "evidence")
        for group in incident.new_errors:
            event = rendering.event(group.example)
            event.time_ns = min(max(event.time_ns, root.start_ns), root.end_ns)
            event.attributes["klog.count"] = group.count
            heading.events += (event,)
        for label, citation in lines:
            span = _add_line(trace, heading, label, "evidence", citation.quote, citation.longest_ns)
            span.attributes["klog.count"] = citation.count
            if citation.longest_ns:
                span.attributes["klog.took_ms"] = citation.longest_ns // MS
            attribute_to(citation.writer, span)
    if incident.consequences:
        heading = _add_heading(trace, "consequences")
        for consequence in incident.consequences:
            span = _add_line(trace, heading, consequence.kind, "consequence", consequence.quote)
            span.attributes["klog.subject"] = consequence.subject
            attribute_to(consequence.writer, span)
    for own_id, request in dict(rendering.ids.in_order(incident.requests)).items():
        attribute_to(request.writer, trace.add_request(root, request, own_id))
    return Trace(trace.id, trace.spans, rendering.among_others(incident.writer))


def _add_heading(trace: DerivedTrace, name: str) -> Span:
    """Viewers sort spans by start. This one keeps its children above the many requests."""
    return trace.add(trace.root, name, "heading", name, trace.root.start_ns, trace.root.end_ns)


def _add_line(
    trace: DerivedTrace, parent: Span, label: str, kind: str, quote: Quote, took_ns: int = 0
) -> Span:
    """A line that lies outside the incident is moved to its edge, and says by how much."""
    name, time_ns = label.lower().replace("_", " "), quote.time_ns
    span = trace.add(parent, name, kind, f"{kind} {name} {time_ns}", time_ns - took_ns, time_ns)
    span.attributes |= known({"klog.message": quote.text}) | trace.rendering.place(quote.place)
    cut_to_fit(span, parent)
    span.attributes |= known({"klog.moved_ms": round((span.end_ns - time_ns) / MS)})
    return span
