"""Sources that are still being written: a file that grows and rotates, or an open pipe."""

import os
import queue
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import IO, cast

from klog2otel.common.background import queued
from klog2otel.sources.source import Reader, Source

TICK_SECONDS = 0.25
TICK = b""  # among chunks, says that TICK_SECONDS have passed

_POLL_SECONDS = 0.05
_LATE_WRITE_SECONDS = 0.5  # a writer keeps the renamed file open for a moment
_QUEUED_CHUNKS = 4


def with_ticks(
    chunks: Iterator[bytes], stop: threading.Event, wait: float = TICK_SECONDS
) -> Generator[bytes, None, None]:
    """Pass chunks on, with a TICK after each `wait`. Once `stop` is set, end with what has come."""
    arrived = queued(chunks, _QUEUED_CHUNKS)
    due = time.monotonic() + wait
    last_reads = _QUEUED_CHUNKS + 2
    while last_reads:
        last_reads -= stop.is_set()
        try:
            item = arrived.get(timeout=max(due - time.monotonic(), _POLL_SECONDS / 10))
        except queue.Empty:
            pass
        else:
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
        if time.monotonic() >= due and not stop.is_set():
            yield TICK
            due = time.monotonic() + wait


def incarnations(source: Source, stop: threading.Event) -> Iterator[Source]:
    """A followed path as one source for each time that it is rotated or truncated."""
    tails: list[_Tail] = []

    def open_tail() -> IO[bytes]:
        tails.append(_Tail(source.name, stop))
        return cast(IO[bytes], tails[-1])

    while True:
        yield replace(source, open=open_tail, rereadable=False, named=False)
        if stop.is_set() or not tails or not tails.pop().superseded:
            return


class _Tail(Reader):
    """Blocks at the end of a file until it grows; ends when its path holds other content."""

    def __init__(self, path: str, stop: threading.Event) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._path, self._stop = path, stop
        self._last = b""
        self.superseded = False

    def read(self, size: int = -1) -> bytes:
        replaced_at = None
        while not self.superseded:
            if self._truncated():
                self.superseded = True
            elif data := self._file.read(size):
                self._last = (self._last + data)[-256:]
                return data
            elif self._stop.wait(_POLL_SECONDS):
                break
            elif replaced_at is not None:
                self.superseded = time.monotonic() - replaced_at > _LATE_WRITE_SECONDS
            elif self._replaced():
                replaced_at = time.monotonic()
        return b""

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def _truncated(self) -> bool:
        """Compares content, since the file may already have grown past its old size."""
        self._file.seek(-len(self._last), os.SEEK_CUR)
        return self._file.read(len(self._last)) != self._last

    def _replaced(self) -> bool:
        try:
            now = os.stat(self._path)
        except FileNotFoundError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(self._file.fileno()))
