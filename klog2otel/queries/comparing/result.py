"""What `compare` returns, and its screen. Field names are the keys of `compare --json`."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from klog2otel.common.text import counted, printable
from klog2otel.summary.wording import aligned, column_widths, one_line, roughly, seconds

_WIDTH = 100
_ROWS_ON_SCREEN = 6
_AROUND_ERROR = re.compile(
    r'"Unhandled Error" err=|(?: (?!err(?:or)?=)[\w-]{1,40}=(?:"[^"]{0,200}"|\w{1,20})){1,20}$'
)

Kind = Literal["incident", "request", "slow", "client", "error", "startup", "release", "flag"]
Measures = dict[str, Any]


class Compared(TypedDict):
    kind: Kind
    name: str
    before: Measures | None  # None if that side has no such thing
    after: Measures | None
    change: Literal["regression", "improvement"] | None


class Extent(TypedDict):
    start: str | None
    end: str | None
    seconds: float  # that its logs cover
    logs: list[str]


@dataclass(frozen=True)
class Comparison:
    """`str(comparison)` is the screen. `rows` has all that was compared, the changes first."""

    before: Extent
    after: Extent
    regressions: list[Compared]
    improvements: list[Compared]
    rows: list[Compared]
    not_compared: list[str]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        return "\n\n".join("\n".join(lines) for lines in _paragraphs(self) if lines)


def _lengths(it: Measures) -> str:
    failed = f", {it['failed']:,} failed" if it["failed"] else ""
    lengths = "/".join(seconds(it[key]) for key in ("p50_ms", "p90_ms", "p99_ms"))
    return f"{it['count']:,}: {lengths}{failed}"


def _harm(it: Measures) -> str:
    hit = f", {counted(it['requests'], 'request')}" if it["requests"] else ""
    return counted(it["episodes"], "episode") + hit


_TABLES: dict[Kind, tuple[str, Callable[[Measures], str]]] = {
    "incident": ("INCIDENTS", _harm),
    "request": ("REQUESTS, count: p50/p90/p99", _lengths),
    "slow": ("SLOW ONLY, count: p50/p90/p99", _lengths),
    "client": ("CLIENTS", lambda it: f"{it['per_second']:,g}/s"),
    "error": ("ERRORS THAT CHANGED", lambda it: counted(it["count"], "line")),
    "startup": ("STARTUPS", lambda it: seconds(it["p50_ms"])),
    "release": ("RELEASES", lambda it: it["value"]),
    "flag": ("FLAGS", lambda it: one_line(it["value"], 24) or '""'),
}
_MARKS = {"regression": "worse", "improvement": "better", None: ""}


def _paragraphs(comparison: Comparison) -> Iterator[list[str]]:
    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(
            printable(text), _WIDTH, subsequent_indent=" " * 8, break_on_hyphens=False
        )

    def heading(label: str, it: Extent) -> list[str]:
        moment = it["start"] and datetime.fromisoformat(it["start"])
        start = f" from {moment:%Y-%m-%d %H:%M:%S %Z}" if moment else ""
        length = roughly(round(it["seconds"] * 1000))
        return wrapped(f"{label} {length}{start}, {', '.join(it['logs'])}")

    yield heading("Before:", comparison.before) + heading("After: ", comparison.after)
    worse, better = len(comparison.regressions), len(comparison.improvements)
    verdict = counted(worse, "regression") if worse else "No regression"
    scope = " in what could be compared" if comparison.not_compared else ""
    gains = f" and {counted(better, 'improvement')}" if better else ""
    has_incident = any(row["kind"] == "incident" and row["after"] for row in comparison.rows)
    warning = " The logs after do show an incident." * (has_incident and not worse)
    yield [f"{verdict}{gains}{scope}.{warning}"]
    for kind in _TABLES:
        rows = [row for row in comparison.rows if row["kind"] == kind]
        if kind == "error":
            rows = [row for row in rows if row["change"] or not (row["before"] and row["after"])]
        elif kind == "release":
            rows = [
                row for row in rows if row["after"] and row["before"] not in (None, row["after"])
            ]
        yield _table(kind, rows) if rows else []
    yield [line for text in comparison.not_compared for line in wrapped(f"Not compared: {text}")]


def _table(kind: Kind, rows: list[Compared]) -> list[str]:
    title, cell = _TABLES[kind]
    lines = [(title, "before", "after", "")]
    for row in rows[:_ROWS_ON_SCREEN]:
        was, now = (cell(it) if it else "none" for it in (row["before"], row["after"]))
        lines.append((row["name"], was, now, _MARKS[row["change"]]))
    cells = [[printable(cell) for cell in line] for line in lines]
    _, *widths = column_widths(cells)
    room = max(_WIDTH - sum(width + 2 for width in widths), len(title))
    shown = aligned([[_fitted(name, room), *rest] for name, *rest in cells])
    left_out = Counter(_MARKS[row["change"]] for row in rows[_ROWS_ON_SCREEN:])
    changes = "".join(f", {count} {mark}" for mark, count in left_out.items() if mark)
    return shown + [f"and {left_out.total():,} more{changes} (see --json)"] * bool(left_out)


def _fitted(name: str, room: int) -> str:
    """A cut keeps both ends of a text, so the words that klog puts around an error go first."""
    return one_line(_AROUND_ERROR.sub("", name) if len(name) > room else name, room)
