"""The date of a `--since` or `--until` that is only a time of day."""

from dataclasses import replace
from datetime import datetime, time, timedelta, tzinfo

from klog2otel.common.times import DAY, SECOND, from_datetime, to_datetime
from klog2otel.errors import OptionError
from klog2otel.options import Settings
from klog2otel.pipeline.coverage import Coverage, Period


def with_dates(settings: Settings, coverage: Coverage) -> Settings:
    """A time of day is read in the zone in which the summary shows these logs."""
    zone, since, until = coverage.zone(settings), settings.since_ns, settings.until_ns
    if settings.since_clock is not None:
        since = _instant("--since", settings.since_clock, coverage.period, zone)
    if settings.until_clock is not None:
        until = _instant("--until", settings.until_clock, coverage.period, zone)
    if since is not None and until is not None and since > until:
        raise OptionError(
            f"--since ({_shown(since, zone)}) is later than --until ({_shown(until, zone)})"
        )
    return replace(settings, since_ns=since, until_ns=until, since_clock=None, until_clock=None)


def _instant(flag: str, clock: time, logged: Period, zone: tzinfo) -> int:
    """The one time that the clock showed this while the logs were written, or else the nearest."""
    given = f"{flag} {clock.isoformat()}"
    if not logged:
        raise OptionError(f"{given}: no line of the logs has a time, so the date is not known")
    zone = clock.tzinfo or zone
    first_day = to_datetime(logged.start_ns, zone).date()
    is_one_day = first_day == to_datetime(logged.end_ns, zone).date()
    # Four days are enough to find two that fit. `fold` tries both passes of a repeated hour.
    days = [first_day + timedelta(days=n) for n in ([0] if is_one_day else range(4))]
    instants = {
        from_datetime(datetime.combine(day, clock.replace(fold=fold), zone))
        for day in days
        for fold in (0, 1)
    }
    inside = [at for at in sorted(instants) if _distance(at, logged) == 0]
    if len(inside) > 1:
        why = "the clocks were set back" if inside[1] - inside[0] < DAY // 2 else "several days fit"
        raise OptionError(
            f"{given}: the logs run from {_shown(logged.start_ns, zone)} to"
            f" {_shown(logged.end_ns, zone)}, and {why}; give the date too, such as"
            f" {to_datetime(inside[0], zone).isoformat()}"
        )
    return min(sorted(instants), key=lambda at: _distance(at, logged))


def _distance(instant_ns: int, logged: Period) -> int:
    """People copy a time from the screen, where it is cut to the second."""
    return max(logged.start_ns // SECOND * SECOND - instant_ns, instant_ns - logged.end_ns, 0)


def _shown(time_ns: int, zone: tzinfo) -> str:
    return f"{to_datetime(time_ns, zone):%Y-%m-%d %H:%M:%S}"
