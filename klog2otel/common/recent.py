"""A mapping that remembers only its recent keys, in bounded memory."""

from typing import Generic, TypeVar

from klog2otel.common.limits import DUPLICATE_WINDOW

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Remembers at least the last DUPLICATE_WINDOW keys, and at most twice as many."""

    def __init__(self) -> None:
        self._new: dict[K, V] = {}
        self._old: dict[K, V] = {}

    def get(self, key: K) -> V | None:
        return self._new.get(key) or self._old.get(key)

    def put(self, key: K, value: V) -> None:
        self._new[key] = value
        if len(self._new) >= DUPLICATE_WINDOW:
            self._old, self._new = self._new, {}
