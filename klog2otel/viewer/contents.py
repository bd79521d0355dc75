"""The items that fit on the page. They wait in a temporary file, and memory holds their ranks."""

import base64
import gzip
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import IO, NamedTuple

import msgspec

from klog2otel.common.scratch import lots_of
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.viewer.data import Item, PageDetails, Shown, milliseconds

MAX_OPERATIONS = 100_000
MAX_EVENTS = 10_000
MAX_OPERATION_BYTES = 400_000_000  # as JSON, which the page holds at about a tenth of that size
MAX_EVENT_BYTES = 100_000_000
CHUNK_SIZE = 250  # the items that a selection unpacks together

# The items in one chunk of each part. The page unpacks the first two whole.
_CHUNK_SIZES = {"items": 10_000, "words": 10_000, "details": CHUNK_SIZE}
_PIECE_BYTES = 3 << 18  # a multiple of 3, so that the pieces join into one base64 text
_MAX_SEARCHED_CHARACTERS = 4000
_OF_THE_SERVER = ("service.", "host.", "k8s.", "log.file.")  # attributes that its requests share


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

    def admits(self, failed: bool, length: float) -> bool:
        """What it turns away counts as left out."""
        is_too_slight = self.left_out > 0 and bool(self.heap) and (failed, length) < self.heap[0]
        self.left_out += is_too_slight
        return not is_too_slight

    def add(self, kept: _Kept) -> None:
        heappush(self.heap, kept)
        self.size += kept.size
        while len(self.heap) > self.max_count or self.size > self.max_bytes:
            self.size -= heappop(self.heap).size
            self.left_out += 1


class Contents:
    """Operations, marks and other events have separate limits, so that none crowds out another."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._operations = _Worst(MAX_OPERATIONS, MAX_OPERATION_BYTES)
        self._worst = {
            "operation": self._operations,
            "mark": _Worst(MAX_EVENTS, MAX_EVENT_BYTES),
            "event": _Worst(MAX_EVENTS, MAX_EVENT_BYTES),
            "state": _Worst(sys.maxsize, sys.maxsize),  # runs.py bounds them
        }

    @property
    def left_out(self) -> int:
        return sum(worst.left_out for worst in self._worst.values())

    def admits(self, record: Traced) -> bool:
        """The short cut that spares rendering an operation which is sure to be left out."""
        if not isinstance(record, Operation) or record.store_operations:  # these are items too
            return True
        return self._operations.admits(record.failure is not None, milliseconds(record.duration_ns))

    def extend(self, items: Iterable[Shown]) -> None:
        for item, details in items:
            kind = "operation" if item.kind in ("request", "datastore") else item.kind
            worst = self._worst.get(kind) or self._worst["event"]
            if worst.admits(item.failed, item.length):
                parts = item, _search_words(item, details) if details else "", details
                lines = b"\n".join(map(msgspec.json.encode, parts))
                worst.add(
                    _Kept(item.failed, item.length, item.start, self._spool.tell(), len(lines))
                )
                self._spool.write(lines)

    def chunks(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Each part of each chunk, by name: a JSON list, gzipped and written in base64."""
        kept = [each for worst in self._worst.values() for each in worst.heap]
        kept.sort(key=lambda each: each.start)
        for number, (part, size) in enumerate(_CHUNK_SIZES.items()):
            for chunk in lots_of(kept, size):
                yield part, self._packed(number, chunk)

    def _packed(self, part: int, chunk: list[_Kept]) -> Iterator[bytes]:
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


def _search_words(item: Item, details: PageDetails) -> str:
    """What the page shows of an item, the most telling first, without its times and lengths."""
    texts = [item.id, "failed" * item.failed, item.name, item.client, item.path, details.error]
    texts += [value for _, value in details.facts]
    for span in details.spans:
        number = span.attributes.get("klog.trace.number")
        texts += [number and f"Trace[{number}]", span.error, span.name]
    # A block's own lines have no time. They are left out, since they repeat its spans.
    texts += [line.text for line in details.lines if line.time]
    # A short number among the attributes is a length or a count.
    texts += [
        value
        for span in details.spans
        for key, value in span.attributes.items()
        if (len(value) > 5 or not value.isdigit()) and not key.startswith(_OF_THE_SERVER)
    ]
    return " ".join(filter(None, dict.fromkeys(texts)))[:_MAX_SEARCHED_CHARACTERS].lower()
