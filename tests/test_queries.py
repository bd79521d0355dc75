"""`top` and `show`."""

import gzip
import io
import json
import re
import shutil
import subprocess
from collections import Counter, defaultdict

import pytest
from support.control_plane import CART, arrival, etcd_line, event, stamp, written
from support.exports import AUDIT_EXPORTS, event_rows
from support.logs import EXAMPLES, ROOT, get, line
from test_audit import http
from test_audit_exports import LOG as WITH_BODIES

import klog2otel
from klog2otel.cli.app import run
from klog2otel.queries import counting

AUDIT_LOGS = sorted(
    [EXAMPLES / "audit.log", *ROOT.glob("demo/*/audit/*"), *ROOT.glob("tests/recordings/*/audit/*")]
)
# A refused login has only the stage ResponseStarted, and so has a stream that is still open.
JQ = """
select(.stage != "RequestReceived")
| [.auditID, .user.username, .verb, .objectRef.resource, .objectRef.subresource,
   .objectRef.namespace, .sourceIPs[0], .responseStatus.code]
"""
IDS = re.compile(r'"traceId":"(\w+)","spanId":"(\w+)"')  # of spans, and of links to them
BY = ["user", "verb", "resource", "subresource", "namespace", "address", "status"]


def top(log, **options):
    return klog2otel.top(io.StringIO(log), year=2024, **options)


def show(what, log, **options):
    return klog2otel.show(what, io.StringIO(log), year=2024, **options)


def counts(result, rows=None):
    rows = result.rows if rows is None else rows
    return {tuple(row[name] for name in result.by): row["count"] for row in rows}


def by(user, *arguments, **more):
    return event(*arguments, user={"username": user}, **more)


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize("path", AUDIT_LOGS, ids=lambda path: path.parts[-3])
def test_top_agrees_with_jq(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    printed = subprocess.run(["jq", "-c", JQ], input=data, capture_output=True, check=True).stdout
    requests = {told[0]: tuple(told[1:]) for told in map(json.loads, printed.splitlines())}
    result = klog2otel.top(path, by=BY)
    assert result.count > 50
    assert counts(result) == Counter(r for r in requests.values() if r[1] != "watch")
    assert counts(result, result.watches) == Counter(
        r for r in requests.values() if r[1] == "watch"
    )


STEADY = "".join(by("ann", f"a{n}", n * 1000, n * 1001) for n in range(11))
MIXED = (
    STEADY
    + by("bob", "b", 0, 3000, "/api/v1/secrets", "list", 500)
    + by("bob", "c", 4000, 4002, "/api/v1/secrets", "list", 403)
    + by("bob", "d", 4000, 4002, "/readyz")
)


def test_a_row_has_its_rate_failures_and_lengths():
    ann, bob = top(MIXED, by="user").rows
    lengths = {"total_ms": 55, "p50_ms": 5, "p99_ms": 10, "max_ms": 10}
    assert (
        ann
        == {"user": "ann", "count": 11, "per_second": 1.0989, "failed": 0, "denied": 0} | lengths
    )
    assert (bob["failed"], bob["denied"], bob["max_ms"]) == (1, 1, 3000)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["pods/shop/cart", "secrets", "/readyz"]),
        ({"sort": "time"}, ["secrets", "pods/shop/cart", "/readyz"]),
        ({"sort": "object"}, ["/readyz", "pods/shop/cart", "secrets"]),
        ({"where": "status=5xx,401"}, ["secrets"]),
        ({"where": ["user!=a*", " Verb = GET "]}, ["/readyz"]),
        ({"where": "resource=po,Secret"}, ["pods/shop/cart", "secrets"]),
        ({"where": "resource="}, ["/readyz"]),
        ({"where": "server=another"}, []),
        ({"min_duration": "1s"}, ["secrets"]),
        ({"since": stamp(5000)}, ["pods/shop/cart"]),
    ],
)
def test_top_filters_and_sorts(options, expected):
    assert [row["object"] for row in top(MIXED, by="object", **options).rows] == expected


def test_a_rate_is_over_the_time_that_was_asked_for():
    (row,) = top(STEADY, by="user", since=stamp(4500), until=stamp(8500)).rows
    assert (row["count"], row["per_second"]) == (4, 1.0)


