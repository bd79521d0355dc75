import bz2
import gzip
import io
import json
import lzma
import re
import sys
import textwrap

import pytest
from support.envelopes import ENVELOPES, timed_lines
from support.logs import EXAMPLE, ROOT, UPDATE, block, get, line, many, of_kind, read, skeleton

import klog2otel
from klog2otel.common import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-be"),
    "nul run": lambda text: bytes(700_000) + text.encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text[:200].encode()) + gzip.compress(text[200:].encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("envelope", ["cri", "docker", "gke array, newest first", "spreadsheet"])
def test_however_a_file_was_saved(saved, envelope):
    text = ENVELOPES[envelope](timed_lines(UPDATE)).replace("\r", "")
    assert skeleton(of_kind(SAVED[saved](text))) == skeleton(of_kind(UPDATE))


def test_a_table_whose_rows_end_in_cr_and_whose_cells_hold_lf():
    table = ENVELOPES["csv of whole entries"](timed_lines(many(2) + UPDATE))
    assert skeleton(of_kind(table.replace("\r\n", "\r"))) == skeleton(of_kind(many(2) + UPDATE))


def test_invalid_utf8_spoils_only_its_own_character():
    assert (
        of_kind(UPDATE.encode().replace(b"10.1", b"\xff.1"))[0].root.attributes["client"]
        == "\ufffd.1.2.3"
    )


WRAPPERS = {
    "terminal": lambda text, width: [text[i : i + width] for i in range(0, len(text), width)],
    "quoted terminal": lambda text, width: [
        f"> {row}" for row in WRAPPERS["terminal"](text, width)
    ],
    "mail": lambda text, width: textwrap.wrap(
        text, width, break_on_hyphens=False, break_long_words=False
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("width", [72, 80, 132])
def test_wrapped_lines(wrapper, width):
    lines = [text for text in EXAMPLE.read_text().splitlines() if "Trace[" in text]
    wrapped = of_kind("\n".join(row for text in lines for row in WRAPPERS[wrapper](text, width)))
    plain = of_kind("\n".join(lines))
    assert skeleton(wrapped) == skeleton(plain)
    assert [t.root.attributes["user-agent"] for t in wrapped] == [
        t.root.attributes["user-agent"] for t in plain
    ]


OLD = """\
Trace[7]: "Get" url:/api/v1/pods (started: 2020-01-02 15:04:05.123456789 +0100 CET m=+12.3) (total time: 1.276s):
Trace[7]: [1.2759s] [1.2759s] Writing http response done count:3
"""


@pytest.mark.parametrize(
    "form", ["{}\n", "`{}`\n", "│ {} │\n", "{}<br>\n", "Jan 02 15:04:06 edge k3s[1]: {} "]
)
def test_an_old_step_ends_where_its_surroundings_begin(form):
    (trace,), report = read("".join(map(form.format, OLD.splitlines())) * 2)
    assert (trace.root.start_ns, trace.root.duration_ns) == (
        1_577_973_845_123_456_789,
        1_276_000_000,
    )
    assert trace.spans[1].attributes["count"] == "3" and report.lossless


@pytest.mark.parametrize(
    ("envelope", "told"),
    [
        (
            "kubectl prefix",
            {"k8s.pod.name": "kube-apiserver-a", "k8s.container.name": "kube-apiserver"},
        ),
        ("journal", {"host.name": "edge-1"}),
        ("gke lines", {"k8s.pod.name": "kube-apiserver-a", "k8s.cluster.name": "prod"}),
        ("loki", {"k8s.pod.name": "a-1"}),
    ],
)
def test_an_envelope_tells_who_wrote_it(envelope, told):
    assert of_kind(ENVELOPES[envelope](timed_lines(UPDATE)))[0].resource == {
        "service.name": "kube-apiserver",
        "service.instance.id": told.get("k8s.pod.name") or told["host.name"],
        **told,
    }


def without_journal(text):
    return re.sub(r"(?m)^.* k3s\[\d+\]: ", "", text)


def test_k3s_is_one_program_without_a_journal_too():
    story = ROOT / "tests/logs/stories/planes/no-quorum-start-times-out.log"
    journal = "".join(row for row in story.read_text().splitlines(True) if " k3s[" in row)

    def told(text):
        summary = klog2otel.summarize(io.StringIO(text))
        rows = summary.as_dict()["incidents"]
        return str(summary).split("What happened")[0], [(r["cause"], r["episodes"]) for r in rows]

    assert told(without_journal(journal)) == told(journal)


def test_the_first_line_of_k3s_changes_no_id():
    start = 'time="2024-03-05T12:00:10Z" level=info msg="Starting k3s v1.30.6+k3s1 (5b1c77d0)"\n'
    rest = line(0, "external host was not specified") + get(1, 0, 900)
    traces = read(start + rest)[0]
    assert skeleton(traces) == skeleton(read(rest)[0]) and len(traces) == 2


def test_two_servers_with_one_block_number_are_kept_apart():
    pairs = zip(get(1, 0, 700).splitlines(), get(1, 5, 900).splitlines(), strict=True)
    traces = read("".join(f"[pod/a-1/api] {a}\n[pod/b-1/api] {b}\n" for a, b in pairs))[0]
    assert {t.resource["k8s.pod.name"]: t.spans[1].duration_ns // 10**6 for t in traces} == {
        "a-1": 700,
        "b-1": 895,
    }


@pytest.mark.parametrize(
    "names", [("a.log.1", "a.log"), ("0.log.20240325-165858", "0.log"), ("x", "y")]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_block_split_over_two_files(tmp_path, names, order):
    lines = UPDATE.splitlines(True)
    for name, part in zip(names, (lines[:3], lines[3:]), strict=True):
        (tmp_path / name).write_text("".join(part))
    assert skeleton(klog2otel.read([tmp_path / name for name in names[::order]])) == skeleton(
        of_kind(UPDATE)
    )


def test_a_block_cut_at_its_end_is_kept_and_marked():
    (trace,), report = read("".join(UPDATE.splitlines(True)[:3]))
    assert trace.root.attributes["klog.incomplete"] and trace.spans[-1].attributes["klog.inferred"]
    assert "stream:1: Trace[7] is incomplete: it has no END line" in map(str, report.notices)


def test_a_whole_copy_replaces_a_cut_one():
    traces, report = read(UPDATE.splitlines(True)[0] + many(3) + UPDATE)
    assert len(traces) == 4 and report.lossless


def test_every_trace_line_without_a_span_is_listed():
    traces, report = read(
        "".join(UPDATE.splitlines(True)[3:]) + "see Trace[oops] above\n" + many(1)
    )
    assert len(traces) == 1
    assert sorted(notice.line for notice in report.notices if notice.level == "skipped") == [
        1,
        2,
        3,
        4,
    ]


def test_a_cut_gzip_file_gives_what_it_can():
    packed = gzip.compress(many(3000).encode())
    traces, report = read(packed[: len(packed) // 2])
    assert len(traces) > 1000 and report.unreadable_files == 1


def nested(depth):
    opening = ['["N" 600ms (12:00:10.000)'] * depth
    return block(1, 0, 600, items=[*opening[:-1], opening[-1] + "]" * depth])


def test_nesting_up_to_the_limit():
    (trace,), report = read(nested(limits.MAX_DEPTH))
    assert report.lossless and trace.spans[-1].parent_id == trace.spans[-2].span_id


@pytest.mark.parametrize(
    ("excess", "message"),
    [
        (lambda: nested(limits.MAX_DEPTH + 5), "nests more than 1,000 deep"),
        (
            lambda: block(1, 0, 600, items=['---"S" 0ms (12:00:10.000)'] * (limits.MAX_ITEMS + 1)),
            "more than 20,000 items",
        ),
        (
            lambda: block(1, 0, 600, fields="key:" + "x" * 2 * limits.MAX_FIELD_BYTES),
            "fields past the limits",
        ),
        (
            lambda: block(1, 0, 600, fields="key:" + "x" * 2 * limits.MAX_ENTRY_BYTES),
            "longer than 4 MiB",
        ),
        (
            lambda: "".join(many(limits.MAX_BLOCK_GAP + 5).splitlines(True)[::2]),
            "within 10,000 lines",
        ),
    ],
)
def test_past_a_limit_it_says_so_and_reads_on(excess, message):
    notices = []
    traces = list(
        klog2otel.read(
            io.StringIO(excess() + UPDATE), report=klog2otel.Report(on_notice=notices.append)
        )
    )
    assert any(message in notice.message for notice in notices)
    assert set(skeleton(of_kind(UPDATE))) <= set(skeleton(traces))


def test_a_collapsed_log_longer_than_one_entry_may_be():
    traces, report = read(" ".join(many(45_000).split()))
    assert len(traces) == 45_000 and report.lossless


def test_a_block_inside_a_body_that_a_client_printed_is_no_trace():
    body = json.dumps({"kind": "ConfigMap", "data": {"saved": get(7, 0, 900)}})
    traces = of_kind(line(0, f"Request Body: {body}") + get(1, 1000, 1900))
    assert [trace.root.attributes["klog.trace.number"] for trace in traces] == [1]
