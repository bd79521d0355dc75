"""Requests were slow or failed together, or a server stayed unready, and nothing says why."""

import re
from collections.abc import Iterator

from msgspec import structs

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer, unexplained
from klog2otel.diagnosis.incidents.evidence import (
    ENOUGH,
    Evidence,
    Observation,
    are_unrelated,
    count_of,
)
from klog2otel.diagnosis.incidents.model import EXIT_NS
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Period,
    length_ns,
    series_by,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import Burst, is_victim_during
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Phrase, Severity, phrase
from klog2otel.records.provenance import API_SERVER_USER

_TIMEOUTS = (FactKind.TIMEOUT_OF_PATH, FactKind.TIMEOUT_OF_AUDIT_ID)
_GAP_NS = 15 * SECOND  # the kubelet's probes, and its heartbeats, come up to ten seconds apart
_MANY = 10  # requests that fail at once; a busy server has a few such errors at any time
_LONG_UNREADY_NS = 30 * SECOND  # longer than a healthy start


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    yield from _slow_requests(evidence)
    yield from _quick_failures(evidence)
    yield from _timeouts(evidence)
    yield from _starts(evidence)
    for series in series_of(evidence.lines(FactKind.NOT_READY), _GAP_NS):
        yield _unready("was not ready", series, series.items, evidence)
    yield from _unnamed_timeouts(evidence)


def _unexplained(headline: Phrase, period: Period, evidence: Evidence) -> Candidate:
    wording = unexplained(headline, period, evidence.model)
    return Candidate("unknown", wording, Layer.SERVER, is_vague=True)


def _slow_requests(evidence: Evidence) -> Iterator[Candidate]:
    slow = (w for w in evidence.waits() if w.is_slow and w.spent_on != "own size")
    for series in series_of((wait for wait in slow if wait.failed or not wait.is_list), 0):
        if count_of(series.items) > 1 and are_unrelated(series.items):
            waits = [wait for wait in evidence.waits(series) if is_victim_during(wait, series)]
            burst = Burst(series.start_ns, series.end_ns, waits, [], [])
            headline = phrase("Unrelated requests were slow{during}")
            candidate = _unexplained(headline, series, evidence)
            candidate.doubt = burst.doubt(evidence)
            burst.give_to(candidate)
            yield candidate.as_symptom(SKEW_NS)


def _quick_failures(evidence: Evidence) -> Iterator[Candidate]:
    failed = (wait for wait in evidence.waits() if wait.failed and not wait.is_slow)
    for series in series_of((wait for wait in failed if not wait.was_throttled), _GAP_NS):
        headline = phrase("Requests were failing{during}")
        candidate = _unexplained(headline, series, evidence)
        candidate.cover(series)
        candidate.hold(series.items)
        candidate.least_count, candidate.blocks = _MANY, False
        if length_ns(series) < EXIT_NS and evidence.model.is_near_restart(series):
            candidate.excuse("a server that starts or stops fails some requests")
        yield candidate.as_symptom()


def _timeouts(evidence: Evidence) -> Iterator[Candidate]:
    lines = [line for line in evidence.lines(*_TIMEOUTS) if not _is_told_by_request(line, evidence)]
    for series in series_of(lines, _GAP_NS):
        headline = phrase("Requests were timing out{during}: {first}")
        candidate = _unexplained(headline, series, evidence)
        candidate.rest_on(sorted(series.items, key=lambda line: _TIMEOUTS.index(line.kind)))
        paths = {line.fact.subject for line in series.items if line.kind is _TIMEOUTS[0]}
        errors = evidence.all_lines(
            FactKind.TIMEOUT_OF_UNNAMED, during=widened(series, SECOND, SECOND)
        )
        has_deadline = any(re.search("(?i)deadline|timed out", e.fact.reason) for e in errors)
        if length_ns(series) < SECOND and not has_deadline:
            candidate.doubt = phrase(
                "a client that leaves ends all its requests at one instant too"
            )
        elif len(paths) == 1 and not any(line.kind is _TIMEOUTS[1] for line in series.items):
            candidate.least_ns = _LONG_UNREADY_NS
        candidate.least_count = ENOUGH
        yield candidate.as_symptom()


def _unnamed_timeouts(evidence: Evidence) -> Iterator[Candidate]:
    """A paste may have kept only the lines that name no request."""
    lines = evidence.lines(FactKind.TIMEOUT_OF_UNNAMED)
    for series in series_of((line for line in lines if line.fact.error), _GAP_NS):
        around = widened(series, _GAP_NS, _GAP_NS)
        if not (evidence.all_lines(*_TIMEOUTS, during=around) or evidence.all_waits(around)):
            headline = phrase("The API server's requests ran out of time{during}")
            candidate = _unexplained(headline, series, evidence)
            candidate.rest_on(series.items)
            candidate.blocks, candidate.doubt = False, phrase("no line names a request")
            yield candidate.as_symptom()


def _is_told_by_request(timeout: Observation, evidence: Evidence) -> bool:
    """Its request has been counted, or was so short that only its client can have ended it."""
    waits = evidence.all_waits(widened(timeout, SECOND, SECOND))
    is_by_id = timeout.kind is FactKind.TIMEOUT_OF_AUDIT_ID
    return any(
        (wait.taken or not wait.is_slow)
        and timeout.fact.subject == (wait.operation.audit_id if is_by_id else wait.request.path)
        for wait in waits
    )


def _starts(evidence: Evidence) -> Iterator[Candidate]:
    """A server asks itself whether it is ready only as it starts, so an audit log shows starts."""
    own = (x for x in evidence.lines(FactKind.NOT_READY) if x.fact.user == API_SERVER_USER)
    for server, start in series_by(lambda line: line.server, own, SKEW_NS):
        during = evidence.lines(FactKind.NOT_READY, during=widened(start))
        if lines := [line for line in during if line.server == server]:
            candidate = _unready("started, and was not ready", start, lines, evidence)
            is_over = not evidence.model.is_at_end(start.end_ns, start)
            if is_over and length_ns(start) < _LONG_UNREADY_NS:
                candidate.excuse("every server is unready for a while as it starts")
            yield candidate


def _unready(what: str, period: Period, lines: list[Observation], evidence: Evidence) -> Candidate:
    lines = sorted(lines, key=lambda line: not line.fact.quote.text)
    headline = phrase(f"The API server {what}{{during}}: {{first}}")
    if checks := lines[0].fact.subject:
        headline = phrase(headline.template + ", on {:words}", checks)
    step = phrase("See what the failed checks wait for; /readyz?verbose lists them.")
    candidate = _unexplained(headline, period, evidence)
    candidate.wording = structs.replace(candidate.wording, next_step=step)
    candidate.least_ns, candidate.severity = _LONG_UNREADY_NS, Severity.FAILING
    candidate.rest_on(lines)
    candidate.rest_on(evidence.lines(FactKind.HEADERLESS_STEP, during=widened(period)))
    candidate.blocks = False  # the checks fail because of something else
    return candidate.as_symptom(EXIT_NS)


CAUSE = Cause(
    "unknown",
    "unknown cause",
    130,
    _candidates,
    ("trouble", "other"),
    is_known=False,
    says_why=False,
)
