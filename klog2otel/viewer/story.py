"""What the page says in words: its heading, its notes and its findings."""

from datetime import datetime, tzinfo

from klog2otel.common.text import NO_BLOCKS
from klog2otel.report import Report
from klog2otel.summary.result import Summary
from klog2otel.summary.screen import heading
from klog2otel.viewer.contents import CHUNK_SIZE
from klog2otel.viewer.data import Finding, Page, Verdict
from klog2otel.viewer.zones import zone_offsets

_CAUSES = {
    "storage": "storage",
    "storage_inferred": "storage, inferred",
    "webhook": "webhook",
    "serialization": "serialization and client",
    "unaccounted": "unaccounted",
}


def page_of(summary: Summary, report: Report, zone: tzinfo, left_out: int, ui: str | None) -> Page:
    start, end = (_time(text) if text else None for text in (summary.start, summary.end))
    notes = []
    if report.filtered_traces:
        notes.append(f"The filters of this page hide {report.filtered_traces:,} traces.")
    if left_out:
        notes.append(
            f"The page is full. It keeps the failed and the slowest, and {left_out:,} others are"
            " left out. The findings cover them all."
        )
    is_empty = not summary.findings and not report.blocks
    return Page(
        heading=heading(summary),
        notes=notes,
        verdict=Verdict(f"There is {NO_BLOCKS}.", []) if is_empty else None,
        incidents=[],
        findings=[
            Finding(
                f.kind,
                f.text,
                f.next,
                f"{f.file}:{f.line}",
                _time(f.start),
                _time(f.end),
                f.trace_id,
            )
            for f in summary.findings
        ],
        errors=[],
        traffic=[],
        servers=[],
        caveat=summary.caveat,
        causes=_CAUSES,
        start=start,
        end=end,
        zone=summary.zone + " (assumed)" * summary.zone_assumed,
        zone_offsets=zone_offsets(zone, start or 0, end or 0),
        ui=ui,
        chunk_size=CHUNK_SIZE,
    )


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp() * 1000
