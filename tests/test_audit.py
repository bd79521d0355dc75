"""Requests from audit events and `HTTP` lines."""

import io
import random

import pytest
from support.control_plane import CART, arrival, event, stamp, traces_of, written
from support.logs import MS, block, clock, get, line, ns, of_kind, read, skeleton
from test_diagnosis import split

import klog2otel
from klog2otel.options import settle
from klog2otel.pipeline.api import Reading
from klog2otel.readers.audit.reader import AuditReader
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation
from klog2otel.records.traffic import Traffic


def requests(log):
    return of_kind(log, "api_request", only="all", year=2024)


def http(end, latency, more="", verb="GET", code=200):
    fields = f'verb="{verb}" URI="{CART}" latency="{latency}" userAgent="k/1" srcIP="[::1]:5"'
    return line(end, f'"HTTP" {fields} {more}resp={code}', caller="httplog.go:134")


def test_a_slow_event_is_named_and_attributed_like_a_block():
    (trace,) = requests(
        event("a", 0, 700, f"{CART}/status?timeout=5s", "patch") + event("b", 0, 499)
    )
    root = trace.root
    assert (root.name, root.kind, root.start_ns, root.end_ns) == (
        "Patch pods/status",
        "server",
        ns(0),
        ns(700),
    )
    expected = {
        "audit-id": "a",
        "klog.evidence": "audit",
        "http.request.method": "PATCH",
        "http.response.status_code": 200,
        "url.path": f"{CART}/status",
        "user.name": "ann",
        "client.address": "192.0.2.7",
        "klog.client": "kubelet",
        "klog.namespace": "shop",
        "klog.time.unaccounted_ms": 700,
        "klog.line": 1,
    }
    assert {key: root.attributes[key] for key in expected} == expected
    assert trace.resource["service.name"] == "kube-apiserver"


def test_read_gives_the_new_kinds_only_when_asked():
    assert read(event("a", 0, 700))[0] == []


@pytest.mark.parametrize(
    ("code", "kind"), [(200, None), (404, None), (429, "429"), (500, "500"), (504, "timeout")]
)
def test_a_request_fails_on_a_5xx_or_a_429(code, kind):
    (trace,) = requests(event("a", 0, 700, code=code))
    assert (trace.root.attributes.get("error.type"), bool(trace.root.error)) == (kind, bool(kind))


def test_streams_are_left_out():
    log = event("a", 0, 9000, "/api/v1/pods?watch=true", "watch")
    log += event("b", 0, 9000, f"{CART}/exec", "create", objectRef={"subresource": "exec"})
    log += event("c", 0, 9000, f"{CART}/log") + http(9000, "9s", verb="WATCH")
    log += http(9000, "9s").replace(CART, "/api/v1/pods?watch=True")  # as Python's client asks
    assert requests(log) == []


def test_annotations_split_the_time_and_the_writing_counts_once():
    lengths = {
        "etcd": "1s",
        "apf-queue-wait": "200ms",
        "serialize-response-object": "300ms",
        "response-write": "290ms",
        "validating-webhook": "400ms",
    }
    assert split(requests(event("a", 0, 2000, latencies=lengths))[0]) == {
        "storage_ms": 1000, "queue_ms": 200, "serialization_ms": 300, "webhook_ms": 400, "unaccounted_ms": 100,
    }  # fmt: skip


def test_annotations_tighten_a_blocks_split(tmp_path):
    listing = block(
        1, 0, 900, "List", "audit-id:a,url:/api/v1/pods", [f'["List etcd3" 900ms ({clock(0)})]']
    )
    told = event("a", 0, 901, latencies={"etcd": "100ms", "serialize-response-object": "700ms"})
    (trace,) = traces_of(written(tmp_path, {"a": listing, "b": told}), "trace", "api_request")
    assert split(trace) == {"storage_ms": 100, "serialization_ms": 700, "storage_inferred_ms": 100}


@pytest.mark.parametrize("audit_id", ["audit-id:a,", ""], ids=["by id", "by path, before 1.23"])
@pytest.mark.parametrize("together", [True, False])
def test_one_request_is_one_trace_whichever_logs_tell_of_it(tmp_path, audit_id, together):
    server = get(1, 1, 700, more=audit_id) + http(700, "700ms", 'audit-ID="a" ' * bool(audit_id))
    server += http(5700, "700ms", 'audit-ID="b" ' * bool(audit_id)) + http(9700, "700ms")
    audit = event("a", 0, 700) + event("b", 5000, 5700) * 2
    files = {"all": server + audit} if together else {"server": server, "audit": audit}
    traces = traces_of(written(tmp_path, files), "trace", "api_request")
    assert [t.root.attributes.get("klog.evidence") for t in traces] == [None, "audit", "httplog"]


