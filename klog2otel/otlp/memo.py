"""Remembers encoded pieces, since most names and attributes repeat from span to span."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from klog2otel.model import Value

K = TypeVar("K")

_MAX_BYTES = 1 << 20  # roughly, of one memo
_ENTRY_BYTES = 100  # what a dictionary spends on one entry


class Memo(dict[K, bytes]):
    """A cache of bounded bytes. A hit is a plain dictionary lookup, faster than `lru_cache`."""

    def __init__(self, encode: Callable[[K], bytes]) -> None:
        self._encode, self._size = encode, 0

    def __missing__(self, key: K) -> bytes:
        if self._size > _MAX_BYTES:
            self.clear()
            self._size = 0
        piece = self[key] = self._encode(key)
        self._size += len(piece) + _ENTRY_BYTES
        return piece


class AttributeMemo(Memo[tuple[str, Value]]):
    def encoded(self, attributes: Mapping[str, Value]) -> bytes:
        return b"".join(map(self.__getitem__, attributes.items()))

    def __missing__(self, attribute: tuple[str, Value]) -> bytes:
        # True equals 1, so neither is kept. Large numbers, such as a line's, seldom come again.
        if isinstance(value := attribute[1], str) or 1 < value < 10_000:
            return Memo.__missing__(self, attribute)
        return self._encode(attribute)
