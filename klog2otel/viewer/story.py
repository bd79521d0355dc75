"""What the page says in words, all of it taken from the summary."""

from datetime import datetime

from klog2otel.report import Report
from klog2otel.summary.result import Summary
from klog2otel.viewer.data import Finding, Verdict


def time_of(text: str | None) -> float:
    """0 where the logs tell no time."""
    return datetime.fromisoformat(text).timestamp() * 1000 if text else 0


def notes_of(summary: Summary, report: Report, left_out: int) -> list[str]:
    notes = []
    if report.filtered_traces:
        notes.append(f"The filters of this page hide {report.filtered_traces:,} traces.")
    if left_out:
        notes.append(
            f"The page is full. It keeps the failed and the slowest, and {left_out:,} others are"
            " left out. The findings cover them all."
        )
    return notes


def verdict_of(summary: Summary, report: Report) -> Verdict | None:
    return Verdict(summary.verdict, summary.blind_spots) if summary.verdict else None


def findings_of(summary: Summary) -> list[Finding]:
    return [
        Finding(
            kind=finding.kind,
            text=finding.text,
            next=finding.next,
            citation=f"{finding.file}:{finding.line}",
            start=time_of(finding.start),
            end=time_of(finding.end),
            id=finding.trace_id,
        )
        for finding in summary.findings
    ]
