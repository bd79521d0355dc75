"""Whom an incident hit, and what it led to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from klog2otel.common.text import counted
from klog2otel.common.times import MINUTE, MS
from klog2otel.pipeline.coverage import Coverage
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Consequence, Incident
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, Writer
from klog2otel.records.starts import Start
from klog2otel.summary.shown import Shown
from klog2otel.summary.wording import listed, roughly, seconds, sentences, times

_SOON_NS = 5 * MINUTE  # a later death has little to do with the start
_EXITS = (FactKind.FATAL, FactKind.GAVE_UP, FactKind.QUIT_AS_LEADER, FactKind.EXITED)


class Surroundings(NamedTuple):
    """What the logs hold beside an incident."""

    coverage: Coverage
    starts: Sequence[Start]
    lost_leases: Sequence[Fact]


def impact(incident: Incident, shown: Shown) -> str:
    return sentences(_requests(incident), _reach(incident, shown))


def aftermath(incident: Incident, around: Surroundings, shown: Shown) -> str:
    of_kind = {
        kind: [consequence for consequence in incident.consequences if consequence.kind == kind]
        for kind in ("lease_lost", "restart", "not_ready")
    }
    return sentences(
        _stage_of_death(incident, around.starts, shown),
        None if incident.shown_by is FactKind.NOT_READY else _unready(of_kind["not_ready"], shown),
        _lost_leases(of_kind["lease_lost"], shown) or _kept_leases(incident, around, shown),
        _exits(incident, of_kind["restart"], shown),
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
        and shown.is_same_process(start.writer, crash.writer)
    )


def _requests(incident: Incident) -> str | None:
    count, failed = incident.request_count, incident.failed_request_count
    if not count:
        failed_open = incident.shown_by is FactKind.WEBHOOK_FAILED_OPEN
        return "The requests went through without it." if failed_open else None
    requests = counted(count, "request")
    if incident.client_count and count > 1:
        requests += f" from {counted(incident.client_count, 'client')}"
    if failed == count and incident.longest_request_ns < SLOW_NS:
        return f"{requests} failed{_with_429(incident)}."
    # A request that called a slow webhook may have waited for something else too.
    longest = "up to " * (count > 1) + seconds(incident.longest_request_ns // MS)
    waited = f"{requests} waited {'for it' if incident.cause == 'webhook' else longest}"
    if count == 1:
        return f"{waited}{' and failed' * failed}{_with_429(incident)}."
    how_many = "none" if not failed else "all" if failed == count else f"{failed:,}"
    if failed and failed == sum(request.timed_out for request in incident.requests):
        return f"{waited}, and {how_many} timed out."
    return f"{waited}, and {how_many} failed{_with_429(incident)}."


def _with_429(incident: Incident) -> str:
    if not (throttled := incident.throttled_count):
        return ""
    is_all = throttled == incident.failed_request_count
    return " with 429" if is_all else f" ({throttled:,} with 429)"


def _reach(incident: Incident, shown: Shown) -> str | None:
    """With several API servers: whether one was hit, or all."""
    hit = [w for w in incident.writers if shown.server_of(w).component == API_SERVER]
    if not hit or incident.cause == "crash":
        return None
    count = len(shown.peers_during(hit[0], incident.start_ns, incident.end_ns))
    if count < 2:
        return None
    if len(hit) >= count:
        return "Both API servers were hit." if count == 2 else f"All {count} API servers were hit."
    names = listed(_names(hit, shown), 3)
    if incident.spared:
        return f"It hit {names}, and spared {listed(_names(incident.spared, shown), 3)}."
    return f"Of {count} API servers, the logs show it only on {names}."


def _names(writers: Sequence[Writer], shown: Shown) -> list[str]:
    return [shown.presenter.server_name(s) for s in sorted(map(shown.server_of, writers), key=str)]


def _stage_of_death(incident: Incident, starts: Sequence[Start], shown: Shown) -> str | None:
    """For a crash: whether the process had come up."""
    if incident.cause != "crash":
        return None
    ready = [start for start in starts if died_after(start, incident, shown)]
    died_ns = incident.evidence[0].quote.time_ns if incident.stated else incident.start_ns
    before = [start.end_ns for start in ready if start.end_ns <= died_ns]
    if before:
        lived = roughly((died_ns - max(before)) // MS)
        return f"It {'first ' * (incident.own_deaths > 1)}died {lived} after it had come up."
    if any(
        start.outcome == "failed"
        and incident.start_ns <= start.end_ns <= incident.end_ns
        and shown.is_same_process(start.writer, incident.writer)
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


def _kept_leases(incident: Incident, around: Surroundings, shown: Shown) -> str | None:
    """Only a holder's own log shows that it lost its lease."""
    if not incident.request_count or incident.cause in ("apiservice", "crash"):
        return None
    plane, period = incident.writer.control_plane, (incident.start_ns, incident.end_ns)
    coverage = around.coverage
    holders = {r.client or "" for r in incident.requests if r.failure and _renews_lease(r)}
    unseen = sorted(name for name in holders if not coverage.has_during(plane, *period, name))
    if unseen:
        clients = listed([shown.presenter.client(name) or "a client" for name in unseen], 3)
        logs = "its own log shows" if len(unseen) == 1 else "their own logs show"
        return f"Lease renewals by {clients} failed; only {logs} whether that cost the lead."
    losses = (loss.time_ns for loss in around.lost_leases if loss.writer.control_plane == plane)
    if any(incident.start_ns <= time <= incident.end_ns + MINUTE for time in losses):
        return None  # another incident of that time tells of it
    if all(coverage.has_during(plane, *period, name) for name in (CONTROLLER_MANAGER, SCHEDULER)):
        return "No lease was lost."
    return None


def _renews_lease(operation: Operation) -> bool:
    return bool(operation.subject.request and operation.subject.request.election_lock)


def _exits(incident: Incident, restarts: list[Consequence], shown: Shown) -> str | None:
    if incident.cause == "crash" and incident.deaths == incident.own_deaths:
        return f"It was restarted {times(len(restarts))}." if restarts else None
    if restarts:
        counts = Counter(shown.program(restart.writer) for restart in restarts)
        names = [name + f" ({times(count)})" * (count > 1) for name, count in counts.items()]
        return f"The logs show a restart of {listed(names, 5)}."
    exited = [line.writer for line in incident.evidence if line.kind in _EXITS]
    if incident.cause == "crash":
        exited = [writer for writer in exited if not shown.is_same_process(writer, incident.writer)]
    return f"Then {shown.program(exited[0])} exited." if exited else None


def _unready(checks: list[Consequence], shown: Shown) -> str | None:
    if not checks:
        return None
    if len(shown.peers(checks[0].writer)) < 2:
        return "The API server failed its readiness check (readyz)."
    names = _names([check.writer for check in checks], shown)
    return f"The readiness check (readyz) failed on {listed(names, 3)}."
