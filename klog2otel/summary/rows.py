"""One trace as one row of the summary."""

from datetime import tzinfo

from klog2otel.common.times import MS, iso
from klog2otel.model import Span, Trace
from klog2otel.render.api_paths import parse_api_path
from klog2otel.render.conventions import client_of
from klog2otel.summary.result import Evidence, Place, RequestRow, StallRow, StartupRow

_USUAL_AFTER_PRIORITY_CLASSES_MS = 2000  # healthy first boots took up to 1.7 s


def place_of(trace: Trace, zone: tzinfo) -> Place:
    root = trace.root
    return {
        "trace_id": trace.trace_id,
        "start": iso(root.start_ns, zone),
        "end": iso(root.end_ns, zone),
        "duration_ms": root.duration_ns // MS,
        "file": str(root.attributes["log.file.name"]),
        "line": int(root.attributes["klog.line"]),
    }


def request_row(trace: Trace, zone: tzinfo) -> RequestRow:
    root = trace.root
    return {
        **place_of(trace, zone),
        "operation": root.name,
        "client": client_of(root.attributes),
        "number": _number(root, "klog.trace.number"),
        "path": _text(root, "url.path"),
        "error": root.error,
        "error_type": _text(root, "error.type"),
        "probable": (root.error or "").startswith("probable: "),
    }


def stall_row(trace: Trace, zone: tzinfo) -> StallRow:
    root = trace.root
    timeouts = [span for span in trace.spans if span.attributes.get("error.type") == "timeout"]
    evidence: list[Evidence] = [
        {
            "kind": event.name,
            "took_ms": int(event.attributes["klog.took_ms"]),
            "file": str(event.attributes["log.file.name"]),
            "line": int(event.attributes["klog.line"]),
        }
        for event in root.events
    ]
    return {
        **place_of(trace, zone),
        "requests": int(root.attributes["klog.stall.requests"]),
        "clients": int(root.attributes["klog.stall.clients"]),
        "timeouts": len(timeouts),
        "leader_election_timeouts": sum(election_lock(span) is not None for span in timeouts),
        "released": int(root.attributes["klog.stall.released"]),
        "released_within_ms": int(root.attributes["klog.stall.released_within_ms"]),
        "end_inferred": "klog.inferred" in root.attributes,
        "evidence": evidence,
    }


def startup_row(trace: Trace, zone: tzinfo) -> StartupRow:
    root = trace.root
    phases = [span for span in trace.spans if span.attributes["klog.kind"] == "phase"]
    requests = [span for span in trace.spans if span.attributes["klog.kind"] == "request"]
    longest = max(phases, key=lambda phase: phase.duration_ns, default=None)
    priority_classes = _number(root, "klog.startup.priority_classes_ms")
    return {
        **place_of(trace, zone),
        "outcome": str(root.attributes["klog.startup.outcome"]),
        "error": root.error,
        "waiting_for": _text(root, "klog.startup.waiting_for"),
        "serving_ms": _number(root, "klog.startup.serving_ms"),
        "caches_ms": _number(root, "klog.startup.caches_ms"),
        "priority_classes_ms": priority_classes,
        "longest_phase": longest.name if longest else None,
        "longest_phase_ms": longest.duration_ns // MS if longest else 0,
        "unexplained_ms": _unexplained_ms(root, requests, priority_classes),
        "requests": len(requests),
    }


def election_lock(span: Span) -> str | None:
    """The object of a leader-election request. Some leases are only heartbeats."""
    agent = str(span.attributes.get("user_agent.original", ""))
    if not (span.name.endswith(" leases") or agent.endswith("/leader-election")):
        return None
    path = parse_api_path(str(span.attributes.get("url.path", "")))
    if path is None or not path.name or path.namespace == "kube-node-lease":
        return None
    if client_of(span.attributes) in ("kubelet", "kube-apiserver") or path.name.startswith(
        "apiserver-"
    ):
        return None
    return f"{path.namespace}/{path.name}"


def _unexplained_ms(root: Span, requests: list[Span], priority_classes_ms: int | None) -> int:
    """Unusually long time after the last milestone during which no slow request ran."""
    if priority_classes_ms is None:
        return 0
    reached = root.start_ns + priority_classes_ms * MS
    idle = 0
    for request in sorted(requests, key=lambda span: span.start_ns):
        idle += max(request.start_ns - reached, 0)
        reached = max(reached, request.end_ns)
    idle_ms = (idle + max(root.end_ns - reached, 0)) // MS
    return idle_ms if idle_ms >= _USUAL_AFTER_PRIORITY_CLASSES_MS else 0


def _number(span: Span, key: str) -> int | None:
    return int(span.attributes[key]) if key in span.attributes else None


def _text(span: Span, key: str) -> str | None:
    return str(span.attributes[key]) if key in span.attributes else None
