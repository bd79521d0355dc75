"""One log, over all its rotated parts: lines in, diagnosed traces out."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import count

from klog2otel.diagnosis import failures, milestones
from klog2otel.diagnosis.process import Brief
from klog2otel.diagnosis.processes import Processes
from klog2otel.envelopes.passages import Sieve
from klog2otel.envelopes.unwrap import Shape
from klog2otel.model import Trace
from klog2otel.pipeline.selection import Selection
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.blocks.records import Block, Entry
from klog2otel.readers.clock import Clock
from klog2otel.readers.scanner import Scanner
from klog2otel.render.build import spans_of
from klog2otel.report import Notice, Report

_MARKERS = (b"Trace", *failures.MARKERS, *milestones.MARKERS)
_LATER_LINE = re.compile(r'Trace\[(\d+)\]: (?!")')
_SKIP_IN_SUMMER_TIME = 32 << 10  # the hour that repeats shows only as a clock stepping back
_serial_numbers = count(1)


class Log:
    def __init__(
        self, clock: Clock, orphans: Orphans, brief: Brief, selection: Selection, report: Report
    ) -> None:
        self.clock = clock
        self.first_ns: int | None = None
        self.last_ns = 0
        self._serial = next(_serial_numbers)
        self._selection, self._report = selection, report
        self._scanner = Scanner(clock, orphans, report.add)
        self._processes = Processes(brief)
        self.saw_log = False

    def continues_in(self, shape: Shape) -> bool:
        """Whether a file begins with the rest of a block that this log left open."""
        drafts = self._scanner.assembler.open
        found = (_LATER_LINE.search(line.text) for line in shape.sample[:50])
        return any(d.duration_ns is None for m in found if m for d in drafts.get(m[1], ()))

    def read(self, name: str, shape: Shape, chunks: Iterable[bytes]) -> Iterator[Trace | None]:
        """None is a tick of a live source."""
        scanner, processes, ready = self._scanner, self._processes, self._selection.ready
        scanner.begin_file(name, shape.ordered)
        skip = _SKIP_IN_SUMMER_TIME if self.clock.has_daylight_saving else 1 << 30
        sieve = Sieve(_MARKERS, lambda: bool(scanner.assembler.open or processes.attention), skip)

        def warn(line: int, message: str) -> None:
            self._report.add(Notice("warning", message, name, line))

        try:
            for items in scanner.scan(shape.contents(chunks, sieve, warn)):
                if items is None:
                    processes.tick()
                else:
                    self._take(items)
                while ready:
                    yield ready.popleft()
                if items is None:
                    yield None
        finally:
            self.saw_log = scanner.saw_log

    def finish(self, growing: Collection[str]) -> None:
        """In a file that is still growing, a cut last block or startup is withheld."""
        assembler = self._scanner.assembler
        items = assembler.release(everything=True)
        may_go_on = assembler.file in growing
        # What follows a cut block without a header of its own is the block's half-written line.
        last = next((i for i in reversed(items) if isinstance(i, Block) or i.caller), None)
        if may_go_on and isinstance(last, Block) and last.damage:
            items.remove(last)
            self._selection.withheld += 1
        self._take(items)
        self._selection.withholding_startups = may_go_on
        self._processes.finish()
        self._selection.withholding_startups = False

    def _take(self, items: list[Block | Entry]) -> None:
        identify, notify, processes = self._selection.identify, self._report.add, self._processes
        identities = [identify(i, self._serial) if type(i) is Block else None for i in items]
        built = [
            spans_of(item, identity[0], notify) if identity and type(item) is Block else []
            for item, identity in zip(items, identities, strict=True)
        ]
        for item, identity, spans in zip(items, identities, built, strict=True):
            if isinstance(item, Entry):
                if item.time_ns and item.caller:
                    self.first_ns = self.first_ns or item.time_ns
                    self.last_ns = item.time_ns
                processes.add_entry(item)
            elif identity:
                process = processes.of(item.origin, item.pid)
                trace = Trace(identity[0], spans, process.resource_for(item), item.lines)
                process.add_block(trace, seen_elsewhere=identity[1])
