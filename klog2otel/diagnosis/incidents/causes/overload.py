"""Requests queued or got 429. The culprit is the client that held the server longest.

The client that is refused most is often a bystander that shares the culprit's queue.
"""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import AFTERMATH_NS, STATED, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, Wait, count_of
from klog2otel.diagnosis.incidents.periods import (
    Period,
    Series,
    Timeline,
    lies_in,
    meet,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import store_lines
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Severity, Wording, phrase
from klog2otel.records.provenance import AUDIT_LOG

_BACKLOG_NS = 15 * SECOND  # queues take this long to drain once storage is back
_LEAST_REQUESTS = 5
_CULPRIT_SHARE = 0.4


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    held_back: list[Observation | Wait] = [*evidence.lines(FactKind.THROTTLED)]
    held_back += [wait for wait in evidence.waits() if _was_held_back(wait)]
    if not held_back:
        return
    slow_storage = Timeline(_times_of_slow_storage(evidence))
    for series in series_of(held_back, AFTERMATH_NS):
        storage = slow_storage.during(widened(series))
        # Requests that wait for storage keep their seats, so queues are then a consequence.
        if not any(lies_in(series, widened(time, after_ns=_BACKLOG_NS)) for time in storage):
            yield _candidate(series, storage, evidence)


def _candidate(
    series: Series[Observation | Wait], storage: list[Period], evidence: Evidence
) -> Candidate:
    held_ns = _time_held_by_client(series, evidence)
    client, greatest_ns = next(iter(held_ns.most_common(1)), ("", 0))
    share = greatest_ns / (held_ns.total() or 1)
    # A few slow blocks are too little of the server's time to take shares of.
    is_known = any(isinstance(item, Wait) for item in series.items)
    culprit = client if client and share >= _CULPRIT_SHARE and is_known else None
    candidate = Candidate(
        "overload",
        _wording(culprit, share, evidence.model.has_log(series, AUDIT_LOG)),
        Layer.SERVER_FAULT,
        culprit=culprit,
        stated=True,
        least_count=_LEAST_REQUESTS,
        concerns=("flowschemas", "prioritylevelconfigurations"),
    )
    candidate.rest_on(item for item in series.items if isinstance(item, Observation))
    candidate.cover(series)
    if not is_known:  # its clients alone cannot show that the server had no room for the others
        candidate.blocks, candidate.severity = False, Severity.OUTSIDE
    if not is_known and evidence.model.is_near_restart(series):
        candidate.excuse("an API server that starts or stops answers 429 too")
        return candidate
    if count_of(series.items) < _LEAST_REQUESTS:  # too little to explain other requests
        candidate.hold(item for item in series.items if isinstance(item, Wait))
        return candidate
    near = evidence.waits(widened(series, AFTERMATH_NS))
    for flood in series_of((wait for wait in near if wait.request.client == culprit), 0):
        if culprit and meet(flood, series):
            candidate.cover(flood)
    candidate.hold(
        wait
        for wait in evidence.waits(candidate)
        if _was_held_back(wait)
        or wait.request.client == culprit
        or (wait.spent_on == "unknown" and not any(meet(wait, time) for time in storage))
    )
    return candidate


def _wording(client: str | None, share: float, has_audit_log: bool) -> Wording:
    if client:
        told = "The API server was overloaded{during}: the client {} held {}% of the server's time"
        return Wording(
            headline=phrase(told, client, round(100 * share)),
            basis=phrase(
                "The log states the overload; the client is inferred from its share of the time."
            ),
            next_step=phrase(
                "See what {} asks for and how often (klog2otel top). A FlowSchema of its own would"
                " limit it.",
                client,
            ),
        )
    step = "Add the audit log{at}, which shows who made the requests."
    if has_audit_log:
        step = "Compare the busiest clients (klog2otel top) with their priority levels' limits."
    headline = phrase("The API server was overloaded{during}: {first}")
    return Wording(headline, STATED, phrase(step))


def _was_held_back(wait: Wait) -> bool:
    return wait.was_throttled or wait.spent_on == "queue"


def _time_held_by_client(period: Period, evidence: Evidence) -> Counter[str]:
    """A request holds nothing while it queues, and one that was refused never held anything."""
    held_ns: Counter[str] = Counter()
    for work in evidence.work.during(period):
        held_ns.update(work.quick_ns_of)
    for wait in evidence.all_waits(period):
        if wait.is_slow and not wait.was_throttled:
            held_ns[wait.request.client or ""] += wait.count * wait.served_ns
    return held_ns


def _times_of_slow_storage(evidence: Evidence) -> Iterator[Period]:
    yield from evidence.stalls
    items: list[Observation | Wait] = [*store_lines(evidence), *evidence.lines(FactKind.SLOW_SYNC)]
    for wait in evidence.waits():
        timed_out = wait.is_slow and wait.failed and not _was_held_back(wait)
        if not wait.is_list and (timed_out or wait.spent_on == "storage"):
            items.append(wait)
    yield from (s for s in series_of(items, AFTERMATH_NS // 2) if count_of(s.items) >= ENOUGH)


CAUSE = Cause(
    "overload",
    "overload",
    70,
    _candidates,
    ("overload", "load"),
    told_apart_by="culprit",
    explains="flood",
    blames_client=True,
)
