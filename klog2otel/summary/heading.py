"""What a summary covers, in one line."""

from datetime import datetime

from klog2otel.common.text import counted, shortened
from klog2otel.summary.data import SummaryData
from klog2otel.summary.wording import Clock


def heading(summary: SummaryData) -> str:
    covered = ", ".join(filter(None, (_programs(summary), _period(summary))))
    text = f"{covered}: {_counts(summary)}" if covered else _counts(summary)
    return f"{text}; filtered by {' '.join(summary.filters)}" if summary.filters else text


def clock_of(summary: SummaryData) -> Clock:
    start, end = (datetime.fromisoformat(t) if t else None for t in (summary.start, summary.end))
    return Clock(start, end)


def _programs(summary: SummaryData) -> str:
    """Many services would fill the line, so then only the API server's release is named."""
    services, count = summary.services, len({row["server"] for row in summary.servers})
    if len(services) > 2:
        services = [s for s in services if s.startswith("kube-apiserver")][:2] or services[:2]
    names = shortened(", ".join(services), 70)
    if count <= max(len(services), 1):
        return names
    return f"{count:,} servers ({names})" if names else f"{count:,} servers"


def _period(summary: SummaryData) -> str:
    if not (summary.start and summary.end):
        return ""
    start, end = datetime.fromisoformat(summary.start), datetime.fromisoformat(summary.end)
    window = clock_of(summary).window(start, end)
    date = f"{start:%Y-%m-%d} " * (start.date() == end.date())
    assumed = summary.zone + " assumed" * summary.zone_assumed
    if summary.assumed_year:
        assumed = (
            f"{summary.zone} and year assumed"
            if summary.zone_assumed
            else f"{assumed}, year assumed"
        )
    return f"{date}{window} ({assumed})"


def _counts(summary: SummaryData) -> str:
    datastore = sum(row["count"] for row in summary.datastore_operations)
    slow = [
        counted(count, noun)
        for count, noun in (
            (summary.blocks, "slow block"),
            (summary.api_requests, "other slow request" if summary.blocks else "slow request"),
            (datastore * (not summary.blocks + summary.api_requests), "slow datastore operation"),
        )
        if count
    ]
    losses = [
        text
        for count, text in (
            (summary.incomplete_blocks, f"{summary.incomplete_blocks:,} incomplete"),
            (summary.skipped_lines, f"{counted(summary.skipped_lines, 'line')} skipped"),
            (summary.unreadable_files, f"{counted(summary.unreadable_files, 'file')} unreadable"),
        )
        if count
    ]
    all_read = ["all read"] * bool(summary.blocks and not losses and not summary.filters)
    nothing = "no whole block" if summary.skipped_lines else "no slow request seen"
    return ", ".join([*(slow or [nothing]), *losses, *all_read])
