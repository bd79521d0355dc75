"""The tables under a summary's conclusions, for the screen and for the draft."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from klog2otel.common.text import counted
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.readers.requests import parse_api_path
from klog2otel.summary.data import (
    ErrorRow,
    EvidenceRow,
    Finding,
    GroupRow,
    IncidentRow,
    LineRow,
    LinkRow,
    SummaryData,
    TrafficRow,
    WebhookRow,
)
from klog2otel.summary.wording import (
    SPENT_ON,
    TimeFormat,
    instant,
    ms_between,
    roughly,
    seconds,
    sentences,
    times,
)

_Line = TypeVar("_Line", bound=LineRow)

WHERE = "Where"
PROBE = "kube-probe"  # the client of the kubelet's health checks

_ENOUGH_FOR_A_MEDIAN = 3
_ENOUGH_FOR_A_P99 = 100
_MAX_STEPS = 3
_AROUND_MS = 30_000  # errors this near to an incident are taken for a part of it


class Name(str):
    """A cell that may lose its middle where room is short. Numbers and times never do."""


class Table(NamedTuple):
    """A row has its cells by column, and may have a citation under WHERE. Only the draft prints
    the columns' names, so each cell also speaks for itself."""

    title: str
    rows: list[dict[str, str]]
    total: int = 0  # with the rows that the summary did not keep, if there can be any


class Tables:
    def __init__(self, summary: SummaryData) -> None:
        self._summary, clock = summary, TimeFormat(summary.start, summary.end)
        self.at, self.window = clock.at, clock.window

    def cluster_of(self, incident: IncidentRow) -> str:
        """Empty unless there are several."""
        return incident["cluster"] or "" if len(self._summary.clusters) > 1 else ""

    def in_cluster(self, incident: IncidentRow, words: str) -> str:
        return ": ".join(filter(None, (self.cluster_of(incident), words)))

    def incidents(self, told: int) -> Table:
        """Those after the first few, which are told in words."""
        rows = [
            {
                "Began": self.at(row["start"]),
                "Lasted": f"for {roughly(row['duration_ms'])}" if row["duration_ms"] else "",
                "Cause": Name(self.in_cluster(row, title_of(row))),
                "Held up": counted(row["requests"], "request") if row["requests"] else "",
                WHERE: row["evidence"][0]["where"],
            }
            for row in self._summary.incidents[told:]
        ]
        return Table("Lesser incidents", rows, self._summary.incident_count - told)

    def failures(self) -> Table:
        """A probe only tells of the trouble, so the requests of real clients come first."""
        rows = [
            {
                "Began": self.at(row["start"]),
                "Request": Name(_request(row["operation"], row["path"])),
                "Client": Name(row["client"] or ""),
                "Outcome": Name(row["reason"] or "failed"),
                "Waited": f"after {seconds(row['wait_ms'])}",
                WHERE: row["where"],
            }
            for row in sorted(self._summary.failures, key=lambda row: row["client"] == PROBE)
        ]
        total = self._summary.failed_blocks + self._summary.failed_api_requests
        return Table("Slow requests that failed", rows, total)

    def timeouts(self) -> Table:
        rows = [
            {
                "When": self.window(row["first"], row["last"]),
                "Request": Name(f"{row['method']} {_object(row['path'])}"),
                "How often": times(row["count"]),
                WHERE: row["where"],
            }
            for row in self._summary.timeouts
        ]
        return Table("Requests that timed out or were canceled", rows)

    def stalls(self) -> Table:
        rows = [
            {
                "Began": self.at(row["start"]),
                "Lasted": f"for {seconds(row['duration_ms'])}",
                "Held up": counted(row["requests"], "request"),
                "From": counted(row["clients"], "client") if row["clients"] else "",
                "Timeouts": f"{row['timeouts']:,} timed out" if row["timeouts"] else "",
                WHERE: row["where"],
            }
            for row in self._summary.stalls
        ]
        return Table("Storage stalls", rows, self._summary.stall_count)

    def starts(self) -> Table:
        starts = [
            *((row, "kube-apiserver", row["died_later"]) for row in self._summary.startups),
            *((row, row["service"], False) for row in self._summary.process_starts),
        ]
        rows = [
            {
                "Began": self.at(row["start"]),
                "Component": Name(service),
                "Outcome": _outcome(row["outcome"], row["duration_ms"]) + ", then died" * died,
                WHERE: row["where"],
            }
            for row, service, died in starts
        ]
        return Table("Starts", rows)

    def webhooks(self) -> Table:
        rows = []
        for row in self._summary.webhooks:
            held = [f"held requests for {seconds(row['total_ms'])}"] * bool(row["total_ms"])
            servers = [f"on {len(row['servers']):,} servers"] * (len(row["servers"]) > 1)
            calls = ", ".join([*held, *webhook_failures(row), *servers])
            rows.append({"Webhook": Name(row["name"]), "Calls": calls, WHERE: row["where"]})
        return Table("Webhooks", rows)

    def traffic_by_server(self) -> Table:
        return _traffic("Server", self._summary.traffic_by_server)

    def traffic_by_client(self) -> Table:
        return _traffic("Client", self._summary.traffic_by_client)

    def operations(self) -> Table:
        return _slow("What was slow", "Operation", self._summary.operations)

    def clients(self) -> Table:
        return _slow("Slow requests by client", "Client", self._summary.clients)

    def datastore_operations(self) -> Table:
        return _slow("Slow work in the datastore", "Operation", self._summary.datastore_operations)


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


