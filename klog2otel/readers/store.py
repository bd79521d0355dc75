"""The datastore's own lines about slow work become operations.

etcd tells of one operation in up to three lines: its trace, its `request stats` and its slow apply.
kine, which stands in for etcd in k3s, k0s and MicroK8s, tells of an SQL statement in one.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import structs

from klog2otel.common import times
from klog2otel.common.times import DURATION, MS, SECOND
from klog2otel.readers.entries import Entry
from klog2otel.readers.requests import clipped, failure_kind, length_ns
from klog2otel.readers.rules import Rule, Rules
from klog2otel.records.operations import Failure, Operation, Step, StorageAccess, Subject
from klog2otel.records.provenance import ETCD, KINE, Writer
from klog2otel.report import Notice

_SLOW_CALL_NS = 300 * MS  # etcd warns from here on. At level debug it prints every call.
_MAX_STEPS = 100
_MAX_DETAILS = 20
_WRITES = ("transaction", "put", "delete_range", "lease_grant", "lease_revoke")
_OPERATION_OF_METHOD = {
    "Range": "range",
    "Txn": "transaction",
    "Put": "put",
    "DeleteRange": "delete_range",
    "Compact": "compact",
    "LeaseGrant": "lease_grant",
    "LeaseRevoke": "lease_revoke",
}
_OPERATION_OF_FIELD = {"txn": "transaction", "compaction": "compact"}

# {range_begin:/registry/health; range_end:; response_count:0; }
_DETAIL = re.compile(r"(\w{1,40}):(.*?); ")
# trace[1] 'process raft request' {key:value; } (duration: 4.3s)
_STEP = re.compile(rf"(?:trace\[\d+\] )?'(.{{1,200}}?)' .*\(duration: ({DURATION})\)", re.DOTALL)
# header:<ID:1 > txn:<compare:<target:MOD key:"/registry/pods/a/b" mod_revision:4 > ...
_KEY = re.compile(r'\bkey: ?\\?"([^"\\]{1,2000})')
_OLD_ERROR = re.compile(r'with result "error:(.{1,2000}?)" took too long')
_APPLIED_FIELD = re.compile(r"header: ?[<{].*?[>}] +([a-z_]{1,30}): ?[<{]")

_ARGUMENTS = re.compile(r" +: (?=\[|$)")
# The first argument that is a key, or the start of one. A list's ends in %.
_ARGUMENT_KEY = re.compile(r"[\[ ](/[^\s\]%]{1,2000})(%?)")
# The newest releases put the arguments into the statement, in place of its question marks.
_LITERAL = re.compile(r"'(?:[^']|'')*+'?|\[[^\]]*+\]?(?:byte\S*)?|(?<![\w$])[0-9]+\b")
_QUOTED_KEY = re.compile(r"'(/[^'%]{1,2000})(%?)")
_VERB = re.compile(r"[A-Za-z]{1,10}")

_QUIET = SECOND  # the lines of one operation are printed well within this
_MAX_WAITING = 2000
# `request stats` times the whole call, and the trace its inside. A busy process widens the gap.
_START_GAP = 20 * MS
_END_GAP = 100 * MS
_NEIGHBOURS = 50  # traces on each side of a line that are tried
_START, _END = attrgetter("start_ns"), attrgetter("end_ns")


class EtcdLine(NamedTuple):
    """An operation, as one line tells of it."""

    source: Literal["trace", "stats", "apply"]
    operation: Operation


Told = EtcdLine | Operation | Notice


def _trace(match: re.Match[str], entry: Entry, writer: Writer) -> Told | None:
    name = match["name"] or entry.value("operation")
    if entry.fields is None or not name:
        return None
    start, length = times.instant_ns(entry.value("start")), length_ns(entry.value("duration"))
    if not (start and length and re.fullmatch(r"\w{1,40}", name)):
        return _warning(entry, "etcd's trace has no start or no length")
    details = _DETAIL.findall(entry.value("detail")[:20_000])[:_MAX_DETAILS]
    fields = {key: clipped(value) for key, value in details if value}
    subject = _etcd_subject(name, fields, _key_in(fields), "range_end" in fields)
    operation = _operation(subject, start, length, entry, writer)
    operation.steps = list(_steps(entry.fields.get("steps"), start, start + length))
    number = match["number"] or entry.value("trace_id")
    operation.number = int(number) if number.isdecimal() and len(number) < 19 else None
    return EtcdLine("trace", operation)


def _steps(printed: object, start: int, end: int) -> Iterator[Step]:
    """A step has a length and no clock, and short ones are hidden. So each is put right after
    the one before it, which is at most 100 ms too early."""
    for text in printed[:_MAX_STEPS] if isinstance(printed, list) else ():
        if match := _STEP.fullmatch(str(text)[:4000]):
            name, length = clipped(match[1]), length_ns(match[2])
            finish = min(start + length, end)
            subject = Subject("step", name, name, {})
            yield Step(subject, start, finish, printed_ms=length // MS, inferred=True)
            start = finish


def _request_stats(_: re.Match[str], entry: Entry, writer: Writer) -> Told | None:
    if not (name := _OPERATION_OF_METHOD.get(entry.value("response type").rpartition("/")[2])):
        return None
    start = times.instant_ns(entry.value("start time"))
    length = length_ns(entry.value("time spent"))
    if not (start and length):
        return _warning(entry, "etcd's request stats have no start or no length")
    if entry.severity == "I" and length < _SLOW_CALL_NS:
        return None
    sizes = {key: entry.value(key.replace("_", " ")) for key in ("request_size", "response_size")}
    known = {key: clipped(value) for key, value in sizes.items() if value not in ("", "-1")}
    subject = _requested(name, entry.value("request content"), known)
    return EtcdLine("stats", _operation(subject, start, length, entry, writer))


def _slow_apply(match: re.Match[str], entry: Entry, writer: Writer) -> Told | None:
    is_old_text = bool(match.lastindex)
    length = length_ns(match[1] if is_old_text else entry.value("took"))
    content = entry.message if is_old_text else entry.value("request")
    if not (length and entry.time_ns and content):
        return None
    applied = _APPLIED_FIELD.search(content[:500])
    name = _OPERATION_OF_FIELD.get(applied[1], applied[1]) if applied else "range"
    operation = _operation(
        _requested(name, content, {}), entry.time_ns - length, length, entry, writer
    )
    old_error = _OLD_ERROR.search(content) if is_old_text else None
    if error := clipped(old_error[1] if old_error else entry.value("error")):
        operation.failure = Failure(failure_kind(error), error)
    return EtcdLine("apply", operation)


def _cut_slow_apply(_match: re.Match[str], entry: Entry, _writer: Writer) -> Notice:
    return _warning(entry, "etcd's line about a slow request is cut")


def _slow_sql(match: re.Match[str], entry: Entry, writer: Writer) -> Told:
    length = length_ns(match["length"] or entry.value("duration"))
    start = times.instant_ns(match["started"] or entry.value("started"))
    start = start or (entry.time_ns and entry.time_ns - length)
    if not (start and length):
        return _warning(entry, "kine's line has no start or no length")
    statement, *arguments = _ARGUMENTS.split(entry.message[match.end() :], maxsplit=1)
    key = _ARGUMENT_KEY.search(arguments[0]) if arguments else _QUOTED_KEY.search(statement)
    if not (match["length"] or arguments):
        statement = _LITERAL.sub("?", statement)
    statement = clipped(" ".join(statement.split()))
    verb = _VERB.match(statement)
    name = verb[0].upper() if verb else "statement"
    # The key only finds the request. Like every other argument, it reaches no output.
    is_range = bool(key and (key[2] or key[1].endswith("/")))
    access = StorageAccess(name != "SELECT", key[1] if key else "", is_range)
    subject = Subject(
        "trace", name, f"SQL {name}", {"statement": statement}, "client", access=access
    )
    return _operation(subject, start, length, entry, writer)


def _requested(name: str, content: str, fields: dict[str, str]) -> Subject:
    """`content` is the request, as protobuf's text format prints it."""
    found = _KEY.search(content)
    key = clipped(found[1]) if found else ""
    # The API server counts its objects on a timer, for no request.
    asked_for = "" if "count_only:true" in content else key
    fields = {"key": key, **fields} if key else fields
    return _etcd_subject(name, fields, asked_for, "range_end:" in content)


