"""Whether logs with no incident were healthy, and what these logs could not have shown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from klog2otel.common.text import counted
from klog2otel.common.times import MINUTE, MS, SECOND
from klog2otel.error_classes import CLASSES
from klog2otel.pipeline.advice import WHICH_LOGS
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Severity
from klog2otel.records.provenance import (
    API_SERVER,
    AUDIT_LOG,
    CONTROLLER_MANAGER,
    ETCD,
    KINE,
    SCHEDULER,
)
from klog2otel.records.starts import ProcessRun
from klog2otel.report import Report
from klog2otel.summary.data import Finding, IncidentRow, Status
from klog2otel.summary.findings import Context
from klog2otel.summary.incidents import incident_row
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import Condition, Totals
from klog2otel.summary.wording import listed, roughly, sentences

_REPEATED = 10  # lines of one shape, or failed requests of one client
_NOTABLE_ERROR_RATE = 0.01
_LEAST_COVER_NS = 20 * SECOND  # a lease takes this long to be lost, and its holder to exit
_LEAST_EXCERPT_NS = 5 * MINUTE  # a shorter part of a log was cut out because of something
_PRINTS_BLOCKS = re.compile(r"v1\.(?:[12]?\d|30)\.").match
_MAX_DOUBTS = 2
_SEVERAL = 3  # failures; every log has a stray one or two
_LONG_WAIT_NS = 5 * SECOND  # a leader gives up a renewal after that
_CHRONIC = 5  # slight episodes of one named cause
_ONLY_SLOW = (
    "Only slow requests are logged, so none of this is a rate or a percentile of the server."
)
_AUDITED = (
    "Audited requests exclude watches, and the audit policy may leave others out. Failed means 5xx"
    " or 429, but not a starting server's quick answer that it is not ready."
)
_NO_LATER_START = (
    ", and no later start is logged. Such a signal comes from the kubelet, the runtime or systemd,"
    " whose logs say why"
)
_BEYOND_ANY_LOG = (
    "Control plane logs cannot show trouble on nodes or in workloads, or requests that never"
    " reached the API server."
)


class Outcome(NamedTuple):
    status: Status
    conclusion: str = ""
    doubts: Sequence[IncidentRow] = ()  # what came nearest to an incident


def outcome(context: Context, findings: list[Finding], report: Report) -> Outcome:
    if context.conditions:
        return Outcome("incident")
    totals, shown = context.totals, context.shown
    if not totals.coverage.has_read_a_log:
        return Outcome("unknown", "No log was read: the input is empty, or holds no log.")
    stops = _stops(totals.runs, shown)
    blind, scope = _why_blind(context), "within these filters" if shown.filters else "in these logs"
    if report.unreadable_files:
        blind, scope = blind or "a part of them could not be read", "in the logs that could be read"
    if "incidents" not in shown.presenter.settings.kinds:
        blind = "--only leaves incidents out"
    doubts = [c for c in totals.rejected.worst_first() if not c.is_explained]
    doubts = [c for c in doubts if blind or _is_worrying(c)]
    doubts.sort(key=lambda condition: not _is_worrying(condition))
    if rows := [incident_row(doubt, shown) for doubt in doubts[:_MAX_DOUBTS]]:
        told = "These logs are too little to be sure of an incident, but they show this."
        return Outcome("unknown", sentences(told, stops), rows)
    if seen := _unexplained(context, findings):
        told = f"It cannot be told whether the control plane was healthy {scope}: {seen}."
        return Outcome("unknown", sentences(told, stops))
    if blind:
        told = f"No trouble shows {scope}, but they cannot show that all was well: {blind}."
        has_errors = any(is_notable(group, context) for group in context.errors)
        if has_errors or any(not finding.routine for finding in findings):
            where = "from these logs" if scope == "in these logs" else scope
            told = f"No cause can be told {where}: {blind}. What they show is below."
        return Outcome("unknown", sentences(told, stops))
    if stops:
        return Outcome("healthy", f"No incident was found {scope}. {stops}")
    if any(finding.kind != "startup" for finding in findings):
        told = f"Nothing serious was found {scope}: no incident, only the minor things below."
        return Outcome("healthy", told)
    told = f"Nothing was found {scope}: no incident, no stall and no failed slow request."
    return Outcome("healthy", told)


def is_notable(group: ErrorGroup, context: Context) -> bool:
    """Whether a reader should see these lines. An incident's words tell of those it knows."""
    is_chosen = _why_blind(context) and group.example.severity != "W"
    if group.count < _REPEATED and not is_chosen:
        return False
    return not (group.kind and context.incident_of_errors(group))


def _why_blind(context: Context) -> str:
    """Why these logs could have missed an incident. Empty if they could not."""
    coverage = context.totals.coverage
    has_audit_log = coverage.has_any(AUDIT_LOG) and not coverage.has_untimed_audit_log
    if not (has_audit_log or coverage.has_any(API_SERVER)):
        if coverage.has_untimed_audit_log:
            return "this audit log does not say how long a request took"
        return "neither the API server's log nor the audit log is among them"
    settings, period = context.shown.presenter.settings, coverage.period
    if period and (settings.since_ns or 0) > period.end_ns:
        return "they end before --since"
    if period and (settings.until_ns or period.start_ns) < period.start_ns:
        return "they begin after --until"
    length_ns = period.end_ns - period.start_ns if period else 0
    is_excerpt = not (has_audit_log or context.startups)
    if length_ns < (_LEAST_EXCERPT_NS if is_excerpt else _LEAST_COVER_NS):
        return f"they cover only {roughly(length_ns // MS)}"
    versions = (p.writer.version or "" for p in coverage.programs if p.serves_api)
    prints_blocks = coverage.files_with_trace_lines or any(map(_PRINTS_BLOCKS, versions))
    if not (has_audit_log or prints_blocks or coverage.has_any(ETCD, KINE)):
        return "this API server's log may leave out slow requests, so add the audit log or etcd's"
    return "some audit events could not be read" if coverage.unread_audit_events else ""


