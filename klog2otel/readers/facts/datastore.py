"""Lines that say that the datastore is slow or cannot be used, whichever program repeats them."""

import re
from functools import partial

from klog2otel.common.times import DURATION, parse_duration
from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.reasons import innermost, plain_fact, plain_rule
from klog2otel.readers.rules import ERROR, WARNING, Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import API_SERVER, ETCD, Writer

# A client that closes a connection which it has only just opened logs it as a failure.
CLOSED_BY_CLIENT = "operation was canceled|use of closed network connection|context canceled"

_CLOSED_BY_CLIENT = re.compile(CLOSED_BY_CLIENT).search
_STORE_ADDRESS = re.compile(r"2379$|:400[12]$|etcd|kine\.sock").search
# The API server also speaks gRPC to a trace collector, to Konnectivity and to plugins' sockets.
_OTHER_ADDRESS = re.compile(r":(?:4317|813\d|8090)$|^/|^unix:|\.sock").search
_NOT_A_STATUS = ERROR + "status.go:71] apiserver received an error that is not an metav1.Status: "


def _slow(kind: FactKind, match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    took = parse_duration(match[match.lastindex] if match.lastindex else entry.value("took"))
    return Fact(kind, writer, entry.quote(), took_ns=took) if took else None


def _failed_connection(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    address = match["subject"]
    if writer.component == ETCD or _CLOSED_BY_CLIENT(match["reason"]):
        return None
    if _STORE_ADDRESS(address) or (writer.component == API_SERVER and not _OTHER_ADDRESS(address)):
        return plain_fact(FactKind.STORE_UNREACHABLE, match, entry, writer)
    return None


def _failed_call(_: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    error = entry.value("error")
    if not re.search("DeadlineExceeded|Unavailable|deadline exceeded", error):
        return None  # the caller left, or asked for something that etcd rightly refused
    return Fact(FactKind.STORE_CALL_FAILED, writer, entry.quote(), reason=innermost(error))


def _error(kind: FactKind, words: str) -> Rule[Fact]:
    return plain_rule(kind, words, f"(?P<reason>{re.escape(words)})", _NOT_A_STATUS + words)


SLOW_RULES: tuple[Rule[Fact], ...] = (
    Rule(
        "slow fdatasync",
        "slow fdatasync",
        '{"level":"warn","ts":"2024-03-05T12:00:10.000Z","caller":"wal/wal.go:805",'
        '"msg":"slow fdatasync","took":"2.9s","expected-duration":"1s"}',
        partial(_slow, FactKind.SLOW_SYNC),
    ),
    Rule(  # under systemd, the line has no package name
        "sync duration of",
        f"sync duration of ({DURATION}), expected|wal: sync duration of ({DURATION})",
        "2024-03-05 12:00:10.000000 W | wal: sync duration of 2.9s, expected less than 1s",
        partial(_slow, FactKind.SLOW_SYNC),
    ),
    Rule(
        "apply request took too long",
        "apply request took too long",
        '{"level":"warn","ts":"2024-03-05T12:00:10.000Z","caller":"etcdserver/util.go:170",'
        '"msg":"apply request took too long","took":"1.3s","prefix":"read-only range "}',
        partial(_slow, FactKind.SLOW_APPLY),
    ),
    Rule(
        "took too long (",
        rf"took too long \(({DURATION})\) to execute",
        '2024-03-05 12:00:10.000000 W | etcdserver: read-only range request "key:\\"/registry/x\\""'
        ' with result "size:5" took too long (297ms) to execute',
        partial(_slow, FactKind.SLOW_APPLY),
    ),
    plain_rule(
        FactKind.SLOW_AGREEMENT,
        "waiting for ReadIndex response took too long",
        "waiting for ReadIndex response took too long",
        '{"level":"warn","ts":"2024-03-05T12:00:10.000Z","caller":"etcdserver/v3_server.go:920",'
        '"msg":"waiting for ReadIndex response took too long, retrying","retry-timeout":"500ms"}',
    ),
    plain_rule(
        FactKind.STORE_CALL_FAILED,
        "timed out waiting for read index",
        "(?P<reason>timed out waiting for read index response)",
        "2024-03-05 12:00:10.000000 W | etcdserver: timed out waiting for read index response"
        " (local node might have slow network)",
    ),
)

FAILURE_RULES: tuple[Rule[Fact], ...] = (
    Rule(
        "createTransport failed",
        r'createTransport failed to connect to \{\s*(?:\\?"?Addr\\?"?: \\?")?(?:https?://)?'
        r'(?P<subject>[^\s"\\]{1,300}+)(?s:.{0,1000}?)\. Err ?: ?(?P<reason>.*)',
        WARNING + "logging.go:55] [core] grpc: addrConn.createTransport failed"
        ' to connect to {Addr: "192.0.2.4:2379", ServerName: "192.0.2.4", }. Err: connection error:'
        ' desc = "transport: Error while dialing: dial tcp 192.0.2.4:2379: connect: connection'
        ' refused"',
        _failed_connection,
    ),
    Rule(
        "Error while dialing",
        r"Error while dialing:? (?P<reason>dial (?:tcp|unix) (?P<subject>\S{1,300}?"
        r'(?:2379|kine\.sock(?::\d+)?)): [^"\\]{1,200})',
        '{"level":"warn","ts":"2024-03-05T12:00:10.000Z","logger":"etcd-client","msg":"retrying of'
        ' unary invoker failed","error":"rpc error: code = DeadlineExceeded desc = latest balancer'
        " error: transport: Error while dialing: dial tcp 192.0.2.4:2379: connect: connection"
        ' refused"}',
        _failed_connection,
    ),
    Rule(  # etcd's v2 client
        "unavailable or misconfigured",
        r"unavailable or misconfigured; error #0: (?P<reason>dial tcp (?P<subject>\S{1,300}): .*)",
        ERROR + "cacher.go:272] Failed to list *core.Pod: client: etcd cluster is unavailable or"
        " misconfigured; error #0: dial tcp 192.0.2.4:4001: connect: connection refused",
        _failed_connection,
    ),
    _error(FactKind.LEADER_MISSED, "etcdserver: no leader"),
    _error(FactKind.LEADER_MISSED, "etcdserver: leader changed"),
    _error(FactKind.LEADER_MISSED, "no available dqlite leader server found"),
    _error(FactKind.STORE_CALL_FAILED, "etcdserver: too many requests"),
    _error(FactKind.STORE_CALL_FAILED, "database is locked"),
    plain_rule(
        FactKind.STORE_CALL_FAILED,
        "etcdserver: request timed out",
        "(?P<reason>etcdserver: request timed out)",
        ERROR + 'controller.go:195] "Failed to update lease" err="etcdserver: request timed out"',
    ),
    plain_rule(
        FactKind.STORE_CALL_FAILED,
        "Unavailable desc = ",
        r"Unavailable desc = (?P<reason>error reading from server: read tcp \S{1,60}2379: .*)",
        _NOT_A_STATUS + "rpc error: code = Unavailable desc = error reading from server: read tcp"
        " 192.0.2.7:53520->192.0.2.4:2379: read: connection reset by peer",
    ),
    plain_rule(
        FactKind.STORE_CALL_FAILED,
        "(try: ",
        r"(?P<reason>(?:query|exec)(?: int64)? \(try: \d+\): context deadline exceeded)",
        'time="2024-03-05T12:00:10Z" level=error msg="error in txn: query (try: 0): context'
        ' deadline exceeded"',
    ),
    Rule(
        "retrying of unary invoker failed",
        "retrying of unary invoker failed",
        '{"level":"warn","ts":"2024-03-05T12:00:10.000Z","logger":"etcd-client","msg":"retrying of'
        ' unary invoker failed","error":"rpc error: code = DeadlineExceeded desc = context deadline'
        ' exceeded"}',
        _failed_call,
    ),
)