def test_an_http_line_has_its_queue_wait_and_priority_level():
    (trace,) = requests(http(2000, "2s", 'apf_pl="low" fl_priorityandfairness="1.5s" ', code=429))
    root = trace.root.attributes
    assert (root["klog.queue_ms"], root["klog.priority_level"], root["client.address"]) == (
        1500,
        "low",
        "::1",
    )
    assert (trace.root.start_ns, root["error.type"]) == (ns(0), "429")


def test_a_request_that_never_ended_lasts_until_its_server_fell_silent():
    log = arrival("lost", 0) + arrival("b", 100) + event("b", 100, 110) + event("c", 900, 910)
    log += "".join(event(f"later {n}", n, n + 1) for n in range(20_000, 90_000, 1000))
    (trace,) = requests(log + arrival("still running", 89_100))
    root = trace.root
    assert (root.attributes["audit-id"], root.duration_ns, root.error) == ("lost", 910 * MS, None)
    assert root.attributes["klog.incomplete"] and root.attributes["klog.inferred"]


def test_a_request_that_arrived_just_before_the_silence_has_a_length():
    (trace,) = requests(arrival("lost", 0) + event("b", 20_000, 20_001))
    assert trace.root.duration_ns == 1000


@pytest.mark.parametrize("cut", [None, -30])
def test_a_body_reaches_no_output(cut):
    body = {"data": "hunter2 " + get(1, 0, 900) + line(0, "hunter2", "E")}
    log = event("a", 0, 700) + event("b", 0, 700, requestObject=body, responseObject=body)[:cut]
    traces, report = read(log, only="all")
    shown = repr(traces) + repr(report) + repr(klog2otel.summarize(io.StringIO(log)).as_dict())
    assert "hunter2" not in shown and {trace.kind for trace in traces} <= {
        "api_request",
        "incident",
    }


@pytest.mark.parametrize(
    "damaged",
    [
        event("x", 0, 700)[:150] + "\n",
        event("x", 0, 700)[150:],
        event("x", 0, 700, stageTimestamp="soon"),
        event("x", 0, 700, stageTimestamp="9999-01-01T00:00:00Z"),
        event("x", 0, 700, user=3),
    ],
)
def test_a_damaged_event_is_named_and_costs_no_other(damaged):
    traces, report = read(event("a", 0, 700) + damaged + event("b", 0, 800), only="requests")
    assert sorted(trace.root.attributes["audit-id"] for trace in traces) == ["a", "b"]
    assert [(n.line, n.message[:25]) for n in report.notices] == [(2, "an audit event is damaged")]


@pytest.mark.parametrize(
    "damaged",
    [
        event("x", 0, 2)[:150] + "\n",
        event("x", 0, 2, stageTimestamp="soon"),
        event("x", 0, 2, stageTimestamp="9999-01-01T00:00:00Z"),
    ],
)
def test_a_request_whose_answer_is_damaged_is_not_one_that_never_ended(damaged):
    log = arrival("x", 0) + arrival("lost", 0) + damaged + event("b", 9000, 9800)
    traces, report = read(log, only="requests")
    assert sorted(trace.root.attributes["audit-id"] for trace in traces) == ["b", "lost"]
    assert report.notices[0].line == 3


@pytest.mark.parametrize("prefix", ["", "2024-03-25T16:58:58Z stdout F "])
def test_a_null_field_reads_like_one_that_is_left_out(prefix):
    null = {
        "userAgent": None,
        "user": {"username": None},
        "objectRef": {"name": None, "subresource": None},
        "responseStatus": {"code": None, "message": None},
    }
    left_out = {"userAgent": "", "user": {}, "objectRef": {}, "responseStatus": {}}
    traces, report = read(prefix + event("a", 0, 700, **null), only="requests")
    assert len(traces) == 1 and not report.warnings
    assert traces == read(prefix + event("a", 0, 700, **left_out), only="requests")[0]


def test_reading_in_bulk_agrees_with_reading_one_by_one(monkeypatch):
    log = arrival("lost", 0) + "".join(
        arrival(f"{n}", n * 90)
        + event(f"{n}", n * 90, n * 90 + n % 9 * 100, code=200 + n % 5 * 100)
        for n in range(300)
    )
    in_bulk = []
    read_in_bulk = AuditReader.read_in_bulk
    monkeypatch.setattr(
        AuditReader, "read_in_bulk", lambda *a: in_bulk.append(read_in_bulk(*a)) or in_bulk[-1]
    )
    fast = skeleton(requests(log)), klog2otel.summarize(io.StringIO(log))
    assert in_bulk and all(in_bulk)
    monkeypatch.setattr(AuditReader, "read_in_bulk", lambda *_: False)
    assert (skeleton(requests(log)), klog2otel.summarize(io.StringIO(log))) == fast


