"""etcd's and kine's operations, and the requests that they hang beneath."""

import json
import tarfile

import pytest
from support.control_plane import (
    CART,
    CART_KEY,
    etcd_line,
    etcd_trace,
    event,
    request_stats,
    stamp,
    traces_of,
    written,
)
from support.logs import MS, at, cli, get, ns, of_kind, read

import klog2otel

RAFT = "process raft request"


def operations(log):
    return of_kind(log, "etcd", only="all")


def parents(paths):
    """For each of etcd's spans, by start: the audit id of the request above it."""
    found = [
        (span.start_ns, trace.root.attributes.get("audit-id"))
        for trace in traces_of(paths, "trace", "api_request", "etcd")
        for span in trace.spans
        if span.attributes["klog.kind"] == "etcd"
    ]
    return [audit_id for _, audit_id in sorted(found, key=lambda pair: pair[0])]


def test_three_lines_about_one_write_are_one_span_with_its_steps():
    applied = f'header:<ID:1 > txn:<compare:<target:MOD key:"{CART_KEY}" > >'
    log = etcd_line(899, "apply request took too long", level="warn", took="200ms", request=applied)
    log += etcd_trace(7, 1, 900, "transaction", steps=[(RAFT, 690), ("compare", 200)])
    (trace,) = operations(log + request_stats(0, 901))
    assert [(s.name, s.start_ns, s.end_ns, s.attributes["klog.kind"]) for s in trace.spans] == [
        ("etcd transaction", ns(1), ns(900), "etcd"),
        (RAFT, ns(1), ns(691), "etcd_step"),
        ("compare", ns(691), ns(891), "etcd_step"),
    ]
    assert (trace.root.attributes["key"], trace.resource["service.name"]) == (CART_KEY, "etcd")
    assert trace.spans[1].attributes["klog.inferred"]


def test_the_form_of_etcd_3_7():
    told = json.loads(etcd_trace(7, 0, 900)) | {"msg": "trace", "trace_id": 7, "operation": "range"}
    (trace,) = operations(json.dumps(told | {"steps": ["'agreement' {a:b; } (duration: 890ms)"]}))
    assert [span.name for span in trace.spans] == ["etcd range", "agreement"]


@pytest.mark.parametrize(
    "log",
    [
        request_stats(0, 900, "Range"),
        etcd_line(900, "apply request took too long", took="900ms", request=f'key:"{CART_KEY}" '),
        f'{at(900)} W | etcdserver: read-only range request "key:\\"{CART_KEY}\\" " with result "size:5" took too long (900ms) to execute\n',
    ],
)
def test_a_line_without_a_trace_is_a_span_too(log):
    (trace,) = operations(log)
    root = trace.root
    assert (root.name, root.start_ns, root.end_ns, root.attributes["key"]) == (
        "etcd range",
        ns(0),
        ns(900),
        CART_KEY,
    )


def test_a_damaged_trace_is_named():
    traces, report = read(
        etcd_trace(1, 0, 900).replace("900ms", "?") + etcd_trace(2, 0, 900), only="etcd"
    )
    assert len(traces) == 1 and "stream:1: etcd's trace has no start or no length" in map(
        str, report.notices
    )


@pytest.mark.parametrize("prefix", ["", "2024-03-25T16:58:58Z stderr F "])
@pytest.mark.parametrize("kept", [20, 120, -30])
def test_a_cut_line_is_named_and_costs_no_other(prefix, kept):
    lines = [etcd_trace(n, n * 1000, n * 1000 + 900) for n in range(3)]
    lines[1] = lines[1][:kept] + "\n"
    traces, report = read("".join(prefix + line for line in lines), only="etcd")
    assert [trace.root.end_ns for trace in traces] == [ns(900), ns(2900)]
    assert [str(notice) for notice in report.notices if notice.level == "warning"] == [
        "stream:2: a JSON log line is damaged: it is cut, or not JSON"
    ]


