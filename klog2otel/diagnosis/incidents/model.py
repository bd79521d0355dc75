"""Who is who in one control plane: its programs, their runs, and what each log covers."""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

from msgspec import structs

from klog2otel.common.limits import MAX_HELD, MAX_PROCESSES
from klog2otel.common.times import END_OF_TIME, HOUR, MINUTE, SECOND
from klog2otel.diagnosis.incidents.periods import SKEW_NS, Period, Window, length_ns, meet, widened
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.error_classes import CLASSES
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import (
    ALL_IN_ONE,
    API_SERVER,
    AUDIT_LOG,
    CONTROLLER_MANAGER,
    CORE,
    SCHEDULER,
    STORES,
    UNKNOWN_COMPONENT,
    Activity,
    Quote,
    Writer,
    program_called,
)
from klog2otel.records.starts import LONGEST_BACK_OFF_NS, HowEnded, ProcessRun, Start
from klog2otel.records.traffic import Traffic

EXIT_NS = 30 * SECOND  # from a lost lease to the exit, and from last words to systemd's line
SETTLING_NS = 10 * SECOND  # after a start, while controllers fill their caches
BOOT_NS = 4 * MINUTE  # after a start, until the network and the add-ons' pods are up
_LONGEST_STOP_NS = 2 * MINUTE  # systemd waits 90 s before it kills
_LONGEST_SILENCE_NS = HOUR  # a healthy component may log nothing for this long
_MAX_LAST_WORDS = 3

# The most telling first.
_HOW_ENDED: dict[FactKind, HowEnded] = {
    FactKind.FATAL: "quit",
    FactKind.GAVE_UP: "quit",
    FactKind.QUIT_AS_LEADER: "quit",
    FactKind.ERROR: "quit",  # printed just before an end that has no other words
    FactKind.START_TIMED_OUT: "timed out",
    FactKind.KILLED: "killed",
    FactKind.EXITED: "quit",
    FactKind.STOPPING: "stopped",
    FactKind.VANISHED: "vanished",
}
_TELLING = list(_HOW_ENDED)
ENDINGS = frozenset(_HOW_ENDED) - {FactKind.ERROR}
_LAST_WORDS = (FactKind.FATAL, FactKind.GAVE_UP)
_SAY_NOTHING_MORE = (FactKind.STOPPING, FactKind.QUIT_AS_LEADER)
_BY_SUPERVISOR = (FactKind.START_TIMED_OUT, FactKind.KILLED, FactKind.EXITED, FactKind.STOPPING)
# etcd, or its other members, may come up a little later.
_USUAL_UNTIL_UP = (
    FactKind.STORE_UNREACHABLE,
    FactKind.ELECTION_BEGUN,
    FactKind.LEADER_MISSED,
    FactKind.PEER_LOST,
)
_USUAL_WHILE_STARTING = (
    FactKind.NOT_READY,
    FactKind.APISERVICE_FAILED,
    FactKind.APISERVICE_SUSPECTED,
    FactKind.THROTTLED,
)


