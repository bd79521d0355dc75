"""An incident's trace: its evidence, its worst requests and its consequences, by service."""

from collections.abc import Iterator

from klog2otel.common.times import MS
from klog2otel.model import Attributes, Span, Trace
from klog2otel.records.incidents import Citation, Consequence, Incident
from klog2otel.records.provenance import Quote, Writer
from klog2otel.render import attributes as attrs
from klog2otel.render.ids import Ids, derived_span_id, span_id
from klog2otel.render.operations import cut_to_fit, request_span
from klog2otel.render.resources import Resources


def incident_trace(incident: Incident, ids: Ids, resources: Resources) -> Trace:
    trace_id = ids.of_incident(incident)
    root = _root(incident, trace_id)
    spans = [root]
    for span, writer in _children(incident, ids, trace_id, root):
        span.resource = resources.among_others(writer)
        spans.append(span)
    return Trace(trace_id, spans, resources.among_others(incident.writer))


def _root(incident: Incident, trace_id: str) -> Span:
    attributes: Attributes = {
        "klog.kind": "incident",
        "klog.incident.cause": incident.cause,
        "klog.incident.stated": incident.stated,
        "klog.incident.episodes": incident.episodes,
        "klog.incident.requests": incident.request_count,
        "klog.incident.failed_requests": incident.failed_request_count,
        "klog.incident.clients": incident.client_count,
        **attrs.of_place(incident.evidence[0].quote.place),
    }
    if incident.culprit:
        attributes["klog.incident.culprit"] = incident.culprit
    name, times = f"incident: {incident.cause}", (incident.start_ns, incident.end_ns)
    root = Span(name, span_id(trace_id, 0), None, *times, attributes)
    if failed := incident.failed_request_count:
        attrs.mark_failed(root, f"{failed} of {incident.request_count} requests failed", "_OTHER")
    return root


def _children(
    incident: Incident, ids: Ids, trace_id: str, root: Span
) -> Iterator[tuple[Span, Writer]]:
    shown_below = {consequence.quote for consequence in incident.consequences}
    for citation in incident.evidence:
        if citation.kind and citation.quote not in shown_below:  # with no kind, it is a request
            yield _evidence(citation, trace_id, root), citation.writer
    for group in incident.new_errors:
        span = _line_span("new error", "evidence", group.example, trace_id, root)
        span.attributes["klog.count"] = group.count
        yield span, group.writer
    for own_id, request in dict(ids.in_order(incident.requests)).items():
        yield request_span(request, own_id, trace_id, root), request.writer
    for consequence in incident.consequences:
        yield _consequence(consequence, trace_id, root), consequence.writer


def _evidence(citation: Citation, trace_id: str, root: Span) -> Span:
    assert citation.kind
    name, took_ns = _words(citation.kind.name), citation.longest_ns
    span = _line_span(name, "evidence", citation.quote, trace_id, root, took_ns)
    span.attributes["klog.count"] = citation.count
    if took_ns:
        span.attributes["klog.took_ms"] = took_ns // MS
    return span


def _consequence(consequence: Consequence, trace_id: str, root: Span) -> Span:
    span = _line_span(_words(consequence.kind), "consequence", consequence.quote, trace_id, root)
    span.attributes["klog.subject"] = consequence.subject
    return span


def _line_span(
    name: str, kind: str, quote: Quote, trace_id: str, root: Span, took_ns: int = 0
) -> Span:
    """A line that lies outside the incident is moved to its edge, and says by how much."""
    attributes: Attributes = {"klog.kind": kind, "klog.message": quote.text}
    attributes |= attrs.of_place(quote.place)
    own_id = derived_span_id(trace_id, f"{kind} {name} {quote.time_ns} {quote.place.line}")
    span = Span(name, own_id, root.span_id, quote.time_ns - took_ns, quote.time_ns, attributes)
    cut_to_fit(span, root)
    if moved_ms := round((span.end_ns - quote.time_ns) / MS):
        attributes["klog.moved_ms"] = moved_ms
    return span


def _words(name: str) -> str:
    return name.lower().replace("_", " ")
