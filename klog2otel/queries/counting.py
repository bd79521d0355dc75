"""`top`: the requests in the logs, added up by any of their fields."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import translate
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Unpack

from klog2otel.common.text import counted
from klog2otel.common.times import END_OF_TIME, SECOND, iso
from klog2otel.errors import OptionError
from klog2otel.options import Options, Query, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.inputs import Inputs
from klog2otel.pipeline.presenter import Presenter
from klog2otel.queries import logs_searched, more_than_limit, presented, resources_meant_by
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import AUDIT_LOG, Writer
from klog2otel.records.traffic import UNTIMED, Call, Traffic
from klog2otel.report import Report
from klog2otel.summary.tallies import Group
from klog2otel.summary.wording import aligned, listed, seconds

MAX_ROWS = 20_000  # at twice as many, the smaller half is left out

_FIELDS = (
    *("user", "client", "address", "verb", "resource", "subresource"),
    *("namespace", "object", "status", "server"),
)
_ITEMIZED = {"address", "namespace", "object"}
_MEASURES = {  # as `sort` and as a row name them
    "count": "count",
    "failed": "failed",
    "denied": "denied",
    "time": "total_ms",
    "p50": "p50_ms",
    "p99": "p99_ms",
    "max": "max_ms",
}
# What decides which rows stay, when there are too many.
_WEIGHTS = _MEASURES | {"time": "total_us", "p50": "max_ms", "p99": "max_ms"}
_MAX_LENGTHS = 300_000  # the distinct ones, of all rows together
_MAX_PENDING = 20_000
_LONGEST_CELL = 70
_CONDITION = re.compile(r"\s*(\w+)\s*(!?)=\s*(.*?)\s*", re.DOTALL).fullmatch
_STATUS = re.compile(r"[1-5][0-9x?]{2}|[0-9]{0,2}\*|", re.ASCII).fullmatch

Source = Literal["audit", "http", "blocks"]  # the most complete first
_SOURCES: dict[Source, tuple[str, str]] = {  # the noun for its requests, and what it cannot tell
    "audit": ("audited request", ""),
    "http": ("request", "These are the server's HTTP lines, which name no user."),
    "blocks": (
        "slow request",
        "These are the slow requests alone, from Trace blocks. An audit log has all requests,"
        " with their users and statuses.",
    ),
}

_Key = tuple[Any, ...]


@dataclass(frozen=True)
class Top:
    """Each row has the fields in `by`, and its measures. docs/commands.md lists them."""

    by: list[str]
    source: Source | None
    start: str | None
    end: str | None
    count: int
    rows: list[dict[str, Any]]
    watch_count: int
    watches: list[dict[str, Any]]
    left_out: int  # requests that are in no row, since there were too many rows
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_text(self, limit: int = 20) -> str:
        """At most `limit` rows, and of watches a quarter as many, or the rest. With 0, all."""
        if self.source is None:
            return "\n".join(self.notes)
        period = f", {self.start} to {self.end}" if self.start else ""
        lines = [f"{counted(self.count, _SOURCES[self.source][0])}{period}", *self.notes]
        lines += self._table(self.rows, limit, _CELLS)
        if self.watches:
            lines += ["", f"Apart from these, {counted(self.watch_count, 'watch', 'watches')}:"]
            room = limit and max(limit // 4, limit - len(self.rows), 1)
            lines += self._table(self.watches, room, _WATCH_CELLS)[1:]
        return "\n".join(lines)

    def _table(self, rows: list[dict[str, Any]], limit: int, measures: Iterable[str]) -> list[str]:
        shown = rows[: limit or None]
        columns = [name for name in measures if any(row[name] is not None for row in shown)]
        table = [[*(_CELLS[name][0] for name in columns), *map(str.upper, self.by)]]
        for row in shown:
            cells = ("-" if row[name] is None else _CELLS[name][1](row[name]) for name in columns)
            table.append([*cells, *(_cell(row[name]) for name in self.by)])
        rest = more_than_limit(len(rows) - len(shown), "row")
        return ["", *aligned(table, range(len(columns))), *rest] if rows else []


def _rate(per_second: float) -> str:
    return f"{per_second:,.1f}" if per_second >= 0.05 else "<0.1"


_CELLS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "count": ("COUNT", "{:,}".format),
    "per_second": ("PER S", _rate),
    "failed": ("FAILED", "{:,}".format),
    "denied": ("DENIED", "{:,}".format),
    "total_ms": ("TIME", seconds),
    "p50_ms": ("P50", seconds),
    "p99_ms": ("P99", seconds),
    "max_ms": ("MAX", seconds),
}
_WATCH_CELLS = ("count", "per_second", "failed", "denied")


def top(
    source: Inputs,
    *,
    by: str | Sequence[str] = ("user", "verb", "resource"),
    where: str | Collection[str] = (),
    sort: str = "count",
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> Top:
    """Count requests by the fields in `by`. The other arguments are those of `read`.

    Each of `where` is a condition such as `verb=list,watch`, `status=5xx` or `user!=system:*`.
    `sort` is a measure, with the greatest first, or one of the fields in `by`.
    """
    question = _Question(by, where, sort)
    settings = settle(options, jobs=jobs)
    query = Query(is_itemized=bool(question.names & _ITEMIZED), only_counts=True)
    if settings.kinds.isdisjoint(("requests", "blocks")):
        raise OptionError("--only: top counts requests or blocks, so choose one of those")
    reading = Reading(
        source, replace(settings, query=query, kinds=settings.kinds & {"blocks"}), report
    )
    tallies: defaultdict[Source, _Tally] = defaultdict(lambda: _Tally(question, reading.presenter))
    coverage = Coverage()
    for record in reading.conclusions():
        if isinstance(record, Traffic):
            if record.calls and "requests" in settings.kinds:
                tallies["audit" if record.is_audited else "http"].add(record)
        elif isinstance(record, Operation):
            if call := Call.of(record):
                tallies["blocks"].add_block(record, call)
        else:
            coverage.add(record)
    return _result(question, tallies, reading.presenter, coverage)


class _Condition(NamedTuple):
    name: str
    is_negated: bool
    pattern: re.Pattern[str]

    @classmethod
    def of(cls, text: str) -> "_Condition":
        if not (match := _CONDITION(text)) or match[1].lower() not in _FIELDS:
            allowed = listed(_FIELDS, len(_FIELDS), "or")
            raise OptionError(f"--where {text!r}: give FIELD=VALUE or FIELD!=VALUE, with {allowed}")
        name, values = match[1].lower(), [value.strip() for value in match[3].split(",")]
        if name == "status":
            if not all(_STATUS(value.lower()) for value in values):
                raise OptionError(f"--where {text!r}: give a code such as 403, or a class: 5xx")
            values = [value.lower().replace("x", "?") for value in values]
        elif name == "resource":
            values = [meant for value in values for meant in resources_meant_by(value)]
        globs = (translate(value.replace("[", "[[]")) for value in values)
        ignores_case = name in ("verb", "resource", "subresource")
        return cls(name, bool(match[2]), re.compile("|".join(globs), re.I * ignores_case))

    def holds_for(self, value: object) -> bool:
        return bool(self.pattern.match(str(value or ""))) != self.is_negated


class _Question:
    def __init__(self, by: str | Sequence[str], where: str | Collection[str], sort: str) -> None:
        self.conditions = list(map(_Condition.of, [where] if isinstance(where, str) else where))
        typed = (by if isinstance(by, str) else " ".join(by)).lower().replace(",", " ").split()
        for name in typed or [""]:
            if name not in _FIELDS:
                raise OptionError(f"--by {name!r}: choose from {listed(_FIELDS, len(_FIELDS))}")
        self.fields, self.sort = list(dict.fromkeys(typed)), sort.strip().lower()
        self.call_attributes = [name for name in self.fields if name != "server"]
        if "client" in typed and "user" not in typed:
            # Two service accounts with one user agent are two clients.
            self.fields.insert(self.fields.index("client") + 1, "user")
            self.call_attributes.insert(self.call_attributes.index("client") + 1, "account")
        if self.sort not in (allowed := (*_MEASURES, *self.fields)):
            raise OptionError(f"--sort {sort!r}: choose {listed(allowed, len(allowed), 'or')}")
        self.names = {*self.fields, *(condition.name for condition in self.conditions)}


def _add(row: Group, status: int, lengths_us: list[int]) -> None:
    count, timed_us = len(lengths_us), [length for length in lengths_us if length != UNTIMED]
    row.add([length // 1000 for length in timed_us], count, sum(timed_us))
    row.failed += count * (status >= 500 or status == 429)
    row.denied += count * (status in (401, 403))


def _measures(row: Group, period_ns: int) -> dict[str, Any]:
    is_timed = bool(row.lengths_ms)
    p50, p99 = row.percentiles(50, 99) if is_timed else (None, None)
    return {
        "count": row.count,
        "per_second": round(row.count * SECOND / period_ns, 4) if period_ns >= SECOND else None,
        "failed": row.failed,
        "denied": row.denied,
        "total_ms": row.total_ms if is_timed else None,
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": row.max_ms if is_timed else None,
    }


class _Tally:
    """The rows of one source. Its requests wait by call, since many share one."""

    def __init__(self, question: _Question, presenter: Presenter) -> None:
        self._question, self._presenter = question, presenter
        self._least_us = presenter.settings.min_duration_ns // 1000
        self._pending: dict[Writer, defaultdict[Call, list[int]]] = {}
        self._pending_count = 0
        # By whether they are watches, by their fields but `server`, and by writer if that matters.
        self._rows: defaultdict[tuple[bool, _Key, Writer | None], Group] = defaultdict(Group)
        self.start_ns, self.end_ns = END_OF_TIME, 0
        self.left_out = self.most_missed = 0

    def add(self, traffic: Traffic) -> None:
        pending = self._pending_of(traffic.writer, len(traffic.calls))
        for call, length in zip(traffic.calls, traffic.lengths_us, strict=True):
            pending[call].append(length)
        if traffic.start_ns < self.start_ns:  # a watch may have arrived long before its log began
            rows = (row for row, call in enumerate(traffic.calls) if call.verb != "watch")
            self.start_ns = min([self.start_ns, *map(traffic.end_of, rows)])
        self.end_ns = max(self.end_ns, traffic.start_ns + 1000 * max(traffic.ends_us))

    def add_block(self, block: Operation, call: Call) -> None:
        length = UNTIMED if block.is_stream else block.duration_ns // 1000
        self._pending_of(block.writer, 1)[call].append(length)
        self.start_ns = min(self.start_ns, block.start_ns)
        self.end_ns = max(self.end_ns, block.end_ns)

    def _pending_of(self, writer: Writer, count: int) -> defaultdict[Call, list[int]]:
        if self._pending_count > _MAX_PENDING:
            self.settle()
        self._pending_count += count
        return self._pending.setdefault(writer, defaultdict(list))

    def settle(self) -> None:
        question = self._question
        conditions = [each for each in question.conditions if each.name != "server"]
        needs_writer = "server" in question.names  # which are one server shows only at the end
        for writer, pending in self._pending.items():
            for call, lengths in pending.items():
                if self._least_us:
                    lengths = [length for length in lengths if length >= self._least_us]
                if lengths and all(c.holds_for(getattr(call, c.name)) for c in conditions):
                    values = tuple([getattr(call, name) for name in question.call_attributes])
                    row = self._rows[call.is_watch, values, writer if needs_writer else None]
                    _add(row, call.status, lengths)
        self._pending, self._pending_count = {}, 0
        if is_full := self._length_count() > _MAX_LENGTHS:
            for row in self._rows.values():
                row.round()
        if len(self._rows) > 2 * MAX_ROWS or (is_full and 2 * self._length_count() > _MAX_LENGTHS):
            self._leave_out_smaller_half()

    def _length_count(self) -> int:
        return sum(len(row.lengths_ms) for row in self._rows.values())

    def _leave_out_smaller_half(self) -> None:
        rows, weight = self._rows, attrgetter(_WEIGHTS.get(self._question.sort, "count"), "count")
        ordered = sorted(rows, key=lambda key: weight(rows[key]), reverse=True)
        counts = [rows.pop(key).count for key in ordered[min(len(ordered) // 2, MAX_ROWS) :]]
        self.left_out += sum(counts)
        self.most_missed += max(counts)

    def shown_rows(self, of_watches: bool) -> list[dict[str, Any]]:
        question, presenter = self._question, self._presenter
        conditions = [each for each in question.conditions if each.name == "server"]
        merged: dict[_Key, Group] = {}
        for (is_watch, values, writer), row in self._rows.items():
            server = presenter.servers.of(writer).name if writer else ""
            if is_watch == of_watches and all(each.holds_for(server) for each in conditions):
                if writer and "server" in question.fields:
                    column = question.fields.index("server")
                    values = *values[:column], presenter.server(writer), *values[column:]
                if (known := merged.setdefault(values, row)) is not row:
                    known.absorb(row)
        period_ns = self.end_ns - self.start_ns
        rows = [
            dict(zip(question.fields, key, strict=True)) | _measures(merged[key], period_ns)
            for key in sorted(merged)
        ]
        rows.sort(key=lambda row: -row["count"])
        if measure := _MEASURES.get(question.sort):
            rows.sort(key=lambda row: -(row[measure] or 0))
        else:
            rows.sort(key=lambda row: row[question.sort])
        for shown in rows:  # last, so that redaction changes no order
            for name in question.fields:
                if name != "server":
                    shown[name] = presented(name, shown[name], presenter)
        return rows


def _result(
    question: _Question, tallies: dict[Source, _Tally], presenter: Presenter, coverage: Coverage
) -> Top:
    source = next((name for name in _SOURCES if name in tallies), None)
    if source is None:
        note = f"No request is in {logs_searched(presenter.settings)}."
        if not (coverage.has_any(AUDIT_LOG) or any(it.serves_api for it in coverage.programs)):
            note += " Give an audit log, or an API server's log."
        return Top(question.fields, None, None, None, 0, [], 0, [], 0, [note])
    tally, zone = tallies[source], coverage.zone(presenter.settings)
    tally.settle()
    settings, covered = presenter.settings, coverage.period
    if covered and settings.since_ns:  # a rate is over the time asked for, requests or none
        tally.start_ns = min(tally.start_ns, max(settings.since_ns, covered.start_ns))
    if covered and settings.until_ns:
        tally.end_ns = max(tally.end_ns, min(settings.until_ns, covered.end_ns))
    rows, watches = tally.shown_rows(of_watches=False), tally.shown_rows(of_watches=True)
    notes = [_SOURCES[source][1]] if _SOURCES[source][1] else []
    if source == "blocks":  # they have no status, so a count of 0 would be false
        rows = [row | {"failed": None, "denied": None} for row in rows]
    if question.conditions and not (rows or watches):
        names = ",".join(dict.fromkeys(condition.name for condition in question.conditions))
        notes.append(f"No request meets --where. Without it, --by {names} lists the values.")
    if source == "audit" and "http" in tallies:
        notes.append("The servers' HTTP lines are not added, since the audit log has the same.")
    if tally.left_out:
        notes.append(
            f"There were too many rows to keep, so {counted(tally.left_out, 'request')} of the"
            f" smallest are left out. No count is too low by more than {tally.most_missed:,}."
        )
    start = end = None
    if tally.start_ns < END_OF_TIME:
        start, end = (iso(presenter.time(ns), zone) for ns in (tally.start_ns, tally.end_ns))
    count, watch_count = (sum(row["count"] for row in some) for some in (rows, watches))
    told = count + tally.left_out, rows, watch_count, watches, tally.left_out, notes
    return Top(question.fields, source, start, end, *told)


def _cell(value: object) -> str:
    text = "-" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:30]}…{text[31 - _LONGEST_CELL :]}"
