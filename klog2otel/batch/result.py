"""What `import_archive` returns. Field names are the keys of `import --json`."""

from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any

from msgspec import Struct

from klog2otel.common.text import counted, printable, shortened
from klog2otel.common.times import MS, iso
from klog2otel.delivery.user_interfaces import Grafana, Jaeger

MOST_INCIDENTS, MOST_STARTUPS = 1000, 10  # in the JSON
_SHOWN_INCIDENTS, _SHOWN_STARTUPS = 5, 3
_NOT_YET = "not sent yet, as its log has just changed; run this again in five minutes"


class Found(Struct, kw_only=True):
    """An incident or a startup, as it may be shown."""

    rank: tuple[int, ...]
    trace_id: str
    start_ns: int
    end_ns: int
    cluster: str | None
    server: str
    told: dict[str, str | None]  # an incident's cause and culprit, or a startup's outcome
    title: str
    is_withheld: bool = False

    def as_row(self, ui: Jaeger | Grafana | None) -> dict[str, Any]:
        url = ui and ui.trace_url(self.trace_id, self.start_ns, self.end_ns)
        return {
            **{key: getattr(self, key) for key in ("title", "cluster", "server", "trace_id")},
            **self.told,
            "start": iso(self.start_ns),
            "duration_ms": (self.end_ns - self.start_ns) // MS,
            "withheld": self.is_withheld,
            "url": None if self.is_withheld else url,
        }


class WorstFound(Struct):
    """The worst incidents and the slowest startups. Ledgers keep it as JSON."""

    incidents: list[Found] = []
    startups: list[Found] = []
    incident_count: int = 0

    def absorb(self, other: "WorstFound") -> None:
        """A copy of a log gives the same trace again."""
        known = {(found.trace_id, found.cluster) for found in self.incidents if other.incidents}
        copies = sum((found.trace_id, found.cluster) in known for found in other.incidents)
        self.incident_count += other.incident_count - copies
        self.incidents = _best(self.incidents, other.incidents, MOST_INCIDENTS)
        self.startups = _best(self.startups, other.startups, MOST_STARTUPS)


def _best(kept: list[Found], new: list[Found], most: int) -> list[Found]:
    if not new:
        return kept
    distinct = {(found.trace_id, found.cluster or ""): found for found in (*kept, *new)}
    return sorted(distinct.values(), key=lambda f: (f.rank, f.trace_id), reverse=True)[:most]


@dataclass
class ImportResult:
    """`spans` were accepted or written in this run; in a dry run, they would be."""

    dry_run: bool = False
    files: int = 0
    unchanged_files: int = 0
    other_files: int = 0
    unreadable_files: int = 0
    unfinished_files: int = 0
    bytes_done: int = 0
    bytes_total: int = 0
    blocks: int = 0
    incomplete_blocks: int = 0
    skipped_lines: int = 0
    withheld_traces: int = 0
    spans: int = 0
    spans_sent_before: int = 0
    rejected_spans: int = 0
    start: str | None = None
    end: str | None = None
    verified_traces: int = 0
    missing_traces: int = 0
    seconds: float = 0
    errors: list[str] = field(default_factory=list)
    # Of all the files that were given, the worst first.
    incident_count: int = 0
    incidents: list[dict[str, Any]] = field(default_factory=list)
    startups: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.errors or self.unreadable_files)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ok": self.ok}

    def __str__(self) -> str:
        verb = "Would import" if self.dry_run else "Imported"
        lines = [
            f"{verb} {counted(self.spans, 'span')} from {counted(self.files, 'log file')}"
            f" ({self.bytes_done / 1e6:,.1f} MB in {self.seconds:,.1f} s)"
        ]
        if self.start:
            lines.append(f"  time range: {self.start} to {self.end}")
        counts = {
            "files unchanged since their import": self.unchanged_files,
            "spans sent before, or met twice": self.spans_sent_before,
            "files that are not logs": self.other_files,
            "files that could not be read to their end": self.unreadable_files,
            "files left for the next run": self.unfinished_files,
            "traces withheld, as their file is still growing": self.withheld_traces,
            "spans rejected": self.rejected_spans,
            "traces looked up": self.verified_traces,
            "of those, missing": self.missing_traces,
        }
        lines += (f"  {label}: {n:,}" for label, n in counts.items() if n)
        if shown := self.incidents[:_SHOWN_INCIDENTS]:
            more = f" ({len(shown)} of {self.incident_count:,})"
            more *= self.incident_count > len(shown)
            lines += ["", f"Worst incidents{more}:", *chain(*map(_described, shown))]
        if shown := self.startups[:_SHOWN_STARTUPS]:
            lines += ["", "Slowest startups:", *chain(*map(_described, shown))]
        return "\n".join(lines)


def _described(row: dict[str, Any]) -> list[str]:
    what = printable(shortened(": ".join(filter(None, (row["cluster"], row["title"]))), 200))
    when = f"{row['start'][:19].replace('T', ' ')} UTC, {row['duration_ms'] / 1000:,.1f} s"
    link = _NOT_YET if row["withheld"] else row["url"] or f"trace {row['trace_id']}"
    return [f"  {what}, {when}", f"    {link}"]
