"""Each webhook's time and failures."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from klog2otel.common.limits import MAX_PROCESSES, MAX_SUMMARY_ROWS
from klog2otel.pipeline.coverage import Period
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Place, Writer

_MAX_FAILURE_TIMES = 100_000  # of all webhooks together
_NOTICEABLE_MS = 100  # an audit event times every call, and a block only the slow ones


class Sighting(NamedTuple):
    writer: Writer
    place: Place
    number: int | None  # of the block
    period: Period


@dataclass
class Webhook:
    name: str
    sighting: Sighting  # its failures if a line tells of one, or else its slowest call
    total_ms: int = 0
    longest_ms: int = -1
    failure_lines: Counter[FactKind] = field(default_factory=Counter)
    failed_requests: int = 0  # whose own error names it
    failure_times_ns: set[int] = field(default_factory=set)
    reason: str = ""
    callers: set[Writer] = field(default_factory=set)

    @property
    def failed_open(self) -> int:
        return self.failure_lines[FactKind.WEBHOOK_FAILED_OPEN]

    @property
    def failed_closed(self) -> int:
        """The server's log and its audit log tell of the same failures."""
        return max(self.failure_lines[FactKind.WEBHOOK_FAILED_CLOSED], self.failed_requests)


class Webhooks:
    def __init__(self) -> None:
        self._known: dict[str, Webhook] = {}
        self._failure_times = 0

    def add_time(self, operation: Operation, sign: int) -> None:
        for name, length in operation.split.by_webhook if operation.split else ():
            if length < _NOTICEABLE_MS and operation.evidence != "block":
                continue
            sighting = _sighting_of(operation)
            webhook = self._named(name, sighting)
            webhook.total_ms += sign * length
            if length > webhook.longest_ms and not webhook.failure_lines:
                webhook.longest_ms, webhook.sighting = length, sighting

    def add_failed_request(self, name: str, request: Operation) -> None:
        self._named(name, _sighting_of(request)).failed_requests += 1

    def add_failure_line(self, line: Fact) -> None:
        sighting = Sighting(line.writer, line.quote.place, None, Period())
        webhook = self._named(line.subject, sighting)
        if not webhook.failure_lines:
            webhook.sighting, webhook.reason = sighting, line.reason
        webhook.sighting.period.cover(line.time_ns, line.time_ns)
        webhook.failure_lines[line.kind] += line.time_ns not in webhook.failure_times_ns
        if self._failure_times < _MAX_FAILURE_TIMES:
            self._failure_times += 1
            webhook.failure_times_ns.add(line.time_ns)

    def worst_first(self) -> list[Webhook]:
        return sorted(
            self._known.values(),
            key=lambda w: (-w.failed_closed, -w.total_ms, -w.failed_open, w.name),
        )

    def _named(self, name: str, sighting: Sighting) -> Webhook:
        webhook = self._known.get(name) or Webhook(name, sighting)
        if len(self._known) < MAX_SUMMARY_ROWS:
            self._known[name] = webhook
        if len(webhook.callers) < MAX_PROCESSES:
            webhook.callers.add(sighting.writer)
        return webhook


def _sighting_of(operation: Operation) -> Sighting:
    period = Period(operation.start_ns, operation.end_ns)
    return Sighting(operation.writer, operation.place, operation.number, period)
