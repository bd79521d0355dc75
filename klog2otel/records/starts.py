"""A process on its way up: the lines that mark it, and the start that they add up to."""

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from klog2otel.records.operations import Operation
from klog2otel.records.provenance import API_SERVER, Quote, Writer

Outcome = Literal["ready", "ready not logged", "standby", "failed", "unfinished"]


class Milestone(Enum):
    # Any Kubernetes component may begin with these.
    PREAMBLE = auto()
    FLAG = auto()
    CERTIFICATE = auto()
    VERSION = auto()
    GO_SETTINGS = auto()
    SERVING = auto()
    WAIT = auto()
    SYNCED = auto()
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


class Progress(Struct, frozen=True, gc=False):
    """A line of a process that may be starting. With no milestone, it shows that it is alive."""

    writer: Writer
    quote: Quote
    caller: str
    milestone: Milestone | None = None
    subject: str = ""  # the cache, the lease or the version that the line names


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
    # Only kube-apiserver has these.
    reached_ns: dict[Milestone, int] = {}
    waits: list[CacheWait] = []
    requests: list[Operation] = []  # as outlines

    @property
    def start_ns(self) -> int:
        return self.first.time_ns

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def is_api_server(self) -> bool:
        return self.writer.component == API_SERVER

    @property
    def is_stuck(self) -> bool:
        return self.outcome in ("failed", "unfinished")


class Boot(Struct):
    """Starts that belong together: a control plane coming up, or one component restarting."""

    starts: list[Start]  # in order of start

    @property
    def writer(self) -> Writer:
        return self.starts[0].writer

    @property
    def start_ns(self) -> int:
        return self.starts[0].start_ns

    @property
    def end_ns(self) -> int:
        return max(start.end_ns for start in self.starts)

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns
