"""`show`: what the logs hold about one trace, one request or one object."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from heapq import nsmallest
from http import HTTPStatus
from itertools import chain, count, groupby
from typing import Any, NamedTuple, Unpack

from klog2otel.common.text import counted, printable
from klog2otel.common.times import END_OF_TIME, MS, iso
from klog2otel.errors import OptionError
from klog2otel.model import Span, Trace
from klog2otel.options import Options, Query, duration_option, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.inputs import Inputs
from klog2otel.pipeline.presenter import Presenter
from klog2otel.queries import logs_searched, more_than_limit, presented, resources_meant_by
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.kinds import Conclusion, Traced
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import Place, Writer
from klog2otel.records.traffic import UNTIMED, WRITES, Call, Traffic
from klog2otel.render.ids import Ids
from klog2otel.report import Report
from klog2otel.summary.wording import SPENT_ON, aligned, seconds, time_of_day

MAX_TRACES = 20
MAX_REQUESTS = 5000  # the latest writes, and as many reads

_FORMS = (
    "give a trace id, an audit id, Trace[N], or an object as RESOURCE/NAMESPACE/NAME or"
    " RESOURCE/NAME"
)
_TRACE_ID = re.compile(r"(?:https?://\S+/trace/)?([0-9a-f]{20,32})(?:\?\S*)?", re.I).fullmatch
_NUMBER = re.compile(r"(?:trace ?\[)?([0-9]{1,19})\]?:?", re.I).fullmatch
_OBJECT = re.compile(
    r"([a-z][a-z0-9-]*)(?:\.[a-z0-9.-]+)?(?:/([^/\s]+))?/([^/\s]+)", re.I
).fullmatch
_SAME_REQUEST_NS = 250 * MS  # between the ends that two logs give it, where they have no audit id
_TRACED = 2  # the rank of a request that is known from its trace
_BAR_WIDTH = 24
_CALL_FIELDS = ("user", "client", "address", "verb", "object", "subresource", "status")

Row = dict[str, Any]


@dataclass(frozen=True)
class History:
    """It is false if the logs hold nothing about it. docs/commands.md lists the keys."""

    traces: list[Row]
    requests: list[Row]
    around: list[Row]
    notes: list[str]

    def __bool__(self) -> bool:
        return bool(self.traces or self.requests)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_text(self, limit: int = 200) -> str:
        """At most `limit` spans of a trace and lines of a history. With 0, all."""
        parts = [part for trace in self.traces for part in _trace_text(trace, limit)]
        if self.requests:
            parts.append(_requests_text(self.requests, limit))
        if self.around:
            rows = [
                (time_of_day(line["time"]), line["where"], line["text"]) for line in self.around
            ]
            parts.append(["At that time, in all logs:", *aligned(rows)])
        return "\n\n".join("\n".join(part) for part in (*parts, self.notes) if part)


def show(
    what: str,
    source: Inputs,
    *,
    around: str | timedelta | None = None,
    limit: int = 200,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> History:
    """`what` is a trace id, an audit id, `Trace[N]`, or an object as `RESOURCE/NAMESPACE/NAME`.

    `around` adds up to `limit` lines of all logs, from that long before it to that long after.
    With a limit of 0, it adds all. The other arguments are those of `read`.
    """
    wanted, margin_ns = _Wanted.of(what), duration_option("--around", around)
    settings = settle(options, jobs=jobs, keeps_text=True)
    query = Query(is_itemized=True) if wanted.audit_id or wanted.name else None
    reading = Reading(source, replace(settings, query=query), report)
    with reading.kept_open():
        found = _Found(wanted, reading)
        requests, lines = found.requests(), list[_Line]()
        notes = ["Only the latest are shown; --until reaches earlier ones."] * found.is_cut
        if around is not None and (found.traces or requests):
            lines, left_out = _lines_around(found.period(requests), margin_ns, limit, reading)
            if left_out:
                notes.append(
                    f"{counted(left_out, 'line')} of that time, the most routine, are left out;"
                    " --limit 0 shows all."
                )
    if not (found.traces or requests):
        if os.path.exists(what):
            raise OptionError(f"show {what!r}: that is a file; {_FORMS}, and then the logs")
        notes.append(wanted.not_found_in(logs_searched(settings)))
    shown = _Presentation(reading.presenter, found.coverage)
    traces = list(map(shown.trace, found.traces))
    return History(traces, list(map(shown.request, requests)), list(map(shown.line, lines)), notes)


class _Wanted(NamedTuple):
    """A text may be several of these at once: a client can choose any audit id."""

    trace_ids: tuple[str, ...] = ()
    audit_id: str = ""
    number: int | None = None
    resources: tuple[str, ...] = ()
    namespace: str = ""
    name: str = ""

    @classmethod
    def of(cls, what: str) -> "_Wanted":
        text = what.strip()
        traces = [_TRACE_ID(part.strip()) for part in text.split(",")]
        if all(traces):  # Jaeger leaves out leading zeros
            trace_ids = tuple(trace[1].lower().zfill(32) for trace in traces if trace)
            return cls(trace_ids, text if text.isalnum() else "")
        if number := _NUMBER(text):
            return cls(audit_id=text * text.isdecimal(), number=int(number[1]))
        if told := _OBJECT(text):
            return cls(resources=resources_meant_by(told[1]), namespace=told[2] or "", name=told[3])
        if not re.fullmatch(r"[^\s/\[]+", text):
            raise OptionError(f"show {what!r}: {_FORMS}, and then the logs")
        return cls(audit_id=text)

    def not_found_in(self, logs: str) -> str:
        if self.trace_ids:
            return (
                f"That trace is not in {logs}. Give the logs, --timezone and --year with which it"
                " was sent. If that was with --shift-to-now, which changes ids, give its audit-id"
                " or its klog.trace.number instead. For an incident, a stall or a start, give its"
                " id from `summary --json`."
            )
        if self.name:
            hint = "Only an audit log has all requests; `top --by object` lists its objects."
            return f"That object is not in {logs}. {hint}"
        what = "That audit id" if self.number is None else f"Trace[{self.number}]"
        return f"{what} is not in {logs}. You can {_FORMS}."

    def is_object_of(self, call: Call) -> bool:
        """With no namespace, an object of that name in any."""
        if call.resource not in self.resources:
            return False
        if call.verb == "deletecollection":
            return call.namespace == self.namespace
        return call.name == self.name and self.namespace in ("", call.namespace)


class _Request(NamedTuple):
    end_ns: int
    length_us: int
    call: Call
    audit_id: str
    writer: Writer
    place: Place
    rank: int  # an audit event tells most, then an `HTTP` line, then a block
    trace_id: str | None = None

    @property
    def start_ns(self) -> int:
        return self.end_ns - 1000 * max(self.length_us, 0)

    @classmethod
    def of_row(cls, traffic: Traffic, row: int) -> "_Request":
        told = traffic.lengths_us[row], traffic.calls[row], traffic.audit_ids[row], traffic.writer
        return cls(traffic.end_of(row), *told, traffic.place_of(row), int(not traffic.is_audited))


class _Line(NamedTuple):
    time_ns: int
    writer: Writer
    place: Place
    routine: int  # 0 for an error or a failed request, and more for what matters less
    content: str | _Request


class _Found:
    """Reads the logs, and keeps what is wanted."""

    def __init__(self, wanted: _Wanted, reading: Reading) -> None:
        self._wanted, self._reading = wanted, reading
        self.traces: list[Traced] = []
        self._kept = {writes: deque[_Request](maxlen=MAX_REQUESTS) for writes in (True, False)}
        self.is_cut = False
        # The id may come from traces that were sent with `--redact`, or without.
        self._ids = Ids(redacted=False), Ids(redacted=True)
        self.coverage = Coverage()
        for record in reading.conclusions():
            if isinstance(record, Traffic):
                self._add_traffic(record)
            elif isinstance(record, Traced):
                self._add_traced(record)
            else:
                self.coverage.add(record)
        self.traces.sort(key=lambda record: record.start_ns)

    def requests(self) -> list[_Request]:
        """Each once, by the log that tells most of it, and with the id of its trace."""
        merged: list[_Request] = []
        alike: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for request in sorted((*self._kept[True], *self._kept[False]), key=lambda r: r.rank):
            key = (request.audit_id, "") if request.audit_id else ("", request.call.verb)
            others = (
                (n for n in alike[key] if merged[n].rank < request.rank) if request.rank else ()
            )
            gaps = ((abs(merged[n].end_ns - request.end_ns), n) for n in others)
            gap_ns, number = min(gaps, default=(END_OF_TIME, -1))
            if number >= 0 and (request.audit_id or gap_ns <= _SAME_REQUEST_NS):
                trace_id = request.trace_id or merged[number].trace_id
                merged[number] = merged[number]._replace(trace_id=trace_id)
                continue
            for each in {key, ("", request.call.verb)}:
                alike[each].append(len(merged))
            merged.append(request)
        # A block that is shown as a trace needs no row of its own.
        return sorted(
            (r for r in merged if r.rank < _TRACED or not self.traces), key=lambda r: r.end_ns
        )

    def period(self, requests: list[_Request]) -> tuple[int, int]:
        """Of an object, that of its last change."""
        if self.traces:
            record = self.traces[-1]
            start_ns = record.arrival_ns if isinstance(record, Operation) else record.start_ns
            return start_ns, record.end_ns
        answered = (r for r in requests if r.rank < _TRACED or r.length_us != UNTIMED)
        changes = [r for r in answered if r.call.verb in WRITES and r.call.status < 300]
        last = (changes or requests)[-1]
        return last.start_ns, last.end_ns

    def _add_traffic(self, traffic: Traffic) -> None:
        wanted, rows = self._wanted, list[int]()
        if wanted.name:
            calls = set(filter(wanted.is_object_of, set(traffic.calls)))
            rows = [row for row, call in enumerate(traffic.calls) if call in calls] if calls else []
        elif wanted.audit_id in traffic.audit_ids:
            rows = [row for row, each in enumerate(traffic.audit_ids) if each == wanted.audit_id]
        least_us = self._reading.presenter.settings.min_duration_ns // 1000 or UNTIMED
        for row in rows:
            if traffic.lengths_us[row] >= least_us:
                self._keep(_Request.of_row(traffic, row))

    def _add_traced(self, record: Traced) -> None:
        wanted, presenter = self._wanted, self._reading.presenter
        is_wanted = bool(wanted.trace_ids and record.end_ns) and any(
            ids.of(record) in wanted.trace_ids for ids in self._ids
        )
        if isinstance(record, Operation):
            numbers = (each.number for each in (record, *record.store_operations))
            is_wanted |= wanted.number is not None and wanted.number in numbers
            is_wanted |= bool(wanted.audit_id) and record.audit_id == wanted.audit_id
            if wanted.name and (call := Call.of(record)) and wanted.is_object_of(call):
                length = UNTIMED if record.damage else record.duration_ns // 1000
                told = length, call, record.audit_id or "", record.writer, record.place, _TRACED
                self._keep(_Request(record.end_ns, *told, presenter.trace_id(record)))
        if is_wanted:
            self.is_cut |= len(self.traces) == MAX_TRACES
            self.traces = [*self.traces[1 - MAX_TRACES :], record]

    def _keep(self, request: _Request) -> None:
        kept = self._kept[request.call.verb in WRITES]
        self.is_cut |= len(kept) == MAX_REQUESTS
        kept.append(request)


def _lines_around(
    period: tuple[int, int], margin_ns: int, limit: int, reading: Reading
) -> tuple[list[_Line], int]:
    """The lines that matter most, in order of time, and how many are left out."""
    start_ns, end_ns = period
    window = start_ns - margin_ns, end_ns + margin_ns
    query = Query(is_itemized=True, only_counts=True, lines_between=window)

    def rank(line: _Line) -> tuple[int, int]:
        return line.routine, max(start_ns - line.time_ns, line.time_ns - end_ns, 0)

    seen = count()
    every = chain.from_iterable(map(_lines_of, reading.again(query)))
    lines = (line for line, _ in zip(every, seen, strict=False))
    kept = nsmallest(limit, lines, key=rank) if limit else list(lines)
    kept.sort(key=lambda line: (line.time_ns, line.place.file, line.place.line))
    return kept, next(seen) - len(kept)


def _lines_of(record: Conclusion) -> Iterator[_Line]:
    if isinstance(record, Fact) and record.kind is FactKind.LINE:
        quote = record.quote
        text = f"{quote.severity} {quote.text}"
        yield _Line(quote.time_ns, record.writer, quote.place, int(quote.severity == "I"), text)
    elif isinstance(record, Traffic) and record.is_audited:
        for row in range(len(record.calls)):
            request = _Request.of_row(record, row)
            status = request.call.status
            is_slow = request.length_us * 1000 >= SLOW_NS
            is_notable = is_slow or status >= 429 or status in (401, 403)
            routine = 0 if is_notable else 2 if request.call.verb in WRITES else 3
            yield _Line(request.end_ns, request.writer, request.place, routine, request)


class _Presentation:
    """Rows of plain values, whose texts have all passed through the presenter."""

    def __init__(self, presenter: Presenter, coverage: Coverage) -> None:
        self._presenter, self._zone = presenter, coverage.zone(presenter.settings)

    def trace(self, record: Traced) -> Row:
        trace = self._presenter.trace(record)
        root = trace.root
        if isinstance(record, Operation):
            cited = self._cited(record.writer, record.place)
        else:
            cited = {"citation": _citation_of(root), "where": _short(_citation_of(root))}
        return {
            "trace_id": trace.trace_id,
            "kind": trace.kind,
            "server": trace.server,
            "start": iso(root.start_ns, self._zone),
            **cited,
            "spans": list(self._spans(trace)),
            "lines": [{"line": number, "text": text} for number, text in trace.lines],
        }

    def request(self, request: _Request) -> Row:
        call, presenter = request.call, self._presenter
        return {
            "time": iso(presenter.time(request.end_ns), self._zone),
            **{name: presented(name, getattr(call, name), presenter) for name in _CALL_FIELDS},
            "impersonated": presented("user", call.impersonated, presenter),
            "duration_ms": None if request.length_us == UNTIMED else request.length_us // 1000,
            "audit_id": presenter.audit_id(request.audit_id) if request.audit_id else None,
            "trace_id": request.trace_id,
            "server": presenter.server(request.writer),
            **self._cited(request.writer, request.place),
        }

    def line(self, line: _Line) -> Row:
        if isinstance(line.content, str):
            text = line.content[:2] + self._presenter.text(line.content[2:])
        else:
            row = self.request(line.content)
            text = f"  {_what(row)} by {_who(row)}: {_answer(row)}, {_length(row)}".rstrip(", ")
        time = iso(self._presenter.time(line.time_ns), self._zone)
        return {"time": time, "text": text, **self._cited(line.writer, line.place)}

    def _cited(self, writer: Writer, place: Place) -> Row:
        return {
            "citation": f"{self._presenter.file_label(place.file)}:{place.line}",
            "where": self._presenter.log_label(writer, place.file).at_line(place.line),
        }

    def _spans(self, trace: Trace) -> Iterator[Row]:
        """Each before its children, and those in order of time."""
        children: defaultdict[str | None, list[Span]] = defaultdict(list)
        for span in sorted(trace.spans[1:], key=lambda span: span.start_ns):
            children[span.parent_id].append(span)
        waiting = [(0, trace.root)]
        while waiting:
            depth, span = waiting.pop()
            waiting += [(depth + 1, child) for child in reversed(children[span.span_id])]
            yield {
                "name": span.name,
                "span_id": span.span_id,
                "depth": depth,
                "offset_ms": (span.start_ns - trace.root.start_ns) // MS,
                "duration_ms": span.duration_ns // MS,
                "service": trace.resource_of(span).get("service.name"),
                "error": span.error,
                "citation": _citation_of(span),
                "attributes": span.attributes,
                "events": [
                    {"time": iso(event.time_ns, self._zone), "name": event.name, **event.attributes}
                    for event in span.events
                ],
            }


def _citation_of(span: Span) -> str | None:
    file, line = span.attributes.get("log.file.path"), span.attributes.get("klog.line")
    return f"{file}:{line}" if file and line else None


def _trace_text(trace: Row, limit: int) -> Iterable[list[str]]:
    spans = trace["spans"]
    root, told = spans[0], spans[0]["attributes"]
    about = {
        "trace id": trace["trace_id"],
        "server": trace["server"],
        "request": " ".join(filter(None, map(told.get, ("http.request.method", "url.path")))),
        "user": told.get("user.name"),
        "client": " from ".join(filter(None, map(told.get, ("klog.client", "client.address")))),
        "answer": _status(told.get("http.response.status_code")),
        "queued": told.get("klog.queue_ms") and seconds(told["klog.queue_ms"]),
        "audit id": told.get("audit-id"),
        "culprit": told.get("klog.incident.culprit"),
        "error": root["error"],
        "incomplete": told.get("klog.incomplete") and "the log does not show its end",
        "log": trace["where"],
    }
    title = f"{root['name']}, {seconds(root['duration_ms'])} from {trace['start']}"
    yield [printable(title), *aligned([(f"  {k}", str(v)) for k, v in about.items() if v])]
    shown = spans[: limit or None]
    rows = [_span_cells(span, root["duration_ms"]) for span in shown]
    if len(spans) > 1:
        yield [*aligned(rows, (0, 1)), *more_than_limit(len(spans) - len(shown), "span")]
    elif parts := [(k[10:-3], v) for k, v in told.items() if re.fullmatch(r"klog\.time\..*_ms", k)]:
        yield aligned([(f"  {SPENT_ON.get(part, part)}", seconds(ms)) for part, ms in parts], (1,))
    events = sorted((event for span in shown for event in span["events"]), key=lambda e: e["time"])
    rows = list(map(_event_cells, events))
    yield [*aligned(rows[: limit or None]), *more_than_limit(limit and len(rows) - limit, "line")]
    yield aligned([(str(line["line"]), line["text"]) for line in trace["lines"]], (0,))


def _span_cells(span: Row, whole_ms: int) -> tuple[str, ...]:
    offset, length, scale = span["offset_ms"], span["duration_ms"], _BAR_WIDTH / max(whole_ms, 1)
    before = min(max(int(offset * scale), 0), _BAR_WIDTH - 1)
    bar = " " * before + "#" * min(max(round(length * scale), 1), _BAR_WIDTH - before)
    name = "  " * min(span["depth"], 10) + span["name"]
    name += f" ({webhook})" if (webhook := span["attributes"].get("webhook")) else ""
    error = f"failed: {span['error']}" if span["error"] and span["depth"] else None
    rest = "  ".join(filter(None, (name, span["depth"] and _short(span["citation"]), error)))
    return f"+{seconds(max(offset, 0))}", seconds(length), f"|{bar:{_BAR_WIDTH}}|", rest


def _event_cells(event: Row) -> tuple[str, ...]:
    place = _short(f"{event.get('log.file.path', '')}:{event.get('klog.line', '')}")
    return time_of_day(event["time"]), place, str(event.get("klog.message") or event["name"])


def _short(citation: str | None) -> str:
    """A pod's name stands for the kubelet's folders, NAMESPACE_POD_UID/CONTAINER."""
    return re.sub(r"(?:.*/)?[^/_]+_([^/_]+)_[0-9a-f-]{32,36}/[^/]+/", r"\1 ", citation or "")


def _requests_text(requests: list[Row], limit: int) -> list[str]:
    """Requests in a row that are alike take one line. If lines must go, reads go first."""
    is_one_object = len({row["object"] for row in requests}) == 1
    has_one_day = requests[0]["time"][:10] == requests[-1]["time"][:10]
    runs = [list(run) for _, run in groupby(requests, key=_likeness)]
    by_need = sorted(range(len(runs)), key=lambda n: (runs[n][0]["verb"] in WRITES, n))
    rows = []
    for number in sorted(by_need[-limit:]):
        first, last, repeats = runs[number][0], runs[number][-1], len(runs[number])
        what = _what(first | {"object": None} if is_one_object else first)
        more = f"{repeats:,} times, until {time_of_day(last['time'])[:8]}" if repeats > 1 else ""
        more = f"trace {first['trace_id']}" if first["trace_id"] else more
        time = time_of_day(first["time"]) if has_one_day else first["time"][:23]
        rows.append((time, what, _answer(first), _length(first), _who(first), first["where"], more))
    subject = f" for {requests[0]['object']}" if is_one_object else ""
    title = f"{counted(len(requests), 'request')}{subject}, from {requests[0]['time']}"
    return [printable(title), *aligned(rows, (3,)), *more_than_limit(len(runs) - len(rows), "line")]


def _likeness(row: Row) -> list[object]:
    return [row[key] for key in (*_CALL_FIELDS, "impersonated", "trace_id")]


def _what(row: Row) -> str:
    target = "/".join(filter(None, (row["object"], row["subresource"])))
    return f"{row['verb']} {target}".rstrip()


def _who(row: Row) -> str:
    user = " as ".join(filter(None, (row["user"], row["impersonated"])))
    agent = ", ".join(filter(None, (row["client"], row["address"])))
    return f"{user} ({agent})" if user and agent else user or agent or "an unnamed client"


def _answer(row: Row) -> str:
    return _status(row["status"]) or "no status logged"


def _status(code: int | None) -> str:
    phrase = next((status.phrase for status in HTTPStatus if status == code), "")
    return f"{code} {phrase}".rstrip() if code else ""


def _length(row: Row) -> str:
    return "" if row["duration_ms"] is None else seconds(row["duration_ms"])
