"""What the page says in words, all of it taken from the summary."""

from datetime import datetime
from typing import Final

from klog2otel.common.text import counted
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.report import Report
from klog2otel.summary.data import ErrorRow, Finding, IncidentRow, LineRow, SummaryData
from klog2otel.summary.tables import event, notable_errors, title_of
from klog2otel.summary.wording import listed, ms_between, roughly, sentences
from klog2otel.viewer.data import PageIncident, PageLink, Verdict

_MAX_INCIDENTS = 200
_MAX_ERRORS = 30
_MAX_NAMED_FILES = 10
_MAX_NAMED_SERVERS = 3
_PARTS_OF_A_DOUBT: Final = ("headline", "errors", "meaning", "basis", "impact", "aftermath", "next")


def time_of(text: str | None) -> float:
    """0 where the logs tell no time."""
    return datetime.fromisoformat(text).timestamp() * 1000 if text else 0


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
    several = len({row["server"] for row in summary.servers}) > 1
    return [
        PageIncident(
            id=row["trace_id"] or f"undated-{rank}",
            title=title_of(row),
            headline=row["headline"],
            about=_about(row),
            recovery=row["recovery"],
            ongoing=row["ongoing"],
            stated=row["stated"],
            next=row["next"],
            on=listed([*dict.fromkeys([row["server"], *row["servers"]])], _MAX_NAMED_SERVERS)
            if several
            else "",
            cluster=row["cluster"],
            client=row["culprit"] if CAUSES[row["cause"]].blames_client else None,
            start=time_of(row["worst_start"]),
            end=time_of(row["worst_end"]),
            span=(time_of(row["start"]), time_of(row["end"])),
            chain=_chain(row, several),
            evidence=[_link(it, it["says"], several, it["count"]) for it in row["evidence"]],
        )
        for rank, row in enumerate(summary.incidents[:_MAX_INCIDENTS])
    ]


def findings_of(summary: SummaryData) -> list[Finding]:
    """Those that no incident tells already. Repeated errors have a table of their own."""
    untold = (it for it in summary.findings if not it.incident and it.kind != "errors")
    return [finding for finding in untold if not (finding.routine and summary.incidents)]


def errors_of(summary: SummaryData) -> list[ErrorRow]:
    """First those that the summary's screen shows, and then the others that repeat."""
    repeated = [row for row in summary.repeated_errors if row["count"] > 1]
    rows = {(row["citation"], row["text"]): row for row in (*notable_errors(summary), *repeated)}
    return [*rows.values()][:_MAX_ERRORS]


def _about(row: IncidentRow) -> str:
    """Without the errors that the chain quotes."""
    errors = "" if row["evidence"][0]["text"] else row["errors"]
    return sentences(errors, row["meaning"], row["basis"], row["impact"])


def _chain(row: IncidentRow, names_server: bool) -> list[PageLink]:
    """A root with no line and no consequence would only repeat the headline."""
    chain, root = row["chain"], row["evidence"][0]["where"]
    if len(chain) == 1 and not chain[0]["text"]:
        return []
    links = []
    for link in chain:
        says = event(link)
        if link["time"] and link["until"] and link["count"] == 1:
            says += f"; no leader for {roughly(ms_between(link['time'], link['until']))}"
        links.append(_link(link, says, names_server))
        links[-1].is_root = link["where"] == root and not any(it.is_root for it in links)
    return links


def _link(row: LineRow, says: str, names_server: bool, count: int = 1) -> PageLink:
    server = row["server"] if names_server else ""
    return PageLink(time_of(row["time"]), server, says, row["text"], row["where"], count)
