"""One file's worth of bytes, wherever it lives."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, cast

KUBE = "kube://"  # and then the name of a kubectl context, or none for the current one

OnFault = Callable[[str, str], None]  # is told a file's name, and why it cannot be read

_EXPANSION = 2000  # logs compress 10 to 100 times; gzip cannot pass 1,032
EXPANSION_FLOOR = 1 << 30


@dataclass(frozen=True)
class Source:
    name: str  # as shown to the user; a bundle's member is `bundle.tar/member`
    open: Callable[[], IO[bytes]]
    rereadable: bool = True
    named: bool = False  # asked for by name, not found in a folder or bundle
    size: int = 0  # 0 where it is not known
    max_bytes: int | None = None  # after decompression
    bundle: str | None = None  # the name of the outermost bundle that holds it


def expansion_limit(size: int) -> int:
    """The most that a file of this size may hold once it is decompressed."""
    return max(size * _EXPANSION, EXPANSION_FLOOR)


class Reader(io.RawIOBase):
    """A read-only stream whose subclasses write only `read`, for sizes that are not negative."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer)) or b""
        buffer[: len(data)] = data
        return len(data)

    def as_file(self) -> IO[bytes]:
        return cast(IO[bytes], self)


class FilePart(Reader):
    """A stretch of a file that others read too, such as a tar member.

    Unlike tarfile's reader, it gives all that a cut bundle still holds of it.
    """

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._position, self._end = file, start, start + size

    def read(self, size: int = -1) -> bytes:
        wanted = min(size, self._end - self._position)
        self._file.seek(self._position)
        data = self._file.read(wanted)
        if wanted and not data:
            raise EOFError("the bundle ends inside this member")
        self._position += len(data)
        return data


class Borrowed(Reader):
    """Someone else's stream, text or binary, which is never closed here."""

    def __init__(self, stream: IO[bytes] | IO[str]) -> None:
        self._stream = stream
        self._read = getattr(stream, "read1", stream.read)
        self._spare = b""
        self._may_hold_more = isinstance(stream, io.BufferedReader)

    def read(self, size: int = -1) -> bytes:
        data = self._spare
        if not data:
            asked = max(size, io.DEFAULT_BUFFER_SIZE)
            got = self._read(asked)
            data = got.encode(errors="replace") if isinstance(got, str) else bytes(got)
            self._may_hold_more &= len(got) == asked
        data, self._spare = data[:size], data[size:]
        return data

    def fileno(self) -> int:
        """The descriptor, if waiting on it shows whether `read` has more to give."""
        raw = self._stream.raw if isinstance(self._stream, io.BufferedReader) else self._stream
        if self._spare or self._may_hold_more or not isinstance(raw, io.FileIO):
            raise io.UnsupportedOperation("bytes may be waiting in a buffer")
        return raw.fileno()
