"""An aggregated API did not answer the API server's checks, or the requests passed on to it."""

from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import STATED, Candidate, Cause, Layer, first_error
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Series, series_by, widened
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Severity, Wording, phrase

_CHECK_PERIOD_NS = 30 * SECOND  # so the first line may come this long after the first victim
_RESTART_NS = 10 * SECOND  # an aggregated API is away this long whenever its pod is replaced
_INFERRED = phrase("No log states this; it is inferred, since requests for its API group failed.")


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    lines = evidence.lines(FactKind.APISERVICE_FAILED, FactKind.APISERVICE_SUSPECTED)
    for name, series in series_by(lambda x: x.fact.subject, lines, 2 * _CHECK_PERIOD_NS + SKEW_NS):
        yield _candidate(name, series, evidence)


def _candidate(name: str, series: Series[Observation], evidence: Evidence) -> Candidate:
    failures = [line for line in series.items if line.kind is FactKind.APISERVICE_FAILED]
    wording = Wording(
        headline=phrase("The aggregated API {} did not answer{during}: {first}", name),
        basis=STATED if failures else _INFERRED,
        next_step=phrase("Check the pods behind it: kubectl describe apiservice {}.", name),
    )
    candidate = Candidate(
        "apiservice",
        wording,
        Layer.CLIENT,
        culprit=name,
        stated=bool(failures),
        error=first_error(failures),
        least_count=ENOUGH,
        least_ns=_RESTART_NS,
        blocks=False,
        concerns=("apiservices",),
    )
    candidate.rest_on(failures)
    candidate.rest_on(line for line in series.items if not line.taken)
    version, _, group = name.partition(".")
    path, window = f"/apis/{group}/{version}", widened(series, _CHECK_PERIOD_NS)
    waits = [wait for wait in evidence.waits(window) if wait.request.path.startswith(path)]
    candidate.hold(waits)
    for wait in waits:
        candidate.cover(wait)
    timeouts = evidence.lines(FactKind.TIMEOUT_OF_PATH, during=window)
    timeouts = [line for line in timeouts if line.fact.subject.startswith(path)]
    candidate.rest_on(timeouts)
    candidate.severity = Severity.OUTSIDE  # the rest of the API goes on working
    was_used = timeouts or any(wait.request.resource for wait in waits)
    if not was_used and evidence.model.came_up_with_cluster(candidate):
        candidate.excuse("an aggregated API takes a while to come up after the control plane")
    # Its pods need the API server too.
    return candidate.as_symptom()


CAUSE = Cause(
    "apiservice", "aggregated API", 60, _candidates, ("extension", "ext"), told_apart_by="culprit"
)
