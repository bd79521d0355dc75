"""Workers as child processes, spoken to over their stdin and stdout.

`multiprocessing` would import the caller's script again, and leave workers behind after kill -9.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from klog2otel.batch.tasks import Ask, Grant, Message, Outcome, Task, WorkerLost
from klog2otel.common.garbage_collection import collect_garbage_seldom


class LocalWorkers:
    """Each thread that calls `run` has a process of its own."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._children: dict[int, subprocess.Popen[bytes]] = {}

    def run(self, task: Task, answer: Ask) -> Outcome:
        thread = threading.get_ident()
        if thread not in self._children:
            self._children[thread] = _start()
        child = self._children[thread]
        assert child.stdin and child.stdout
        try:
            _write(child.stdin, task)
            while not isinstance(message := pickle.load(child.stdout), Outcome):
                _write(child.stdin, answer(message))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _end(self._children.pop(thread))
            raise WorkerLost(f"exit code {child.returncode}") from None
        return message

    def close(self) -> None:
        for child in list(self._children.values()):
            _end(child)


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,  # Ctrl-C is the coordinator's to handle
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


def _serve() -> None:
    from klog2otel.batch.work import work

    collect_garbage_seldom()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the coordinator ends it, between two files
    orders, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's stray print must not enter the pipe
    threading.Thread(target=_die_with_parent, args=[os.getppid()], daemon=True).start()

    def ask(message: Message) -> Grant | None:
        try:
            _write(answers, message)
            grant: Grant | None = pickle.load(orders)
        except (EOFError, OSError):
            os._exit(1)
        return grant

    with suppress(EOFError, BrokenPipeError):
        while True:
            _write(answers, work(pickle.load(orders), ask))
    os._exit(0)


def _die_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    _serve()
