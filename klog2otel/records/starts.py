"""A process on its way up and to its end: the lines that mark it, its start, and its whole run."""

import re
from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from klog2otel.common.text import shortened
from klog2otel.common.times import MINUTE
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Quote, Writer

Outcome = Literal["ready", "ready not logged", "standby", "failed", "unfinished"]

LONGEST_BACK_OFF_NS = 6 * MINUTE  # the kubelet waits up to five minutes before a restart

_TYPE_ARGUMENTS = re.compile(r"\[[^,\]]*\.(\w+)[,\]].*")

# `vanished` is an end that only the next start shows. With `unknown`, no log covers the end.
HowEnded = Literal["stopped", "quit", "killed", "timed out", "vanished", "unknown"]


class Milestone(Enum):
    # Any Kubernetes component may begin with these.
    PREAMBLE = auto()
    FLAG = auto()
    SETUP = auto()  # certificates and authentication, before it names itself
    VERSION = auto()
    GO_SETTINGS = auto()
    SERVING = auto()
    WAIT = auto()
    SYNCED = auto()
    PART_SYNCED = auto()  # one of several things that a single wait is for
    DIED = auto()
    STOPPED = auto()
    # kube-apiserver
    ETCD_FLAG = auto()
    EXTERNAL_HOST = auto()
    ADMISSION = auto()
    RECONCILER = auto()
    API_ADDED = auto()
    CACHES = auto()  # no line says so: the last cache has synced
    FIRST_BOOT = auto()
    PRIORITY_CLASSES = auto()
    READY = auto()
    NO_CONNECTION = auto()  # to etcd
    NOT_READY = auto()  # its subject lists the checks that failed
    FIRST_WRITE = auto()  # of a namespaced resource
    CREATED = auto()  # a default role or binding
    SERVICE_CREATED = auto()
    # the controller manager and the scheduler
    MANAGER_BEGAN = auto()
    SCHEDULER_BEGAN = auto()
    CANDIDATE = auto()
    LEADING = auto()
    CONTROLLER_STARTED = auto()
    # etcd
    ETCD_PREAMBLE = auto()
    ETCD_BEGAN = auto()
    STORE_OPENED = auto()
    LEADER_KNOWN = auto()
    ETCD_READY = auto()
    MEMBERSHIP = auto()  # it names the id of its cluster


# The lines that kube-apiserver may begin with, by the order in which it prints them.
OPENINGS = {
    Milestone.PREAMBLE: 0,
    Milestone.FLAG: 1,
    Milestone.ETCD_FLAG: 1,
    Milestone.EXTERNAL_HOST: 2,
    Milestone.VERSION: 3,
}
# Other components print flags and a version too. Only kube-apiserver prints these.
API_SERVER_PROOFS = (
    Milestone.ETCD_FLAG,
    Milestone.EXTERNAL_HOST,
    Milestone.ADMISSION,
    Milestone.RECONCILER,
)


class Progress(Struct, frozen=True, gc=False):
    """A line of a process that may be starting. With no milestone, it shows that it is alive."""

    writer: Writer
    quote: Quote
    caller: str
    milestone: Milestone | None = None
    subject: str = ""  # the cache, the lease or the version that the line names
    fails_start: bool = False  # a death that belongs to the start, however far that had come


class Phase(Struct, frozen=True, gc=False):
    name: str
    start_ns: int
    end_ns: int
    finished: bool  # else the start ended in the middle of it


class CacheWait(Struct, gc=False):
    cache: str  # empty if the log does not name it
    start_ns: int
    end_ns: int
    finished: bool
    end_guessed: bool = False  # several unnamed waits were open, and the log does not pair them

    @property
    def label(self) -> str:
        """A short name, without the packages of a generic type."""
        short = _TYPE_ARGUMENTS.sub(r"[\1]", self.cache).lstrip("*")
        return shortened(short, 80) or "unnamed cache"


class Task(Struct, frozen=True, gc=False):
    """Something that a starting API server did or waited for. Tasks may overlap."""

    name: str
    start_ns: int
    end_ns: int
    inferred: bool = False  # no line marks its start, or its end
    resource: str = ""  # what it reads and writes
    requests: int = 0  # as far as an audit log shows them
    is_check: bool = False  # a readiness check, which failed at least this long
    finished: bool = True


class Start(Struct, kw_only=True):
    """One start of one component, from its first line until it is ready, or dies."""

    writer: Writer
    first: Quote
    end_ns: int
    outcome: Outcome
    error: str | None = None  # why it failed
    death: Quote | None = None  # the line that it died with
    phases: list[Phase] = []
    warnings: list[Quote] = []
    unshown_warnings: int = 0
    # For a standby whose last line is an error: its start, if the logs end there too.
    if_cut_short: "Start | None" = None
    is_api_server: bool = False  # only then are the fields below filled
    is_aggregated: bool = False  # another API server than Kubernetes' own
    reached_ns: dict[Milestone, int] = {}
    waits: list[CacheWait] = []
    tasks: list[Task] = []
    requests: list[Operation] = []  # as outlines

    @property
    def opening_words(self) -> str:
        """They go into its id, so an error that the quote took from a later line is left out."""
        return " ".join(self.first.text.partition(" … ")[0].split()[:5])

    @property
    def is_first(self) -> bool | None:
        """Whether it found etcd empty. None if it did not get far enough to show that."""
        if Milestone.FIRST_BOOT in self.reached_ns:
            return True
        return False if Milestone.PRIORITY_CLASSES in self.reached_ns else None

    @property
    def start_ns(self) -> int:
        return self.first.time_ns

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def is_stuck(self) -> bool:
        return self.outcome in ("failed", "unfinished")

    @property
    def waiting_for(self) -> str | None:
        """The caches, or else the phase, that a stuck start had not finished."""
        caches = [wait.label for wait in self.waits if not wait.finished]
        phases = [phase.name for phase in self.phases if not phase.finished]
        return (shortened(", ".join(caches or phases), 1000) or None) if self.is_stuck else None

    @property
    def failure(self) -> str | None:
        """Why it failed, and what it was waiting for."""
        if self.error and self.waiting_for:
            return f"{self.error}; still waiting for: {self.waiting_for}"
        return self.error


class Boot(Struct):
    """Starts that belong together: a control plane coming up, or one component restarting."""

    starts: list[Start]  # in order of start

    @property
    def writer(self) -> Writer:
        """The API server, where people look first; else the first to start."""
        return next((s for s in self.starts if s.is_api_server), self.starts[0]).writer

    @property
    def name(self) -> str:
        components = {start.writer.component for start in self.starts}
        return f"{components.pop() if len(components) == 1 else 'control plane'} boot"

    @property
    def start_ns(self) -> int:
        return self.starts[0].start_ns

    @property
    def end_ns(self) -> int:
        return max(start.end_ns for start in self.starts)

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class ProcessRun(Struct, kw_only=True):
    """One run of a core program, from its start to its end. A time of 0 is not known."""

    writer: Writer
    start_ns: int  # of the first line of it that the logs have
    end_ns: int  # of its end, or else of the last sign of it
    saw_start: bool  # else its log begins in the middle of it
    ready_ns: int = 0
    how_ended: HowEnded | None = None  # None if it still ran at the end of its log
    reason: str = ""  # its last words, or its exit status
    last_line: Quote | None = None  # the one that tells its end
