"""What a command says: its JSON on stdout, and on stderr its notices, progress and accounts."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, NoReturn

import typer

from klog2otel.common.text import counted, printable
from klog2otel.report import Notice, Report, read_nothing

_MAX_WARNINGS_SHOWN = 20
_DELAY_SECONDS, _REFRESH_SECONDS = 0.5, 0.2  # of the progress bar


def say(level: str, message: str) -> None:
    prefix = f"klog2otel: {level}:" if level else "klog2otel:"
    print(f"{prefix} {printable(message)}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    json.dump(value, sys.stdout, indent=2)
    print(flush=True)


def drop_unwritten_output() -> None:
    """After a write to stdout has failed. Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Accounts:
    def __init__(self, strict: bool, list_skipped: bool) -> None:
        self._strict, self._list_skipped = strict, list_skipped
        self.report = Report(on_notice=self._show)

    @contextmanager
    def reading(self, shows_progress: bool = True) -> Iterator[Report]:
        """Exits if every input failed, as an output would replace a good one with an empty one."""
        with progress_bar(self._progress) if shows_progress else nullcontext():
            yield self.report
        if read_nothing(self.report, before=Report()):
            raise typer.Exit(1)

    def close(
        self,
        outcome: str,
        failed: bool = False,
        gives_advice: bool = True,
        meets_condition: bool = False,
    ) -> NoReturn:
        """Say the accounts, and exit with the code that they call for.

        Without `gives_advice`, it does not say which log or flag would show more.
        `meets_condition` is true if what `--fail-on` names was found.
        """
        report = self.report
        if read_nothing(report, before=Report()):
            raise typer.Exit(1)
        for advice in report.advice if gives_advice else ():
            say("note", advice)
        skipped = "skipped" if self._list_skipped else "skipped (see --list-skipped)"
        counts = (
            (report.duplicate_blocks, "duplicate", "dropped"),
            (report.filtered_traces, "trace", "filtered out"),
            (report.skipped_lines, "Trace line", skipped),
            (report.other_files, "other file", "passed over"),
            (report.unreadable_files, "file", "unreadable"),
        )
        files, blocks = counted(report.files, "file"), counted(report.blocks, "block")
        parts = [f"{blocks} in {files}" if report.blocks else f"{files} read", outcome]
        if report.incomplete_blocks:
            parts.append(f"{report.incomplete_blocks:,} incomplete")
        parts += (f"{counted(count, noun)} {fate}" for count, noun, fate in counts if count)
        say("", ", ".join(parts))
        failed |= bool(report.unreadable_files) or (self._strict and not report.lossless)
        raise typer.Exit(3 if meets_condition else int(failed))

    def _progress(self) -> "BarState":
        return BarState(self.report.bytes_read, None, counted(self.report.blocks, "block"))

    def _show(self, notice: Notice) -> None:
        if self._list_skipped or notice.level in ("note", "error"):
            say(notice.level, str(notice))
        elif notice.level == "skipped":
            if self._strict and self.report.skipped_lines <= _MAX_WARNINGS_SHOWN:
                say(notice.level, str(notice))
        elif self.report.warnings <= _MAX_WARNINGS_SHOWN:
            say(notice.level, str(notice))
        elif self.report.warnings == _MAX_WARNINGS_SHOWN + 1:
            say("note", "further warnings are only counted; --list-skipped shows all")


class BarState(NamedTuple):
    bytes_done: int
    bytes_total: int | None
    remark: str


@contextmanager
def progress_bar(so_far: Callable[[], BarState]) -> Iterator[None]:
    """On a terminal only, and only once a run has taken a moment."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    painter = threading.Thread(target=_paint, args=(so_far, done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


def _paint(so_far: Callable[[], BarState], done: threading.Event) -> None:
    if done.wait(_DELAY_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        while not done.is_set():
            completed, total, remark = so_far()
            bar.update(task, completed=completed, total=total, description=remark)
            done.wait(_REFRESH_SECONDS)
