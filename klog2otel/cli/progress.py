"""A progress bar, on a terminal only, and only once a run has taken a moment."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from klog2otel.common.text import counted
from klog2otel.report import Report

_DELAY_SECONDS = 0.5
_REFRESH_SECONDS = 0.2

State = tuple[int, int | None, str]  # bytes done, bytes in all if known, and a remark


@contextmanager
def progress_bar(state: Callable[[], State]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    painter = threading.Thread(target=_paint, args=(state, done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


def reading_state(report: Report) -> Callable[[], State]:
    return lambda: (report.bytes_read, None, counted(report.blocks, "block"))


def _paint(state: Callable[[], State], done: threading.Event) -> None:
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
            completed, total, remark = state()
            bar.update(task, completed=completed, total=total, description=remark)
            done.wait(_REFRESH_SECONDS)
