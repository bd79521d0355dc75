"""What parsing yields. Times are nanoseconds since the epoch."""

from dataclasses import dataclass
from typing import Literal

from klog2otel.records.origin import Origin

WEBHOOK_CALLS = ("Call validating webhook", "Call mutating webhook")


@dataclass(slots=True)
class Entry:
    """A log entry that is no part of a block."""

    time_ns: int | None
    severity: str
    caller: str
    message: str
    origin: Origin
    pid: str | None
    file: str
    line: int


@dataclass(slots=True)
class Item:
    """A block's header, one of its steps, or a nested trace."""

    kind: Literal["trace", "nested", "step"]
    name: str
    fields: str  # as printed
    parent: int  # an index into the block's items; -1 for the header
    start_ns: int
    end_ns: int
    printed_ms: int | None
    inferred: bool = False


@dataclass(slots=True)
class Block:
    number: int | None
    items: list[Item]  # the header first, then in printed order
    damage: str | None  # why it is incomplete
    origin: Origin
    pid: str | None
    prefix: str
    file: str
    lines: list[tuple[int, str]]
