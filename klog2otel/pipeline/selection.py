"""The filters: `--only`, `--since`, `--until` and `--min-duration`. They change no conclusion."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta, tzinfo

from klog2otel.common.times import DAY, END_OF_TIME, SECOND, from_datetime, to_datetime
from klog2otel.errors import OptionError
from klog2otel.options import ALL_KINDS, Kind, Settings
from klog2otel.pipeline.advice import advice_on_finding_nothing, advice_on_verbosity
from klog2otel.pipeline.coverage import Coverage, CoveredTime
from klog2otel.records.facts import ErrorGroup, Fact
from klog2otel.records.incidents import Incident, Rejected, Stall
from klog2otel.records.kinds import Conclusion, Traced, period_of
from klog2otel.records.operations import Evidence, Operation
from klog2otel.records.starts import Boot, ProcessRun, Start
from klog2otel.records.traffic import Traffic
from klog2otel.report import Notice, Report

_KIND_OF_EVIDENCE: dict[Evidence, Kind] = {
    "block": "blocks",
    "audit": "requests",
    "httplog": "requests",
    "etcd": "etcd",
    "sql": "etcd",
}


def selected(
    records: Iterable[Conclusion], settings: Settings, report: Report
) -> Iterator[Conclusion]:
    """The report gets its advice here, where it is still known what the filters left out."""
    since, until = settings.since_ns or 0, settings.until_ns or END_OF_TIME
    is_filtering = settings.since_ns or settings.until_ns or settings.min_duration_ns
    coverage, found_nothing = Coverage(), True
    for record in records:
        if isinstance(record, Traced):
            if found_nothing and isinstance(record, Operation | Incident):
                found_nothing = False
            if not _is_wanted(record, settings.kinds):
                continue
            if is_filtering and (
                record.duration_ns < settings.min_duration_ns
                or record.end_ns < since
                or record.start_ns > until
            ):
                report.filtered_traces += 1
                continue
        elif isinstance(record, Rejected | ProcessRun):
            if is_filtering and (record.end_ns < since or record.start_ns > until):
                continue
        else:
            coverage.add(record)
            # An activity tells that a log was given, so no filter takes it away.
            if isinstance(record, ErrorGroup) and settings.asked_range:
                if record.in_range is None:
                    continue
                record = record.in_range
            elif is_filtering and isinstance(record, Fact | Traffic):
                start, end = period_of(record)
                if end < since or start > until:
                    continue
                if isinstance(record, Traffic):
                    record = record.between(since, until)
        yield record
    if settings.assumes_utc:
        given = to_datetime(settings.since_ns or until, coverage.zone(settings))
        if given.utcoffset():
            offset = given.isoformat()[-6:]
            told = f"a date with no zone is taken as UTC, but the logs are in UTC{offset}"
            report.add(
                Notice("note", f"{told}; append {offset} to --since and --until to use that")
            )
    # The kinds that were not asked for may not have been looked for.
    found_nothing &= settings.kinds == ALL_KINDS
    advice = (advice_on_finding_nothing if found_nothing else advice_on_verbosity)(coverage)
    report.advice += [sentence for sentence in advice if sentence not in report.advice]


def with_trace(records: Iterable[Conclusion]) -> Iterator[Traced]:
    """A pasted line with no time can give an incident, but no span."""
    return (record for record in records if isinstance(record, Traced) and record.end_ns)


def _is_wanted(record: Traced, kinds: frozenset[Kind]) -> bool:
    if isinstance(record, Operation):
        # etcd's spans would hang in the air without the request above them.
        return _KIND_OF_EVIDENCE[record.evidence] in kinds or bool(
            record.store_operations and "etcd" in kinds
        )
    if isinstance(record, Stall):
        return "stalls" in kinds
    if isinstance(record, Start):
        return "startup" in kinds
    return ("boot" if isinstance(record, Boot) else "incidents") in kinds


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


def _instant(flag: str, clock: time, logged: CoveredTime, zone: tzinfo) -> int:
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


def _distance(instant_ns: int, logged: CoveredTime) -> int:
    """People copy a time from the screen, where it is cut to the second."""
    return max(logged.start_ns // SECOND * SECOND - instant_ns, instant_ns - logged.end_ns, 0)


def _shown(time_ns: int, zone: tzinfo) -> str:
    return f"{to_datetime(time_ns, zone):%Y-%m-%d %H:%M:%S}"