def _is_worrying(condition: Condition) -> bool:
    """Whether it is more than the stray errors and blips that every cluster has."""
    incident = condition.worst
    if incident.error and incident.severity is not Severity.OUTSIDE:
        return not CLASSES[incident.error.name].is_everyday
    is_named = incident.stated and not incident.is_vague and incident.severity > Severity.OUTSIDE
    is_chronic = is_named and condition.episodes >= _CHRONIC
    is_long = incident.longest_wait_ns >= _LONG_WAIT_NS
    is_failing = incident.severity is Severity.FAILING and incident.evidence[0].count >= _SEVERAL
    is_beginning = is_failing and incident.ongoing  # the logs end before it has lasted long enough
    return incident.severity is Severity.DOWN or is_long or is_chronic or is_beginning


def _unexplained(context: Context, findings: list[Finding]) -> str | None:
    """What a healthy control plane would not show."""
    if failed := context.totals.untimed_failures:
        return f"{counted(failed, 'audited request')} got a 5xx or a 429"
    if failures := _quick_failures(context):
        return failures
    counts = context.totals.restart_counts
    most = max(counts, key=lambda fact: int(fact.reason), default=None)
    # Each start of the whole cluster adds one to every count.
    if most and int(most.reason) >= min(int(fact.reason) for fact in counts) + _REPEATED // 2:
        return f"{most.subject} had been restarted {most.reason} times, and no log shows why"
    own = (g for g in context.errors if g.writer.role in ("core", "unknown") and not g.kind)
    groups = [g for g in own if g.dominates and g.example.severity != "W"]
    if errors := sum(group.count for group in groups):
        return f"{counted(errors, 'error line')} are not understood"
    slowest = context.totals.slow.slowest
    if slowest and slowest.is_request and not slowest.is_stream:
        if slowest.wait_ns >= _LONG_WAIT_NS:
            return f"a request took {roughly(slowest.wait_ns // MS)}, and no incident explains it"
    if any(not finding.routine and finding.kind in ("flood", "startup") for finding in findings):
        return "no incident explains what is below"
    return None


def _quick_failures(context: Context) -> str | None:
    """The client with the most failed requests in the audit log, if they are many."""
    groups = context.totals.traffic_by_client.by_key().items()
    failures = ((it.failed + it.throttled, key[0] if key else "", it.count) for key, it in groups)
    failed, client, count = max(failures, default=(0, "", 0))
    if failed < max(_REPEATED, _NOTABLE_ERROR_RATE * count):
        return None
    name = context.shown.presenter.client(client) if client else "unnamed clients"
    return f"{failed:,} of the {count:,} requests of {name} got a 5xx or a 429"


def _stops(runs: Sequence[ProcessRun], shown: Shown) -> str:
    """The orderly stops and restarts."""
    last_of = {shown.program(run.writer): run for run in sorted(runs, key=lambda r: r.start_ns)}
    stopped = [run for run in runs if run.how_ended == "stopped"]
    final = [run for run in stopped if last_of[shown.program(run.writer)] is run]
    restarted = [run for run in stopped if run not in final]

    def told(some: list[ProcessRun], verb: str, rest: str) -> str:
        if not some:
            return ""
        names = sorted({shown.program(run.writer) for run in some})
        ends = [run.end_ns for run in some]
        were, when = "were" if len(names) > 1 else "was", shown.window(min(ends), max(ends))
        return f"{listed(names)} {were} {verb} in order at {when}{rest}."

    return sentences(told(restarted, "restarted", ""), told(final, "stopped", _NO_LATER_START))


def caveat(has_traffic: bool) -> str:
    """An audit log need not give traffic: GKE's keeps no request's length."""
    return _AUDITED if has_traffic else _ONLY_SLOW


def blind_spots(totals: Totals, advice: list[str], found_nothing: bool) -> list[str]:
    """`advice` is what the other commands say of the same logs."""
    spots = list(advice)
    if totals.has_headerless_steps:
        spots.append(
            "Some step lines have no block header, which names the request and its client."
            " Give the whole log, not a part of it or the output of grep."
        )
    is_advised = any(WHICH_LOGS in sentence for sentence in advice)
    if not is_advised and (missing := list(_missing_logs(totals))):
        spots.append(f"These logs cannot show {listed(missing, len(missing), 'or')}.")
    return spots + [_BEYOND_ANY_LOG] * found_nothing


def _missing_logs(totals: Totals) -> Iterator[str]:
    """What is not seen, and the log that shows it."""
    has = totals.coverage.has_any
    if not (has(API_SERVER) or totals.has_headerless_steps):
        yield "the API server's errors (add its log)"
    if not has(ETCD, KINE):
        yield "etcd's disk latency and elections (add its log)"
    if leaders := [name for name in (CONTROLLER_MANAGER, SCHEDULER) if not has(name)]:
        whose = " and ".join(f"{name}'s" for name in leaders)
        leases = "every lost lease" if totals.lost_leases.count else "lost leases"
        yield f"{leases} (add {whose} log)"
    if not has(AUDIT_LOG):
        yield "error rates (add the audit log)"
