"""The records that the diagnosis of another log may look up, and the index that holds them."""

from collections import Counter, defaultdict
from itertools import islice

from msgspec import Struct

from klog2otel.common.times import HOUR, QUARTER
from klog2otel.diagnosis.plane.clocks import Clocks
from klog2otel.diagnosis.plane.request_index import (
    LastAnswers,
    RequestIndex,
    RequestRow,
    last_answers_of,
    row_of,
)
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.plane.store_join import SLOW_STORE_KINDS, SlowStore
from klog2otel.records.clocks import Witness
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.kinds import Record, time_of
from klog2otel.records.operations import NOTABLE_NS, SLOW_NS, Operation
from klog2otel.records.provenance import API_SERVER, Activity
from klog2otel.records.starts import Milestone, Progress
from klog2otel.records.traffic import Traffic

_SURELY_NO_BLOCK_NS = SLOW_NS * 9 // 10
_FIRST_WITNESSES, _WITNESSES_AN_HOUR = 50, 4  # of each log


class Lookups(Struct):
    """What some records add to the index."""

    requests: list[RequestRow] = []  # of audit events and `HTTP` lines
    witnesses: list[Witness] = []  # the first of each log, and a few of each later hour
    last_answers: list[LastAnswers] = []
    slow_store_lines: list[Fact] = []
    times: list[Activity | Progress] = []  # when each log ran
    has_store_operations: bool = False


class Sorter:
    """Picks out what the index needs. It runs in a worker too, whose parent then stores the other
    records without looking at them."""

    def __init__(self) -> None:
        self._witnesses: Counter[tuple[object, ...]] = Counter()  # by log, and by hour
        self._latest_ns: dict[str, int] = {}  # by log

    def sorted_out(self, records: list[Record]) -> tuple[Lookups, list[Record], list[Operation]]:
        """The second are to be diagnosed. The third are audited failures that have no block."""
        lookups = Lookups()
        others: list[Record] = []
        quick_failures: list[Operation] = []
        for record in records:
            if isinstance(record, Operation):
                if record.is_store_operation:
                    lookups.has_store_operations = True
                elif record.evidence != "audit" and record.audit_id and record.is_request:
                    self._add_witness(lookups, record, record.audit_id)
                if record.evidence == "audit" and record.failure and _has_no_block(record):
                    quick_failures.append(record)
                    continue
                if record.evidence in ("audit", "httplog") and not _is_only_a_rival(record):
                    lookups.requests.append(row_of(record))
                    continue
            elif isinstance(record, Fact):
                if record.kind in SLOW_STORE_KINDS:
                    lookups.slow_store_lines.append(record)
                elif record.kind is FactKind.TIMEOUT_OF_AUDIT_ID:
                    self._add_witness(lookups, record, record.subject)
            elif isinstance(record, Progress):
                if record.milestone is Milestone.SERVING and record.writer.component == API_SERVER:
                    lookups.times.append(record)
            elif isinstance(record, Activity):
                lookups.times.append(record)
            elif isinstance(record, Traffic) and record.is_audited and record.ends_us:
                lookups.last_answers.append(last_answers_of(record))
            others.append(record)
        return lookups, others, quick_failures

    def _add_witness(self, lookups: Lookups, record: Operation | Fact, audit_id: str) -> None:
        counts, log, time_ns = self._witnesses, record.writer.log, time_of(record)
        latest = self._latest_ns[log] = max(self._latest_ns.get(log, 0), time_ns)
        hour = log, time_ns // HOUR, time_ns < latest - QUARTER  # a repeated hour counts anew
        if counts[hour] < _WITNESSES_AN_HOUR or counts[log, None] < _FIRST_WITNESSES:
            counts.update((hour, (log, None)))
            is_at_end = isinstance(record, Fact)
            lookups.witnesses.append(Witness(record.writer, audit_id, time_ns, is_at_end))


def _is_only_a_rival(request: Operation) -> bool:
    """A quick request that succeeded has no block. It matters only for joining etcd's work."""
    return not request.failure and request.duration_ns >= NOTABLE_NS and _has_no_block(request)


def _has_no_block(request: Operation) -> bool:
    """One with no length may be of the oldest forms of an audit event, which give only one time."""
    is_quick = 0 < request.duration_ns < _SURELY_NO_BLOCK_NS
    return is_quick and not (request.damage or request.is_stream)


class Index:
    def __init__(self, servers: Servers) -> None:
        self.requests, self.slow_store, self.clocks = RequestIndex(), SlowStore(), Clocks()
        self.witnesses: dict[str, list[Witness]] = defaultdict(list)  # by log
        self.has_store_operations = False
        self._servers = servers

    def close(self) -> None:
        self.requests.close()
        self.slow_store.close()

    def add(self, lookups: Lookups) -> None:
        if lookups.requests:
            self.requests.add(lookups.requests)
        if lookups.slow_store_lines:
            self.slow_store.add(lookups.slow_store_lines)
        for writer, answers in lookups.last_answers:
            self.requests.add_last_answers(writer, answers)
        for witness in lookups.witnesses:
            self.witnesses[witness.writer.log].append(witness)
        for record in lookups.times:
            self.clocks.add(record)
            if isinstance(record, Activity):
                self._servers.add(record)
        self.has_store_operations |= lookups.has_store_operations

    def link_audit_logs(self) -> None:
        """A request that an audit log shares with another log shows that both are one server's."""
        for of_log in self.witnesses.values():
            for witness in islice((each for each in of_log if each.audit_id), _FIRST_WITNESSES):
                if event := self.requests.audited(witness.audit_id, witness.time_ns):
                    self._servers.link(event.writer, witness.writer)
        for pair in self.requests.overlapping_copies():
            self._servers.link_copies(*pair)
