"""What a log shows of its year and its zone, and what it must be told before it is read again."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from klog2otel.common.times import DAY, QUARTER, offset_of, to_datetime
from klog2otel.records.provenance import Writer

OffsetAt = tuple[int, int]  # an instant, and the offset from UTC that a clock had then

# One place for each rule of daylight saving. Where two fit, the earlier is the commoner.
_PLACES = """Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago
America/Denver America/Los_Angeles America/Anchorage America/Halifax America/St_Johns
Australia/Sydney Australia/Adelaide Pacific/Auckland Asia/Jerusalem America/Santiago
America/Sao_Paulo America/Mexico_City Africa/Cairo Asia/Tehran Atlantic/Azores""".split()


class Zone(NamedTuple):
    """An offset from UTC, and each instant from which it is another."""

    first_ns: int = 0
    changes: tuple[OffsetAt, ...] = ()

    def offset_at(self, instant_ns: int) -> int:
        return next((new for at, new in reversed(self.changes) if at <= instant_ns), self.first_ns)

    def offsets_of(self, local_ns: int) -> tuple[int, int]:
        """A local time's offset: two different ones in an hour that is repeated or left out."""
        offset = self.first_ns
        for at, new in self.changes:
            if local_ns < at + min(offset, new):
                break
            if local_ns < at + max(offset, new):
                return offset, new
            offset = new
        return offset, offset

    def during(self, start_ns: int, end_ns: int) -> "Zone":
        """Without the changes that are more than a day outside that time."""
        within = tuple(c for c in self.changes if start_ns - DAY < c[0] < end_ns + DAY)
        return Zone(self.offset_at(start_ns - DAY), within)


def zone_through(seen: Sequence[OffsetAt], by_any_change: bool = False) -> Zone | None:
    """The zone that has these offsets. None if daylight saving does not explain a change, unless
    any change will do: that one is then put where its new offset was first seen."""
    changes = []
    for before, after in pairwise(seen):
        if before[1] != after[1]:
            at = _change_between(before, after) or (after[0] if by_any_change else None)
            if at is None:
                return None
            changes.append((at, after[1]))
    return Zone(seen[0][1], tuple(changes)) if seen else None


@lru_cache(maxsize=256)
def _change_between(before: OffsetAt, after: OffsetAt) -> int | None:
    from zoneinfo import ZoneInfo

    for place in map(ZoneInfo, _PLACES):
        if all(offset_of(to_datetime(at, place)) == offset for at, offset in (before, after)):
            early, late = before[0] // QUARTER, after[0] // QUARTER
            while late - early > 1:
                middle = (early + late) // 2
                is_early = offset_of(to_datetime(middle * QUARTER, place)) == before[1]
                early, late = (middle, late) if is_early else (early, middle)
            return late * QUARTER
    return None


class Correction(NamedTuple):
    """What is known before a log is read again."""

    near_ns: int | None = None  # a local time close to its first line
    zone: Zone | None = None
    unordered_files: frozenset[str] = frozenset()  # joined from parts in the wrong order


class Witness(NamedTuple):
    """A block, an `HTTP` line or a timeout line that names an audit id."""

    writer: Writer
    audit_id: str
    time_ns: int
    is_at_end: bool  # of its request, as a timeout line is; the others give its start


class ClockRead(NamedTuple):
    """What a log's own lines have shown by its end."""

    start_ns: int  # by its local clock, in the year that it showed; 0 if no line has such a time
    end_ns: int
    zone: Zone | None  # None if it shows none, or if the user's was taken
    zone_assumed: bool
    year_assumed: bool
    correction: Correction | None  # if some of its lines were given a wrong time
