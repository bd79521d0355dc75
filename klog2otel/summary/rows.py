"""One record, or one group of them, as one row of the summary."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from klog2otel.common.times import MS
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Stall
from klog2otel.records.operations import Failure, Operation, TimeSplit
from klog2otel.records.provenance import Server, Writer
from klog2otel.records.starts import Milestone, Start, Task
from klog2otel.render.attributes import error_message, error_type
from klog2otel.render.incidents import EVIDENCE_NAMES
from klog2otel.summary import data
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import Group, Groups, Requests, Timeouts, Webhook
from klog2otel.summary.wording import one_line, seconds

_USUAL_AFTER_PRIORITY_CLASSES_MS = 2000  # healthy first boots took up to 1.7 s
_SPENT_ON = {
    "storage": "in storage",
    "storage_inferred": "in steps that wait for storage",
    "webhook": "in admission webhooks",
    "serialization": "encoding the answer and sending it",
    "queue": "waiting in a queue",
}
_OTHERS = "(others)"
_HOW_IT_FAILED = {"timeout": "timed out", "canceled": "canceled"}


def place_of(record: Operation | Stall | Start, shown: Shown) -> data.PlaceRow:
    if isinstance(record, Start):
        cited = shown.cited(record.writer, record.first.place, record.start_ns)
    else:
        first = shown.presenter.ids.opener(record) if isinstance(record, Stall) else record
        cited = shown.cited(record.writer, first.place, first.end_ns, first.number)
    return {
        "trace_id": shown.presenter.trace_id(record),
        "start": shown.iso(record.start_ns),
        "end": shown.iso(record.end_ns),
        "duration_ms": record.duration_ns // MS,
        **cited,
    }


def request_row(operation: Operation, shown: Shown) -> data.RequestRow:
    presenter, failure, request = shown.presenter, operation.failure, operation.subject.request
    status = operation.answer.status if operation.answer else None
    return {
        **place_of(operation, shown),
        "operation": presenter.text(operation.subject.name),
        "client": operation.client and presenter.client(operation.client),
        "number": operation.number,
        "path": presenter.path(request.path) if request and request.path else None,
        "error": presenter.text(error_message(failure)) if failure else None,
        "error_type": error_type(failure, status) if failure else None,
        "probable": bool(failure and failure.probable),
        "reason": _reason(failure, status, shown) if failure else None,
        "audit_id": presenter.audit_id(operation.audit_id) if operation.audit_id else None,
        "wait_ms": operation.wait_ns // MS,
    }


def main_wait(operation: Operation, shown: Shown) -> str | None:
    """What took at least half of its time, such as `4.9 s in storage`."""
    split, length_ms = operation.split or TimeSplit(), operation.wait_ns // MS
    parts = {_SPENT_ON[cause]: ms for cause, ms in split.by_cause().items() if cause in _SPENT_ON}
    parts[_SPENT_ON["queue"]] = split.queue + operation.arrived_before_ns // MS
    parts |= {f"in the step {shown.quote(step)}": ms for step, ms in split.by_other_step}
    spent_on = max(parts, key=parts.__getitem__)
    return f"{seconds(parts[spent_on])} {spent_on}" if 2 * parts[spent_on] >= length_ms else None


def _reason(failure: Failure, status: int | None, shown: Shown) -> str:
    """Why a request failed, in a few words."""
    if failure.webhook:
        return f"webhook {shown.presenter.name(failure.webhook)} failed"
    if how := _HOW_IT_FAILED.get(failure.kind):
        return "probably " * failure.probable + how
    if failure.kind == "status" and status:
        return f"status {status}"
    return one_line(shown.presenter.text(failure.message), 120)


def timeout_row(timeouts: Timeouts, shown: Shown) -> data.TimeoutRow:
    first = timeouts.first
    return {
        "method": shown.presenter.text(first.method),
        "path": shown.presenter.path(first.path),
        "count": timeouts.count,
        "first": shown.iso_if_known(first.time_ns),
        "last": shown.iso_if_known(timeouts.last_ns),
        **shown.cited(first.writer, first.quote.place, first.time_ns),
    }


def lease_row(lease: str, requests: Requests, shown: Shown) -> data.LeaseRow:
    worst = request_row(requests.worst, shown)
    return {
        "lease": shown.presenter.name(lease),
        "server": worst["server"],
        "client": worst["client"],
        "requests": requests.count,
        "failed": requests.failed,
        "worst": worst,
    }


def stall_row(stall: Stall, shown: Shown) -> data.StallRow:
    return {
        **place_of(stall, shown),
        "requests": stall.request_count,
        "clients": stall.clients,
        "timeouts": stall.timeouts,
        "leader_election_timeouts": stall.election_timeouts,
        "released": stall.released,
        "released_within_ms": stall.released_within_ms,
        "end_inferred": stall.end_inferred,
        "evidence": [
            {
                "kind": EVIDENCE_NAMES[fact.kind],
                "took_ms": fact.took_ns // MS,
                **shown.cited(fact.writer, fact.quote.place, fact.time_ns),
            }
            for fact in stall.evidence
        ],
    }


def startup_row(start: Start, died_later: bool, shown: Shown) -> data.StartupRow:
    def after_start(milestone: Milestone) -> int | None:
        reached = start.reached_ns.get(milestone)
        return None if reached is None else (reached - start.start_ns) // MS

    longest = max(start.phases, key=lambda phase: phase.end_ns - phase.start_ns, default=None)
    return {
        **place_of(start, shown),
        "outcome": start.outcome,
        "error": start.failure and shown.presenter.text(start.failure),
        "waiting_for": start.waiting_for and shown.presenter.text(start.waiting_for),
        "serving_ms": after_start(Milestone.SERVING),
        "caches_ms": after_start(Milestone.CACHES),
        "priority_classes_ms": after_start(Milestone.PRIORITY_CLASSES),
        "longest_phase": longest.name if longest else None,
        "longest_phase_ms": (longest.end_ns - longest.start_ns) // MS if longest else 0,
        "unexplained_ms": _unexplained_ms(start),
        "first_start": start.is_first,
        "tasks": [
            {"name": shown.presenter.text(t.name), "duration_ms": (t.end_ns - t.start_ns) // MS}
            for t in start.tasks
        ],
        "requests": len(start.requests),
        "died_later": died_later,
    }


def _unexplained_ms(start: Start) -> int:
    """Unusually long time after the last milestone that no task and no slow request covers."""
    reached = start.reached_ns.get(Milestone.PRIORITY_CLASSES)
    if reached is None:
        return 0
    idle = 0
    known: list[Task | Operation] = [*start.tasks, *start.requests]
    for began, ended in sorted((part.start_ns, part.end_ns) for part in known):
        idle += max(began - reached, 0)
        reached = max(reached, ended)
    idle_ms = (idle + max(start.end_ns - reached, 0)) // MS
    return idle_ms if idle_ms >= _USUAL_AFTER_PRIORITY_CLASSES_MS else 0


def process_row(start: Start, shown: Shown) -> data.ProcessRow:
    return {
        "service": shown.service(shown.server_of(start.writer)),
        "start": shown.iso(start.start_ns),
        "duration_ms": start.duration_ns // MS,
        "outcome": start.outcome,
        "error": start.failure and shown.presenter.text(start.failure),
        **shown.cited(start.writer, start.first.place, start.start_ns),
    }


def webhook_row(webhook: Webhook, stalls: Sequence[Stall], shown: Shown) -> data.WebhookRow:
    writer, place, number, period = webhook.sighting
    times = sorted(webhook.failure_times_ns)
    during_stall = {
        time
        for stall in stalls
        for time in times[bisect_left(times, stall.start_ns) : bisect_right(times, stall.end_ns)]
    }
    start_ns = period.start_ns if period else 0
    return {
        "name": shown.presenter.name(webhook.name),
        "total_ms": webhook.total_ms,
        "failed_open": webhook.failed_open,
        "failed_closed": webhook.failed_closed,
        "failed_during_stall": len(during_stall),
        "servers": sorted(set(map(shown.presenter.server, webhook.callers))),
        "reason": shown.presenter.text(webhook.reason) or None,
        **shown.cited(writer, place, start_ns, number),
        "start": shown.iso_if_known(start_ns) or "",
        "end": shown.iso_if_known(period.end_ns) or "",
    }


def error_row(group: ErrorGroup, shown: Shown, is_notable: bool = True) -> data.ErrorRow:
    example = group.example
    return {
        "count": group.count,
        "first": shown.iso_if_known(group.start_ns),
        "last": shown.iso_if_known(group.end_ns),
        "severity": example.severity,
        "text": shown.line(example.text),
        "dominates": group.dominates,
        "notable": is_notable,
        **shown.cited(group.writer, example.place, example.time_ns),
    }


def group_rows(
    groups: Groups[str], show: Callable[[str], str], shown: Shown, by_count: bool = False
) -> list[data.GroupRow]:
    """The largest first. Ties go by the real name, so that redaction changes no order."""
    ordered = sorted(groups.by_key().items(), key=lambda pair: pair[0] or "")
    ordered.sort(key=lambda pair: -(pair[1].count if by_count else pair[1].total_ms))
    return [
        _group_row(_OTHERS if name is None else show(name) if name else "(unnamed)", group, shown)
        for name, group in ordered
    ]


def traffic_by_client(groups: Groups[tuple[str, str]], shown: Shown) -> list[data.TrafficRow]:
    """An account is named where one user agent has several."""
    ordered = sorted(groups.by_key().items(), key=lambda pair: (-pair[1].total_ms, pair[0] or ()))
    accounts = Counter(client[0] for client, _ in ordered if client and client[1])

    def name_of(agent: str, account: str) -> str:
        name = shown.presenter.client(agent) if agent else "(unnamed)"
        if account and (accounts[agent] > 1 or not agent):
            user = shown.presenter.user(account).removeprefix("system:serviceaccount:")
            return f"{name} as {user}"
        return f"{name} (not logged in)" if accounts[agent] and not account else name

    return [_traffic_row(name_of(*key) if key else _OTHERS, group, shown) for key, group in ordered]


def traffic_by_server(groups: Groups[Writer], shown: Shown) -> list[data.TrafficRow]:
    merged: defaultdict[Server | None, Group] = defaultdict(Group)
    for writer, group in groups.by_key().items():
        merged[shown.server_of(writer) if writer else None].absorb(group)
    return [
        _traffic_row(shown.presenter.server_name(server) if server else _OTHERS, group, shown)
        for server, group in sorted(merged.items(), key=lambda pair: -pair[1].total_ms)
    ]


def _group_row(name: str, group: Group, shown: Shown) -> data.GroupRow:
    p50, p90, p99 = group.percentiles(50, 90, 99)
    servers = {shown.presenter.server(writer) for writer in group.writers}
    return {
        "name": name,
        "server": servers.pop() if len(servers) == 1 else None,
        "count": group.count,
        "failed": group.failed,
        "total_ms": group.total_ms,
        "p50_ms": p50,
        "p90_ms": p90,
        "p99_ms": p99,
        "max_ms": group.max_ms,
    }


def _traffic_row(name: str, group: Group, shown: Shown) -> data.TrafficRow:
    return {
        **_group_row(name, group, shown),
        "throttled": group.throttled,
        "error_rate": round((group.failed + group.throttled) / group.count, 6),
    }
