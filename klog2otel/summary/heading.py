"""What a summary covers, in one sentence."""

from collections import Counter

from klog2otel.common.text import counted
from klog2otel.records.provenance import API_SERVER, CONTROLLER_MANAGER, ETCD, KINE, SCHEDULER
from klog2otel.summary.data import SummaryData
from klog2otel.summary.wording import TimeFormat, listed, one_line, sentences

_CONTROL_PLANE = (API_SERVER, ETCD, KINE, CONTROLLER_MANAGER, SCHEDULER)
_MAX_OTHERS = 2


def heading(summary: SummaryData) -> str:
    names = _programs(summary)
    logs = f"Logs of {listed(names, len(names))}" if names else "Logs that name no program"
    logs += ", with audit events" * bool(summary.traffic_by_server)
    covered = ", ".join(filter(None, (logs, _period(summary))))
    filters = f"Filtered by {' '.join(summary.filters)}." if summary.filters else None
    return sentences(f"{covered}.", filters, _losses(summary))


def _programs(summary: SummaryData) -> list[str]:
    """The control plane by name, with the API server's and etcd's releases and numbers."""
    counts = Counter(row["service"] for row in summary.servers)
    releases: dict[str, list[str]] = {}
    for service in summary.services:
        name, _, release = service.partition(" ")
        releases.setdefault(name, []).extend([release] * bool(release))
    names = []
    for name in filter(releases.__contains__, _CONTROL_PLANE):
        copy = {API_SERVER: "server", ETCD: "member"}.get(name)
        release = one_line("/".join(releases[name]), 40) if copy else ""
        copies = f"({counted(counts[name], copy)})" if copy and counts[name] > 1 else None
        names.append(sentences(name, release, copies))
    others = [one_line(name, 40) for name in releases if name not in _CONTROL_PLANE]
    if len(others) > _MAX_OTHERS:
        named = [] if names else others[:_MAX_OTHERS]
        others = [*named, counted(len(others) - len(named), "other program")]
    return names + others


def _period(summary: SummaryData) -> str:
    if not (summary.start and summary.end):
        return ""
    clock = TimeFormat(summary.start, summary.end)
    date = "" if clock.has_several_days else f"{summary.start[:10]} "
    zone = summary.zone + " assumed" * summary.zone_assumed
    if summary.assumed_year:
        zone = f"{summary.zone}{' and' if summary.zone_assumed else ','} year assumed"
    return f"{date}{clock.window(summary.start, summary.end)} ({zone})"


def _losses(summary: SummaryData) -> str | None:
    counts = {
        "file": summary.unreadable_files,
        "Trace block": summary.incomplete_blocks,
        "stray Trace line": summary.skipped_lines,
    }
    losses = [counted(count, noun) for noun, count in counts.items() if count]
    return f"Not read in full: {listed(losses)}." if losses else None
