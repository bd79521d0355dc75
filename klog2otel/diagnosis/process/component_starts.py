"""The starts of etcd, the controller manager and the scheduler. k3s has all in one process."""

from klog2otel.common.times import MINUTE, MS
from klog2otel.diagnosis.process.starting import BEGAN_AGAIN, WAS_STOPPED, Plan, Starting
from klog2otel.records.provenance import (
    API_SERVER,
    CONTROLLER_MANAGER,
    ETCD,
    SCHEDULER,
    Quote,
    Writer,
)
from klog2otel.records.starts import API_SERVER_PROOFS, Progress, Start
from klog2otel.records.starts import Milestone as M

_ETCD_PHASES: Plan = (
    ("open the store", M.STORE_OPENED),
    ("find a leader", M.LEADER_KNOWN),
    ("prepare to serve", M.ETCD_READY),
)
_ELECTED_PHASES: Plan = (
    ("configure", M.SERVING),
    ("prepare to lead", M.CANDIDATE),
    ("wait for the lease", M.LEADING),
)
_UNELECTED_PHASES: Plan = (("configure", M.SERVING), ("start controllers", M.CONTROLLER_STARTED))
_BUILDING = ("build controllers", M.CACHES)  # no line ends it, so it shows only if it fails

_BEGINNINGS = {
    M.ETCD_BEGAN: ETCD,
    M.MANAGER_BEGAN: CONTROLLER_MANAGER,
    M.SCHEDULER_BEGAN: SCHEDULER,
}
_CLOUD_MANAGER = "cloud-controller-manager"  # it begins with the same line as the other manager
_OPENINGS = (M.PREAMBLE, M.FLAG, M.SETUP, M.VERSION, M.ETCD_PREAMBLE)
_OPENING_GAP = MINUTE  # a component may wait this long for the API server before it names itself
# A lease expires 15 s after its holder has gone. A process that waits much longer, and logs no
# error, is a standby. If it has not asked for the lease by then, it holds no election.
_SETTLED_AFTER = MINUTE
_ASKS_WITHIN = 500 * MS


class _ComponentStart(Starting):
    def __init__(self, component: str, first: Quote, proof: Writer) -> None:
        is_cloud = _CLOUD_MANAGER in (proof.origin.container or "")
        super().__init__(first, proof.as_component(_CLOUD_MANAGER if is_cloud else component))
        self.component, self._process = component, proof
        self._last_trouble_ns, self._last_synced_ns, self._has_settled = first.time_ns, 0, False

    def take(self, line: Progress) -> bool:
        """Whether the start is over."""
        time, milestone = line.quote.time_ns, line.milestone
        if ready := self._ready_ns():  # only a manager is still here
            if line.fails_start and "controller" in line.quote.text:
                self._death = line.quote
            return time - ready > _SETTLED_AFTER or milestone in (M.DIED, M.STOPPED)
        waits_since = self.reached.get(M.CANDIDATE) or self.reached.get(M.SERVING)
        if waits_since and time - max(waits_since, self._last_trouble_ns) > _SETTLED_AFTER:
            self._has_settled = True
            return True
        self._note(line)
        if self._is_its_trouble(line):
            self._last_trouble_ns = time
        if milestone is M.DIED:
            self._death = line.quote
        elif milestone is M.STOPPED:
            self._interruption = WAS_STOPPED
        elif milestone is M.SYNCED:
            self._last_synced_ns = time
        elif milestone and self._is_its_own(line):
            self.reached.setdefault(milestone, time)
            if milestone is M.CANDIDATE and line.subject.endswith(f"/{_CLOUD_MANAGER}"):
                self._writer = self._process.as_component(_CLOUD_MANAGER)
        # A manager builds its controllers after it has got the lease, and may yet fail at that.
        is_up = self._ready_ns() and self.component != CONTROLLER_MANAGER
        return bool(self._death or self._interruption or is_up)

    def concluded(self, began_again: bool = False) -> Start:
        plan, ready = self._plan(), self._ready_ns()
        if began_again:
            self._interruption = BEGAN_AGAIN
        if self._death:
            end_ns = max(self.last_ns, self._death.time_ns)
            return self._start((*plan, _BUILDING) if ready else plan, "failed", end_ns)
        if ready:
            return self._start(plan, "ready", ready)
        if M.CANDIDATE in self.reached:
            standby = self._start(_ELECTED_PHASES[:2], "standby", self.reached[M.CANDIDATE])
            if self.reached[M.CANDIDATE] < self._last_trouble_ns == self.last_ns:
                standby.if_cut_short = self._start(_ELECTED_PHASES, "unfinished", self.last_ns)
            return standby
        if self._holds_no_election():
            return self._start(_ELECTED_PHASES[:1], "ready not logged", self.reached[M.SERVING])
        return self._start(plan, "failed" if self._interruption else "unfinished", self.last_ns)

    def _plan(self) -> Plan:
        if self.component == ETCD:
            return _ETCD_PHASES
        unelected = M.CONTROLLER_STARTED in self.reached and M.CANDIDATE not in self.reached
        return _UNELECTED_PHASES if unelected else _ELECTED_PHASES

    def _ready_ns(self) -> int | None:
        return self.reached.get(self._plan()[-1][1])

    def _holds_no_election(self) -> bool:
        """Such a scheduler logs nothing after it has begun to serve. A manager would have asked
        for the lease at once, and the newest do not say that they have started a controller."""
        if (serving := self.reached.get(M.SERVING)) is None:
            return False
        if self.component == CONTROLLER_MANAGER:
            return self._has_settled or self._last_synced_ns > serving + _ASKS_WITHIN
        is_untroubled = self._last_trouble_ns <= max(self._first.time_ns, self._last_synced_ns)
        return self._has_settled or (self.component == SCHEDULER and is_untroubled)

    def _is_its_trouble(self, line: Progress) -> bool:
        """In a process that it shares, most errors are another component's."""
        if line.quote.severity not in "EF" or line.milestone is M.STOPPED:
            return False
        return self._process.component != API_SERVER or "leaderelection.go" in line.caller

    def _is_its_own(self, line: Progress) -> bool:
        if line.milestone is M.CONTROLLER_STARTED:
            return self.component == CONTROLLER_MANAGER
        if line.milestone in (M.CANDIDATE, M.LEADING):
            is_its_lease = line.subject.endswith(f"/{self.component}")
            return is_its_lease or line.writer.component in (self.component, self._writer.component)
        return True


