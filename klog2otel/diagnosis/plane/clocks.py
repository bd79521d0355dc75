"""klog prints no year and no time zone. This finds both from the logs beside such a log.

Without that, one fault would show twice, hours or years apart.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from klog2otel.common.times import (
    DAY,
    HOUR,
    MINUTE,
    from_datetime,
    offset_of,
    real_offset,
    to_datetime,
)
from klog2otel.records.provenance import Activity, ControlPlane, LogRead
from klog2otel.records.starts import Progress

_NEAR = MINUTE  # two logs this close are taken to overlap
_WIDEST_OFFSET = 14 * HOUR


@dataclass
class _Log:
    start_ns: int
    end_ns: int
    control_plane: ControlPlane
    is_audit_log: bool = True
    is_zoneless: bool = False  # so it was read as if it were in UTC
    is_yearless: bool = False
    offset_ns: int | None = None  # of its klog lines, if it shows that itself

    def overlaps(self, other: "_Log", offset_ns: int = 0) -> bool:
        start, end = self.start_ns - offset_ns, self.end_ns - offset_ns
        return start <= other.end_ns + _NEAR and other.start_ns - _NEAR <= end


@dataclass
class Revealed:
    """By the names of the logs."""

    starts_ns: dict[str, int] = field(default_factory=dict)  # in the year of the logs beside it
    wrong_year: list[str] = field(default_factory=list)  # of those, the ones read in another year
    offsets_ns: dict[str, int] = field(default_factory=dict)
    borrowed: list[str] = field(default_factory=list)  # their offset is that of a log beside them
    apart: list[str] = field(default_factory=list)  # they stay in UTC, hours from all the others


class Clocks:
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._began_serving_ns: dict[str, int] = {}

    def add(self, record: Activity | LogRead | Progress) -> None:
        """A Progress is the line with which a server began to serve."""
        if isinstance(record, Progress):
            self._began_serving_ns.setdefault(record.writer.log, record.quote.time_ns)
        elif isinstance(record, Activity):
            first = _Log(record.start_ns, record.end_ns, record.writer.control_plane)
            log = self._logs.setdefault(record.writer.log, first)
            log.start_ns, log.end_ns = (
                min(log.start_ns, first.start_ns),
                max(log.end_ns, first.end_ns),
            )
            log.is_audit_log &= record.is_audit_log
        elif (known := self._logs.get(record.log)) is not None:
            known.is_zoneless, known.is_yearless = record.zone_assumed, bool(record.assumed_year)
            if record.zone and not record.zone_assumed:
                known.offset_ns = offset_of(to_datetime(known.start_ns, record.zone))

    def revealed(self, by_request: Callable[[str, int], int | None]) -> Revealed:
        """`by_request` gives the offset of a log that shares a request with an audit log, once
        its times are moved by so much."""
        found = Revealed()
        sure = [log for log in self._logs.values() if not (log.is_zoneless or log.is_yearless)]
        dated = [log for log in self._logs.values() if not log.is_yearless]
        zoneless = {}
        for name, log in self._logs.items():
            years_ns = _to_year_of(log, _beside(log, dated)) if log.is_yearless else None
            if years_ns is not None:
                found.starts_ns[name] = log.start_ns + years_ns
                found.wrong_year += [name] * bool(years_ns)
            if log.is_zoneless:
                moved = years_ns or 0
                log = replace(log, start_ns=log.start_ns + moved, end_ns=log.end_ns + moved)
                zoneless[name], offset = log, by_request(name, moved)
                if offset is None and (serving := self._began_serving_ns.get(name)):
                    offset = _by_first_request(log, serving + moved, _beside(log, sure))
                if offset is not None:
                    found.offsets_ns[name] = offset
        known = [(log.control_plane, log.offset_ns) for log in sure]
        known += ((zoneless[name].control_plane, ns) for name, ns in found.offsets_ns.items())
        for name in sorted(zoneless.keys() - found.offsets_ns.keys()) if sure else ():
            log, others = zoneless[name], _beside(zoneless[name], sure)
            if any(log.overlaps(other) for other in others):
                continue
            offsets = {ns for plane, ns in known if ns and plane == log.control_plane}
            fitting = [ns for ns in offsets if any(log.overlaps(other, ns) for other in others)]
            if len(fitting) == 1:
                found.offsets_ns[name] = fitting[0]
                found.borrowed.append(name)
            elif any(_gap_ns(log, other) <= _WIDEST_OFFSET for other in others):
                found.apart.append(name)
        return found


def _to_year_of(log: _Log, others: list[_Log]) -> int | None:
    """The whole years that bring a log onto the days of others, if only one number does."""
    start, fitting = to_datetime(log.start_ns), set()
    for other in others:
        for year in {to_datetime(other.start_ns).year, to_datetime(other.end_ns).year}:
            with suppress(ValueError):  # that year has no 29 February
                moved = from_datetime(start.replace(year=year)) - from_datetime(start)
                if (
                    log.start_ns + moved - DAY <= other.end_ns
                    and other.start_ns <= log.end_ns + moved + DAY
                ):
                    fitting.add(moved)
    return fitting.pop() if len(fitting) == 1 else None


def _by_first_request(log: _Log, serving_ns: int, others: list[_Log]) -> int | None:
    """An API server calls itself as soon as it serves, and its audit log begins with that."""
    is_apart = not any(log.overlaps(other) for other in others)
    for other in others:
        offset = real_offset(serving_ns, other.start_ns) if other.is_audit_log else None
        if offset == 0 or (offset and is_apart):
            return offset
    return None


def _beside(log: _Log, others: list[_Log]) -> list[_Log]:
    return [other for other in others if other.control_plane == log.control_plane]


def _gap_ns(one: _Log, other: _Log) -> int:
    return max(one.start_ns - other.end_ns, other.start_ns - one.end_ns)