def request_count(log):
    summary = klog2otel.summarize(io.StringIO(log), report=klog2otel.Report()).as_dict()
    return sum(row["count"] for row in summary["traffic_by_server"])


def test_a_refused_login_has_no_later_stage_and_is_a_request_all_the_same():
    log = event("a", 0, 9000, code=401, stage="ResponseStarted") + event("b", 0, 5)
    (trace,) = requests(log)
    assert (trace.root.duration_ns, request_count(log)) == (9000 * MS, 2)


def test_a_profile_and_an_upgraded_connection_are_streams():
    log = event("a", 0, 30_000, "/debug/pprof/profile?seconds=30")
    console = "/apis/subresources.kubevirt.io/v1/namespaces/a/virtualmachineinstances/b/console"
    log += event("b", 0, 9000, console, code=101) + event("c", 0, 5)
    assert (requests(log), request_count(log)) == ([], 1)


@pytest.mark.parametrize("last_ms", [100, 900])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_an_answer_in_another_file_completes_its_arrival(tmp_path, names, last_ms):
    parts = arrival("a", 0) + event("q", 99, last_ms, "/readyz"), event("a", 0, 2000)
    traces = traces_of(
        sorted(written(tmp_path, dict(zip(names, parts, strict=True)))), "api_request"
    )
    (root,) = [trace.root for trace in traces if trace.root.attributes["audit-id"] == "a"]
    assert (root.duration_ns, "klog.incomplete" in root.attributes) == (2000 * MS, False)


def test_a_block_stands_only_for_its_own_use_of_an_audit_id(tmp_path):
    audit = event("a", 0, 5700, code=200) + event("a", 5800, 7000, code=429)
    files = {"server": get(1, 5000, 5699, more="audit-id:a,"), "audit": audit}
    traces = traces_of(written(tmp_path, files), "trace", "api_request")
    assert [(t.kind, t.root.attributes["http.response.status_code"]) for t in traces] == [
        ("trace", 200),
        ("api_request", 429),
    ]


@pytest.mark.parametrize("key", ["stageTimestamp", "requestReceivedTimestamp"])
@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"])
def test_an_event_with_an_impossible_time_is_named_and_not_counted(key, time):
    log = event("a", 0, 700) + event("x", 0, 5, **{key: time})
    assert [notice.line for notice in read(log, only="all")[1].notices] == [2]
    assert request_count(log) == 1