def _etcd_subject(name: str, fields: dict[str, str], key: str, is_range: bool) -> Subject:
    access = StorageAccess(name in _WRITES, key, is_range)
    return Subject("trace", name, f"{ETCD} {name}", fields, "server", access=access)


def _operation(subject: Subject, start: int, length: int, entry: Entry, by: Writer) -> Operation:
    is_etcds = subject.direction == "server"  # kine is a client of its database
    return Operation(
        subject,
        start,
        start + length,
        evidence="etcd" if is_etcds else "sql",
        writer=by.as_component(ETCD if is_etcds else KINE),
        place=entry.place,
        size=2000 + sum(map(len, subject.fields.values())),
    )


def _key_in(fields: dict[str, str]) -> str:
    return fields.get("range_begin") or fields.get("key", "")


def _warning(entry: Entry, cause: str) -> Notice:
    return Notice("warning", cause, entry.file, entry.line)


_TRACE_SAMPLE = (
    '"detail":"{range_begin:/registry/health; range_end:; }","duration":"389ms",'
    '"start":"2024-03-05T12:00:09.611Z","end":"2024-03-05T12:00:10.000Z","steps":[]}'
)
_SAMPLE_START = '{"level":"info","ts":"2024-03-05T12:00:10.000Z","caller":"traceutil/trace.go:172",'

