"""What `--follow` gives for audit events, `HTTP` lines and etcd's lines."""

import signal

from support import otlp
from support.control_plane import arrival, etcd_trace, event, request_stats, traces_of, written
from support.logs import eventually, get
from test_audit import http
from test_follow import append, sending


def roots(receiver):
    return sorted(
        (span["attributes"]["klog.kind"], span["attributes"].get("audit-id"))
        for span in receiver.spans
        if not span["parent"]
    )


def test_each_request_and_each_operation_is_sent_once_while_the_logs_grow(receiver, tmp_path):
    files = {"audit": event("a", 0, 700), "server": "", "etcd": ""}
    audit, server, etcd = written(tmp_path, files)
    with sending(receiver, "--follow", audit, server, etcd) as process:
        eventually(lambda: roots(receiver) == [("api_request", "a")])
        append(audit, event("b", 5000, 5700) + event("c", 7000, 7700) + event("quick", 7701, 7800))
        append(
            server, get(1, 5001, 5700, more="audit-id:b,") + http(7700, "700ms", 'audit-ID="c" ')
        )
        append(server, http(9700, "700ms", 'audit-ID="d" '))
        append(etcd, etcd_trace(7, 5002, 5699, "transaction") + request_stats(5001, 5700))
        eventually(lambda: len(roots(receiver)) == 5)
        append(audit, arrival("e", 10_100) + event("e", 10_100, 10_900))
        eventually(lambda: len(roots(receiver)) == 6)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    requests = [("api_request", audit_id) for audit_id in "acde"]
    assert roots(receiver) == [*requests, ("etcd", None), ("trace", "b")]
    saved = {
        trace.trace_id for trace in traces_of([audit, server, etcd], "api_request", "trace", "etcd")
    }
    assert {trace_id for trace_id, _ in otlp.ids(receiver.spans)} <= saved
