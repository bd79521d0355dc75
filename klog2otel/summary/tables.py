"""The tables under a summary's conclusions, as rows of cells."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from klog2otel.common.text import counted
from klog2otel.records.provenance import API_SERVER
from klog2otel.summary.data import (
    Cited,
    ErrorRow,
    GroupRow,
    IncidentRow,
    RequestRow,
    SummaryData,
    TrafficRow,
)
from klog2otel.summary.heading import clock_of
from klog2otel.summary.wording import seconds

_CAUSE_NAMES = {
    "storage_inferred": "storage (inferred)",
    "serialization": "serialization and client",
    "queue": "queues",
}


class Row(NamedTuple):
    cells: Sequence[str]
    server: str | None = None
    citation: str = ""


class Table(NamedTuple):
    label: str
    rows: list[Row]
    total: int  # with the rows that the summary did not keep


class Tables:
    def __init__(self, summary: SummaryData) -> None:
        self._summary, self._clock = summary, clock_of(summary)

    def at(self, time: str | None) -> str:
        return self._clock.at(datetime.fromisoformat(time)) if time else "no time"

    def window(self, start: str | None, end: str | None) -> str:
        if not (start and end):
            return "no time"
        return self._clock.window(datetime.fromisoformat(start), datetime.fromisoformat(end))

    def incidents(self, told: Sequence[IncidentRow]) -> Table:
        """Those that are not told in words."""
        rows = [
            _cited(
                incident["evidence"][0],
                self.at(incident["start"]),
                seconds(incident["duration_ms"]),
                " ".join(filter(None, (incident["cause"], incident["culprit"]))),
                counted(incident["requests"], "request") if incident["requests"] else "",
            )
            for incident in self._summary.incidents
            if not any(incident is other for other in told)
        ]
        return Table("INCIDENTS", rows, self._summary.incident_count - len(told))

    def failures(self) -> Table:
        summary = self._summary
        rows = [
            _cited(
                row,
                self.at(row["start"]),
                seconds(row["duration_ms"]),
                _request_name(row),
                row["client"] or "",
                row["reason"] or "",
            )
            for row in summary.failures
        ]
        return Table("FAILED", rows, summary.failed_blocks + summary.failed_api_requests)

    def stalls(self) -> Table:
        rows = [
            _cited(
                row,
                self.at(row["start"]),
                seconds(row["duration_ms"]),
                counted(row["requests"], "request"),
                counted(row["clients"], "client"),
                counted(row["timeouts"], "timeout"),
            )
            for row in self._summary.stalls
        ]
        return Table("STALLS", rows, self._summary.stall_count)

    def startups(self) -> Table:
        rows = []
        for row in self._summary.startups:
            marks = (
                ("serving", row["serving_ms"]),
                ("caches", row["caches_ms"]),
                ("priority classes", row["priority_classes_ms"]),
            )
            reached = ", ".join(f"{name} +{seconds(at)}" for name, at in marks if at is not None)
            outcome = row["outcome"] + ", then died" * row["died_later"]
            cells = self.at(row["start"]), seconds(row["duration_ms"]), outcome, reached
            rows.append(Row(cells, row["server"]))
        return Table("STARTUP", rows, len(rows))

    def other_starts(self) -> Table:
        rows = [
            Row(
                (
                    self.at(row["start"]),
                    seconds(row["duration_ms"]),
                    row["outcome"],
                    row["service"],
                ),
                row["server"],
            )
            for row in self._summary.process_starts
        ]
        return Table("STARTS", rows, len(rows))

    def webhooks(self) -> Table:
        rows = []
        for row in self._summary.webhooks:
            failures = (
                (row["failed_closed"], "failed closed"),
                (row["failed_open"], "failed open"),
            )
            facts = [f"{seconds(row['total_ms'])} in all"] * bool(row["total_ms"])
            facts += [f"{count:,} {how}" for count, how in failures if count]
            if during := row["failed_during_stall"]:
                facts.append(f"{during:,} during a stall")
            if is_shared := len(row["servers"]) > 1:
                facts.append(f"on {len(row['servers']):,} servers")
            rows.append(Row((row["name"], ", ".join(facts)), None if is_shared else row["server"]))
        return Table("WEBHOOKS", rows, len(rows))

    def traffic_by_server(self) -> Table:
        rows = self._summary.traffic_by_server
        named = [(row["name"] if len(rows) > 1 else "all", row) for row in rows]
        return Table("TRAFFIC", [Row(_traffic(name, row)) for name, row in named], len(rows))

    def traffic_by_client(self) -> Table:
        rows = self._summary.traffic_by_client
        return Table("CLIENTS", [Row(_traffic(row["name"], row)) for row in rows], len(rows))

    def operations(self) -> Table:
        rows = self._summary.operations
        return Table("SLOW OPS", [Row(_lengths(row)) for row in rows], len(rows))

    def datastore_operations(self) -> Table:
        rows = self._summary.datastore_operations
        return Table("DATASTORE", [Row(_lengths(row)) for row in rows], len(rows))


def notable_errors(summary: SummaryData) -> list[ErrorRow]:
    """The groups that began with the worst incident, and then the other notable ones."""
    first = summary.incidents[0]["new_errors"] if summary.incidents else []
    groups: dict[object, ErrorRow] = {}
    for group in (*first, *summary.repeated_errors):
        # One failure often prints several lines, and one of them is enough.
        printed_together = group["server"], group["count"], group["first"] and group["first"][:19]
        if group["notable"]:
            groups.setdefault(printed_together if group["count"] > 1 else group["text"], group)
    return list(groups.values())


def named_server(server: str | None, citation: str, summary: SummaryData) -> str:
    """The server, where a reader could not tell it otherwise. A lone API server needs no name."""
    if not server or server in citation or len({row["server"] for row in summary.servers}) < 2:
        return ""
    api_servers = {row["server"] for row in summary.servers if row["service"] == API_SERVER}
    return "" if api_servers == {server} else server


def time_shares(summary: SummaryData) -> str | None:
    """Where the slow time went, if a log times any of it."""
    total, unaccounted = sum(summary.time_ms.values()), summary.time_ms.get("unaccounted", 0)
    parts = {_CAUSE_NAMES.get(cause, cause): ms for cause, ms in summary.time_ms.items()}
    for step, length in list(summary.time_by_step_ms.items())[:3]:
        parts[f'step "{step}"'] = length
    other_steps = sum(list(summary.time_by_step_ms.values())[3:])
    parts["other steps"] = other_steps
    parts["unaccounted"] = max(unaccounted - sum(summary.time_by_step_ms.values()), 0)
    if parts["unaccounted"] * 200 >= total * 199:
        return None
    shares = ", ".join(_shares(parts, total))
    note = " (requests without a block are timed only in part)" * bool(
        summary.api_requests and parts["unaccounted"] * 10 > total
    )
    return f"{seconds(total)} over concurrent requests: {shares}{note}"


def _shares(parts: dict[str, int], total: int) -> Iterator[str]:
    for name, length in sorted(parts.items(), key=lambda part: -part[1]):
        if length * 200 >= total:
            yield f"{name} {length / total:.0%}"


def _request_name(row: RequestRow) -> str:
    """A request for no resource, such as a probe, is known by its path."""
    name = row["operation"]
    return f"{name} {row['path']}" if row["path"] and " " not in name else name


def _cited(row: Cited, *cells: str) -> Row:
    return Row(cells, row["server"], row["citation"])


def _lengths(row: GroupRow) -> Sequence[str]:
    return (
        row["name"],
        f"{row['count']:,}×",
        f"p50 {seconds(row['p50_ms'])}",
        f"p90 {seconds(row['p90_ms'])}",
        f"p99 {seconds(row['p99_ms'])}",
        f"max {seconds(row['max_ms'])}",
    )


def _traffic(name: str, row: TrafficRow) -> Sequence[str]:
    errors = row["failed"] + row["throttled"]
    return (
        name,
        counted(row["count"], "request"),
        f"{errors:,} failed ({row['error_rate']:.1%})" if errors else "none failed",
        f"p50 {seconds(row['p50_ms'])}",
        f"p99 {seconds(row['p99_ms'])}",
    )
