"""Each count, quotation and citation of the screen, the draft and the page, held against the logs.

The rows of the JSON are compared with what `support.raw_logs` counts. A number in one of the three
outputs must then be one that was confirmed in this way, for the same kind of thing.
"""

import base64
import gzip
import json
import re
from collections import Counter, defaultdict

import pytest
from markdown_it import MarkdownIt
from support.logs import ROOT
from support.raw_logs import RawLogs, instant

import klog2otel

OWN = sorted(path.name for path in (ROOT / "tests" / "recordings").iterdir() if path.is_dir())
INCIDENTS = """crash-loop etcd-freeze etcd-freeze-1.33 etcd-leader etcd-leader-etcd3.6 healthy
noisy-client noisy-client-1.33 one-bad-server one-bad-server-1.33 slow-disk slow-disk-1.33
slow-disk-etcd3.6 slow-disk-etcd3.7 webhook-down webhook-down-1.33""".split()
OUTAGES = """address-changed bad-flag certificates-expire data-damaged disk-full
encryption-key-changed etcd-trust machine-paused maintenance quorum-lost quota-reached rights-lost
server-killed signing-key-replaced""".split()
RECORDINGS = [
    *(f"recordings/{name}" for name in OWN),
    *(f"incidents/{name}" for name in INCIDENTS),
    *(f"outages/{name}" for name in OUTAGES),
]

SLOW_MS = 500
SLACK_S = 1
TOPICS = ("leader", "peer", "Unauthorized")  # lines of many wordings count for these
PROBES = ("/readyz", "/livez", "/healthz")
CITATION = r"[\w ./…-]+\.log(?:\.gz)?:\d+"
INLINE_QUOTE = re.compile(
    r'(?:error was|errors were|exited with|the error|logged|this one:) "(.*?)"'
    r"(?=\.(?: |$)| \[| \(|$)"
)
COUNT = re.compile(
    r"(?<![\w.:,/=-])(\d[\d,]*) (?:slow |error |etcd )?"
    r"(line|sync|call|request|operation|client|time|failed|timed out)s?\b(?! [a-z]+ \d+ s)"
)


class Recording:
    def __init__(self, folder):
        folders = [path for path in folder.iterdir() if path.is_dir()]
        self.logs = RawLogs(folders)
        self.summary = klog2otel.summarize(folders, report=klog2otel.Report())
        self.page = klog2otel.render_page(folders, report=klog2otel.Report())
        self.confirmed = defaultdict(set)  # numbers, by what they count

    def confirm(self, count, least, most, *things):
        assert least <= count <= most, f"{count} {things}: the logs have {least} to {most}"
        for thing in things:
            self.confirmed[thing].add(count)

    def during(self, start, end):
        """The audited requests that were slow or failed in that time."""
        start, end = instant(start) - SLACK_S, instant(end) + SLACK_S
        requests = (r for r in self.logs.requests if r.start <= end and start <= r.end)
        return [r for r in requests if r.failed or r.wait_ms >= SLOW_MS]


@pytest.mark.parametrize("name", RECORDINGS)
def test_all_three_outputs_tell_only_what_the_logs_hold(name, request):
    root = ROOT / "tests" if name.startswith("recordings") else request.getfixturevalue("shared")
    recording = Recording(root / name)
    summary = recording.summary
    for incident in (*summary.incidents, *summary.doubts):
        confirm_requests(incident, recording)
        confirm_lines(incident, recording)
        confirm_chain(incident, recording)
    confirm_errors(recording)
    confirm_tables(recording)
    check_screen(str(summary), recording)
    check_screen(summary.as_text(everything=True), recording)
    check_draft(summary.as_markdown(), recording)
    check_page(recording)


def confirm_requests(incident, recording):
    held = recording.during(incident["start"], incident["end"])
    failed = [r for r in held if r.failed]
    start, end = instant(incident["start"]), instant(incident["end"])
    # Of several incidents, the logs alone do not say which one a request belongs to.
    is_alone = recording.summary.incidents == [incident]
    sure = [r for r in held if is_alone and r.wait_ms >= 1000 and start <= r.start and r.end <= end]
    sure_failed = sum(r.failed for r in sure)
    recording.confirm(incident["requests"], len(sure), len(held), "request")
    recording.confirm(incident["failed_requests"], sure_failed, len(failed), "failed", "timed out")
    if incident["requests"]:
        assert any(abs(r.wait_ms - incident["longest_wait_ms"]) < 2 for r in held)
        assert all(r.wait_ms < incident["longest_wait_ms"] + 2 for r in sure)
    clients = {r.client for r in held}
    assert set(incident["clients"]) <= clients
    if told := re.search(r"from (\d+) client", incident["impact"]):
        recording.confirm(int(told[1]), len({r.client for r in sure}), len(clients), "client")


