"""Runs jobs in child processes, which are spoken to over their stdin and stdout.

`multiprocessing` would import the caller's script again, and leave workers behind after kill -9.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, Protocol, TypeVar, cast

from klog2otel.errors import Klog2OtelError, cause_of

T = TypeVar("T")
Ask = Callable[[Any], Any]  # takes a message to the giver of the job, and waits for a reply
Job = Callable[[Ask], T]  # must be picklable, such as a `partial` of a module's function

_ASKS, _ENDED = range(2)
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default


def collect_garbage_seldom() -> None:
    """Spans hold no cycles, so looking for them at the usual rate is wasted time."""
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)  # or Python searches every object once more as it ends


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerLost(Exception):
    """The process that ran a job died, or could not start."""


class Workers(Protocol):
    slots: int  # how many jobs to run at once

    def run(self, job: Job[T], answer: Ask) -> T: ...
    def close(self) -> None: ...


class Worker:
    """One child process. It ends when its stdin does, so it cannot outlive its parent."""

    def __init__(self) -> None:
        search_path = (folder or os.curdir for folder in sys.path)  # so it runs the same code
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        except OSError as error:
            raise WorkerLost(f"it could not start: {cause_of(error)}") from error
        assert self._child.stdin and self._child.stdout
        self._orders, self._answers = self._child.stdin, self._child.stdout
        _widen(self._answers)
        _widen(self._orders)

    def run(self, job: Job[T], answer: Ask) -> T | Klog2OtelError:
        """What the job returned, or the error that it raised."""
        try:
            _write(self._orders, job)
            while (message := pickle.load(self._answers))[0] == _ASKS:
                _write(self._orders, answer(message[1]))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            raise WorkerLost(f"exit code {self._child.returncode}") from None
        return cast("T | Klog2OtelError", message[1])

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        for pipe in self._orders, self._answers:
            with suppress(OSError):
                pipe.close()


class LocalWorkers:
    """Any thread may call `run`. A process is started whenever none is idle."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._lock = threading.Lock()
        self._started: list[Worker] = []
        self._idle: list[Worker] = []
        self._is_closed = False

    def run(self, job: Job[T], answer: Ask) -> T:
        worker = self._take_worker()
        outcome = worker.run(job, answer)
        self._idle.append(worker)
        if isinstance(outcome, Klog2OtelError):
            raise outcome
        return outcome

    def run_all(self, jobs: Iterable[tuple[Job[None], Ask]]) -> None:
        """As many at a time as there are slots. If one fails, all workers are closed."""
        from concurrent.futures import ThreadPoolExecutor, as_completed  # slow to import

        with ThreadPoolExecutor(self.slots) as threads:
            try:
                futures = [threads.submit(self.run, job, answer) for job, answer in jobs]
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self.close()  # or the other threads would be waited for
                raise

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._started:
            worker.close()

    def _take_worker(self) -> Worker:
        with self._lock:
            if self._is_closed:
                raise WorkerLost("the run has ended")
            if self._idle:
                return self._idle.pop()
            self._started.append(Worker())
            return self._started[-1]


def _widen(pipe: IO[bytes]) -> None:
    """A thread waits for Python's lock after each read, so a few large reads are quicker."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    collect_garbage_seldom()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the parent ends it, between two files
    orders: SimpleQueue[Any] = SimpleQueue()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's stray print must not enter the pipe
    threading.Thread(target=_take_orders, args=[orders], daemon=True).start()

    def ask(message: Any) -> Any:
        try:
            _write(answers, (_ASKS, message))
        except OSError:
            os._exit(1)
        return orders.get()

    try:
        while True:
            try:
                _write(answers, (_ENDED, orders.get()(ask)))
            except Klog2OtelError as error:
                _write(answers, (_ENDED, error))
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # Python aborts at a usual exit, since the thread holds the lock of stdin


def _take_orders(orders: "SimpleQueue[Any]") -> None:
    """The parent's process id would not tell its end: in a Windows venv a launcher is between."""
    try:
        while True:
            orders.put(pickle.load(sys.stdin.buffer))
    except (EOFError, OSError, pickle.UnpicklingError):
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    _serve()
