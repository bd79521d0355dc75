"""The caches that a starting server waits for."""

from dataclasses import dataclass

from klog2otel.records.starts import CacheWait

_MAX_WAITS = 500


@dataclass(slots=True)
class _Wait:
    cache: str
    start_ns: int
    end_ns: int | None = None
    guessed: bool = False


class CacheWaits:
    def __init__(self) -> None:
        self._waits: list[_Wait] = []

    def begin(self, cache: str, time_ns: int) -> None:
        repeated = any((w.cache, w.start_ns) == (cache, time_ns) for w in self._waits[-3:])
        if len(self._waits) < _MAX_WAITS and not repeated:
            self._waits.append(_Wait(cache, time_ns))

    def end(self, cache: str, time_ns: int, may_go_on: bool) -> None:
        """The oldest wait of that name ends. One that `may_go_on` ends with its last such line."""
        alike = [wait for wait in self._waits if wait.cache == cache]
        waiting = [wait for wait in alike if not wait.end_ns] or alike[-1:] * may_go_on
        if waiting:
            waiting[0].end_ns = max(time_ns, waiting[0].start_ns)
        for wait in waiting if len(waiting) > 1 and (may_go_on or not cache) else ():
            wait.guessed = True

    def last_end(self, all_needed: bool) -> int | None:
        ends = [wait.end_ns for wait in self._waits if wait.end_ns]
        return None if all_needed and len(ends) < len(self._waits) else max(ends, default=None)

    def within(self, start_ns: int, end_ns: int) -> list[CacheWait]:
        waits = []
        for wait in self._waits:
            start = min(max(wait.start_ns, start_ns), end_ns)
            end = max(min(wait.end_ns or end_ns, end_ns), start)
            waits.append(CacheWait(wait.cache, start, end, end == wait.end_ns, wait.guessed))
        return waits
