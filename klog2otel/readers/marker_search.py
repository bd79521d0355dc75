"""A native search of raw bytes for many patterns at once, here or in a child process."""

import mmap
import select
from functools import cache, partial
from typing import Any, NoReturn

import hyperscan

from klog2otel.common.workers import Ask, Worker

_SLOT_BYTES = 2 << 20  # of shared memory, for one run of lines; a longer run is not searched ahead
_WAIT_FOR_START_MS = 0  # until the child has started, its parent does the searching


@cache
def compiled(patterns: tuple[str, ...]) -> Any:
    database = hyperscan.Database()
    database.compile(expressions=[pattern.encode() for pattern in patterns])
    return database


class MarkerSearch:
    """One for each thread, since a search needs working memory of its own."""

    def __init__(self, database: Any) -> None:
        self.database, self._scratch = database, hyperscan.Scratch(database)

    def marker_ends(self, data: bytes | memoryview, start: int = 0) -> list[int]:
        """The offsets where markers end, in order. The last is the end of the data."""
        ends = [len(data)]

        def on_match(_id: int, _start: int, end: int, _flags: int, _context: object) -> None:
            ends.append(start + end)

        ahead = memoryview(data)[start:]
        self.database.scan(ahead, match_event_handler=on_match, scratch=self._scratch)
        return sorted(ends)


class SearchAhead:
    """Searches in a child process, through shared memory. Any call may raise WorkerLost.

    A thread gains almost nothing, since it waits for Python's lock at each marker that it finds.
    """

    def __init__(self, database: Any) -> None:
        import tempfile

        with tempfile.TemporaryFile() as file:
            # On a full disk this fails with an error. A write to the mapping would kill us.
            file.write(bytes(2 * _SLOT_BYTES))
            file.flush()
            self._memory = mmap.mmap(file.fileno(), 0)
            self._worker = Worker((file.fileno(),))
            self._worker.send(partial(_search_for_parent, file.fileno()))
        self._messages = select.poll()  # `select.select` refuses descriptors past 1,023
        self._messages.register(self._worker, select.POLLIN)
        self._database: bytes | None = hyperscan.dumpb(database)  # until the child has started
        self._begun: bytes | None = None
        self._slot = 0

    def advance(self, current: bytes, following: bytes | None) -> list[int] | None:
        """Begin to search the following run. Returns the markers' ends in the current one, if its
        search was begun. Does nothing while the child is starting."""
        earlier, self._begun = self._begun, None
        if following and len(following) <= _SLOT_BYTES and self._has_started():
            self._slot ^= 1
            start = self._slot * _SLOT_BYTES
            self._memory[start : start + len(following)] = following
            self._worker.send((start, start + len(following)))
            self._begun = following
        ends: list[int] | None = None if earlier is None else self._worker.receive()
        return ends if earlier is current else None

    def close(self) -> None:
        self._worker.close()
        self._memory.close()

    def _has_started(self) -> bool:
        if self._database and self._messages.poll(_WAIT_FOR_START_MS):
            self._worker.receive()
            self._worker.send(self._database)
            self._worker.receive()
            self._database = None
        return self._database is None


def _search_for_parent(descriptor: int, ask: Ask) -> NoReturn:
    memory = memoryview(mmap.mmap(descriptor, 0))
    search = MarkerSearch(hyperscan.loadb(ask(None), hyperscan.HS_MODE_BLOCK))
    ends: list[int] = []
    while True:
        start, end = ask(ends)
        ends = search.marker_ends(memory[start:end])
