"""`compare`: two sets of logs in, and what got worse or better out.

Each side is read as for a summary. Only what both sides could have shown is compared, and one rule
judges both directions, so swapping the sides swaps the regressions and the improvements.
"""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from heapq import nlargest
from statistics import median_low
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from klog2otel.common.limits import MAX_HELD, MAX_SUMMARY_ROWS
from klog2otel.common.text import counted, printable
from klog2otel.common.times import END_OF_TIME, MS, SECOND
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.errors import InputError, OptionError
from klog2otel.options import Options, settle
from klog2otel.pipeline.advice import advice_on_verbosity
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.inputs import Inputs, listed
from klog2otel.queries import logs_searched
from klog2otel.readers.error_groups import shape_of
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Incident
from klog2otel.records.kinds import Conclusion
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import (
    API_SERVER_USER,
    AUDIT_LOG,
    ETCD,
    KINE,
    UNKNOWN_COMPONENT,
    Activity,
    Quote,
)
from klog2otel.records.starts import Boot, Progress, Start
from klog2otel.records.traffic import UNTIMED, Traffic
from klog2otel.report import Report
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import MAX_NAME_LENGTH, Group, Groups
from klog2otel.summary.wording import aligned, column_widths, one_line, roughly, seconds

_FEWEST_SAMPLES = 10
_CHANCE = 0.001  # that two like logs differ so much in one row
# What each percentile must reach. One short pause moves the 99th, so that has to be really slow.
_LEAST_MS = {50: 100, 90: 100, 99: SLOW_NS // MS}
_LEAST_MORE_PER_SECOND = 2
_LEAST_MORE_START_MS = 10_000
_ALL_REQUESTS, _ALL_SLOW_REQUESTS = "all requests", "all slow requests"
_BURST_PERIODS = 2  # of a client's busiest five seconds: each program lists all as it starts
_SETTLING_NS = 30 * SECOND  # after a start, errors are usual for this long
_FLAG = re.compile(r"FLAG: (--[\w.-]{1,100})=(.*)").match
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
    """`str(comparison)` is the screen. `rows` has all that was compared, the changes first.

    Field names are the keys of `compare --json`.
    """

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


def compare(
    before: Inputs,
    after: Inputs,
    *,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> Comparison:
    """Say what differs between two sets of logs. The arguments are those of `read`."""
    before, after = listed(before), listed(after)
    if "-" in before and "-" in after:
        raise OptionError("`-` can stand for only one side")
    settings = settle(options, jobs=jobs)
    old = _Side("before", Reading(before, settings, report))
    new = _Side("after", Reading(after, settings, report))
    rows = sorted(_rows(old, new), key=lambda row: not row["change"])
    return Comparison(
        old.extent(),
        new.extent(),
        [row for row in rows if row["change"] == "regression"],
        [row for row in rows if row["change"] == "improvement"],
        rows,
        list(_not_compared(old, new)),
    )


# What is kept of each set of logs, added up one record at a time


@dataclass
class _ErrorCount:
    example: Quote
    count: int = 0
    outside_starts: int = 0


class _Side:
    def __init__(self, label: str, reading: Reading) -> None:
        self.label, self.coverage = label, Coverage()
        self.requests, self.blocks, self.store = Groups[str](), Groups[str](), Groups[str]()
        self.clients: Counter[tuple[str, str]] = Counter()  # requests, by user agent and account
        self.bursts: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self.incidents: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
        self.phases_ms: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._flags: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by log, then by name
        self.logs: set[str] = set()  # components, and AUDIT_LOG
        self.audit_files: set[str] = set()
        self._error_groups: list[ErrorGroup] = []
        self._starts: list[tuple[int, int]] = []
        self._stretches: dict[bool, list[tuple[int, int]]] = {False: [], True: []}  # by is_audit
        for record in reading.conclusions():
            self._add(record)
        self.presenter = reading.presenter
        self.logs |= {program.writer.component for program in self.coverage.programs}
        self.audited_seconds = self._covered(self._stretches[True])
        self.seconds = self._covered([*self._stretches[False], *self._stretches[True]])
        if not self.seconds:
            searched = logs_searched(self.presenter.settings)
            raise InputError(f"{label.upper()}: there is no line to compare in {searched}")
        self.has_requests = bool(self.requests.by_key())
        # Without a block, only its release tells whether a server would have printed one.
        has_release = any(it.serves_api and it.writer.version for it in self.coverage.programs)
        is_tracing = has_release and not advice_on_verbosity(self.coverage)
        self.shows_blocks = is_tracing or bool(self.blocks.by_key())

    def _add(self, record: Conclusion) -> None:
        self.coverage.add(record)
        match record:
            case Traffic():
                self._add_traffic(record)
            case Operation():
                for operation in (record, *record.store_operations):
                    self._add_operation(operation)
            case Activity():
                self._stretches[record.is_audit_log].append((record.start_ns, record.end_ns))
                if record.is_audit_log:
                    self.logs.add(AUDIT_LOG)
                    self.audit_files.add(record.first.file)
            case ErrorGroup() if not record.is_routine and len(self._error_groups) < MAX_HELD:
                self._error_groups.append(record)
            case Incident():
                self.incidents[record.cause, record.culprit or ""].append(record.outline())
            case Start():
                self._add_start(record)
            case Boot():
                for start in record.starts:
                    if not start.is_api_server:
                        self._add_start(start)
            case Progress() if flag := _FLAG(record.quote.text):
                self._flags[record.writer.log][flag[1]] = flag[2].strip('"')

    def _add_traffic(self, traffic: Traffic) -> None:
        for call, lengths in traffic.lengths_by_call.items():
            if ms := [length // 1000 for length in lengths if length != UNTIMED]:
                failed = len(ms) * call.has_failed
                name = f"{call.verb} {call.kind_of_object or '(no resource)'}"
                self.requests.add(_ALL_REQUESTS, traffic.writer, ms, failed)
                if call.user != API_SERVER_USER:  # its own calls crowd into each start
                    self.requests.add(name[:MAX_NAME_LENGTH], traffic.writer, ms, failed)
        for load in traffic.loads:
            if (caller := (load.client, load.user)) in self.clients or len(self.clients) < MAX_HELD:
                count = len(load.lengths_ms)
                self.clients[caller] += count
                self.bursts[caller] = nlargest(_BURST_PERIODS, [*self.bursts[caller], count])

    def _add_operation(self, operation: Operation) -> None:
        writer, name = operation.writer, operation.subject.name[:MAX_NAME_LENGTH]
        if operation.is_store_operation:
            self.coverage.add_writer(writer, operation.place.file, 0, 0)
            self.store.add(name, writer, [operation.duration_ns // MS], bool(operation.failure))
        # At a high verbosity, quick requests have blocks too.
        elif operation.evidence == "block" and operation.duration_ns >= SLOW_NS:
            if operation.is_request and not operation.is_stream:
                for key in (_ALL_SLOW_REQUESTS, name):
                    self.blocks.add(key, writer, [operation.duration_ns // MS])

    def _add_start(self, start: Start) -> None:
        if not start.is_stuck and len(self._starts) < MAX_SUMMARY_ROWS:
            self._starts.append((start.start_ns, start.end_ns + _SETTLING_NS))
            component = start.writer.component
            self.phases_ms[component, ""].append(start.duration_ns // MS)
            for phase in start.phases:
                self.phases_ms[component, phase.name].append((phase.end_ns - phase.start_ns) // MS)

    def _covered(self, stretches: list[tuple[int, int]]) -> float:
        """The seconds in which any of its logs was being written, within the filters."""
        settings = self.presenter.settings
        total, reached, until = 0, settings.since_ns or 0, settings.until_ns or END_OF_TIME
        is_in_range = any(start <= until and end >= reached for start, end in stretches)
        for start, end in sorted(stretches):
            total += max(min(end, until) - max(start, reached), 0)
            reached = max(reached, end)
        return max(total / SECOND, 1) if is_in_range else 0

    @cached_property
    def flags(self) -> dict[tuple[str, str], set[str]]:
        """Their values, by component and name."""
        writers = (program.writer for program in self.coverage.programs)
        components = {writer.log: writer.component for writer in writers if not writer.is_unknown}
        flags = defaultdict(set)
        for log, component in components.items():
            for name, value in self._flags[log].items():
                flags[component, name].add(value)
        return flags

    @cached_property
    def errors(self) -> dict[tuple[str, str], _ErrorCount]:
        """By component and shape. A line's place in the source changes with each release."""
        shapes: dict[tuple[str, str], _ErrorCount] = {}
        for group in self._error_groups:
            key = group.writer.component, shape_of(group.example.text)
            errors = shapes.setdefault(key, _ErrorCount(group.example))
            errors.count += group.count
            if not any(a <= group.start_ns and group.end_ns <= b for a, b in self._starts):
                errors.outside_starts += group.count
        return shapes

    def extent(self) -> Extent:
        shown = Shown(self.presenter, self.coverage)
        return {
            "start": shown.start,
            "end": shown.end,
            "seconds": round(self.seconds, 1),
            "logs": sorted(map(self.log_name, self.logs)),
        }

    def log_name(self, component: str) -> str:
        own_words = {AUDIT_LOG: AUDIT_LOG, UNKNOWN_COMPONENT: "unknown program"}
        return own_words.get(component) or self.presenter.name(component)


# What counts as worse


class _Count(NamedTuple):
    events: int
    out_of: float  # seconds, or requests


def _is_more(new: _Count, old: _Count, factor: int = 2) -> bool:
    """Whether something is that many times as frequent, by more than chance and a few samples."""
    if new.events < _FEWEST_SAMPLES or new.events * old.out_of <= factor * old.events * new.out_of:
        return False
    # If nothing had changed, each side would have its share of them. Chernoff bounds the chance.
    total, share = new.events + old.events, new.out_of / (new.out_of + old.out_of)
    pairs = (new.events, share), (old.events, 1 - share)
    surprise = sum(count * math.log(count / (total * part)) for count, part in pairs if count)
    return surprise > -math.log(_CHANCE)


def _has_grown(count: int, usual: int, side: _Side, other: _Side) -> bool:
    """One burst looks more frequent in a shorter log, so the count has to grow as the rate does."""
    return count > 2 * usual and _is_more(_Count(count, side.seconds), _Count(usual, other.seconds))


def _is_slower(new: Group, old: Group) -> bool:
    if _is_more(_Count(new.failed, new.count), _Count(old.failed, old.count)):
        return True
    for percent, least_ms in _LEAST_MS.items():
        limit = max(least_ms, 2 * old.percentiles(percent)[0])
        if new.percentiles(percent)[0] >= limit:
            slow, usual = (_Count(_at_least(limit, group), group.count) for group in (new, old))
            if _is_more(slow, usual, factor=1):
                return True
    return False


def _at_least(limit_ms: int, group: Group) -> int:
    return sum(count for length, count in group.lengths_ms.items() if length >= limit_ms)


# The rows of each kind


class _Half(NamedTuple):
    """What one side has of a row."""

    key: Hashable
    name: str
    measures: Measures
    is_worse: bool = False  # than on the other side


def _rows(old: _Side, new: _Side) -> Iterator[Compared]:
    for kind, halves in _comparable(old, new):
        before = {half.key: half for half in halves(old, new)}
        after = {half.key: half for half in halves(new, old)}
        for key, either in (after | before).items():
            was, now = before.get(key), after.get(key)
            has_worsened, has_improved = now and now.is_worse, was and was.is_worse
            yield {
                "kind": kind,
                "name": either.name,
                "before": was.measures if was else None,
                "after": now.measures if now else None,
                "change": "regression" if has_worsened else "improvement" if has_improved else None,
            }


def _comparable(
    old: _Side, new: _Side
) -> Iterator[tuple[Kind, Callable[[_Side, _Side], Iterator[_Half]]]]:
    """Each function is given the side to measure, and then the other."""
    yield "incident", _incidents
    if old.has_requests and new.has_requests:
        yield "request", _requests
    elif old.shows_blocks and new.shows_blocks:
        yield "slow", lambda side, other: _slow(side.blocks, other.blocks, side, other)
    if old.logs & new.logs & {ETCD, KINE}:
        yield "slow", lambda side, other: _slow(side.store, other.store, side, other)
    if old.audited_seconds and new.audited_seconds:
        yield "client", _clients
    yield "error", _errors
    yield "startup", _startups
    yield "release", _releases
    yield "flag", _flags


def _incidents(side: _Side, other: _Side) -> Iterator[_Half]:
    for (cause, culprit), own in side.incidents.items():
        hit = sum(incident.request_count for incident in own)
        alike = [it for its in other.incidents.values() for it in its if _may_be_same(own[0], it)]
        if alike:
            usual = sum(incident.request_count for incident in alike)
            is_worse = side.logs == other.logs and _has_grown(hit, usual, side, other)
        else:
            is_worse = any(_could_show(other, incident, side) for incident in own)
        name = cause.replace("_", " ") + (culprit and f": {side.presenter.name(culprit)}")
        measures = {
            "cause": cause,
            "episodes": sum(incident.episodes for incident in own),
            "requests": hit,
            "failed_requests": sum(incident.failed_request_count for incident in own),
        }
        yield _Half((cause, culprit), name, measures, is_worse)


def _may_be_same(one: Incident, other: Incident) -> bool:
    """Fewer logs tell the same trouble by a vaguer cause, such as `storage` for `storage_disk`."""
    cause, its = CAUSES[one.cause], CAUSES[other.cause]
    if cause is not its:
        is_at_same_time = one.start_ns <= other.end_ns and other.start_ns <= one.end_ns
        is_akin = cause.refines == its.name or its.refines == cause.name
        if not (cause.is_known and its.is_known):  # some releases' audit logs tell more
            is_akin = all(it.request_count and not it.deaths for it in (one, other))
        return is_akin or (is_at_same_time and (one.is_vague or other.is_vague))
    if one.error and other.error and one.error.name != other.error.name:
        return False
    if cause.told_apart_by == "component":
        return one.writer.component == other.writer.component
    return cause.told_apart_by != "culprit" or one.culprit == other.culprit


def _could_show(side: _Side, incident: Incident, found_in: _Side) -> bool:
    """Whether it has the kind of log that showed the cause, or would show the slow requests."""
    root = incident.evidence[0]
    sees_requests = side.has_requests or side.shows_blocks
    if incident.request_count and sees_requests:
        return True
    if root.quote.place.file in found_in.audit_files:
        return AUDIT_LOG in side.logs
    is_request = root.kind is None and root.writer.component not in (ETCD, KINE)
    return root.writer.component in side.logs and (sees_requests or not is_request)


def _requests(side: _Side, other: _Side) -> Iterator[_Half]:
    usual = other.requests.by_key()
    for name, group in _largest_first(side.requests):
        yield _group(name, group, side, name in usual and _is_slower(group, usual[name]))


def _slow(own: Groups[str], its: Groups[str], side: _Side, other: _Side) -> Iterator[_Half]:
    """Where only the slow ones are logged, it is also worse if they are more."""
    usual = its.by_key()
    for name, group in _largest_first(own):
        now, then = (_at_least(_LEAST_MS[50], it) for it in (group, usual.get(name, Group())))
        are_more = _is_more(_Count(now, side.seconds), _Count(then, other.seconds))
        are_slower = name in usual and _is_slower(group, usual[name])
        yield _group(name, group, side, are_more or are_slower)


def _largest_first(groups: Groups[str]) -> list[tuple[str, Group]]:
    named = [(name, group) for name, group in groups.by_key().items() if name]
    return sorted(named, key=lambda pair: -pair[1].total_ms)


def _group(name: str, group: Group, side: _Side, is_worse: bool) -> _Half:
    shown = name if name in (_ALL_REQUESTS, _ALL_SLOW_REQUESTS) else side.presenter.text(name)
    rate = _rate(group.count, side.seconds)
    measures = {"count": group.count, "failed": group.failed, "per_second": rate}
    measures |= zip(("p50_ms", "p90_ms", "p99_ms"), group.percentiles(50, 90, 99), strict=True)
    return _Half(name, shown, measures, is_worse)


def _clients(side: _Side, other: _Side) -> Iterator[_Half]:
    for key, count in side.clients.most_common():
        lasting = _Count(count - sum(side.bursts[key]), side.audited_seconds)
        usual = _Count(other.clients[key], other.audited_seconds)
        more = lasting.events / lasting.out_of - usual.events / usual.out_of
        is_worse = more >= _LEAST_MORE_PER_SECOND and _is_more(lasting, usual)
        client, user = side.presenter.client(key[0]) or "(unnamed)", side.presenter.user(key[1])
        measures = {"count": count, "per_second": _rate(count, side.audited_seconds)}
        yield _Half(key, f"{client} as {user}" if user else client, measures, is_worse)


def _errors(side: _Side, other: _Side) -> Iterator[_Half]:
    for key, errors in sorted(side.errors.items(), key=lambda pair: -pair[1].count):
        if (component := key[0]) not in side.logs & other.logs:
            continue
        example, usual = errors.example, other.errors[key].count if key in other.errors else 0
        name = f"{side.log_name(component)}: {side.presenter.text(example.text)}"
        measures = {
            "count": errors.count,
            "per_second": _rate(errors.count, side.seconds),
            "citation": f"{side.presenter.file_label(example.place.file)}:{example.place.line}",
        }
        yield _Half(key, name, measures, _has_grown(errors.outside_starts, usual, side, other))


def _startups(side: _Side, other: _Side) -> Iterator[_Half]:
    """A log holds few starts, so each one has to be far longer than all of the other side."""
    api_first = sorted(side.phases_ms, key=lambda key: ("api" not in key[0], key[0]))
    for component, phase in api_first:
        if (component, "") in other.phases_ms:
            own, its = side.phases_ms[component, phase], other.phases_ms.get((component, phase))
            is_worse = its and min(own) >= max(3 * max(its), max(its) + _LEAST_MORE_START_MS)
            name = f"{side.presenter.name(component)} start" + (phase and f": {phase}")
            measures = {"count": len(own), "p50_ms": median_low(own)}
            yield _Half((component, phase), name, measures, bool(is_worse))


def _releases(side: _Side, _: _Side) -> Iterator[_Half]:
    writers = [program.writer for program in side.coverage.programs if program.writer.version]
    for component in sorted({writer.component for writer in writers}):
        services = (side.presenter.service(it) for it in writers if it.component == component)
        releases = sorted({service.rpartition(" ")[2] for service in services})
        yield _Half(component, side.presenter.name(component), {"value": ", ".join(releases)})


def _flags(side: _Side, other: _Side) -> Iterator[_Half]:
    """Those that differ, of the components whose flags both sides have logged."""
    presenter, components = side.presenter, {component for component, _ in other.flags}
    for key in sorted(side.flags, key=lambda key: (key not in other.flags, key)):
        (component, flag), values = key, side.flags[key]
        if component in components and values != other.flags.get(key):
            name = f"{presenter.name(component)} {presenter.text(f'{flag}=')[:-1]}"
            shown = (presenter.field(flag, value)[1] for value in sorted(values))
            yield _Half(key, name, {"value": ", ".join(shown)})


def _not_compared(old: _Side, new: _Side) -> Iterator[str]:
    if not (old.has_requests and new.has_requests):
        lacking = " and ".join(side.label for side in (old, new) if not side.has_requests)
        if old.shows_blocks and new.shows_blocks:
            yield f"Quick requests and clients, for want of an audit log {lacking}."
        else:
            yield "Requests and clients. They take an audit log on both sides, or Trace blocks."
    for side, other in ((old, new), (new, old)):
        if alone := sorted(side.logs - other.logs - {AUDIT_LOG}):
            yield f"{', '.join(map(side.log_name, alone))}: given only {side.label}."
    if bool(old.phases_ms) != bool(new.phases_ms):
        yield f"Startups, since only the logs {(old if old.phases_ms else new).label} have one."


def _rate(count: int, length_seconds: float) -> float:
    return float(f"{count / length_seconds:.3g}")


# The screen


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
