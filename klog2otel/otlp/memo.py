"""Remembers encoded pieces, since most names and attributes repeat from span to span."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from klog2otel.model import Value

K = TypeVar("K")
ValueEncoder = Callable[[Value], bytes]

_MAX_BYTES = 1 << 20  # roughly, of one memo
_ENTRY_BYTES = 100  # what a dictionary spends on one entry
_MAX_KEYS = 1000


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


class AttributeEncoder(dict[tuple[str, Value], bytes]):
    """A memo of attributes. `for_key` gives the function that encodes one key's values.

    Threads may share it.
    """

    def __init__(self, for_key: Callable[[str], ValueEncoder]) -> None:
        self._for_key, self._size = for_key, 0
        self._encoders: dict[str, ValueEncoder] = {}

    def encoded(self, attributes: Mapping[str, Value]) -> bytes:
        return b"".join(map(self.__getitem__, attributes.items()))

    def __missing__(self, attribute: tuple[str, Value]) -> bytes:
        key, value = attribute
        piece = (self._encoders.get(key) or self._new_encoder(key))(value)
        # True equals 1, so neither is kept. Large numbers, such as a line's, seldom come again.
        if isinstance(value, str) or 1 < value < 10_000:
            self._size += len(piece) + _ENTRY_BYTES
            if self._size > 2 * _MAX_BYTES:
                self.clear()
                self._size = 0
            self[attribute] = piece
        return piece

    def _new_encoder(self, key: str) -> ValueEncoder:
        if len(self._encoders) >= _MAX_KEYS:
            self._encoders.clear()
        return self._encoders.setdefault(key, self._for_key(key))
