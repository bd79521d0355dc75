"""Calls to unrelated targets fail at one address on the way, such as Konnectivity's or RKE2's."""

import re
from collections.abc import Iterator

from klog2otel.common.times import MINUTE
from klog2otel.diagnosis.incidents.candidate import AFTERMATH_NS, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation
from klog2otel.diagnosis.incidents.model import SETTLING_NS
from klog2otel.diagnosis.incidents.periods import Series, series_by, widened
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Severity, Wording, phrase

_CALLS = (
    FactKind.WEBHOOK_FAILED_CLOSED,
    FactKind.WEBHOOK_FAILED_OPEN,
    FactKind.CONVERSION_FAILED,
    FactKind.WEBHOOK_REPORTED,
    FactKind.APISERVICE_FAILED,
)
_CALLED_HOST = re.compile(r'(?:Get|Post) \\*"?https?://([^/:"\s]{1,253})').search
_LOOPBACK = ("127.", "localhost:", "[::1]", "/")


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    calls = (line for line in evidence.lines(*_CALLS) if line.fact.target)
    for target, series in series_by(lambda line: line.fact.target, calls, MINUTE):
        called = (_CALLED_HOST(line.fact.quote.text) for line in series.items)
        hosts = {host[1] for host in called if host and not target.startswith(f"{host[1]}:")}
        # No service of a cluster has a loopback address, so one that is dialled is a proxy's.
        is_proxy = target.startswith(_LOOPBACK) and any(".svc" in host for host in hosts)
        if len(hosts) > 1 or is_proxy:
            yield _candidate(target, series, evidence)


def _candidate(target: str, series: Series[Observation], evidence: Evidence) -> Candidate:
    wording = Wording(
        headline=phrase(
            "The API server's tunnel at {} was down{during}: calls to {} failed there",
            target,
            tuple(dict.fromkeys(line.fact.subject for line in series.items)),
        ),
        basis=phrase("The log states where the calls failed; their targets were never reached."),
        next_step=phrase(
            "Check the program that listens on {}: rke2-server or k3s, or Konnectivity's server"
            " and its agents. Its own log says why it was away{at}.",
            target,
        ),
    )
    candidate = Candidate(
        "tunnel", wording, Layer.SERVER, culprit=target, stated=True, blocks=False
    )
    candidate.least_count, candidate.severity = ENOUGH, Severity.FAILING
    candidate.rest_on(series.items)
    timeouts = evidence.lines(
        FactKind.TIMEOUT_OF_PATH,
        FactKind.TIMEOUT_OF_AUDIT_ID,
        during=widened(series, 0, AFTERMATH_NS),
    )
    candidate.cite(timeouts)
    waits = evidence.waits(series)
    candidate.hold(wait for wait in waits if wait.blame and wait.blame.target == target)
    if evidence.model.is_soon_after_start(series, SETTLING_NS):
        candidate.excuse("a tunnel comes up a little after the API server")
    return candidate


CAUSE = Cause("tunnel", "tunnel down", 20, _candidates, ("tunnel", "proxy"))
