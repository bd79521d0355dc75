"""Lines whose header has not been seen. It may yet come: in a reversed export, or in an older
file that was named later. Those that are never claimed are reported."""

from collections.abc import Callable
from typing import NamedTuple

from klog2otel.common.limits import MAX_BLOCK_GAP, MAX_WINDOW_BYTES
from klog2otel.error_classes import abridged, classify
from klog2otel.readers.blocks.grammar import ItemLine, LineContent
from klog2otel.readers.blocks.subjects import printed_subject
from klog2otel.readers.entries import MAX_QUOTE_LENGTH
from klog2otel.readers.writers import component_of
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Role
from klog2otel.records.provenance import API_SERVER, LogName, Origin, Place, Quote, Writer
from klog2otel.report import Notice


class Orphan(NamedTuple):
    content: LineContent
    file: str
    line: int
    text: str
    log: LogName
    origin: Origin
    ended_ns: int  # of a step; 0 if nothing tells its day


class Orphans:
    def __init__(self, on_lost: Callable[[Notice | Fact], None]) -> None:
        self._on_lost = on_lost
        self.by_number: dict[str | None, list[Orphan]] = {}
        self._count = self._size = 0

    def add(self, number: str | None, orphan: Orphan) -> None:
        self.by_number.setdefault(number, []).append(orphan)
        self._count += 1
        self._size += len(orphan.text)
        while self._count > MAX_BLOCK_GAP or self._size > MAX_WINDOW_BYTES:
            self._give_up(next(iter(self.by_number)))

    def take(self, number: str | None) -> list[Orphan]:
        orphans = self.by_number.pop(number, [])
        self._count -= len(orphans)
        self._size -= sum(len(orphan.text) for orphan in orphans)
        return orphans

    def _give_up(self, number: str | None) -> None:
        for orphan in self.take(number):
            self.report(number, orphan)

    def give_up_all(self) -> None:
        for number in list(self.by_number):
            self._give_up(number)

    def report(self, number: str | None, orphan: Orphan) -> None:
        if number is None:  # a bare `[1s] [1s] text` need not be part of any block
            return
        message = f"Trace[{number}] has no header that this line fits"
        self._on_lost(Notice("skipped", message, orphan.file, orphan.line))
        if isinstance(orphan.content, ItemLine) and not orphan.content.is_nested:
            self._on_lost(_as_fact(orphan, orphan.content))


def _as_fact(orphan: Orphan, step: ItemLine) -> Fact:
    """A step gives no span without its header, but it still tells what was slow."""
    subject = printed_subject("step", step.name, step.fields)
    shown = None if subject.role is Role.OTHER else API_SERVER
    writer = Writer(*orphan.log, orphan.origin, None, component_of(orphan.origin, shown))
    text = abridged(orphan.text.strip(), MAX_QUOTE_LENGTH)
    return Fact(
        FactKind.HEADERLESS_STEP,
        writer,
        Quote(text, "I", orphan.ended_ns, Place(orphan.file, orphan.line)),
        subject.name,
        subject.failure.message if subject.failure else "",
        max(step.length_ns, 0),
        failure=subject.failure,
        role=subject.role,
        error=classify(subject.failure.message) if subject.failure else None,
    )
