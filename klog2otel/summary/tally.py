"""Adds traces up into a Summary, keeping only the worst of each kind."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import tzinfo
from heapq import heappush, heappushpop
from itertools import count

from klog2otel.common.times import MS, SECOND, iso
from klog2otel.diagnosis.causes import TIME_KEYS, WEBHOOK_TIMES
from klog2otel.model import Trace
from klog2otel.pipeline.duplicates import Recent
from klog2otel.pipeline.overview import Overview
from klog2otel.readers.blocks.records import WEBHOOK_CALLS
from klog2otel.render.conventions import client_of
from klog2otel.report import Report
from klog2otel.summary import rows
from klog2otel.summary.findings import findings_of
from klog2otel.summary.groups import Groups
from klog2otel.summary.result import LeaseRow, Summary, WebhookRow

_CAVEAT = "Only slow requests are logged, so none of this is a rate or a percentile of the server."
_MAX_ROWS = 1000
_RISKY_RENEWAL = 2 * SECOND  # client-go's usual retry period; its renew deadline is 10 s


class _Worst:
    def __init__(
        self, rank: Callable[[Trace], tuple[int, int]], keep_children: bool = True
    ) -> None:
        self._rank, self._keep_children = rank, keep_children
        self._heap: list[tuple[tuple[int, int], int, Trace]] = []
        self._order = count(0, -1)
        self.count = 0

    def add(self, trace: Trace) -> None:
        self.count += 1
        spans = [s for s in trace.spans if self._keep_children or s.error or s is trace.root]
        item = self._rank(trace), next(self._order), replace(trace, spans=spans, lines=())
        (heappush if len(self._heap) < _MAX_ROWS else heappushpop)(self._heap, item)

    def traces(self) -> list[Trace]:
        return [trace for _, _, trace in sorted(self._heap, reverse=True)]


@dataclass
class _Lease:
    worst: Trace
    requests: int = 0
    failed: int = 0


def _failed_then_long(trace: Trace) -> tuple[int, int]:
    return trace.root.error is not None, trace.root.duration_ns


def _timeouts_then_long(stall: Trace) -> tuple[int, int]:
    return int(stall.root.attributes["klog.stall.timeouts"]), stall.root.duration_ns


class Tally:
    def __init__(self) -> None:
        self._services: dict[str, None] = {}
        self._startups = _Worst(_failed_then_long)
        self._stalls = _Worst(_timeouts_then_long, keep_children=False)
        self._failures = _Worst(_failed_then_long, keep_children=False)
        self._slowest: Trace | None = None
        self._leases: dict[str, _Lease] = {}
        self._operations, self._clients = Groups(), Groups()
        self._time: Counter[str] = Counter()
        self._webhook_time: Counter[str] = Counter()
        self._slowest_of_webhook: dict[str, tuple[int, Trace]] = {}
        self._calls: Recent[Trace] = Recent()
        self._covered = Overview()
        self._blocks = 0

    def add(self, trace: Trace) -> None:
        resource = trace.resource
        if len(self._services) < _MAX_ROWS:
            self._services[
                f"{resource['service.name']} {resource.get('service.version', '')}".strip()
            ] = None
        self._covered.cover(trace.root.start_ns, trace.root.end_ns)
        if trace.kind == "trace":
            self._add_block(trace)
        else:
            (self._stalls if trace.kind == "stall" else self._startups).add(trace)

    def summary(self, overview: Overview, report: Report) -> Summary:
        zone, covered = overview.zone, self._covered
        if overview.first_ns and overview.last_ns:
            covered.cover(overview.first_ns, overview.last_ns)
        leases = sorted(self._leases.items(), key=lambda item: _failed_then_long(item[1].worst))
        summary = Summary(
            services=[
                s for s in self._services if not any(o.startswith(f"{s} ") for o in self._services)
            ],
            start=iso(covered.first_ns, zone) if covered.first_ns else None,
            end=iso(covered.last_ns, zone) if covered.last_ns else None,
            zone=str(zone),
            zone_assumed=overview.zone_assumed,
            blocks=self._blocks,
            incomplete_blocks=report.incomplete_blocks,
            skipped_lines=report.skipped_lines,
            unreadable_files=report.unreadable_files,
            failed_blocks=self._failures.count,
            stall_count=self._stalls.count,
            findings=[],
            startups=[rows.startup_row(trace, zone) for trace in self._startups.traces()],
            stalls=[rows.stall_row(trace, zone) for trace in self._stalls.traces()],
            failures=[rows.request_row(trace, zone) for trace in self._failures.traces()],
            leases_at_risk=[_lease_row(name, lease, zone) for name, lease in reversed(leases)],
            time_ms={cause: self._time[cause] for cause in TIME_KEYS},
            webhooks=self._webhook_rows(overview),
            operations=self._operations.rows(),
            clients=sorted(self._clients.rows(), key=lambda row: -row["count"]),
            caveat=_CAVEAT,
        )
        slowest = rows.request_row(self._slowest, zone) if self._slowest else None
        return replace(summary, findings=findings_of(summary, slowest))

    def _add_block(self, trace: Trace) -> None:
        root = trace.root
        self._blocks += 1
        failed, length = root.error is not None, root.duration_ns // MS
        self._operations.add(root.name, length, failed)
        if client := client_of(root.attributes):
            self._clients.add(client, length, failed)
        if failed and not (root.name in WEBHOOK_CALLS and root.events):  # those count by webhook
            self._failures.add(trace)
        if self._slowest is None or root.duration_ns > self._slowest.root.duration_ns:
            self._slowest = trace
        self._count_time(trace, 1)
        if root.kind != "server":
            self._calls.put(trace.trace_id, replace(trace, spans=[root], lines=()))
        for link in root.links:  # its calls were counted as blocks of their own
            if call := self._calls.get(link.trace_id):
                self._count_time(call, -1)
        if (failed or root.duration_ns >= _RISKY_RENEWAL) and (lock := rows.election_lock(root)):
            self._add_lease_request(lock, trace)

    def _count_time(self, trace: Trace, sign: int) -> None:
        attributes = trace.root.attributes
        for cause, key in TIME_KEYS.items():
            self._time[cause] += sign * int(attributes.get(key, 0))
        for share in str(attributes.get(WEBHOOK_TIMES, "")).split(","):
            name, _, length = share.rpartition("=")
            if name and (name in self._webhook_time or len(self._webhook_time) < _MAX_ROWS):
                self._webhook_time[name] += sign * int(length)
                if int(length) > self._slowest_of_webhook.get(name, (-1,))[0]:
                    self._slowest_of_webhook[name] = int(length), trace

    def _add_lease_request(self, lock: str, trace: Trace) -> None:
        if lock in self._leases or len(self._leases) < _MAX_ROWS:
            lease = self._leases.setdefault(lock, _Lease(trace))
            lease.requests += 1
            lease.failed += trace.root.error is not None
            lease.worst = max(lease.worst, trace, key=_failed_then_long)

    def _webhook_rows(self, overview: Overview) -> list[WebhookRow]:
        found: dict[str, WebhookRow] = {}

        def row(name: str, file: str, line: int, start: int, end: int) -> WebhookRow:
            empty: WebhookRow = {
                "name": name,
                "total_ms": self._webhook_time[name],
                "failed_open": 0,
                "failed_closed": 0,
                "failed_during_stall": 0,
                "file": file,
                "line": line,
                "start": iso(start, overview.zone),
                "end": iso(end, overview.zone),
            }
            return found.setdefault(name, empty)

        stalls = [(stall.root.start_ns, stall.root.end_ns) for stall in self._stalls.traces()]
        for failed in overview.failed_webhooks.values():
            times = failed.times_ns
            webhook = row(failed.name, failed.file, failed.line, min(times), max(times))
            webhook["failed_open" if failed.failing == "open" else "failed_closed"] += failed.count
            webhook["failed_during_stall"] += sum(
                any(a <= t <= b for a, b in stalls) for t in times
            )
        for name, (_, trace) in self._slowest_of_webhook.items():
            place = rows.place_of(trace, overview.zone)
            row(name, place["file"], place["line"], trace.root.start_ns, trace.root.end_ns)
        return sorted(
            found.values(), key=lambda w: (-w["failed_closed"], -w["total_ms"], -w["failed_open"])
        )


def _lease_row(name: str, lease: _Lease, zone: tzinfo) -> LeaseRow:
    worst = rows.request_row(lease.worst, zone)
    return {
        "lease": name,
        "client": worst["client"],
        "requests": lease.requests,
        "failed": lease.failed,
        "worst": worst,
    }
