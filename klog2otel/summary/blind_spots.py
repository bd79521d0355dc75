"""What these logs could not have shown, and what to fetch."""

from klog2otel.pipeline.coverage import AUDIT_LOG, Coverage
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, ETCD, KINE, SCHEDULER
from klog2otel.summary.tallies.totals import Totals
from klog2otel.summary.wording import listed

_ONLY_SLOW = (
    "Only slow requests are logged, so none of this is a rate or a percentile of the server."
)
_AUDITED = (
    "Traffic is what the audit log records, without watches; its policy may leave requests out."
)


def caveat(coverage: Coverage) -> str:
    return _AUDITED if coverage.has_any(AUDIT_LOG) else _ONLY_SLOW


def blind_spots(totals: Totals, advice: list[str]) -> list[str]:
    """`advice` is what the other commands say of the same logs."""
    coverage, spots = totals.coverage, list(advice)
    if totals.has_headerless_steps:
        spots.append(
            "Some step lines have no block header, which names the request and its client."
            " Give the whole log, not a part of it or the output of grep."
        )
    has_requests = coverage.has_any(API_SERVER, AUDIT_LOG) or totals.has_headerless_steps
    missing = [
        (not has_requests and not advice, "kube-apiserver's log", "slow requests"),
        (
            coverage.has_any(AUDIT_LOG) and not coverage.has_any(API_SERVER),
            "kube-apiserver's own log",
            "its errors and restarts",
        ),
        (not coverage.has_any(ETCD, KINE), "etcd's log", "slow disks and elections"),
        (
            not (coverage.has_any(CONTROLLER_MANAGER) and coverage.has_any(SCHEDULER)),
            _logs_of_leaders(coverage),
            "lost leases",
        ),
        (not coverage.has_any(AUDIT_LOG), "the audit log", "error rates and quick failures"),
    ]
    if logs := [f"{log} ({shows})" for is_missing, log, shows in missing if is_missing]:
        spots.append(f"These logs would show more: {listed(logs, len(logs))}.")
    return spots


def _logs_of_leaders(coverage: Coverage) -> str:
    names = [name for name in (CONTROLLER_MANAGER, SCHEDULER) if not coverage.has_any(name)]
    return f"the {'logs' if len(names) > 1 else 'log'} of {' and '.join(names)}"