STORE_RULES: Rules[Told] = Rules(
    Rule(  # 3.7 moves the number and the name into keys of their own
        "trace",
        r"^trace(?:\[(?P<number>\d{1,19})\] (?P<name>\S{1,40}))?(?m:$)",
        f'{_SAMPLE_START}"msg":"trace[7] range",{_TRACE_SAMPLE}',
        _trace,
    ),
    Rule(
        "request stats",
        "^request stats",
        f'{_SAMPLE_START}"msg":"request stats","start time":"2024-03-05T12:00:09.611Z",'
        '"time spent":"389ms","response type":"/etcdserverpb.KV/Range"}',
        _request_stats,
    ),
    Rule(
        "apply request took too long",
        "^apply request took too long",
        f'{_SAMPLE_START}"msg":"apply request took too long","took":"389ms",'
        '"request":"key:\\"/a\\""}',
        _slow_apply,
    ),
    Rule(
        "took too long (",
        rf"took too long \(({DURATION})\) to execute",
        '2024-03-05 12:00:10.000000 W | etcdserver: read-only range request "key:\\"/a\\""'
        ' with result "size:5" took too long (297ms) to execute',
        _slow_apply,
    ),
    Rule(
        "etcdserver: re",
        '^etcdserver: (?:read-only range )?request "(?!.*to execute)',
        '2024-03-05 12:00:10.000000 W | etcdserver: request "key:\\"/a\\"" with resu',
        _cut_slow_apply,
    ),
    Rule(  # newer releases move the start and the length into keys of their own
        "Slow SQL",
        r"Slow SQL(?: \(started: (?P<started>[^)]{1,100})\))?"
        rf"(?: \(total time: (?P<length>{DURATION})\))?(?:: *|(?= \())",  # or it is cut
        'time="2024-03-05T12:00:10Z" level=info msg="Slow SQL (started: 2024-03-05 12:00:07.6 +0000'
        ' UTC m=+7.2) (total time: 2.4s): INSERT INTO kine(name) values(?) : [[/registry/a]]"',
        _slow_sql,
    ),
)


class StoreMerger:
    """Holds etcd's lines until the log pauses, and then merges those of one operation."""

    def __init__(self, emit: Callable[[Operation | Notice], None]) -> None:
        self._emit = emit
        self._waiting: list[EtcdLine] = []
        self._last_ns = 0
        self._was_quiet = False

    def add(self, told: Told) -> None:
        if not isinstance(told, EtcdLine):
            return self._emit(told)
        end = told.operation.end_ns
        at_a_pause = abs(end - self._last_ns) > _END_GAP
        if len(self._waiting) >= (_MAX_WAITING // 10 if at_a_pause else _MAX_WAITING):
            self.finish()
        self._waiting.append(told)
        self._last_ns, self._was_quiet = end, False

    def advance(self, now_ns: int) -> None:
        if self._waiting and now_ns > self._last_ns + _QUIET:
            self.finish()

    def tick(self) -> None:
        if self._was_quiet:
            self.finish()
        self._was_quiet = True

    def finish(self) -> None:
        traces, stats, applies = (
            [operation for told, operation in self._waiting if told == source]
            for source in ("trace", "stats", "apply")
        )
        self._waiting = []
        operations = traces + _without_a_trace(stats, traces, _START, _START_GAP)
        applies = _without_a_trace(applies, operations, _START, _START_GAP)
        # A write's apply is only the last part of it.
        applies = _without_a_trace(applies, operations, _END, _END_GAP)
        for operation in sorted(operations + applies, key=_END):
            self._emit(operation)


def _without_a_trace(
    lines: list[Operation], traces: list[Operation], edge: Callable[[Operation], int], gap_ns: int
) -> list[Operation]:
    """Add each line to a trace whose `edge` is near its own, and return those that fit none."""
    traces = sorted(traces, key=edge)
    pairs = []
    for index, line in enumerate(lines):
        middle = bisect_left(traces, edge(line), key=edge)
        for place in range(max(middle - _NEIGHBOURS, 0), min(middle + _NEIGHBOURS, len(traces))):
            trace = traces[place]
            if abs(edge(line) - edge(trace)) <= gap_ns and _may_be_the_same(line, trace):
                pairs.append((abs(line.start_ns - trace.start_ns), index, place))
    left, taken = dict(enumerate(lines)), set()
    for gap, index, place in sorted(pairs):
        if index in left and place not in taken:
            taken.add(place)
            _add_to(traces[place], left.pop(index), is_sure=gap <= _START_GAP)
    return list(left.values())


def _may_be_the_same(line: Operation, trace: Operation) -> bool:
    if trace.start_ns - line.start_ns > _START_GAP or abs(trace.end_ns - line.end_ns) > _END_GAP:
        return False
    if line.subject.name != trace.subject.name or line.writer.origin != trace.writer.origin:
        return False
    return len({_key_in(line.subject.fields), _key_in(trace.subject.fields)} - {""}) < 2


def _add_to(trace: Operation, line: Operation, is_sure: bool) -> None:
    """Give a trace the key and the error that only the other lines tell. A trace with no key of
    its own takes them only from a line that surely is about it."""
    own = trace.subject
    if is_sure or _key_in(own.fields):
        begin = own.fields.get("range_begin")
        fields = {key: value for key, value in line.subject.fields.items() if value != begin}
        trace.subject = structs.replace(own, fields=fields | own.fields, access=line.subject.access)
        trace.failure = trace.failure or line.failure
