"""Keeps memory flat: values in lots, in a bounded mapping, or in the temporary folder.

Small jobs never touch the disk.
"""

import heapq
import os
import pickle
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from klog2otel.common.limits import DUPLICATE_WINDOW
from klog2otel.errors import InputError, cause_of

if TYPE_CHECKING:
    import sqlite3

K = TypeVar("K")
T = TypeVar("T")
Parameters = Sequence[object] | Mapping[str, object]

MEMORY_BYTES = 8 << 20
PAGE_BYTES = 256 << 10
MAX_OPEN_RUNS = 24


class Recent(Generic[K, T]):
    """Remembers at least the last DUPLICATE_WINDOW keys, and at most twice as many."""

    def __init__(self) -> None:
        self._new: dict[K, T] = {}
        self._old: dict[K, T] = {}

    def get(self, key: K) -> T | None:
        return self._new.get(key) or self._old.get(key)

    def put(self, key: K, value: T) -> dict[K, T] | None:
        """Returns what it forgets to make room."""
        self._new[key] = value
        if len(self._new) < DUPLICATE_WINDOW:
            return None
        forgotten, self._old, self._new = self._old, self._new, {}
        return forgotten

    def keep_first(self, key: K, value: T) -> T | None:
        """Returns the value that the key had already, and else gives it this one."""
        first = self.get(key)
        self.put(key, first or value)
        return first


def lots_of(values: Iterable[T], length: int) -> Iterator[list[T]]:
    """Python 3.11 has no `itertools.batched`."""
    rest = iter(values)
    while lot := list(islice(rest, length)):
        yield lot


@contextmanager
def _explained(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise InputError(f"cannot use the temporary folder: {cause_of(error)}") from error


class Pages(Generic[T]):
    """Values in one temporary file, each known by its place there."""

    def __init__(self, memory_bytes: int = 1) -> None:
        """The file stays in memory until it has `memory_bytes`."""
        self._file = tempfile.SpooledTemporaryFile(memory_bytes)  # noqa: SIM115

    def write(self, page: T) -> int:
        with _explained(OSError):
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(page, self._file, pickle.HIGHEST_PROTOCOL)
        return place

    def read(self, place: int) -> T:
        with _explained(OSError):
            self._file.seek(place)
            return cast(T, pickle.load(self._file))

    def close(self) -> None:
        with suppress(OSError):  # a full disk refuses what is still buffered; nobody needs it
            self._file.close()


class Spool(Generic[T]):
    """Values that come back in the order in which they were added."""

    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of, self._size = size_of, 0
        self._pages: Pages[list[T]] = Pages()
        self._places: list[int] = []
        self._latest: list[T] = []

    def extend(self, values: list[T]) -> None:
        self._latest += values
        self._size += sum(map(self._size_of, values))
        if self._size > (PAGE_BYTES if self._places else MEMORY_BYTES):
            self._places.append(self._pages.write(self._latest))
            self._latest, self._size = [], 0

    def drain(self) -> Iterator[list[T]]:
        places, latest = self._places, self._latest
        self._places, self._latest, self._size = [], [], 0
        yield from map(self._pages.read, places)
        yield latest

    def close(self) -> None:
        self._pages.close()


class _Run(NamedTuple):
    """Sorted values in a temporary file."""

    first_key: Any
    last_key: Any
    places: list[int]
    page_length: int


class SortedSpool(Generic[T]):
    """Values that come back in order of their key. Those of one key keep their order.

    A log is nearly in order already, so few of its sorted runs overlap and are open at once.
    """

    def __init__(self, key: Callable[[T], Any], size_of: Callable[[T], int]) -> None:
        self._key, self._size_of, self._size = key, size_of, 0
        self._pages: Pages[list[T]] = Pages()
        self._runs: list[_Run] = []
        self._latest: list[T] = []

    def add(self, value: T) -> None:
        self._latest.append(value)
        self._size += self._size_of(value)
        if self._size > MEMORY_BYTES:
            self._write_latest()

    def drain(self) -> Iterator[T]:
        if not self._runs:
            latest, self._latest, self._size = self._latest, [], 0
            return iter(sorted(latest, key=self._key))
        if self._latest:
            self._write_latest()
        runs, self._runs = self._runs, []
        # The logs of many servers cover the same time, and each open run holds a page.
        while _most_open_at_once(runs) > MAX_OPEN_RUNS:
            runs = [
                self._written(self._merged(lot), min(run.page_length for run in lot))
                for lot in lots_of(runs, MAX_OPEN_RUNS)
            ]
        return self._merged(runs)

    def close(self) -> None:
        self._pages.close()

    def _write_latest(self) -> None:
        self._latest.sort(key=self._key)
        page_length = max(len(self._latest) * PAGE_BYTES // max(self._size, 1), 1)
        self._runs.append(self._written(self._latest, page_length))
        self._latest, self._size = [], 0

    def _written(self, values: Iterable[T], page_length: int) -> _Run:
        places: list[int] = []
        for page in lots_of(values, page_length):
            if not places:
                first_key = self._key(page[0])
            places.append(self._pages.write(page))
        return _Run(first_key, self._key(page[-1]), places, page_length)

    def _merged(self, runs: list[_Run]) -> Iterator[T]:
        merged = heapq.merge(*map(self._keyed, runs), key=itemgetter(0))
        return (value for _, value in merged if value is not None)

    def _keyed(self, run: _Run) -> Iterator[tuple[Any, T | None]]:
        yield run.first_key, None  # so no page is read before the run's turn
        for page in map(self._pages.read, run.places):
            yield from zip(map(self._key, page), page, strict=True)


def _most_open_at_once(runs: list[_Run]) -> int:
    starts, ends = sorted(run.first_key for run in runs), sorted(run.last_key for run in runs)
    return max(begun - bisect_left(ends, key) for begun, key in enumerate(starts, 1))


class ScratchDatabase:
    """An SQLite database that is made when its first row comes."""

    def __init__(self, schema: str) -> None:
        self._schema = schema
        self._connection: sqlite3.Connection | None = None

    @property
    def is_empty(self) -> bool:
        return self._connection is None

    def insert(self, statement: str, rows: Iterable[Parameters]) -> None:
        import sqlite3

        with _explained(sqlite3.Error):
            if self._connection is None:
                self._connection = sqlite3.connect("", check_same_thread=False)
                self._connection.executescript(self._schema)
            self._connection.executemany(statement, rows)

    def change(self, statement: str, parameters: Parameters) -> None:
        if self._connection:
            with _explained(self._connection.Error):
                self._connection.execute(statement, parameters)

    def select(self, query: str, parameters: Parameters = ()) -> Iterator[tuple[Any, ...]]:
        if self._connection:
            with _explained(self._connection.Error):
                yield from self._connection.execute(query, parameters)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