@pytest.mark.parametrize(
    "cut",
    [
        '2024-03-05 12:00:10.000000 W | etcdserver: request "key:\\"/a\\"" with result "size:5" took',
        '2024-03-05 12:00:10.000000 W | etcdserver: read-only range request "key:',
        'time="2024-03-05T12:00:10Z" level=info msg="Slow SQL (total time: 2.',
        'time="2024-03-05T12:00:10Z" level=info msg="Slow SQL (started: 2024-03',
    ],
)
def test_a_cut_text_line_is_named(cut):
    traces, report = read(etcd_trace(1, 0, 900) + cut + "\n", only="etcd")
    assert len(traces) == 1
    assert [notice.line for notice in report.notices if notice.level == "warning"] == [2]


def test_a_read_hangs_beneath_the_step_of_its_block(tmp_path):
    files = {"server": get(1, 0, 900), "etcd": etcd_trace(1, 1, 899, steps=[("agreement", 890)])}
    (trace,) = traces_of(written(tmp_path, files), "trace", "etcd")
    assert [span.parent_id for span in trace.spans[1:]] == [
        span.span_id for span in trace.spans[:-1]
    ]
    assert [trace.resource_of(span)["service.name"] for span in trace.spans] == [
        "kube-apiserver"
    ] * 2 + ["etcd"] * 2


@pytest.mark.parametrize(
    ("uri", "verb", "key", "joins"),
    [
        ("/api/v1/nodes/a/status", "patch", "/registry/minions/a", True),
        ("/api/v1/namespaces/shop/services/a", "update", "/registry/services/specs/shop/a", True),
        ("/apis/x.io/v1/namespaces/shop/cats/a", "update", "/registry/x.io/cats/shop/a", True),
        ("/api/v1/namespaces/shop/pods", "create", "/kubernetes.io/pods/shop/cart-x7", True),
        ("/api/v1/namespaces/shop/pods", "create", "/registry/pods/other/cart-x7", False),
        (CART, "update", "/registry/pods/other/cart", False),
        (CART, "get", CART_KEY, False),
    ],
)
def test_a_write_is_joined_by_its_key(tmp_path, uri, verb, key, joins):
    files = {"audit": event("a", 0, 900, uri, verb), "etcd": request_stats(1, 899, key=key)}
    assert parents(written(tmp_path, files)) == ["a" if joins else None]


def test_the_time_of_a_joined_operation_is_storage_time(tmp_path):
    files = {"audit": event("a", 0, 900, CART, "update"), "etcd": request_stats(50, 850)}
    paths = written(tmp_path, files)
    (trace,) = traces_of(paths, "api_request")
    times = [trace.root.attributes[f"klog.time.{part}_ms"] for part in ("storage", "unaccounted")]
    assert times == [800, 100] and klog2otel.summarize(paths).time_ms["storage"] == 800


def test_where_two_requests_fit_neither_is_the_parent(tmp_path):
    files = {"audit": event("a", 0, 900) + event("b", 0, 900), "etcd": etcd_trace(1, 1, 899)}
    assert parents(written(tmp_path, files)) == [None]


def test_two_readers_of_one_key_each_get_their_own(tmp_path):
    files = {
        "audit": event("a", 0, 2000) + event("b", 700, 2000),
        "etcd": etcd_trace(2, 701, 1999) + etcd_trace(1, 1, 1999),
    }
    assert parents(written(tmp_path, files)) == ["a", "b"]


@pytest.mark.parametrize(
    "slow", [event("a", 0, 3000) + event("quick", 1000, 1200), get(1, 0, 3000, more="audit-id:a,")]
)
def test_the_read_of_a_quick_request_is_not_given_to_a_slow_one(tmp_path, slow):
    assert parents(written(tmp_path, {"server": slow, "etcd": etcd_trace(1, 1001, 1199)})) == [None]


@pytest.mark.parametrize("skew", [-200, 0, 200])
def test_members_whose_clocks_differ(tmp_path, skew):
    """Reads of one key follow each other closely, so a clock that is off puts each across two."""
    starts = range(0, 6000, 610)
    audit = "".join(event(f"r{n}", start, start + 600 + n) for n, start in enumerate(starts))
    members = {"one": "", "two": ""}
    for n, start in enumerate(starts):
        own = skew if n % 2 else 0
        members["one" if n % 2 else "two"] += etcd_trace(n, start + 1 + own, start + 599 + n + own)
    paths = written(tmp_path, {"audit": audit, **members})
    assert parents(paths) == [f"r{n}" for n in range(len(starts))]
    for n, trace in enumerate(traces_of(paths, "api_request")):
        root, inner = trace.spans
        assert root.start_ns <= inner.start_ns and inner.duration_ns == root.duration_ns - 2 * MS
        assert inner.attributes.get("klog.skew_ms", 0) == (skew if n % 2 else 0)


