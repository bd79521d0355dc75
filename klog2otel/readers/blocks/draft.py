"""A block while its lines are still arriving."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from klog2otel.envelopes.line import Line

# indent, mark, name, fields, milliseconds, clock, the clock's milliseconds, closing brackets
Row = tuple[str, ...]


class OldStep(NamedTuple):
    elapsed_ns: int
    length_ns: int
    text: str


@dataclass(slots=True)
class Header:
    name: str
    fields: str
    local_ns: int | None  # the start as printed; None if a cut took it
    offset_ns: int = 0
    total_ns: int | None = None
    old: bool = False  # up to 1.18: exact total, optional END
    cut: bool = False
    logged_ns: int | None = None  # only where the header alone cannot time the block


@dataclass(slots=True, eq=False)
class Draft:
    number: str | None
    line: Line
    file: str
    # severity, day and time, microseconds, pid, caller: those of the header's klog line
    klog: tuple[str, ...] | None
    lines: list[tuple[int, str]]
    expires: int
    header: Header | None = None
    rows: list[Row | OldStep | None] = field(default_factory=list)  # None: an unreadable line
    duration_ns: int | None = None  # from END
    damage: str | None = None
    repeated: bool = False  # its header came twice, so its other lines may too
    shuffled: bool = False  # some lines came before the header or after END
    from_store: bool = False  # a log store may have swapped its lines
    idle_ticks: int = 0

    @property
    def caller(self) -> str:
        return self.klog[4] if self.klog else self.line.caller or ""

    def ends_after(self, duration_ns: int) -> bool:
        """Whether an END line agrees with the header's total."""
        total = self.header.total_ns if self.header else None
        return total is None or abs(duration_ns - total) < 2_000_000


@lru_cache(maxsize=64)
def may_print_zero_seconds(caller: str) -> bool:
    """1.19 to 1.21 log from trace.go:205 or above it; the fault was mended before :219."""
    file, _, line = caller.rpartition(":")
    return not (file.endswith("trace.go") and line.isdecimal() and int(line[:9]) > 205)
