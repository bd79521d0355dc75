"""A log's files become records, or are passed over if they hold no log."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial

from klog2otel.common.background import TICK, TICK_SECONDS, Tick
from klog2otel.common.times import fixed_zone
from klog2otel.envelopes.origins import origin_of_path
from klog2otel.envelopes.unwrap import Shape
from klog2otel.errors import InputError
from klog2otel.options import Settings
from klog2otel.pipeline.advice import WHICH_LOGS
from klog2otel.pipeline.clusters import cluster_of
from klog2otel.pipeline.opening import Opening, opened
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.clock import Clock, assumptions
from klog2otel.readers.log_reader import LogReader
from klog2otel.readers.lookahead import clock_for, first_block_date
from klog2otel.records.clocks import ClockRead, Correction
from klog2otel.records.kinds import Record
from klog2otel.records.provenance import FileRead, Origin
from klog2otel.report import Notice, Report
from klog2otel.sources.content import chunks_of
from klog2otel.sources.rotation import log_name
from klog2otel.sources.source import Source
from klog2otel.sources.tailing import with_ticks

_NO_LOG = "no Trace block, klog line, audit event or etcd line is in it"


class Logs:
    """Reads logs one after the other. Notices travel among the records."""

    def __init__(
        self,
        settings: Settings,
        progress: Report,
        known: Mapping[str, Correction] | None = None,
        growing: Collection[str] = (),
        stop: threading.Event | None = None,
    ) -> None:
        """`known` is by log, from an earlier reading. `growing` names files whose cut end is not
        final. With `stop` the sources are live. Of `progress`, only `bytes_read` is changed."""
        self._settings, self._progress = settings, progress
        self._known, self._growing, self._stop = known or {}, growing, stop
        self._ready: list[Record] = []
        self._orphans = Orphans(self._ready.append)
        self._unordered: set[str] = set()  # files of the log that is being read
        self._said: set[str] = set()
        self._ends_mid_line = False
        self._reader: LogReader | None = None
        self.clocks: dict[str, ClockRead] = {}  # of the logs that have ended
        self.headerless_numbers: list[str] = []  # at the end: blocks that were seen only in part

    def _on_fault(self, name: str, cause: str) -> None:
        self._ready.append(Notice("error", cause, name))

    def records(
        self,
        logs: Iterable[Iterable[Source]],
        wait: Callable[[], float] = lambda: TICK_SECONDS,
    ) -> Generator[list[Record] | Tick, None, None]:
        """A live source gives a tick each time that it has had its turn of `wait` seconds."""
        for pause in self._read_logs(logs, wait):
            if self._ready:
                yield self._take_ready()
            if pause is TICK:
                yield TICK
        self._close()
        self.headerless_numbers = list(filter(None, self._orphans.by_number))
        self._orphans.give_up_all()
        yield self._take_ready()

    def _take_ready(self) -> list[Record]:
        ready = self._ready.copy()
        self._ready.clear()
        return ready

    def _read_logs(
        self, logs: Iterable[Iterable[Source]], wait: Callable[[], float]
    ) -> Iterator[Tick | None]:
        for parts in logs:
            is_first_part = True
            for source in parts:
                chunks: Generator[bytes | Tick, None, None]
                if self._stop:
                    chunks = with_ticks(chunks_of(source, eager=True), self._stop, wait)
                else:
                    chunks = chunks_of(source)
                with closing(chunks):
                    opening = yield from opened(chunks)
                    if self._is_readable(source, opening):
                        shape = self._shape_of(source, opening)
                        reader = self._reader_for(source, opening, shape, is_first_part)
                        is_first_part = False
                        yield from self._read(reader, source, opening, shape)
                yield None

    def _is_readable(self, source: Source, opening: Opening) -> bool:
        if opening.head and not opening.is_binary:
            if self._stop or opening.may_hold_log(source):
                return True
            self._pass_over(source, f"{_NO_LOG}. {WHICH_LOGS}")
        elif opening.fault and not opening.head:
            self._on_fault(source.name, str(opening.fault))
        elif opening.head:
            self._pass_over(source, "it is a binary file, not a log")
        elif source.rereadable:
            self._pass_over(source, "the file is empty")
        return False

    def _shape_of(self, source: Source, opening: Opening) -> Shape:
        known = self._known.get(log_name(source.name), Correction())
        is_live, needs_sorting = self._stop is not None, source.name in known.unordered_files
        named = Origin(cluster=cluster_of(source.name, source.bundle, self._settings))
        return Shape(opening.head, origin_of_path(source.name, named), is_live, needs_sorting)

    def _reader_for(
        self, source: Source, opening: Opening, shape: Shape, is_first_part: bool
    ) -> LogReader:
        if self._reader and (not is_first_part or self._reader.continues_in(shape)):
            if date := first_block_date(opening.head):  # parts may lie years apart
                self._reader.clock.saw_date(date.local_ns)
            return self._reader
        self._close()
        log, settings = log_name(source.name), self._settings
        known = self._known.get(log, Correction())
        clock = clock_for(opening.head, settings.zone, settings.year, known)
        if clock.year_assumed and not self._stop and opening.shows_klog:
            if date := next(filter(None, map(first_block_date, opening.ahead())), None):
                clock.saw_date(date.local_ns)  # which spares a quiet log its second reading
        emit = self._ready.append
        self._reader = LogReader((log, source.bundle), clock, self._orphans, emit, settings)
        return self._reader

    def _read(
        self, reader: LogReader, source: Source, opening: Opening, shape: Shape
    ) -> Iterator[Tick | None]:
        faults: list[InputError] = []

        def chunks() -> Iterator[bytes | Tick]:
            try:
                for chunk in opening.chunks():
                    if chunk is not TICK:
                        self._progress.bytes_read += len(chunk)
                        self._ends_mid_line = not chunk.endswith(b"\n")
                    yield chunk
            except InputError as error:  # what came before it is still read
                faults.append(error)

        try:
            note = partial(self._say, file=source.name)
            with closing(reader.read(source.name, shape, chunks(), note)) as pauses:
                for pause in pauses:
                    if pause is TICK:  # a live log may never end
                        self._say_assumptions(reader.clock)
                    yield pause
        except InputError as error:
            faults.append(error)
        if shape.needs_sorting:
            self._unordered.add(source.name)
        if faults:
            self._on_fault(source.name, f"cannot be read to its end: {faults[0]}")
        elif reader.saw_log or (
            not shape.only_quotes and (opening.shows_klog or opening.shows_companion)
        ):
            self._ready.append(FileRead(source.name, True, reader.prints_blocks))
        elif cause := shape.why_no_log():
            self._pass_over(source, f"{_NO_LOG}; {cause}")
        else:
            self._pass_over(source, f"{_NO_LOG}. {WHICH_LOGS}")

    def _pass_over(self, source: Source, reason: str) -> None:
        if source.named:
            self._on_fault(source.name, reason)
        else:
            self._ready.append(FileRead(source.name, is_log=False))

    def _close(self) -> None:
        if reader := self._reader:
            reader.finish(self._growing.__contains__, self._ends_mid_line)
            self._say_assumptions(reader.clock)
            clock = reader.clock.read_so_far()
            if clock.correction and self._stop:
                self._say("earlier lines got an assumed year or zone; set --year or --timezone")
            if self._unordered:
                known = clock.correction or Correction()
                known = known._replace(unordered_files=frozenset(self._unordered))
                clock, self._unordered = clock._replace(correction=known), set()
            self.clocks[reader.log[0]] = clock
        self._reader = None

    def _say_assumptions(self, clock: Clock) -> None:
        if self._stop:  # else other logs may yet confirm these
            for note in assumptions(clock.zone_assumed, clock.assumed_year):
                self._say(note)
        if clock.overruled_by is not None:
            self._say(
                f"a log's own time stamps show that it is in {fixed_zone(clock.overruled_by)}, so"
                " for that log --timezone only sets the zone that is shown"
            )
        if clock.began_in_repeated_hour:
            self._say(
                "the log begins in the hour that daylight saving repeats, and its first pass is"
                " assumed; for the second, give --timezone as an offset"
            )

    def _say(self, note: str, file: str | None = None) -> None:
        """A note is given once, for the first file that calls for it."""
        if note not in self._said:
            self._said.add(note)
            self._ready.append(Notice("note", note, file))
