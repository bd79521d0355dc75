"""Dates as consoles and spreadsheets write them, such as `12/25/2026, 9:53:11.313 AM`."""

import re
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from klog2otel.common import times
from klog2otel.common.klog_format import DAY_OF_MONTH, MONTH, SEVERITY, TIME_OF_DAY
from klog2otel.common.times import Stamp

_MONTH_NAME = r"[A-Za-z]{3,9}\.?"
_DAY = (
    r"(?:[A-Z][a-z]{2,8},? )??(?:"  # the day of the week
    r"[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?(?:20)?[0-9]{2}"
    r"|20[0-9]{2}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    rf"|{_MONTH_NAME} [0-9]{{1,2}}(?:st|nd|rd|th)?,? 20[0-9]{{2}}"
    rf"|[0-9]{{1,2}}\.?[- ]{_MONTH_NAME}[- ](?:20)?[0-9]{{2}})"
)
CONSOLE_DATE = re.compile(
    rf"(?P<day>{_DAY})(?:,? (?:@ |at )?|T)(?P<clock>[0-9]{{1,2}}:[0-9]{{2}}(?::[0-9]{{2}})?)"
    r"(?:[.,](?P<fraction>[0-9]{1,9}))?(?:\s?(?P<half>[AaPp]\.?[Mm]\b\.?))?"
    r"(?: ?\(?(?P<zone>(?:UTC|GMT)?[+-][0-9]{1,2}(?::?[0-9]{2})?|UTC|GMT|Z)\b\)?)?"
)
# Klog's header, or the time in an audit event or a logger's entry.
_OWN_DAY = re.compile(
    rf'(?:{SEVERITY}|":\s?"20[0-9]{{2}}-)({MONTH})-?({DAY_OF_MONTH})[ T]{TIME_OF_DAY}'
)
_STANDARD = re.compile(
    rf"[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ]{TIME_OF_DAY}"
    r"(?![0-9.,]*\s?(?:[AaPp]\.?[Mm]\b|GMT))"
    r"|[0-9]{10,19}(?:\.[0-9]{1,9})?$"
).match
_YEAR_FIRST = re.compile(r"(?:[A-Za-z]+,? )?[0-9]{4}")


class MonthAndDay(NamedTuple):
    month: int
    day: int


def day_named_in(message: str) -> MonthAndDay | None:
    match = _OWN_DAY.search(message)
    return MonthAndDay(int(match[1]), int(match[2])) if match else None


def is_standard(value: Stamp) -> bool:
    """Whether it is written as ISO 8601 or as a count since the epoch."""
    return not isinstance(value, str) or bool(_STANDARD(value))


class Dates:
    """Reads the dates of one file, and learns whether they put the day or the month first."""

    def __init__(self) -> None:
        self._day_first: bool | None = None
        self.assumed_order: str | None = None  # `day` or `month`, if the last date was a guess

    def read(self, value: Stamp, near: MonthAndDay | None) -> Stamp | None:
        """`near` is the day that the line itself names."""
        self.assumed_order = None
        if is_standard(value):
            return value
        match = CONSOLE_DATE.match(str(value).strip())
        if not match:
            return None
        text = f"{match['day']} {match['clock']} {(match['half'] or '').replace('.', '')}"
        month_first, day_first = _parsed(text, day_first=False), _parsed(text, day_first=True)
        if month_first is None or day_first is None:
            return None
        if month_first == day_first:
            self._learn_from_day_over_12(match["day"], month_first)
        elif near and self._day_first is None:
            distances = _days_between(day_first, near), _days_between(month_first, near)
            self._day_first = distances[0] < distances[1] if min(distances) <= 1 else None
        is_day_first = self._day_first
        if is_day_first is None and month_first != day_first:
            is_day_first = "/" not in match["day"]  # as in 3.4.2026 and 3-4-2026
            self.assumed_order = "day" if is_day_first else "month"
        moment = day_first if is_day_first else month_first
        fraction = f".{match['fraction']}" if match["fraction"] else ""
        return f"{moment.isoformat()}{fraction}{_iso_zone(match['zone'])}"

    def _learn_from_day_over_12(self, text: str, moment: datetime) -> None:
        if self._day_first is None and moment.day > 12:
            self._day_first = text.startswith(str(moment.day)) and not _YEAR_FIRST.match(text)


@lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    try:
        return parser.parse(text, dayfirst=day_first and not _YEAR_FIRST.match(text), ignoretz=True)
    except (ValueError, OverflowError):
        return None


def _days_between(moment: datetime, near: MonthAndDay) -> int:
    try:  # 2000 has a 29 February
        days = abs(date(2000, moment.month, moment.day) - date(2000, *near)).days
    except ValueError:
        return 366
    return min(days, 366 - days)


def _iso_zone(zone: str | None) -> str:
    """dateutil is not given the zone, since it reads `GMT+2` as two hours behind."""
    offset = times.parse_offset(zone) if zone else None
    if offset is None:
        return ""
    hours, minutes = divmod(abs(offset) // times.MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
