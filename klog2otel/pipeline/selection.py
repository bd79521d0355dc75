"""The filters: `--only`, `--since`, `--until` and `--min-duration`. They change no conclusion."""

from collections.abc import Iterable, Iterator

from klog2otel.options import Kind, Settings
from klog2otel.records.kinds import Conclusion, Timed, Traced, period_of
from klog2otel.records.operations import Evidence, Operation
from klog2otel.records.stalls import Stall
from klog2otel.records.starts import Boot, Start
from klog2otel.report import Report

_KIND_OF_EVIDENCE: dict[Evidence, Kind] = {
    "block": "blocks",
    "audit": "requests",
    "httplog": "requests",
    "etcd": "etcd",
    "sql": "etcd",
}


def selected(
    records: Iterable[Conclusion], settings: Settings, report: Report
) -> Iterator[Conclusion]:
    since, until = settings.since_ns or 0, settings.until_ns or 1 << 63
    is_filtering = settings.since_ns or settings.until_ns or settings.min_duration_ns
    for record in records:
        if isinstance(record, Traced):
            if not _is_wanted(record, settings.kinds):
                continue
            if is_filtering and (
                record.duration_ns < settings.min_duration_ns
                or record.end_ns < since
                or record.start_ns > until
            ):
                report.filtered_traces += 1
                continue
        elif is_filtering and isinstance(record, Timed):
            start, end = period_of(record)
            if end < since or start > until:
                continue
        yield record


def _is_wanted(record: Traced, kinds: frozenset[Kind]) -> bool:
    if isinstance(record, Operation):
        # etcd's spans would hang in the air without the request above them.
        return _KIND_OF_EVIDENCE[record.evidence] in kinds or bool(
            record.store_operations and "etcd" in kinds
        )
    if isinstance(record, Stall):
        return "stalls" in kinds
    if isinstance(record, Start):
        return "startup" in kinds
    return ("boot" if isinstance(record, Boot) else "incidents") in kinds
