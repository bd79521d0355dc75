"""Random access to a stream that only reads forwards, through a compressed temporary copy."""

import os
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import IO

from klog2otel.errors import cause_of
from klog2otel.sources.compression import ZSTD_MODULE
from klog2otel.sources.source import FilePart, Reader, Source

BLOCK_BYTES = 256 << 10  # each is compressed on its own, so a seek costs one block at most
IN_MEMORY_BYTES = 4 << 20  # a copy smaller than this never reaches the disk


class _NoRoom(OSError):
    """The copy could not be written."""


class SeekableCopy(Reader):
    """Takes in all of `pieces` at once. If they fail, reading up to that place fails likewise."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._zstd = import_module(ZSTD_MODULE)
        self._offsets = array("q", [0])  # where each block begins in the file, and the last ends
        self._size = self._position = 0
        self._cached = (-1, b"")
        self.fault: Exception | None = None
        try:
            self._take_in(pieces)
        except _NoRoom as error:
            self.fault, self._size = error, 0  # what the file holds cannot be trusted
        except Exception as error:  # each decoder and store has error classes of its own
            self.fault = error

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if base + offset < 0:
            raise OSError("seek before the start")
        self._position = base + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self.fault and size and self._position >= self._size:
            raise self.fault
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < end:
            number, start = divmod(self._position, BLOCK_BYTES)
            parts.append(self._block(number)[start : start + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        with suppress(OSError):  # closing tries again to write what did not fit
            self._file.close()
        super().close()

    def _take_in(self, pieces: Iterable[bytes]) -> None:
        pending = bytearray()
        try:
            for piece in pieces:
                pending += piece
                while len(pending) >= BLOCK_BYTES:
                    self._append(pending[:BLOCK_BYTES])
                    del pending[:BLOCK_BYTES]
        finally:
            if len(pending) < BLOCK_BYTES:  # otherwise it is the writing that failed
                self._append(pending)

    def _append(self, block: bytearray) -> None:
        try:
            self._file.write(self._zstd.compress(block, level=1))
            self._file.flush()
        except OSError as error:
            raise _NoRoom(
                f"no temporary copy can be kept ({cause_of(error)}); set TMPDIR to another folder"
            ) from error
        self._offsets.append(self._file.tell())
        self._size += len(block)

    def _block(self, number: int) -> bytes:
        if self._cached[0] != number:
            start, end = self._offsets[number : number + 2]
            self._file.seek(start)
            self._cached = number, self._zstd.decompress(self._file.read(end - start))
        return self._cached[1]


def rereadable(source: Source, stack: ExitStack) -> Source:
    """A pipe is copied, so that it is read as a file is. The copy lasts as long as `stack`."""
    if source.rereadable:
        return source

    def pieces() -> Iterator[bytes]:
        with source.open() as pipe:
            yield from iter(lambda: pipe.read(BLOCK_BYTES), b"")

    copy = stack.enter_context(SeekableCopy(pieces()))
    size = copy.seek(0, os.SEEK_END)
    extent = size + bool(copy.fault)  # a read past the end raises the fault

    def whole() -> IO[bytes]:
        return FilePart(copy.as_file(), 0, extent).as_file()

    return replace(source, open=whole, rereadable=True, named=bool(extent), size=size)
