"""Remembers encoded pieces, since most names and attributes repeat from span to span."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from klog2otel.model import Value

K = TypeVar("K")
ValueEncoder = Callable[[Value], bytes]

_MAX_BYTES = 1 << 20  # roughly, of one memo
_ENTRY_BYTES = 100  # what a dictionary spends on one entry
_KEY_BYTES = 2000  # what the encoder of one key takes
_look_up = dict.__getitem__  # for a subclass, quicker than `operator.getitem`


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


class AttributeEncoder:
    """A memo of attributes. `for_key` gives the function that encodes one key's values.

    Threads may share it.
    """

    def __init__(self, for_key: Callable[[str], ValueEncoder]) -> None:
        self._for_key = for_key
        self._forget()

    def encoded(self, attributes: Mapping[str, Value]) -> bytes:
        keys = tuple(attributes)
        memos = self._by_keys.get(keys) or self._memos_for(keys)
        if self._held[0] > 2 * _MAX_BYTES:
            self._forget()
        return b"".join(map(_look_up, memos, attributes.values()))

    def _memos_for(self, keys: tuple[str, ...]) -> list["_ValueMemo"]:
        by_key, held = self._by_key, self._held
        for key in keys:
            if key not in by_key:
                by_key[key] = _ValueMemo(self._for_key(key), held)
                held[0] += 2 * len(key) + _KEY_BYTES
        memos = self._by_keys[keys] = [by_key[key] for key in keys]
        held[0] += sum(map(len, keys)) + _ENTRY_BYTES * len(keys)
        return memos

    def _forget(self) -> None:
        self._by_key: dict[str, _ValueMemo] = {}
        self._by_keys: dict[tuple[str, ...], list[_ValueMemo]] = {}
        self._held = [0]  # bytes, in a list so that the memos can add to them


class _ValueMemo(dict[Value, bytes]):
    """The encoded values of one key."""

    __slots__ = ("_encode", "_held")

    def __init__(self, encode: ValueEncoder, held: list[int]) -> None:
        self._encode, self._held = encode, held

    def __missing__(self, value: Value) -> bytes:
        piece = self._encode(value)
        # True equals 1, so neither is kept. Large numbers, such as a line's, seldom come again.
        if isinstance(value, str) or 1 < value < 10_000:
            self._held[0] += len(piece) + _ENTRY_BYTES
            self[value] = piece
        return piece
