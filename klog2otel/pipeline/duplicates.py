"""Logs overlap, and pastes repeat. Each trace is passed on once, and whole if any copy is."""

from collections.abc import Hashable, Iterator

from klog2otel.common.limits import DUPLICATE_WINDOW, MAX_WINDOW_BYTES
from klog2otel.common.scratch import Recent, ScratchDatabase
from klog2otel.common.times import MINUTE
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Diagnosed, Timed, size_of
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Start
from klog2otel.records.traffic import Traffic
from klog2otel.report import Notice, Report

_MAX_COUNTED = 100_000  # in one period, which is 20,000 requests a second
_SCHEMA = "CREATE TABLE blocks (hash INTEGER PRIMARY KEY, length, log, start)"

_Whole = tuple[int, int, int]  # the table's other columns; a log is known by its hash


class Duplicates:
    """Of blocks, stalls and starts, which come log by log."""

    def __init__(self, report: Report, live: bool) -> None:
        self._report, self._is_live = report, live
        # Whole blocks, by the hash of their identity. The older ones are on disk, where a log that
        # is in order never has to look. Those of a live log are forgotten.
        self._wholes: Recent[int, _Whole] = Recent()
        self._older, self._older_until_ns = ScratchDatabase(_SCHEMA), 0
        self._passed: Recent[Hashable, bool] = Recent()
        # Cut blocks and unfinished starts wait here, since a whole copy may follow.
        self._cut: dict[Hashable, Operation | Start] = {}
        self._cut_bytes = 0
        self._max_cut = 0 if live else DUPLICATE_WINDOW // 5

    def is_known(self, block: Operation) -> bool | None:
        """Before diagnosis: whether another log gave this block already; None if this log did.

        A copy from another log is still diagnosed, since that log's stalls rest on it.
        """
        seen, log = self._whole_copy(block.identity, block.start_ns), hash(block.writer.log)
        if block.damage is None:
            if seen and seen[0] != block.duration_ns:
                block.has_namesake = True
                seen = self._whole_copy(block.identity, block.start_ns)
            self._remember(block, log)
        if not seen:
            return False
        self._report.duplicate_blocks += 1
        return None if seen[1] == log or block.damage else True

    def first_copies(self, records: list[Diagnosed]) -> list[Diagnosed]:
        """After diagnosis: those that have not been passed on before. Cut ones come later."""
        passed: list[Diagnosed] = []
        for record in records:
            if isinstance(record, Operation) and record.damage is None:
                self._report.blocks += 1
                passed.append(record)
            elif not isinstance(record, Stall) and _is_cut(record):
                self._hold(record)
                while len(self._cut) > self._max_cut or self._cut_bytes > MAX_WINDOW_BYTES:
                    passed += self._oldest_cut()
            elif not self._passed.keep_first(_identity(record), True):
                passed.append(record)
        return passed

    def finish(self) -> Iterator[Diagnosed]:
        while self._cut:
            yield from self._oldest_cut()
        self.close()  # the join that follows can use the memory

    def close(self) -> None:
        self._older.close()
        self._wholes, self._passed = Recent(), Recent()

    def _whole_copy(self, identity: Hashable, start_ns: int) -> _Whole | None:
        seen = self._wholes.get(hash(identity))
        if seen is None and start_ns <= self._older_until_ns:
            query = "SELECT length, log, start FROM blocks WHERE hash = ?"
            return next(self._older.select(query, [hash(identity)]), None)
        return seen

    def _remember(self, block: Operation, log: int) -> None:
        older = self._wholes.put(hash(block.identity), (block.duration_ns, log, block.start_ns))
        if older and not self._is_live:
            rows = ((key, *whole) for key, whole in older.items())
            self._older.insert("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?)", rows)
            self._older_until_ns = max(self._older_until_ns, *(at for *_, at in older.values()))

    def _hold(self, record: Operation | Start) -> None:
        identity = _identity(record)
        other = self._cut.get(identity)
        self._report.duplicate_blocks += isinstance(other, Operation)
        if other is None or _fullness(record) > _fullness(other):
            self._cut[identity] = record
            self._cut_bytes += size_of(record) - (size_of(other) if other else 0)

    def _oldest_cut(self) -> list[Diagnosed]:
        identity = next(iter(self._cut))
        record = self._cut.pop(identity)
        self._cut_bytes -= size_of(record)
        if self._whole_copy(identity, record.start_ns) or self._passed.keep_first(identity, True):
            self._report.duplicate_blocks += isinstance(record, Operation)
            return []
        if isinstance(record, Operation):
            message = f"Trace[{record.number or ''}] is incomplete: {record.damage}"
            self._report.blocks += 1
            self._report.incomplete_blocks += 1
            self._report.add(Notice("warning", message, record.place.file, record.place.line))
        return [record]