def renewals(skews):
    """A write every two seconds, each of another length, and etcd's line with each skew."""
    times = [(2000 * n, 2000 * n + 600 + n * 373 % 900) for n in range(len(skews))]
    return {
        "audit": "".join(event(f"r{n}", *each, verb="update") for n, each in enumerate(times)),
        "etcd": "".join(
            request_stats(start + 1 + skew, end - 1 + skew)
            for (start, end), skew in zip(times, skews, strict=True)
        ),
    }


@pytest.mark.parametrize("skew", [400, 1000, 2000, -2000, 5000, -5000, 30_000, -30_000])
def test_a_clock_that_is_far_off_joins_nothing(tmp_path, skew):
    assert parents(written(tmp_path, renewals([skew] * 30))) == [None] * 30


def test_a_clock_that_is_set_right_joins_again_within_ten_minutes(tmp_path):
    found = parents(written(tmp_path, renewals([-2000] * 300 + [0] * 100)))
    assert found[:300] == [None] * 300 and found[350:] == [f"r{n}" for n in range(350, 400)]


def test_only_the_server_whose_clock_is_off_gets_no_operations(tmp_path):
    off, right = renewals([2000] * 15), renewals([0] * 20)
    files = {
        "a.log": off["audit"].replace("cart", "till").replace('"r', '"off'),
        "b.log": right["audit"],
        "etcd.log": off["etcd"].replace("cart", "till").replace("ms", ".1ms") + right["etcd"],
    }
    assert list(filter(None, parents(written(tmp_path, files)))) == [f"r{n}" for n in range(20)]


def test_a_starved_server_keeps_its_operations_though_none_is_as_long_as_its_request(tmp_path):
    times = [(2000 * n, 2000 * n + 600 + n * n * 373 % 900) for n in range(30)]
    files = {
        "audit": "".join(event(f"r{n}", *each, verb="update") for n, each in enumerate(times)),
        "etcd": "".join(request_stats(start + 50, end - 100) for start, end in times),
    }
    assert parents(written(tmp_path, files)) == [f"r{n}" for n in range(30)]


def test_reads_that_the_audit_log_lacks_do_not_pass_for_a_wrong_clock(tmp_path):
    files = {
        "audit": event("a", 5000, 6600, verb="update") + event("b", 9000, 9400),
        "etcd": "".join(etcd_trace(n, n, 350) for n in range(4)) + request_stats(5001, 6500),
    }
    assert parents(written(tmp_path, files)) == [None] * 4 + ["a"]


def test_operations_from_before_the_audit_log_began_cost_no_join(tmp_path):
    files = renewals([0] * 100)
    files["audit"] = files["audit"].splitlines(keepends=True)[-1]
    assert parents(written(tmp_path, files)) == [None] * 99 + ["r99"]


def test_operations_of_one_length_are_judged_alike_in_every_run(tmp_path):
    """So many are off that the verdict depends on which thirty of them are checked."""
    files = {"audit": "", "etcd": ""}
    for n in range(60):
        start, skew = 1000 * n, 2300 * (n % 5 < 3)
        files["audit"] += event(f"r{n}", start, start + 602, f"{CART}{n}", "update")
        files["etcd"] += request_stats(start + 1 + skew, start + 601 + skew, key=f"{CART_KEY}{n}")
    command = "convert", "--only", "all", *written(tmp_path, files)
    runs = [cli(*command, "-j", 1 + n % 2, PYTHONHASHSEED=str(n)).out for n in range(1, 5)]
    assert "etcd transaction" in runs[0] and len(set(runs)) == 1


