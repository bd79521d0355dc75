import io
import json

import pytest
from support.logs import EXAMPLE, EXAMPLES, MS, at, block, clock, get, line, ns, of_kind, step

import klog2otel
from klog2otel.common.times import HOUR
from klog2otel.diagnosis.process.timeouts import TimeoutLines
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Origin, Place, Quote, Writer

PATH = "/api/v1/namespaces/shop/pods/cart"
POST_TIMEOUT = f'post-timeout activity - time-elapsed: 2ms, GET "{PATH}" result: <nil>'
DEADLINE = (
    "apiserver received an error that is not an metav1.Status: context.deadlineExceededError{}"
)


def errors(log):
    return [trace.root.error for trace in of_kind(log)]


def split(trace):
    return {
        key[10:]: value
        for key, value in trace.root.attributes.items()
        if key.startswith("klog.time.")
    }


def webhook(name, start, end):
    call = f'["Call validating webhook" webhook:{name} {end - start}ms ({clock(start)})'
    return [call, " " + step("Request completed", start, end) + "]"]


def test_a_failed_step_fails_its_request_but_a_nil_error_does_not():
    failed = block(
        1, 0, 900, items=[step("Txn call failed", 0, 900, "err:context deadline exceeded")]
    )
    fine = block(
        2, 0, 900, items=[step("Write to database call finished", 0, 900, "len:3,err:<nil>")]
    )
    assert errors(failed + fine + get(3, 0, 900, answered=False)) == [
        "context deadline exceeded",
        None,
        None,
    ]


@pytest.mark.parametrize("line_first", [True, False])
def test_a_timeout_line_is_put_on_the_request_that_it_names(line_first):
    parts = [
        line(5002, POST_TIMEOUT, "E"),
        get(1, 0, 5000, answered=False) + get(2, 1, 5001, "/api/v1/nodes/a", False),
    ]
    named, other = of_kind("".join(parts if line_first else parts[::-1]))
    assert (named.root.error, named.root.events[0].attributes["klog.message"]) == (
        POST_TIMEOUT,
        POST_TIMEOUT,
    )
    assert other.root.error is None


def test_a_structured_timeout_line_in_json_logging():
    told = {
        "ts": ns(5002) / MS,
        "caller": "filters/timeout.go:140",
        "msg": "Post-timeout activity",
        "method": "GET",
        "path": PATH,
    }
    header, end = get(1, 0, 5000, answered=False).partition("] ")[2].splitlines()
    own = {"ts": ns(5000) / MS, "caller": "trace/trace.go:236", "msg": f"{header}\n{end}", "v": 0}
    assert errors(f"{json.dumps(own)}\n{json.dumps(told)}\n")[0].startswith("Post-timeout activity")


@pytest.mark.parametrize(("mode", "failed_requests"), [("open", 0), ("closed", 1)])
def test_a_separate_webhook_call_fails_its_request_only_if_closed(mode, failed_requests):
    log = block(
        1,
        2,
        1002,
        "Call mutating webhook",
        "webhook:w.io,resource:/v1, Resource=pods,operation:UPDATE",
    )
    log += line(1002, f"Failed calling webhook, failing {mode} w.io: refused", "W") + block(
        2, 0, 1004, "Update", f"url:{PATH}"
    )
    assert list(map(bool, errors(log))) == [True, bool(failed_requests)]
    assert klog2otel.summarize(io.StringIO(log)).failed_blocks == failed_requests


def test_an_audit_id_tells_two_like_requests_apart():
    log = line(4000, '"Timeout or abort while handling" method="GET" auditID="b"', "E")
    log += get(1, 0, 5000, answered=False, more="audit-id:a,") + get(
        2, 0, 5000, answered=False, more="audit-id:b,"
    )
    assert list(map(bool, errors(log))) == [False, True]


ABORTED = '"Timeout or abort while handling" method="GET" auditID="{}"'


def test_a_retry_with_the_same_audit_id_has_not_timed_out():
    retry = get(1, 5000, 5900, more="audit-id:a,")
    assert errors(line(4000, ABORTED.format("a"), "E") + retry) == [None]


def test_each_try_gets_its_own_timeout_line():
    log = ""
    for number, start in enumerate((0, 905)):
        log += line(start + 900, f"{ABORTED.format('a')} try={number}", "E")
        log += get(number + 1, start, start + 901, answered=False, more="audit-id:a,")
    assert [error[-5:] for error in errors(log)] == ["try=0", "try=1"]


def test_timeout_lines_that_no_block_claims_are_forgotten_after_a_day():
    timeouts, writer = TimeoutLines(), Writer("log", None, Origin(), "1", "kube-apiserver")
    for hour in range(100):
        quote = Quote("", "E", hour * HOUR, Place("log", hour))
        timeouts.add(Fact(FactKind.TIMEOUT_OF_AUDIT_ID, writer, quote, str(hour)))
    assert list(timeouts.by_audit_id) == [str(hour) for hour in range(75, 100)]


