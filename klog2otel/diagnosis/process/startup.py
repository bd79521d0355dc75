"""Follows kube-apiserver's lines from its first until it is ready, or dies."""

from klog2otel.common.limits import MAX_HELD, MAX_WINDOW_BYTES
from klog2otel.common.times import SECOND
from klog2otel.diagnosis.process.calls import Tracked, distinct
from klog2otel.diagnosis.process.starting import BEGAN_AGAIN, WAS_STOPPED, Starting
from klog2otel.diagnosis.process.startup_tasks import CacheWaits, TaskLines
from klog2otel.records.provenance import API_SERVER, ETCD
from klog2otel.records.starts import API_SERVER_PROOFS, OPENINGS, Outcome, Progress, Start
from klog2otel.records.starts import Milestone as M

_PHASES = (
    ("configure", M.RECONCILER),
    ("install APIs", M.API_ADDED),
    ("prepare to serve", M.SERVING),
    ("sync caches", M.CACHES),
    ("bootstrap", M.READY),
)
_OPENING_GAP = 5 * SECOND
_MAX_UNPROVEN_LINES = 2000
# The ready line also comes later in a server's life. It counts this soon after the last milestone.
_READY_AFTER_FIRST_BOOT = 120 * SECOND
_READY_AFTER_RESTART = 5 * SECOND


class Startup(Starting):
    def __init__(self, first: Progress) -> None:
        super().__init__(first.quote, first.writer)
        self.over = False  # no further line can change it
        self.size = 0  # of its requests, in bytes
        self._waits, self._tasks = CacheWaits(), TaskLines()
        self._requests: list[Tracked] = []

    def continues_with(self, line: Progress) -> bool:
        """Whether an opening line is this start's own, and not another's."""
        time, milestone = line.quote.time_ns, line.milestone
        if self.over or M.RECONCILER in self.reached or milestone is None:
            return False
        if time == self.reached.get(milestone):  # the same line twice
            return True
        stage = max(OPENINGS.get(known, 0) for known in self.reached)
        if milestone is M.PREAMBLE or OPENINGS[milestone] == stage == 1:
            return line.quote.text != self._first.text and time - self.last_ns < _OPENING_GAP
        return OPENINGS[milestone] > stage

    def take(self, line: Progress) -> None:
        time, milestone, reached = line.quote.time_ns, line.milestone, self.reached
        self.notice_time(time)
        # A hook gives up only after 30 s, when the ready line is long overdue.
        is_failed_hook = line.fails_start and "PostStartHook" in line.quote.text
        has_ended = self._death or self._interruption or M.READY in reached
        if self.over and (has_ended or not is_failed_hook):
            return
        if line.writer.component != ETCD:
            self._writer = line.writer  # each line knows more about it
        self._note(line)
        self._tasks.take(line, reached)
        if milestone is M.WAIT:
            if M.PRIORITY_CLASSES not in reached:
                self._waits.begin(line.subject, time)
        elif milestone in (M.SYNCED, M.PART_SYNCED):
            self._waits.end(line.subject, time, may_go_on=milestone is M.PART_SYNCED)
        elif milestone is M.API_ADDED:
            if M.SERVING not in reached:  # later ones are custom resources
                reached[milestone] = time
        elif milestone is M.DIED:
            if M.PRIORITY_CLASSES not in reached or is_failed_hook:
                self._death = line.quote
            self.over = True
        elif milestone is M.STOPPED:
            self._interruption, self.over = WAS_STOPPED, True
        elif milestone and (milestone is not M.READY or M.SERVING in reached):
            reached.setdefault(milestone, time)
            self.over = milestone is M.READY or self._is_aggregated()

    def notice_time(self, now_ns: int) -> None:
        """The ready line may be overdue."""
        first_boot = M.FIRST_BOOT in self.reached
        patience = _READY_AFTER_FIRST_BOOT if first_boot else _READY_AFTER_RESTART
        self.over |= now_ns - self.reached.get(M.PRIORITY_CLASSES, now_ns) > patience

    def add_request(self, tracked: Tracked) -> None:
        has_room = len(self._requests) < MAX_HELD and self.size < MAX_WINDOW_BYTES
        if has_room and tracked.block.end_ns > self._first.time_ns:
            self._requests.append(tracked)
            self.size += tracked.block.size

    def concluded(self, began_again: bool) -> Start:
        reached = self.reached
        if began_again:
            self._interruption = self._interruption or BEGAN_AGAIN
        went_on = M.READY in reached or (M.PRIORITY_CLASSES in reached and not self._death)
        if M.SERVING in reached and (synced := self._waits.last_end(all_needed=not went_on)):
            reached[M.CACHES] = max(synced, reached[M.SERVING])
        start = self._start(_PHASES, *self._outcome())
        start.is_api_server, start.is_aggregated = True, self._is_aggregated()
        start.reached_ns, start.tasks = reached, self._tasks.tasks(reached, start.end_ns)
        start.waits = self._waits.within(start.start_ns, start.end_ns)
        start.requests = [each for each in distinct(self._requests) if each.start_ns < start.end_ns]
        return start

    def _is_aggregated(self) -> bool:
        """Such a server begins like kube-apiserver, but logs no milestone after it serves."""
        is_other = self._writer.component != API_SERVER and M.RECONCILER not in self.reached
        return is_other and M.SERVING in self.reached and M.EXTERNAL_HOST not in self.reached

    def _outcome(self) -> tuple[Outcome, int]:
        reached = self.reached
        if M.READY in reached:
            return "ready", reached[M.READY]
        if self._is_aggregated():
            return "ready not logged", reached[M.SERVING]
        if self._death:
            return "failed", self.last_ns
        if M.PRIORITY_CLASSES in reached or (M.CACHES in reached and self._interruption):
            last_ns = max(reached.get(M.PRIORITY_CLASSES, 0), reached.get(M.CACHES, 0))
            return "ready not logged", last_ns
        return "failed" if self._interruption else "unfinished", self.last_ns


class StartupFinder:
    """An opening line is kept aside, with what follows it, until a line proves a new start."""

    def __init__(self) -> None:
        self.current: Startup | None = None
        self._unproven: list[Progress] = []

    def take(self, line: Progress) -> bool:
        """Whether this line proves a new startup, which then is the current one."""
        unproven, opens = self._unproven, line.milestone in OPENINGS
        if unproven and (
            len(unproven) > _MAX_UNPROVEN_LINES
            or (opens and abs(line.quote.time_ns - unproven[0].quote.time_ns) > _OPENING_GAP)
        ):
            self.give_up_unproven()
        if not unproven and (not opens or (self.current and self.current.continues_with(line))):
            if self.current:
                self.current.take(line)
            return False
        unproven.append(line)
        after_version = line.milestone is M.GO_SETTINGS and any(
            earlier.milestone is M.VERSION for earlier in unproven
        )
        if line.milestone not in API_SERVER_PROOFS and not after_version:
            return False
        self.current = Startup(unproven[0])
        self.give_up_unproven()
        return True

    def give_up_unproven(self) -> None:
        if self.current:
            for line in self._unproven:
                self.current.take(line)
        self._unproven.clear()
