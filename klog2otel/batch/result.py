"""What `import_archive` returns. Field names are the keys of `import --json`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from klog2otel.common.text import counted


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
        return "\n".join(lines + [f"  {label}: {n:,}" for label, n in counts.items() if n])
