"""Lines whose header has not been seen. It may yet come: in a reversed export, or in an older
file that was named later. Those that are never claimed are reported."""

from collections.abc import Callable
from typing import NamedTuple

from klog2otel.common.limits import MAX_BLOCK_GAP
from klog2otel.readers.blocks.draft import OldStep, Row
from klog2otel.report import Notice


class Orphan(NamedTuple):
    content: Row | OldStep | int  # an END line is its duration
    file: str
    line: int
    text: str


class Orphans:
    def __init__(self, notify: Callable[[Notice], None]) -> None:
        self._notify = notify
        self.by_number: dict[str | None, list[Orphan]] = {}
        self._count = 0

    def add(self, number: str | None, orphan: Orphan) -> None:
        self.by_number.setdefault(number, []).append(orphan)
        self._count += 1
        if self._count > MAX_BLOCK_GAP:
            self.give_up(next(iter(self.by_number)))

    def take(self, number: str | None) -> list[Orphan]:
        orphans = self.by_number.pop(number, [])
        self._count -= len(orphans)
        return orphans

    def give_up(self, number: str | None) -> None:
        for orphan in self.take(number):
            self.report(number, orphan)

    def give_up_all(self) -> None:
        for number in list(self.by_number):
            self.give_up(number)

    def report(self, number: str | None, orphan: Orphan) -> None:
        if number is not None:  # a bare `[1s] [1s] text` need not be part of any block
            message = f"Trace[{number}] has no header that this line fits"
            self._notify(Notice("skipped", message, orphan.file, orphan.line))