def test_two_clusters_with_the_same_leases_are_not_mixed(tmp_path):
    def bundle(name, files):
        with tarfile.open(tmp_path / name, "w") as archive:
            for path in written(tmp_path / f"{name}.d", files):
                archive.add(path, path.name)
        return tmp_path / name

    one = bundle("one.tar", {"audit": event("a", 0, 900), "etcd": etcd_trace(1, 1, 899)})
    two = bundle(
        "two.tar",
        {"audit": event("b", 0, 900) + event("c", 5000, 5900), "etcd": etcd_trace(2, 2, 899)},
    )
    three = bundle("three.tar", {"etcd": etcd_trace(3, 5001, 5899)})
    assert parents([one, two, three]) == ["a", "b", None]


@pytest.mark.parametrize(
    "message",
    [
        'msg="Slow SQL (started: {day} +0000 UTC m=+7.2) (total time: 898ms):  INSERT INTO kine(name) values(?) : [[{key} hunter2]]"',
        'msg="Slow SQL: INSERT INTO kine(name) values(?) : [{key} hunter2]" duration=898ms started="{stamp}"',
    ],
)
def test_a_statement_of_kine_is_kept_without_its_arguments(tmp_path, message):
    told = message.format(day=at(1), stamp=stamp(1), key=CART_KEY)
    files = {
        "audit": event("a", 0, 900, verb="update"),
        "k3s": f'time="{stamp(899)}" level=info {told}\n',
    }
    traces = traces_of(written(tmp_path, files), "api_request", "sql", "incident")
    (trace,) = [trace for trace in traces if trace.kind != "incident"]
    statement = trace.spans[1]
    assert (statement.name, statement.start_ns, statement.attributes["klog.kind"]) == (
        "SQL INSERT",
        ns(1),
        "sql",
    )
    assert statement.attributes["db.query.text"] == "INSERT INTO kine(name) values(?)"
    assert "hunter2" not in repr(traces)


@pytest.mark.parametrize(
    ("uri", "key", "fits"),
    [
        ("/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods/cart", CART_KEY, False),
        ("/apis/longhorn.io/v1/nodes/a", "/registry/minions/a", False),
        ("/apis/longhorn.io/v1/nodes/a", "/registry/longhorn.io/nodes/a", True),
        ("/apis/a.example.com/v1/gateways/a", "/registry/b.example.com/gateways/a", False),
        ("/api/v1/namespaces/shop/pods/cart", "/registry/a.example.com/pods/shop/cart", False),
        ("/apis/networking.k8s.io/v1/namespaces/a/ingresses/b", "/registry/ingress/a/b", True),
        ("/apis/route.openshift.io/v1/namespaces/a/routes/b", "/openshift.io/routes/a/b", True),
    ],
)
def test_a_resource_of_the_same_name_in_another_group_is_no_parent(tmp_path, uri, key, fits):
    files = {"audit": event("a", 0, 900, uri), "etcd": etcd_trace(7, 1, 899, key=key)}
    assert parents(written(tmp_path, files)) == ["a" if fits else None]


def test_a_step_with_no_time_left_stays_within_its_operation(tmp_path):
    log = etcd_trace(7, 1, 899, steps=[("agreement", 898), ("range keys", 1)])
    (trace,) = traces_of(written(tmp_path, {"a": event("a", 0, 900), "b": log}), "api_request")
    assert [span.end_ns for span in trace.spans[1:]] == [ns(899)] * 3


def test_old_text_tells_that_an_operation_failed():
    told = f'read-only range request "key:\\"{CART_KEY}\\" " with result "error:context canceled"'
    (trace,) = operations(f"{at(900)} W | etcdserver: {told} took too long (900ms) to execute\n")
    assert trace.root.error == "context canceled"


@pytest.mark.parametrize(
    "request_",
    [
        {"code": 401, "stage": "ResponseStarted"},
        {"code": 403},
        {"code": 429},
        {"latencies": {"apf-queue-wait": "6s"}},
        {"uri": f"{CART}?dryRun=All"},
        {"uri": f"{CART}/token", "verb": "create"},
    ],
    ids=str,
)
def test_a_request_that_cannot_have_written_then_is_no_parent(tmp_path, request_):
    audit = event("a", 0, 7000, **{"verb": "update", **request_})
    assert parents(written(tmp_path, {"audit": audit, "etcd": request_stats(200, 900)})) == [None]
