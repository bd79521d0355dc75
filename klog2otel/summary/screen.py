"""A summary as text for a terminal: the conclusions, and then the tables that bear on them."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from klog2otel.common.text import counted, printable
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.summary.data import Finding, IncidentRow, LinkRow, SummaryData
from klog2otel.summary.heading import heading
from klog2otel.summary.overview import overview_lines
from klog2otel.summary.tables import (
    PROBE,
    WHERE,
    Name,
    Table,
    Tables,
    cause_of,
    event_with_gap,
    proof,
    time_shares,
    untold_errors,
    untold_findings,
)
from klog2otel.summary.wording import column_widths, one_line, sentences

HEIGHT, WIDTH = 50, 100

_INDENT = "  "
_INCIDENTS_IN_WORDS = 3
_ROWS, _LINKS = 3, 8
_QUOTE_LENGTH = 240
_LONG_TASK_MS, _MANY = 2000, 10
_SHORTEST_NAME = 16
_DAY = re.compile(r"\d{4}-\d\d-\d\d ").match
_LOG_AND_LINE = re.compile(
    r"(?P<log>.+)(?:(?::| line )(?P<line>\d+)| (?P<block>Trace\[\d+\]))"
).fullmatch
_KEPT_TOGETHER = re.compile(r"\d m?s\b|\[[^\[\]]{1,60}(?:\[\d+\])?\]")  # a length, or a citation


class _Need(IntEnum):
    """When the screen is full, the parts that are needed least go first."""

    ALWAYS = auto()
    CONCLUSION = auto()
    SUPPORT = auto()


class _Part(NamedTuple):
    need: _Need
    lines: list[str]


_MORE = _Part(_Need.ALWAYS, ["--all shows every table and row."])


def screen(summary: SummaryData, everything: bool = False) -> str:
    """With `everything` it has all incidents, tables and rows, however long that gets."""
    paragraphs = _Screen(summary, everything).paragraphs()
    while len(lines := _joined(paragraphs)) > HEIGHT and not everything:
        _, paragraph, index = max(
            (part.need, paragraph, index)
            for paragraph, parts in enumerate(paragraphs)
            for index, part in enumerate(parts)
        )
        del paragraphs[paragraph][index]
        if paragraphs[-1] != [_MORE]:
            paragraphs.append([_MORE])
    return "\n".join(lines)


class _Screen:
    def __init__(self, summary: SummaryData, everything: bool) -> None:
        self._summary, self._everything, self._tables = summary, everything, Tables(summary)
        self._in_words = summary.incidents[: None if everything else _INCIDENTS_IN_WORDS]
        self._is_whole = True

    def paragraphs(self) -> list[list[_Part]]:
        summary = self._summary
        by_day, beneath = overview_lines(summary, self._everything)
        is_fleet = len(summary.clusters) > 1
        need = _Need.ALWAYS if is_fleet else _Need.SUPPORT
        overview = [_Part(need, [*by_day, *_wrapped(beneath, 7)])]
        self._is_whole &= len(by_day) > len(summary.clusters) or not is_fleet
        conclusion, findings = list(self._conclusion()), list(self._findings())
        if summary.status == "unknown" and not summary.doubts:
            conclusion += findings.pop(0)  # the gravest is then all the answer there is
        paragraphs = [
            [_Part(_Need.ALWAYS, _wrapped(heading(summary), 4))],
            overview * is_fleet,
            conclusion,
            *self._incidents(),
            overview * (not is_fleet),
            [_Part(_Need.CONCLUSION, self._table(self._tables.incidents(len(self._in_words))))],
            *findings,
            [_Part(_Need.SUPPORT, list(self._errors()))],
            *([_Part(_Need.SUPPORT, lines)] for lines in self._details()),
            list(self._limits()),
        ]
        if not (self._is_whole or self._everything):
            paragraphs.append([_MORE])
        return paragraphs

    def _conclusion(self) -> Iterator[_Part]:
        yield _Part(_Need.ALWAYS, _wrapped(self._summary.conclusion, 8))
        for rank, doubt in enumerate(self._summary.doubts):
            text = "Also: " * bool(rank) + _in_brief(doubt)
            yield _Part(_Need.ALWAYS, [*_wrapped(text, 10), *_next(doubt["next"])])

    def _incidents(self) -> Iterator[list[_Part]]:
        """The worst is told in full, and the next few in brief."""
        for rank, incident in enumerate(self._in_words):
            is_repeated = any(incident["next"] == other["next"] for other in self._in_words[:rank])
            step = _next("" if is_repeated else incident["next"])
            cluster = self._tables.cluster_of(incident)
            if rank and not self._everything:
                text = f"Also{f' in {cluster}' * bool(cluster)}: {_in_brief(incident)}"
                yield [_Part(_Need.CONCLUSION, _wrapped(text, 7)), _Part(_Need.SUPPORT, step)]
                continue
            text = f"In {cluster}: " * bool(cluster) + _in_full(incident)
            yield [_Part(_Need.ALWAYS, _wrapped(text, 14)), *self._chain(incident)]
            yield list(self._evidence(incident))
            yield [_Part(_Need.ALWAYS, step)]

    def _chain(self, incident: IncidentRow) -> Iterator[_Part]:
        if not (chain := _links(incident)):
            return
        shown = chain[: None if self._everything else _LINKS]
        title = [f"{self._title('What happened', len(shown), len(chain))}:"]
        for link in shown:
            at = f"{self._tables.at(link['time'])}  " if link["time"] else ""
            text = f"{at}{event_with_gap(link)} [{link['where']}]"
            yield _Part(_Need.CONCLUSION, [*title, *_wrapped(text, 4, _INDENT, " " * len(at))])
            title = []

    def _evidence(self, incident: IncidentRow) -> Iterator[_Part]:
        """The root's own line, and then other lines about it that the chain has not cited."""
        cited = {link["where"]: link["says"] for link in _links(incident)}
        root, *others = incident["evidence"]
        lines = [root] * ('"' not in cited.get(root["where"], ""))
        for line in others:
            is_new = line["where"] not in cited and all(line["says"] != it["says"] for it in lines)
            if line["shows_cause"] and line["text"] and is_new:
                lines.append(line)
        if self._everything:
            lines = incident["evidence"]
        shown, title = lines[: None if self._everything else _ROWS], ["Evidence:"]
        self._is_whole &= len(shown) == len(incident["evidence"])
        for line in shown:
            told = _wrapped(f"{proof(line)} [{line['where']}]", 3, _INDENT, _INDENT)
            need = _Need.CONCLUSION if title else _Need.SUPPORT
            yield _Part(need, [*title, *told, *_quotation(line["text"])])
            title = []

    def _findings(self) -> Iterator[list[_Part]]:
        """Beside an incident, what healthy servers do too would only distract."""
        summary, routine = self._summary, list[_Part]()
        for finding in untold_findings(summary):
            text = _cited(finding.text, finding.where)
            if not finding.routine:
                lines = _wrapped("Also: " * bool(summary.incidents) + text, 6)
                yield [_Part(_Need.CONCLUSION, lines + _next(finding.next))]
            elif self._everything or not summary.incidents or self._stands_out(finding):
                routine.append(_Part(_Need.SUPPORT, _wrapped(f"- {text}", 6, hanging=_INDENT)))
        yield routine

    def _stands_out(self, routine: Finding) -> bool:
        """A webhook that was skipped many times; or a start with one long task, unless something
        has failed."""
        summary = self._summary
        if routine.kind == "webhook":
            return summary.webhooks[0]["failed_open"] >= _MANY
        has_failed = any(row["failed_requests"] or row["consequences"] for row in summary.incidents)
        if routine.kind != "startup" or has_failed:
            return False
        start = summary.startups[0]
        lengths = start["unexplained_ms"], *(task["duration_ms"] for task in start["tasks"])
        return max(lengths) >= _LONG_TASK_MS

    def _errors(self) -> Iterator[str]:
        """For each group: when and where, and then its first line."""
        summary = self._summary
        groups = untold_errors(summary)
        if self._everything:
            groups += [group for group in summary.repeated_errors if group not in groups]
        self._is_whole &= len(groups) >= len(summary.repeated_errors)
        shown = groups[: None if self._everything else _ROWS - bool(summary.incidents)]
        if shown:
            title = "Other errors and warnings" if summary.incidents else "Errors and warnings"
            yield f"{self._title(title, len(shown), len(groups))}:"
        for group in shown:
            when = self._tables.window(group["first"], group["last"])
            head = f"{when}  {counted(group['count'], 'line')}  [{group['where']}]"
            yield from _wrapped(head, 2, _INDENT)
            yield from _quotation(group["text"])

    def _details(self) -> Iterator[list[str]]:
        """Each table, with whether it bears on the case."""
        summary, tables = self._summary, self._tables
        worst = summary.incidents[0] if summary.incidents else None
        kinds = {finding.kind for finding in summary.findings if not finding.routine}
        is_about_requests = bool(worst["requests"] if worst else kinds - {"startup", "errors"})
        has_failures = is_about_requests and any(f["client"] != PROBE for f in summary.failures)
        is_about_clients = bool(kinds & {"load", "flood"})
        is_about_clients |= bool(worst and CAUSES[worst["cause"]].explains == "flood")
        has_several = summary.blocks + summary.api_requests > 1
        if self._everything or is_about_requests:
            yield _wrapped(time_shares(summary, 0.01 if self._everything else 0.6), 3)
        for table, bears_on_it in (
            (tables.failures(), has_failures),
            (tables.timeouts(), not summary.failures),
            (tables.traffic_by_server(), is_about_requests and worst and worst["spared_servers"]),
            (tables.traffic_by_client(), is_about_clients),
            (tables.operations(), is_about_requests and not has_failures and has_several),
            (tables.datastore_operations(), not summary.operations and "datastore" in kinds),
            (tables.clients(), False),
            (tables.stalls(), False),
            (tables.webhooks(), False),
            (tables.starts(), False),
        ):
            if bears_on_it or self._everything:
                yield self._table(table)
            elif table.rows:
                self._is_whole = False

    def _limits(self) -> Iterator[_Part]:
        """Where the cause is known, its next step asks for any log that matters."""
        summary = self._summary
        is_known = summary.incidents and CAUSES[summary.incidents[0]["cause"]].is_known
        is_of_pieces = summary.skipped_lines and not summary.blocks  # as the output of grep is
        if self._everything or is_of_pieces or not is_known:
            need = _Need.CONCLUSION if summary.incidents else _Need.ALWAYS
            yield _Part(need, _wrapped(sentences(*summary.blind_spots), 8))
        if self._everything and (summary.operations or summary.traffic_by_server):
            yield _Part(_Need.ALWAYS, _wrapped(summary.caveat, 3))

    def _table(self, table: Table) -> list[str]:
        if not (rows := table.rows[: None if self._everything else _ROWS]):
            return []
        room = WIDTH - len(_INDENT)
        title = self._title(table.title, len(rows), table.total or len(table.rows))
        log, places = _shared_log([printable(row.get(WHERE, "")) for row in rows])
        places = [f"[{one_line(place, room - 4)}]" * bool(place) for place in places]
        columns = [name for name in rows[0] if name != WHERE]
        day, cells = _shared_day([[row[name] for name in columns] for row in rows])
        title += f" on {day}" * bool(day)
        room_beside = room - 2 - max(map(len, places))
        if "Client" in columns[1:] and len(_aligned(cells, room)[0]) > room_beside:
            if not self._everything:  # what was asked for says more than who asked
                drop, self._is_whole = columns.index("Client"), False
                cells = [(*row[:drop], *row[drop + 1 :]) for row in cells]
        lines = _aligned(cells, room)
        is_beside = len(lines[0]) <= room_beside
        result = _wrapped(f"{title} [{log}]:" if log else f"{title}:", 2)
        for line, place in zip(lines, places, strict=True):
            parts = [f"{line}  {place}"] if is_beside else [line, place and _INDENT + place]
            result += (_INDENT + part.rstrip() for part in parts if part)
        return result

    def _title(self, title: str, shown: int, total: int) -> str:
        self._is_whole &= shown >= total
        return f"{title} ({shown:,} of {total:,})" if shown < total else title


