"""Each webhook's time and failures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from klog2otel.common.limits import MAX_HELD
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation
from klog2otel.records.stalls import Stall
from klog2otel.summary.result import WebhookRow
from klog2otel.summary.rows import Rows

_MAX_WEBHOOKS = 1000


@dataclass
class _Webhook:
    total_ms: int = 0
    slowest: tuple[int, Operation] | None = None
    first_failure: Fact | None = None
    failures: Counter[FactKind] = field(default_factory=Counter)
    failure_times_ns: set[int] = field(default_factory=set)


class Webhooks:
    def __init__(self) -> None:
        self._known: dict[str, _Webhook] = {}

    def add_time(self, operation: Operation, sign: int) -> None:
        for name, length in operation.split.by_webhook if operation.split else ():
            webhook = self._named(name)
            webhook.total_ms += sign * length
            if webhook.slowest is None or length > webhook.slowest[0]:
                webhook.slowest = length, operation.outline()

    def add_failure(self, line: Fact) -> None:
        webhook = self._named(line.subject)
        webhook.first_failure = webhook.first_failure or line
        webhook.failures[line.kind] += line.time_ns not in webhook.failure_times_ns
        if len(webhook.failure_times_ns) < MAX_HELD:
            webhook.failure_times_ns.add(line.time_ns)

    def rows(self, rows: Rows, stalls: Sequence[Stall]) -> list[WebhookRow]:
        found = [_row(name, webhook, rows, stalls) for name, webhook in self._known.items()]
        return sorted(found, key=lambda w: (-w["failed_closed"], -w["total_ms"], -w["failed_open"]))

    def _named(self, name: str) -> _Webhook:
        has_room = name in self._known or len(self._known) < _MAX_WEBHOOKS
        return self._known.setdefault(name, _Webhook()) if has_room else _Webhook()


def _row(name: str, webhook: _Webhook, rows: Rows, stalls: Sequence[Stall]) -> WebhookRow:
    times = webhook.failure_times_ns
    if line := webhook.first_failure:
        writer, place, start, end = line.writer, line.quote.place, min(times), max(times)
    else:
        assert webhook.slowest
        request = webhook.slowest[1]
        writer, place, start, end = request.writer, request.place, request.start_ns, request.end_ns
    return {
        "name": rows.shown.name(name),
        "total_ms": webhook.total_ms,
        "failed_open": webhook.failures[FactKind.WEBHOOK_FAILED_OPEN],
        "failed_closed": webhook.failures[FactKind.WEBHOOK_FAILED_CLOSED],
        "failed_during_stall": sum(any(s.start_ns <= t <= s.end_ns for s in stalls) for t in times),
        "server": rows.shown.server(writer),
        "file": rows.shown.file(place.file),
        "line": place.line,
        "start": rows.time(start),
        "end": rows.time(end),
    }
