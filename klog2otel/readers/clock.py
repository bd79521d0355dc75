"""Printed clocks have no zone, and klog's has no year. This supplies both, and records when it
had to assume one. The zone of the machine that runs it plays no part."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import lru_cache, partial

from klog2otel.common import times
from klog2otel.common.times import DAY, HOUR, OUT_OF_ORDER, QUARTER, SECOND, Stamp, real_offset
from klog2otel.envelopes.line import Line
from klog2otel.records.clocks import ClockRead, Correction, OffsetAt, Zone, zone_through

_FIRST_DELAY = 120 * SECOND  # a shipper may stamp a line well after it was written
_LATER_DELAY = 10 * SECOND  # but a growing backlog must not pass for a change of zone
_SAME_SEASON = 31 * DAY  # a stamp this near to the lines around it tells their year
_MAX_OFFSETS_SEEN = 200


@lru_cache(maxsize=4)
def _parts_of(day_and_time: str) -> tuple[int, int, int]:
    return int(day_and_time[:2]), int(day_and_time[2:4]), times.time_of_day_ns(day_and_time[5:])


def nearest_midnight(month: int, day: int, near_ns: int) -> int | None:
    return _nearest_midnight(month, day, near_ns // DAY)


@lru_cache(maxsize=256)
def _nearest_midnight(month: int, day: int, near_day: int) -> int | None:
    year = times.to_datetime(near_day * DAY).year
    days = (times.midnight_ns(year + step, month, day) for step in (0, 1, -1, 2, -2))
    return min(filter(None, days), key=lambda ns: abs(ns - near_day * DAY), default=None)


@lru_cache(maxsize=256)
def _offsets_in_quarter(zone: tzinfo, local_quarter: int) -> tuple[int, int]:
    local = times.to_datetime(local_quarter * QUARTER).replace(tzinfo=zone)
    return times.offset_of(local), times.offset_of(local.replace(fold=1))


def _offsets_in(zone: tzinfo, local_ns: int) -> tuple[int, int]:
    return _offsets_in_quarter(zone, local_ns // QUARTER)


class Clock:
    """Follows one log through time, and notes what its lines show of the year and the zone."""

    def __init__(
        self,
        users_zone: tzinfo | None,
        shown: Zone | None,
        near_ns: int,
        year_assumed: bool,
        knows_day: bool,
    ) -> None:
        """`shown` is the zone that the log's head showed, or an earlier reading."""
        self._users_zone = users_zone
        # Gives a local time's offset, and two of them in the hour that a zone repeats.
        self._rule: Callable[[int], tuple[int, int]] | None = None
        if users_zone:
            self._rule, shown = partial(_offsets_in, users_zone), None
        elif shown and shown.changes:
            self._rule = shown.offsets_of
        self._offset = self._first_offset = shown.first_ns if shown else None
        self._near_ns = near_ns  # a local time close to the next line's
        self._knows_day, self.year_assumed = knows_day, year_assumed
        self._is_after_local_time = self._has_zoned_lines = False
        self._start_ns = self._end_ns = 0  # local
        self._first_undated_ns = 0  # the first local time that was printed with no year
        self._last_ns: int | None = None
        self._console_ahead_ns = 0  # a console may print stamps in its viewer's zone, unnamed
        self._had_wrong_year = self._took_utc = self._had_unstamped_line = False
        self._seen: list[OffsetAt] = []  # the first and the last of each stretch
        self._votes: Counter[int] = Counter()
        self.has_users_year = False  # a date in the log outranks it
        self.journal_ahead_ns = 0  # of klog's clock: journalctl prints times in its reader's zone
        self.trusts_stamps = False  # a runtime or a journal wrote them, and not a log store
        self.overruled_by: int | None = None  # the offset that such stamps show against the user's
        self.began_in_repeated_hour = False

    @property
    def zone(self) -> tzinfo:
        return self._users_zone or times.fixed_zone(self._offset or 0)

    @property
    def own_zone(self) -> tzinfo | None:
        """None if the user named the zone, or if no line has needed one."""
        return None if self._users_zone or self._last_ns is None else self.zone

    @property
    def zone_assumed(self) -> bool:
        return self._took_utc and self._zone_shown() != Zone()

    @property
    def assumed_year(self) -> int | None:
        """The year that the log was given, if no line has confirmed it."""
        if self.year_assumed and self._start_ns:
            return times.to_datetime(self._start_ns).year
        return None

    def read_so_far(self) -> ClockRead:
        zone, year_assumed = self._zone_shown(), self.assumed_year is not None
        came_late = zone and self._took_utc and zone.first_ns
        changed = zone and zone.changes and self._had_unstamped_line and not self._rule
        is_wrong = self._had_wrong_year or came_late or changed
        correction = Correction(None if year_assumed else self._first_undated_ns or None, zone)
        assumed = self._took_utc and zone is None, year_assumed
        return ClockRead(
            self._start_ns, self._end_ns, zone, *assumed, correction if is_wrong else None
        )

    def on_current_day(self, of_day_ns: int, line: Line) -> int:
        """The instant of a clock with no date, on the day of the lines around it; else 0."""
        if line.local_time:
            self._local_of_journal(line.local_time)
        elif line.stamp is not None and (parts := times.split_stamp(line.stamp)):
            self._near_ns, self._knows_day = parts[0], True
        if not self._knows_day:
            return 0
        local = self._near_ns + (of_day_ns - self._near_ns + DAY // 2) % DAY - DAY // 2
        return local - self.offset_at(local, line.stamp)

    def instant_of(self, line: Line) -> int | None:
        """The time of a line with no klog header."""
        parts = None if line.stamp is None else times.split_stamp(line.stamp)
        local = self._local_of_journal(line.local_time) if line.local_time else None
        if parts and self.year_assumed:
            self._saw_year(parts[0], _SAME_SEASON)
        if parts and parts[1] is not None:
            if line.severity:
                self._saw_neighbour(parts[0], parts[1])
            return parts[0] - parts[1]
        if parts:
            is_consoles = line.from_store and line.stamp is line.outer_stamp
            local = parts[0] - (self._console_ahead_ns if is_consoles else 0)
        return local - self.offset_at(local, None) if local else None

    def local_of_klog(self, day_and_time: str, stamp: Stamp | None = None) -> int | None:
        """Read `0325 16:58:58` in the year that puts it closest to the lines around it."""
        month, day, of_day = _parts_of(day_and_time)
        if stamp is not None and (parts := times.split_stamp(stamp)):
            stamped = nearest_midnight(month, day, parts[0])
            if stamped and abs(stamped - parts[0]) < 2 * DAY:
                self.saw_date(parts[0])
                if parts[1] is None:
                    ahead = parts[0] - stamped - of_day
                    self._console_ahead_ns = round(ahead / QUARTER) * QUARTER
        midnight = nearest_midnight(month, day, self._near_ns)
        if midnight is None:
            return None
        self._near_ns = midnight + of_day
        self._knows_day = self._is_after_local_time = True
        self._first_undated_ns = self._first_undated_ns or self._near_ns
        return self._near_ns

    def is_repeated(self, day_and_time: str) -> bool:
        """Whether klog's clock reads so twice, since daylight saving ends. It changes nothing."""
        month, day, of_day = _parts_of(day_and_time)
        if not self._rule or (midnight := nearest_midnight(month, day, self._near_ns)) is None:
            return False
        first, second = self._rule(midnight + of_day)
        return first > second

    def saw_date(self, local_ns: int) -> None:
        """A line names its whole date, as a block does."""
        if self.year_assumed or self.has_users_year:
            self._saw_year(local_ns, times.END_OF_TIME)
            self.has_users_year = False
        self._near_ns = local_ns

    def saw_offset(self, offset: int, instant_ns: int) -> None:
        """A line names the offset of the local clock."""
        self._offset = offset
        self._saw_hint(offset, instant_ns)
        if self._first_offset is None:
            self._first_offset = self._votes.most_common(1)[0][0]

    def offset_at(self, local_ns: int, stamp: Stamp | None, length_ns: int = 0) -> int:
        """The offset of a clock that read `local_ns`, `length_ns` before a line was logged."""
        logged = local_ns + length_ns
        instant = None if stamp is None else times.instant_ns(stamp)
        offset = None if instant is None else self._stamped_offset(logged, instant)
        if offset is None:
            self._had_unstamped_line = True
            if self._rule:
                self._offset = self._one_of(self._rule(local_ns), logged, instant)
            self._took_utc |= self._offset is None
            offset = self._offset or 0
        self._last_ns = logged - offset
        if not self._start_ns or local_ns < self._start_ns:
            self._start_ns = local_ns
        if logged > self._end_ns:
            self._end_ns = logged
        return offset

    def _local_of_journal(self, day_and_time: str) -> int | None:
        if self.local_of_klog(day_and_time) is None:
            return None
        self._near_ns -= self.journal_ahead_ns
        return self._near_ns

    def _stamped_offset(self, logged_ns: int, instant_ns: int) -> int | None:
        """A store may have made its stamp from klog's clock, so the user's zone outranks it."""
        if self._rule and self._users_zone:
            offset = real_offset(logged_ns, instant_ns) if self.trusts_stamps else None
            if offset is None or offset in self._rule(logged_ns):
                return None
            self.overruled_by, self._rule = offset, None
        else:
            delay = _FIRST_DELAY if self._offset is None else _LATER_DELAY
            offset = real_offset(logged_ns, instant_ns, delay)
        if offset is not None:
            self.saw_offset(offset, instant_ns)
        return offset

    def _one_of(self, offsets: tuple[int, int], logged_ns: int, instant_ns: int | None) -> int:
        first, second = offsets
        if first <= second:
            return first
        if instant_ns is not None:
            return min(offsets, key=lambda offset: abs(logged_ns - offset - instant_ns))
        if self._last_ns is None:
            self.began_in_repeated_hour = True
            return first
        went_back = logged_ns - first < self._last_ns - OUT_OF_ORDER
        return second if went_back else first

    def _saw_year(self, local_ns: int, within_ns: int) -> None:
        """Move the lines so far into the year of a date, if that brings them close enough."""
        day = times.to_datetime(self._near_ns)
        midnight = nearest_midnight(day.month, day.day, local_ns)
        if not (self._knows_day or self._start_ns) or midnight is None:
            self._near_ns, self.year_assumed = local_ns, False
        elif abs(midnight - local_ns) < within_ns:
            shift = midnight - self._near_ns // DAY * DAY
            self._near_ns, self.year_assumed = self._near_ns + shift, False
            if shift and self._first_undated_ns:
                self._first_undated_ns += shift
                self._start_ns, self._end_ns = self._first_undated_ns, self._near_ns
                self._had_wrong_year = True

    def _saw_neighbour(self, reading_ns: int, offset: int) -> None:
        """A zoned time right after a local one, as the embedded etcd writes."""
        is_next, self._is_after_local_time = self._is_after_local_time, False
        instant = reading_ns - offset
        if self._users_zone:
            return
        ours = real_offset(self._near_ns, instant)
        self._has_zoned_lines |= bool(offset)  # many loggers print UTC in any zone
        if offset and ours == offset:
            self.saw_offset(offset, instant)
        elif is_next and ours is not None:  # the two times may agree by chance
            self._saw_hint(ours, instant)
        elif (
            self._has_zoned_lines
            and self._offset is not None
            and abs(offset - self._offset) <= HOUR
        ):
            self._saw_hint(offset, instant)  # with no local time near it, it can only show a change

    def _saw_hint(self, offset: int, instant_ns: int) -> None:
        seen = self._seen
        if len(seen) > 1 and seen[-1][1] == offset == seen[-2][1]:
            seen[-1] = instant_ns, offset
        elif len(seen) < _MAX_OFFSETS_SEEN:
            seen.append((instant_ns, offset))
        if self._first_offset is None:
            self._votes[offset] += 1

    def _zone_shown(self) -> Zone | None:
        if self._users_zone:
            return None
        if (zone := zone_through(self._seen)) and zone.changes:
            return zone
        if self._first_offset is not None:
            return Zone(self._first_offset)
        return Zone(self._votes.most_common(1)[0][0]) if self._votes else None


def assumptions(zone_assumed: bool, assumed_year: int | None) -> Iterator[str]:
    if zone_assumed:
        yield "the log names no time zone, so UTC is assumed; set it with --timezone"
    if assumed_year:
        yield f"the log names no year, so {assumed_year} is assumed; set it with --year"
