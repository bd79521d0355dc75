"""A block while its lines are still arriving, and its header in any dialect, placed in time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from re import Match
from typing import NamedTuple

from msgspec import Struct

from klog2otel.common import times
from klog2otel.common.klog_format import unescaped
from klog2otel.common.times import MINUTE, MS, SECOND
from klog2otel.envelopes.line import Line
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.grammar import ItemLine, OldStep
from klog2otel.readers.clock import Clock
from klog2otel.records.operations import Step
from klog2otel.records.provenance import Origin

_PROMPT_LAG = 20 * MS
_LONGEST_LAG = 6 * SECOND  # starved processes were seen to print 4.5 s late


class Block(Struct, gc=False):
    """What a draft becomes once its items have been placed in time."""

    number: int | None
    items: list[Step]  # the header first, with the parent -1; then the others in printed order
    damage: str | None  # why it is incomplete
    origin: Origin
    pid: str | None
    prefix: str
    file: str
    line_numbers: Sequence[int]
    lines: Sequence[str]


class KlogHeader(NamedTuple):
    day_and_time: str  # 0325 16:58:58
    microseconds: str
    pid: str
    caller: str


class Header(Struct):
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
    klog: KlogHeader | None
    clock: Clock
    lines: list[tuple[int, str]]
    expires: int
    from_store: bool  # a log store may have swapped its lines
    header: Header | None = None
    rows: list[ItemLine | OldStep | None] = field(default_factory=list)  # None: an unreadable line
    duration_ns: int | None = None  # from END
    damage: str | None = None
    repeated: bool = False  # its header came twice, so its other lines may too
    shuffled: bool = False  # some lines came before the header or after END
    idle_ticks: int = 0

    @property
    def may_print_zero_seconds(self) -> bool:
        caller = self.klog.caller if self.klog else self.line.caller
        return grammar.may_print_zero_seconds(caller or "")

    @property
    def has_old_steps(self) -> bool:
        return bool(self.rows) and type(self.rows[0]) is OldStep

    def ends_after(self, duration_ns: int) -> bool:
        """Whether an END line agrees with the header's total."""
        total = self.header.total_ns if self.header else None
        return total is None or abs(duration_ns - total) < 2 * MS

    def read_header(self, text: str) -> Header | None:
        """None unless it is whole."""
        if match := grammar.HEADER.match(text):
            self.header = self._dated_header(match[1], match, int(match["total"]) * MS)
        elif match := grammar.OLD_HEADER.match(text):
            self.header = header = self._old_header(match[1], match)
            if header and match["total"]:
                header.total_ns = abs(times.duration_ns(match["total"]) or 0)
            elif header:
                header.logged_ns = self._logged_ns()
        return self.header

    def read_cut_header(self, text: str) -> None:
        """Take what is left of a header whose end is missing."""
        match = grammar.CUT_HEADER.match(text)
        if not match or (match[2] is None and match.end() < len(text)):
            return
        name, rest = match[1].removesuffix(">") if match[2] is None else match[1], match[2] or ""
        if dated := grammar.CUT_AFTER_DATE.match(rest):
            self.header = self._dated_header(name, dated, None)
        elif started := grammar.CUT_AFTER_STARTED.match(rest):
            self.header = self._old_header(name, started)
        else:  # the last field may be cut anywhere, so it goes
            fields = grammar.join_fields(grammar.split_fields(rest)[:-1])
            self.header = Header(unescaped(name), fields, None)
        if header := self.header:
            header.cut, header.logged_ns = True, self._logged_ns()
            if header.local_ns is None and header.logged_ns is not None:
                logged = times.to_datetime(header.logged_ns, self.clock.zone)
                header.offset_ns = times.offset_of(logged)

    def _dated_header(self, name: str, match: Match[str], total_ns: int | None) -> Header | None:
        fields, date, time, milli = match.group("fields", "date", "time", "milli")
        midnight = grammar.midnight_of(date)
        if midnight is None or time[:2] > "23" or time[3] > "5" or time[6] > "5":
            return None
        local = midnight + times.time_of_day_ns(time) + int(milli) * MS
        self.clock.saw_date(local)
        if total_ns is not None and time.endswith("00") and self.may_print_zero_seconds:
            local += self._lost_seconds(local + total_ns)
        offset = self.clock.offset_at(local, self.line.stamp, total_ns or 0)
        return Header(unescaped(name), fields.removesuffix(" "), local, offset, total_ns)

    def _old_header(self, name: str, match: Match[str]) -> Header | None:
        fields, started = match.group("fields", "started")
        local, offset = times.split_stamp(f"{started[:10]} {started[10:].lstrip()}") or (0, None)
        if offset is None:
            return None
        self.clock.saw_date(local)
        self.clock.saw_offset(offset, local - offset)
        return Header(unescaped(name), fields.removesuffix(" "), local, offset, old=True)

    def _klog_local_ns(self) -> int | None:
        klog = self.klog
        if klog and (local := self.clock.local_of_klog(klog.day_and_time, self.line.stamp)):
            return local + int(klog.microseconds) * 1000
        return None

    def _logged_ns(self) -> int | None:
        if (local := self._klog_local_ns()) is None:
            return times.instant_ns(self.line.stamp)
        return local - self.clock.offset_at(local, self.line.stamp)

    def _lost_seconds(self, printed_end_ns: int) -> int:
        """Early 1.19 prints a header's seconds as 00. The logging time gives them back, when the
        gap is whole seconds or too long to be lag. An envelope's time is too loose for this."""
        logged = self._klog_local_ns()
        if logged is None and self.line.caller:
            logged = times.instant_ns(self.line.stamp)
        if logged is None:
            return 0
        gap = (logged - printed_end_ns + MS) % times.QUARTER  # whatever the zone
        is_lost = gap < MINUTE and (gap % SECOND < _PROMPT_LAG or gap > _LONGEST_LAG)
        return gap // SECOND * SECOND if is_lost else 0
