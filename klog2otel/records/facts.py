"""Things that happened at an instant, each told by one log line."""

from enum import Enum, auto

from msgspec import Struct

from klog2otel.records.operations import Failure, Role
from klog2otel.records.provenance import Quote, Writer

_DOMINANT_SHARE = 0.2
_DOMINANT_COUNT = 10


class FactKind(Enum):
    """A comment says what the fact's `subject` is, where it has one."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and runs for every fact

    # Errors that no other kind tells
    ERROR = auto()  # its class is no symptom; the main operand
    API_CALL_FAILED = auto()  # a call to the Kubernetes API got no answer, or a 5xx
    # Requests
    TIMEOUT_OF_AUDIT_ID = auto()  # the audit id
    TIMEOUT_OF_PATH = auto()  # the path; the fact has its `method` too
    TIMEOUT_OF_UNNAMED = auto()
    HEADERLESS_STEP = auto()  # the step's name; `reason` is its error
    THROTTLED = auto()
    NOT_READY = auto()  # the checks that failed
    CHANGE = auto()  # RESOURCE[/NAMESPACE][/NAME] of an audited write; it has `method` and `user`
    # What the API server calls
    WEBHOOK_FAILED_OPEN = auto()  # the webhook's name
    WEBHOOK_FAILED_CLOSED = auto()  # the webhook's name
    WEBHOOK_REPORTED = auto()  # the webhook's name, in the error that a client was given
    CONVERSION_FAILED = auto()  # the webhook's service, or else the kind that it converts
    APISERVICE_FAILED = auto()  # the APIService's name
    APISERVICE_SUSPECTED = auto()  # the APIService's name, from the path of a request that got 503
    # The datastore
    SLOW_SYNC = auto()
    SLOW_APPLY = auto()
    SLOW_AGREEMENT = auto()  # a read waited long for the members to agree
    SLOW_STORE_OPERATION = auto()
    STORE_CALL_FAILED = auto()
    STORE_UNREACHABLE = auto()  # its address
    # etcd's members
    LEADER_ELECTED = auto()  # the leader's id
    ELECTION_BEGUN = auto()
    LEADER_LOST = auto()  # the id of the member that had led
    LEADER_HANDED_OVER = auto()
    LEADER_MISSED = auto()  # by a client or a health check, which names no member
    QUORUM_LOST = auto()  # the id of the member that had led
    LATE_HEARTBEAT = auto()
    PEER_LOST = auto()  # the peer's id; `target` is its address, if the line tells
    MEMBER_ADDED = auto()  # its id, with its `target`; a member that starts repeats them all
    # Leader election in Kubernetes
    RENEWAL_FAILED = auto()  # the lease as NAMESPACE/NAME, if the line tells
    LEASE_LOST = auto()  # the lease as NAMESPACE/NAME
    LEASE_TAKEN = auto()  # the lease as NAMESPACE/NAME
    QUIT_AS_LEADER = auto()  # the lease, if the program is known
    # Processes
    FATAL = auto()
    GAVE_UP = auto()  # a fatal line whose error is that something else did not answer
    EXITED = auto()  # the systemd unit, whose process exited with an error or aborted
    KILLED = auto()  # the systemd unit, or the program that the kernel killed
    START_TIMED_OUT = auto()  # the systemd unit
    STOPPING = auto()  # the systemd unit, if systemd says so
    VANISHED = auto()  # the first line of a start, when the run before it logged no end
    # Nodes
    SILENCE_ENDED = auto()  # the first answer after a gap in an audit log
    BACK_OFF = auto()  # the container that the kubelet waits to restart
    RESTART_COUNT = auto()  # the container; `reason` is the count, and it has no time
    LOAD_AVERAGE = auto()  # `reason` is that of five minutes, and it has no time
    LINE = auto()  # any line of the time that `show --around` asks for


_FAILURES_OF_BLOCKS = (
    FactKind.TIMEOUT_OF_AUDIT_ID,
    FactKind.TIMEOUT_OF_PATH,
    FactKind.TIMEOUT_OF_UNNAMED,
    FactKind.WEBHOOK_FAILED_OPEN,
    FactKind.WEBHOOK_FAILED_CLOSED,
)


class Classed(Struct, frozen=True):
    """An error that the table of error classes knows."""

    name: str  # of its class
    words: str  # the part of the error that carries its meaning
    operands: tuple[tuple[str, str], ...] = ()  # names and values, such as a path or a date


class Fact(Struct, frozen=True):
    kind: FactKind
    writer: Writer
    quote: Quote
    subject: str = ""
    reason: str = ""  # the error that the line gives
    took_ns: int = 0  # the length that the line reports, ending at its time
    method: str = ""
    path: str = ""  # of a request that timed out
    failure: Failure | None = None  # what the line means for the request or call that it names
    role: Role = Role.OTHER  # of a step whose header is missing
    timeout_ns: int | None = None  # how long a webhook was given
    member: str = ""  # the id of the etcd member that wrote the line
    blames_store: bool = False  # for a timeout or a failed check
    has_own_time: bool = True  # else it has the time of the line before it
    error: Classed | None = None
    target: str = ""  # the HOST:PORT or socket that the failed call went to
    user: str = ""  # who made a change, or sent a probe
    is_audited: bool = False  # an audit event tells it, so its quote is no line of the log

    @property
    def marks_block(self) -> bool:
        """Whether it tells of the failure of one request or call, which may have a block."""
        return self.kind in _FAILURES_OF_BLOCKS and not self.is_audited

    @property
    def time_ns(self) -> int:
        """0 if neither the line nor any line before it has a time."""
        return self.quote.time_ns


class ErrorGroup(Struct, kw_only=True):
    """The warning, error or fatal lines of one shape that one program wrote to one log."""

    writer: Writer
    example: Quote  # the first of them
    count: int
    start_ns: int
    end_ns: int
    kind: FactKind | None = None  # if a rule knows these lines
    error: Classed | None = None  # of the first line
    target: str = ""
    is_routine: bool = False  # healthy servers print them too, or other lines tell the same
    is_mixed: bool = False  # it holds the lines that were past a limit on shapes
    log_lines: int = 0  # all the lines of its log
    in_range: "ErrorGroup | None" = None  # those between --since and --until, if either is given

    @property
    def dominates(self) -> bool:
        """Whether it is so large a part of its log that a reader must hear of it."""
        enough = max(_DOMINANT_COUNT, _DOMINANT_SHARE * self.log_lines)
        return self.count >= enough and not self.is_routine
