"""Remembers encoded pieces, since most names and attributes repeat from span to span."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import call
from typing import TypeVar

from klog2otel.model import Value

K = TypeVar("K")
ValueEncoder = Callable[[Value], bytes]

# This text differs in every request, so remembering it would gain nothing.
_UNIQUE_KEY = "audit-id"
_MAX_BYTES = 1 << 20  # roughly, of one memo
_ENTRY_BYTES = 100  # what a dictionary spends on one entry
_MAX_LAYOUTS = 200


class Memo(dict[K, bytes]):
    """A cache of bounded bytes. A hit is a plain dictionary lookup, faster than `lru_cache`."""

    def __init__(self, encode: Callable[[K], bytes], max_bytes: int = _MAX_BYTES) -> None:
        self._encode, self._max_bytes, self._size = encode, max_bytes, 0

    def __missing__(self, key: K) -> bytes:
        if self._size > self._max_bytes:
            self.clear()
            self._size = 0
        piece = self[key] = self._encode(key)
        self._size += len(piece) + _ENTRY_BYTES
        return piece


@dataclass(frozen=True, slots=True, eq=False)
class _Layout:
    """How to encode the attributes of all spans that have the same keys in the same order.

    The first `leading` values are texts that tend to repeat together, such as a request's verb,
    path and client, so they are remembered as one piece. The rest are encoded one by one.
    """

    leading: int
    encoders: list[ValueEncoder]
    of_the_rest: list[ValueEncoder]


class AttributeEncoder:
    """`for_key` gives the function that encodes one key's values. Threads may share this."""

    def __init__(self, for_key: Callable[[str], ValueEncoder]) -> None:
        self._for_key = for_key
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._encoder = lru_cache(maxsize=1000)(self._new_encoder)
        self._leading = Memo(_encode_leading, 4 * _MAX_BYTES)

    def encoded(self, attributes: Mapping[str, Value]) -> bytes:
        keys, values = tuple(attributes), tuple(attributes.values())
        layout = self._layouts.get(keys) or self._lay_out(keys, values)
        pieces = map(call, layout.of_the_rest, values[layout.leading :])
        return self._leading[layout, values[: layout.leading]] + b"".join(pieces)

    def _lay_out(self, keys: tuple[str, ...], values: tuple[Value, ...]) -> _Layout:
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
            self._leading.clear()
        pairs = list(zip(keys, values, strict=True))
        varies = [key == _UNIQUE_KEY or not isinstance(value, str) for key, value in pairs]
        leading = [*varies, True].index(True)
        # Of single values, only milliseconds are remembered. They repeat, and none is a boolean,
        # which a dictionary would take for 0 or 1.
        encoders = [self._encoder(k, k.endswith("_ms") and type(v) is int) for k, v in pairs]
        layout = self._layouts[keys] = _Layout(leading, encoders, encoders[leading:])
        return layout

    def _new_encoder(self, key: str, remembered: bool) -> ValueEncoder:
        return Memo(self._for_key(key)).__getitem__ if remembered else self._for_key(key)


def _encode_leading(known: tuple[_Layout, tuple[Value, ...]]) -> bytes:
    return b"".join(map(call, known[0].encoders, known[1]))
