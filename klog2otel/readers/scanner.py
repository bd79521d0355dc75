"""Finds klog headers and `Trace[N]:` anywhere in a line, even a whole log on one line."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from klog2otel.common import times
from klog2otel.common.klog_format import KLOG_HEADER, TRACE_MARK
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.stretches import Stretch
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.assembler import Assembler
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.blocks.plain import plain_block
from klog2otel.readers.blocks.records import Block, Entry
from klog2otel.readers.blocks.repair import unquoted
from klog2otel.readers.clock import Clock
from klog2otel.records.origin import Origin
from klog2otel.report import Notice

_ITEMS_AT_ONCE = 200
_BEFORE_MARK = r'[ \xa0]?(?:"msg"=)?"?'  # a logr sink quotes the message
_OPENING = re.compile(
    r"(?:([IWEF])(\d{4} \d\d:\d\d:\d\d)\.(\d{6})[ \t\xa0]{1,16}(\d{1,10})"
    rf" ([^\s\]]{{1,200}}:\d{{1,6}})\](?:{_BEFORE_MARK}(?=Trace)|[ \xa0]?))?"
    r'(?:Trace(?:\[(\d{1,19})\]:[ \xa0]?|( )(?="[^\n]{0,300}\(started )))?',
    re.ASCII,
).match
_BOUNDARY = rf"\n|{KLOG_HEADER}(?:{_BEFORE_MARK}{TRACE_MARK})?|{TRACE_MARK}"
_BOUNDARIES = re.compile(_BOUNDARY)
_OLDEST_BOUNDARIES = re.compile(
    rf'{_BOUNDARY}|(?<= )(?:"[^"\n]{{1,300}}" )?\[{times.DURATION}\] \[{times.DURATION}\] '
)


class Scanner:
    """Turns the lines of one log, over all its rotated parts, into entries and blocks."""

    def __init__(self, clock: Clock, orphans: Orphans, notify: Callable[[Notice], None]) -> None:
        self._clock = clock
        self.assembler = Assembler(clock, orphans, notify)
        self.saw_log = False
        self._second: tuple[str, Origin] | None = None
        self._second_ns: int | None = None

    def begin_file(self, file: str, ordered: bool) -> None:
        self.assembler.begin_file(file, ordered)
        self.saw_log, self._second = False, None

    def scan(
        self, contents: Iterable[Stretch | Line | None]
    ) -> Iterator[list[Block | Entry] | None]:
        """None is a tick of a live log, in and out.

        Items come in lists, since a stage that runs many times in a row runs faster.
        """
        for content in contents:
            if content is None:
                self.assembler.tick()
                yield self.assembler.release()
                yield None
                continue
            items = (
                self._scan_line(content)
                if isinstance(content, Line)
                else self._scan_stretch(content)
            )
            while some := list(islice(items, _ITEMS_AT_ONCE)):
                yield some

    def _scan_stretch(self, stretch: Stretch) -> Iterator[Block | Entry]:
        assembler, clock = self.assembler, self._clock
        index, count, origin = 0, len(stretch.texts), stretch.origin
        while index < count:
            block = origin and plain_block(stretch, index, origin, clock, assembler.file)
            if block and assembler.has_no_part_of(block):
                self.saw_log, length = True, len(block.lines)
                index += length
                assembler.position += length
                if assembler.waiting:
                    assembler.waiting.append(block)
                    yield from assembler.release()
                else:
                    yield block
                continue
            if line := stretch.line(index):
                yield from self._scan_line(line)
            index, origin = index + 1, stretch.origin

    def _scan_line(self, line: Line) -> Iterator[Block | Entry]:
        assembler, text = self.assembler, line.text
        if assembler.unfinished and line.prefix and grammar.ENDING.search(line.prefix):
            assembler.continue_line(line.prefix, line.origin, glued=False)
        opening = _OPENING(text)
        assert opening  # all of it is optional
        rest = text[opening.end() :]
        if "\n" in rest or ".go:" in rest or "Trace" in rest or "\\" in rest:
            for piece, glued in _pieces(unquoted(text) if '\\"' in rest else text):
                self._take_piece(piece, line, glued)
                yield from assembler.release()
            return
        assembler.position += 1
        if opening[6]:
            self.saw_log = True
            assembler.add(opening[6], rest, text, line, _klog_of(opening))
        else:
            self._take_unnumbered(opening, rest, line, glued=False)
        yield from assembler.release()

    def _take_piece(self, piece: str, line: Line, glued: bool) -> None:
        assembler = self.assembler
        assembler.position += 1
        opening = _OPENING(piece)
        assert opening
        rest, number = piece[opening.end() :], opening[6]
        begins_block = bool(opening[7] or (number and rest.startswith('"')))
        in_a_field = glued and not begins_block and not (number and number in assembler.open)
        if (
            in_a_field
            and assembler.unfinished
            and assembler.continue_line(piece, line.origin, True)
        ):
            return
        if number:
            self.saw_log = True
            assembler.add(number, rest, piece, line, _klog_of(opening))
        else:
            self._take_unnumbered(opening, rest, line, glued)

    def _take_unnumbered(self, opening: re.Match[str], rest: str, line: Line, glued: bool) -> None:
        assembler = self.assembler
        severity, second, micro, pid, caller, _, oldest = opening.groups()
        if oldest or (None in assembler.open and not severity and grammar.TIMED.match(rest)):
            self.saw_log = True
            assembler.add(None, rest, opening.string, line, _klog_of(opening))
            return
        if severity:
            self.saw_log = True
            assembler.end_line(line.origin)
            time = self._klog_time(second, line)
            time = time and time + int(micro) * 1000
        elif assembler.unfinished and assembler.continue_line(rest, line.origin, glued):
            return
        else:
            severity, caller = line.severity or "I", line.caller or ""
            self.saw_log = self.saw_log or ".go" in caller
            time = times.instant_ns(line.stamp)
            if line.severity and line.stamp:
                self._clock.saw_neighbour(line.stamp)
        if "Trace[" in rest:
            assembler.skip("this line holds `Trace[` but is no part of a block", line.number)
        if rest:
            file = assembler.file
            entry = Entry(time, severity, caller, rest, line.origin, pid, file, line.number)
            assembler.waiting.append(entry)

    def _klog_time(self, second: str, line: Line) -> int | None:
        if (second, line.origin) != self._second:
            self._second = second, line.origin
            local = self._clock.local_of_klog(second, line.stamp)
            self._second_ns = local and local - self._clock.offset_at(local, line.stamp)
        return self._second_ns


def _klog_of(opening: re.Match[str]) -> tuple[str, ...] | None:
    return opening.groups() if opening[1] else None


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Each entry or block line in `text`, and whether it shares a line with the one before."""
    oldest = 'Trace "' in text and "Trace[" not in text
    start, glued = 0, False
    for boundary in (_OLDEST_BOUNDARIES if oldest else _BOUNDARIES).finditer(text):
        if boundary[0] == "\n":
            yield text[start : boundary.start()], glued
            start, glued = boundary.end(), False
        elif boundary.start() > start:
            yield text[start : boundary.start()], glued
            start, glued = boundary.start(), True
    if start < len(text):
        yield text[start:], glued