def confirm_lines(incident, recording):
    logs, period = recording.logs, (incident["worst_start"], incident["worst_end"])
    start, end = map(instant, period)
    for row in incident["evidence"]:
        line = logs.at(row["where"])
        if not row["text"]:
            is_etcds = "_etcd-" in line.path
            most = len({it.text for it in logs.of_pod(line)}) if is_etcds else None
            most = most or len(recording.during(*period))
            recording.confirm(row["count"], 1, most, "request", "call", "time", "operation")
            continue
        assert line.holds(row["text"]), row
        own = logs.of_pod(line)
        same = [it for it in own if it.shape == line.shape and start <= it.time <= end]
        cited = [it for it in incident["evidence"] if logs.at(it["where"]).shape == line.shape]
        least = len(same) - sum(it["count"] for it in cited if it is not row)
        least *= line.number > 1  # the first line of a start is the same after any end
        topic = [word for word in TOPICS if word in row["says"]]
        most = sum(bool(line.is_akin_to(it)) or any(w in it.text for w in topic) for it in own)
        recording.confirm(row["count"], least, most, "line", "sync", "call", "request", "time")


def confirm_chain(incident, recording):
    logs = recording.logs
    for link in incident["chain"]:
        line = logs.at(link["where"])
        assert not link["text"] or line.holds(link["text"]), link
        runs = 1 if "/audit/" in line.path else len({it.path for it in logs.of_pod(line)})
        recording.confirm(link["count"], 1, runs, "time")
    if deaths := re.search(r"died (\d+) times", incident["headline"]):
        own = logs.of_pod(logs.at(incident["evidence"][0]["where"]))
        runs = len({line.path for line in own})
        recording.confirm(int(deaths[1]), runs - 1, runs, "time")


def confirm_errors(recording):
    summary, logs = recording.summary, recording.logs
    new = [group for incident in summary.incidents for group in incident["new_errors"]]
    for group in (*summary.repeated_errors, *new):
        line = logs.at(group["where"])
        assert line.holds(group["text"]), group
        printed = [it for it in logs.files[line.path] if it.statement == line.statement]
        same = sum(it.shape == line.shape for it in printed)
        recording.confirm(group["count"], same, len(printed), "line")
        recording.confirmed["line"].add(len(logs.files[line.path]))


def confirm_tables(recording):
    summary, logs = recording.summary, recording.logs
    slow = [r for r in logs.requests if r.wait_ms >= SLOW_MS]
    by_client = defaultdict(list)
    for request in logs.requests:
        by_client[request.client].append(request)
    told = Counter()
    for row in (*summary.traffic_by_client, *summary.traffic_by_server):
        own = by_client[row["name"].partition(" ")[0]] or logs.requests
        failed = sum(r.failed and (r.wait_ms >= SLOW_MS or r.path not in PROBES) for r in own)
        recording.confirm(row["count"], 1, len(own), "request")
        recording.confirm(row["failed"] + row["throttled"], 0, failed, "failed")
        told.update(requests=row["count"], failed=row["failed"] + row["throttled"])
    failed = sum(r.failed and (r.wait_ms >= SLOW_MS or r.path not in PROBES) for r in logs.requests)
    assert (told["requests"], told["failed"]) == (2 * len(logs.requests), 2 * failed)

    blocks = [line for line in logs.lines if re.search(r"Trace\[\d+\]: \"", line.text)]
    assert summary.blocks == len(blocks)
    assert len(slow) - len(blocks) <= summary.api_requests <= len(slow) + 2
    assert sum(row["count"] for row in summary.operations) == summary.blocks + summary.api_requests
    for row in (*summary.operations, *summary.clients):
        recording.confirm(row["count"], 1, len(slow) + len(blocks), "time", "request")
    for row in summary.failures:
        if "/audit/" in (line := logs.at(row["where"])).path:
            (request,) = [r for r in logs.requests if r.line is line]
            assert request.failed and abs(request.wait_ms - row["wait_ms"]) < 2
    recording.confirm(len(summary.failures), 0, len(slow) + len(blocks), "request")
    for row in summary.stalls:
        held = recording.during(row["start"], row["end"])
        recording.confirm(row["requests"], 1, len(held), "request")
        recording.confirm(row["clients"], 0, len({r.client for r in held}), "client")
        recording.confirm(row["timeouts"], 0, sum(r.failed for r in held), "timed out", "request")
    for row in summary.timeouts:
        path = re.escape(row["path"])
        pattern = re.compile(rf"""{row["method"]}"? (?:URI=|path=)?\\?"{path}[\\"?]""")
        kinds = Counter(line.statement for line in logs.lines if pattern.search(line.text))
        recording.confirm(row["count"], max(kinds.values()), max(kinds.values()), "time")
    for row in summary.webhooks:
        for mode in ("open", "closed"):
            words = f"Failed calling webhook, failing {mode} {row['name']}"
            count = sum(words in line.text and line.statement[0] == "W" for line in logs.lines)
            recording.confirm(row[f"failed_{mode}"], count, count, "time")
    of_etcd = [line for line in logs.lines if "_etcd-" in line.path]
    counts = [row["count"] for row in summary.datastore_operations]
    most = sum(bool(re.search("took too long|trace|request stats", it.text)) for it in of_etcd)
    for count in (*counts, sum(counts)):
        recording.confirm(count, 0, most, "time", "operation")


