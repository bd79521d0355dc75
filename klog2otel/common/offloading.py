"""Shares a stage's work with helper processes, lot by lot, and keeps the results in order."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from klog2otel.common.workers import Worker, WorkerLost

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")
Prepare = Callable[[], Callable[[T], R]]  # must be picklable

_LOTS_BEFORE_HELPERS = 16  # a smaller job is done before they could start
_MOST_HELPERS = 4  # one process makes the lots, and cannot keep more busy
_LOTS_PER_HELPER = 4  # so that it has work while its results are on their way
_MOST_WAITING = 16


def offloaded(prepare: Prepare[T, R], lots: Iterable[T], jobs: int) -> Generator[R, None, None]:
    """Like `map(prepare(), lots)`, in up to `jobs` processes, of which this is one.

    Each process calls `prepare` once and gets only some of the lots, so a result must not depend
    on earlier lots. This process takes a lot when all helpers are busy, and all lots once one died.
    """
    work, rest = prepare(), iter(lots)
    yield from map(work, islice(rest, _LOTS_BEFORE_HELPERS if jobs > 1 else None))
    waiting: deque[_Task[R] | _Done[R]] = deque()
    with closing(_Helpers(prepare, min(jobs - 1, _MOST_HELPERS))) as helpers:

        def oldest() -> R:
            if isinstance(first := waiting.popleft(), _Done):
                return first.result
            try:
                return first.future.result()
            except WorkerLost:
                helpers.close()
                return work(pickle.loads(first.lot))

        for lot in rest:
            waiting.append(helpers.offer(lot) or _Done(work(lot)))
            while waiting and (len(waiting) > _MOST_WAITING or waiting[0].is_done()):
                yield oldest()
        while waiting:
            yield oldest()


@dataclass
class _Task(Generic[R]):
    """A lot that a helper has got."""

    lot: bytes
    future: "Future[R]"

    def is_done(self) -> bool:
        return self.future.done()


@dataclass
class _Done(Generic[R]):
    result: R

    def is_done(self) -> bool:
        return True


class _Helpers(Generic[T, R]):
    """They are started one by one, as the need arises."""

    def __init__(self, prepare: Prepare[T, R], most: int) -> None:
        self._prepare, self._most = prepare, most
        self._started: list[_Helper] = []

    def offer(self, lot: T) -> _Task[R] | None:
        """None if no helper can take it."""
        helper = next((each for each in self._started if each.has_room()), None)
        if helper is None and len(self._started) < self._most:
            try:
                self._started.append(helper := _Helper(pickle.dumps(self._prepare)))
            except WorkerLost:
                self._most = 0
        return helper.take(pickle.dumps(lot)) if helper else None

    def close(self) -> None:
        for helper in self._started:
            helper.close()
        self._started, self._most = [], 0


class _Helper:
    """Threads write and read its pipes, so neither process has to wait for the other."""

    def __init__(self, recipe: bytes) -> None:
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        self._recipe, self._worker = recipe, Worker()
        self._sender, self._receiver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._unfinished: list[Future[Any]] = []

    def has_room(self) -> bool:
        self._unfinished = [future for future in self._unfinished if not future.done()]
        return len(self._unfinished) < _LOTS_PER_HELPER

    def take(self, lot: bytes) -> _Task[Any]:
        self._sender.submit(self._worker.send, partial(_result_of, self._recipe, lot))
        self._unfinished.append(future := self._receiver.submit(self._worker.receive))
        return _Task(lot, future)

    def close(self) -> None:
        self._worker.close()
        self._sender.shutdown()
        self._receiver.shutdown()


def _result_of(recipe: bytes, lot: bytes, _ask: object) -> Any:
    return _prepared(recipe)(pickle.loads(lot))


@lru_cache(maxsize=1)
def _prepared(recipe: bytes) -> Any:
    return pickle.loads(recipe)()
