"""Adds records up into a Summary, keeping only the worst of each kind."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from heapq import heappush, heappushpop
from itertools import count
from typing import Generic, TypeVar

from klog2otel.common.times import MS, SECOND
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records.facts import Fact
from klog2otel.records.kinds import Conclusion
from klog2otel.records.operations import CAUSES, Operation, Role
from klog2otel.records.provenance import Activity, LogRead
from klog2otel.records.stalls import Stall
from klog2otel.records.starts import Start
from klog2otel.report import Report
from klog2otel.summary.coverage import Coverage
from klog2otel.summary.findings import findings_of
from klog2otel.summary.groups import Groups
from klog2otel.summary.result import GroupRow, LeaseRow, Summary
from klog2otel.summary.rows import Rows
from klog2otel.summary.webhooks import Webhooks

T = TypeVar("T")

_CAVEAT = "Only slow requests are logged, so none of this is a rate or a percentile of the server."
_MAX_ROWS = 1000
_RISKY_RENEWAL = 2 * SECOND  # client-go's usual retry period; its renew deadline is 10 s


class _Worst(Generic[T]):
    def __init__(self, rank: Callable[[T], tuple[int, ...]]) -> None:
        self._rank = rank
        self._heap: list[tuple[tuple[int, ...], int, T]] = []
        self._order = count(0, -1)
        self.count = 0

    def add(self, record: T) -> None:
        self.count += 1
        item = self._rank(record), next(self._order), record
        (heappush if len(self._heap) < _MAX_ROWS else heappushpop)(self._heap, item)

    def records(self) -> list[T]:
        return [record for _, _, record in sorted(self._heap, reverse=True)]


@dataclass
class _Lease:
    worst: Operation
    requests: int = 0
    failed: int = 0


def _failed_then_long(record: Operation | Start) -> tuple[int, ...]:
    return record.failure is not None, record.duration_ns, -record.start_ns


def _timeouts_then_long(stall: Stall) -> tuple[int, ...]:
    return stall.timeouts, stall.duration_ns, -stall.start_ns


class Tally:
    def __init__(self) -> None:
        self.coverage = Coverage()
        self._startups = _Worst[Start](_failed_then_long)
        self._stalls = _Worst[Stall](_timeouts_then_long)
        self._failures = _Worst[Operation](_failed_then_long)
        self._slowest: Operation | None = None
        self._leases: dict[str, _Lease] = {}
        self._operations, self._clients = Groups(), Groups()
        self._time: Counter[str] = Counter()
        self._webhooks = Webhooks()
        self._blocks = 0

    def add(self, record: Conclusion) -> None:
        if isinstance(record, Operation | Stall | Start | Activity):
            self.coverage.add(record.writer, record.start_ns, record.end_ns)
        if isinstance(record, Operation) and not record.is_store_operation:
            self._add_operation(record)
        elif isinstance(record, Stall):
            self._stalls.add(record)
        elif isinstance(record, Start):
            self._startups.add(record)
        elif isinstance(record, LogRead):
            self.coverage.add_log(record)
        elif isinstance(record, Fact) and record.marks_block:
            if record.failure and record.failure.webhook:
                self._webhooks.add_failure(record)

    def summary(self, presenter: Presenter, report: Report) -> Summary:
        covered, stalls = self.coverage, self._stalls.records()
        zone = covered.zone(presenter.settings)
        rows = Rows(presenter, zone)
        services = {presenter.service(w) for w in covered.writers.values() if not w.is_unknown}
        leases = sorted(self._leases.items(), key=lambda item: _failed_then_long(item[1].worst))
        summary = Summary(
            services=sorted(
                s for s in services if not any(o.startswith(f"{s} ") for o in services)
            ),
            start=rows.time(covered.start_ns) if covered.start_ns else None,
            end=rows.time(covered.end_ns) if covered.end_ns else None,
            zone=str(zone),
            zone_assumed=covered.zone_assumed,
            blocks=self._blocks,
            incomplete_blocks=report.incomplete_blocks,
            skipped_lines=report.skipped_lines,
            unreadable_files=report.unreadable_files,
            failed_blocks=self._failures.count,
            stall_count=self._stalls.count,
            findings=[],
            startups=list(map(rows.startup, self._startups.records())),
            stalls=list(map(rows.stall, stalls)),
            failures=list(map(rows.request, self._failures.records())),
            leases_at_risk=[_lease_row(name, lease, rows) for name, lease in reversed(leases)],
            time_ms={cause: self._time[cause] for cause in CAUSES},
            webhooks=self._webhooks.rows(rows, stalls),
            operations=self._operations.rows(),
            clients=self._client_rows(presenter),
            caveat=_CAVEAT,
        )
        slowest = rows.request(self._slowest) if self._slowest else None
        return replace(summary, findings=findings_of(summary, slowest))

    def _client_rows(self, presenter: Presenter) -> list[GroupRow]:
        rows = sorted(self._clients.rows(), key=lambda row: -row["count"])
        return [{**row, "name": presenter.client(row["name"])} for row in rows]

    def _add_operation(self, operation: Operation) -> None:
        self._blocks += operation.evidence == "block"
        failed, length = operation.failure is not None, operation.duration_ns // MS
        self._operations.add(operation.subject.name, length, failed)
        if client := operation.client:
            self._clients.add(client, length, failed)
        counts_by_webhook = operation.subject.role is Role.WEBHOOK and operation.quotes
        if failed and not counts_by_webhook:
            self._failures.add(operation.outline())
        if self._slowest is None or operation.duration_ns > self._slowest.duration_ns:
            self._slowest = operation
        self._count_time(operation, 1)
        for call in operation.calls:  # they were counted as blocks of their own
            self._count_time(call, -1)
        request = operation.subject.request
        if (failed or operation.duration_ns >= _RISKY_RENEWAL) and request and operation.is_request:
            if lock := request.election_lock:
                self._add_lease_request(lock, operation.outline())

    def _count_time(self, operation: Operation, sign: int) -> None:
        for cause, length in operation.split.by_cause().items() if operation.split else ():
            self._time[cause] += sign * length
        self._webhooks.add_time(operation, sign)

    def _add_lease_request(self, lock: str, request: Operation) -> None:
        if lock in self._leases or len(self._leases) < _MAX_ROWS:
            lease = self._leases.setdefault(lock, _Lease(request))
            lease.requests += 1
            lease.failed += request.failure is not None
            lease.worst = max(lease.worst, request, key=_failed_then_long)


def _lease_row(name: str, lease: _Lease, rows: Rows) -> LeaseRow:
    worst = rows.request(lease.worst)
    return {
        "lease": rows.shown.name(name),
        "server": worst["server"],
        "client": worst["client"],
        "requests": lease.requests,
        "failed": lease.failed,
        "worst": worst,
    }
