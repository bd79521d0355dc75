"""Waiting for an iterator with a timeout, by running it in a thread."""

import threading
from collections.abc import Iterable
from queue import Queue
from typing import TypeVar

T = TypeVar("T")


def queued(items: Iterable[T], room: int) -> "Queue[T | Exception | None]":
    """The items as they come, and then None, or the error that ended them."""
    arrived: Queue[T | Exception | None] = Queue(room)

    def pump() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    return arrived
