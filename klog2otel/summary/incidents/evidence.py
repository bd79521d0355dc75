"""What the lines that an incident cites say, in a few words."""

from klog2otel.common.text import counted
from klog2otel.common.times import MS
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Citation
from klog2otel.records.provenance import KINE
from klog2otel.summary.wording import seconds, times

# For lines that report a length: what took that long.
_SLOW_THINGS = {
    None: "request",
    FactKind.SLOW_SYNC: "sync",
    FactKind.SLOW_APPLY: "etcd request",
    FactKind.SLOW_STORE_OPERATION: "etcd operation",
}
# For the others: what happened. `{times}` is "once" or "3 times", and `{calls}` is "3 calls".
_EVENTS = {
    FactKind.TIMEOUT_OF_AUDIT_ID: "{requests} timed out",
    FactKind.TIMEOUT_OF_PATH: "{requests} timed out",
    FactKind.TIMEOUT_OF_UNNAMED: "{requests} timed out or gave up",
    FactKind.THROTTLED: "{requests} got 429",
    FactKind.NOT_READY: "a readiness check failed {times}",
    FactKind.WEBHOOK_FAILED_OPEN: "{calls} failed open",
    FactKind.WEBHOOK_FAILED_CLOSED: "{calls} failed closed",
    FactKind.WEBHOOK_REPORTED: "{calls} failed",
    FactKind.CONVERSION_FAILED: "a conversion failed {times}",
    FactKind.APISERVICE_FAILED: "{calls} to it failed",
    FactKind.APISERVICE_SUSPECTED: "{requests} for its API got 503",
    FactKind.STORE_CALL_FAILED: "{calls} to the datastore failed",
    FactKind.STORE_UNREACHABLE: "connecting failed {times}",
    FactKind.LEADER_ELECTED: "etcd elected a leader",
    FactKind.SLOW_AGREEMENT: "a read waited for etcd's members to agree {times}",
    FactKind.ELECTION_BEGUN: "a member called an election {times}",
    FactKind.LEADER_LOST: "a member lost its leader",
    FactKind.LEADER_MISSED: "{calls} to etcd found no leader, or a new one",
    FactKind.QUORUM_LOST: "the leader stepped down for lack of a quorum",
    FactKind.LATE_HEARTBEAT: "etcd's leader sent a heartbeat late {times}",
    FactKind.PEER_LOST: "a member lost touch with a peer",
    FactKind.RENEWAL_FAILED: "renewing a lease failed {times}",
    FactKind.LEASE_LOST: "a lease was lost",
    FactKind.QUIT_AS_LEADER: "a leader exited after losing its lease",
    FactKind.FATAL: "a process exited with a fatal error",
    FactKind.GAVE_UP: "a process gave up waiting and exited",
    FactKind.EXITED: "the system reported an exit",
    FactKind.STOPPING: "a process was told to stop",
    FactKind.VANISHED: "a process began again without having logged an end",
}


def described(citation: Citation) -> str:
    """A clause with no capital and no full stop."""
    kind, count = citation.kind, citation.count
    if citation.longest_ns and (thing := _slow_thing(citation)):
        length = seconds(citation.longest_ns // MS)
        return f"{counted(count, thing)} took {'up to ' * (count > 1)}{length}"
    if kind is None or kind not in _EVENTS:
        return f"{counted(count, 'line')} {'reports' if count == 1 else 'report'} it"
    counts = {"requests": counted(count, "request"), "calls": counted(count, "call")}
    return _EVENTS[kind].format(times=times(count), **counts)


def _slow_thing(citation: Citation) -> str | None:
    if citation.kind is FactKind.HEADERLESS_STEP:
        return "step"
    if citation.kind is FactKind.SLOW_STORE_OPERATION and citation.writer.component == KINE:
        return "SQL statement"
    return _SLOW_THINGS.get(citation.kind)
