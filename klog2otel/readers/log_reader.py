"""One log, over all its rotated parts: lines in, records out."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator

from klog2otel.common.background import TICK, Tick
from klog2otel.common.scratch import lots_of
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.envelopes.context import Note
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.unwrap import Shape
from klog2otel.options import Settings
from klog2otel.readers.audit.reader import AuditReader
from klog2otel.readers.blocks.assembler import Assembler
from klog2otel.readers.blocks.draft import Block
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.blocks.subjects import operation_of
from klog2otel.readers.clock import Clock
from klog2otel.readers.entries import Entry
from klog2otel.readers.entry_reader import EntryReader
from klog2otel.readers.prefilter import Prefilter
from klog2otel.readers.queried import QueryReader
from klog2otel.readers.scanner import Scanner
from klog2otel.readers.writers import Writers
from klog2otel.records.kinds import Record
from klog2otel.records.provenance import LogName, LogRead
from klog2otel.report import Notice

ALWAYS_READ_BYTES = 256 << 10  # for a smaller log, preparing the prefilter would not pay

_LATER_LINE = re.compile(r'Trace\[(\d+)\]: (?!")')
_FIRST_BYTES, _MOST_BYTES = 512, 128 << 10  # decoded at once
_ITEMS_AT_ONCE = 200  # a stage that runs many times in a row runs faster


class LogReader:
    """Records go to `emit`. The generators pause whenever some are ready, or a tick has come."""

    def __init__(
        self,
        log: LogName,
        clock: Clock,
        orphans: Orphans,
        emit: Callable[[Record], None],
        settings: Settings,
    ) -> None:
        self.log, self.clock, self._emit = log, clock, emit
        self._keeps_text, query = settings.keeps_text, settings.query
        self._assembler = Assembler(log, clock, orphans, emit)
        self._scanner = Scanner(self._assembler, clock)
        self._writers = Writers(log)
        self._entries = EntryReader(self._writers, emit, settings.asked_range)
        self._audit = AuditReader(log, emit, query)
        self._queried = QueryReader(query, self._writers, emit) if query else None
        self._wants_every_line = bool(query and query.lines_between)
        self._prefilter = Prefilter(clock, wants_every_request=query is not None)
        self._bytes_read, self._bytes_at_once = 0, _FIRST_BYTES

    @property
    def saw_log(self) -> bool:
        return self._scanner.saw_log or self._entries.found_evidence or self._audit.saw_event

    @property
    def prints_blocks(self) -> bool:
        """Whether its verbosity is known to be high enough for them."""
        return self._scanner.saw_trace_line or self._entries.saw_verbose_flag

    def continues_in(self, shape: Shape) -> bool:
        """Whether a file begins with the rest of a block that this log left open."""
        drafts = self._assembler.open
        found = (_LATER_LINE.search(line.text) for line in shape.sample[:50])
        return any(d.duration_ns is None for m in found if m for d in drafts.get(m[1], ()))

    def read(
        self, file: str, shape: Shape, chunks: Iterable[bytes | Tick], note: Note
    ) -> Generator[Tick | None, None, None]:
        self._end_file()
        self._assembler.file, self._assembler.from_store = file, not shape.ordered
        self._scanner = Scanner(self._assembler, self.clock)
        self.clock.trusts_stamps = not shape.is_export
        self._entries.found_evidence = self._audit.saw_event = False
        self._entries.saw_verbose_flag = False

        def warn(line: int, message: str) -> None:
            self._emit(Notice("warning", message, file, line))

        for content in shape.contents(chunks, warn, note):
            if content is TICK:
                self._assembler.tick()
                self._take(self._assembler.release())
                self._entries.tick()
                yield TICK
            elif isinstance(content, Line):
                yield from self._take_all(self._scanner.scan_line(content))
            elif self._audit.read_in_bulk(content, file):
                yield None
            else:
                yield from self._read_unread(content)
        self._entries.close_entry()  # the last line may be all that shows this to be a log

    def finish(self, growing: Callable[[str], bool], ends_mid_line: bool) -> None:
        """In a file that is still growing, a cut last block is withheld."""
        assembler, clock = self._assembler, self.clock
        items = assembler.release(everything=True)
        may_go_on = growing(assembler.file)
        # What follows a cut block without a header of its own is the block's half-written line.
        last = next((i for i in reversed(items) if isinstance(i, Block) or i.caller), None)
        is_cut = may_go_on and isinstance(last, Block) and bool(last.damage)
        if last and is_cut:
            items.remove(last)
        self._take(items)
        self._end_file()
        self._entries.finish()
        self._audit.finish()
        assumed = clock.zone_assumed, clock.assumed_year
        self._emit(LogRead(self.log[0], clock.own_zone, *assumed, may_go_on, is_cut, ends_mid_line))

    def _end_file(self) -> None:
        self._entries.end_file()
        self._audit.end_file()
        if self._queried:
            self._queried.end_file()

    def _read_unread(self, unread: UnreadLines) -> Iterator[None]:
        data = unread.data
        while unread.position < len(data):
            if self._bytes_read > ALWAYS_READ_BYTES and self._may_skip(unread):
                start, wanted_end = self._prefilter.next_wanted(unread)
                if start > unread.position:
                    # The line after the marked one is read too, to show where that entry ends.
                    next_line = data.find(b"\n", wanted_end - 1) + 1 or wanted_end
                    self._bytes_at_once = min(next_line - start, _MOST_BYTES)
                    unread.skip_until(start)
            end = _end_of_block_at(data, unread.position + self._bytes_at_once)
            self._bytes_read += end - unread.position
            self._bytes_at_once = min(self._bytes_at_once * 2, _MOST_BYTES)
            yield from self._take_all(self._scanner.scan_bulk(unread.take_until(end)))

    def _may_skip(self, unread: UnreadLines) -> bool:
        if self._assembler.waiting or unread.origin is None or self._wants_every_line:
            return False
        return self._entries.may_skip

    def _take_all(self, items: Iterator[Block | Entry]) -> Iterator[None]:
        for some in lots_of(items, _ITEMS_AT_ONCE):
            self._take(some)
            yield None

    def _take(self, items: list[Block | Entry]) -> None:
        entries, emit = self._entries, self._emit
        for item in items:
            if isinstance(item, Block):
                entries.flush()
                operation = operation_of(item, self._writers, emit, self._keeps_text)
                entries.saw(operation.writer, operation.place, operation.end_ns)
                emit(operation)
                if self._queried:
                    self._queried.add_block(operation)
            elif not item.message:  # an audit event
                self._audit.read(item)
            else:
                entries.add(item)
                if self._queried:
                    self._queried.add(item)


def _end_of_block_at(data: bytes, position: int) -> int:
    """The end of the line at `position`, and of the few after it that continue its block."""
    end = data.find(b"\n", position) + 1 or len(data)
    for _ in range(50):
        following = data.find(b"\n", end) + 1 or len(data)
        line = data[end:following]
        if b"Trace[" not in line or b"total time" in line:
            break
        end = following
    return end