def test_two_accounts_with_one_agent_are_two_clients():
    log = MIXED + by("system:node:x", "x", 0, 1) + by("system:node:y", "y", 0, 1)
    users = {"ann": 11, "bob": 3, "system:node:*": 2}
    assert counts(top(log, by="client")) == {("kubelet", user): n for user, n in users.items()}


def test_a_watch_counts_once_and_apart(tmp_path):
    start = event("w", 0, 1, verb="watch", stage="ResponseStarted")
    ends = event("w", 0, 600_000, verb="watch") + event("v", -90_000, 600_001, verb="watch")
    result = klog2otel.top(written(tmp_path, {"a.log": start + MIXED, "b.log": ends + MIXED}))
    assert (result.count, result.watch_count) == (14, 2)
    assert result.watches[0]["max_ms"] is None and result.start == f"{stamp(0)[:23]}Z"


def test_each_server_has_its_rows(tmp_path):
    files = {"cp-1/audit.log": MIXED, "cp-2/audit.log": event("x", 0, 1)}
    result = klog2otel.top(written(tmp_path, files), by="server")
    assert [(row["server"][:4], row["count"]) for row in result.rows] == [("cp-1", 14), ("cp-2", 1)]


def test_top_counts_the_most_complete_log_and_says_which():
    blocks = get(1, 0, 700)
    lines = blocks + "".join(http(n, "2ms", code=200 + n % 2 * 204) for n in range(4000))
    told = [top(log, by="verb,resource") for log in (blocks, lines, lines + MIXED)]
    assert [(each.source, counts(each)["get", "pods"]) for each in told] == [
        ("blocks", 1),
        ("http", 4000),
        ("audit", 11),
    ]
    assert "slow requests alone" in told[0].as_text()
    assert told[0].rows[0]["failed"] is None and "FAILED" not in told[0].as_text()
    assert top(lines + MIXED, only="blocks").count == 1


def test_an_empty_answer_names_its_reason():
    late = stamp(60_000)
    filtered = "the part of these logs that the filters keep."
    assert top(MIXED, since=late).as_text() == f"No request is in {filtered}"
    assert filtered in show("pods/shop/cart", MIXED, since=late).as_text()
    assert "Give an audit log" in top("").as_text()
    assert "--by status lists" in top(MIXED, where="status=418").as_text()


def test_watches_take_the_room_that_other_requests_leave():
    log = "".join(by(f"u{n}", f"w{n}", 0, 1, verb="watch") for n in range(20))
    assert "more row" not in top(log + MIXED, where="verb=watch").as_text()


@pytest.mark.parametrize("export", AUDIT_EXPORTS)
def test_top_reads_every_export(export):
    result = top(AUDIT_EXPORTS[export](event_rows(WITH_BODIES)), by="verb")
    assert counts(result) == {("get",): 3, ("update",): 1}


def test_top_and_the_summary_give_the_same_lengths():
    log = "".join(by("ann", f"{n}", 100 * n, 100 * n + n * n % 97) for n in range(200))
    (row,) = top(log, by="server").rows
    (group,) = klog2otel.summarize(io.StringIO(log)).traffic_by_server
    keys = ("count", "total_ms", "p50_ms", "p99_ms", "max_ms")
    assert [row[key] for key in keys] == [group[key] for key in keys]
    assert row["total_ms"] == sum(n * n % 97 for n in range(200))


def test_with_too_many_rows_the_largest_stay_and_the_rest_is_told(monkeypatch):
    monkeypatch.setattr(counting, "MAX_ROWS", 50)
    log = "".join(by("ann" if n % 10 == 0 else f"u{n}", f"{n}", n, n) for n in range(3000))
    result = top(log, by="user")
    assert (result.rows[0]["user"], result.rows[0]["count"], len(result.rows)) == ("ann", 300, 50)
    assert (result.count, result.left_out) == (3000, 2651)
    assert "2,651 requests" in result.as_text()


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["top", "--by", "usr"], "user, client, address"),
        (["top", "--by", ","], "user, client, address"),
        (["top", "--where", "verb"], "FIELD=VALUE"),
        (["top", "--where", "code=500"], "status or server"),
        (["top", "--where", "status=bad"], "5xx"),
        (["top", "--sort", "status"], "p99, max, user, verb or resource"),
        (["top", "--only", "etcd"], "requests or blocks"),
        (["show", "a/b/c/d"], "RESOURCE/NAMESPACE/NAME"),
        (["show", str(EXAMPLES / "etcd.log")], "and then the logs"),
        (["show", "a", "--around", "5"], "500ms or 2s"),
    ],
)
def test_a_bad_argument_is_told_what_is_allowed(arguments, allowed, capsys):
    assert run([*arguments, str(EXAMPLES / "audit.log")]) == 2
    assert allowed in capsys.readouterr().err


