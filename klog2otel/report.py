"""The accounts of a reading: what was found, and everything that was not turned into spans."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from klog2otel.credentials import masked

Level = Literal["note", "warning", "skipped", "error"]

_MAX_KEPT_NOTICES = 1000  # a damaged archive can hold millions; `on_notice` sees them all


@dataclass(frozen=True, slots=True)
class Notice:
    """Something a user should know.

    `note`: an assumption. `warning`: a cut or damaged block. `skipped`: a line that holds
    `Trace[` and gave no span. `error`: a file that could not be read, or not to its end.
    """

    level: Level
    message: str
    file: str | None = None
    line: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", masked(self.message))

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


@dataclass
class Report:
    """Pass one to `read` to collect its accounts. The counts grow as traces are consumed."""

    files: int = 0
    other_files: int = 0
    unreadable_files: int = 0
    blocks: int = 0
    incomplete_blocks: int = 0
    duplicate_blocks: int = 0
    filtered_traces: int = 0
    skipped_lines: int = 0
    warnings: int = 0
    bytes_read: int = 0
    notices: list[Notice] = field(default_factory=list)
    on_notice: Callable[[Notice], object] | None = field(default=None, repr=False, compare=False)
    advice: list[str] = field(default_factory=list)  # which log or flag would show more

    def add(self, notice: Notice) -> None:
        """Count a notice, keep it if there is room, and pass it to `on_notice`."""
        self.warnings += notice.level == "warning"
        self.skipped_lines += notice.level == "skipped"
        self.unreadable_files += notice.level == "error"
        if len(self.notices) < _MAX_KEPT_NOTICES:
            self.notices.append(notice)
        if self.on_notice:
            self.on_notice(notice)

    @property
    def lossless(self) -> bool:
        """Whether every file was read and every `Trace[` line is part of a whole block."""
        return not (self.unreadable_files or self.warnings or self.skipped_lines)


def read_nothing(report: Report, before: Report) -> bool:
    """Whether every input has failed since `before`. An output would then be empty."""
    read_some = report.files > before.files or report.blocks > before.blocks
    return report.unreadable_files > before.unreadable_files and not read_some


def log_notice(notice: Notice) -> None:
    """For a caller who has given no report."""
    import logging

    level = {"note": logging.INFO, "error": logging.ERROR}.get(notice.level, logging.WARNING)
    logging.getLogger("klog2otel").log(level, "%s", notice)
