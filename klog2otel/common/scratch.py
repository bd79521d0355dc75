"""Storage in the temporary folder for what would not fit in memory. Small jobs never touch disk."""

import heapq
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

from klog2otel.errors import InputError, cause_of

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")
Parameters = Sequence[object] | Mapping[str, object]

_MEMORY_BYTES = 8 << 20
_PAGE_BYTES = 256 << 10


@contextmanager
def _explained(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise InputError(f"cannot use the temporary folder: {cause_of(error)}") from error


class Pages(Generic[T]):
    """Lists of values in one temporary file, each known by its place there."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def write(self, values: list[T]) -> int:
        with _explained(OSError):
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(values, self._file, pickle.HIGHEST_PROTOCOL)
        return place

    def read(self, place: int) -> list[T]:
        assert self._file
        with _explained(OSError):
            self._file.seek(place)
            values: list[T] = pickle.load(self._file)
        return values

    def close(self) -> None:
        if self._file:
            self._file.close()


class Spool(Generic[T]):
    """Values that come back in the order in which they were added."""

    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of, self._size = size_of, 0
        self._pages: Pages[T] = Pages()
        self._places: list[int] = []
        self._latest: list[T] = []

    def extend(self, values: list[T]) -> None:
        self._latest += values
        self._size += sum(map(self._size_of, values))
        if self._size > (_PAGE_BYTES if self._places else _MEMORY_BYTES):
            self._places.append(self._pages.write(self._latest))
            self._latest, self._size = [], 0

    def drain(self) -> Iterator[list[T]]:
        places, latest = self._places, self._latest
        self._places, self._latest, self._size = [], [], 0
        yield from map(self._pages.read, places)
        yield latest

    def close(self) -> None:
        self._pages.close()


class SortedSpool(Generic[T]):
    """Values that come back in order of their key.

    Logs are nearly in order already, so few of the sorted runs overlap and are open at once.
    """

    def __init__(self, key: Callable[[T], Any], size_of: Callable[[T], int]) -> None:
        self._key, self._size_of, self._size = key, size_of, 0
        self._pages: Pages[T] = Pages()
        self._runs: list[tuple[Any, list[int]]] = []  # each one's first key, and its pages
        self._latest: list[T] = []

    def add(self, value: T) -> None:
        self._latest.append(value)
        self._size += self._size_of(value)
        if self._size > _MEMORY_BYTES:
            values = sorted(self._latest, key=self._key)
            step = max(len(values) * _PAGE_BYTES // self._size, 1)
            places = [self._pages.write(values[n : n + step]) for n in range(0, len(values), step)]
            self._runs.append((self._key(values[0]), places))
            self._latest, self._size = [], 0

    def drain(self) -> Iterator[T]:
        self._latest.sort(key=self._key)
        runs = [(first, self._values(places)) for first, places in self._runs]
        if self._latest:
            runs.append((self._key(self._latest[0]), iter(self._latest)))
        self._runs, self._latest, self._size = [], [], 0
        # A run that has not begun stands in the heap with its first key and no value.
        heap: list[tuple[Any, int, T | None]] = [(run[0], n, None) for n, run in enumerate(runs)]
        heapq.heapify(heap)
        while heap:
            _, number, value = heap[0]
            if value is not None:
                yield value
            if (following := next(runs[number][1], None)) is None:
                heapq.heappop(heap)
            else:
                heapq.heapreplace(heap, (self._key(following), number, following))

    def close(self) -> None:
        self._pages.close()

    def _values(self, places: list[int]) -> Iterator[T]:
        for place in places:
            yield from self._pages.read(place)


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
