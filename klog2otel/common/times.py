"""Timestamps, zones and Go durations, all in integer nanoseconds."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

MS = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 1 << 63
OUT_OF_ORDER = 2 * MINUTE  # lines are never logged this far out of order
QUARTER = 15 * MINUTE  # every zone's offset is a multiple
WIDEST_OFFSET = 14 * HOUR
CLOCK_SLACK = 2 * SECOND  # some envelopes cut their time to the second

MONTHS = {
    name: number
    for number, name in enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_PART_HOURS = (-9.5, -4.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_REAL_OFFSETS = frozenset(int(hours * 60) * MINUTE for hours in (*range(-12, 15), *_PART_HOURS))
LAST_YEAR = 2200  # OTLP times end in 2262
_LONGEST = 3650 * DAY

# Copying damages the micro sign in many ways: Âµs, ┬╡s, ?s.
_UNIT = r"(?:ms|s|m|h|ns|(?:u|\?\??|[^\x00-\x7f]{1,4})s)"
DURATION = rf"-?(?:[0-9]{{1,12}}(?:\.[0-9]{{1,9}})?{_UNIT}){{1,4}}"
_DURATION = re.compile(DURATION)
_DURATION_PART = re.compile(rf"([0-9]+)(?:\.([0-9]+))?({_UNIT})")
_UNITS = {"ns": 1, "ms": MS, "s": SECOND, "m": MINUTE, "h": HOUR}

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?", re.ASCII)
_STAMP = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d{1,9})\d*)?"
    r" ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_EPOCH_NUMBER = re.compile(r"\d{10,19}(?:\.\d{1,9})?", re.ASCII)

Stamp = str | int | float


def parse_duration(text: str) -> int | None:
    """Read `1m34.2s` or `812.4µs` exactly."""
    return duration_ns(text) if _DURATION.fullmatch(text) else None


def duration_ns(text: str) -> int | None:
    """Convert text that matched DURATION; None if it is absurdly long."""
    total = 0
    for whole, fraction, unit in _DURATION_PART.findall(text):
        total += int(whole + fraction) * _UNITS.get(unit, 1000) // 10 ** len(fraction)
    if total > _LONGEST:
        return None
    return -total if text[0] == "-" else total


@lru_cache(maxsize=1024)
def midnight_ns(year: int, month: int, day: int) -> int | None:
    """The start of a day, or None if the calendar or OTLP has no such day."""
    try:
        days = date(year, month, day).toordinal() - _EPOCH_DAY
    except ValueError:
        return None
    return days * DAY if 1970 < year <= LAST_YEAR else None


@lru_cache(maxsize=4096)
def time_of_day_ns(clock: str) -> int:
    """Read `15:04:05`."""
    return (int(clock[:2]) * 3600 + int(clock[3:5]) * 60 + int(clock[6:8])) * SECOND


@lru_cache(maxsize=64)
def parse_offset(text: str) -> int | None:
    """Read `Z`, `+05:30`, `-0400` or `UTC+2`."""
    if text.upper() in ("Z", "UTC", "GMT"):
        return 0
    match = _OFFSET.fullmatch(text)
    if not match or int(match[2]) > 14 or int(match[3] or 0) > 59:
        return None
    size = int(match[2]) * HOUR + int(match[3] or 0) * MINUTE
    return -size if match[1] == "-" else size


@lru_cache(maxsize=16, typed=True)  # several readers ask about one stamp
def split_stamp(stamp: Stamp) -> tuple[int, int | None] | None:
    """A timestamp's clock reading and its printed offset. Epoch numbers may be in s to ns."""
    text = stamp if isinstance(stamp, str) else repr(stamp)
    if match := _STAMP.match(text):
        year, month, day, clock, fraction, zone = match.groups()
        midnight = midnight_ns(int(year), int(month), int(day))
        if midnight is None:
            return None
        reading = midnight + time_of_day_ns(clock) + int((fraction or "").ljust(9, "0"))
        return reading, parse_offset(zone) if zone else None
    if _EPOCH_NUMBER.fullmatch(text):
        whole, _, fraction = text.partition(".")
        if len(whole) % 3 == 1 and whole[0] in "123456":
            return int((whole + fraction).ljust(19, "0")[:19]), 0
    return None


def instant_ns(stamp: Stamp | None) -> int | None:
    """The instant that a timestamp names; None if it has no zone."""
    parts = None if stamp is None else split_stamp(stamp)
    return None if parts is None or parts[1] is None else parts[0] - parts[1]


def real_offset(local_ns: int, instant_ns: int, delay: int = CLOCK_SLACK) -> int | None:
    """The zone in which a clock read `local_ns` up to `delay` before `instant_ns`."""
    offset = (local_ns - instant_ns + QUARTER // 2) // QUARTER * QUARTER
    late = instant_ns - (local_ns - offset)
    return offset if offset in _REAL_OFFSETS and -CLOCK_SLACK <= late <= delay else None


def fixed_zone(offset_ns: int) -> tzinfo:
    return timezone(timedelta(seconds=offset_ns // SECOND)) if offset_ns else UTC


def to_datetime(time_ns: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(microseconds=time_ns // 1000)).astimezone(zone)


def offset_of(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // timedelta(seconds=1) * SECOND


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def iso(time_ns: int, zone: tzinfo = UTC) -> str:
    return to_datetime(time_ns, zone).isoformat(timespec="milliseconds").replace("+00:00", "Z")