def _links(incident: IncidentRow) -> list[LinkRow]:
    """A chain of one link would only repeat the headline."""
    return incident["chain"] if len(incident["chain"]) > 1 else []


def _in_full(incident: IncidentRow) -> str:
    """An error is left to the chain if that quotes it, and the headline says what it means."""
    errors, quoted = incident["errors"], incident["errors"].partition('"')[2].removesuffix(".")
    is_in_chain = any(quoted in link["says"] for link in _links(incident)[:_LINKS])
    if is_in_chain and (": " in incident["headline"] or not incident["meaning"]):
        errors = ""
    return sentences(cause_of(incident, errors), incident["impact"], incident["recovery"])


def _in_brief(incident: IncidentRow) -> str:
    headline = _cited(incident["headline"], incident["evidence"][0]["where"])
    basis = "" if incident["stated"] else incident["basis"]
    root, impact = incident["evidence"][0], incident["impact"]
    if incident["requests"] == 1 and not root["text"] and root["says"] not in headline:
        impact = f"{root['says']}{', and failed' * incident['failed_requests']}."  # that names it
    rest = incident["errors"], incident["meaning"], impact, incident["aftermath"]
    return sentences(headline, basis, *rest)


def _quotation(text: str) -> list[str]:
    return _wrapped(one_line(text, _QUOTE_LENGTH), 4, _INDENT * 3)