def untold_findings(summary: SummaryData) -> list[Finding]:
    """Those that tell something which no incident, doubt or graver finding does."""
    cited, untold = {doubt["evidence"][0]["where"] for doubt in summary.doubts}, []
    for finding in summary.findings:
        is_repeated = finding.kind in ("slowest", "datastore") and finding.where in cited
        if not (finding.incident or is_repeated):
            cited.add(finding.where)
            untold.append(finding)
    return untold


def untold_errors(summary: SummaryData) -> list[ErrorRow]:
    """The notable groups that no finding quotes, and that may add to the incidents."""
    told = " ".join(finding.text for finding in untold_findings(summary))
    return [
        group
        for group in notable_errors(summary)
        if f'"{" ".join(group["text"].split())[:60]}' not in told
        if not summary.incidents or _may_add_to(summary.incidents, group)
    ]


def _may_add_to(incidents: list[IncidentRow], group: ErrorRow) -> bool:
    """Errors during an incident are its noise, unless its cause is in doubt and they may be it."""
    worst = incidents[0]
    if group in worst["new_errors"]:
        is_own = group["server"] in (worst["server"], *worst["servers"])
        cause = CAUSES[worst["cause"]]
        if worst["stated"]:
            return not (cause.says_why or worst["error_class"])
        return is_own or not cause.is_known
    if not (group["first"] and group["last"]):
        return True
    return not any(
        ms_between(group["first"], incident["start"]) < _AROUND_MS
        and ms_between(incident["end"], group["last"]) < _AROUND_MS
        for incident in incidents
        if incident["start"] and incident["end"] and incident["stated"]
    )


def proof(line: EvidenceRow) -> str:
    """What some evidence shows, with the number of its lines unless that is said."""
    count = line["count"]
    is_said = count == 1 or f"{count:,}" in line["says"].split() or "twice" in line["says"]
    noun = "line" if line["text"] else "request"
    return line["says"] if is_said else f"{line['says']} ({counted(count, noun)})"


def event(link: LinkRow) -> str:
    return link["says"] + f" ({times(link['count'])})" * (link["count"] > 1)


def event_with_gap(link: LinkRow) -> str:
    """With how long a lost lease had no holder."""
    if not (link["time"] and link["until"] and link["count"] == 1):
        return event(link)
    return f"{event(link)}; no leader for {roughly(ms_between(link['time'], link['until']))}"


