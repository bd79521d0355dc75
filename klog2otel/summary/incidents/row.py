"""An incident as a row of the summary."""

from klog2otel.common.times import MS
from klog2otel.records.incidents import Citation, Consequence, Incident
from klog2otel.records.provenance import Quote, Writer
from klog2otel.summary.data import ConsequenceRow, EvidenceRow, IncidentRow, LineRow
from klog2otel.summary.incidents import cause, effects
from klog2otel.summary.incidents.effects import Surroundings
from klog2otel.summary.incidents.evidence import described
from klog2otel.summary.incidents.next_step import next_step
from klog2otel.summary.rows import error_row
from klog2otel.summary.shown import Shown


def incident_row(incident: Incident, around: Surroundings, shown: Shown) -> IncidentRow:
    server = shown.presenter.server
    return {
        "cause": incident.cause,
        "culprit": shown.culprit(incident),
        "stated": incident.stated,
        "start": shown.iso_if_known(incident.start_ns),
        "end": shown.iso_if_known(incident.end_ns),
        "duration_ms": incident.duration_ns // MS if incident.start_ns else 0,
        "trace_id": trace_id_of(incident, shown),
        "episodes": incident.episodes,
        "server": server(incident.writer),
        "servers": sorted(set(map(server, incident.writers))),
        "spared_servers": sorted(set(map(server, incident.spared))),
        "requests": incident.request_count,
        "failed_requests": incident.failed_request_count,
        "evidence": [_evidence(cited, incident, shown) for cited in incident.evidence],
        "consequences": [_consequence(each, shown) for each in incident.consequences],
        "new_errors": [error_row(group, shown) for group in incident.new_errors],
        "headline": cause.headline(incident, shown),
        "basis": cause.basis(incident),
        "errors": cause.errors(incident, shown),
        "impact": effects.impact(incident, shown),
        "aftermath": effects.aftermath(incident, around, shown),
        "next": next_step(incident, around.coverage, shown),
    }


def trace_id_of(incident: Incident, shown: Shown) -> str | None:
    """An incident whose lines have no time gets no trace."""
    return shown.presenter.trace_id(incident) if incident.end_ns else None


def _evidence(cited: Citation, incident: Incident, shown: Shown) -> EvidenceRow:
    """Evidence of no kind is the incident's worst request."""
    number = incident.requests[0].number if cited.kind is None and incident.requests else None
    line = _line(cited.writer, cited.quote, described(cited), shown, number)
    return {**line, "count": cited.count}


def _consequence(consequence: Consequence, shown: Shown) -> ConsequenceRow:
    writer, presenter = consequence.writer, shown.presenter
    is_lease = consequence.kind == "lease_lost"
    return {
        "kind": consequence.kind,
        "subject": presenter.name(consequence.subject) if is_lease else presenter.server(writer),
        **_line(writer, consequence.quote, effects.told(consequence, shown), shown),
    }


def _line(
    writer: Writer, quote: Quote, says: str, shown: Shown, number: int | None = None
) -> LineRow:
    return {
        **shown.cited(writer, quote.place, quote.time_ns, number),
        "time": shown.iso_if_known(quote.time_ns),
        "text": shown.presenter.text(quote.text),
        "says": says,
    }
