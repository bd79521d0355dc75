"""The passing of time among the chunks of a source that is still being written."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from klog2otel.common.background import queued
from klog2otel.common.ticks import TICK, Tick

_SHORTEST_WAIT_SECONDS = 0.005
_QUEUED_CHUNKS = 4


def with_ticks(
    chunks: Iterator[bytes], stop: threading.Event, wait: Callable[[], float]
) -> Generator[bytes | Tick, None, None]:
    """Pass chunks on, with a TICK after each `wait`. Once `stop` is set, end with what has come."""
    with closing(queued(chunks, _QUEUED_CHUNKS)) as arrived:
        due = time.monotonic() + wait()
        last_reads = _QUEUED_CHUNKS + 2
        while last_reads:
            last_reads -= stop.is_set()
            try:
                item = arrived.get(timeout=max(due - time.monotonic(), _SHORTEST_WAIT_SECONDS))
            except queue.Empty:
                pass
            else:
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
            if time.monotonic() >= due and not stop.is_set():
                yield TICK
                due = time.monotonic() + wait()
