"""A summary as one screen of text: the conclusions first, and as many tables as then fit."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from klog2otel.common.text import printable, shortened
from klog2otel.summary.data import ErrorRow, Finding, IncidentRow, SummaryData
from klog2otel.summary.heading import heading
from klog2otel.summary.tables import Row, Table, Tables, notable_errors, time_shares
from klog2otel.summary.wording import one_line, sentences

WIDTH = 100
HEIGHT = 50

_LABEL_WIDTH = 10
_INCIDENTS_IN_WORDS = 3
_MAX_CITATION_LENGTH = 48
# The kubelet's folder of a pod is NAMESPACE_POD_UID, and holds a folder for each container.
_POD_FOLDER = re.compile(
    r"[^/_]+_(?P<pod>[^/_]+_[0-9a-f]{4})[0-9a-f-]{28,32}/(?P<container>[^/]+)/"
)


class _Need(IntEnum):
    """When the screen is full, the parts that are needed least go first."""

    ALWAYS = auto()
    CONCLUSION = auto()
    LIMIT = auto()
    SUPPORT = auto()
    DETAIL = auto()


class _Part(NamedTuple):
    need: _Need
    lines: list[str]


def screen(summary: SummaryData) -> str:
    groups = [
        [_Part(_Need.ALWAYS, _wrapped(heading(summary), most=4))],
        *_Conclusions(summary).paragraphs(),
        list(_tables(summary)),
        list(_limits(summary)),
    ]
    while len(lines := _joined(groups)) > HEIGHT:
        places = [
            (part.need, g, p) for g, group in enumerate(groups) for p, part in enumerate(group)
        ]
        _, group, part = max(places)
        del groups[group][part]
    return "\n".join(lines)


def _joined(groups: list[list[_Part]]) -> list[str]:
    paragraphs = ([line for part in group for line in part.lines] for group in groups)
    return [line for lines in paragraphs if lines for line in (*lines, "")][:-1]


class _Conclusions:
    def __init__(self, summary: SummaryData) -> None:
        self._summary = summary

    def paragraphs(self) -> Iterator[list[_Part]]:
        summary = self._summary
        if summary.verdict:
            yield [_Part(_Need.ALWAYS, _wrapped(summary.verdict))]
        for index, incident in enumerate(summary.incidents[:_INCIDENTS_IN_WORDS]):
            yield list(self._incident(incident, is_worst=index == 0))
        findings = [finding for finding in summary.findings if not finding.incident]
        yield [part for finding in findings for part in self._finding(finding)]

    def _incident(self, incident: IncidentRow, is_worst: bool) -> Iterator[_Part]:
        headline = self._cited(incident["headline"], incident["evidence"][0]["citation"])
        cause = sentences(headline, incident["errors"], incident["basis"])
        effects = sentences(incident["impact"], incident["aftermath"])
        if is_worst:
            lines = [*_wrapped(cause, most=12), *_wrapped(effects, most=6)]
            yield _Part(_Need.ALWAYS, lines + _next(incident["next"]))
        else:
            yield _Part(_Need.CONCLUSION, _wrapped(sentences(cause, effects), most=6))
            yield _Part(_Need.SUPPORT, _next(incident["next"]))

    def _finding(self, finding: Finding) -> Iterator[_Part]:
        """A routine finding calls for no next step, and is left out beside an incident."""
        summary = self._summary
        if finding.routine and summary.incidents:
            return
        is_named = finding.server in finding.citation or len(summary.servers) < 2
        text = self._cited(finding.text, finding.citation, "" if is_named else finding.server)
        if finding.routine:
            yield _Part(_Need.SUPPORT, _wrapped(text, most=5))
        else:
            yield _Part(_Need.CONCLUSION, _wrapped(text, most=6) + _next(finding.next))

    def _cited(self, text: str, citation: str, server: str = "") -> str:
        place = ", ".join(filter(None, (server, _compact(citation))))
        return f"{text.removesuffix('.')} [{place}]."


def _tables(summary: SummaryData) -> Iterator[_Part]:
    tables = Tables(summary)

    def part(need: _Need, table: Table, most: int) -> _Part:
        return _Part(need, _table(table, most, summary))

    yield part(_Need.CONCLUSION, tables.incidents(_INCIDENTS_IN_WORDS), 3)
    told = {finding.citation for finding in summary.findings if finding.kind == "errors"}
    errors = [group for group in notable_errors(summary) if group["citation"] not in told]
    yield _Part(_Need.SUPPORT, _errors(errors, summary, tables))
    yield part(_Need.SUPPORT, tables.failures(), 3)
    yield part(_Need.SUPPORT, tables.traffic_by_server(), 3)
    yield part(_Need.SUPPORT, tables.traffic_by_client(), 3)
    yield part(_Need.SUPPORT, tables.stalls(), 3)
    yield part(_Need.SUPPORT, tables.webhooks(), 3)
    if shares := time_shares(summary):
        yield _Part(_Need.SUPPORT, _labelled("TIME", shares))
    yield part(_Need.DETAIL, tables.startups(), 2)
    if not summary.startups:
        yield part(_Need.DETAIL, tables.other_starts(), 2)
    yield part(_Need.DETAIL, tables.operations(), 3)
    yield part(_Need.DETAIL, tables.datastore_operations(), 2)
    if summary.clients and not summary.traffic_by_client:
        clients = (f"{shortened(c['name'], 40)} {c['count']:,}×" for c in summary.clients[:4])
        text = f"{', '.join(clients)} (frequent callers are caught most)"
        yield _Part(_Need.DETAIL, _labelled("CLIENTS", text))


def _limits(summary: SummaryData) -> Iterator[_Part]:
    need = _Need.ALWAYS if summary.verdict else _Need.LIMIT
    yield _Part(need, _wrapped(sentences(*summary.blind_spots), most=8))
    if summary.operations or summary.traffic_by_server:
        yield _Part(_Need.ALWAYS, _wrapped(summary.caveat))


def _errors(groups: Sequence[ErrorRow], summary: SummaryData, tables: Tables) -> list[str]:
    """Two lines for each group: when and where, and then its first line."""
    lines, most = [], 2 if summary.incidents else 3
    for index, group in enumerate(groups[:most]):
        cells = f"{group['count']:,}×", tables.window(group["first"], group["last"])
        row = Row(cells, group["server"], group["citation"])
        left = len(groups) - most if index == most - 1 else 0
        lines += _table(Table("" if index else "ERRORS", [row], 1 + max(left, 0)), 1, summary)
        text = one_line(printable(group["text"]), WIDTH - _LABEL_WIDTH - 2)
        lines.append(" " * (_LABEL_WIDTH + 2) + text)
    return lines


def _table(table: Table, most: int, summary: SummaryData) -> list[str]:
    if not (rows := table.rows[:most]):
        return []
    more = f"  (+{table.total - len(rows):,})" * (table.total > len(rows))
    cells = [[*map(printable, row.cells), printable(_place(row, summary))] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = WIDTH - _LABEL_WIDTH - len(more) - 2 * (sum(map(bool, widths)) - 1)
    while sum(widths) > room:
        # The last column says where to look, so it gives way only when the others are narrow.
        widest = max(widths[:-1])
        widths[widths.index(widest) if widest > 10 else -1] -= 1
    lines = [
        "  ".join(
            shortened(cell, width).ljust(width)
            for cell, width in zip(row, widths, strict=True)
            if width
        )
        for row in cells
    ]
    lines[-1] = lines[-1].rstrip() + more
    return [
        f"{'' if index else table.label:{_LABEL_WIDTH}}{line}".rstrip()
        for index, line in enumerate(lines)
    ]


def _place(row: Row, summary: SummaryData) -> str:
    """A row names its server when there are several, unless its citation does."""
    needs_server = row.server and len(summary.servers) > 1 and row.server not in row.citation
    server = one_line(row.server, 30) if needs_server and row.server else ""
    return " ".join(filter(None, (server, _compact(row.citation))))


def _compact(citation: str) -> str:
    """A citation without the parts of its path that tell nothing."""

    def short_folder(match: re.Match[str]) -> str:
        is_only_container = match["pod"].startswith(match["container"])
        return f"…{match['pod']}…/" + f"{match['container']}/" * (not is_only_container)

    return one_line(_POD_FOLDER.sub(short_folder, citation), _MAX_CITATION_LENGTH)


def _next(step: str) -> list[str]:
    return _wrapped(f"Next: {step}", "  ", "  ", most=3)


def _labelled(label: str, text: str) -> list[str]:
    return _wrapped(text, label.ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH, most=2)


def _wrapped(text: str, first: str = "", later: str = "", most: int | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" …",
    )