def test_a_handler_that_runs_on_for_long_has_still_timed_out():
    log = line(4000, ABORTED.format("a"), "E") + line(1_000_000, ABORTED.format("b"), "E")
    assert all(errors(log + get(1, 0, 1_001_000, answered=False, more="audit-id:a,")))


def test_a_timeout_line_that_lost_its_time_still_names_its_request():
    log = get(1, 0, 900) + "".join(ABORTED.format(audit_id) + "\n" for audit_id in "ab")
    log += "".join(get(n, 5000, 5900, more=f"audit-id:{i},") for n, i in enumerate("ab", 2))
    assert list(map(bool, errors(log))) == [False, True, True]


def test_a_line_that_names_nothing_is_probable():
    assert errors(line(4999, DEADLINE, "E") + get(1, 0, 5000, answered=False)) == [
        f"probable: {DEADLINE}"
    ]


@pytest.mark.parametrize("message", [POST_TIMEOUT, DEADLINE])
def test_where_several_blocks_fit_none_is_marked(message):
    assert errors(
        get(1, 0, 5000, answered=False) + get(2, 1, 5001, answered=False) + line(5002, message, "E")
    ) == [None, None]


def test_a_request_that_was_answered_or_is_another_servers_is_not_blamed():
    assert errors(line(4999, DEADLINE, "E") + get(1, 0, 5000)) == [None]
    assert errors(line(4999, DEADLINE, "E", pid=2) + get(1, 0, 5000, answered=False)) == [None]


@pytest.mark.parametrize(("mode", "request_fails"), [("open", False), ("closed", True)])
def test_a_failed_webhook_line_gives_the_call_its_error_and_its_end(mode, request_fails):
    cause = (
        'failed calling webhook "w.io": Post "https://w/x?timeout=1s": context deadline exceeded'
    )
    log = line(1011, f"Failed calling webhook, failing {mode} w.io: {cause}", "W") + line(
        1011, cause, "E"
    )
    log += block(
        1, 0, 1900, "Create", items=[f'["Call mutating webhook" webhook:w.io 1890ms ({clock(10)})]']
    )
    root, call = of_kind(log)[0].spans
    assert (call.end_ns, call.attributes["error.type"], bool(root.error)) == (
        ns(1011),
        "timeout",
        request_fails,
    )
    assert klog2otel.summarize(io.StringIO(log)).webhooks[0][f"failed_{mode}"] == 1


def test_requests_released_together_are_one_stall():
    (stall,) = of_kind(get(1, 0, 3000) + get(2, 900, 3004) + get(3, 2000, 3010), "stall")
    assert (stall.root.start_ns, stall.root.end_ns) == (ns(0), ns(3000))
    assert [span.attributes["klog.trace.number"] for span in stall.spans[1:]] == [1, 2, 3]


@pytest.mark.parametrize(
    "log",
    [
        get(1, 0, 3000),
        get(1, 0, 2000) + get(2, 900, 3000),
        get(1, 0, 3000, f"{PATH}/log") + get(2, 0, 3001, f"{PATH}/log"),
        block(1, 0, 900, "Create", items=webhook("a", 0, 900))
        + block(2, 0, 901, "Create", items=webhook("a", 0, 901)),
        "".join(
            block(n, 0, 900, "Get", f"url:{PATH}", [step("Writing http response done", 1, 900)])
            for n in (1, 2)
        ),
        "".join(
            block(n, 0, 900, "List", items=[f'["List etcd3" 900ms ({clock(0)})]']) for n in (1, 2)
        ),
    ],
    ids=[
        "alone",
        "released apart",
        "streams",
        "slow webhook",
        "slow clients",
        "slow readers of lists",
    ],
)
def test_what_is_no_stall(log):
    assert of_kind(log) and not of_kind(log, "stall")


def test_a_foreign_clock_hours_away_does_not_break_a_stall_apart():
    foreign = json.dumps(
        {
            "level": "warn",
            "ts": "2024-03-05T03:00:00Z",
            "caller": "v3/retry.go:62",
            "msg": "retrying",
        }
    )
    assert len(of_kind(f"{get(1, 0, 3000)}{foreign}\n{get(2, 900, 3004)}", "stall")) == 1


def test_overlapping_time_counts_once():
    items = [*webhook("a", 0, 600), *webhook("b", 0, 900), step("Txn call succeeded", 900, 1400)]
    items += [
        step("Object stored in database", 0, 1450),
        step("Writing http response done", 1450, 1500),
    ]
    assert split(of_kind(block(1, 0, 1500, "Create", items=items))[0]) == {
        "webhook_ms": 900, "by_webhook": "b=900", "storage_ms": 500, "serialization_ms": 50, "unaccounted_ms": 50,
    }  # fmt: skip


def old_update(number, start, end):
    return block(
        number, start, end, "Update", f"url:{PATH}", [step("Object stored in database", start, end)]
    )


OLD_CALL = block(
    1, 2, 899, "GuaranteedUpdate etcd3", "type:*core.Pod", [step("Transaction committed", 2, 899)]
)


def test_a_separate_storage_call_is_linked_and_counted_once():
    call, request = of_kind(OLD_CALL + old_update(2, 0, 900))
    assert [link.trace_id for link in request.root.links] == [call.trace_id]
    time = klog2otel.summarize(io.StringIO(OLD_CALL + old_update(2, 0, 900))).time_ms
    assert (time["storage"], sum(time.values())) == (897, 900)


@pytest.mark.parametrize(("audit_id", "links"), [("a", 1), ("b", 0), ("", 0)])
def test_a_call_that_prints_an_audit_id_is_linked_by_that_alone(audit_id, links):
    log = block(1, 1, 899, "List etcd3", f"audit-id:{audit_id},key:/pods") + block(
        2, 0, 900, "List", "audit-id:a,url:/api/v1/pods"
    )
    assert len(of_kind(log)[1].root.links) == links


def test_a_call_that_fits_two_requests_is_linked_to_neither():
    assert not any(
        trace.root.links
        for trace in of_kind(OLD_CALL + old_update(2, 0, 900) + old_update(3, 1, 901))
    )


def test_companions_are_known_by_content_in_any_order(tmp_path):
    for name, source in (("a", "apiserver"), ("b", "audit"), ("c", "etcd")):
        (tmp_path / name).write_bytes((EXAMPLES / f"{source}.log").read_bytes())
    traces = list(klog2otel.read(tmp_path, only="blocks,startup,stalls"))
    alone = klog2otel.read(EXAMPLE, only="blocks,startup,stalls")
    assert {t.trace_id for t in traces} == {t.trace_id for t in alone}
    audited = [t.root.attributes for t in traces if "user.name" in t.root.attributes]
    assert len(audited) == 51 and all(0 <= fields["klog.queue_ms"] < 100 for fields in audited)
    assert {200, 201, 504} <= {fields["http.response.status_code"] for fields in audited}
    assert any(
        event.name == "etcd slow apply"
        for t in traces
        if t.kind == "stall"
        for event in t.root.events
    )


def test_the_disk_is_blamed_only_when_etcd_says_so(tmp_path):
    (tmp_path / "server").write_text(get(1, 0, 3000) + get(2, 900, 3004))
    assert "cannot say why" in klog2otel.summarize(tmp_path).findings[0].next
    told = {
        "level": "warn",
        "ts": f"{at(2990).isoformat()}Z",
        "caller": "wal/wal.go:805",
        "msg": "slow fdatasync",
        "took": "2.9s",
    }
    (tmp_path / "etcd").write_text(json.dumps(told))
    summary = klog2otel.summarize(tmp_path)
    assert [incident["cause"] for incident in summary.incidents] == ["storage_disk"]
    assert "1 sync took 2.9 s [etcd:1]" in str(summary)
    assert "etcd's disk" in summary.findings[0].next


def test_a_nodes_heartbeat_is_no_leader_election():
    leases = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/x"
    log = get(1, 0, 3000, leases.format("kube-node-lease")) + get(
        2, 9000, 12_000, leases.format("shop")
    )
    assert [row["lease"] for row in klog2otel.summarize(io.StringIO(log)).leases_at_risk] == [
        "shop/x"
    ]


@pytest.mark.parametrize(("lines", "failed"), [(200, 200), (0, 0)])
def test_a_busy_webhook_outage_marks_every_request(lines, failed):
    cause = 'failing closed w.io: Post "https://w/x?timeout=10s": context deadline exceeded'
    log = ""
    for n in range(200):
        start, end = n * 10, n * 10 + 10_000
        call = f'["Call validating webhook" webhook:w.io 10000ms ({clock(start)})]'
        log += line(end, f"Failed calling webhook, {cause}", "W") * (n < lines)
        log += block(n, start, end, "Create", items=[call])
    assert sum(map(bool, errors(log))) == failed


def test_one_webhook_line_that_fits_two_calls_marks_neither():
    call = f'["Call validating webhook" webhook:w.io 900ms ({clock(0)})]'
    log = line(900, "Failed calling webhook, failing closed w.io: refused", "W")
    assert errors(
        log + block(1, 0, 900, "Create", items=[call]) + block(2, 0, 901, "Create", items=[call])
    ) == [None, None]


def test_a_step_that_storage_calls_cover_is_not_listed_as_other_time():
    steps = [step("initial value restored", 0, 300), step("Txn call completed", 300, 900)]
    steps.append(step("Field managers merged", 900, 1000))
    log = block(1, 0, 1000, "Update", f"url:{PATH},verb:PUT", steps)
    assert klog2otel.summarize(io.StringIO(log)).time_by_step_ms == {"Field managers merged": 100}
