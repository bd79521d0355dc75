"""`summarize`: logs in, a Summary out."""

from dataclasses import asdict, dataclass
from typing import Any, Unpack

from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.kinds import Conclusion
from klog2otel.records.operations import CAUSES
from klog2otel.records.starts import LONGEST_BACK_OFF_NS, Start
from klog2otel.report import Report
from klog2otel.summary import rows
from klog2otel.summary.clusters import ClusterTally
from klog2otel.summary.data import StartupRow, SummaryData
from klog2otel.summary.findings import Context, findings_of
from klog2otel.summary.incidents import candidate_row, incident_row
from klog2otel.summary.markdown import markdown
from klog2otel.summary.screen import explanation, screen
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import Totals
from klog2otel.summary.verdict import blind_spots, caveat, is_notable, outcome


@dataclass(frozen=True)
class Summary(SummaryData):
    """`str(summary)` is the screen that the command prints. Lists have their worst row first."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_markdown(self) -> str:
        """The first draft of a postmortem."""
        return markdown(self)

    def as_text(self, everything: bool = False) -> str:
        """One screen, or with `everything` all incidents, tables and rows."""
        return screen(self, everything)

    def explain(self) -> str:
        """Each candidate for an incident, and why it was taken or rejected."""
        return explanation(self)

    def __str__(self) -> str:
        return self.as_text()


def summarize(
    source: Inputs,
    *,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> Summary:
    """Say what was slow and why. The arguments are those of `read`."""
    reading = Reading(source, settle(options, jobs=jobs), report)
    tally = Tally(reading)
    for record in reading.conclusions():
        tally.add(record)
    return tally.summary()


class Tally(Totals):
    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self._reading, self._clusters = reading, ClusterTally(reading)

    def add(self, record: Conclusion) -> None:
        super().add(record)
        self._clusters.add(record)

    def summary(self) -> Summary:
        """Call it after the last record, when the servers' names are final."""
        context = Context(self, self._reading.presenter)
        return _summary(context, self._clusters, self._reading.report)


def _summary(context: Context, clusters: ClusterTally, report: Report) -> Summary:
    totals, shown, presenter = context.totals, context.shown, context.shown.presenter
    coverage, slow, findings = totals.coverage, totals.slow, findings_of(context)
    result = outcome(context, findings, report)
    traffic_by_server = rows.traffic_by_server(totals.traffic_by_writer, shown)
    return Summary(
        services=_services(shown),
        start=shown.start,
        end=shown.end,
        zone=str(shown.zone),
        zone_assumed=coverage.zone_assumed,
        blocks=slow.blocks,
        incomplete_blocks=report.incomplete_blocks,
        skipped_lines=report.skipped_lines,
        unreadable_files=report.unreadable_files,
        failed_blocks=slow.failed_blocks,
        stall_count=totals.stalls.count,
        findings=findings,
        startups=_startups(context),
        stalls=[rows.stall_row(stall, shown) for stall in context.stalls],
        failures=[rows.request_row(failure, shown) for failure in context.failures],
        leases_at_risk=[rows.lease_row(key[1], lease, shown) for key, lease in context.leases],
        time_ms={cause: slow.time_by_cause[cause] for cause in CAUSES},
        webhooks=[rows.webhook_row(webhook, context.stalls, shown) for webhook in context.webhooks],
        operations=rows.group_rows(slow.by_name, presenter.text, shown),
        clients=rows.group_rows(slow.by_client, presenter.client, shown, by_count=True),
        caveat=caveat(has_traffic=bool(traffic_by_server)),
        status=result.status,
        verdict=result.conclusion if result.status == "healthy" else None,
        conclusion=result.conclusion,
        incidents=[incident_row(each, shown) for each in context.conditions],
        incident_count=totals.conditions.count,
        doubts=list(result.doubts),
        candidates=[
            candidate_row(each, shown)
            for each in (*context.conditions, *totals.rejected.worst_first())
        ],
        blind_spots=blind_spots(totals, report.advice, result.status == "healthy"),
        repeated_errors=[rows.error_row(g, shown, _is_shown(g, context)) for g in context.errors],
        servers=[
            {"server": presenter.server_name(server), "service": shown.service(server)}
            for server in shown.servers
        ],
        process_starts=[rows.process_row(start, shown) for start in totals.other_starts.records()],
        api_requests=slow.api_requests,
        failed_api_requests=slow.failed_api_requests,
        datastore_operations=rows.group_rows(totals.store.by_name, presenter.text, shown),
        traffic_by_server=traffic_by_server,
        traffic_by_client=rows.traffic_by_client(totals.traffic_by_client, shown),
        time_by_step_ms={
            presenter.text(step): ms for step, ms in slow.time_by_step.most_common() if ms > 0
        },
        assumed_year=coverage.assumed_year,
        clusters=clusters.rows(result.status, totals.conditions.count),
        day_zone=str(clusters.zone),
        filters=shown.filters,
        timeouts=[
            rows.timeout_row(timeouts, shown)
            for timeouts in sorted(totals.timeouts.values(), key=lambda each: -each.count)
        ],
    )


def _is_shown(group: ErrorGroup, context: Context) -> bool:
    """Beside an incident, a node's and an add-on's errors and all warnings would only distract."""
    if context.conditions and context.is_aside(group):
        return False
    is_expected = group.kind and context.is_expected(group.writer, group.start_ns, group.end_ns)
    return is_notable(group, context) and not is_expected


def _services(shown: Shown) -> list[str]:
    """A service is listed without a version only if none of its servers tells one."""
    writers = [program.writer for program in shown.coverage.programs]
    services = {shown.presenter.service(writer) for writer in writers if not writer.is_unknown}
    services |= {shown.service(server) for server in shown.servers} - {""}
    return sorted(s for s in services if not any(o.startswith(f"{s} ") for o in services))


def _startups(context: Context) -> list[StartupRow]:
    def died_later(start: Start) -> bool:
        return not start.is_stuck and any(
            run.start_ns <= start.start_ns <= run.end_ns <= start.end_ns + LONGEST_BACK_OFF_NS
            and context.shown.is_same_process(run.writer, start.writer)
            for run in deaths
        )

    deaths = [r for r in context.totals.runs if r.how_ended not in (None, "stopped", "unknown")]
    return [rows.startup_row(start, died_later(start), context.shown) for start in context.startups]