def explanation(summary: SummaryData) -> str:
    """Each candidate for an incident, why it was taken or rejected, and its evidence."""
    lines = _wrapped(heading(summary), 4)
    for row in summary.candidates:
        episodes = f" ({row['episodes']:,} episodes)" * (row["episodes"] > 1)
        judged = "Taken" if row["is_incident"] else "Rejected"
        lines += ["", *_wrapped(f"{judged} by the rule {row['cause']}{episodes}: {row['why']}.", 4)]
        lines += _wrapped(row["headline"], 4, _INDENT)
        for line in row["evidence"]:
            lines += _wrapped(f"- {line['says']} [{line['where']}]", 3, _INDENT)
    if not summary.candidates:
        lines += ["", "No line or request in these logs fits the rule of any cause."]
    return "\n".join(lines)


def _shared_day(rows: list[Sequence[str]]) -> tuple[str, list[Sequence[str]]]:
    """The date with which all rows begin, if there is one, and the rows without it."""
    day = _DAY(rows[0][0])
    if not (day and all(row[0].startswith(day[0]) for row in rows)):
        return "", rows
    return day[0].strip(), [(row[0].removeprefix(day[0]), *row[1:]) for row in rows]


def _shared_log(places: list[str]) -> tuple[str, list[str]]:
    """The log that all rows cite, if there is one, and what is then left of each citation."""
    parts = [match for place in places if (match := _LOG_AND_LINE(place))]
    if len(parts) < max(len(places), 2) or len({part["log"] for part in parts}) > 1:
        return "", places
    return parts[0]["log"], [part["block"] or f"line {part['line']}" for part in parts]


