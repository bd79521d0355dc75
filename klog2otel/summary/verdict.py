"""What is said of logs in which nothing went wrong, or nearly nothing."""

from klog2otel.common.text import counted
from klog2otel.records.facts import ErrorGroup
from klog2otel.summary.data import Finding
from klog2otel.summary.findings.context import Context

_REPEATED = 10  # lines of one shape, or failed requests of one client
_EXCERPT_LINES = 50  # somebody chose so few lines, so each error among them counts
_NOTABLE_ERROR_RATE = 0.01
# Their readiness probes fail by design while a server starts.
_PROBING_CLIENTS = ("kube-probe", "kube-apiserver")


def verdict(context: Context, findings: list[Finding], scope: str) -> str | None:
    """None if there is an incident, or a finding that is not routine.

    `scope` says where the search went, such as "in these logs".
    """
    if context.incidents or not all(finding.routine for finding in findings):
        return None
    if not context.totals.coverage.has_read_a_log:
        return "No log was read, so nothing can be said: the input is empty."
    if failures := _quick_failures(context):
        return f"No incident was found {scope}, but {failures}."
    if errors := sum(group.count for group in context.errors if is_notable(group, context)):
        lines = counted(errors, "warning or error line")
        return f"No incident was found {scope}, but {lines} may deserve a look."
    if any(finding.kind != "startup" for finding in findings):
        return f"Nothing serious was found {scope}: no incident, only the minor things below."
    return f"Nothing was found {scope}: no incident, no stall and no failed slow request."


def is_notable(group: ErrorGroup, context: Context) -> bool:
    """Whether a reader should see these lines. An incident's words tell of those it knows."""
    is_chosen = group.log_lines <= _EXCERPT_LINES and group.example.severity != "W"
    if group.count < _REPEATED and not is_chosen:
        return False
    return not (group.kind and context.incident_of_errors(group))


def _quick_failures(context: Context) -> str | None:
    """The client with the most failed requests in the audit log, if they are many."""
    failed, client, count = max(
        (
            (group.failed + group.throttled, client or "", group.count)
            for client, group in context.totals.traffic_by_client.merged()
            if client not in _PROBING_CLIENTS
        ),
        default=(0, "", 0),
    )
    if failed < max(_REPEATED, _NOTABLE_ERROR_RATE * count):
        return None
    name = context.shown.presenter.client(client) if client else "unnamed clients"
    return f"{failed:,} of the {count:,} requests of {name} got a 5xx or a 429"
