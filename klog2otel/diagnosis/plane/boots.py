"""What other logs add to a start: how it ended, its audited tasks, and the boot that it is in."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import MINUTE, MS, SECOND
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.process.starting import BEGAN_AGAIN
from klog2otel.diagnosis.process.startup_tasks import OBJECTS, task_name, within
from klog2otel.records.kinds import Timed, time_of
from klog2otel.records.provenance import API_SERVER_USER, Server
from klog2otel.records.starts import LONGEST_BACK_OFF_NS, Boot, Milestone, Start, Task
from klog2otel.records.traffic import TRAFFIC_PERIOD_NS, UNTIMED, Traffic

_GAP = MINUTE  # between the end of one start and the beginning of the next in one boot
_RETRY = 15 * SECOND  # a process that cannot read its lease logs an error at least this often
_MAX_STARTS = 100

_VERBS = ("get", "create", "update")
_LONGEST_PAUSE = 500 * MS  # between two requests of one task
# Only a hook asks for these, and it tries until it is done. The others are also read later on.
_OF_HOOKS = ("priorityclasses", "clusterroles", "clusterrolebindings", "roles", "rolebindings")


def judged_by_other_logs(start: Start, servers: Servers) -> Start:
    """A start that its log leaves unfinished had failed, if its server soon began another log.
    A start whose last line is an error is a standby only if some log goes on after that."""
    if (cut := start.if_cut_short) and servers.last_line_ns(start.writer) < cut.end_ns + _RETRY:
        return cut
    if start.outcome == "unfinished":
        begun = servers.next_log_after(start.writer, start.end_ns)
        if begun and begun - start.end_ns <= LONGEST_BACK_OFF_NS:
            error = f"{BEGAN_AGAIN} before it was ready"
            return structs.replace(start, outcome="failed", error=error)
    return start


class Boots:
    """Takes one control plane's starts in order of time."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._starts: list[Start] = []
        self._up: set[Server] = set()

    def add(self, start: Start) -> list[Boot]:
        server, over = self._servers.of(start.writer), []
        if self._starts:
            is_late = start.start_ns > max(known.end_ns for known in self._starts) + _GAP
            if is_late or server in self._up or len(self._starts) >= _MAX_STARTS:
                over = self.finish()
        self._starts.append(start)
        if not start.is_stuck:
            self._up.add(server)
        return over

    def finish(self) -> list[Boot]:
        starts, self._starts, self._up = self._starts, [], set()
        if not starts:
            return []
        boot = Boot(starts)
        if all(start.is_api_server for start in starts):
            around = boot.start_ns - _GAP, boot.end_ns + _GAP
            if not self._servers.has_neighbour(boot.writer, *around):
                return []  # the boot would only repeat its startup
        return [boot]


class _OwnRequest(NamedTuple):
    start_ns: int
    end_ns: int
    resource: str
    created: bool


class AuditedStarts:
    """Takes one control plane's records in order of time, and gives each startup a little later."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._recent: deque[Traffic] = deque()  # a period may begin before a start that it tells of
        self._open: list[tuple[Start, list[_OwnRequest]]] = []

    def add(self, record: Timed) -> list[Start]:
        if isinstance(record, Traffic):
            while self._recent and self._recent[0].start_ns < record.start_ns - TRAFFIC_PERIOD_NS:
                self._recent.popleft()
            self._recent.append(record)
            for start, requests in self._open:
                if len(requests) < MAX_HELD:
                    requests += self._own_requests(start, record)
        elif isinstance(record, Start) and record.is_api_server:
            earlier = [r for traffic in self._recent for r in self._own_requests(record, traffic)]
            self._open.append((record, earlier))
        # A request is logged when it ends, which may be after the start has.
        return self.over_by(time_of(record) - MINUTE) if self._open else []

    def over_by(self, time_ns: int) -> list[Start]:
        over = [pair for pair in self._open if pair[0].end_ns < time_ns]
        self._open = [pair for pair in self._open if pair[0].end_ns >= time_ns]
        return [_with_requests(start, sorted(requests)) for start, requests in over]

    def _own_requests(self, start: Start, traffic: Traffic) -> Iterator[_OwnRequest]:
        serving = start.reached_ns.get(Milestone.SERVING)
        if serving is None or self._servers.of(start.writer) != self._servers.of(traffic.writer):
            return
        for row, call in enumerate(traffic.calls):
            if call.user == API_SERVER_USER and call.resource in OBJECTS:
                length, end = traffic.lengths_us[row], traffic.end_of(row)
                if call.verb in _VERBS and not call.subresource and length != UNTIMED:
                    if serving <= (began := end - 1000 * length) < start.end_ns:
                        yield _OwnRequest(began, end, call.resource, call.status == 201)


def _with_requests(start: Start, requests: list[_OwnRequest]) -> Start:
    """The audit log times each task exactly, so it replaces what the lines only suggest."""
    audited: dict[str, Task] = {}
    for resource in OBJECTS:
        own = [request for request in requests if request.resource == resource]
        if resource not in _OF_HOOKS:
            own = _first_run([request for request in own if request.created])
        elif resource == "clusterrolebindings" and (roles := audited.get("clusterroles")):
            # Before the cluster roles, the hook reads one binding that older releases had.
            own = [request for request in own if request.end_ns > roles.end_ns]
        if own:
            name = task_name(resource, any(request.created for request in own))
            end = max(request.end_ns for request in own)
            audited[resource] = Task(name, own[0].start_ns, end, False, resource, len(own))
    tasks = [task for task in start.tasks if task.resource not in audited]
    return structs.replace(start, tasks=within([*tasks, *audited.values()], start.end_ns))


def _first_run(requests: list[_OwnRequest]) -> list[_OwnRequest]:
    end = requests[0].end_ns if requests else 0
    for index, request in enumerate(requests):
        if request.start_ns > end + _LONGEST_PAUSE:
            return requests[:index]
        end = max(end, request.end_ns)
    return requests
