"""Reads a log's audit events: all are counted, and the notable ones become operations."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import count
from operator import attrgetter

import msgspec
from msgspec import structs

from klog2otel.common import times
from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.common.scratch import Recent
from klog2otel.common.text import counted
from klog2otel.envelopes.audit_events import ID_OF_DAMAGED
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.envelopes.gke_audit import IS_PARTIAL_LOG
from klog2otel.options import Query
from klog2otel.readers.audit import events as audit
from klog2otel.readers.audit.arrivals import Arrival, Arrivals
from klog2otel.readers.audit.events import AuditEvent, Details, ItemizedEvent, Rest
from klog2otel.readers.entries import Entry
from klog2otel.records.kinds import Record
from klog2otel.records.operations import (
    NOTABLE_NS,
    PROBE_PATHS,
    SLOW_NS,
    STREAM_SUBRESOURCES,
    Operation,
)
from klog2otel.records.provenance import API_SERVER, Activity, LogName, Origin, Place, Writer
from klog2otel.records.traffic import TRAFFIC_PERIOD_NS, UNTIMED, WRITES, Call, Row, traffic_of
from klog2otel.report import Notice

_BEGINNING = b'{"kind":"Event","apiVersion":"audit.'
_YEARS = range(1971, times.LAST_YEAR + 1)
_OUT_OF_RANGE = "its time is out of range"
_INSTANT, _MICROSECOND = timedelta(), timedelta(microseconds=1)
_NOTABLE = timedelta(microseconds=NOTABLE_NS // 1000)
_SILENCE = timedelta(seconds=0.5)
_PERIOD = timedelta(microseconds=TRAFFIC_PERIOD_NS // 1000)
_PERIOD_SECONDS = _PERIOD.seconds
_NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_STREAM_VERBS = frozenset(("watch", "connect", "proxy"))
_STILL_STARTING = ("before all known HTTP paths", "(re)initializing", "been fully initialized")
_MAX_ROWS = 2000  # before their period is passed on in part
_MAX_CALLS = 5000
_UNREADABLE = (ValueError, RecursionError, msgspec.MsgspecError)
_ITEMS_OF = attrgetter("target", "addresses", "impersonated")
_NO_TARGET = None, None

_Known = tuple[Call, deque[datetime], bool]  # with where its answers are noted, and if it may tell


class AuditReader:
    """Takes whole runs of lines where it can, else one event at a time."""

    def __init__(self, log: LogName, emit: Callable[[Record], None], query: Query | None) -> None:
        self._log, self._emit, self._query = log, emit, query
        self._only_counts = bool(query and query.only_counts)
        self._form = ItemizedEvent if query and query.is_itemized else AuditEvent
        self._decoder = msgspec.json.Decoder(self._form)
        self._servers: dict[Origin, AuditedServer] = {}
        self.saw_event = False

    def read_in_bulk(self, unread: UnreadLines, file: str) -> bool:
        """False, with nothing read, unless every line is a sound event."""
        origin = unread.origin
        if origin is None or not unread.data.startswith(_BEGINNING):
            return False
        try:
            events = self._decoder.decode_lines(unread.data)
        except _UNREADABLE:
            return False
        lines = BytesIO(unread.data).readlines()  # four times as quick as `split`
        if len(lines) != len(events):  # so line numbers would be off
            return False
        self.saw_event = True
        may_name_webhook = not self._only_counts and audit.tells_of_failed_webhook(unread.data)
        self._server(origin).add(events, lines, file, unread.number, may_name_webhook)
        unread.skip_rest(newlines=len(lines) - (not unread.data.endswith(b"\n")))
        return True

    def read(self, entry: Entry) -> None:
        self.saw_event = True
        fields, server = entry.fields or {}, self._server(entry.origin)
        if ID_OF_DAMAGED in fields:
            return server.skip(fields[ID_OF_DAMAGED], "it is cut, or not JSON", entry.place)
        try:
            event = msgspec.convert(fields, self._form, strict=False)
            details = msgspec.convert(fields, Details)
        except msgspec.ValidationError as error:
            return server.skip(fields.get("auditID"), str(error), entry.place)
        server.is_partial = IS_PARTIAL_LOG in fields
        if not server.is_late_arrival(event):
            server.add([event], [details], entry.file, entry.line, bool(details.annotations))

    def end_file(self) -> None:
        for server in self._servers.values():
            server.end_file()

    def finish(self) -> None:
        for server in self._servers.values():
            server.finish(may_go_on=False)

    def _server(self, origin: Origin) -> "AuditedServer":
        if origin not in self._servers:
            if len(self._servers) >= MAX_PROCESSES:
                self._servers.pop(next(iter(self._servers))).finish(may_go_on=True)
            writer = Writer(*self._log, origin, None, API_SERVER)
            self._servers[origin] = AuditedServer(writer, self._emit, self._query)
        return self._servers[origin]


class AuditedServer:
    """The events of one server."""

    def __init__(self, writer: Writer, emit: Callable[[Record], None], query: Query | None) -> None:
        self._writer, self._emit = writer, emit
        self._counts_streams = query is not None
        self._only_counts = query is not None and query.only_counts
        self._items_of = _ITEMS_OF if query and query.is_itemized else None
        self._arrivals = Arrivals()
        self._answered: Recent[str, bool] = Recent()
        self._activity: Activity | None = None
        self._last = self._period_start = self._period_end = _NEVER
        self._known: dict[Hashable, _Known] = {}
        self._file, self._unread, self._has_lengths = "", 0, True
        self._rows: list[Row] = []
        self._watches: defaultdict[datetime, list[Row]] = defaultdict(list)  # by period
        self.is_partial = False  # only slow requests have a length, which would mislead

    def is_late_arrival(self, event: AuditEvent) -> bool:
        """A log store may put a request's arrival after its answer."""
        if event.stage != "RequestReceived":
            self._answered.put(event.audit_id, True)
            return False
        return bool(self._answered.get(event.audit_id))

    def skip(self, audit_id: object, cause: str, place: Place) -> None:
        """A damaged event may be an answer, so its request must not count as never ended."""
        self._warn(cause, place)
        if isinstance(audit_id, str):
            self._arrivals.waiting.pop(audit_id, None)

    def add(
        self,
        events: Sequence[AuditEvent],
        rests: Sequence[Rest],
        file: str,
        first_line: int,
        may_name_webhook: bool,
    ) -> None:
        """Events on consecutive lines. This loop runs for every event, so it does little."""
        waiting, rows, last = self._arrivals.waiting, self._rows, self._last
        known, items_of, only_counts = self._known, self._items_of, self._only_counts
        self._file = file
        period_start, period_end = self._period_start, self._period_end
        for line, event, rest in zip(count(first_line), events, rests):
            is_arrival = event.stage == "RequestReceived"
            if is_arrival and only_counts:
                continue
            received, target, verb = event.received, event.target, event.verb
            logged = event.logged or received
            if not period_start <= logged < period_end:
                if logged.year not in _YEARS:
                    self.skip(event.audit_id, _OUT_OF_RANGE, Place(file, line))
                    continue
                period_start, period_end = self._begin_period(logged)
            if waiting and logged - last > _SILENCE:
                self._arrivals.note_silence(last, logged)
            last = logged
            resource, subresource = (target.resource, target.subresource) if target else _NO_TARGET
            if verb in _STREAM_VERBS or subresource in STREAM_SUBRESOURCES:
                if not is_arrival:
                    self._add_stream(event, rest, line)
                continue
            if is_arrival:
                if event.logged:
                    waiting[event.audit_id] = Arrival(event, rest, Place(file, line))
                continue
            waiting.pop(event.audit_id, None)
            code = (event.status and event.status.code) or 0
            # A stream has this stage before its last one. A failed login has no other.
            if event.stage == "ResponseStarted" and code != 401:
                continue
            user, items = event.user and event.user.username, items_of and items_of(event)
            key = event.user_agent, user, verb, resource or event.uri, subresource, code, items
            call, served, may_tell = known.get(key) or self._learn(key, event, code)
            length = logged - received
            if code < 500 and code != 429 and _INSTANT <= length < _NOTABLE and event.logged:
                served.append(received)
                length_us = UNTIMED if self.is_partial else length.microseconds
            elif told := self._add_notable(event, call, rest, line):
                call, length_us = told
            else:
                continue
            if may_tell or (may_name_webhook and call.verb in WRITES and not only_counts):
                self._add_facts(event, call, rest, line)
            end_us = logged.second % _PERIOD_SECONDS * 1_000_000 + logged.microsecond
            rows.append((call, event.audit_id, end_us, length_us, line))
        self._last = last
        if len(rows) + len(self._watches) > _MAX_ROWS:
            self._pass_on_traffic()
        last_line = first_line + len(events) - 1
        self._note_activity(events, Place(file, first_line), Place(file, last_line))
        self._pass_on_unanswered(log_ended=False)

    def end_file(self) -> None:
        self._pass_on_traffic()
        if self._activity:
            self._emit(self._activity)
        self._activity = None

    def finish(self, may_go_on: bool) -> None:
        self.end_file()
        if not may_go_on:
            self._pass_on_unanswered(log_ended=True)
        if place := self._arrivals.first_lost:
            message = (
                f"the answers to {counted(self._arrivals.lost, 'request')} are missing, though the"
                " server went on; lines were lost or filtered out, and those are not counted"
            )
            self._emit(Notice("note", message, place.file, place.line))

    def _warn(self, cause: str, place: Place) -> None:
        self._unread += 1
        self._emit(Notice("warning", f"an audit event is damaged: {cause}", place.file, place.line))

    def _learn(self, key: Hashable, event: AuditEvent, code: int) -> _Known:
        if len(self._known) >= _MAX_CALLS:
            self._known.clear()
        call = audit.call_of(event, code)
        # Probes, discovery and refusals are answered even while storage hangs.
        is_served = call.resource and code not in (401, 403)
        served = self._arrivals.answered_like(call.verb) if is_served else deque(maxlen=0)
        self._known[key] = call, served, audit.may_be_change(call) and not self._only_counts
        return self._known[key]

    def _add_notable(
        self, event: AuditEvent, call: Call, rest: Rest, line: int
    ) -> tuple[Call, int] | None:
        """How it is counted, if it is."""
        place, code = Place(self._file, line), call.status
        if event.received.year not in _YEARS:
            self._warn(_OUT_OF_RANGE, place)
            return None
        if not self._only_counts:
            if (operation := self._operation(event, rest, place)) is None:
                return None
            self._emit(operation)
            if operation.failure and _only_says_not_ready(operation):
                call = structs.replace(call, says_not_ready=True)
        if code == 101 or event.uri.startswith("/debug/pprof/"):  # streams, whatever their verb
            return (call, UNTIMED) if self._counts_streams else None
        if self.is_partial or not event.logged:
            self._has_lengths = self.is_partial
            return call, UNTIMED
        return call, max((event.logged - event.received) // _MICROSECOND, 0)

    def _add_stream(self, event: AuditEvent, rest: Rest, line: int) -> None:
        """It is kept only if it may add to a block. A watch prints a block only if it begins by
        sending a list."""
        if not self._only_counts and (event.verb != "watch" or "sendInitialEvents" in event.uri):
            if operation := self._operation(event, rest, Place(self._file, line)):
                self._emit(operation)
        if self._counts_streams and (start := event.received).year in _YEARS:
            # Its start and its end give the same row, of which the second is dropped as a copy.
            code, target = (event.status and event.status.code) or 0, event.target
            what = target if target and target.resource else event.uri
            items = self._items_of and self._items_of(event)
            key = event.user_agent, event.user, event.verb, what, code, items
            call = (self._known.get(key) or self._learn(key, event, code))[0]
            start_us = start.second % _PERIOD_SECONDS * 1_000_000 + start.microsecond
            row = call, event.audit_id, start_us, UNTIMED, line
            is_now = self._period_start <= start < self._period_end
            (self._rows if is_now else self._watches[_period_of(start)]).append(row)

    def _add_facts(self, event: AuditEvent, call: Call, rest: Rest, line: int) -> None:
        try:
            for fact in audit.facts_of(event, call, rest, self._writer, Place(self._file, line)):
                self._emit(fact)
        except _UNREADABLE as error:
            self._warn(str(error), Place(self._file, line))

    def _note_activity(self, events: Sequence[AuditEvent], first: Place, last: Place) -> None:
        if self._last is _NEVER:  # every event so far was damaged
            return
        end = times.from_datetime(self._last)
        if self._activity is None:
            sound = (event.received for event in events if event.received.year in _YEARS)
            start = min(times.from_datetime(next(sound, self._last)), end)
            self._activity = Activity(self._writer, first, last, start, end, is_audit_log=True)
        self._activity.last, self._activity.end_ns = last, max(end, self._activity.end_ns)

    def _operation(self, event: AuditEvent, rest: Rest, place: Place) -> Operation | None:
        try:
            if event.received.year not in _YEARS:
                raise ValueError(_OUT_OF_RANGE)
            return audit.operation_of(event, rest, self._writer, place)
        except _UNREADABLE as error:
            self._warn(str(error), place)
            return None

    def _pass_on_unanswered(self, log_ended: bool) -> None:
        """One that did not wait has no length, and can only add to a block."""
        for arrival, end in self._arrivals.unanswered(self._last, log_ended):
            if operation := self._operation(arrival.event, arrival.rest, arrival.place):
                if end:
                    least_end = operation.start_ns + 1000  # Jaeger warns of a span with no length
                    operation.end_ns = max(times.from_datetime(end), least_end)
                    operation.damage, operation.inferred = "the audit log has no answer to it", True
                self._emit(operation)

    def _begin_period(self, moment: datetime) -> tuple[datetime, datetime]:
        self._pass_on_traffic()
        self._arrivals.first_seen = min(self._arrivals.first_seen or moment, moment)
        self._period_start = _period_of(moment)
        self._period_end = self._period_start + _PERIOD
        return self._period_start, self._period_end

    def _pass_on_traffic(self) -> None:
        self._arrivals.answers += len(self._rows)
        for start, rows in ((self._period_start, self._rows), *self._watches.items()):
            if rows or (self._unread and start is not _NEVER):
                traffic = traffic_of(self._writer, times.from_datetime(start), self._file, rows)
                traffic.has_lengths = self._has_lengths
                traffic.unread_events, self._unread = self._unread, 0
                self._emit(traffic)
        self._rows.clear()
        self._watches.clear()


def _only_says_not_ready(request: Operation) -> bool:
    path = request.subject.request.path if request.subject.request else ""
    message = request.failure.message if request.failure else ""
    is_routine = path.startswith(PROBE_PATHS) or any(words in message for words in _STILL_STARTING)
    return is_routine and request.duration_ns < SLOW_NS


def _period_of(moment: datetime) -> datetime:
    return moment - (moment - _NEVER) % _PERIOD
