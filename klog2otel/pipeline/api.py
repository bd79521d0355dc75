"""`read`: logs in, traces out."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

from klog2otel.common.times import SECOND
from klog2otel.errors import InputError, OptionError
from klog2otel.model import Trace
from klog2otel.options import Options, Settings, settle
from klog2otel.pipeline.companion_search import companions_among
from klog2otel.pipeline.following import followed
from klog2otel.pipeline.inputs import Inputs, listed, logs_of, sources_of, spooled
from klog2otel.pipeline.overview import Overview
from klog2otel.pipeline.run import Run
from klog2otel.report import Notice, Report


def read(
    source: Inputs,
    *,
    follow: bool = False,
    stop: threading.Event | None = None,
    report: Report | None = None,
    **options: Unpack[Options],
) -> Iterator[Trace]:
    """Yield the traces in one or more logs, lazily.

    `source` is a path, folder, glob, URL, open file or `"-"`, or a list of them. With `follow`,
    files are tailed and pipes deliver as they go, until `stop` is set.

    With a `report`, every problem is recorded there and reading goes on. Without one, warnings
    go to the `klog2otel` logger and an unreadable file raises InputError.
    """
    return iter(
        Reading(source, settle(options), report, (stop or threading.Event()) if follow else None)
    )


class Reading:
    """Iterate over it once; `overview` is complete after that."""

    def __init__(
        self,
        source: Inputs,
        settings: Settings,
        report: Report | None,
        stop: threading.Event | None = None,
    ) -> None:
        if stop and settings.shift_to_now:
            raise OptionError(
                "--shift-to-now needs the end of the log, which --follow never reaches"
            )
        self._inputs, self._settings, self._stop = listed(source), settings, stop
        self.report = report or Report(on_notice=_log_or_raise)
        self.overview = Overview()

    def __iter__(self) -> Generator[Trace, None, None]:
        if self._stop:
            run = Run(self._settings, self.report, stop=self._stop)
            yield from followed(run, self._inputs, self._on_fault, self._stop)
            return
        sources = sources_of(self._inputs, self._on_fault)
        with ExitStack() as stack:
            settings = self._settings
            if settings.shift_to_now:
                sources = [spooled(source, stack) for source in sources]
            companions = companions_among(logs_of(sources, _ignore), settings.zone, stack)
            if settings.shift_to_now:
                rehearsal = Run(settings, Report(), companions).traces(logs_of(sources, _ignore))
                settings = replace(settings, shift_ns=shift_for(t.root.end_ns for t in rehearsal))
            run = Run(settings, self.report, companions)
            self.overview = run.overview
            yield from run.traces(logs_of(sources, self._on_fault))

    def _on_fault(self, name: str, cause: str) -> None:
        self.report.add(Notice("error", cause, name))


def shift_for(ends_ns: Iterable[int]) -> int:
    """The whole seconds that bring the latest end to just before now."""
    now = time.time_ns()
    return (now - max(ends_ns, default=now)) // SECOND * SECOND


def _ignore(name: str, cause: str) -> None:
    """An early pass leaves faults to the last one."""


def _log_or_raise(notice: Notice) -> None:
    import logging

    if notice.level == "error":
        raise InputError(str(notice))
    level = logging.INFO if notice.level == "note" else logging.WARNING
    logging.getLogger("klog2otel").log(level, "%s", notice)
