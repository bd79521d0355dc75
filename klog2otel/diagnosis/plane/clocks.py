"""klog prints no year and no time zone. This solves both for all logs together, from what each
shows itself and what it shares with the others. Else one fault would show twice, hours apart.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from klog2otel.common.times import (
    DAY,
    HOUR,
    MINUTE,
    WIDEST_OFFSET,
    from_datetime,
    real_offset,
    to_datetime,
)
from klog2otel.records.clocks import ClockRead, Correction, OffsetAt, Witness, Zone, zone_through
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Activity, ControlPlane
from klog2otel.records.starts import Progress

Audited = Callable[[str, int], Operation | None]  # the event with an audit id, nearest to a time

_NEAR = MINUTE  # two logs this close are taken to overlap
_UTC = Zone()


@dataclass
class SolvedClocks:
    """By the names of the logs."""

    corrections: dict[str, Correction] = field(default_factory=dict)  # these are to be read again
    right_years: set[str] = field(default_factory=set)  # assumed, and confirmed by other logs
    right_zones: set[str] = field(default_factory=set)
    borrowed_offsets: set[int] = field(default_factory=set)  # only by their overlap in time
    apart: list[str] = field(default_factory=list)  # they stay in UTC, hours from all the others


@dataclass
class _TimedLog:
    """Its times are by its local clock for as long as it `lacks_zone`."""

    name: str
    start_ns: int
    end_ns: int
    control_plane: ControlPlane
    is_journal: bool  # a machine's zone is often not that of its containers
    is_audit_log: bool = True
    lacks_year: bool = False
    lacks_zone: bool = False
    zone: Zone | None = None
    moved_ns: int = 0  # by whole years, since it was read

    def period_in(self, zone: Zone) -> tuple[int, int]:
        start, end = self.start_ns, self.end_ns
        return start - zone.offsets_of(start)[0], end - zone.offsets_of(end)[1]

    def settle_in(self, zone: Zone) -> None:
        self.start_ns, self.end_ns = self.period_in(zone)
        self.zone, self.lacks_zone = zone, False


class _Periods:
    """The stretches of time that some logs cover."""

    def __init__(self, logs: Iterable[_TimedLog] = ()) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for log in logs:
            self.add(log.start_ns, log.end_ns)

    def add(self, start_ns: int, end_ns: int) -> None:
        met = slice(bisect_left(self._ends, start_ns), bisect_right(self._starts, end_ns))
        self._starts[met] = [min([start_ns, *self._starts[met]])]
        self._ends[met] = [max([end_ns, *self._ends[met]])]

    def overlap(self, start_ns: int, end_ns: int, slack_ns: int = _NEAR) -> bool:
        first = bisect_left(self._ends, start_ns - slack_ns)
        return first < bisect_right(self._starts, end_ns + slack_ns)


class Clocks:
    def __init__(self) -> None:
        self._logs: dict[str, _TimedLog] = {}
        self._began_serving_ns: dict[str, int] = {}

    def add(self, record: Activity | Progress) -> None:
        """A Progress is the line with which a server began to serve."""
        writer = record.writer
        if isinstance(record, Progress):
            self._began_serving_ns.setdefault(writer.log, record.quote.time_ns)
        else:
            start, end, is_journal = record.start_ns, record.end_ns, bool(writer.origin.unit)
            first = _TimedLog(writer.log, start, end, writer.control_plane, is_journal)
            log = self._logs.setdefault(writer.log, first)
            log.start_ns, log.end_ns = min(log.start_ns, start), max(log.end_ns, end)
            log.is_audit_log &= record.is_audit_log

    def solve(
        self,
        clocks: Mapping[str, ClockRead],
        witnesses: Mapping[str, list[Witness]],
        audited: Audited,
    ) -> SolvedClocks:
        """Call it once, when every log has been read to its end."""
        solved = SolvedClocks({name: c.correction for name, c in clocks.items() if c.correction})
        planes: dict[ControlPlane, list[_TimedLog]] = defaultdict(list)
        for log in self._logs.values():
            if clock := clocks.get(log.name):
                _take_own_clock(log, clock)
            planes[log.control_plane].append(log)
        for logs in planes.values():
            _lend_years(logs, solved)
            zoneless = [log for log in logs if log.lacks_zone]
            changed = []
            for log in logs:
                seen = _offsets_by_requests(log, witnesses.get(log.name, []), audited)
                if log.lacks_zone and (zone := zone_through(seen, by_any_change=True)):
                    log.settle_in(zone)
                elif zone := _changed_zone(log, seen):
                    log.zone = zone
                    changed.append(log)
            if any(log.lacks_zone for log in zoneless):
                _Lenders(logs).lend(logs, self._began_serving_ns, solved)
            for log in zoneless + changed:
                if log.zone == _UTC:
                    solved.right_zones.add(log.name)
                elif log.zone:
                    known = solved.corrections.get(log.name, Correction())
                    solved.corrections[log.name] = known._replace(zone=log.zone)
        return solved


def _offsets_by_requests(
    log: _TimedLog, witnesses: list[Witness], audited: Audited
) -> list[OffsetAt]:
    """An audit log is in UTC, so each request that both logs tell of shows the offset then."""
    seen = []
    for witness in witnesses:
        local_ns = witness.time_ns + log.moved_ns + (log.zone or _UTC).first_ns
        if event := audited(witness.audit_id, local_ns):
            true_ns = event.end_ns if witness.is_at_end else event.start_ns
            if (offset := real_offset(local_ns, true_ns)) is not None:
                seen.append((true_ns, offset))
    return sorted(seen)


def _changed_zone(log: _TimedLog, seen: list[OffsetAt]) -> Zone | None:
    """A log may show its offset on one side of a change of daylight saving only."""
    if not log.zone or log.zone.changes or all(offset == log.zone.first_ns for _, offset in seen):
        return None
    start, end = ((ns, log.zone.first_ns) for ns in (log.start_ns - HOUR, log.end_ns + HOUR))
    return next(filter(None, map(zone_through, ([start, *seen], [*seen, end]))), None)


def _take_own_clock(log: _TimedLog, clock: ClockRead) -> None:
    log.lacks_year, log.lacks_zone, log.zone = clock.year_assumed, clock.zone_assumed, clock.zone
    if clock.start_ns and (clock.correction or clock.zone_assumed or clock.year_assumed):
        log.start_ns, log.end_ns = clock.start_ns, clock.end_ns
        if clock.zone:
            log.settle_in(clock.zone)


def _lend_years(logs: list[_TimedLog], solved: SolvedClocks) -> None:
    """A log is moved onto the days of the others, if only one year brings it there."""
    dated = [log for log in logs if not log.lacks_year]
    years = {to_datetime(ns).year for log in dated for ns in (log.start_ns, log.end_ns)}
    periods = _Periods(dated)
    for log in (log for log in logs if log.lacks_year):
        start, fitting = to_datetime(log.start_ns), []
        for year in years | {year - 1 for year in years}:
            with suppress(ValueError):  # that year has no 29 February
                moved = from_datetime(start.replace(year=year)) - from_datetime(start)
                if periods.overlap(log.start_ns + moved, log.end_ns + moved, DAY):
                    fitting.append(moved)
        if len(fitting) == 1:
            moved = log.moved_ns = fitting[0]
            log.start_ns, log.end_ns = log.start_ns + moved, log.end_ns + moved
            log.lacks_year = False
            if moved:
                known = solved.corrections.get(log.name, Correction(zone=log.zone))
                solved.corrections[log.name] = known._replace(near_ns=log.start_ns)
            else:
                solved.right_years.add(log.name)


class _Lenders:
    """The logs of one control plane whose times are sure, and the zones that they show."""

    def __init__(self, logs: list[_TimedLog]) -> None:
        sure = [log for log in logs if not (log.lacks_zone or log.lacks_year)]
        self._periods = _Periods(sure)
        self._starts = sorted(log.start_ns for log in sure)
        self._ends = sorted(log.end_ns for log in sure)
        self._audit_starts = sorted(log.start_ns for log in sure if log.is_audit_log)
        self._shown: dict[tuple[Zone, bool], _Periods] = defaultdict(_Periods)
        zoned = [log for log in sure if log.zone]
        # Logs from before and after a change of daylight saving show one zone together.
        for some in (zoned, [log for log in zoned if log.zone != _UTC]):
            if (common := _common_zone(some)) and common.changes:
                for log in some:
                    log.zone = common
                break
        for log in zoned:
            self._add(log)

    def lend(
        self, logs: list[_TimedLog], began_serving_ns: Mapping[str, int], solved: SolvedClocks
    ) -> None:
        waiting = sorted((log for log in logs if log.lacks_zone), key=lambda log: log.start_ns)
        for log in waiting:
            serving = began_serving_ns.get(log.name)
            if serving and (zone := self._zone_by_first_request(log, serving + log.moved_ns)):
                log.settle_in(zone)
                self._add(log)
        # A log that has borrowed a zone lends it on, to later logs and then to earlier ones.
        for log in (*waiting, *reversed(waiting)):
            if log.lacks_zone and (zone := self._zone_by_overlap(log)):
                log.settle_in(zone)
                self._add(log)
                solved.borrowed_offsets.add(zone.first_ns)
        for log in waiting:
            period = log.start_ns, log.end_ns
            if log.lacks_zone and not self._periods.overlap(*period):
                solved.apart += [log.name] * self._periods.overlap(*period, WIDEST_OFFSET)

    def _add(self, log: _TimedLog) -> None:
        self._periods.add(log.start_ns, log.end_ns)
        self._shown[log.zone or _UTC, log.is_journal].add(log.start_ns, log.end_ns)

    def _zone_by_first_request(self, log: _TimedLog, serving_ns: int) -> Zone | None:
        """An API server calls itself as soon as it serves, and its audit log begins with that."""
        is_apart = not self._periods.overlap(log.start_ns, log.end_ns)
        for start_ns in _near(self._audit_starts, serving_ns, WIDEST_OFFSET + _NEAR):
            offset = real_offset(serving_ns, start_ns)
            if offset == 0 or (offset and (is_apart or _near(self._ends, log.end_ns - offset))):
                return Zone(offset)
        return None

    def _zone_by_overlap(self, log: _TimedLog) -> Zone | None:
        """A long log overlaps the others in any zone. Then it matters in which zone it begins or
        ends as another does, and after that, which zone the logs of its own sort are in."""
        offered = {zone.during(log.start_ns, log.end_ns) for zone, _ in self._shown} | {_UTC}
        fitting = [zone for zone in offered if self._periods.overlap(*log.period_in(zone))]
        for is_likelier in (self._shares_an_end, self._is_shown_by_its_sort):
            if len(fitting) > 1:
                fitting = [zone for zone in fitting if is_likelier(log, zone)] or fitting
        return fitting[0] if len(fitting) == 1 and fitting[0] != _UTC else None

    def _shares_an_end(self, log: _TimedLog, zone: Zone) -> bool:
        start, end = log.period_in(zone)
        return bool(_near(self._starts, start) or _near(self._ends, end))

    def _is_shown_by_its_sort(self, log: _TimedLog, zone: Zone) -> bool:
        return any(
            is_journal == log.is_journal
            and shown.during(log.start_ns, log.end_ns) == zone
            and periods.overlap(*log.period_in(zone))
            for (shown, is_journal), periods in self._shown.items()
        )


def _common_zone(logs: list[_TimedLog]) -> Zone | None:
    ends = ((ns, log.zone or _UTC) for log in logs for ns in (log.start_ns, log.end_ns))
    return zone_through(sorted((ns, zone.offset_at(ns)) for ns, zone in ends))


def _near(times_ns: list[int], time_ns: int, slack_ns: int = _NEAR) -> list[int]:
    first = bisect_left(times_ns, time_ns - slack_ns)
    return times_ns[first : bisect_right(times_ns, time_ns + slack_ns)]
