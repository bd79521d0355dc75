"""The records that the diagnosis of another log may look up, and the index that holds them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial

from klog2otel.diagnosis.plane import slow_store
from klog2otel.diagnosis.plane.clocks import Clocks, Revealed
from klog2otel.diagnosis.plane.request_index import RequestIndex
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.plane.shared_requests import MAX_WITNESSES, SharedRequests
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.kinds import Record
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import API_SERVER, Activity, LogRead
from klog2otel.records.starts import Milestone, Progress


class Sorter:
    """Picks out the few records that the index needs, so that the rest can be stored unseen."""

    def __init__(self) -> None:
        self._witnesses: Counter[str] = Counter()
        self._saw_store_operation = False

    def sorted_out(self, records: list[Record]) -> tuple[list[Record], list[Record]]:
        """Those for the index, and those to be diagnosed. A record may be in both."""
        for_index: list[Record] = []
        for_diagnosis: list[Record] = []
        for record in records:
            if isinstance(record, Operation) and record.evidence in ("audit", "httplog"):
                for_index.append(record)
                continue
            if self._is_looked_up(record):
                for_index.append(record)
            for_diagnosis.append(record)
        return for_index, for_diagnosis

    def _is_looked_up(self, record: Record) -> bool:
        if isinstance(record, Operation):
            if record.is_store_operation:
                is_first, self._saw_store_operation = not self._saw_store_operation, True
                return is_first
            return bool(record.audit_id) and record.is_request and self._is_witness(record)
        if isinstance(record, Fact):
            if record.kind is FactKind.TIMEOUT_OF_AUDIT_ID:
                return self._is_witness(record)
            return record.kind in slow_store.KINDS
        if isinstance(record, Progress):
            return record.milestone is Milestone.SERVING and record.writer.component == API_SERVER
        return isinstance(record, Activity | LogRead)

    def _is_witness(self, record: Operation | Fact) -> bool:
        self._witnesses[record.writer.log] += 1
        return self._witnesses[record.writer.log] <= MAX_WITNESSES


class Index:
    def __init__(self, servers: Servers, stack: ExitStack) -> None:
        self.requests = stack.enter_context(closing(RequestIndex()))
        self.slow_store = stack.enter_context(closing(slow_store.SlowStore()))
        self.has_store_operations = False
        self._servers, self._shared = servers, SharedRequests()
        self._clocks = Clocks()

    def add(self, records: list[Record]) -> None:
        """Takes what a Sorter has picked."""
        requests, slow_lines = [], []
        for record in records:
            if isinstance(record, Operation):
                if record.is_store_operation:
                    self.has_store_operations = True
                elif record.evidence != "audit":
                    self._shared.add(record)
                if record.evidence in ("audit", "httplog"):
                    requests.append(record)
            elif isinstance(record, Fact):
                if record.kind in slow_store.KINDS:
                    slow_lines.append(record)
                else:
                    self._shared.add(record)
            elif isinstance(record, Activity | LogRead | Progress):
                self._clocks.add(record)
                if isinstance(record, Activity):
                    self._servers.add(record)
        if requests:
            self.requests.add(requests)
        if slow_lines:
            self.slow_store.add(slow_lines)

    def clocks_revealed(self) -> Revealed:
        return self._clocks.revealed(partial(self._shared.offset_of, index=self.requests))

    def link_audit_logs(self) -> None:
        for audit_log, server in self._shared.same_servers(self.requests):
            self._servers.link(audit_log, server)

    def requests_without_block(self) -> Iterator[Operation]:
        for request in self.requests.without_block():
            request.writer = self._servers.speaking_for(request.writer)
            yield request
