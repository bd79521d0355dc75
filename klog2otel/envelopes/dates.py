"""Dates as consoles and spreadsheets write them, such as `12/25/2026, 9:53:11.313 AM`."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache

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
_STANDARD = re.compile(  # ISO 8601, or a count since the epoch
    rf"[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ]{TIME_OF_DAY}"
    r"(?![0-9.,]*\s?(?:[AaPp]\.?[Mm]\b|GMT))"
    r"|[0-9]{10,19}(?:\.[0-9]{1,9})?$"
).match
_YEAR_FIRST = re.compile(r"(?:[A-Za-z]+,? )?[0-9]{4}")


class Dates:
    """Reads the dates of one file, and learns whether they put the day or the month first."""

    _day_first: bool | None = None

    def read(self, value: Stamp, note: Callable[[str], None], beside: str = "") -> Stamp | None:
        """A store's time in a form that `times.split_stamp` reads; None if it is no time.

        `beside` is its message, which may name the day too.
        """
        if not isinstance(value, str) or _STANDARD(value):
            return value
        if not (match := CONSOLE_DATE.match(value.strip())):
            return None
        day = match["day"]
        text = f"{day} {match['clock']} {(match['half'] or '').replace('.', '')}"
        month_first, day_first = _parsed(text, day_first=False), _parsed(text, day_first=True)
        if month_first is None or day_first is None:
            return None
        if self._day_first is None:
            self._day_first = _shows_day_first(day, month_first, day_first, beside)
        is_day_first = self._day_first
        if is_day_first is None and month_first != day_first:
            is_day_first = "/" not in day  # as in 3.4.2026 and 3-4-2026
            note(
                "no line shows whether its dates put the day or the month first, so the"
                f" {'day' if is_day_first else 'month'} is assumed; if that is wrong, export it"
                " with ISO 8601 dates"
            )
        moment = day_first if is_day_first else month_first
        fraction = f".{match['fraction']}" if match["fraction"] else ""
        return f"{moment.isoformat()}{fraction}{_iso_zone(match['zone'])}"


def _shows_day_first(
    day: str, month_first: datetime, day_first: datetime, beside: str
) -> bool | None:
    """A day over 12 shows it, and so does a message whose own day fits one of the two readings."""
    if month_first == day_first:
        is_first = day.startswith(str(day_first.day)) and not _YEAR_FIRST.match(day)
        return is_first if day_first.day > 12 else None
    if not (own := _OWN_DAY.search(beside)):
        return None
    distances = [_days_between(it, int(own[1]), int(own[2])) for it in (day_first, month_first)]
    return distances[0] < distances[1] if min(distances) <= 1 else None


@lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    try:
        return parser.parse(text, dayfirst=day_first and not _YEAR_FIRST.match(text), ignoretz=True)
    except (ValueError, OverflowError):
        return None


def _days_between(moment: datetime, month: int, day: int) -> int:
    try:  # 2000 has a 29 February
        days = abs(date(2000, moment.month, moment.day) - date(2000, month, day)).days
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
