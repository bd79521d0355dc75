"""The conclusions, the gravest first. Each claims only what the log shows."""

from collections.abc import Iterator

from klog2otel.common.text import counted, shortened
from klog2otel.summary.result import (
    Finding,
    LeaseRow,
    Place,
    RequestRow,
    StallRow,
    StartupRow,
    Summary,
    WebhookRow,
)
from klog2otel.summary.wording import clock, day_and_clock, seconds

_OUTAGE, _NOTABLE, _BACKGROUND = range(3)
_BLIP_MS = 1000
_NEXT_FOR_PHASE = {
    "configure": "certificates, CPU limits, and whether etcd could be reached",
    "install APIs": "whether etcd was up and quick, and the server's CPU limit",
    "prepare to serve": "the server's CPU limit; it builds its OpenAPI documents here",
    "sync caches": "the longest wait span in the startup trace, and how many objects it lists",
    "bootstrap": "/readyz?verbose during a start, and etcd's write latency",
}
_NEXT_IN_STARTUP = "the warnings on the startup trace"


def findings_of(summary: Summary, slowest: RequestRow | None) -> list[Finding]:
    ranked = [*_ranked(summary)]
    if slowest and all(rank == _BACKGROUND for rank, _ in ranked):
        text = f"The slowest block is {_described(slowest)}."
        step = "its trace, for the step that took the time"
        ranked.append((_NOTABLE, _finding("slowest", text, step, slowest)))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]


def _ranked(summary: Summary) -> Iterator[tuple[int, Finding]]:
    """Of equal rank, the earlier comes first."""
    if summary.startups:
        worst = summary.startups[0]
        yield _OUTAGE if worst["error"] else _BACKGROUND, _startup(worst, summary.startups)
    if summary.stalls:
        stall = summary.stalls[0]
        is_blip = stall["duration_ms"] < _BLIP_MS
        rank = _OUTAGE if stall["timeouts"] else _BACKGROUND if is_blip else _NOTABLE
        several_days = (summary.start or "")[:10] != (summary.end or "")[:10]
        yield rank, _stall(stall, several_days)
    if summary.failed_blocks > (summary.stalls[0]["timeouts"] if summary.stalls else 0):
        # Failures during a stall are most likely its effect, so the stall comes first.
        ends = (failure["end"] for failure in summary.failures)
        explained = all(any(s["start"] <= end <= s["end"] for s in summary.stalls) for end in ends)
        yield _NOTABLE if explained else _OUTAGE, _failures(summary)
    if summary.webhooks:
        webhook = summary.webhooks[0]
        takes_long = webhook["total_ms"] * 4 > sum(summary.time_ms.values())
        yield _NOTABLE if webhook["failed_closed"] or takes_long else _BACKGROUND, _webhook(webhook)
    if summary.leases_at_risk:
        yield _NOTABLE, _leases(summary.leases_at_risk)


def _described(block: RequestRow) -> str:
    return f"{block['operation']}, {seconds(block['duration_ms'])} at {clock(block['start'])}"


def _leases(leases: list[LeaseRow]) -> Finding:
    lease = leases[0]
    how = "failed after" if lease["failed"] else "took"
    text = (
        f"{counted(len(leases), 'leader-election lease')} at risk: a request for"
        f" {lease['lease']} {how} {seconds(lease['worst']['duration_ms'])}."
    )
    step = "the client's own log; only that shows whether it lost the lead"
    return _finding("lease", text, step, lease["worst"])


def _finding(kind: str, text: str, next_step: str, place: Place) -> Finding:
    where = place["file"], place["line"], place["start"], place["end"], place["trace_id"]
    return Finding(kind, text, f"{next_step}.", *where)


