"""The Summary, and how it is made from a finished tally."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from klog2otel.common.times import MS
from klog2otel.options import ALL_KINDS
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.operations import CAUSES
from klog2otel.records.provenance import Server, Writer
from klog2otel.records.starts import LONGEST_BACK_OFF_NS, Start
from klog2otel.report import Report
from klog2otel.summary import rows
from klog2otel.summary.data import Finding, StartupRow, SummaryData, TrafficRow
from klog2otel.summary.findings import Context, findings_of
from klog2otel.summary.incidents import candidate_row, incident_row
from klog2otel.summary.markdown import markdown
from klog2otel.summary.screen import explanation, screen
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import Group, Groups, Totals
from klog2otel.summary.verdict import blind_spots, caveat, is_notable, outcome
from klog2otel.summary.wording import seconds

__all__ = ["Finding", "Summary", "summary_of"]
_OTHERS = "(others)"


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


def summary_of(totals: Totals, presenter: Presenter, report: Report) -> Summary:
    coverage, slow = totals.coverage, totals.slow
    shown = Shown(presenter, coverage)
    context = Context(totals, shown)
    findings, filters = findings_of(context), list(_filters(shown))
    result = outcome(context, findings, _scope(filters, report), not report.unreadable_files)
    other_starts = totals.other_starts.records()
    traffic_by_server = _traffic_by_server(totals.traffic_by_writer, shown)
    return Summary(
        services=_services(totals, shown),
        start=shown.iso(coverage.period.start_ns) if coverage.period else None,
        end=shown.iso_if_known(coverage.period.end_ns),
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
        operations=[
            rows.group_row(*named, shown)
            for named in _named(slow.by_name, _by_time, presenter.text)
        ],
        clients=[
            rows.group_row(*named, shown)
            for named in _named(slow.by_client, _by_count, presenter.client)
        ],
        caveat=caveat(has_traffic=bool(traffic_by_server)),
        status=result.status,
        verdict=result.conclusion if result.status == "healthy" else None,
        conclusion=result.conclusion,
        incidents=[incident_row(each, coverage, shown) for each in context.conditions],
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
        process_starts=[rows.process_row(start, shown) for start in other_starts],
        api_requests=slow.api_requests,
        failed_api_requests=slow.failed_api_requests,
        datastore_operations=[
            rows.group_row(*named, shown)
            for named in _named(totals.store.by_name, _by_time, presenter.text)
        ],
        traffic_by_server=traffic_by_server,
        traffic_by_client=_traffic_by_client(totals.traffic_by_client, shown),
        time_by_step_ms={
            presenter.text(step): ms for step, ms in slow.time_by_step.most_common() if ms > 0
        },
        assumed_year=coverage.assumed_year,
        filters=filters,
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


def _scope(filters: list[str], report: Report) -> str:
    if report.unreadable_files:
        return "in the logs that could be read"
    return "within these filters" if filters else "in these logs"


def _services(totals: Totals, shown: Shown) -> list[str]:
    """A service is listed without a version only if none of its servers tells one."""
    writers = [program.writer for program in totals.coverage.programs]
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


def _by_time(group: Group) -> int:
    return group.total_ms


def _by_count(group: Group) -> int:
    return group.count


def _named(
    groups: Groups[str], size: Callable[[Group], int], show: Callable[[str], str]
) -> list[tuple[str, Group]]:
    """The largest first. Ties go by the real name, so that redaction changes no order."""
    ordered = sorted(groups.by_key().items(), key=lambda pair: (-size(pair[1]), pair[0] or ""))
    return [
        (_OTHERS if name is None else show(name) if name else "(unnamed)", group)
        for name, group in ordered
    ]


def _traffic_by_client(groups: Groups[tuple[str, str]], shown: Shown) -> list[TrafficRow]:
    """An account is named where one user agent has several."""
    merged = sorted(groups.by_key().items(), key=lambda pair: (-pair[1].total_ms, pair[0] or ()))
    accounts = Counter(client[0] for client, _ in merged if client and client[1])

    def name_of(agent: str, account: str) -> str:
        name = shown.presenter.client(agent) if agent else "(unnamed)"
        if account and (accounts[agent] > 1 or not agent):
            return (
                f"{name} as {shown.presenter.user(account).removeprefix('system:serviceaccount:')}"
            )
        return f"{name} (not logged in)" if accounts[agent] and not account else name

    return [
        rows.traffic_row(name_of(*client) if client else _OTHERS, group, shown)
        for client, group in merged
    ]


def _traffic_by_server(groups: Groups[Writer], shown: Shown) -> list[TrafficRow]:
    merged: defaultdict[Server | None, Group] = defaultdict(Group)
    for writer, group in groups.by_key().items():
        merged[shown.server_of(writer) if writer else None].absorb(group)
    return [
        rows.traffic_row(shown.presenter.server_name(server) if server else _OTHERS, group, shown)
        for server, group in sorted(merged.items(), key=lambda pair: -pair[1].total_ms)
    ]


def _filters(shown: Shown) -> Iterator[str]:
    settings = shown.presenter.settings
    for flag, time_ns in (("--since", settings.since_ns), ("--until", settings.until_ns)):
        if time_ns is not None:
            yield f"{flag} {shown.iso(time_ns).replace('.000', '')}"
    if settings.min_duration_ns:
        yield f"--min-duration {seconds(settings.min_duration_ns // MS).replace(' ', '')}"
    if settings.kinds != ALL_KINDS:
        yield f"--only {','.join(sorted(settings.kinds))}"
