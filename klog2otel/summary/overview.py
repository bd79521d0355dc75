"""Clusters by day, as the screen, the draft and the page show them."""

from collections.abc import Callable
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple

from klog2otel.common.text import counted, printable
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.summary.data import ClusterRow, DayRow, SummaryData
from klog2otel.summary.wording import aligned, instant, one_line, sentences

LEGEND = (
    "ok: no incident. ok 3/7: none on the 3 of 7 days that logs cover. ?: the logs cannot tell."
)

_SCREEN_COLUMNS, _SCREEN_ROWS, _NAME_WIDTH = 7, 8, 19
_MOST_TRENDS = 3
_HALF_A_DAY_S = 12 * 3600
_MONTHS = 13  # that a year touches
# For a year of months, which leaves a cell five letters.
_SHORT_WORDS = dict(cause.labels for cause in CAUSES.values()) | {"no log": "-"}
_UNITS: tuple[tuple[str, Callable[[date], str]], ...] = (
    ("day", lambda day: f"{day:%b} {day.day}"),
    ("week", lambda day: f"{(monday := day - timedelta(day.weekday())):%b} {monday.day}"),
    ("month", lambda day: f"{day:%b %Y}"),
    ("quarter", lambda day: f"Q{(day.month + 2) // 3} {day.year}"),
    ("year", lambda day: str(day.year)),
)


class Column(NamedTuple):
    label: str
    first: date
    last: date


class Cell(NamedTuple):
    word: str
    status: str  # a Status, or `none` if no log covers it
    severity: int = 0
    incidents: int = 0


class Overview(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[tuple[str | None, list[Cell]]]  # by cluster, the worst first
    conclusion: str


def overview(summary: SummaryData, most_columns: int) -> Overview | None:
    """None for one cluster, unless its logs tell of several days and not just of a midnight."""
    clusters = summary.clusters
    days = [date.fromisoformat(day["day"]) for cluster in clusters for day in cluster["days"]]
    if not days:
        return None
    if len(clusters) == 1:
        known = sum(day["status"] != "unknown" for day in clusters[0]["days"])
        if known < 2 or instant(summary.end) - instant(summary.start) < _HALF_A_DAY_S:
            return None
    first = min(days)
    every = [first + timedelta(number) for number in range((max(days) - first).days + 1)]
    for unit, label in _UNITS:
        spans = [(name, list(own)) for name, own in groupby(every, label)]
        if len(spans) <= (max(most_columns, _MONTHS) if unit == "month" else most_columns):
            break
    columns = [Column(name, own[0], own[-1]) for name, own in spans[-max(most_columns, _MONTHS) :]]
    rows = [(cluster["name"], _cells(cluster, columns)) for cluster in clusters]
    subject = counted(len(clusters), "cluster") if len(clusters) > 1 else "The worst cause"
    title = f"{subject} by {unit} ({summary.day_zone})"
    return Overview(title, columns, rows, _conclusion(clusters))


def overview_lines(summary: SummaryData, everything: bool) -> tuple[list[str], str]:
    """The table for a terminal, and the sentences that go beneath it."""
    if not (table := overview(summary, _SCREEN_COLUMNS)):
        return [], ""
    rows = table.rows[: None if everything else _SCREEN_ROWS]
    is_narrow = len(table.columns) > _SCREEN_COLUMNS
    grid = [["", *(c.label[:3] if is_narrow else c.label for c in table.columns)]]
    for name, cells in rows:
        shown = printable(name or "(unnamed)" * (len(table.rows) > 1))
        words = (_short(cell.word) if is_narrow else cell.word for cell in cells)
        grid.append([one_line(shown, _NAME_WIDTH), *words])
    if not any(row[0] for row in grid):  # a lone cluster with no name
        grid = [row[1:] for row in grid]
    lines = aligned(grid, gap=" " if is_narrow else "  ")
    title = table.title + f", the worst {len(rows)}" * (len(rows) < len(table.rows))
    legend = _legend({cell.word for _, cells in rows for cell in cells}, is_narrow)
    return [f"{title}:", *(f"  {line}" for line in lines)], sentences(table.conclusion, legend)


def _short(word: str) -> str:
    return "ok*" if word.startswith("ok ") else _SHORT_WORDS.get(word, word)


def _legend(used: set[str], is_narrow: bool) -> str:
    """Only for the words that do not speak for themselves."""
    meanings = {"?": "the logs cannot tell"} if "?" in used else {}
    if partly := sorted(word for word in used if word.startswith("ok ")):
        meanings["ok*" if is_narrow else partly[0]] = "no incident, but only some days have logs"
    if is_narrow:
        meanings |= {it: word for word, it in _SHORT_WORDS.items() if word in used and it != word}
    return " ".join(f"{word} = {meaning}." for word, meaning in meanings.items())


def _cells(cluster: ClusterRow, columns: list[Column]) -> list[Cell]:
    days = [(date.fromisoformat(day["day"]), day) for day in cluster["days"]]
    return [
        _cell([day for when, day in days if first <= when <= last], (last - first).days + 1)
        for _, first, last in columns
    ]


def _cell(days: list[DayRow], length: int) -> Cell:
    if not days:
        return Cell("no log", "none")
    worst = max(days, key=lambda day: (day["severity"], day["incidents"]))
    if cause := worst["cause"]:
        count = sum(day["incidents"] for day in days)
        return Cell(CAUSES[cause].labels[0], "incident", worst["severity"], count)
    if healthy := sum(day["status"] == "healthy" for day in days):
        return Cell("ok" if healthy == length else f"ok {healthy}/{length}", "healthy")
    return Cell("?", "unknown")


def _conclusion(clusters: list[ClusterRow]) -> str:
    told = []
    if len(clusters) > 1 and (hit := sum(c["status"] == "incident" for c in clusters)):
        told.append(f"{hit:,} of {len(clusters):,} had incidents.")
    worse = [cluster for cluster in clusters if cluster["trend"]]
    told += (f"{c['name'] or 'It'} is getting worse: {c['trend']}." for c in worse[:_MOST_TRENDS])
    if more := len(worse[_MOST_TRENDS:]):
        told.append(f"The same holds for {counted(more, 'more cluster')}.")
    return " ".join(told)
