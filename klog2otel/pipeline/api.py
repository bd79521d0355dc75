"""`read`: logs in, traces out."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Unpack

from klog2otel.common.arguments import Arguments
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.errors import InputError, OptionError
from klog2otel.model import Trace
from klog2otel.options import Options, Query, Settings, settle
from klog2otel.pipeline.coverage import Coverage
from klog2otel.pipeline.inputs import Inputs, fetched, listed, sources_of
from klog2otel.pipeline.presenter import Presenter
from klog2otel.pipeline.run import conclusions_of
from klog2otel.pipeline.selection import selected, with_dates, with_trace
from klog2otel.pipeline.shifts import ChooseShift, shift_for_export, shift_to_now
from klog2otel.records.kinds import LOT_BYTES, Conclusion, Traced, in_lots
from klog2otel.report import Notice, Report, log_notice
from klog2otel.sources.source import Source
from klog2otel.sources.spool import rereadable


def read(
    source: Inputs,
    *,
    follow: bool = False,
    stop: threading.Event | None = None,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> Iterator[Trace]:
    """Yield the traces in one or more logs, lazily.

    `source` is a path, folder, glob, URL, open file or `"-"`, or a list of them. With `follow`,
    files are tailed and pipes deliver as they go, until `stop` is set.

    With a `report`, every problem is recorded there and reading goes on. Without one, warnings
    go to the `klog2otel` logger and an unreadable file raises InputError.

    `jobs` processes read the logs. With None, all cores do if the input is large enough to gain.
    """
    stop = (stop or threading.Event()) if follow else None
    settings = settle(options, jobs, keeps_text=True)
    return Reading(source, settings, report, stop, shift_for_export).traces()


class Reading:
    """Take its conclusions or its traces, once. `presenter` is final when the first has come."""

    def __init__(
        self,
        source: Inputs,
        settings: Settings,
        report: Report | None,
        stop: threading.Event | None = None,
        choose_shift: ChooseShift = shift_to_now,
    ) -> None:
        if stop and settings.shift_to_now:
            raise OptionError(
                "--shift-to-now needs the end of the log, which --follow never reaches"
            )
        if stop:
            settings.require_dates("a log that is followed has no last day")
        self._inputs, self._stop = listed(source), stop
        self._choose_shift = choose_shift
        self._kept: list[Source] | None = None
        self.report = report or Report(on_notice=_log_or_raise)
        paths = (os.fspath(i) for i in self._inputs if isinstance(i, str | os.PathLike))
        self.presenter = Presenter(replace(settings, arguments=Arguments.of(paths)), Servers())

    def traces(self, with_servers: bool = True) -> Generator[Trace, None, None]:
        with closing(self.conclusions()) as conclusions:
            for lot in in_lots(with_trace(conclusions), 1 if self._stop else LOT_BYTES):
                render = self.presenter.trace if with_servers else self.presenter.rendered
                yield from list(map(render, lot))

    def conclusions(self) -> Generator[Conclusion, None, None]:
        with ExitStack() as stack:
            found = self._followed(self._stop) if self._stop else self._read(stack)
            stack.enter_context(closing(found))
            yield from selected(found, self.presenter.settings, self.report)

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Meanwhile the inputs can be read `again`, even a pipe."""
        with ExitStack() as stack:
            self._kept = self._sources(stack)
            yield

    def again(self, query: Query) -> Iterator[Conclusion]:
        """What the readers give for the query, without traces and without notices."""
        since_ns, until_ns = query.lines_between or (None, None)
        settings = replace(self.presenter.settings, query=query, kinds=frozenset())
        settings = replace(settings, since_ns=since_ns, until_ns=until_ns)
        return _without_notices(self._kept or [], settings)

    def _sources(self, stack: ExitStack) -> list[Source]:
        if self._kept is not None:
            return self._kept
        files, live = fetched(self._inputs, self.presenter.settings, self._on_fault, stack)
        return [rereadable(source, stack) for source in sources_of(files, self._on_fault) + live]

    def _read(self, stack: ExitStack) -> Generator[Conclusion, None, None]:
        settings, servers = self.presenter.settings, self.presenter.servers
        sources = self._sources(stack)
        if settings.lacks_date:
            settings = with_dates(settings, _coverage_of(sources, settings))
        if settings.shift_to_now:
            traced = with_trace(_without_notices(sources, settings))
            if end_ns := max((record.end_ns for record in traced), default=0):
                settings = replace(settings, shift_ns=self._choose_shift(end_ns, self.report))
        if settings is not self.presenter.settings:
            self.presenter = Presenter(settings, servers)
        return conclusions_of(sources, settings, self.report, servers)

    def _followed(self, stop: threading.Event) -> Generator[Conclusion, None, None]:
        from klog2otel.pipeline.following import LiveRun

        run = LiveRun(self.presenter.settings, self.report, stop)
        return run.conclusions(self._inputs, self._on_fault)

    def _on_fault(self, name: str, cause: str) -> None:
        self.report.add(Notice("error", cause, name))


def _without_notices(sources: list[Source], settings: Settings) -> Iterator[Conclusion]:
    return selected(conclusions_of(sources, settings, Report(), Servers()), settings, Report())


def _coverage_of(sources: list[Source], settings: Settings) -> Coverage:
    coverage, quickest = Coverage(), replace(settings, kinds=frozenset())
    for record in conclusions_of(sources, quickest, Report(), Servers()):
        coverage.add(record)
        if isinstance(record, Traced):
            coverage.period.cover(record.start_ns, record.end_ns)
    return coverage


def _log_or_raise(notice: Notice) -> None:
    if notice.level == "error":
        raise InputError(str(notice))
    log_notice(notice)