def _joined(paragraphs: list[list[_Part]]) -> list[str]:
    texts = ([line for part in parts for line in part.lines] for parts in paragraphs)
    return [line for lines in texts if lines for line in (*lines, "")][:-1]


def _cited(sentence: str, where: str) -> str:
    return f"{sentence.removesuffix('.')} [{where}]."


def _next(step: str) -> list[str]:
    return _wrapped(f"Next: {step}", 5, hanging=" " * len("Next: ")) if step else []


def _wrapped(text: str, most_lines: int, indent: str = "", hanging: str = "") -> list[str]:
    # Printable text has no NUL, so that can stand for a space at which no line may end.
    text = _KEPT_TOGETHER.sub(lambda match: match[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder=" …",
    )
    return [line.replace("\0", " ") for line in lines]


def _aligned(rows: Sequence[Sequence[str]], room: int) -> list[str]:
    """Lines of equal length. The widest column of names gives way until they fit."""
    cells = [[printable(cell).strip() for cell in row] for row in rows]
    widths = [min(width, room) for width in column_widths(cells)]
    names = [index for index, cell in enumerate(rows[0]) if isinstance(cell, Name)]
    while names and sum(width + 2 for width in widths if width) - 2 > room:
        widest = max(names, key=widths.__getitem__)
        if widths[widest] <= _SHORTEST_NAME:
            break
        widths[widest] -= 1
    cells = [list(map(one_line, row, widths)) for row in cells]
    widths = column_widths(cells)
    return ["  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True) if w) for row in cells]
