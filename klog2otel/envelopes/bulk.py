"""Chunks of bytes become runs of whole lines, which are far quicker to read than one by one."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from klog2otel.common.background import TICK, Tick
from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import KLOG_HEADER, TRACE_MARK
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.context import TOO_LONG
from klog2otel.envelopes.line import Line, NumberedText
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.pieces import OPENS_VALUE
from klog2otel.records.provenance import Origin

_CRI_STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,9}(?:Z|[+-]\d\d:\d\d))(?: std(?:err|out) F)? "
_CRI_START = re.compile(_CRI_STAMP, re.ASCII).match
_CRI_LINES = re.compile(rf"^(?:{_CRI_STAMP})?(.*)", re.ASCII | re.MULTILINE).findall
_DOCKER_KEYS = {"log", "stream", "time"}

_LAST_SEAM = re.compile(rf"(?s:.*)(?= {KLOG_HEADER})|(?s:.*)(?= {TRACE_MARK})".encode())
_NEXT_SEAM = re.compile(rf" (?:{KLOG_HEADER}|{TRACE_MARK})".encode())
_SEAM_BYTES = 300  # the longest header
_EVENT_HEAD_BYTES = 16 << 10  # an event names itself before its body begins
_QUIET_TICKS = 2


class BulkLines:
    """Lines with the commonest envelopes taken off in one go.

    `texts` and `stamps` are a guess, which is right for the lines that then begin as klog's do.
    `line` peels any line properly, and must be asked in order.
    """

    def __init__(self, number: int, text: str, peeler: Peeler) -> None:
        self.number, self._peeler, self.context = number, peeler, peeler.context
        text = text.removesuffix("\n")
        self._raw = text.split("\n")
        self.texts: Sequence[str] = self._raw
        self.stamps: Sequence[str] | None = None
        if "#012" in text:
            self.texts = [""] * len(self._raw)
        elif _CRI_START(text):
            self.stamps, self.texts = zip(*_CRI_LINES(text), strict=True)
        elif text.startswith('{"log":') and "\\u001b" not in text and "\\r" not in text:
            self._unpack_docker()
        else:  # the peeler has to see an entry that goes on with JSON
            self.texts = ["" if raw.rstrip().endswith(OPENS_VALUE) else raw for raw in self._raw]

    @property
    def origin(self) -> Origin | None:
        return self._peeler.origin_of_next

    def line(self, index: int) -> Line | None:
        return self._peeler.line(self._raw[index], self.number + index)

    def _unpack_docker(self) -> None:
        with suppress(*NOT_JSON, AttributeError):  # then each line is peeled alone
            records = list(map(from_json, self._raw))
            if all(record.keys() == _DOCKER_KEYS for record in records):
                logs = [record["log"].partition("\n") for record in records]
                texts = [text if end and not more else "" for text, end, more in logs]
                self.texts, self.stamps = texts, [str(record["time"]) for record in records]


class UnreadLines:
    """Whole lines that are still bytes. A reader takes them from the front, or skips some."""

    def __init__(self, number: int, data: bytes, peeler: Peeler) -> None:
        self.data, self.position, self._peeler = data, 0, peeler
        self.number = number  # that of the line at `position`

    @property
    def origin(self) -> Origin | None:
        return self._peeler.origin_of_next

    def take_until(self, end: int) -> BulkLines:
        text = self.data[self.position : end].decode(errors="replace")
        lines = BulkLines(self.number, text, self._peeler)
        self.skip_until(end)
        return lines

    def skip_until(self, end: int) -> None:
        if skipped := self.data[self.position : end]:
            self.number += len(skipped) - len(skipped.replace(b"\n", b""))  # `count` is 4x slower
            self.position = end

    def skip_rest(self, newlines: int) -> None:
        """For a reader that has counted them already."""
        self.number, self.position = self.number + newlines, len(self.data)


def in_bulk(chunks: Iterable[bytes | Tick], peeler: Peeler) -> Iterator[UnreadLines | Tick]:
    """A run is numbered from where the one before it ended, so that lines are counted only once."""
    number = 1

    def warn_of_cut() -> None:
        peeler.context.warn(number, TOO_LONG)

    for data in _runs_of_lines(chunks, warn_of_cut):
        if data is TICK:
            yield TICK
            continue
        yield (unread := UnreadLines(number, data, peeler))
        unread.skip_until(len(data))
        number = unread.number


def one_by_one(chunks: Iterable[bytes | Tick], peeler: Peeler) -> Iterator[NumberedText | Tick]:
    for run in in_bulk(chunks, peeler):
        if run is TICK:
            yield TICK
        else:
            text = run.data.decode(errors="replace").removesuffix("\n")
            yield from enumerate(text.split("\n"), run.number)


def _runs_of_lines(
    chunks: Iterable[bytes | Tick], warn_of_cut: Callable[[], None]
) -> Iterator[bytes | Tick]:
    """A log collapsed to one line is cut between its entries."""
    quiet = 0
    unfinished = b""
    dropping = False  # the rest of an entry that is too long
    is_event = False  # that entry is an audit event, whose body may look like other entries
    for chunk in chunks:
        if chunk is TICK:
            quiet += 1
            if quiet == _QUIET_TICKS and unfinished.endswith(b"] END"):  # no newline will come
                yield unfinished
                unfinished = b""
            yield TICK
            continue
        quiet = 0
        if dropping:
            chunk, dropping = _from_next_entry(unfinished + chunk, is_event)
            unfinished = b""
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join((unfinished, memoryview(chunk)[:end]))
            unfinished = chunk[end:]
            continue
        unfinished += chunk
        if len(unfinished) > MAX_ENTRY_BYTES:
            is_event = shows_event(unfinished[:_EVENT_HEAD_BYTES].decode(errors="replace"))
            has_seams = not is_event and _may_hold_entry(unfinished)
            seam = _LAST_SEAM.match(unfinished, 1) if has_seams else None
            end, dropping = (seam.end(), False) if seam else (len(unfinished), True)
            if dropping:
                warn_of_cut()
            yield unfinished[:end]
            unfinished = unfinished[end:]
    if unfinished and not dropping:
        yield unfinished


def _from_next_entry(data: bytes, is_event: bool) -> tuple[bytes, bool]:
    """What is left once the long entry has ended, and whether it still goes on."""
    newline = data.find(b"\n")
    end = len(data) if newline < 0 else newline
    if not is_event and _may_hold_entry(data) and (seam := _NEXT_SEAM.search(data, 0, end)):
        return data[seam.start() :], False
    return (data[-_SEAM_BYTES:], True) if newline < 0 else (data[newline:], False)


def _may_hold_entry(data: bytes) -> bool:
    """A header and a block's mark both end in a bracket, which is much quicker to look for."""
    return b"]" in data
