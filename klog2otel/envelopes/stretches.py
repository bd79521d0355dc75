"""A passage with the commonest envelopes taken off in bulk, which is far quicker than by line."""

import re
from collections.abc import Iterable, Iterator, Sequence

import orjson

from klog2otel.envelopes.line import Line
from klog2otel.envelopes.passages import Passage
from klog2otel.envelopes.peeling import Peeler
from klog2otel.records.origin import Origin

_CRI_STAMP = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,9}(?:Z|[+-]\d\d:\d\d))(?: std(?:err|out) F)? "
_CRI_START = re.compile(_CRI_STAMP, re.ASCII).match
_CRI_LINES = re.compile(rf"^(?:{_CRI_STAMP})?(.*)", re.ASCII | re.MULTILINE).findall
_DOCKER_KEYS = {"log", "stream", "time"}


class Stretch:
    """`texts` and `stamps` are a guess, right for those lines that then begin as klog's do.
    `line` peels any line properly, and must be asked in order."""

    def __init__(self, passage: Passage, peeler: Peeler) -> None:
        self.number, text = passage[0], passage[1].removesuffix("\n")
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

    def line(self, index: int) -> Line | None:
        return self._peeler.line(self._raw[index], self.number + index)

    def _unpack_docker(self) -> None:
        try:
            records = list(map(orjson.loads, self._raw))
            if all(record.keys() == _DOCKER_KEYS for record in records):
                logs = [record["log"].partition("\n") for record in records]
                texts = [text if end and not more else "" for text, end, more in logs]
                self.texts, self.stamps = texts, [str(record["time"]) for record in records]
        except (orjson.JSONDecodeError, AttributeError):
            pass  # each line is peeled alone


def stretches(
    passages: Iterable[Passage | None], peeler: Peeler
) -> Iterator[Stretch | Line | None]:
    for passage in passages:
        yield passage and Stretch(passage, peeler)
    yield from peeler.leftovers()
