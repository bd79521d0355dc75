"""A summary as one screen of text: the conclusions first, and as many tables as then fit."""

import re
import textwrap
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from klog2otel.common.text import printable, shortened
from klog2otel.summary.data import IncidentRow, SummaryData
from klog2otel.summary.heading import heading
from klog2otel.summary.tables import Table, Tables, named_server, notable_errors, time_shares
from klog2otel.summary.wording import one_line, sentences

WIDTH = 100
HEIGHT = 50

_INDENT = " " * 10  # the labels of tables stand in it
_ROOM = WIDTH - len(_INDENT)
_MAX_CUT = 6  # characters that a row's cells give up, to keep its place on the same line
_INCIDENTS_IN_WORDS = 3
_MAX_CITATION_LENGTH = 70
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
    in_words = _incidents_in_words(summary)
    paragraphs = [
        [_Part(_Need.ALWAYS, _wrapped(heading(summary), most=4))],
        [_Part(_Need.ALWAYS, _wrapped(summary.verdict or ""))],
        *(list(_incident(each, in_words[:index], summary)) for index, each in enumerate(in_words)),
        list(_findings(summary)),
        list(_tables(summary, in_words)),
        list(_limits(summary)),
    ]
    while len(lines := _joined(paragraphs)) > HEIGHT:
        _, paragraph, index = max(
            (part.need, paragraph, index)
            for paragraph, parts in enumerate(paragraphs)
            for index, part in enumerate(parts)
        )
        del paragraphs[paragraph][index]
    return "\n".join(lines)


def _joined(paragraphs: list[list[_Part]]) -> list[str]:
    texts = ([line for part in parts for line in part.lines] for parts in paragraphs)
    return [line for lines in texts if lines for line in (*lines, "")][:-1]


def _incidents_in_words(summary: SummaryData) -> list[IncidentRow]:
    """The worst few. One that would read like an earlier one goes into the table."""
    different: dict[object, IncidentRow] = {}
    for incident in summary.incidents:
        different.setdefault((incident["cause"], incident["culprit"], incident["errors"]), incident)
    return list(different.values())[:_INCIDENTS_IN_WORDS]


def _incident(
    incident: IncidentRow, worse: list[IncidentRow], summary: SummaryData
) -> Iterator[_Part]:
    first = incident["evidence"][0]
    effects = sentences(incident["impact"], incident["aftermath"])
    is_named = first["server"] in incident["headline"] + effects
    place = _place(None if is_named else first["server"], first["citation"], summary)
    cause = sentences(_cited(incident["headline"], place), incident["errors"], incident["basis"])
    if not worse:
        lines = [*_wrapped(cause, most=12), *_wrapped(effects, most=6), *_next(incident["next"])]
        yield _Part(_Need.ALWAYS, lines)
        return
    yield _Part(_Need.CONCLUSION, _wrapped(sentences(cause, effects), most=7))
    if all(incident["next"] != other["next"] for other in worse):
        yield _Part(_Need.SUPPORT, _next(incident["next"]))


def _findings(summary: SummaryData) -> Iterator[_Part]:
    """A routine finding calls for no next step. Beside an incident, the tables do for it."""
    has_odd_start = bool(summary.startups and summary.startups[0]["unexplained_ms"])
    nothing_failed = not any(incident["failed_requests"] for incident in summary.incidents)
    cited = set()
    for finding in summary.findings:
        if finding.incident or (finding.kind == "slowest" and finding.citation in cited):
            continue
        cited.add(finding.citation)
        text = _cited(finding.text, _place(finding.server, finding.citation, summary))
        if not finding.routine:
            yield _Part(_Need.CONCLUSION, _wrapped(text, most=6) + _next(finding.next))
        elif not summary.incidents or (
            finding.kind == "startup" and has_odd_start and nothing_failed
        ):
            yield _Part(_Need.SUPPORT, _wrapped(text, most=5))


def _cited(sentence: str, place: str) -> str:
    return f"{sentence.removesuffix('.')} [{place}]."


