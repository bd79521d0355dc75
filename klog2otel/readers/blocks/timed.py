"""A block whose items have been placed in time."""

from collections.abc import Iterable

from msgspec import Struct

from klog2otel.records.operations import Step
from klog2otel.records.origin import Origin
from klog2otel.records.provenance import Place


class Block(Struct, gc=False):
    number: int | None
    items: list[Step]  # the header first, with the parent -1; then the others in printed order
    damage: str | None  # why it is incomplete
    origin: Origin
    pid: str | None
    prefix: str
    place: Place
    lines: Iterable[tuple[int, str]]  # can be gone through only once
    line_count: int
    characters: int  # of its lines