@pytest.mark.parametrize(
    "stack",
    [
        'statusStack=<\n\t\n\tgoroutine 7 [running]:\n\t\t/go/src/httplog.go:345 +0x92\n > addedInfo=<\n\t\n\tlogging error output: "{\\"code\\":500} hijacked=x\\n"\n >\n',
        'statusStack="\\ngoroutine 7 [running]:\\n\\t/go/src/httplog.go:345 +0x92\\n" addedInfo="\\nlogging error output: \\"x\\"\\n"\n',
    ],
)
def test_an_http_line_with_a_stack(stack):
    log = f"{http(900, '900ms', code=500).rstrip()} {stack}{http(2000, '600ms')}"
    assert [(t.root.duration_ns // MS, bool(t.root.error)) for t in requests(log)] == [
        (900, True),
        (600, False),
    ]


def test_a_webhook_gets_no_more_time_than_its_request_had():
    annotations = {
        "apiserver.latency.k8s.io/mutating-webhook": "900ms",
        "mutation.webhook.admission.k8s.io/round_0_index_0": '{"webhook":"a.example.com"}',
    }
    (trace,) = requests(event("a", 0, 600, annotations=annotations))
    assert trace.root.attributes["klog.time.by_webhook"] == "a.example.com=600"


@pytest.mark.parametrize("audit_id", ["a", ""], ids=["by id", "by path, before 1.23"])
@pytest.mark.parametrize("witness", ["audit", "http", None])
def test_a_wait_runs_from_the_arrival_and_the_block_stays_as_printed(audit_id, witness):
    log = get(1, 3500, 11_000, more="audit-id:a," * bool(audit_id))
    log += event("a", 0, 11_000) if witness == "audit" else ""
    log += http(11_000, "11s", 'audit-ID="a" ' * bool(audit_id)) if witness == "http" else ""
    records = Reading(io.StringIO(log), settle({"year": 2024}), klog2otel.Report()).conclusions()
    (request,) = [record for record in records if isinstance(record, Operation)]
    arrival_ms = 0 if witness else 3500
    assert (request.start_ns, request.arrival_ns) == (ns(3500), ns(arrival_ms))
    assert request.wait_ns == (11_000 - arrival_ms) * MS


def conclusions(source, kind):
    source = io.StringIO(source) if isinstance(source, str) else source
    records = Reading(source, settle({"year": 2024}), klog2otel.Report()).conclusions()
    return [record for record in records if isinstance(record, kind)]


def healthy_lines(every_ms, seconds):
    """Each with its time. Every request takes 80 ms."""
    starts = range(0, seconds * 1000, every_ms)
    arrivals = [(ms, arrival(f"{ms}", ms)) for ms in starts]
    return sorted(arrivals + [(ms + 80, event(f"{ms}", ms, ms + 80)) for ms in starts])


@pytest.mark.parametrize("every_ms", [100, 3000], ids=["busy", "quiet"])
@pytest.mark.parametrize("kept", [0.9, 0.5, 0])
def test_a_missing_answer_is_no_wait_if_the_server_kept_answering(every_ms, kept):
    chance, lines = random.Random(1), [text for _, text in healthy_lines(every_ms, 300)]
    log = "".join(t for t in lines[:-8] if 'Received",' in t or chance.random() < kept)
    traces, report = read(log + "".join(lines[-8:]), only="all")
    assert traces == []
    assert ["are missing" in notice.message for notice in report.notices] == [True]


def test_writes_that_hang_are_waits_though_reads_are_answered():
    log = arrival("w", 0, verb="update") + "".join(text for _, text in healthy_lines(100, 10))
    assert [trace.root.duration_ns for trace in requests(log)] == [9980 * MS]


@pytest.mark.parametrize("names", [["a.log"], ["a.log", "b.log"], ["audit.log.1", "audit.log"]])
@pytest.mark.parametrize("second_from", [2000, 11_000])
def test_overlapping_exports_count_nothing_twice(tmp_path, names, second_from):
    lines = healthy_lines(20, 20)
    parts = [
        "".join(text for ms, text in lines if start <= ms < end)
        for start, end in ((0, 12_010), (second_from, 99_000))
    ]
    files = dict(zip(names, parts if len(names) > 1 else ["".join(parts)], strict=True))
    summary = klog2otel.summarize(written(tmp_path, files), report=klog2otel.Report()).as_dict()
    assert [row["count"] for row in summary["traffic_by_server"]] == [1000]
    assert (summary["api_requests"], summary["incidents"]) == (0, [])


def test_since_and_until_bound_the_traffic_to_the_request():
    log = io.StringIO("".join(text for _, text in healthy_lines(100, 20)))
    summary = klog2otel.summarize(log, since=stamp(1000), until=stamp(7000)).as_dict()
    assert [row["count"] for row in summary["traffic_by_server"]] == [60]


def test_a_load_is_of_one_agent_and_one_account():
    def by(user, *answers):
        told = (
            event(f"{user}{n}", n, 9, verb=v, code=c, user={"username": user})
            for n, (v, c) in enumerate(answers)
        )
        return "".join(told)

    log = by("a", ("create", 201), ("update", 409), ("get", 403)) + by("", ("get", 401))
    log += by("system:node:x", ("patch", 200)) + by("system:node:y", ("patch", 200))
    (traffic,) = conclusions(log, Traffic)
    assert [(n.user, len(n.lengths_ms), n.unauthorized, n.forbidden) for n in traffic.loads] == [
        ("a", 3, 0, 1),
        ("", 1, 1, 0),
        ("system:node:*", 2, 0, 0),
    ]


BINDING = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/sched"


@pytest.mark.parametrize(
    ("uri", "more", "subject"),
    [
        (BINDING, {}, "clusterrolebindings/sched"),
        (BINDING[:-6], {"verb": "create", "objectRef": {"name": "x"}}, "clusterrolebindings/x"),
        ("/api/v1/namespaces/shop", {}, "namespaces/shop"),
        ("/api/v1/namespaces/kube-system/secrets/t", {}, "secrets/kube-system/t"),
        ("/api/v1/namespaces/shop/secrets/t", {}, None),
        (BINDING, {"verb": "get"}, None),
        (BINDING, {"code": 403}, None),
        (f"{BINDING}?dryRun=All", {}, None),
        (BINDING, {"user": {"username": "system:apiserver"}}, None),
        ("/apis/apiregistration.k8s.io/v1/apiservices/v1.a/status", {"verb": "update"}, None),
    ],
)
def test_a_write_that_can_break_a_control_plane_is_a_change(uri, more, subject):
    facts = conclusions(event("a", 0, 5, uri, **{"verb": "delete"} | more) * 2, Fact)
    told = [(f.kind, f.subject, f.user, f.time_ns, f.quote.place.line) for f in facts]
    assert told == [(FactKind.CHANGE, subject, "ann", ns(5), 1)] * bool(subject)


@pytest.mark.parametrize("length", [4, 10_020])
@pytest.mark.parametrize("has_own_log", [False, True])
def test_a_webhook_that_failed_open_is_named_and_counted_once(length, has_own_log):
    told = {"failed-open.validating.webhook.admission.k8s.io/round_0_index_0": "a.example.com"}
    log = ""
    for ms in range(0, 72_000, 12_000):
        text = "Failed calling webhook, failing open a.example.com: no answer"
        log += line(ms + length - 1, text, "W", caller="dispatcher.go:1") * has_own_log
        log += event(f"{ms}", ms, ms + length, verb="create", annotations=told)
    summary = klog2otel.summarize(io.StringIO(log), year=2024).as_dict()
    assert [(w["name"], w["failed_open"]) for w in summary["webhooks"]] == [("a.example.com", 6)]
    assert [(i["cause"], i["culprit"]) for i in summary["incidents"]] == [
        ("webhook", "a.example.com")
    ]


def test_a_resource_may_have_hyphens():
    (trace,) = requests(event("a", 0, 700, "/apis/a.example.com/v1/net-links", "list"))
    assert trace.root.name == "List net-links"


@pytest.mark.parametrize("stack", ["", "\ngoroutine 7 [running]:\nmain.x()\n"])
def test_an_http_line_without_keys(stack):
    text = f"PUT {CART}: (4.2s) 500{stack} [shopctl/v1.0 (linux/amd64) 192.0.2.7:41000]"
    (trace,) = requests(line(5000, text, caller="httplog.go:90"))
    told = [trace.root.attributes[key] for key in ("klog.client", "client.address", "error.type")]
    assert (trace.root.name, trace.root.start_ns) == ("Update pods", ns(800))
    assert told == ["shopctl", "192.0.2.7", "500"]


@pytest.mark.parametrize(
    "log",
    [
        f'{stamp(0)} AUDIT: id="a" stage="ResponseComplete" ip="::1" method="get" user="ann"'
        f' groups="\\"x\\"" user-agent="k/1" namespace="shop" uri="{CART}" response="504"\n',
        event("a", 0, 0, code=504, apiVersion="audit.k8s.io/v1beta1", stageTimestamp=None).replace(
            "requestReceivedTimestamp", "timestamp"
        ),
    ],
    ids=["legacy", "before 1.9"],
)
def test_an_event_with_one_time_is_counted_and_has_no_length(log, tmp_path):
    (tmp_path / "old.log").write_text(log)
    assert klog2otel.top(tmp_path).count == 1  # in a folder too, where it has to look like a log
    (traffic,) = conclusions(log, Traffic)
    assert [(c.user, c.verb, c.resource, c.status) for c in traffic.calls] == [
        ("ann", "get", "pods", 504)
    ]
    assert traffic.loads == [] and not traffic.has_lengths
    assert "1 audited request got a 5xx" in klog2otel.summarize(io.StringIO(log)).conclusion


def test_an_audit_log_tells_how_many_of_its_events_were_not_read():
    log = event("x", 0, 5)[:150] + "\n" + event("a", 0, 5) + event("y", 0, 5, user=3)
    assert sum(traffic.unread_events for traffic in conclusions(log, Traffic)) == 2


def test_a_file_of_two_servers_events_makes_no_copies_of_their_own_logs(tmp_path):
    def answers(name):  # each server has the last answer of every other second
        ms = (n * 1000 + 10 * ((n % 2) == (name == "a")) for n in range(60))
        return [(at, event(f"{name}{at}", at, 5)) for at in ms]

    logs = {
        "a.log": answers("a"),
        "b.log": answers("b"),
        "c.log": sorted(answers("a") + answers("b")),
    }
    files = {name: "".join(text for _, text in lines) for name, lines in logs.items()}
    summary = klog2otel.summarize(written(tmp_path, files)).as_dict()
    assert [row["count"] for row in summary["traffic_by_server"]] == [60, 60]