@pytest.mark.parametrize("command", [["top", "--by", "user,client,object"], ["show", "pods/cart"]])
def test_log_text_stays_text_and_names_can_be_redacted(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("KLOG2OTEL_REDACT_KEY", "k" * 40)
    (path,) = written(tmp_path, {"audit.log": by("marek\x1b[2J", "a", 0, 1, userAgent="tillbot/1")})
    assert run([*command, str(path)]) == 0
    text = capsys.readouterr().out
    assert "marek" in text and "\x1b" not in text
    assert run([*command, str(path), "--redact", "--json"]) == 0
    text = json.dumps(json.loads(capsys.readouterr().out))
    assert "pods/" in text and not any(
        name in text for name in ("marek", "tillbot", "shop", "cart")
    )


def test_every_trace_that_convert_gives_for_the_demo_can_be_shown():
    demo, output, span_ids = ROOT / "demo" / "slow-disk", io.BytesIO(), defaultdict(list)
    klog2otel.convert(demo, output)
    for trace_id, span_id in IDS.findall(output.getvalue().decode()):
        span_ids[trace_id].append(span_id)
    assert len(span_ids) > 50
    shown, trace_ids = {}, list(span_ids)
    for start in range(0, len(trace_ids), 20):
        history = klog2otel.show(",".join(trace_ids[start : start + 20]), demo)
        assert history.as_text().count("  trace id  ") == len(history.traces)
        shown |= {t["trace_id"]: {span["span_id"] for span in t["spans"]} for t in history.traces}
    assert shown == {trace_id: set(ids) for trace_id, ids in span_ids.items()}


SLOW = get(7, 100, 900, more="audit-id:a,") + event("a", 0, 901) + event("quick", 2000, 2003)


def test_a_request_is_found_by_each_of_its_names(monkeypatch):
    monkeypatch.setenv("KLOG2OTEL_REDACT_KEY", "k" * 40)
    ids = [
        next(klog2otel.read(io.StringIO(SLOW), only="blocks", year=2024, redact=redact)).trace_id
        for redact in (False, True)
    ]
    link = f"http://localhost:16686/trace/{ids[0]}?uiFind=x"
    for what in ("a", "Trace[7]", "trace[7]:", "7", link, ids[0].upper().lstrip("0"), *ids):
        history = show(what, SLOW)
        assert [trace["trace_id"] for trace in history.traces] == ids[:1], what
    assert "Trace[7]" in history.as_text() and "queued    100 ms" in history.as_text()


def test_for_a_shifted_trace_the_message_names_ways_that_find_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    logs = sorted(EXAMPLES.glob("*.log"))
    blocks = klog2otel.read(logs, only="blocks", shift_to_now=True)
    sent = next(trace for trace in blocks if "audit-id" in trace.root.attributes)
    (note,) = klog2otel.show(sent.trace_id, logs).notes
    assert "--shift-to-now" in note and "`summary --json`" in note
    for key in ("audit-id", "klog.trace.number"):
        assert key in note and klog2otel.show(str(sent.root.attributes[key]), logs).traces
    summary = klog2otel.summarize(logs)
    for rows in (summary.incidents, summary.stalls, summary.startups):
        assert klog2otel.show(rows[0]["trace_id"], logs).traces


def test_a_quick_request_is_found_by_its_audit_id():
    (request,) = show("quick", SLOW).requests
    assert (request["user"], request["status"], request["duration_ms"]) == ("ann", 200, 3)
    assert request["citation"].endswith(f":{SLOW.count(chr(10))}")


LIFE = (
    by("ann", "1", 0, 5, CART[:-5], "create", 201, objectRef={"name": "cart"})
    + by("bob", "2", 1000, 1001)
    + by("bob", "3", 2000, 2001)
    + by("bob", "other", 2500, 2501, CART.replace("shop", "bank"))
    + get(7, 3000, 3900, more="audit-id:4,")
    + by("bob", "4", 3000, 3901)
    + by("eve", "5", 5000, 5001, verb="delete", impersonatedUser={"username": "root"})
    + arrival("6", 5500, verb="update")
    + by("bob", "7", 7000, 7001, code=404)
)


@pytest.mark.parametrize("what", ["pods/shop/cart", "pod/shop/cart", "Po/shop/cart"])
def test_an_objects_history(what):
    history = show(what, LIFE)
    told = [(r["user"], r["verb"], r["status"], bool(r["trace_id"])) for r in history.requests]
    assert told == [
        ("ann", "create", 201, False),
        *[("bob", "get", 200, False)] * 2,
        ("bob", "get", 200, True),
        ("eve", "delete", 200, False),
        ("bob", "get", 404, False),
        ("ann", "update", None, True),
    ]
    assert "eve as root" in history.as_text() and "2 times" in history.as_text()
    assert "create" in history.as_text(limit=3) and "404" not in history.as_text(limit=3)


def test_what_is_not_there_is_an_error(capsys):
    assert not show("pods/shop/none", LIFE)
    assert run(["show", "f" * 32, str(EXAMPLES / "audit.log")]) == 1
    assert "not in these logs" in capsys.readouterr().err


def test_around_merges_all_logs_and_keeps_what_matters_most(tmp_path):
    padding = "".join(line(-60_000, f"long ago {n}") for n in range(8000))
    server = padding + line(4400, "ordinary") + line(5600, "trouble", "E") + line(9000, "late")
    files = {"server.log": server, "etcd.log": etcd_line(5300, "compacted"), "audit.log": LIFE}
    paths = written(tmp_path, files)

    def around(**options):
        lines = klog2otel.show("pods/shop/cart", paths, around="1s", year=2024, **options).around
        return [(line["citation"].partition(":")[0], line["text"].split()[:2]) for line in lines]

    assert around() == [
        ("server.log", ["I", "ordinary"]),
        ("audit.log", ["delete", "pods/shop/cart"]),
        ("etcd.log", ["I", "compacted"]),
        ("server.log", ["E", "trouble"]),
    ]
    assert around(limit=1) == [("server.log", ["E", "trouble"])]


def test_bodies_and_credentials_stay_out():
    log = event("a", 0, 900, f"{CART}?token=hunter2", requestObject={"data": "hunter2"})
    log += line(1, "dialing postgres://kine:hunter2@db/k3s") + line(2, "Response Body: hunter2")
    log += line(3, '"An object" body=<') + "\thunter2\n >\n"
    history = show("a", log, around="1s")
    assert len(history.around) == 4 and "hunter2" not in repr(history) + history.as_text()


def flood(count, every_ms, user="system:serviceaccount:ci:runner", verb="list", code=200):
    uri, times = "/api/v1/secrets", range(4990, 4990 + count * every_ms, every_ms)
    return "".join(by(user, f"{user}{ms}", ms, ms + 3, uri, verb, code) for ms in times)


def floods_in(source):
    summary = klog2otel.summarize(io.StringIO(source) if isinstance(source, str) else source)
    return summary, [finding for finding in summary.findings if finding.kind == "flood"]


@pytest.mark.parametrize(
    ("log", "told"),
    [
        (flood(1040, 24), "sent 1,040 list secrets requests in 25 s"),
        (flood(477, 50, code=403), "got 477 answers of 403"),
    ],
    ids=["lists", "refusals"],
)
def test_a_flood_is_a_finding_with_its_account_and_its_call(log, told):
    summary, (finding,) = floods_in(log)
    assert all(part in finding.text for part in (told, "ci:runner", "list secrets"))
    assert finding.line == 1 and summary.status != "healthy"
    assert "ci:runner" in summary.as_text()


@pytest.mark.parametrize(
    "source",
    [
        flood(1040, 1000),
        flood(1040, 50, verb="get"),
        flood(1040, 24, "system:kube-scheduler", "create"),
        flood(300, 5000, code=403),
        *AUDIT_LOGS,
    ],
    ids=range(4 + len(AUDIT_LOGS)),
)
def test_usual_traffic_is_no_flood(source):
    assert floods_in(source)[1] == []


def test_the_summary_tells_two_accounts_of_one_agent_apart():
    summary, _ = floods_in(flood(3, 10) + flood(2, 10, "system:serviceaccount:ci:other"))
    assert [(row["name"], row["count"]) for row in summary.traffic_by_client] == [
        ("kubelet as ci:runner", 3),
        ("kubelet as ci:other", 2),
    ]
