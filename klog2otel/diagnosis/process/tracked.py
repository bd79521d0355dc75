"""A block while it is being diagnosed."""

from collections.abc import Iterable

from msgspec import Struct

from klog2otel.records.operations import Operation


class Tracked(Struct, eq=False):
    block: Operation
    due_ns: int  # the log time until which it waits for the lines beside it
    seen_elsewhere: bool = False  # another file gave it already
    ticks: int = 0
    owner: "Tracked | None" = None  # the request that made this call


def shows_success(block: Operation) -> bool:
    return any(step.subject.proves_success for step in block.steps)


def distinct(blocks: Iterable[Tracked]) -> list[Operation]:
    """Each request once, in order of start. A call is replaced by the request that made it, and
    a cut copy by a whole one."""
    chosen = {}
    for block in ((tracked.owner or tracked).block for tracked in blocks):
        identity = block.identity
        if identity not in chosen or not block.damage:
            chosen[identity] = block
    return sorted((block.outline() for block in chosen.values()), key=lambda block: block.start_ns)