class ComponentStarts:
    """Takes the lines of one process, and gives each start once it is over."""

    def __init__(self) -> None:
        self._starting: dict[str, _ComponentStart] = {}
        # The first line of a start that has no name yet, by whether it is etcd's.
        self._openings: dict[bool, Progress] = {}
        # k3s starts an API server, the controller manager and then its cloud controller manager.
        self._managers_hosted: int | None = None  # None unless an API server runs in the process

    def take(self, line: Progress) -> list[Start]:
        over = []
        if line.milestone in API_SERVER_PROOFS:
            self._managers_hosted = 0
        elif line.milestone in (M.DIED, M.STOPPED):
            self._managers_hosted = None
        elif line.milestone is M.MANAGER_BEGAN and self._managers_hosted is not None:
            self._managers_hosted += 1
            if self._managers_hosted > 1:
                return []
        if component := self._component_beginning(line):
            first = self._opening_of(line, component == ETCD) or line
            if earlier := self._starting.get(component):
                over.append(earlier.concluded(began_again=True))
            self._starting[component] = _ComponentStart(component, first.quote, line.writer)
            self._openings = {}
        elif line.milestone in _OPENINGS:
            is_etcd = line.milestone is M.ETCD_PREAMBLE
            self._openings[is_etcd] = self._opening_of(line, is_etcd) or line
        elif line.milestone in (*API_SERVER_PROOFS, M.SERVING):
            self._openings.pop(False, None)
        elif line.milestone in (M.DIED, M.STORE_OPENED, M.ETCD_READY):
            self._openings = {}
        for component, starting in list(self._starting.items()):
            is_other_part = (line.writer.component == ETCD) != (component == ETCD)
            if (line.milestone is M.DIED or not is_other_part) and starting.take(line):
                over.append(self._starting.pop(component).concluded())
        return over

    def finish(self, began_again: bool) -> list[Start]:
        starts = [starting.concluded(began_again) for starting in self._starting.values()]
        self._starting, self._openings, self._managers_hosted = {}, {}, None
        return starts

    def _component_beginning(self, line: Progress) -> str | None:
        if line.milestone in _BEGINNINGS:
            return _BEGINNINGS[line.milestone]
        # A process that dies before it names itself, or an old scheduler, which never does.
        known = line.writer.component
        if line.milestone in (M.DIED, M.SERVING) and known not in self._starting:
            if known in _BEGINNINGS.values() and self._opening_of(line, known == ETCD):
                return known
        return None

    def _opening_of(self, line: Progress, is_etcd: bool) -> Progress | None:
        opening = self._openings.get(is_etcd)
        is_recent = opening and 0 <= line.quote.time_ns - opening.quote.time_ns <= _OPENING_GAP
        return opening if is_recent else None
