"""Things that took time: requests, their storage and webhook calls, and etcd's own work."""

from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import Literal, NoReturn

from msgspec import Struct, field, structs

from klog2otel.records.provenance import Place, Quote, Writer

SLOW_NS = 500_000_000  # kube-apiserver's own threshold for a block
# Quicker requests are only counted. etcd logs work from this length on, and only by knowing all
# the requests that could have asked for it can it be given to the right one.
NOTABLE_NS = 100_000_000

Evidence = Literal["block", "audit", "httplog", "etcd", "sql"]
Level = Literal["trace", "nested", "step"]
Direction = Literal["server", "client", "internal"]
FailureKind = Literal[
    "timeout", "canceled", "connection", "denied", "conflict", "not_found", "status", "other"
]

PROBE_PATHS = ("/readyz", "/livez", "/healthz")
STREAM_SUBRESOURCES = frozenset(("log", "exec", "attach", "portforward", "proxy"))
OUTLINE_FIELDS = ("key", "type")  # the printed fields that an outline is sure to keep
_OUTLINE_BYTES = 2000
_STORED_AS = {
    "nodes": ("minions",),
    "ingresses": ("ingress",),
    "replicationcontrollers": ("controllers",),
    "services": ("services", "specs"),
    "endpoints": ("services", "endpoints"),
}


class Role(IntEnum):
    """What the time of a step was spent on."""

    STORAGE_CALL = auto()  # a round trip to the datastore
    STORAGE_RELOAD = auto()  # reading an object again before it is written
    IMPLIED_READ = auto()  # the step of a Get that covers its read, though its name does not say so
    STORAGE_LIST = auto()
    PREPARATION = auto()  # of a write; before 1.26 it may hide a webhook
    IMPLIED_STORAGE = auto()
    WEBHOOK = auto()
    SERIALIZATION = auto()
    OTHER = auto()

    @property
    def cause(self) -> str | None:
        """The field of TimeSplit that its time counts for."""
        return _CAUSE_OF_ROLE.get(self)


_CAUSE_OF_ROLE = {
    Role.STORAGE_CALL: "storage",
    Role.STORAGE_RELOAD: "storage",
    Role.WEBHOOK: "webhook",
    Role.SERIALIZATION: "serialization",
    Role.IMPLIED_READ: "storage_inferred",
    Role.STORAGE_LIST: "storage_inferred",
    Role.PREPARATION: "storage_inferred",
    Role.IMPLIED_STORAGE: "storage_inferred",
}
# The first four are in order of precedence, for an instant that several steps cover.
CAUSES = ("storage", "webhook", "serialization", "storage_inferred", "unaccounted", "queue")


class Failure(Struct, frozen=True, gc=False):
    kind: FailureKind
    message: str
    probable: bool = False  # the line names no request, and only this one fits it
    webhook: str | None = None  # the webhook whose call failed
    failed_closed: bool = False  # so the webhook's failure was its request's too


class Request(Struct, frozen=True, gc=False):
    """The HTTP side of an operation. What the log does not tell is empty."""

    verb: str = ""  # Get, List, Create, Update, Patch, Delete and so on
    method: str = ""
    path: str = ""
    query: str = ""
    user_agent: str = ""
    address: str = ""
    protocol: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def client(self) -> str | None:
        return client_of(self.user_agent)

    @property
    def is_stream(self) -> bool:
        """Logs, exec sessions, profiles and the like are long by design."""
        return (
            self.subresource in STREAM_SUBRESOURCES
            or self.verb in ("Watch", "Connect", "Proxy")
            or self.path.startswith("/debug/pprof/")
        )

    @property
    def group(self) -> str:
        """Its API group; empty for the core group."""
        return self.path.split("/", 3)[2] if self.path.startswith("/apis/") else ""

    @property
    def is_built_in(self) -> bool:
        """Whether its storage keys may lack the group, as those of Kubernetes' own kinds do."""
        group = self.group
        is_own = "." not in group or group.endswith((".k8s.io", ".openshift.io"))
        return is_own and not group.endswith("metrics.k8s.io")

    @property
    def stored_as(self) -> tuple[str, ...]:
        """The parts of a storage key that stand for its resource."""
        renamed = _STORED_AS.get(self.resource)
        return renamed if renamed and self.is_built_in else (self.resource,)

    @property
    def election_lock(self) -> str | None:
        """`NAMESPACE/NAME`, if this renews a leader's lock. Other leases are only heartbeats."""
        if self.resource != "leases" and not self.user_agent.endswith("/leader-election"):
            return None
        if not self.name or self.namespace == "kube-node-lease":
            return None
        if self.client in ("kubelet", "kube-apiserver") or self.name.startswith("apiserver-"):
            return None
        return f"{self.namespace}/{self.name}"