def _tables(summary: SummaryData, in_words: list[IncidentRow]) -> Iterator[_Part]:
    tables = Tables(summary)

    def part(need: _Need, table: Table, most: int = 3) -> _Part:
        return _Part(need, _table(table, most, summary))

    yield part(_Need.CONCLUSION, tables.incidents(in_words))
    yield _Part(_Need.SUPPORT, list(_errors(summary, tables)))
    yield part(_Need.SUPPORT, tables.failures())
    yield part(_Need.SUPPORT, tables.traffic_by_server())
    yield part(_Need.SUPPORT, tables.traffic_by_client())
    yield part(_Need.SUPPORT, tables.stalls())
    yield part(_Need.SUPPORT, tables.webhooks())
    if shares := time_shares(summary):
        yield _Part(_Need.SUPPORT, _labelled("TIME", shares))
    yield part(_Need.DETAIL, tables.startups() if summary.startups else tables.other_starts(), 2)
    yield part(_Need.DETAIL, tables.operations())
    yield part(_Need.DETAIL, tables.datastore_operations(), 2)
    if len(summary.clients) > 1 and not summary.traffic_by_client:
        clients = (f"{shortened(c['name'], 40)} {c['count']:,}×" for c in summary.clients[:4])
        text = f"{', '.join(clients)} (frequent callers are caught most)"
        yield _Part(_Need.DETAIL, _labelled("CLIENTS", text))


def _limits(summary: SummaryData) -> Iterator[_Part]:
    need = _Need.ALWAYS if summary.verdict else _Need.LIMIT
    yield _Part(need, _wrapped(sentences(*summary.blind_spots), most=8))
    if summary.operations or summary.traffic_by_server:
        yield _Part(_Need.ALWAYS, _wrapped(summary.caveat))


def _errors(summary: SummaryData, tables: Tables) -> Iterator[str]:
    """For each group: when and where, and then its first line."""
    told = {f.citation for f in summary.findings if f.kind == "errors" and not f.incident}
    groups = [group for group in notable_errors(summary) if group["citation"] not in told]
    shown = groups[: 2 if summary.incidents else 3]
    for group in shown:
        when = tables.window(group["first"], group["last"])
        place = _place(group["server"], group["citation"], summary)
        more = f" (+{len(groups) - len(shown):,} more)" * (group is shown[-1] is not groups[-1])
        head = f"{group['count']:,}× at {when} [{place}]{more}"
        yield from _labelled("ERRORS" * (group is shown[0]), head)
        yield from _wrapped(one_line(group["text"], 230), _INDENT + "  ", _INDENT + "  ", most=3)


def _table(table: Table, most: int, summary: SummaryData) -> list[str]:
    """Where a row and its place do not fit on one line, the place goes beneath the row."""
    if not (rows := table.rows[:most]):
        return []
    cells = [list(map(printable, row.cells)) for row in rows]
    places = [_place(row.server, row.citation, summary) for row in rows]
    lines, beside_place = _aligned(cells, _ROOM), _ROOM - 2 - max(map(len, places))
    if len(lines[0]) <= beside_place + _MAX_CUT and beside_place > _ROOM // 3:
        pairs = zip(_aligned(cells, beside_place), places, strict=True)
        lines = [f"{line}  {place}".rstrip() for line, place in pairs]
    else:
        beneath = (place and f"  [{one_line(place, _ROOM - 4)}]" for place in places)
        lines = [
            line.rstrip() for pair in zip(lines, beneath, strict=True) for line in pair if line
        ]
    if left := table.total - len(rows):
        more = f"(+{left:,})"
        lines[-1:] = (
            [f"{lines[-1]}  {more}"] if len(lines[-1] + more) + 2 <= _ROOM else [lines[-1], more]
        )
    return [
        f"{'' if index else table.label:{len(_INDENT)}}{line}" for index, line in enumerate(lines)
    ]


def _aligned(cells: list[list[str]], room: int) -> list[str]:
    """Lines of equal length. The widest column gives way until they fit."""
    widths = [min(max(map(len, column)), room) for column in zip(*cells, strict=True)]
    while sum(width + 2 for width in widths if width) - 2 > room:
        widths[widths.index(max(widths))] -= 1
    return [
        "  ".join(shortened(cell, w).ljust(w) for cell, w in zip(row, widths, strict=True) if w)
        for row in cells
    ]


def _place(server: str | None, citation: str, summary: SummaryData) -> str:
    named = one_line(named_server(server, citation, summary), 40)
    return printable(", ".join(filter(None, (named, _compact(citation)))))


def _compact(citation: str) -> str:
    """A citation without the parts of its path that tell nothing."""

    def short_folder(match: re.Match[str]) -> str:
        is_only_container = match["pod"].startswith(match["container"])
        return f"…{match['pod']}…/" + f"{match['container']}/" * (not is_only_container)

    return one_line(_POD_FOLDER.sub(short_folder, citation), _MAX_CITATION_LENGTH)


def _next(step: str) -> list[str]:
    return _wrapped(f"Next: {step}", "  ", "  ", most=3)


def _labelled(label: str, text: str) -> list[str]:
    return _wrapped(text, label.ljust(len(_INDENT)), _INDENT, most=3)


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
