"""The requests of audit logs and `HTTP` lines, on disk, and which of them have a block."""

import pickle
from collections.abc import Iterable, Iterator, Sequence

from klog2otel.common.scratch import ScratchDatabase
from klog2otel.common.times import MINUTE, MS, SECOND
from klog2otel.diagnosis.process.time_split import split_of_answer
from klog2otel.records.operations import Failure, Operation
from klog2otel.records.provenance import Writer
from klog2otel.records.traffic import Traffic

_SCHEMA = """
CREATE TABLE requests (id TEXT, start INTEGER, end INTEGER, path TEXT, audited INTEGER,
                       answered INTEGER, operation BLOB, has_block INTEGER,
                       UNIQUE (id, start, path, audited));
CREATE INDEX by_path ON requests (path, start);
CREATE TABLE last_answers (second INTEGER, log INTEGER, end INTEGER, id TEXT,
                           PRIMARY KEY (second, log));
"""
# Two copies of a log tell of one request twice, and one file may end between arrival and answer.
_INSERT = """INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, 0)
    ON CONFLICT (id, start, path, audited) DO UPDATE
    SET end = excluded.end, answered = excluded.answered, operation = excluded.operation
    WHERE NOT answered AND (excluded.answered OR excluded.end > end)"""
# A client may send one audit id with each retry, so the nearest in time is taken.
_NEAREST = "SELECT operation FROM requests WHERE id = ? AND audited ORDER BY abs(start - ?) LIMIT 1"
_BY_ID = """SELECT rowid, operation FROM requests WHERE id = :id AND audited = :audited
    ORDER BY abs(end - :end) LIMIT 1"""
# Blocks print no audit id before 1.23, and `HTTP` lines none before 1.22.
_BY_PATH = f"""
    SELECT rowid, operation FROM requests
    WHERE path = :path AND start BETWEEN :start - {MINUTE} AND :start + {2 * MS}
    AND audited = :audited AND NOT has_block AND end >= :start
    AND (start >= :start - {100 * MS} OR abs(end - :end) <= {250 * MS})
    ORDER BY abs(start - :start) + abs(end - :end) LIMIT 1"""
_WITHOUT_BLOCK = f"""
SELECT operation FROM requests AS own WHERE NOT has_block AND (audited OR NOT EXISTS (
    SELECT 1 FROM requests WHERE audited AND path = own.path
    AND start BETWEEN own.start - {SECOND} AND own.start + {SECOND}
    AND (id = own.id OR (own.id = '' AND abs(start - own.start) <= {50 * MS}))))"""
_MARK_BLOCK = "UPDATE requests SET has_block = 1 WHERE rowid = ?"
_MARK_HTTP_LINE = f"""UPDATE requests SET has_block = 1 WHERE NOT audited AND path = :path
    AND start BETWEEN :start - {SECOND} AND :start + {SECOND}
    AND (id = :id OR (id = '' AND abs(start - :start) <= {50 * MS}))"""
_INSERT_LAST = """INSERT INTO last_answers VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET end = excluded.end, id = excluded.id WHERE excluded.end > end"""
# They may differ in one second, in the middle of which the earlier log ends.
_COPIES = """SELECT a.log, b.log FROM last_answers AS a JOIN last_answers AS b USING (second)
    WHERE a.log < b.log GROUP BY 1, 2
    HAVING sum(a.end = b.end AND a.id = b.id) >= max(count(*) - 1, 1)"""
_LONGEST_QUEUE = 10 * MINUTE

RequestRow = tuple[str, int, int, str, bool, bool, bytes]  # the table's columns, without the last
LastAnswers = tuple[Writer, list[tuple[int, str]]]  # of each second: its end, and its audit id


