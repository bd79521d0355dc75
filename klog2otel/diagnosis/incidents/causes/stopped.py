"""etcd or the API server was stopped in order. That is an incident only if it cost a lease, left
others failing, or happens again and again.
"""

from collections.abc import Iterator

from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence
from klog2otel.diagnosis.incidents.model import Run
from klog2otel.records.incidents import Severity, Wording, phrase


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    for loop in evidence.loops(lambda run: run.how_ended == "stopped" and run.program.is_server):
        for runs in [loop] if len(loop) >= ENOUGH else ([run] for run in loop):
            yield _candidate(runs, evidence)


def _candidate(runs: list[Run], evidence: Evidence) -> Candidate:
    first, program = runs[0], runs[0].program
    name = first.writer.origin.pod or program.name
    candidate = Candidate(
        "stopped",
        _wording(name, runs),
        Layer.STORE_PROCESS if program.is_store else Layer.SERVER_PROCESS,
        culprit=name,
        stated=True,
        takes_down=program,
        run=runs[-1],
    )
    for run in runs:
        candidate.rest_on(evidence.last_lines(run)[:1])
        candidate.led_to(
            "stopped", name, run.last_lines[0], phrase("{} was stopped in order", run.writer)
        )
        candidate.add_ended(run)
    candidate.reasons.clear()
    if len(runs) >= ENOUGH:
        candidate.severity = Severity.DOWN
    else:
        candidate.excuse("an orderly stop that cost nothing is no fault")
    candidate.needs_failures = True  # the kubelet stops a server whose probes fail
    return candidate.as_symptom()


def _wording(name: str, runs: list[Run]) -> Wording:
    is_unit = bool(runs[0].writer.origin.unit)
    headline = phrase("{} was stopped in order at {:time}", name, runs[0].end_ns)
    if len(runs) >= ENOUGH:
        headline = phrase("{} was told to stop {} times{during}", name, len(runs))
    step = "Find out who stopped its service{at}: a person, an upgrade or a snap refresh."
    if not is_unit:
        step = (
            "Read the kubelet's and the runtime's log{at} for why they sent the signal: a changed"
            " manifest, a failed probe, or cgroup drivers that differ."
        )
    basis = phrase("The log states this: it got a signal from its supervisor, and did not crash.")
    return Wording(headline, basis, phrase(step))


CAUSE = Cause("stopped", "stopped", 150, _candidates, ("stopped", "stop"))
