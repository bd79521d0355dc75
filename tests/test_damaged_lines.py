"""Every kind of line that is no block, cut or altered at random."""

import io
import json
import random
import re

import pytest
from support import otlp
from support.control_plane import (
    CART_KEY,
    arrival,
    etcd_line,
    etcd_trace,
    event,
    request_stats,
    stamp,
    written,
)
from support.logs import at, get, line
from test_audit import http
from test_boot import elected, etcd
from test_startup import boot

import klog2otel

ODD_VALUES = [
    "", "0", "-1", "9" * 25, "1e400", "\\ud800", "\\u0000", "²", "999999h", "-5s", "0s", "1ns",
    "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "1970-01-01T00:00:00Z", "2200-12-31T23:59:59Z",
    stamp(-86_400_000), stamp(10_000),
]  # fmt: skip
ODD_JSON = ["null", "true", "7", "-1.5", "[]", "{}", "[null]", '{"code":"x"}']
WEBHOOK = 'failed calling webhook \\"a.example.com\\": context deadline exceeded'
LOGS = {
    "audit.log": arrival("lost", 9000)
    + arrival("a", 10_000)
    + event("q", 10_000, 10_005)
    + event("a", 10_000, 12_000, verb="update", latencies={"etcd": "1.9s"})
    + event("b", 10_100, 12_001, "/api/v1/nodes/n", code=504)
    + event("c", 10_200, 12_002, "/api/v1/pods", "list", 500, stage="Panic")
    + event("d", 40_000, 40_002, code=429),
    "etcd.log": etcd()
    + etcd_line(11_990, "slow fdatasync", "wal/wal.go:805", "warn", took="1.9s")
    + etcd_line(11_995, "apply request took too long", level="warn", took="1.8s", request=f'key:"{CART_KEY}"')
    + etcd_trace(7, 10_001, 11_999, "transaction", steps=[("process raft request", 1998), ("apply", 1)])
    + request_stats(10_001, 11_999)
    + etcd_line(13_000, "raft.node: 57 lost leader 57 at term 3", "raft/node.go:376")
    + f'{at(14_000)}.000001 W | etcdserver: request "key:\\"/a\\"" with result "size:5" took too long (900ms) to execute\n'
    + f'time="{stamp(15_000)}" level=info msg="Slow SQL (total time: 2.4s): SELECT 1 : [[{CART_KEY}]]"\n',
    "server.log": boot(offset=1000)
    + get(1, 10_101, 12_000, "/api/v1/nodes/n", more="audit-id:b,")
    + line(12_001, '"Timeout or abort while handling" method="GET" URI="/api/v1/nodes/n" auditID="b"', "E")
    + http(12_002, "1.5s", 'audit-ID="e" fl_priorityandfairness="1s" ', code=500)
    + line(13_000, f'"Unhandled Error" err="{WEBHOOK}"', "E"),
    "manager.log": elected("kube-controller-manager", 4100)
    + line(12_000, "failed to renew lease kube-system/kube-controller-manager: timed out")
    + line(12_001, "leaderelection lost", "F")
    + elected("kube-controller-manager", 14_000, None),
}  # fmt: skip


def damaged(text, chance):
    values = [match.span(1) for match in re.finditer(r'[:=]"((?:[^"\\]|\\.)*)"', text)]
    start, end = chance.choice(values or [(len(text) // 2, len(text) // 2)])
    cut = chance.randrange(len(text))
    return chance.choice(
        [
            text[:cut] + "\n",
            text[cut:],
            text * 2,
            text[:cut] + chance.choice('0159"\\{[ ') + text[cut + 1 :],
            text[: start - 1] + chance.choice(ODD_JSON) + text[end + 1 :],
            *(text[:start] + value + text[end:] for value in chance.sample(ODD_VALUES, 4)),
        ]
    )


def assert_sound(trace):
    spans = {span.span_id: span for span in trace.spans}
    assert len(spans) == len(trace.spans)
    for span in trace.spans:
        parent = spans[span.parent_id or span.span_id]
        assert 0 < parent.start_ns <= span.start_ns <= span.end_ns <= parent.end_ns < 2**63


def test_the_undamaged_logs_give_every_kind(tmp_path):
    traces = klog2otel.read(written(tmp_path, LOGS), only="all", report=klog2otel.Report())
    assert {t.kind for t in traces} == {
        "trace", "api_request", "etcd", "sql", "startup", "boot", "incident",
    }  # fmt: skip


@pytest.mark.parametrize("seed", range(20))
def test_damage_gives_no_traceback_and_sound_traces(tmp_path, seed):
    chance = random.Random(seed)
    logs = {
        name: "".join(
            damaged(text, chance) if chance.random() < 0.3 else text
            for text in log.splitlines(True)
        )
        for name, log in LOGS.items()
    }
    paths = written(tmp_path, {"all.log": "".join(logs.values())} if seed % 4 == 3 else logs)
    options = {"redact": seed % 3 == 0, "shift_to_now": seed % 5 == 0}
    traces = list(klog2otel.read(paths, only="all", report=klog2otel.Report(), **options))
    assert len({trace.trace_id for trace in traces}) == len(traces)
    for trace in traces:
        assert_sound(trace)
    klog2otel.write_otlp(traces, encoded := io.BytesIO(), "json")
    assert len(otlp.of_json_lines(encoded.getvalue())) == sum(len(t.spans) for t in traces)
    summary = klog2otel.summarize(paths, report=klog2otel.Report(), **options)
    assert str(summary) and summary.as_markdown() and json.dumps(summary.as_dict())
    klog2otel.write_page(paths, page := io.BytesIO(), report=klog2otel.Report(), **options)
    assert page.getvalue()
