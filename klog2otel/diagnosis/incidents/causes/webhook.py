"""A webhook failed, as a line or a request's error says, or requests spent their time in it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.incidents.candidate import STATED, Candidate, Cause, Layer, first_error
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, Wait
from klog2otel.diagnosis.incidents.periods import length_ns, series_of, widened
from klog2otel.records.facts import Classed, Fact, FactKind
from klog2otel.records.incidents import Severity, Wording, phrase
from klog2otel.records.operations import SLOW_NS

# The first of these that a candidate has says best how the webhook failed.
_FAILURES = (
    FactKind.WEBHOOK_FAILED_CLOSED,
    FactKind.WEBHOOK_FAILED_OPEN,
    FactKind.CONVERSION_FAILED,
    FactKind.WEBHOOK_REPORTED,
)
_GAP_NS = 35 * SECOND  # a call may take 30 s
_SAME_CALL_NS = 100 * MS
_CONFIGURATIONS = ("validatingwebhookconfigurations", "mutatingwebhookconfigurations")


@dataclass(slots=True)
class _Call:
    """A request's slow or failed call."""

    wait: Wait
    start_ns: int
    end_ns: int


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    of_webhook: dict[str | None, list[Observation | _Call]] = defaultdict(list)
    first_at: dict[str, str] = {}  # webhooks that one unreachable service answers are one fault
    name_of: dict[str | None, str] = {}
    for line in evidence.lines(*_FAILURES):
        fact = line.fact
        if _was_cancelled(fact):
            continue
        is_away = fact.target and not fact.took_ns
        name = first_at.setdefault(fact.target, fact.subject) if is_away else fact.subject
        of_webhook[name_of.setdefault(fact.subject, name)].append(line)
    for wait in evidence.waits():
        for called, call in _calls_of(wait, evidence).items():
            of_webhook[name_of.get(called, called)].append(call)
    for culprit, items in of_webhook.items():
        for series in series_of(items, _GAP_NS):
            lines = [item for item in series.items if isinstance(item, Observation)]
            calls = [item for item in series.items if isinstance(item, _Call)]
            yield _candidate(culprit, lines, calls, evidence)


def _was_cancelled(fact: Fact) -> bool:
    """The request's own client left, which is no fault of the webhook."""
    return fact.reason.endswith("context canceled")


def _candidate(
    name: str | None, lines: list[Observation], calls: list[_Call], evidence: Evidence
) -> Candidate:
    lines.sort(key=lambda line: (_FAILURES.index(line.kind), not line.fact.quote.text))
    longest_ns = max([*map(length_ns, calls), *(line.fact.took_ns for line in lines)])
    error = first_error(lines)
    candidate = Candidate(
        "webhook",
        _wording(name, lines, longest_ns, error),
        Layer.SERVER_FAULT,
        culprit=name,
        stated=True,
        error=error,
        severity=Severity.SLOW if calls else Severity.OUTSIDE,
        least_count=ENOUGH,
        blocks=any(call.wait.request.election_lock for call in calls),
        concerns=_CONFIGURATIONS,
        longest_call_ns=longest_ns,
    )
    candidate.rest_on(lines)
    candidate.hold(call.wait for call in calls)
    for call in calls:
        candidate.cover(call)
        # A request counts for each incident in which it lost time.
        call.wait.taken = call.wait.spent_on != "storage"
    for line in lines:  # a client whose patience is shorter than the webhook's leaves first
        after = widened(line, 0, SECOND)
        timeouts = evidence.lines(FactKind.TIMEOUT_OF_PATH, during=after)
        candidate.cite(timeout for timeout in timeouts if timeout.fact.method != "GET")
    if not calls and all(line.kind is FactKind.WEBHOOK_FAILED_OPEN for line in lines):
        candidate.least_ns = 0 if longest_ns else _GAP_NS  # it cost no request anything
    is_in_cluster = any(".svc" in line.fact.quote.text for line in lines)
    if is_in_cluster and evidence.model.came_up_with_cluster(candidate):
        candidate.excuse("a webhook's pods take a while to come up after the control plane")
    return candidate


def _wording(
    name: str | None, lines: list[Observation], longest_ns: int, error: Classed | None
) -> Wording:
    kind = "conversion" if lines and lines[0].kind is FactKind.CONVERSION_FAILED else "admission"
    webhook = f"The {kind} webhook {{}}" if name else "An unnamed admission webhook"
    details = ["{first}"] * bool(lines) + ["the longest call took {longest_call}"] * (
        longest_ns >= MS
    )
    headline = f"{webhook} was {'failing' if lines else 'slow'}{{during}}: {', and '.join(details)}"
    step = phrase(
        "Check that webhook's pods and Service, and its timeoutSeconds and failurePolicy."
    )
    if error:
        step = phrase("{:next}", error)
    elif not name:
        step = phrase("The metric apiserver_admission_webhook_admission_duration_seconds names it.")
    return Wording(phrase(headline, name), STATED, step)


def _calls_of(wait: Wait, evidence: Evidence) -> dict[str | None, _Call]:
    """By the webhook's name, which is None if no log tells it."""
    calls: dict[str | None, _Call] = {}
    for name, ms in wait.by_webhook:
        if ms * MS >= SLOW_NS:
            calls[name] = _Call(wait, wait.start_ns, wait.start_ns + ms * MS)
    if failed := _failed_call(wait, evidence):
        name, took_ns = failed
        calls[name] = _Call(wait, max(wait.end_ns - took_ns, wait.start_ns), wait.end_ns)
    elif not calls and wait.spent_on == "webhook" and wait.is_slow:
        calls[None] = _Call(wait, wait.start_ns, wait.end_ns)
    return calls


def _failed_call(wait: Wait, evidence: Evidence) -> tuple[str, int] | None:
    """The webhook that failed in a request, and how long the request waited for it."""
    if wait.blame and wait.blame.kind in _FAILURES and not _was_cancelled(wait.blame):
        return wait.blame.subject, wait.blame.took_ns
    if wait.is_read or wait.spent_on not in ("webhook", "unknown"):
        return None
    # A request survives a call that fails open, so only the times link the two.
    for line in evidence.all_lines(FactKind.WEBHOOK_FAILED_OPEN, during=wait):
        took_ns = line.fact.took_ns
        began_with_it = line.start_ns - _SAME_CALL_NS <= wait.start_ns <= line.end_ns - took_ns
        ended_with_it = line.first_logged_ns <= wait.end_ns <= line.end_ns + _SAME_CALL_NS
        if took_ns and line.server == wait.server and began_with_it and ended_with_it:
            return line.fact.subject, took_ns
    return None


CAUSE = Cause(
    "webhook",
    "webhook",
    50,
    _candidates,
    ("webhook", "hook"),
    told_apart_by="culprit",
    explains="webhook",
)
