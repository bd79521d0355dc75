"""Many lines at once, which is far quicker than one by one."""

import re
from collections.abc import Iterable, Iterator, Sequence

from klog2otel.common.background import TICK, Tick
from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import KLOG_HEADER
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.pieces import OPENS_VALUE
from klog2otel.envelopes.splitting import NumberedBytes, NumberedText, newlines_in, runs_of_lines
from klog2otel.records.provenance import Origin

_CRI_STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,9}(?:Z|[+-]\d\d:\d\d))(?: std(?:err|out) F)? "
_CRI_START = re.compile(_CRI_STAMP, re.ASCII).match
_CRI_LINES = re.compile(rf"^(?:{_CRI_STAMP})?(.*)", re.ASCII | re.MULTILINE).findall
_ENTRY_START = re.compile(rf'(?:{_CRI_STAMP}|\{{"log":"|){KLOG_HEADER} '.encode()).match
_OPENS_VALUE = re.compile(r"\n(?:(?<=[{\[]\n)|(?<==<\n))").search
_DOCKER_KEYS = {"log", "stream", "time"}


class BulkLines:
    """Lines with the commonest envelopes taken off in one go.

    `texts` and `stamps` are a guess, which is right for the lines that then begin as klog's do.
    `line` peels any line properly, and must be asked in order.
    """

    def __init__(self, lines: NumberedText, peeler: Peeler) -> None:
        self.number, text = lines[0], lines[1].removesuffix("\n")
        self._peeler, self.context = peeler, peeler.context
        self._raw = text.split("\n")
        self.texts: Sequence[str] = self._raw
        self.stamps: Sequence[str] | None = None
        if "#012" in text:
            self.texts = [""] * len(self._raw)
        elif _CRI_START(text):
            self.stamps, self.texts = zip(*_CRI_LINES(text), strict=True)
        elif text.startswith('{"log":') and "\\u001b" not in text and "\\r" not in text:
            self._unpack_docker()
        elif _OPENS_VALUE(lines[1]):  # the peeler has to see such an entry
            self.texts = ["" if raw.endswith(OPENS_VALUE) else raw for raw in self._raw]

    @property
    def origin(self) -> Origin | None:
        """None while the next line may be the rest of an earlier one."""
        return None if self._peeler.is_mid_entry else self._peeler.origin

    def line(self, index: int) -> Line | None:
        return self._peeler.line(self._raw[index], self.number + index)

    def _unpack_docker(self) -> None:
        try:
            records = list(map(from_json, self._raw))
            if all(record.keys() == _DOCKER_KEYS for record in records):
                logs = [record["log"].partition("\n") for record in records]
                texts = [text if end and not more else "" for text, end, more in logs]
                self.texts, self.stamps = texts, [str(record["time"]) for record in records]
        except (*NOT_JSON, AttributeError):
            pass  # each line is peeled alone


class UnreadLines:
    """Whole lines that are still bytes. A reader takes them from the front, or skips some."""

    def __init__(self, lines: NumberedBytes, peeler: Peeler) -> None:
        self.number, self.data = lines  # the number is that of the line at `position`
        self.position = 0
        self._peeler = peeler

    @property
    def origin(self) -> Origin | None:
        """None while the next line may be the rest of an earlier one."""
        return None if self._peeler.is_mid_entry else self._peeler.origin

    def has_entry_at(self, position: int) -> bool:
        """Whether a klog entry surely begins there. Only the commonest envelopes are tried."""
        return _ENTRY_START(self.data, position) is not None

    def take_until(self, end: int) -> BulkLines:
        text = self.data[self.position : end].decode(errors="replace")
        lines = BulkLines((self.number, text), self._peeler)
        self.skip_until(end)
        return lines

    def skip_until(self, end: int) -> None:
        if end > self.position:
            self.number += newlines_in(self.data[self.position : end])
            self.position = end

    def skip_rest(self, newlines: int) -> None:
        """For a reader that has counted them already."""
        self.number, self.position = self.number + newlines, len(self.data)


def in_bulk(chunks: Iterable[bytes | Tick], peeler: Peeler) -> Iterator[UnreadLines | Line | Tick]:
    """A run is numbered from where the one before it ended, so that lines are counted only once."""
    number = 1

    def warn_of_next(message: str) -> None:
        peeler.context.warn(number, message)

    for data in runs_of_lines(chunks, warn_of_next):
        if data is TICK:
            yield TICK
            continue
        yield (unread := UnreadLines((number, data), peeler))
        unread.skip_until(len(data))
        number = unread.number
    yield from peeler.leftovers()