def _is_cut(record: Operation | Start) -> bool:
    return isinstance(record, Operation) or record.outcome == "unfinished"


def _fullness(record: Operation | Start) -> int:
    return len(record.steps) if isinstance(record, Operation) else record.end_ns


def _identity(record: Diagnosed) -> Hashable:
    if isinstance(record, Operation):
        return record.identity
    if isinstance(record, Start):
        return record.start_ns, record.is_api_server, record.opening_words
    first = record.requests[0].start_ns
    openers = frozenset(r.identity for r in record.requests if r.start_ns == first)
    return hash((record.start_ns, openers))


class Copies:
    """Of all else. It takes one control plane's records in order of time."""

    def __init__(self) -> None:
        self._first_logs: Recent[int, str] = Recent()  # by the hash of what they told
        self._failed_open: Recent[str, int] = Recent()  # when a server's own log last said so
        self._period_ns = 0
        # Of audit events and of `HTTP` lines. Each has its end, as an audit id may be used again.
        self._counted: dict[bool, set[tuple[str, int]]] = {}

    def what_is_new(self, record: Timed) -> Timed | None:
        if isinstance(record, Traffic):
            return self._uncounted(record)
        if isinstance(record, Fact):
            return None if self._is_known_fact(record) else record
        if isinstance(record, Operation) and record.evidence == "audit":
            return None if self._first_log(record, record.audit_id, record.start_ns) else record
        if isinstance(record, Operation) and record.is_store_operation:
            identity = record.start_ns, record.end_ns, record.number, record.subject.name
            return None if self._first_log(record, *identity) else record
        return record

    def _first_log(self, record: Timed, *identity: object) -> str | None:
        """The log that told it before, if any did."""
        return self._first_logs.keep_first(hash(identity), record.writer.log)

    def _is_known_fact(self, fact: Fact) -> bool:
        if fact.kind is FactKind.WEBHOOK_FAILED_OPEN:
            if not fact.is_audited:
                self._failed_open.put(fact.subject, fact.time_ns)
            elif fact.time_ns - (self._failed_open.get(fact.subject) or 0) < MINUTE:
                return True  # the server's line has the error too
        if fact.is_audited and self._first_log(fact, fact.quote.text, fact.time_ns):
            return True
        # A program may say the same twice at one time, so only another log's line is a copy.
        first_log = self._first_log(fact, fact.time_ns, fact.kind, fact.quote.text)
        return first_log not in (None, fact.writer.log)

    def _uncounted(self, traffic: Traffic) -> Traffic | None:
        size = sum(map(len, self._counted.values()))
        if traffic.start_ns != self._period_ns or size > _MAX_COUNTED:
            self._period_ns, self._counted = traffic.start_ns, {}
        counted = self._counted.setdefault(traffic.is_audited, set())
        requests = list(zip(traffic.audit_ids, traffic.ends_us, strict=True))
        if len(new := set(requests) - counted) == len(requests):
            counted |= new
            return traffic
        is_first = []
        for request in requests:
            is_first.append(request not in counted)
            counted.add(request)
        return traffic.keeping(is_first) if new else None
