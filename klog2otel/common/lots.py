"""Values, a few at a time. Python 3.11 has no `itertools.batched`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def lots_of(values: Iterable[T], length: int) -> Iterator[list[T]]:
    rest = iter(values)
    while lot := list(islice(rest, length)):
        yield lot
