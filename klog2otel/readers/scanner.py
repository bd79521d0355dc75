"""Finds klog headers and `Trace[N]:` anywhere in a line, even a whole log on one line."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from klog2otel.common import times
from klog2otel.common.klog_format import (
    CALLER,
    DAY_AND_TIME,
    KLOG_HEADER,
    MICROSECONDS,
    PADDING,
    PID,
    SEVERITY,
    TRACE_MARK,
    TRACE_NUMBER,
)
from klog2otel.common.times import Stamp
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.bulk import BulkLines
from klog2otel.envelopes.line import Line
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.assembler import Assembler
from klog2otel.readers.blocks.draft import Block, KlogHeader
from klog2otel.readers.blocks.grammar import unquoted
from klog2otel.readers.blocks.orphans import Orphans
from klog2otel.readers.blocks.plain import plain_block
from klog2otel.readers.clock import Clock
from klog2otel.readers.entries import Entry
from klog2otel.records.provenance import LogName, Origin
from klog2otel.report import Notice

_LINE_WEIGHT = 12  # a line counts once more for each 2 ** 12 characters, which bounds what waits
_AUDIT_EVENT_WEIGHT = 4
_BEFORE_MARK = r'[ \xa0]?(?:"msg"=)?"?'  # a logr sink quotes the message
_HEADER = rf"({SEVERITY})({DAY_AND_TIME})\.({MICROSECONDS}){PADDING}({PID}) ({CALLER})\]"
_PLAIN_HEADER = re.compile(f"{_HEADER} ", re.ASCII).match
_KLOG_HEADER = re.compile(KLOG_HEADER).search
_OPENING = re.compile(
    rf"(?:{_HEADER}(?:{_BEFORE_MARK}(?=Trace)|[ \xa0]?))?"
    rf'(?:Trace(?:\[({TRACE_NUMBER})\]:[ \xa0]?|( )(?="[^\n]{{0,300}}\(started )))?',
    re.ASCII,
).match
_BOUNDARY = rf"\n|{KLOG_HEADER}(?:{_BEFORE_MARK}{TRACE_MARK})?|{TRACE_MARK}"
_BOUNDARIES = re.compile(_BOUNDARY)
_OLDEST_BOUNDARIES = re.compile(
    rf'{_BOUNDARY}|(?<= )(?:"[^"\n]{{1,300}}" )?\[{times.DURATION}\] \[{times.DURATION}\] '
)


class Scanner:
    """Turns the lines of one log, over all its rotated parts, into entries and blocks."""

    def __init__(
        self, log: LogName, clock: Clock, orphans: Orphans, notify: Callable[[Notice], None]
    ) -> None:
        self._clock = clock
        self.assembler = Assembler(log, clock, orphans, notify)
        self.saw_log = self.saw_trace_line = False
        self._second: tuple[str, Origin] | None = None
        self._second_ns: int | None = None

    def begin_file(self, file: str, ordered: bool) -> None:
        self.assembler.begin_file(file, ordered)
        self.saw_log = self.saw_trace_line = False
        self._second = None

    def scan_bulk(self, bulk: BulkLines) -> Iterator[Block | Entry]:
        assembler, texts = self.assembler, bulk.texts
        index, origin, count = 0, bulk.origin, len(texts)
        while index < count:
            item: Block | Entry | None
            if origin is None or assembler.unfinished:
                item = None
            elif "Trace" in texts[index]:
                item = self._plain_block(bulk, index, origin)
            else:
                item = (
                    None if bulk.context.may_hold_bodies else self._plain_entry(bulk, index, origin)
                )
            if item is None:
                if line := bulk.line(index):
                    yield from self.scan_line(line)
                index, origin = index + 1, bulk.origin
                continue
            line_count = len(item.lines) if isinstance(item, Block) else 1
            index, self.saw_log = index + line_count, True
            if assembler.waiting:
                assembler.position += line_count  # the short cuts take no long line
                assembler.waiting.append(item)
                yield from assembler.release()
            else:
                yield item

    def _plain_block(self, bulk: BulkLines, index: int, origin: Origin) -> Block | None:
        block = plain_block(bulk, index, origin, self._clock, self.assembler.file)
        if block is None or not self.assembler.has_no_part_of(block):
            return None
        self.saw_trace_line = True
        return block

    def _plain_entry(self, bulk: BulkLines, index: int, origin: Origin) -> Entry | None:
        """The short cut for a line that is one klog entry, and holds nothing else."""
        text = bulk.texts[index]
        header = _PLAIN_HEADER(text)
        if not header or len(text) >> _LINE_WEIGHT:
            return None
        message = text[header.end() :]
        if not _is_plain(message):
            return None
        severity, second, micro, pid, caller = header.groups()
        stamp = bulk.stamps[index] if bulk.stamps else None
        is_known = (second, origin) == self._second
        time = self._second_ns if is_known else self._klog_time(second, origin, stamp or None)
        time = time and time + int(micro) * 1000
        file, number = self.assembler.file, bulk.number + index
        return Entry(time, severity, caller, message, origin, pid, file, number, None, True)

    def scan_line(self, line: Line) -> Iterator[Block | Entry]:
        assembler, text = self.assembler, line.text
        if line.is_audit_event:
            place = assembler.file, line.number
            assembler.position += _AUDIT_EVENT_WEIGHT
            assembler.waiting.append(
                Entry(None, "I", "", "", line.origin, None, *place, line.fields)
            )
            yield from assembler.release()
            return
        if assembler.unfinished and line.prefix and grammar.ENDING.search(line.prefix):
            assembler.continue_line(line.prefix, line.origin, glued=False)
        opening = _OPENING(text)
        assert opening  # all of it is optional
        rest = text[opening.end() :]
        is_escaped_block = opening[6] and "\\" in rest
        if "\n" in rest or "Trace" in rest or is_escaped_block or _may_hold_header(rest):
            for index, (piece, glued) in enumerate(
                _pieces(unquoted(text) if '\\"' in rest else text)
            ):
                self._take_piece(piece, line, glued, first=not index)
                yield from assembler.release()
            return
        assembler.position += _weight(text)
        if opening[6]:
            self.saw_log = self.saw_trace_line = True
            assembler.add(opening[6], rest, text, line, _klog_of(opening))
        else:
            self._take_unnumbered(opening, rest, line, glued=False, first=True)
        yield from assembler.release()

    def _take_piece(self, piece: str, line: Line, glued: bool, first: bool) -> None:
        assembler = self.assembler
        assembler.position += _weight(piece)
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
            self.saw_log = self.saw_trace_line = True
            assembler.add(number, rest, piece, line, _klog_of(opening))
        else:
            self._take_unnumbered(opening, rest, line, glued, first)

    def _take_unnumbered(
        self, opening: re.Match[str], rest: str, line: Line, glued: bool, first: bool
    ) -> None:
        assembler = self.assembler
        severity, second, micro, pid, caller, _, oldest = opening.groups()
        if oldest or (None in assembler.open and not severity and grammar.TIMED.match(rest)):
            self.saw_log = self.saw_trace_line = True
            assembler.add(None, rest, opening.string, line, _klog_of(opening))
            return
        if severity:
            self.saw_log = True
            assembler.end_line(line.origin)
            time = self._klog_time(second, line.origin, line.stamp)
            time = time and time + int(micro) * 1000
            fields, has_header = None, True
        elif assembler.unfinished and assembler.continue_line(rest, line.origin, glued):
            return
        else:
            severity, caller = line.severity or "I", line.caller or ""
            self.saw_log = self.saw_log or ".go" in caller
            time = self._clock.instant_of(line)
            fields, has_header = line.fields if first else None, first and bool(line.severity)
        if "Trace[" in rest:
            assembler.skip("this line holds `Trace[` but is no part of a block", line.number)
        if rest:
            place = assembler.file, line.number
            rest = rest.replace("\xa0", " ")  # JSON may have kept a no-break space as an escape
            entry = Entry(
                time, severity, caller, rest, line.origin, pid, *place, fields, has_header
            )
            assembler.waiting.append(entry)

    def _klog_time(self, second: str, origin: Origin, stamp: Stamp | None) -> int | None:
        if (second, origin) != self._second:
            self._second = second, origin
            local = self._clock.local_of_klog(second, stamp)
            self._second_ns = local and local - self._clock.offset_at(local, stamp)
        return self._second_ns


@lru_cache(maxsize=1024)  # a sick log repeats itself
def _is_plain(message: str) -> bool:
    if not message or "\xa0" in message or ('":' in message and shows_event(message)):
        return False
    return not _may_hold_header(message)


def _may_hold_header(text: str) -> bool:
    return "]" in text and (".go:" in text or "\\" in text) and bool(_KLOG_HEADER(text))


def _weight(text: str) -> int:
    return 1 + (len(text) >> _LINE_WEIGHT)


def _klog_of(opening: re.Match[str]) -> KlogHeader | None:
    return KlogHeader(*opening.group(2, 3, 4, 5)) if opening[1] else None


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
