"""The items that fit on the page. They wait in a temporary file, and memory holds their ranks."""

import base64
import gzip
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import IO, NamedTuple

import msgspec

from klog2otel.viewer.data import Details, Item

MAX_OPERATIONS = 100_000
MAX_EVENTS = 10_000
MAX_OPERATION_BYTES = 400_000_000  # as JSON, which the page holds at about a tenth of that size
MAX_EVENT_BYTES = 100_000_000
CHUNK_SIZE = 250  # the items that a selection unpacks together

# The items in one chunk of each part. The page unpacks the first two whole.
_CHUNK_SIZES = {"items": 10_000, "words": 10_000, "details": CHUNK_SIZE}
_MAX_SEARCHED_CHARACTERS = 4000
_PIECE_BYTES = 3 << 18  # a multiple of 3, so that the pieces join into one base64 text


class _Kept(NamedTuple):
    """These compare by what matters most: failed, then slow."""

    failed: bool
    length: float
    start: float
    offset: int
    size: int


@dataclass
class _Worst:
    max_count: int
    max_bytes: int
    heap: list[_Kept] = field(default_factory=list)
    size: int = 0
    left_out: int = 0

    def would_drop(self, item: Item) -> bool:
        return self.left_out > 0 and bool(self.heap) and (item.failed, item.length) < self.heap[0]

    def add(self, kept: _Kept) -> None:
        heappush(self.heap, kept)
        self.size += kept.size
        while len(self.heap) > self.max_count or self.size > self.max_bytes:
            self.size -= heappop(self.heap).size
            self.left_out += 1


class Contents:
    """Operations, marks and other events have separate limits, so that none crowds out another."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._spooled = spool, 0
        self._operations = _Worst(MAX_OPERATIONS, MAX_OPERATION_BYTES)
        self._marks = _Worst(MAX_EVENTS, MAX_EVENT_BYTES)
        self._events = _Worst(MAX_EVENTS, MAX_EVENT_BYTES)
        self._all = self._operations, self._marks, self._events

    @property
    def left_out(self) -> int:
        return sum(worst.left_out for worst in self._all)

    def extend(self, items: Iterable[tuple[Item, Details | None]]) -> None:
        for item, details in items:
            self._add(item, details)

    def _add(self, item: Item, details: Details | None) -> None:
        is_operation = item.kind in ("request", "datastore")
        events = self._marks if item.kind == "mark" else self._events
        worst = self._operations if is_operation else events
        if worst.would_drop(item):
            worst.left_out += 1
            return
        parts = item, _search_words(item, details) if details else "", details
        size = self._spool.write(b"\n".join(map(msgspec.json.encode, parts)))
        worst.add(_Kept(item.failed, item.length, item.start, self._spooled, size))
        self._spooled += size

    def chunks(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Each part of each chunk, by name: a JSON list, gzipped and written in base64."""
        kept = [each for worst in self._all for each in worst.heap]
        kept.sort(key=lambda each: each.start)
        for number, (part, size) in enumerate(_CHUNK_SIZES.items()):
            for first in range(0, len(kept), size):
                yield part, self._packed(kept[first : first + size], number)

    def _packed(self, chunk: list[_Kept], part: int) -> Iterator[bytes]:
        with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as packed:
            with gzip.GzipFile("", "wb", 4, packed, mtime=0) as packer:
                for place, kept in enumerate(chunk):
                    self._spool.seek(kept.offset)
                    value = self._spool.read(kept.size).split(b"\n", 2)[part]
                    packer.write((b"," if place else b"[") + value)
                packer.write(b"]")
            packed.seek(0)
            while piece := packed.read(_PIECE_BYTES):
                yield base64.b64encode(piece)


def _search_words(item: Item, details: Details) -> str:
    """What the page shows of an item, the most telling first, without its times and lengths."""
    texts = [item.id, item.name, item.client, item.path, details.error]
    texts += [value for _, value in details.facts]
    texts += [text for span in details.spans for text in (span.error, span.name)]
    # A block's own lines have no time. They are left out, since they repeat its spans.
    texts += [line.text for line in details.lines if line.time]
    # A short number among the attributes is a length or a count, and would pass for a status.
    texts += [
        value
        for span in details.spans
        for value in span.attributes.values()
        if len(value) > 5 or not value.isdigit()
    ]
    return " ".join(filter(None, dict.fromkeys(texts)))[:_MAX_SEARCHED_CHARACTERS].lower()
