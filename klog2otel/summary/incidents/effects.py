"""Whom an incident hit, and what it led to."""

from collections import Counter
from collections.abc import Sequence

from klog2otel.common.text import counted
from klog2otel.common.times import MINUTE, MS
from klog2otel.pipeline.coverage import Coverage
from klog2otel.records.incidents import Consequence, Incident
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, Writer
from klog2otel.records.starts import Start
from klog2otel.summary.shown import Shown
from klog2otel.summary.wording import listed, roughly, seconds, sentences, times

_SOON_NS = 5 * MINUTE


def impact(incident: Incident, shown: Shown) -> str:
    return sentences(_requests(incident), _reach(incident, shown))


def aftermath(incident: Incident, starts: Sequence[Start], coverage: Coverage, shown: Shown) -> str:
    of_kind = {
        kind: [consequence for consequence in incident.consequences if consequence.kind == kind]
        for kind in ("lease_lost", "restart", "not_ready")
    }
    return sentences(
        _stage_of_death(incident, starts, shown),
        _lost_leases(of_kind["lease_lost"], shown) or _kept_leases(incident, coverage),
        _exits(incident, of_kind["restart"], shown),
        None if incident.cause == "unknown" else _unready(of_kind["not_ready"], shown),
    )


def told(consequence: Consequence, shown: Shown) -> str:
    """A clause with no full stop."""
    program = shown.program(consequence.writer)
    match consequence.kind:
        case "lease_lost":
            lease = shown.presenter.name(consequence.subject)
            return f"the lease {lease} was lost" if lease else f"{program} lost its lease"
        case "restart":
            return f"{program} restarted"
        case "throttled":
            return f"{program} refused requests with 429"
        case "not_ready":
            return f"{program} failed its readiness check"


def died_after(start: Start, crash: Incident, shown: Shown) -> bool:
    """Whether a process got through its start, and then died in this crash."""
    return (
        crash.cause == "crash"
        and not start.is_stuck
        and crash.start_ns - _SOON_NS <= start.end_ns < crash.end_ns
        and shown.server_of(start.writer) == shown.server_of(crash.writer)
    )


def _requests(incident: Incident) -> str | None:
    count, failed = incident.request_count, incident.failed_request_count
    if not count:
        return None
    requests = counted(count, "request")
    if incident.client_count and count > 1:
        requests += f" from {counted(incident.client_count, 'client')}"
    longest_ms = incident.longest_request_ns // MS
    throttled = incident.throttled_count
    refused = (
        ""
        if not throttled
        else " with 429"
        if throttled == failed
        else f" ({throttled:,} with 429)"
    )
    if failed == count and longest_ms < 500:
        return f"{requests} failed{refused}."
    outcome = f"{failed:,} failed{refused}" if failed else "none failed"
    if count == 1:
        return f"{requests} waited {seconds(longest_ms)}{' and failed' * failed}{refused}."
    return f"{requests} waited up to {seconds(longest_ms)}, and {outcome}."


def _reach(incident: Incident, shown: Shown) -> str | None:
    """With several API servers: whether one was hit, or all."""
    hit = [w for w in incident.writers if shown.server_of(w).component == API_SERVER]
    if not hit or incident.cause == "crash":
        return None
    count = len(shown.peers(hit[0]))
    if count < 2:
        return None
    if len(hit) >= count:
        return "Both API servers were hit." if count == 2 else f"All {count} API servers were hit."
    names = listed(_names(hit, shown), 3)
    if incident.spared:
        return f"It hit {names}, and not {listed(_names(incident.spared, shown), 3)}."
    return f"Of {count} API servers, the logs show it only on {names}."


def _names(writers: Sequence[Writer], shown: Shown) -> list[str]:
    return [shown.presenter.server_name(s) for s in sorted(map(shown.server_of, writers), key=str)]


def _stage_of_death(incident: Incident, starts: Sequence[Start], shown: Shown) -> str | None:
    """For a crash: whether the process had come up."""
    if incident.cause != "crash":
        return None
    ready = [start for start in starts if died_after(start, incident, shown)]
    before = [start.end_ns for start in ready if start.end_ns <= incident.start_ns]
    if before:
        lived = roughly((incident.start_ns - max(before)) // MS)
        return f"It {'first ' * (incident.deaths > 1)}died {lived} after it had come up."
    server = shown.server_of(incident.writer)
    if any(
        start.outcome == "failed"
        and incident.start_ns <= start.end_ns <= incident.end_ns
        and shown.server_of(start.writer) == server
        for start in starts
    ):
        return "It died on the way up."
    return None


def _lost_leases(losses: list[Consequence], shown: Shown) -> str | None:
    if not losses:
        return None
    leases = sorted({loss.subject for loss in losses} - {""})
    names = listed([shown.presenter.name(lease) for lease in leases], 3)
    first_ns = losses[0].quote.time_ns
    when = f" at {shown.window(first_ns, losses[-1].quote.time_ns)}" if first_ns else ""
    if len(leases) > 1:
        return f"The leases {names} were lost{when}."
    lease = f"The lease {names}" if leases else "A lease"
    return f"{lease} was lost{f' {times(len(losses))}' * (len(losses) > 1)}{when}."


def _kept_leases(incident: Incident, coverage: Coverage) -> str | None:
    """Only a holder's own log shows that it lost its lease."""
    if not incident.request_count or incident.cause in ("apiservice", "crash"):
        return None
    plane, period = incident.writer.control_plane, (incident.start_ns, incident.end_ns)
    holders = {r.client or "" for r in incident.requests if r.failure and _renews_lease(r)}
    unseen = [holder for holder in holders if not coverage.has_during(plane, *period, holder)]
    if unseen:
        return "Lease renewals failed; only their clients' logs show whether a lease was lost."
    if all(coverage.has_during(plane, *period, name) for name in (CONTROLLER_MANAGER, SCHEDULER)):
        return "No lease was lost."
    return None


def _renews_lease(operation: Operation) -> bool:
    return bool(operation.subject.request and operation.subject.request.election_lock)


def _exits(incident: Incident, restarts: list[Consequence], shown: Shown) -> str | None:
    if not restarts:
        if incident.cause == "crash" or not incident.deaths:
            return None
        return f"{counted(incident.deaths, 'process', 'processes')} then exited."
    if incident.cause == "crash":
        return f"It was restarted {times(len(restarts))}."
    counts = Counter(shown.program(restart.writer) for restart in restarts)
    names = [name + f" ({times(count)})" * (count > 1) for name, count in counts.items()]
    return f"Then {listed(names, 3)} restarted."


def _unready(checks: list[Consequence], shown: Shown) -> str | None:
    if not checks:
        return None
    if len(shown.peers(checks[0].writer)) < 2:
        return "The API server failed its readiness check (readyz)."
    names = _names([check.writer for check in checks], shown)
    return f"The readiness check (readyz) failed on {listed(names, 3)}."
