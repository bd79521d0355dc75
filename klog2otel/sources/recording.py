"""A copy of what has come through a pipe so far, in case its beginning must be read again."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from typing import IO

from klog2otel.common.limits import MAX_PIPE_COPY_BYTES
from klog2otel.sources.source import Reader, Source

_MEMORY_BYTES = 2 << 20


class Recording(Reader):
    """Each opening of `source` reads from the pipe's beginning, for as long as `is_whole`."""

    def __init__(self, pipe: Source) -> None:
        self._pipe = pipe.open()
        self._copy: IO[bytes] | None = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self.source = replace(pipe, open=self._rewound)

    @property
    def is_whole(self) -> bool:
        return self._copy is not None

    def read(self, size: int = -1) -> bytes:
        if self._copy and (data := self._copy.read(size)):
            return data
        data = self._pipe.read(size)
        if self._copy and not self._kept(self._copy, data):
            self.stop()
        return data

    def close(self) -> None:
        """A reader closes what it has opened, but the pipe may be opened again."""

    def stop(self) -> None:
        if self._copy:
            with suppress(OSError):
                self._copy.close()
        self._copy = None

    def _kept(self, copy: IO[bytes], data: bytes) -> bool:
        with suppress(OSError):  # with no room for a copy, the pipe is read only once
            copy.write(data)
            return copy.tell() <= MAX_PIPE_COPY_BYTES
        return False

    def _rewound(self) -> IO[bytes]:
        if self._copy:
            self._copy.seek(0)
        return self.as_file()
