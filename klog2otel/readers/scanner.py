"""Finds klog headers and `Trace[N]:` anywhere in a line, even a whole log on one line."""

import re
from collections.abc import Iterable, Iterator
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
from klog2otel.readers.blocks.assembler import Assembler
from klog2otel.readers.blocks.draft import Block, KlogHeader
from klog2otel.readers.blocks.grammar import ENDING, TIMED, unquoted
from klog2otel.readers.blocks.plain import plain_block
from klog2otel.readers.clock import Clock
from klog2otel.readers.entries import Entry
from klog2otel.records.provenance import Origin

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
_IS_BODY = re.compile(r'"?Re(?:quest|sponse) Body(?:: |" body=")\{.*(?:\}|chars\])"?').fullmatch
_OLDEST_BOUNDARIES = re.compile(
    rf'{_BOUNDARY}|(?<= )(?:"[^"\n]{{1,300}}" )?\[{times.DURATION}\] \[{times.DURATION}\] '
)


class Scanner:
    """Turns the lines of one file into entries and blocks. The assembler outlasts the file."""

    def __init__(self, assembler: Assembler, clock: Clock) -> None:
        self._assembler, self._clock = assembler, clock
        self.saw_log = self.saw_trace_line = False
        self._second: tuple[str, Origin] | None = None
        self._second_ns: int | None = None

    def scan_bulk(self, bulk: BulkLines) -> Iterator[Block | Entry]:
        assembler, texts = self._assembler, bulk.texts
        index, origin, count = 0, bulk.origin, len(texts)
        while index < count:
            item: Block | Entry | None = None
            if origin is not None and not assembler.unfinished:
                short_cut = self._plain_block if "Trace" in texts[index] else self._plain_entry
                item = short_cut(bulk, index, origin)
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
        block = plain_block(bulk, index, origin, self._clock, self._assembler.file)
        if block is None or not self._assembler.has_no_part_of(block):
            return None
        self.saw_trace_line = True
        return block

    def _plain_entry(self, bulk: BulkLines, index: int, origin: Origin) -> Entry | None:
        """The short cut for a line that is one klog entry, and holds nothing else."""
        text = bulk.texts[index]
        header = _PLAIN_HEADER(text)
        if not header or len(text) >> _LINE_WEIGHT or bulk.context.may_hold_bodies:
            return None
        if not _is_plain(message := text[header.end() :]):
            return None
        severity, second, micro, pid, caller = header.groups()
        stamp = bulk.stamps[index] if bulk.stamps else None
        time = self._klog_time(second, micro, origin, stamp or None)
        file, number = self._assembler.file, bulk.number + index
        return Entry(time, severity, caller, message, origin, pid, file, number, None, True)

    def scan_line(self, line: Line) -> Iterator[Block | Entry]:
        assembler = self._assembler
        if line.is_audit_event:
            event = Entry(None, "I", "", "", line.origin, None, assembler.file, line.number)
            event.fields = line.fields
            assembler.position += _AUDIT_EVENT_WEIGHT
            assembler.waiting.append(event)
            yield from assembler.release()
            return
        if assembler.unfinished and line.prefix and ENDING.search(line.prefix):
            assembler.continue_line(line.prefix, line.origin, glued=False)
        for index, (opening, glued) in enumerate(_pieces(line.text)):
            self._take_piece(opening, line, glued, first=not index)
            yield from assembler.release()

    def _take_piece(self, opening: re.Match[str], line: Line, glued: bool, first: bool) -> None:
        assembler, piece, origin = self._assembler, opening.string, line.origin
        assembler.position += 1 + (len(piece) >> _LINE_WEIGHT)
        severity, second, micro, pid, caller, number, oldest = opening.groups()
        rest = piece[opening.end() :]
        if glued and assembler.unfinished:  # the piece may be only the text of a field
            is_own_line = oldest or (number and (rest.startswith('"') or number in assembler.open))
            if not is_own_line and assembler.continue_line(piece, origin, glued):
                return
        if number or oldest or (None in assembler.open and not severity and TIMED.match(rest)):
            self.saw_log = self.saw_trace_line = True
            klog = KlogHeader(second, micro, pid, caller) if severity else None
            assembler.add(number, rest, piece, line, klog)
            return
        if severity:
            self.saw_log = True
            assembler.end_line(origin)
            time = self._klog_time(second, micro, origin, line.stamp)
            fields, has_header = None, True
        elif assembler.unfinished and assembler.continue_line(rest, origin, glued):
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
            entry = Entry(time, severity, caller, rest, origin, pid, *place, fields, has_header)
            assembler.waiting.append(entry)

    def _klog_time(self, second: str, micro: str, origin: Origin, at: Stamp | None) -> int | None:
        if (second, origin) != self._second:
            self._second = second, origin
            local = self._clock.local_of_klog(second, at)
            self._second_ns = local and local - self._clock.offset_at(local, at)
        return self._second_ns and self._second_ns + int(micro) * 1000


@lru_cache(maxsize=1024)  # a sick log repeats itself
def _is_plain(message: str) -> bool:
    if not message or "\xa0" in message or ('":' in message and shows_event(message)):
        return False
    return not _may_hold_header(message)


def _may_hold_header(text: str) -> bool:
    return "]" in text and (".go:" in text or "\\" in text) and bool(_KLOG_HEADER(text))


def _opening_of(text: str) -> re.Match[str]:
    opening = _OPENING(text)
    assert opening  # all of it is optional
    return opening


def _pieces(text: str) -> Iterable[tuple[re.Match[str], bool]]:
    """How each entry or block line in `text` opens, and whether it shares a line with the one
    before."""
    opening = _opening_of(text)
    rest = text[opening.end() :]
    if _IS_BODY(rest):  # a client prints it at -v=8, and a log that it holds is not this log
        return [(opening, False)]
    is_escaped_block = opening[6] and "\\" in rest
    if "\n" in rest or "Trace" in rest or is_escaped_block or _may_hold_header(rest):
        return _split(unquoted(text) if '\\"' in rest else text)
    return [(opening, False)]


def _split(text: str) -> Iterator[tuple[re.Match[str], bool]]:
    oldest = 'Trace "' in text and "Trace[" not in text
    start, glued = 0, False
    for boundary in (_OLDEST_BOUNDARIES if oldest else _BOUNDARIES).finditer(text):
        if boundary[0] == "\n" or boundary.start() > start:
            yield _opening_of(text[start : boundary.start()]), glued
            glued = boundary[0] != "\n"
            start = boundary.start() if glued else boundary.end()
    if start < len(text):
        yield _opening_of(text[start:]), glued
