"""Printed clocks have no zone, and klog's has no year. This supplies both, and records when it
had to assume one. The zone of the machine that runs it plays no part."""

from collections.abc import Iterator
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import NamedTuple

from klog2otel.common import times
from klog2otel.common.times import (
    CLOCK_SLACK,
    DAY,
    MINUTE,
    OUT_OF_ORDER,
    QUARTER,
    SECOND,
    Stamp,
    real_offset,
)
from klog2otel.envelopes.line import Line

_YEAR = DAY * 1461 // 4
_FIRST_DELAY = 120 * SECOND  # a shipper may stamp a line well after it was written
_LATER_DELAY = 10 * SECOND  # but a growing backlog must not pass for a change of zone


class Correction(NamedTuple):
    """What is known before a log is read again."""

    near_ns: int | None = None  # a local time close to its first line
    offset_ns: int | None = None


def nearest_midnight(month: int, day: int, near_ns: int) -> int | None:
    return _nearest_midnight(month, day, near_ns // DAY)


@lru_cache(maxsize=256)
def _nearest_midnight(month: int, day: int, near_day: int) -> int | None:
    year = times.to_datetime(near_day * DAY).year
    days = (times.midnight_ns(year + step, month, day) for step in (0, 1, -1, 2, -2))
    return min(filter(None, days), key=lambda ns: abs(ns - near_day * DAY), default=None)


@lru_cache(maxsize=256)
def _offsets(zone: tzinfo, local_quarter: int) -> tuple[int, int]:
    """A local time's offset: two different ones in the hour that a zone repeats."""
    local = times.to_datetime(local_quarter * QUARTER).replace(tzinfo=zone)
    return times.offset_of(local), times.offset_of(local.replace(fold=1))


@lru_cache(maxsize=16)
def _utc_day_of_both(stamp_start: str, stamp_end: str, month_and_day: str) -> int | None:
    """The day of a stamp that is in UTC and names the same day as klog does."""
    if stamp_end != "Z" or stamp_start[4:] != f"-{month_and_day[:2]}-{month_and_day[2:]}T":
        return None
    return times.instant_ns(f"{stamp_start}00:00:00Z")


class Clock:
    """Follows one log through time."""

    def __init__(
        self,
        zone: tzinfo | None,
        offset: int | None,
        near_ns: int,
        year_assumed: bool,
        knows_day: bool,
    ) -> None:
        self._zone = zone
        self._offset = offset
        self._near_ns = near_ns  # a local time close to the next line's
        self._last_ns: int | None = None
        self._minutes: tuple[str, str, int] | None = None  # those of the last stamp and clock
        self._console_ahead_ns = 0  # a console may print stamps in its viewer's zone, unnamed
        self.year_assumed = year_assumed
        self._knows_day = knows_day
        self._assumed_ns: int | None = None  # the first local time whose year was assumed
        self._true_ns: int | None = None  # the same time in the year that a block then showed
        self.zone_assumed = False
        self._first_offset = offset  # daylight saving may change it later
        self.began_in_repeated_hour = False

    @property
    def zone(self) -> tzinfo:
        return self._zone or times.fixed_zone(self._offset or 0)

    @property
    def own_zone(self) -> tzinfo | None:
        """None if the user named the zone, or if no line has needed one."""
        return None if self._zone or self._last_ns is None else self.zone

    @property
    def has_daylight_saving(self) -> bool:
        return (
            self._zone is not None and self._zone is not UTC and self._zone.utcoffset(None) is None
        )

    @property
    def assumed_year(self) -> int | None:
        """The year that the log was given, if no line has confirmed it."""
        if self.year_assumed and self._assumed_ns:
            return times.to_datetime(self._assumed_ns).year
        return None

    @property
    def correction(self) -> "Correction | None":
        """What a later line showed to be wrong with the times of the earlier ones."""
        if self._true_ns:  # the lines in the wrong year may yet show an earlier zone
            return Correction(near_ns=self._true_ns)
        if self.zone_assumed and self._first_offset:
            return Correction(offset_ns=self._first_offset)
        return None

    def on_current_day(self, of_day_ns: int, line: Line) -> int:
        """The instant of a clock with no date, on the day of the lines around it; else 0."""
        if line.local_time:
            self.local_of_klog(line.local_time)
        elif line.stamp is not None and (parts := times.split_stamp(line.stamp)):
            self._near_ns, self._knows_day = parts[0], True
        if not self._knows_day:
            return 0
        local = self._near_ns + (of_day_ns - self._near_ns + DAY // 2) % DAY - DAY // 2
        return local - self.offset_at(local, line.stamp)

    def instant_of(self, line: Line) -> int | None:
        """The time of a line with no klog header."""
        parts = None if line.stamp is None else times.split_stamp(line.stamp)
        if parts and parts[1] is not None:
            return parts[0] - parts[1]
        if parts:
            is_consoles = line.from_store and line.stamp is line.outer_stamp
            local: int | None = parts[0] - (self._console_ahead_ns if is_consoles else 0)
        else:
            local = self.local_of_klog(line.local_time) if line.local_time else None
        return local - self.offset_at(local, None) if local else None

    def local_of_klog(self, day_and_time: str, stamp: Stamp | None = None) -> int | None:
        """Read `0325 16:58:58` in the year that puts it closest to the lines around it."""
        if isinstance(stamp, str) and self._is_on_day_of(stamp, day_and_time[:4]):
            stamp = None
        if stamp is not None and (parts := times.split_stamp(stamp)):
            stamped = nearest_midnight(int(day_and_time[:2]), int(day_and_time[2:4]), parts[0])
            if stamped and abs(stamped - parts[0]) < 2 * DAY:
                self._near_ns, self.year_assumed = parts[0], False
                if parts[1] is None:
                    ahead = parts[0] - stamped - times.time_of_day_ns(day_and_time[5:])
                    self._console_ahead_ns = round(ahead / QUARTER) * QUARTER
        midnight = nearest_midnight(int(day_and_time[:2]), int(day_and_time[2:4]), self._near_ns)
        if midnight is None:
            return None
        self._near_ns, self._knows_day = midnight + times.time_of_day_ns(day_and_time[5:]), True
        if self.year_assumed and self._assumed_ns is None:
            self._assumed_ns = self._near_ns
        return self._near_ns

    def is_repeated(self, day_and_time: str) -> bool:
        """Whether klog's clock reads so twice, since daylight saving ends. It changes nothing."""
        midnight = nearest_midnight(int(day_and_time[:2]), int(day_and_time[2:4]), self._near_ns)
        if midnight is None or self._zone is None:
            return False
        local = midnight + times.time_of_day_ns(day_and_time[5:13])
        first, second = _offsets(self._zone, local // QUARTER)
        return first > second

    def saw_date(self, local_ns: int) -> None:
        """Take the year from a block."""
        if self.year_assumed:
            if self._assumed_ns and abs(local_ns - self._near_ns) > 200 * DAY:
                years = round((local_ns - self._near_ns) / _YEAR)
                self._true_ns = self._assumed_ns + years * _YEAR
            self.year_assumed = False
        self._near_ns = local_ns

    def saw_offset(self, offset: int) -> None:
        self._offset = offset
        if self._first_offset is None:
            self._first_offset = offset

    def saw_neighbour(self, stamp: Stamp) -> None:
        """A zoned time on a line right after a klog line, as the embedded etcd writes."""
        parts = times.split_stamp(stamp)
        if parts and parts[1] is not None and abs(parts[0] - self._near_ns) < CLOCK_SLACK:
            if parts[1]:
                self.saw_offset(parts[1])
            elif self._first_offset is None:
                # Many loggers print UTC in any zone, so it never replaces an offset that is known.
                self._first_offset = 0

    def offset_at(self, local_ns: int, stamp: Stamp | None, length_ns: int = 0) -> int:
        """The offset of a clock that read `local_ns`, `length_ns` before a line was logged."""
        if isinstance(stamp, str) and self._offset is not None and self._zone is None:
            minutes = stamp[:16], stamp[-1:], (local_ns + length_ns) // MINUTE
            stamp, self._minutes = None if minutes == self._minutes else stamp, minutes
        instant = None if stamp is None else times.instant_ns(stamp)
        if self._zone is not None:
            offset = self._named_offset(self._zone, local_ns, length_ns, instant)
        else:
            if instant is not None:
                delay = _FIRST_DELAY if self._offset is None else _LATER_DELAY
                if (seen := real_offset(local_ns + length_ns, instant, delay)) is not None:
                    self.saw_offset(seen)
            self.zone_assumed |= self._offset is None
            offset = self._offset or 0
        self._last_ns = local_ns + length_ns - offset
        return offset

    def _is_on_day_of(self, stamp: str, month_and_day: str) -> bool:
        """The short cut for a runtime's stamp, which tells nothing new until the day changes."""
        day = _utc_day_of_both(stamp[:11], stamp[-1:], month_and_day)
        return day is not None and not self.year_assumed and 0 <= self._near_ns - day < DAY

    def _named_offset(self, zone: tzinfo, local: int, length: int, instant: int | None) -> int:
        first, second = _offsets(zone, local // QUARTER)
        if first <= second:
            return first
        logged = local + length
        if instant is not None:
            return min(first, second, key=lambda offset: abs(logged - offset - instant))
        if self._last_ns is None:
            self.began_in_repeated_hour = True
            return first
        went_back = logged - first < self._last_ns - OUT_OF_ORDER
        return second if went_back else first


def assumptions(zone_assumed: bool, assumed_year: int | None) -> Iterator[str]:
    if zone_assumed:
        yield "the log names no time zone, so UTC is assumed; set it with --timezone"
    if assumed_year:
        yield f"the log names no year, so {assumed_year} is assumed; set it with --year"