class StorageAccess(Struct, frozen=True, gc=False):
    """What a storage call, an etcd operation or an SQL statement did."""

    writes: bool
    key: str = ""  # empty if the log does not tell, or if no request can have asked for it
    is_range: bool = False


class Subject(Struct, frozen=True, eq=False):
    """What a step is, apart from when it ran. Steps that print the same share one."""

    level: Level
    printed_name: str
    name: str  # free of object names, and the same in every release
    fields: dict[str, str]  # as printed; the key of text that has none is empty
    direction: Direction = "internal"
    role: Role = Role.OTHER
    request: Request | None = None
    access: StorageAccess | None = None
    failure: Failure | None = None  # as the step itself reports it
    proves_success: bool = False  # a handler prints it only after storage has answered
    made_by: tuple[str, ...] | None = None  # for a call: the verbs of requests that can make it
    webhook: str = ""  # the one that it calls
    admitted_resource: str = ""  # what that webhook is asked about
    object_kind: str = ""  # what a storage call handles, in lower case
    nests_calls: bool = False  # from 1.26 on, a block holds its storage and webhook calls
    truncated: bool = False
    is_large: bool = False  # too large to be worth remembering

    @property
    def general_name(self) -> str:
        """Its name, without a request's resource."""
        return self.request.verb if self.request and self.request.verb else self.name


class TimeSplit(Struct, gc=False):
    """Where an operation's time went, in milliseconds. Each instant counts once."""

    storage: int = 0
    webhook: int = 0
    serialization: int = 0
    storage_inferred: int = 0
    unaccounted: int = 0
    queue: int = 0  # waiting for a seat, or being authenticated; a block begins after that
    by_webhook: tuple[tuple[str, int], ...] = ()  # the longest first
    by_other_step: tuple[tuple[str, int], ...] = ()  # the part of `unaccounted` that steps own

    def by_cause(self) -> dict[str, int]:
        return {cause: length for cause in CAUSES if (length := getattr(self, cause))}


class Latencies(Struct, frozen=True, gc=False):
    """How long parts of a request took, in nanoseconds. The log does not say when they ran."""

    storage: int = 0  # on 1.31 to 1.33 this leaves out writes
    mutating_webhooks: int = 0
    validating_webhooks: int = 0
    serialization: int = 0
    queue: int = 0  # in a priority-and-fairness queue
    access_control: int = 0  # authentication and authorization


class Answer(Struct, frozen=True, gc=False):
    """What an audit event or an `HTTP` line knows about a request."""

    status: int | None = None
    user: str = ""
    latencies: Latencies | None = None  # None where the release writes none
    mutating_webhooks: tuple[str, ...] = ()  # those that were called, slow or not
    failed_open: tuple[str, ...] = ()  # the webhooks whose call failed, and was passed over
    priority_level: str = ""
    flow_schema: str = ""


class Step(Struct, gc=False):
    subject: Subject
    start_ns: int
    end_ns: int
    parent: int = 0  # 0 is the operation, and n is its step n - 1
    printed_ms: int | None = None
    inferred: bool = False  # no printed clock marks its end
    audit_id: str | None = None  # empty if the field is printed with no value
    failure: Failure | None = None
    quotes: tuple[Quote, ...] = ()  # the lines that tell of its failure
    call_uid: str | None = None  # a webhook call's `UID`, where its subject leaves that empty

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


