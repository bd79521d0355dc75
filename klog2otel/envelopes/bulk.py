"""Many lines at once, which is far quicker than one by one."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import stringzilla

from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.ticks import TICK, Tick
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.splitting import NumberedBytes, NumberedText, Warn
from klog2otel.records.origin import Origin

_CRI_STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,9}(?:Z|[+-]\d\d:\d\d))(?: std(?:err|out) F)? "
_CRI_START = re.compile(_CRI_STAMP, re.ASCII).match
_CRI_LINES = re.compile(rf"^(?:{_CRI_STAMP})?(.*)", re.ASCII | re.MULTILINE).findall
_DOCKER_KEYS = {"log", "stream", "time"}

Following = Callable[[int], list[bytes]]  # given n, the next n runs, without taking them


class BulkLines:
    """Lines with the commonest envelopes taken off in one go.

    `texts` and `stamps` are a guess, which is right for the lines that then begin as klog's do.
    `line` peels any line properly, and must be asked in order.
    """

    def __init__(self, lines: NumberedText, peeler: Peeler) -> None:
        self.number, text = lines[0], lines[1].removesuffix("\n")
        self._peeler = peeler
        self._raw = text.split("\n")
        self.texts: Sequence[str] = self._raw
        self.stamps: Sequence[str] | None = None
        if "#012" in text:
            self.texts = [""] * len(self._raw)
        elif _CRI_START(text):
            self.stamps, self.texts = zip(*_CRI_LINES(text), strict=True)
        elif text.startswith('{"log":') and "\\u001b" not in text and "\\r" not in text:
            self._unpack_docker()

    @property
    def origin(self) -> Origin | None:
        """None while the next line may be the rest of an earlier one."""
        return None if self._peeler.partials else self._peeler.origin

    @property
    def may_hold_bodies(self) -> bool:
        return self._peeler.context.may_hold_bodies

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

    def __init__(self, lines: NumberedBytes, peeler: Peeler, following: Following) -> None:
        self.number, self.data = lines  # the number is that of the line at `position`
        self.position = 0
        self.following = following
        self._peeler = peeler

    @property
    def origin(self) -> Origin | None:
        """None while the next line may be the rest of an earlier one."""
        return None if self._peeler.partials else self._peeler.origin

    def take_until(self, end: int) -> BulkLines:
        text = self.data[self.position : end].decode(errors="replace")
        lines = BulkLines((self.number, text), self._peeler)
        self.skip_until(end)
        return lines

    def skip_until(self, end: int) -> None:
        if end > self.position:
            self.number += stringzilla.count(self.data, b"\n", self.position, end)
            self.position = end


class Runs(Iterator[NumberedBytes | Tick]):
    """Runs of lines that can be looked at early. A warning about a run waits for its turn."""

    def __init__(self, split: Callable[[Warn], Iterator[NumberedBytes | Tick]], warn: Warn) -> None:
        self._warn = warn
        self._warnings: list[tuple[int, str]] = []  # about the run that is being split off
        self._runs = split(lambda line, message: self._warnings.append((line, message)))
        self._ahead: deque[tuple[NumberedBytes | Tick, list[tuple[int, str]]]] = deque()

    def __next__(self) -> NumberedBytes | Tick:
        self.following(1)
        if not self._ahead:
            raise StopIteration
        run, warnings = self._ahead.popleft()
        for warning in warnings:
            self._warn(*warning)
        return run

    def following(self, count: int) -> list[bytes]:
        for run in islice(self._runs, max(count - len(self._ahead), 0)):
            self._ahead.append((run, self._warnings))
            self._warnings = []
        return [run[1] for run, _ in self._ahead if run is not TICK]


def in_bulk(
    runs: Iterable[NumberedBytes | Tick], peeler: Peeler, following: Following
) -> Iterator[UnreadLines | Line | Tick]:
    for lines in runs:
        yield TICK if lines is TICK else UnreadLines(lines, peeler, following)
    yield from peeler.leftovers()