def by_time(lines: Iterable[_Line]) -> list[_Line]:
    return sorted(lines, key=lambda line: instant(line["time"]))


def cause_of(incident: IncidentRow, errors: str) -> str:
    """The doubt in an inferred cause is about the headline, and not about the error."""
    headline, basis, error = incident["headline"], incident["basis"], (errors, incident["meaning"])
    return sentences(headline, *((*error, basis) if incident["stated"] else (basis, *error)))


def title_of(incident: IncidentRow) -> str:
    return ": ".join(filter(None, (incident["title"], incident["culprit"])))


def webhook_failures(row: WebhookRow) -> list[str]:
    counts = {"closed": row["failed_closed"], "open": row["failed_open"]}
    return [f"failed {how} {times(count)}" for how, count in counts.items() if count]


def _outcome(outcome: str, length_ms: int) -> str:
    length = seconds(length_ms)
    return {
        "ready": f"ready after {length}",
        "failed": f"failed after {length}",
        "standby": "on standby",
        "unfinished": f"still starting when its log ends, {length} later",
    }.get(outcome, f"took at least {length}")


def time_shares(summary: SummaryData, least_timed: float = 0.01) -> str:
    """Where the slow time went, if the logs time at least that share of it."""
    parts = {SPENT_ON[cause]: length for cause, length in summary.time_ms.items()}
    total, steps = sum(parts.values()), list(summary.time_by_step_ms.items())
    parts |= {f'the step "{step}"': length for step, length in steps[:_MAX_STEPS]}
    parts["other steps"] = sum(length for _, length in steps[_MAX_STEPS:])
    untimed = SPENT_ON["unaccounted"]
    parts[untimed] = max(parts.get(untimed, 0) - sum(length for _, length in steps), 0)
    if not total or total - parts[untimed] < least_timed * total:
        return ""
    largest_first = sorted(parts.items(), key=lambda part: -part[1])
    shares = [f"{name} {ms / total:.0%}" for name, ms in largest_first if ms * 50 >= total]
    return f"Where the slow time went: {', '.join(shares)}."


def _request(operation: str, path: str | None) -> str:
    """`Get leases kube-system/kube-scheduler`. A request for no resource is known by its path."""
    if path and (parts := parse_api_path(path)):
        name = "/".join(filter(None, (parts.namespace, parts.name)))
        return f"{operation} {'in ' * bool(name and not parts.name)}{name}".rstrip()
    return f"{operation} {path}" if path and " " not in operation else operation


def _object(path: str) -> str:
    parts = parse_api_path(path)
    return _request(parts.kind_of_object, path) if parts else path


def _slow(title: str, subject: str, groups: Sequence[GroupRow]) -> Table:
    rows = [
        {
            subject: Name(group["name"]),
            "How often": times(group["count"]),
            "Median": _median(group),
            "Longest": _longest(group),
        }
        for group in groups
    ]
    return Table(title, rows)


def _traffic(subject: str, groups: Sequence[TrafficRow]) -> Table:
    def row(it: TrafficRow) -> dict[str, str]:
        errors, has_tail = it["failed"] + it["throttled"], it["count"] >= _ENOUGH_FOR_A_P99
        failed = f"{errors:,} failed ({it['error_rate']:.1%})" if errors else "none failed"
        return {
            subject: Name(it["name"]),
            "Requests": counted(it["count"], "request"),
            "5xx or 429": failed,
            "Median": _median(it),
            "Slowest": f"99% within {seconds(it['p99_ms'])}" if has_tail else _longest(it),
        }

    return Table(f"All audited requests, by {subject.lower()}", list(map(row, groups)))


def _median(group: GroupRow) -> str:
    return f"median {seconds(group['p50_ms'])}" * (group["count"] >= _ENOUGH_FOR_A_MEDIAN)


def _longest(group: GroupRow) -> str:
    return f"{'longest' if group['count'] > 1 else 'took'} {seconds(group['max_ms'])}"