class RequestIndex:
    def __init__(self) -> None:
        self._database = ScratchDatabase(_SCHEMA)
        self._has_http_lines = False
        self._audit_logs: dict[Writer, int] = {}  # with their numbers

    def close(self) -> None:
        self._database.close()

    def add(self, requests: Sequence[RequestRow]) -> None:
        self._has_http_lines |= not all(is_audited for *_, is_audited, _, _ in requests)
        self._database.insert(_INSERT, requests)

    def add_last_answers(self, writer: Writer, answers: list[tuple[int, str]]) -> None:
        log = self._audit_logs.setdefault(writer, len(self._audit_logs))
        self._database.insert(_INSERT_LAST, [(last[0] // SECOND, log, *last) for last in answers])

    def overlapping_copies(self) -> list[tuple[Writer, Writer]]:
        """The pairs of audit logs that tell of the same requests while both last."""
        logs = list(self._audit_logs)
        return [(logs[one], logs[other]) for one, other in self._database.select(_COPIES)]

    def audited(self, audit_id: str, near_ns: int) -> Operation | None:
        for (stored,) in self._database.select(_NEAREST, (audit_id, near_ns)):
            event: Operation = pickle.loads(stored)
            return event
        return None

    def add_answer(self, block: Operation) -> None:
        """Add what the audit log knows to a request's block, which is then its only trace."""
        if self._database.is_empty or not (block.audit_id or block.subject.request):
            return
        for audited in (True, False) if self._has_http_lines else (True,):
            known = _parameters(block) | {"audited": audited}
            for row, stored in list(
                self._database.select(_BY_ID if block.audit_id else _BY_PATH, known)
            ):
                self._database.change(_MARK_BLOCK, (row,))
                request = pickle.loads(stored)
                if block.arrived_before_ns < block.start_ns - request.start_ns < _LONGEST_QUEUE:
                    block.arrived_before_ns = block.start_ns - request.start_ns
                if audited:
                    block.audited_by = request.writer
                if audited and block.audit_id:
                    _add_event(block, request)

    def without_block(self, unindexed: Iterable[Operation]) -> Iterator[Operation]:
        """Those audit events, and then the index's own. A request with both an audit event and an
        `HTTP` line comes once, as the event."""
        for event in unindexed:
            if self._has_http_lines and event.subject.request:
                self._database.change(_MARK_HTTP_LINE, _parameters(event))
            yield event
        for (stored,) in self._database.select(_WITHOUT_BLOCK):
            yield pickle.loads(stored)


def row_of(request: Operation) -> RequestRow:
    path = request.subject.request.path if request.subject.request else ""
    times, is_audited = (request.start_ns, request.end_ns), request.evidence == "audit"
    is_answered = request.answer is not None and request.answer.status is not None
    return request.audit_id or "", *times, path, is_audited, is_answered, pickle.dumps(request)


def last_answers_of(traffic: Traffic) -> LastAnswers:
    answers = sorted(zip(traffic.ends_us, traffic.audit_ids, strict=True))
    last = {answer[0] // 1_000_000: answer for answer in answers}.values()
    return traffic.writer, [(traffic.start_ns + 1000 * end_us, name) for end_us, name in last]


def diagnosed(request: Operation) -> Operation:
    """A request with no block, with its time split."""
    if answer := request.answer:
        request.split = split_of_answer(request, answer)
        request.queue_ms = request.split.queue if answer.latencies else None
    return request


def _parameters(request: Operation) -> dict[str, object]:
    path = request.subject.request and request.subject.request.path
    return {"id": request.audit_id, "path": path, "start": request.start_ns, "end": request.end_ns}


def _add_event(block: Operation, event: Operation) -> None:
    answer = block.answer = event.answer
    if -MS < block.start_ns - event.start_ns < _LONGEST_QUEUE:
        block.queue_ms = max(block.start_ns - event.start_ns, 0) // MS
    if answer and answer.status and answer.status >= 500 and block.failure is None:
        message = f"the audit log records response {answer.status}"
        block.failure = Failure("timeout" if answer.status == 504 else "status", message)
