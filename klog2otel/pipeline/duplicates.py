"""Recent trace ids, in bounded memory."""

from typing import Generic, TypeVar

from klog2otel.common.limits import DUPLICATE_WINDOW

T = TypeVar("T")


class Recent(Generic[T]):
    """Remembers at least the last DUPLICATE_WINDOW ids, and at most twice as many."""

    def __init__(self) -> None:
        self._new: dict[str, T] = {}
        self._old: dict[str, T] = {}

    def get(self, trace_id: str) -> T | None:
        return self._new.get(trace_id) or self._old.get(trace_id)

    def put(self, trace_id: str, value: T) -> None:
        self._new[trace_id] = value
        if len(self._new) >= DUPLICATE_WINDOW:
            self._old, self._new = self._new, {}
