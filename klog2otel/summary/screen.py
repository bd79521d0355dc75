"""A summary as one screen of text: the conclusions first, and as many tables as then fit."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from klog2otel.common.text import shortened
from klog2otel.summary.data import Finding, IncidentRow, SummaryData
from klog2otel.summary.heading import heading
from klog2otel.summary.layout import INDENT, labelled, place, table_lines, wrapped
from klog2otel.summary.tables import Table, Tables, notable_errors, time_shares
from klog2otel.summary.wording import one_line, sentences

HEIGHT = 50

_INCIDENTS_IN_WORDS = 3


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
        [_Part(_Need.ALWAYS, wrapped(heading(summary), most_lines=4))],
        [_Part(_Need.ALWAYS, wrapped(summary.verdict or "", 4))],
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
    where = place(None if is_named else first["server"], first["citation"], summary)
    cause = sentences(_cited(incident["headline"], where), incident["errors"], incident["basis"])
    if not worse:
        lines = [
            *wrapped(cause, most_lines=12),
            *wrapped(effects, most_lines=6),
            *_next(incident["next"]),
        ]
        yield _Part(_Need.ALWAYS, lines)
        return
    yield _Part(_Need.CONCLUSION, wrapped(sentences(cause, effects), most_lines=7))
    if all(incident["next"] != other["next"] for other in worse):
        yield _Part(_Need.SUPPORT, _next(incident["next"]))


def _findings(summary: SummaryData) -> Iterator[_Part]:
    cited = set()
    for finding in summary.findings:
        if finding.incident or (finding.kind == "slowest" and finding.citation in cited):
            continue
        cited.add(finding.citation)
        text = _cited(finding.text, place(finding.server, finding.citation, summary))
        if not finding.routine:
            yield _Part(_Need.CONCLUSION, wrapped(text, most_lines=6) + _next(finding.next))
        elif _deserves_words(finding, summary):
            yield _Part(_Need.SUPPORT, wrapped(text, most_lines=5))


def _deserves_words(routine: Finding, summary: SummaryData) -> bool:
    """Beside an incident, the tables are enough for a routine finding. Only a start with
    unexplained time is an exception, and only if no request failed."""
    if not summary.incidents:
        return True
    is_odd_start = routine.kind == "startup" and summary.startups[0]["unexplained_ms"] > 0
    return is_odd_start and not any(incident["failed_requests"] for incident in summary.incidents)


def _cited(sentence: str, where: str) -> str:
    return f"{sentence.removesuffix('.')} [{where}]."


def _tables(summary: SummaryData, in_words: list[IncidentRow]) -> Iterator[_Part]:
    tables = Tables(summary)

    def part(need: _Need, table: Table, most: int = 3) -> _Part:
        return _Part(need, table_lines(table, most, summary))

    yield part(_Need.CONCLUSION, tables.incidents(in_words))
    yield _Part(_Need.SUPPORT, list(_errors(summary, tables)))
    yield part(_Need.SUPPORT, tables.failures())
    yield part(_Need.SUPPORT, tables.traffic_by_server())
    yield part(_Need.SUPPORT, tables.traffic_by_client())
    yield part(_Need.SUPPORT, tables.stalls())
    yield part(_Need.SUPPORT, tables.webhooks())
    if shares := time_shares(summary):
        yield _Part(_Need.SUPPORT, labelled("TIME", shares))
    yield part(_Need.DETAIL, tables.startups() if summary.startups else tables.other_starts(), 2)
    yield part(_Need.DETAIL, tables.operations())
    yield part(_Need.DETAIL, tables.datastore_operations(), 2)
    if len(summary.clients) > 1 and not summary.traffic_by_client:
        clients = (f"{shortened(c['name'], 40)} {c['count']:,}×" for c in summary.clients[:4])
        text = f"{', '.join(clients)} (frequent callers are caught most)"
        yield _Part(_Need.DETAIL, labelled("CLIENTS", text))


def _limits(summary: SummaryData) -> Iterator[_Part]:
    need = _Need.ALWAYS if summary.verdict else _Need.LIMIT
    yield _Part(need, wrapped(sentences(*summary.blind_spots), most_lines=8))
    if summary.operations or summary.traffic_by_server:
        yield _Part(_Need.ALWAYS, wrapped(summary.caveat, 2))


def _errors(summary: SummaryData, tables: Tables) -> Iterator[str]:
    """For each group: when and where, and then its first line."""
    told = {f.citation for f in summary.findings if f.kind == "errors" and not f.incident}
    groups = [group for group in notable_errors(summary) if group["citation"] not in told]
    shown = groups[: 2 if summary.incidents else 3]
    for index, group in enumerate(shown):
        when = tables.window(group["first"], group["last"])
        head = (
            f"{group['count']:,}× at {when} [{place(group['server'], group['citation'], summary)}]"
        )
        if index == len(shown) - 1 and len(groups) > len(shown):
            head += f"  (+{len(groups) - len(shown):,})"
        yield from labelled("" if index else "ERRORS", head)
        yield from wrapped(one_line(group["text"], 230), 3, INDENT + "  ")


def _next(step: str) -> list[str]:
    return wrapped(f"Next: {step}", 3, "  ")