def _stall(stall: StallRow, several_days: bool) -> Finding:
    began = day_and_clock(stall["start"]) if several_days else clock(stall["start"])
    window = f"{began} to {clock(stall['end'])}"
    length = "at least " * stall["end_inferred"] + seconds(stall["duration_ms"])
    text = f"Storage stalled for {length} at {window}"
    if stall["timeouts"]:
        all_elections = stall["leader_election_timeouts"] == stall["timeouts"]
        noun = "leader-election request" if all_elections else "request"
        text += f" and {counted(stall['timeouts'], noun)} timed out"
    elif stall["duration_ms"] < _BLIP_MS:
        text += ", a blip with no timeout"
    clients = f" from {counted(stall['clients'], 'client')}" if stall["clients"] else ""
    text += (
        f". {counted(stall['requests'], 'request')}{clients} waited; {stall['released']} ended"
        f" within {stall['released_within_ms']} ms of each other."
    )
    if not stall["evidence"]:
        step = f"etcd's log and disk latency at {window}. This log cannot say why storage was slow"
        return _finding("stall", text, step, stall)
    told = stall["evidence"][0]
    fsync = told["kind"] == "etcd slow fsync"
    text += (
        f" etcd logged a slow {'disk sync' if fsync else 'request'} of {seconds(told['took_ms'])}"
        f" ({told['file']}:{told['line']})."
    )
    step = (
        "the disk under etcd"
        if fsync
        else "etcd's disk, CPU and peers; its line does not say which"
    )
    return _finding("stall", text, step, stall)


def _startup(startup: StartupRow, startups: list[StartupRow]) -> Finding:
    took, began = seconds(startup["duration_ms"]), clock(startup["start"])
    step = _NEXT_FOR_PHASE.get(startup["longest_phase"] or "", _NEXT_IN_STARTUP)
    if startup["error"]:
        failed = sum(row["error"] is not None for row in startups)
        text = f"The startup at {began} failed after {took}: {shortened(startup['error'], 300)}."
        text += f" {failed} of {len(startups)} starts failed." * (len(startups) > 1)
        return _finding("startup", text, _NEXT_IN_STARTUP, startup)
    if startup["outcome"] == "unfinished":
        waiting = f", still waiting for: {startup['waiting_for']}" if startup["waiting_for"] else ""
        text = f"The log ends {took} into the startup at {began}{waiting}."
        return _finding("startup", text, "the rest of the log", startup)
    if startup["outcome"] == "ready":
        text = f"The startup at {began} took {took}"
    else:
        text = f"The startup at {began} took at least {took} (ready not logged)"
    if startup["longest_phase"]:
        length = seconds(startup["longest_phase_ms"])
        text += f"; its longest part was {startup['longest_phase']}, {length}"
    if startup["unexplained_ms"]:
        text += (
            f", with {seconds(startup['unexplained_ms'])} unexplained after the priority classes"
        )
    return _finding("startup", text + ".", step, startup)


def _failures(summary: Summary) -> Finding:
    worst = summary.failures[0]
    text = (
        f"{counted(summary.failed_blocks, 'slow block')} failed."
        f" The longest is {_described(worst)} ({short_cause(worst)})."
    )
    return _finding("failure", text, "its trace, and the log of the client that asked", worst)


def _webhook(webhook: WebhookRow) -> Finding:
    facts = (
        [f"held requests for {seconds(webhook['total_ms'])} in all"] if webhook["total_ms"] else []
    )
    for how, number in (("closed", webhook["failed_closed"]), ("open", webhook["failed_open"])):
        facts += [f"failed {how} {counted(number, 'time')}"] if number else []
    text = f"Webhook {webhook['name']} {' and '.join(facts) or 'was called'}."
    step = "that webhook's pods, its service and its timeoutSeconds."
    return Finding(
        "webhook",
        text,
        step,
        webhook["file"],
        webhook["line"],
        webhook["start"],
        webhook["end"],
        None,
    )


def short_cause(failure: RequestRow) -> str:
    """The telling words of a long error line."""
    error = failure["error"] or ""
    for phrase in (
        "post-timeout activity",
        "timeout or abort",
        "context deadline exceeded",
        "context canceled",
        "handler timeout",
    ):
        if phrase in error.lower() and "webhook" not in error:
            return "probable: " * failure["probable"] + phrase
    return shortened(" ".join(error.split()), 120)
