"""Warning and error lines that a reader must hear of, whether or not a rule knows them."""

from collections.abc import Iterator

from klog2otel.common.text import counted
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Incident
from klog2otel.summary.findings.context import Context, Gravity, Ranked

_MAX_FINDINGS = 3


def dominant_errors(context: Context) -> Iterator[Ranked]:
    shown = context.shown
    for group in [group for group in context.errors if group.dominates][:_MAX_FINDINGS]:
        example = group.example
        when = f", at {shown.window(group.start_ns, group.end_ns)}" if group.start_ns else ""
        shape = "are errors of many shapes, such as" if group.is_mixed else "are like"
        text = (
            f"{group.count:,} of the log's {counted(max(group.log_lines, group.count), 'line')}"
            f" {shape} {shown.quote(example.text, 240)}{when}."
        )
        cited = shown.cited(group.writer, example.place, example.time_ns)
        place = context.place_without_trace(cited, group.start_ns, group.end_ns)
        step = "what this error names, and what happened just before its first line."
        incident = incident_citing(group, context)
        yield context.ranked(Gravity.NOTABLE, "errors", text, step, place, incident)


def incident_citing(group: ErrorGroup, context: Context) -> Incident | None:
    """The worst incident whose evidence has lines of this kind from this server."""
    if group.kind is None:
        return None
    server_of = context.shown.server_of
    for incident in context.incidents:
        if incident.start_ns <= group.end_ns and group.start_ns <= incident.end_ns:
            cited = ((line.kind, server_of(line.writer)) for line in incident.evidence)
            if (group.kind, server_of(group.writer)) in cited:
                return incident
    return None