def check_words(text, recording):
    """Sentences, without the log lines that stand beside them."""
    text = " ".join(text.split())
    for match in INLINE_QUOTE.finditer(text):
        for quotation in re.split('", "|" and "', match[1]):
            assert recording.logs.holds(quotation), quotation
    for number, thing in COUNT.findall(INLINE_QUOTE.sub("", text)):
        known = recording.confirmed[thing]
        assert int(number.replace(",", "")) in known, f"{number} {thing} in: {text}"


def check_screen(screen, recording):
    """A log line stands beneath its citation, further in than anything else but a link."""
    quotations = r"(?m)\]\n((?: {6}\S.*\n?)+)"
    pieces = re.split(quotations, screen)
    for before, quotation in zip(pieces[::2], pieces[1::2], strict=False):
        where = " ".join(before.rpartition("[")[2].split())
        assert recording.logs.at(where).holds(quotation), (where, quotation)
    sentences = " ".join("] ".join(pieces[::2]).split())
    for where in re.findall(rf"\[({CITATION})\]", sentences):
        assert recording.logs.at(where)
    assert len(pieces) > 1 or "Evidence" not in screen or "[audit" in screen
    check_words(sentences, recording)


def check_draft(draft, recording):
    """A log line is the code that follows its citation."""
    for block in MarkdownIt("commonmark").enable("table").parse(draft):
        tokens = block.children or []
        for index, token in enumerate(tokens):
            if token.type == "code_inline" and re.fullmatch(CITATION, token.content):
                line, after = recording.logs.at(token.content), tokens[index + 1 :]
                if [each.type for each in after] == ["text", "code_inline"]:
                    assert line.holds(after[1].content), after[1].content
                    tokens = tokens[:-1]
        check_words("".join(token.content for token in tokens), recording)


def check_page(recording):
    logs = recording.logs
    page = json.loads(re.search(r'id="page">(.*?)</script>', recording.page)[1])
    counts = {
        (row["where"], row["count"])
        for incident in (*recording.summary.incidents, *recording.summary.doubts)
        for row in (*incident["evidence"], *incident["chain"], *incident["new_errors"])
    }
    counts |= {(group["where"], group["count"]) for group in recording.summary.repeated_errors}
    for row in dicts_in(page):
        if "citation" in row and "kind" not in row:
            where = row.get("where", row["citation"])
            assert not row["text"] or logs.at(where).holds(row["text"]), row
            assert row.get("count", 1) == 1 or (where, row["count"]) in counts, row
        for key in ("headline", "about", "says", "recovery", "next", *["text"] * ("kind" in row)):
            check_words(row.get(key, ""), recording)
    check_draft(page["markdown"], recording)
    for packed in re.findall(r'class="details">(.*?)</script>', recording.page):
        for row in dicts_in(json.loads(gzip.decompress(base64.b64decode(packed)))):
            if "log" in row:
                assert logs.at(f"{row['log']}:{row['line']}").holds(row["text"]), row


def dicts_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from dicts_in(inner)
