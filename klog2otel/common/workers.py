"""Runs jobs in child processes, which are spoken to over their stdin and stdout.

`multiprocessing` would import the caller's script again, and leave workers behind after kill -9.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Protocol, TypeVar

from klog2otel.common.garbage_collection import collect_garbage_seldom
from klog2otel.errors import Klog2OtelError

T = TypeVar("T")
Ask = Callable[
    [Any], Any
]  # takes a message to the process that gave the job, and waits for a reply
Job = Callable[[Ask], T]  # must be picklable, such as a `partial` of a module's function

_ASKS, _RETURNED, _RAISED = range(3)


class WorkerLost(Exception):
    """The process that ran a job died."""


class Workers(Protocol):
    slots: int  # how many jobs to run at once

    def run(self, job: Job[T], answer: Ask) -> T: ...
    def close(self) -> None: ...


class LocalWorkers:
    """Any thread may call `run`. A process is started whenever none is idle."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._is_closed = False

    def run(self, job: Job[T], answer: Ask) -> T:
        child = self._take_child()
        assert child.stdin and child.stdout
        try:
            _write(child.stdin, job)
            while (message := pickle.load(child.stdout))[0] == _ASKS:
                _write(child.stdin, answer(message[1]))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _end(child)
            raise WorkerLost(f"exit code {child.returncode}") from None
        self._idle.append(child)
        if message[0] == _RAISED:
            raise message[1]
        result: T = message[1]
        return result

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for child in self._started:
            _end(child)

    def _take_child(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise WorkerLost("the run has ended")
            if self._idle:
                return self._idle.pop()
            self._started.append(_start())
            return self._started[-1]


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,  # Ctrl-C is the parent's to handle
    )


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    for pipe in filter(None, (child.stdin, child.stdout)):
        with suppress(OSError):
            pipe.close()


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve(parent: int) -> None:
    collect_garbage_seldom()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the parent ends it, between two files
    orders, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's stray print must not enter the pipe
    threading.Thread(target=_die_with, args=[parent], daemon=True).start()

    def ask(message: Any) -> Any:
        try:
            _write(answers, (_ASKS, message))
            return pickle.load(orders)
        except (EOFError, OSError):
            os._exit(1)

    with suppress(EOFError, BrokenPipeError):
        while True:
            try:
                _write(answers, (_RETURNED, pickle.load(orders)(ask)))
            except Klog2OtelError as error:
                _write(answers, (_RAISED, error))
    os._exit(0)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
