"""A block whose items have been placed in time, with their names and fields still as printed."""

from msgspec import Struct

from klog2otel.records.operations import Level
from klog2otel.records.origin import Origin


class Item(Struct, gc=False):
    """A block's header, one of its steps, or a nested trace."""

    level: Level
    name: str
    fields: str  # as printed
    parent: int  # an index into the block's items; -1 for the header
    start_ns: int
    end_ns: int
    printed_ms: int | None
    inferred: bool = False


class Block(Struct, gc=False):
    number: int | None
    items: list[Item]  # the header first, then in printed order
    damage: str | None  # why it is incomplete
    origin: Origin
    pid: str | None
    prefix: str
    file: str
    lines: list[tuple[int, str]]
