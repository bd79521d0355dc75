"""Streams that wait for more: a file that grows and rotates, or an open pipe."""

import io
import os
import select
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from typing import IO

from klog2otel.sources.discovery import Location
from klog2otel.sources.source import Reader, Source

Ended = Callable[[], bool]  # whether to give up waiting

_POLL_SECONDS = 0.05
_LATE_WRITE_SECONDS = 0.5  # a writer keeps the renamed file open for a moment
_DELETED_SECONDS = 5  # after this long, a missing file that was not asked for by name is let go
_COMPARED_BYTES = 256


def incarnations(file: Location, ended: Ended) -> Generator[Source, None, bool]:
    """A followed path as one source for each time that it is rotated or truncated.

    Returns whether it ended because the file was deleted.
    """
    tail = _Tail(file, ended)
    try:
        while True:
            yield replace(file.source(), open=tail.as_file, rereadable=False, named=False)
            if ended() or not tail.superseded:
                return tail.deleted
            tail = _Tail(file, ended, tail.take_successor())
    finally:
        tail.abandon()


def interruptible(pipe: Source, ended: Ended) -> Source:
    """The same pipe, but a read that finds it quiet returns once `ended` says so."""
    return replace(pipe, open=lambda: _Pipe(pipe.open(), ended).as_file())


class _Tail(Reader):
    """Waits at the end of a file until it grows, and ends when its path holds other content."""

    def __init__(self, location: Location, ended: Ended, file: io.FileIO | None = None) -> None:
        self._location, self._ended, self._file = location, ended, file
        self._successor: io.FileIO | None = None
        self._last = b""
        self._seen_at = time.monotonic()  # when a file was last seen at the path
        self._abandoned = False
        self.superseded = self.deleted = False

    def read(self, size: int = -1) -> bytes:
        while not (self.superseded or self.deleted):
            self._file = self._file or self._open()
            if self._file and self._truncated(self._file):
                self.superseded = True
            elif self._file and (data := self._file.read(size)):
                self._last = (self._last + data[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
                return data
            elif self._abandoned or self._ended():
                break
            elif self._successor and self._unseen_for(_LATE_WRITE_SECONDS):
                self.superseded = True
            else:
                self._look_at_path()
                time.sleep(_POLL_SECONDS)
        return b""

    def take_successor(self) -> io.FileIO | None:
        successor, self._successor = self._successor, None
        return successor

    def abandon(self) -> None:
        """Nobody wants more. The thread that reads will see that, and close the file."""
        self._abandoned = True
        if successor := self.take_successor():
            successor.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()

    def _open(self) -> io.FileIO | None:
        with suppress(FileNotFoundError):
            return io.FileIO(self._location.address)
        return None

    def _truncated(self, file: io.FileIO) -> bool:
        """Compares content, since the file may already have grown past its old size."""
        file.seek(-len(self._last), os.SEEK_CUR)
        return file.read(len(self._last)) != self._last

    def _look_at_path(self) -> None:
        """A new file at the path is opened at once, since it may soon be rotated in its turn."""
        if self._successor:
            return
        try:
            now = os.stat(self._location.address)
        except FileNotFoundError:
            self.deleted = not self._location.named and self._unseen_for(_DELETED_SECONDS)
            return
        self._seen_at = time.monotonic()
        if self._file and now.st_size and not os.path.samestat(now, os.fstat(self._file.fileno())):
            self._successor = self._open()

    def _unseen_for(self, seconds: float) -> bool:
        return time.monotonic() - self._seen_at > seconds


class _Pipe(Reader):
    def __init__(self, stream: IO[bytes], ended: Ended) -> None:
        self._stream, self._ended = stream, ended

    def read(self, size: int = -1) -> bytes:
        while self._stays_quiet():
            if self._ended():
                return b""
        return self._stream.read(size)

    def close(self) -> None:
        self._stream.close()
        super().close()

    def _stays_quiet(self) -> bool:
        """False also where the system cannot tell, so that the read itself has to wait."""
        if not hasattr(select, "poll"):
            return False
        waiting = select.poll()
        try:
            waiting.register(self._stream, select.POLLIN)
        except io.UnsupportedOperation:
            return False
        return not waiting.poll(_POLL_SECONDS * 1000)
