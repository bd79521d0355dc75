"""One file's worth of bytes, wherever it lives."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Source:
    name: str  # as shown to the user; a bundle's member is `bundle.tar/member`
    open: Opener
    rereadable: bool = True
    named: bool = False  # asked for by name, not found in a folder or bundle
    size: int = 0
    modified: float | None = None
    max_bytes: int | None = None  # after decompression
    bundle: str | None = None  # the name of the outermost bundle that holds it


class Reader(io.RawIOBase):
    """A read-only stream whose subclasses write only `read`."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer)) or b""
        buffer[: len(data)] = data
        return len(data)


class Borrowed(Reader):
    """Someone else's stream, text or binary, which is never closed here."""

    def __init__(self, stream: IO[bytes] | IO[str]) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self._spare = b""

    def read(self, size: int = -1) -> bytes:
        data = self._spare or self._read(size)
        if isinstance(data, str):
            data = data.encode(errors="replace")
        data, self._spare = (data, b"") if size < 0 else (data[:size], data[size:])
        return bytes(data)


def read_up_to(stream: IO[bytes], size: int) -> bytes:
    """`size` bytes, fewer only at the end: a pipe may give less at each read."""
    parts = []
    while size > 0 and (data := stream.read(size)):
        parts.append(data)
        size -= len(data)
    return b"".join(parts)
