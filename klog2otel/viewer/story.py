"""What the page says in words, all of it taken from the summary."""

from typing import Final

from klog2otel.common.text import counted
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.report import Report
from klog2otel.summary.data import ErrorRow, Finding, IncidentRow, LineRow, SummaryData
from klog2otel.summary.tables import event_with_gap, notable_errors, title_of
from klog2otel.summary.wording import instant, listed, sentences
from klog2otel.viewer.data import PageIncident, PageLink, Verdict

_MAX_INCIDENTS = 200
_MAX_ERRORS = 30
_MAX_NAMED_FILES = 10
_MAX_NAMED_SERVERS = 3
_PARTS_OF_A_DOUBT: Final = ("headline", "errors", "meaning", "basis", "impact", "aftermath", "next")


def time_of(text: str | None) -> float:
    """0 where the logs tell no time."""
    return instant(text) * 1000


def notes_of(summary: SummaryData, report: Report, left_out: int, has_states: bool) -> list[str]:
    notes = []
    if summary.filters:
        kept = f"It shows {summary.blocks:,} of the {counted(report.blocks, 'slow block')} read."
        made = f"This page was made with {' '.join(summary.filters)}."
        notes.append(sentences(made, kept if summary.blocks < report.blocks else ""))
    if summary.assumed_year:
        notes.append(
            f"The logs name no year, so {summary.assumed_year} is assumed. Set it with --year."
        )
    if left_out:
        notes.append(
            f"The page is full. It keeps the failed and the slowest, and {left_out:,} others are"
            " left out. The conclusions cover them all."
        )
    if not has_states:
        notes.append("The logs hold too many runs to draw each server's state. Give fewer of them.")
    return notes


def verdict_of(summary: SummaryData, files: list[str]) -> Verdict | None:
    """`files` are those that were given. They are named if there is nothing else to show."""
    if not summary.conclusion:
        return None
    has_evidence = bool(summary.operations or summary.traffic_by_server or summary.findings)
    given = [] if has_evidence or not files else [f"Given: {listed(files, _MAX_NAMED_FILES)}."]
    doubts = (sentences(*(row[part] for part in _PARTS_OF_A_DOUBT)) for row in summary.doubts)
    first, stop, rest = summary.conclusion.partition(". ")
    notes = [*filter(None, [rest]), *doubts, *given]
    return Verdict(first + stop.strip(), notes, summary.status == "healthy")


def incidents_of(summary: SummaryData) -> list[PageIncident]:
    names_servers = len({row["server"] for row in summary.servers}) > 1
    rows = summary.incidents[:_MAX_INCIDENTS]
    return [_incident(row, rank, names_servers) for rank, row in enumerate(rows)]


def findings_of(summary: SummaryData) -> list[Finding]:
    """Those that no incident tells already. Repeated errors have a table of their own."""
    untold = (it for it in summary.findings if not it.incident and it.kind != "errors")
    return [finding for finding in untold if not (finding.routine and summary.incidents)]


def errors_of(summary: SummaryData) -> list[ErrorRow]:
    """First those that the summary's screen shows, and then the others that repeat."""
    repeated = [row for row in summary.repeated_errors if row["count"] > 1]
    rows = {(row["citation"], row["text"]): row for row in (*notable_errors(summary), *repeated)}
    return [*rows.values()][:_MAX_ERRORS]


def _incident(row: IncidentRow, rank: int, names_servers: bool) -> PageIncident:
    def link(line: LineRow, says: str, count: int = 1, is_root: bool = False) -> PageLink:
        time, server = time_of(line["time"]), line["server"] if names_servers else ""
        return PageLink(time, server, says, line["text"], line["where"], count, is_root)

    errors = "" if row["evidence"][0]["text"] else row["errors"]  # else the chain quotes them
    servers = list(dict.fromkeys([row["server"], *row["servers"]]))  # that of its root comes first
    # A root with no line and no consequence would only repeat the headline.
    chain = [] if len(row["chain"]) == 1 and not row["chain"][0]["text"] else row["chain"]
    return PageIncident(
        id=row["trace_id"] or f"undated-{rank}",
        title=title_of(row),
        headline=row["headline"],
        about=sentences(errors, row["meaning"], row["basis"], row["impact"]),
        recovery=row["recovery"],
        ongoing=row["ongoing"],
        stated=row["stated"],
        next=row["next"],
        on=listed(servers, _MAX_NAMED_SERVERS) if names_servers else "",
        cluster=row["cluster"],
        client=row["culprit"] if CAUSES[row["cause"]].blames_client else None,
        start=time_of(row["worst_start"]),
        end=time_of(row["worst_end"]),
        span=(time_of(row["start"]), time_of(row["end"])),
        chain=[link(each, event_with_gap(each), is_root=each["is_root"]) for each in chain],
        evidence=[link(each, each["says"], each["count"]) for each in row["evidence"]],
    )
