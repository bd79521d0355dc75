"""One reading of any number of logs."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from klog2otel.common import times
from klog2otel.common.limits import MAX_HELD, YEAR_SEARCH_BYTES
from klog2otel.diagnosis.failures import FailureLine
from klog2otel.diagnosis.process import Brief
from klog2otel.envelopes.paths import origin_of_path
from klog2otel.envelopes.unwrap import Shape
from klog2otel.errors import InputError
from klog2otel.model import Trace
from klog2otel.options import Settings
from klog2otel.pipeline.log import Log
from klog2otel.pipeline.opening import Opening, may_hold_log, opened
from klog2otel.pipeline.overview import FailedWebhook, Overview
from klog2otel.pipeline.selection import Selection
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.clock import Clock
from klog2otel.readers.lookahead import clock_for, first_block_date, offset_by_audit_id
from klog2otel.render.build import file_name
from klog2otel.report import Notice, Report
from klog2otel.sources.content import CHUNK_BYTES, chunks_of
from klog2otel.sources.live import TICK_SECONDS, with_ticks
from klog2otel.sources.source import Source

if TYPE_CHECKING:
    from klog2otel.diagnosis.companions import Companions


class Run:
    def __init__(
        self,
        settings: Settings,
        report: Report,
        companions: "Companions | None" = None,
        stop: threading.Event | None = None,
        growing: Collection[str] = (),
    ) -> None:
        """With `stop` the sources are live: quiet time releases what is held."""
        self.overview = Overview(zone=settings.zone or Overview.zone)
        self.selection = Selection(settings, report, live=stop is not None)
        self._settings, self._report = settings, report
        self._companions, self._stop = companions, stop
        self._growing = growing  # names of files whose cut end is not final
        self._orphans = Orphans(report.add)
        self._said: set[str] = set()
        self._brief = Brief(
            self.selection.ids,
            settings.kinds,
            settings.resource,
            companions,
            self.selection.add,
            self._count_failed_webhook,
        )

    def traces(self, logs: Iterable[Iterable[Source]]) -> Generator[Trace, None, None]:
        yield from filter(None, self.ticking(logs))
        yield from self.finish()

    def ticking(
        self, logs: Iterable[Iterable[Source]], wait: Callable[[], float] = lambda: TICK_SECONDS
    ) -> Iterator[Trace | None]:
        """Traces, and None each time that a live source has had its turn of `wait` seconds."""
        log = None
        for parts in logs:
            first = True
            for source in parts:
                chunks = chunks_of(source, eager=self._stop is not None)
                if self._stop is None:
                    opening = opened(chunks)
                else:
                    opening = yield from _opened_live(with_ticks(chunks, self._stop, wait))
                if self._is_readable(source, opening):
                    shape = Shape(opening.head, origin_of_path(source.name))
                    if log is None or (first and not log.continues_in(shape)):
                        yield from self._close(log)
                        clock = self._clock_for(source, opening.head)
                        log = Log(clock, self._orphans, self._brief, self.selection, self._report)
                    elif date := first_block_date(opening.head):  # parts may lie years apart
                        log.clock.saw_date(date[0])
                    first = False
                    yield from self._read(log, source, opening, shape)
        yield from self._close(log)

    def finish(self) -> Iterator[Trace]:
        self._orphans.give_up_all()
        self.selection.finish()
        yield from self._ready()

    def _ready(self) -> Iterator[Trace]:
        while self.selection.ready:
            yield self.selection.ready.popleft()

    def _is_readable(self, source: Source, opening: Opening) -> bool:
        if opening.head and not opening.is_binary:
            if source.named or not source.rereadable or may_hold_log(opening, source):
                return True
            self._report.other_files += 1
        elif opening.fault and not opening.head:
            self._fail(source, str(opening.fault))
        elif opening.head:
            self._pass_over(source, "it is a binary file, not a log")
        elif source.rereadable:
            self._pass_over(source, "the file is empty")
        return False

    def _read(
        self, log: Log, source: Source, opening: Opening, shape: Shape
    ) -> Iterator[Trace | None]:
        faults: list[InputError] = []

        def chunks() -> Iterator[bytes]:
            try:
                for chunk in opening.chunks():
                    self._report.bytes_read += len(chunk)
                    yield chunk
            except InputError as error:  # what came before it is still read
                faults.append(error)

        try:
            for trace in log.read(source.name, shape, chunks()):
                if trace is None:  # a live log may never end
                    self._say_assumptions(log)
                yield trace
        except InputError as error:
            faults.append(error)
        if faults:
            self._fail(source, f"cannot be read to its end: {faults[0]}")
        elif log.saw_log or opening.shows_klog or opening.shows_companion:
            self._report.files += 1
        else:
            self._pass_over(source, "no Trace block, klog line, audit event or etcd line is in it")

    def _fail(self, source: Source, cause: str) -> None:
        self._report.add(Notice("error", cause, source.name))

    def _pass_over(self, source: Source, reason: str) -> None:
        if source.named:
            self._fail(source, reason)
        else:
            self._report.other_files += 1

    def _clock_for(self, source: Source, head: bytes) -> Clock:
        def read_on() -> Iterator[bytes]:
            with suppress(InputError):  # the reading itself reports it
                chunks = chunks_of(source) if source.rereadable else ()
                for _, chunk in zip(range(YEAR_SEARCH_BYTES // CHUNK_BYTES), chunks, strict=False):
                    yield chunk

        offset = (
            offset_by_audit_id(head, self._companions.received_ns) if self._companions else None
        )
        return clock_for(head, self._settings.zone, self._settings.year, offset, read_on)

    def _close(self, log: Log | None) -> Iterator[Trace]:
        if log is None:
            return
        log.finish(self._growing)
        clock, overview = log.clock, self.overview
        if log.first_ns and self.selection.in_range(log.first_ns, log.last_ns):
            shift = self._settings.shift_ns
            start = max(log.first_ns, self._settings.since_ns or 0)
            end = min(log.last_ns, self._settings.until_ns or log.last_ns)
            overview.cover(start + shift, end + shift)
        if clock.was_read:
            overview.zone = clock.zone
            overview.zone_assumed |= clock.zone_assumed
        self._say_assumptions(log)
        yield from self._ready()

    def _say_assumptions(self, log: Log) -> None:
        clock = log.clock
        if clock.zone_assumed:
            self._say("the log names no time zone, so UTC is assumed; set it with --timezone")
        if clock.year_assumed and clock.year_was_needed and log.first_ns:
            year = times.to_datetime(log.first_ns, clock.zone).year
            self._say(f"the log names no year, so {year} is assumed; set it with --year")
        if clock.year_was_wrong:
            self._say("lines before the first block got an assumed year; set it with --year")
        if clock.began_in_repeated_hour:
            self._say(
                "the log begins in the hour that daylight saving repeats, and its first pass is"
                " assumed; for the second, give --timezone as an offset"
            )

    def _say(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self._report.add(Notice("note", note))

    def _count_failed_webhook(self, line: FailureLine) -> None:
        failing, name = line.subject
        file, known = file_name(line.entry.file), self.overview.failed_webhooks
        if redactor := self.selection.redactor:
            name, file = redactor.name(name), redactor.file(file)
        if self.selection.in_range(line.time_ns, line.time_ns) and len(known) < MAX_HELD:
            failed = known.setdefault(
                (name, failing), FailedWebhook(name, failing, file, line.entry.line)
            )
            failed.add(line.time_ns + self._settings.shift_ns)


def _opened_live(chunks: Iterator[bytes]) -> Generator[None, None, Opening]:
    """A source that has said nothing yet must not hold up the others."""
    try:
        for chunk in chunks:
            if chunk:
                return opened(chunks, chunk)
            yield None
    except InputError as error:
        return Opening(b"", chunks, error)
    return Opening(b"", chunks, None)