def _required() -> NoReturn:
    raise TypeError("an operation needs its evidence, its writer and its place")


class Operation(Step):
    """A Trace block, a request from another log, an etcd operation or an SQL statement."""

    # With `kw_only` these would need no default, but pickling would take twice as long.
    evidence: Evidence = field(default_factory=_required)
    writer: Writer = field(default_factory=_required)
    place: Place = field(default_factory=_required)
    steps: Sequence[Step] = ()  # parents before their children
    number: int | None = None  # N of Trace[N]
    damage: str | None = None  # why it is incomplete
    lines: Sequence[tuple[int, str]] = ()  # a block's own text
    size: int = 0  # about the bytes that it takes to hold
    has_namesake: bool = False  # an earlier block has its number, name and start
    answer: Answer | None = None
    audited_by: Writer | None = None  # the audit log that a block's answer is from
    queue_ms: int | None = None  # from its arrival to its handler
    arrived_before_ns: int = 0  # how long before its block began a request had arrived
    split: TimeSplit | None = None
    calls: tuple["Operation", ...] = ()  # blocks of their own that this request made
    store_operations: tuple["Operation", ...] = ()  # etcd's or kine's work for this request
    is_joined: bool = False  # it is etcd's or kine's, and lies in the trace of its request
    skew_ns: int = 0  # how far its clock is ahead of its request's

    @property
    def arrival_ns(self) -> int:
        """A block begins after the queue. Only an audit event or an `HTTP` line shows how long."""
        return self.start_ns - self.arrived_before_ns

    @property
    def wait_ns(self) -> int:
        """How long its client waited."""
        return self.end_ns - self.arrival_ns

    @property
    def is_request(self) -> bool:
        return self.subject.direction == "server" and self.subject.request is not None

    @property
    def is_store_operation(self) -> bool:
        return self.evidence in ("etcd", "sql")

    @property
    def is_stream(self) -> bool:
        return self.subject.request is not None and self.subject.request.is_stream

    @property
    def gets_trace(self) -> bool:
        """A request with no block gets none if it was quick or a stream, and is only evidence."""
        if self.evidence not in ("audit", "httplog"):
            return True
        return (self.duration_ns >= SLOW_NS or self.damage is not None) and not self.is_stream

    @property
    def client(self) -> str | None:
        return self.subject.request.client if self.subject.request else None

    @property
    def timed_out(self) -> bool:
        return self.failure is not None and self.failure.kind == "timeout"

    @property
    def identity(self) -> tuple[int, int | None, str, int]:
        """Equal for two copies of one block, whole or cut."""
        length = self.duration_ns if self.has_namesake else -1
        return self.start_ns, self.number, self.subject.printed_name, length

    def outline(self) -> "Operation":
        """A small copy for keeping: it has no steps and no text, and few of the printed fields."""
        outline = structs.replace(self, steps=(), lines=(), store_operations=())
        subject = self.subject
        if subject.is_large:
            outline.subject = subject = _with_few_fields(subject)
            size = _OUTLINE_BYTES + len(f"{subject.fields}{subject.request}")
            outline.size = min(self.size, size)
        elif subject.request and len(subject.fields) > len(OUTLINE_FIELDS):
            outline.subject = _known_with_few_fields(subject)  # its request tells the same
        return outline


def _with_few_fields(subject: Subject) -> Subject:
    fields = subject.fields
    return structs.replace(subject, fields={k: fields[k] for k in OUTLINE_FIELDS if k in fields})


_known_with_few_fields = lru_cache(maxsize=512)(_with_few_fields)


def client_of(user_agent: str) -> str | None:
    """The program that made a request: its user agent up to the first slash."""
    return user_agent.partition("/")[0] or None
