"""A summary as the first draft of a postmortem, in Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from klog2otel.common.text import counted, printable
from klog2otel.summary.data import ErrorRow, IncidentRow, LineRow, LinkRow, SummaryData
from klog2otel.summary.heading import heading
from klog2otel.summary.overview import LEGEND, overview
from klog2otel.summary.tables import (
    WHERE,
    Table,
    Tables,
    by_time,
    cause_of,
    event,
    proof,
    time_shares,
    untold_errors,
    untold_findings,
)
from klog2otel.summary.wording import listed, ms_between, one_line, roughly, sentences

_MAX_INCIDENTS = 10  # in full; a table has more
_MAX_EVENTS = 30
_MAX_ROWS = 10
_MAX_ERRORS = 5
_MAX_PERIODS = 13
# A word that a renderer might take for markup, a link, a mention or an issue's number.
_RISKY_WORD = re.compile(r"[\\`*_\[\]<>|&~$#@{}]|://|www\.|mailto:|:[a-z]\w*:").search
_PUNCTUATION_AROUND = re.compile(r"""(["(]*)(.+?)([".,;:)]*)""", re.DOTALL).fullmatch


def markdown(summary: SummaryData) -> str:
    tables, incidents = Tables(summary), summary.incidents[:_MAX_INCIDENTS]
    blocks = ["# Postmortem draft", _text(heading(summary))]
    blocks += _section("## Overview", _by_day(summary))
    blocks += _section("## Summary", _conclusion(summary, tables))
    for number, incident in enumerate(incidents, 1):
        if summary.incident_count > 1:
            cluster = tables.cluster_of(incident)
            blocks.append(f"## Incident {number}" + f", in {_text(cluster)}" * bool(cluster))
        for title, parts in _parts_of(incident, tables):
            blocks += _section(f"{'###' if summary.incident_count > 1 else '##'} {title}", parts)
    blocks += _section("## Lesser incidents", [_table(tables.incidents(len(incidents)))])
    blocks += _section("## Other findings", _findings(summary))
    blocks += _section("## Other errors", _errors(summary, tables))
    blocks += _section("## Requests", _requests(summary, tables))
    blocks += _section("## What is not known", _unknowns(summary))
    return "\n\n".join(blocks) + "\n"


def _section(title: str, blocks: Iterable[str]) -> list[str]:
    blocks = list(filter(None, blocks))
    return [title, *blocks] if blocks else []


def _by_day(summary: SummaryData) -> Iterator[str]:
    if by_day := overview(summary, _MAX_PERIODS):
        rows = []
        for name, cells in by_day.rows:
            words = {day.label: cell.word for day, cell in zip(by_day.columns, cells, strict=True)}
            rows.append({"Cluster": name or "", **words})
        yield _text(by_day.conclusion)
        yield _table(Table(by_day.title, rows), len(rows))
        yield LEGEND


def _conclusion(summary: SummaryData, tables: Tables) -> Iterator[str]:
    """A lone incident needs no overview."""
    yield _text(summary.conclusion)
    for doubt in summary.doubts:
        headline = _cited(doubt["headline"], doubt["evidence"][0]["where"])
        rest = sentences(doubt["errors"], doubt["meaning"], doubt["impact"], doubt["next"])
        yield sentences(headline, _text(rest))
    if summary.incident_count > 1:
        yield f"The logs show {counted(summary.incident_count, 'incident')}, the worst first:"
        told = enumerate(summary.incidents[:_MAX_INCIDENTS], 1)
        yield "\n".join(f"{number}. {_text(_in_short(row, tables))}" for number, row in told)


def _in_short(incident: IncidentRow, tables: Tables) -> str:
    what = incident["headline"].partition(": ")[0].removesuffix(".")
    return tables.in_cluster(incident, f"{what}.")


def _parts_of(incident: IncidentRow, tables: Tables) -> Iterator[tuple[str, Iterable[str]]]:
    trace = f"Its trace is `{incident['trace_id']}`." if incident["trace_id"] else ""
    yield "What broke", [sentences(_text(cause_of(incident, incident["errors"])), trace)]
    yield "Impact", _impact(incident, tables)
    changes = [link for link in incident["chain"] if link["kind"] == "change"]
    if changes:
        caution = "These came just before it. That does not prove that they caused it."
        yield "What changed before", [caution, _events(changes, tables)]
    if len(events := [link for link in incident["chain"] if link not in changes]) > 1:
        yield "Timeline", [_events(events, tables)]
    yield "Recovery", _recovery(incident, tables)
    yield "Evidence", _evidence(incident, tables)
    yield "Actions to consider", [_list(map(_text, _actions(incident)))]


def _impact(incident: IncidentRow, tables: Tables) -> Iterator[str]:
    yield _text(incident["impact"])
    items = []
    for loss in incident["consequences"]:
        if loss["kind"] == "lease_lost" and loss["time"]:
            lease = f"The lease {loss['subject']}" if loss["subject"] else "A lease"
            since, until = tables.at(loss["time"]), loss["until"]
            if until:
                length = roughly(ms_between(loss["time"], until))
                items.append(f"{lease} had no leader for {length}, {since} to {tables.at(until)}.")
            else:
                items.append(f"{lease} had no leader from {since}. No log shows it taken again.")
    for noun, names in (("Clients", incident["clients"]), ("Namespaces", incident["namespaces"])):
        items += [f"{noun} most affected: {listed(names, _MAX_ROWS)}."] * bool(names)
    yield _list(map(_text, items[-2 * _MAX_ROWS :]))
    if not (incident["impact"] or items):
        yield "These logs give no count of the requests that it affected."


def _events(links: Sequence[LinkRow], tables: Tables) -> str:
    return _list(_at(link, event(link), tables) for link in links[:_MAX_EVENTS])


def _recovery(incident: IncidentRow, tables: Tables) -> Iterator[str]:
    end = incident["end"]
    last = end and f"Nothing more of it is logged after {tables.at(end)}."
    if incident["worst_end"] != end:
        yield f"The worst episode ended at {tables.at(incident['worst_end'])}."
    yield _text(incident["recovery"] or sentences(last, "No log shows how it ended."))
    restarts = {row["server"]: row for row in incident["consequences"] if row["kind"] == "restart"}
    told = {link["where"] for link in incident["chain"] if link["kind"] == "restart"}
    if not incident["ongoing"]:
        rows = by_time(row for row in restarts.values() if row["where"] not in told)
        yield _list(_at(row, row["says"], tables) for row in rows)


def _evidence(incident: IncidentRow, tables: Tables) -> Iterator[str]:
    """The timeline cites the consequences."""
    told = {row["where"] for row in incident["consequences"]}
    untold = [it for it in incident["evidence"] if it["shows_cause"] or it["where"] not in told]
    lines = by_time(untold[:_MAX_EVENTS])
    yield _list(sentences(_at(line, proof(line), tables), _quote(line["text"])) for line in lines)


def _actions(incident: IncidentRow) -> Iterator[str]:
    if incident["ongoing"]:
        yield "Make sure that it has ended, since the logs stop before it does."
    yield incident["next"]
    if users := sorted({change["user"] for change in incident["changes"]}):
        yield f"Review what {listed(users)} changed just before."
    if any(row["kind"] == "lease_lost" for row in incident["consequences"]):
        yield "Check that the work which waited for a leader, such as rollouts, has caught up."
    if incident["failed_requests"]:
        yield "Check that the clients whose requests failed have retried them."


def _at(line: LineRow, says: str, tables: Tables) -> str:
    time = f"**{tables.at(line['time'])}** " if line["time"] else ""
    return time + _cited(says, line["where"])


def _findings(summary: SummaryData) -> Iterator[str]:
    yield _list(
        sentences(_cited(finding.text, finding.where), _text(finding.next * (not finding.routine)))
        for finding in untold_findings(summary)
        if not (finding.routine and summary.incidents)
    )


def _errors(summary: SummaryData, tables: Tables) -> Iterator[str]:
    def item(group: ErrorRow) -> str:
        when = f"{counted(group['count'], 'line')}, {tables.window(group['first'], group['last'])}"
        return f"{_cited(when, group['where'])} {_quote(group['text'])}"

    if (groups := untold_errors(summary)[:_MAX_ERRORS]) and summary.incidents:
        yield "They need not be related."
    yield _list(map(item, groups))


def _requests(summary: SummaryData, tables: Tables) -> Iterator[str]:
    yield _text(time_shares(summary, least_timed=0.5))
    yield _table(tables.failures() if summary.failures else tables.timeouts())
    if summary.operations or any(row["error_rate"] for row in summary.traffic_by_server):
        yield _table(tables.traffic_by_server()) if len(summary.traffic_by_server) > 1 else ""
        yield _table(tables.traffic_by_client())
        yield _text(summary.caveat) if summary.traffic_by_client else ""


def _unknowns(summary: SummaryData) -> Iterator[str]:
    items = list(summary.blind_spots)
    if summary.incidents:
        items.append("These logs do not show how workloads and their users were affected.")
    yield _list(map(_text, items))


def _table(table: Table, most_rows: int = _MAX_ROWS) -> str:
    if not (rows := table.rows[:most_rows]):
        return ""
    total, columns = table.total or len(table.rows), list(rows[0])
    grid = [columns, ["---"] * len(columns)]
    grid += ([(_code if name == WHERE else _text)(row[name]) for name in columns] for row in rows)
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in grid)
    title = table.title + f" ({len(rows)} of {total:,})" * (total > len(rows))
    return "\n".join([f"{title}:", "", *lines])


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _cited(text: str, where: str) -> str:
    return f"{_text(text.removesuffix('.'))} ({_code(where)})."


def _quote(log_text: str) -> str:
    return _code(one_line(log_text, 400))


def _text(text: str) -> str:
    """Sentences that may hold log text. Each word that could be read as markup becomes code."""
    words = []
    for word in printable(text).split():
        if _RISKY_WORD(word) and (parts := _PUNCTUATION_AROUND(word)):
            word = parts[1] + _code(parts[2]) + parts[3]
        words.append(word)
    # A line that begins like this would be a list or a rule.
    return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))", r"\1\\\2", " ".join(words))


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""