@dataclass(eq=False)
class Run:
    """One process, from the first that the logs show of it."""

    program: "Program"
    writer: Writer
    start_ns: int
    end_ns: int  # of its end, or else of the last sign of it
    starts: dict[str, Start] = field(default_factory=dict)  # by component
    activities: list[Activity] = field(default_factory=list)  # some may be the next run's
    traffic: list[Traffic] = field(default_factory=list)  # its last periods
    how_ended: HowEnded | None = None
    last_lines: list[Fact] = field(default_factory=list)  # the most telling first
    last_error: Fact | None = None  # if it came just before its end
    lost_lease: Fact | None = None  # likewise
    next: "Run | None" = None
    is_first: bool = False  # of its program in these logs, or after a gap in them
    is_after_lost_lease: bool = False  # so only its program started, and not the cluster
    earlier_end: Fact | None = None  # the line that ended the run before it

    @property
    def ready_ns(self) -> int:
        """0 if it is not known to have come up."""
        if any(start.is_stuck for start in self.starts.values()):
            return 0
        return max((start.end_ns for start in self.starts.values()), default=0)

    @property
    def has_died(self) -> bool:
        return self.how_ended not in (None, "stopped", "unknown")

    @property
    def dated_end(self) -> Fact:
        """Its last line as its own, whoever told it. A silent end has a time, and no text."""
        line = structs.replace(self.last_lines[0], writer=self.writer)
        if line.kind is FactKind.VANISHED:
            place = self.activities[0].last if self.activities else line.quote.place
            return structs.replace(line, quote=Quote("", "I", self.end_ns, place))
        return line

    @property
    def died_of_lost_lease(self) -> bool:
        if not self.has_died:
            return False
        return bool(self.lost_lease) or self.last_lines[0].kind is FactKind.QUIT_AS_LEADER

    @property
    def back_ns(self) -> int | None:
        """When its program next came up and stayed up. None if the logs do not show that."""
        run = self.next
        while run and not run.stayed_up:
            run = run.next
        return (run.ready_ns or run.start_ns) if run else None

    @property
    def stayed_up(self) -> bool:
        if self.has_died and self.end_ns - (self.ready_ns or self.start_ns) < EXIT_NS:
            return False
        return not any(start.is_stuck for start in self.starts.values())

    @property
    def last_sign_ns(self) -> int:
        return self.end_ns if self.how_ended else self.last_sign_before(END_OF_TIME)

    def last_sign_before(self, time_ns: int) -> int:
        answers = (t.end_of(row) for t in self.traffic for row in range(len(t.ends_us)))
        ends = [a.end_ns for a in self.activities] + [s.end_ns for s in self.starts.values()]
        return max([self.end_ns, *(sign for sign in chain(answers, ends) if sign < time_ns)])

    def is_over_for(self, writer: Writer, time_ns: int) -> bool:
        """Whether that writer is a later process."""
        has_ended = any(activity.end_ns < time_ns for activity in self.activities)
        return has_ended and not _is_same_process(self.writer, writer)

    def record(self) -> ProcessRun:
        last = self.last_lines[0] if self.last_lines else None
        return ProcessRun(
            writer=self.writer,
            start_ns=self.start_ns,
            end_ns=self.last_sign_ns,
            saw_start=bool(self.starts),
            ready_ns=self.ready_ns,
            how_ended=self.how_ended,
            reason=last.reason if last else "",
            last_line=last.quote if last and last.kind is not FactKind.VANISHED else None,
        )


@dataclass(eq=False)
class Program:
    """What starts and dies as one, over all its runs. k3s is several servers at once."""

    name: str
    writer: Writer
    runs: list[Run] = field(default_factory=list)  # the recent ones
    # These may come before anything else shows their run.
    last_error: Fact | None = None
    lost_lease: Fact | None = None
    errors_since_ns: dict[str, int] = field(default_factory=dict)  # by class, in its last run

    @property
    def is_core(self) -> bool:
        return self.name in CORE

    @property
    def serves_api(self) -> bool:
        return self.name == API_SERVER or self.name in ALL_IN_ONE

    @property
    def is_store(self) -> bool:
        return self.name in STORES

    @property
    def is_server(self) -> bool:
        """Whether the others cannot work without it."""
        return self.serves_api or self.is_store

    def shares_machine(self, other: "Program") -> bool:
        """Where no log names a machine, there is usually only one."""
        return self.writer.machine == other.writer.machine

    def runs_during(self, period: Period) -> list[Run]:
        """The last that began before that time, and those that began in it."""
        times = period.start_ns, period.end_ns
        first, last = (bisect_right(self.runs, t, key=attrgetter("start_ns")) for t in times)
        return self.runs[max(first - 1, 0) : last]


