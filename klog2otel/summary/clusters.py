"""How each cluster fared, day by day."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, timedelta, tzinfo
from sys import intern

from klog2otel.common.times import HOUR, to_datetime
from klog2otel.pipeline.api import Reading
from klog2otel.records.incidents import Incident
from klog2otel.records.kinds import Conclusion
from klog2otel.records.provenance import (
    ALL_IN_ONE,
    API_SERVER,
    Activity,
    ControlPlane,
    FileRead,
    LogRead,
)
from klog2otel.records.traffic import Traffic
from klog2otel.summary.data import ClusterRow, DayRow, Status
from klog2otel.summary.findings import Context, findings_of
from klog2otel.summary.tallies import Totals
from klog2otel.summary.verdict import outcome

_WORST_FIRST: tuple[Status, ...] = ("incident", "unknown", "healthy")
_LONGEST_SPAN = 400  # days; a longer one comes from a wrong clock
_RECENT_DAYS = 14


@dataclass(slots=True)
class _Day:
    is_watched: bool = False  # the API server's log or the audit log has lines on it
    incidents: int = 0
    harm: tuple[int, ...] = ()
    cause: str | None = None
    trace_id: str | None = None


@dataclass(slots=True)
class _Cluster:
    statuses: set[Status] = field(default_factory=set)  # of its control planes
    incident_count: int = 0
    days: defaultdict[date, _Day] = field(default_factory=lambda: defaultdict(_Day))


class ClusterTally:
    """Among several, each control plane is also added up on its own, until its records end."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading  # its presenter is final only when the first record has come
        self._clusters: defaultdict[str | None, _Cluster] = defaultdict(_Cluster)
        self._open: defaultdict[ControlPlane, Totals] = defaultdict(Totals)
        self._planes_done = 0

    @property
    def zone(self) -> tzinfo:
        return self._reading.presenter.settings.zone or UTC

    def add(self, record: Conclusion) -> None:
        servers = self._reading.presenter.servers
        if servers.planes_done != self._planes_done:
            self._planes_done = servers.planes_done
            self._judge_open()
        if isinstance(record, FileRead | LogRead):
            for totals in self._open.values():
                totals.add(record)
            return
        if servers.has_several_planes:
            self._open[record.writer.control_plane].add(record)
        if isinstance(record, Activity | Traffic | Incident) and record.start_ns:
            self._add_to_days(record)

    def rows(self, status: Status, incident_count: int) -> list[ClusterRow]:
        """Once only; the worst first. The arguments tell of all logs, which may be one cluster."""
        self._judge_open()
        rows = []
        for name, cluster in self._clusters.items():
            if not (cluster.days or cluster.incident_count):
                continue  # such as notes beside the clusters' folders
            own = next((each for each in _WORST_FIRST if each in cluster.statuses), status)
            days = [_day_row(*day, own) for day in sorted(cluster.days.items())]
            count = cluster.incident_count if cluster.statuses else incident_count
            row = ClusterRow(
                name=name, status=own, incident_count=count, trend=_trend(days), days=days
            )
            harm = max((day.harm for day in cluster.days.values()), default=())
            cluster.days.clear()  # a year of many clusters takes megabytes
            rows.append(((bool(row["trend"]), -_WORST_FIRST.index(own), harm), row))
        rows.sort(key=lambda pair: pair[1]["name"] or "")
        return [row for _, row in sorted(rows, key=lambda pair: pair[0], reverse=True)]

    def _judge_open(self) -> None:
        presenter, report = self._reading.presenter, self._reading.report
        for plane, totals in self._open.items():
            cluster = self._clusters[presenter.cluster(plane)]
            cluster.incident_count += totals.conditions.count
            if totals.conditions.count:
                cluster.statuses.add("incident")
            else:
                context = Context(totals, presenter)
                cluster.statuses.add(outcome(context, findings_of(context), report).status)
        self._open.clear()

    def _add_to_days(self, record: Activity | Traffic | Incident) -> None:
        presenter, writer = self._reading.presenter, record.writer
        days = self._clusters[presenter.cluster(writer.control_plane)].days
        if isinstance(record, Traffic):
            days[self._date(record.start_ns)].is_watched = True
        elif isinstance(record, Incident):
            for day in (days[each] for each in self._dates(record)):
                day.incidents += 1
                if record.harm > day.harm:
                    day.harm, day.cause = record.harm, record.cause
                    day.trace_id = presenter.trace_id(record)
        elif not record.is_audit_log:
            for each in self._dates(record):
                days.setdefault(each, _Day())
            if writer.component == API_SERVER or writer.program in (API_SERVER, *ALL_IN_ONE):
                for hour in record.hours:
                    days[self._date(max(hour * HOUR, record.start_ns))].is_watched = True

    def _date(self, time_ns: int) -> date:
        return to_datetime(self._reading.presenter.time(time_ns), self.zone).date()

    def _dates(self, record: Activity | Incident) -> list[date]:
        first, last = self._date(record.start_ns), self._date(record.end_ns)
        if (length := (last - first).days) > _LONGEST_SPAN:
            return [first, last]
        return [first + timedelta(days) for days in range(length + 1)]


def _day_row(when: date, day: _Day, of_cluster: Status) -> DayRow:
    status: Status = "healthy" if day.is_watched and of_cluster != "unknown" else "unknown"
    return {
        "day": intern(when.isoformat()),
        "status": "incident" if day.incidents else status,
        "incidents": day.incidents,
        "cause": day.cause,
        "severity": int(day.harm[0]) if day.harm else 0,
        "trace_id": day.trace_id,
    }


def _trend(days: list[DayRow]) -> str | None:
    """Why it is getting worse, if it is: incidents keep coming, at twice the earlier rate."""
    counts = [day["incidents"] for day in days if day["status"] != "unknown"]
    length = min((len(counts) + 1) // 2, _RECENT_DAYS)
    earlier, recent = counts[:-length], counts[-length:]
    if sum(map(bool, recent)) < max(2, length // 4):
        return None
    if sum(recent) * len(earlier) < 2 * sum(earlier) * length:
        return None
    before = f"the {len(earlier):,} days before" if len(earlier) > 1 else "the day before"
    return (
        f"{sum(recent):,} incidents in its last {length} days with logs,"
        f" and {format(sum(earlier), ',') if any(earlier) else 'none'} in {before}"
    )