class Model:
    """Records must come in order of start."""

    def __init__(self, servers: Servers) -> None:
        self.servers = servers
        self.programs: dict[Hashable, Program] = {}
        self.members: dict[str, Writer] = {}  # etcd's, by id
        self.addresses: dict[str, str] = {}  # of etcd's members, by id
        self.node_states: list[Fact] = []  # a dump's load average and restart counts
        self.lease_takings: deque[Fact] = deque(maxlen=MAX_PROCESSES)
        self.logs_end_ns = 0
        self.has_core_log = self.has_several_programs = False
        self._covered: dict[str, Window] = {}  # by component
        self._core: dict[Hashable, Program] = {}
        self._program_of: dict[Writer, Program] = {}
        self._ended: list[Run] = []
        self._over: list[Run] = []

    # What the rules ask

    def program_of(self, writer: Writer) -> Program:
        if (program := self._program_of.get(writer)) is None:
            if len(self._program_of) >= MAX_HELD:
                self._program_of.clear()
            server = self.servers.of(writer)
            if not self.programs:  # lines with no time come before anything else is known
                given = [s for s in self.servers.every() if s.control_plane == server.control_plane]
                names = {s.name if s.component == UNKNOWN_COMPONENT else s.component for s in given}
                self.has_several_programs = len(names) > 1
                self.has_core_log = any(program_called(s.component) in CORE for s in given)
            origin = writer.origin._replace(unit=self.servers.unit_of(writer))
            name = structs.replace(writer, origin=origin, component=server.component).program
            key = (origin.host, name) if origin.unit else server
            program = self._program_of[writer] = self._program(key, name, writer)
        return program

    def may_be_core(self, writer: Writer) -> bool:
        """A program that nothing names is taken for a core program whose start was cut off."""
        return writer.role == "unknown" or self.program_of(writer).is_core

    def has_log(self, period: Period, *components: str) -> bool:
        """Whether the log of one of these would have shown something at that time."""
        if API_SERVER in components:
            components += ALL_IN_ONE
        logs = (self._covered[name] for name in components if name in self._covered)
        return any(meet(widened(log, MINUTE, _LONGEST_SILENCE_NS), period) for log in logs)

    def was_heard_after(self, time_ns: int) -> bool:
        """Whether an API server logged anything after that time."""
        logs = (self._covered.get(name) for name in (API_SERVER, AUDIT_LOG, *ALL_IN_ONE))
        return any(log and log.end_ns > time_ns for log in logs)

    def peers_of(self, program: Program) -> list[Program]:
        """The other core programs that do the same work."""
        return [p for p in self._core.values() if p.name == program.name and p is not program]

    def core_runs(self, period: Period) -> Iterator[Run]:
        return (run for program in self._core.values() for run in program.runs_during(period))

    def came_up_with_cluster(self, trouble: Period) -> bool:
        """Whether it lay within the minutes around a start, and is known to have ended."""
        is_over = not self.is_at_end(trouble.end_ns, trouble)
        return is_over and self.is_soon_after_start(trouble, BOOT_NS, BOOT_NS)

    def is_near_restart(self, period: Period) -> bool:
        """Whether an API server started or was stopped within a minute of it."""
        near = widened(period, MINUTE, MINUTE)
        runs = [run for run in self.core_runs(near) if run.program.serves_api]
        times = [start.end_ns for run in runs for start in run.starts.values()]
        times += [run.end_ns for run in runs if run.how_ended == "stopped"]
        return any(near.start_ns <= time <= near.end_ns for time in times)

    def is_soon_after_start(self, period: Period, within_ns: int, before_ns: int = 0) -> bool:
        """Whether all of it lies between a core program's start and so long after it was up."""
        near = Window(period.start_ns - within_ns, period.start_ns + SETTLING_NS + before_ns)
        return any(
            start.start_ns - SETTLING_NS - before_ns <= period.start_ns
            and period.end_ns <= (start.start_ns if start.is_stuck else start.end_ns) + within_ns
            for run in self.core_runs(near)
            if not run.is_after_lost_lease
            for start in run.starts.values()
        )

    def is_at_end(self, time_ns: int, trouble: Period) -> bool:
        """Whether the logs end too soon after a failure to show that it was the last. The longer
        a trouble has lasted, the more its clients have backed off."""
        patience_ns = min(max(length_ns(trouble) // 4, SETTLING_NS // 2), MINUTE)
        return self.logs_end_ns - time_ns <= patience_ns

    def kept_leases(self, period: Period) -> bool:
        """Whether a leading controller manager and scheduler both ran all through that time."""
        after = widened(period, 0, EXIT_NS)

        def led(run: Run, component: str) -> bool:
            if run.program.name != component and run.program.name not in ALL_IN_ONE:
                return False
            start = run.starts.get(component)
            is_leader = start is None or (start.outcome != "standby" and not start.is_stuck)
            has_gone_on = not (run.how_ended and run.end_ns <= after.end_ns)
            is_heard = run.last_sign_ns + _LONGEST_SILENCE_NS >= period.start_ns
            lost = run.lost_lease or run.program.lost_lease
            has_lost = lost and period.start_ns <= lost.time_ns <= after.end_ns
            began_ns = start.end_ns if start else run.start_ns
            has_led = is_leader and began_ns <= period.start_ns
            return has_led and has_gone_on and is_heard and not has_lost

        leaders = CONTROLLER_MANAGER, SCHEDULER
        return all(any(led(run, name) for run in self.core_runs(period)) for name in leaders)

    def is_expected(self, fact: Fact) -> bool:
        """Whether a healthy program logs this as it starts or stops."""
        runs = self.program_of(fact.writer).runs
        if not runs:
            return False
        run = runs[-1]
        if run.how_ended == "stopped":
            is_stopping = fact.time_ns - run.end_ns < _LONGEST_STOP_NS
            return is_stopping and fact.kind is not FactKind.LEADER_HANDED_OVER
        if fact.kind is FactKind.MEMBER_ADDED:  # a start reads its whole history again
            return any(fact.time_ns <= start.end_ns + SECOND for start in run.starts.values())
        if fact.kind in _USUAL_UNTIL_UP:
            return fact.time_ns <= run.ready_ns
        return fact.kind in _USUAL_WHILE_STARTING and fact.time_ns <= run.ready_ns + SETTLING_NS

    # What the finder tells it

    @property
    def ended_count(self) -> int:
        return len(self._ended)

    def take_ended(self) -> list[Run]:
        """The runs whose end has shown since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def forget_before(self, time_ns: int) -> list[ProcessRun]:
        """Gives the records of the core programs' runs that nothing later can change."""
        for program in self.programs.values():
            while len(program.runs) > 1 and program.runs[1].start_ns < time_ns:
                self._over.append(program.runs.pop(0))
        over, self._over = self._over, []
        return [run.record() for run in over if run.program.is_core and run.start_ns]

    def finish(self) -> list[ProcessRun]:
        for program in self.programs.values():
            self._over += program.runs
            program.runs.clear()
        return self.forget_before(0)

    def saw_traffic(self, traffic: Traffic) -> None:
        """The last period may already hold answers of the next run."""
        if traffic.ends_us and (runs := self.program_of(traffic.writer).runs):
            run = runs[-1]
            last = run.traffic[-1] if run.traffic else None
            if last and run.has_died and last.start_ns - run.end_ns > _LONGEST_STOP_NS:
                if traffic.start_ns >= last.end_ns:  # it answers, so the next run's log is missing
                    run = self._begin(run.program, run.writer, last.end_of(0))
            run.traffic = [*run.traffic[-1:], traffic]

    def saw_activity(self, activity: Activity) -> None:
        writer, times = activity.writer, (activity.start_ns, activity.end_ns)
        self.logs_end_ns = max(self.logs_end_ns, self.servers.last_line_ns(writer), activity.end_ns)
        if activity.is_audit_log:
            self.cover(AUDIT_LOG, *times)
            return
        program = self.program_of(writer)
        self.cover(program.name, *times)
        self.cover(writer.component, *times)
        run = program.runs[-1] if program.runs else None
        if run is None or (run.how_ended and not _is_same_process(run.writer, writer)):
            run = self._begin(program, writer, activity.start_ns)
        run.activities = [*run.activities[-MAX_PROCESSES:], activity]

    def saw_start(self, start: Start) -> None:
        program = self.program_of(start.writer)
        run = program.runs[-1] if program.runs else None
        if run is None or _is_earlier(run, start):
            run = self._succeed(program, start.writer, start.first)
        elif not (run.starts or run.how_ended or _is_same_process(run.writer, start.writer)):
            run.writer = start.writer
        run.starts[start.writer.component] = start
        if not (start.is_stuck or run.how_ended):
            run.end_ns = max(run.end_ns, start.end_ns)

    def saw_fact(self, fact: Fact) -> None:
        if fact.member and len(self.members) < MAX_PROCESSES:
            self.members[fact.member] = fact.writer
        if fact.kind in (FactKind.PEER_LOST, FactKind.MEMBER_ADDED) and fact.target:
            if len(self.addresses) < MAX_PROCESSES:
                self.addresses.setdefault(fact.subject, fact.target)
        if fact.kind in (FactKind.LOAD_AVERAGE, FactKind.RESTART_COUNT):
            self.node_states = [*self.node_states[-MAX_PROCESSES:], fact]
        elif fact.kind is FactKind.LEASE_TAKEN:
            self.lease_takings.append(fact)
        elif fact.kind in ENDINGS:
            self._saw_ending(fact)
        elif fact.kind is FactKind.LEASE_LOST:
            self.program_of(fact.writer).lost_lease = fact
        elif fact.kind is FactKind.ERROR and fact.error:
            row = CLASSES[fact.error.name]
            if not (row.is_everyday and row.routine_at_start):  # no process dies of those
                program = self.program_of(fact.writer)
                program.last_error = fact
                program.errors_since_ns.setdefault(row.name, fact.time_ns)

    def _saw_ending(self, fact: Fact) -> None:
        is_second_hand = bool(fact.subject) and fact.kind in _BY_SUPERVISOR
        program = self._program_meant(fact) if is_second_hand else self.program_of(fact.writer)
        run = program.runs[-1] if program.runs else None
        if run and run.last_lines and _belongs_to(run, fact, is_second_hand):
            self._add_last_line(run, fact)
            return
        if is_second_hand:
            if run is None or run.how_ended:
                run = self._begin(program, program.writer, fact.time_ns)
        elif run is None or run.how_ended or run.is_over_for(fact.writer, fact.time_ns):
            run = self._succeed(program, fact.writer, fact.quote)  # it died before it had begun
        lost = program.lost_lease
        if fact.kind is FactKind.STOPPING and lost and fact.time_ns - lost.time_ns < EXIT_NS:
            return  # it stops because of that, and its exit line follows
        if not _carried_on(run, fact):
            self._end(run, fact, fact.time_ns)

    def _add_last_line(self, run: Run, fact: Fact) -> None:
        if run.how_ended == "stopped":
            was_told_to = any(line.subject for line in run.last_lines)
            if fact.kind is FactKind.FATAL or (fact.kind is FactKind.GAVE_UP and not was_told_to):
                run.last_lines, run.how_ended = [fact], "quit"  # it stopped because of this error
            elif fact.kind is FactKind.STOPPING and fact.subject and not was_told_to:
                run.last_lines.append(fact)
        elif run.how_ended != "timed out" and fact.kind not in _SAY_NOTHING_MORE:
            if all((line.kind, line.reason) != (fact.kind, fact.reason) for line in run.last_lines):
                lines = sorted([*run.last_lines, fact], key=lambda line: _TELLING.index(line.kind))
                run.last_lines = lines[:_MAX_LAST_WORDS]
                run.how_ended = _HOW_ENDED[lines[0].kind]

    def _end(self, run: Run, line: Fact, end_ns: int) -> None:
        run.last_lines, run.end_ns = [line], end_ns
        program = run.program
        if (lost := program.lost_lease) and end_ns - lost.time_ns < EXIT_NS:
            run.lost_lease = lost
        if (words := program.last_error) and words.error and end_ns - words.time_ns <= SKEW_NS:
            # The last line before a silent end is often just one that it logged all the time.
            is_new = end_ns - program.errors_since_ns[words.error.name] <= SETTLING_NS
            if is_new or line.kind is not FactKind.VANISHED or CLASSES[words.error.name].cause:
                run.last_error = words
                if line.kind in (FactKind.EXITED, FactKind.VANISHED):
                    run.last_lines.insert(0, words)
        program.lost_lease = program.last_error = None
        program.errors_since_ns.clear()
        run.how_ended = _HOW_ENDED[run.last_lines[0].kind]
        self._ended.append(run)

    def _succeed(self, program: Program, writer: Writer, first: Quote) -> Run:
        """Begin the run whose first line this is. The one before it may have logged no end."""
        earlier = program.runs[-1] if program.runs else None
        if earlier and not earlier.how_ended:
            self._end_in_silence(earlier, Fact(FactKind.VANISHED, writer, first))
        run = self._begin(program, writer, first.time_ns)
        if earlier:
            run.activities = [a for a in earlier.activities if a.end_ns >= first.time_ns]
        return run

    def _end_in_silence(self, run: Run, next_line: Fact) -> None:
        """etcd and the API server log every orderly stop; other programs may simply leave."""
        next_ns = next_line.time_ns
        last_ns = min(run.last_sign_before(next_ns), next_ns)
        program = run.program
        has_failed = any(earlier.outcome == "failed" for earlier in run.starts.values())
        near = self.core_runs(Window(last_ns - MINUTE, last_ns + MINUTE))
        others = [other for other in near if other.program is not program]
        stops = (
            other.last_lines[0]
            for other in others
            if other.program.shares_machine(program)
            if other.how_ended == "stopped" and abs(other.end_ns - last_ns) < MINUTE
        )
        # Only one container's log shows that the time between was not left out of the logs.
        is_seen = next_ns - last_ns <= LONGEST_BACK_OFF_NS or any(
            activity.start_ns < last_ns and activity.end_ns >= next_ns
            for other in others
            for activity in other.activities
            if run.writer.origin.pod and not other.how_ended
        )
        if not (program.is_server or has_failed) or not is_seen:
            run.how_ended, run.end_ns = "unknown", last_ns
        elif not run.starts and (stop := next(stops, None)):  # its own line was cut off
            self._end(run, stop, min(last_ns, stop.time_ns))
        else:
            self._end(run, next_line, last_ns)

    def _begin(self, program: Program, writer: Writer, time_ns: int) -> Run:
        run = Run(program, writer, time_ns, time_ns, is_first=True)
        if program.runs:
            earlier = program.runs[-1]
            run.is_first = earlier.how_ended == "unknown"
            earlier.next, run.is_after_lost_lease = run, earlier.died_of_lost_lease
            run.earlier_end = earlier.dated_end if earlier.last_lines else None
        program.runs.append(run)
        if len(program.runs) > MAX_HELD:
            self._over.append(program.runs.pop(0))
        return run

    def _program(self, key: Hashable, name: str, writer: Writer) -> Program:
        if key not in self.programs:
            if len(self.programs) >= MAX_HELD:  # the oldest client makes room
                clients = (known for known in self.programs if known not in self._core)
                oldest = next(clients, next(iter(self.programs)))
                del self.programs[oldest]
                self._core.pop(oldest, None)
            self.programs[key] = Program(name, writer)
            if name in CORE:
                self._core[key] = self.programs[key]
        return self.programs[key]

    def _program_meant(self, fact: Fact) -> Program:
        """systemd and the kernel speak of another program on their machine."""
        host = fact.writer.origin.host
        for program in self.programs.values():
            if program.name == fact.subject and program.writer.machine in (host, None):
                return program
        origin = fact.writer.origin._replace(unit=fact.subject, instance=None)
        writer = Writer(fact.writer.log, fact.writer.bundle, origin, None, fact.subject)
        return self._program((host, fact.subject), fact.subject, writer)

    def cover(self, component: str, start_ns: int, end_ns: int) -> None:
        if known := self._covered.get(component):
            known.end_ns = max(known.end_ns, end_ns)
        elif start_ns and len(self._covered) < MAX_HELD:
            self._covered[component] = Window(start_ns, end_ns)


def _is_same_process(one: Writer, other: Writer) -> bool:
    """A wrapper and the server that it launches share a container, and count as one."""
    if (one.log, one.origin.instance) != (other.log, other.origin.instance):
        return False
    has_own_id = one.origin.container or one.origin.instance
    return bool(has_own_id) or None in (one.pid, other.pid) or one.pid == other.pid


def _is_earlier(run: Run, start: Start) -> bool:
    """Whether this start begins another run. k3s starts several components in one process."""
    is_same_process = _is_same_process(run.writer, start.writer)
    if run.how_ended:  # a process may die in the instant of its first line
        return not (is_same_process and run.start_ns <= start.start_ns <= run.end_ns)
    if is_same_process and start.writer.origin.unit and start.writer.origin.instance:
        return False
    if start.writer.component in run.starts:
        return True
    return run.is_over_for(start.writer, start.start_ns)


def _belongs_to(run: Run, fact: Fact, is_second_hand: bool) -> bool:
    """Whether a line tells of the end that is known already."""
    since_ns, first = fact.time_ns - run.end_ns, run.last_lines[0]
    if not (is_second_hand or _is_same_process(run.writer, fact.writer)):
        return False
    if fact.kind is FactKind.STOPPING or run.how_ended == "stopped":
        return since_ns < _LONGEST_STOP_NS
    if run.how_ended == "timed out":  # systemd then stops it
        return since_ns < _LONGEST_STOP_NS and fact.kind is not FactKind.START_TIMED_OUT
    if is_second_hand:
        told = (line for line in run.last_lines if line.quote.text == fact.quote.text)
        return since_ns < EXIT_NS and all(line.time_ns == fact.time_ns for line in told)
    if first.writer.origin.instance and first.writer.origin == fact.writer.origin:
        return since_ns < EXIT_NS
    # A dying process may print its error twice, and a journal's times may lack their fraction.
    return since_ns < SECOND and fact.quote.place.file == first.quote.place.file


def _carried_on(run: Run, fact: Fact) -> bool:
    """Many programs print `Error:` and go on. Those of the control plane never do."""
    is_bare = fact.quote.severity == "I" and fact.kind in _LAST_WORDS
    return is_bare and not run.starts and run.last_sign_ns > fact.time_ns + EXIT_NS
