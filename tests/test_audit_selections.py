"""What grep, tail, split and jq leave of an audit log: no part of a body gets out."""

import io
import json
import re
import tracemalloc

import pytest
from support.control_plane import written
from support.envelopes import ENVELOPES, table, timed_lines
from support.exports import compact
from support.logs import UPDATE, block, get, line, of_kind, read, skeleton
from test_audit_exports import EVENTS, with_body

import klog2otel
from klog2otel.envelopes.pieces import is_fragment

SECRET = "hunter2"
FATAL = line(0, f"error: {SECRET}: no space left on device", "F")
SAVED_LOG = f"last run:\n{FATAL}{block(9, 0, 900, SECRET)}panic: error {SECRET}\n"
AT = "2024-03-05T12:00:10Z"
ENDED = {"exitCode": 1, "reason": "Error", "message": FATAL, "finishedAt": AT}
BODIES = [
    {"kind": "Secret", "apiVersion": "v1", "stringData": {"notes": SAVED_LOG, "log": FATAL}},
    {"status": {"containerStatuses": [{"name": "app", "lastState": {"terminated": ENDED}}]}},
    {"metadata": {"namespace": "a"}, "spec": {"args": [f"error {FATAL.strip()}", FATAL, "x"]}},
    [{"op": "add", "path": "/data/a", "value": f"open {SECRET}: error: no space left on device"}],
]
LOG = "".join(with_body(event, body) for event, body in zip(EVENTS, BODIES, strict=True))
PRETTY = "".join(json.dumps(json.loads(text), indent=2) + "\n" for text in LOG.splitlines())


def grep(word, before=0, after=0, prefix=""):
    rows = PRETTY.splitlines(True)
    hits = [n for n, row in enumerate(rows) if word in row.lower()]
    kept = sorted({n for hit in hits for n in range(hit - before, hit + after + 1)})
    return "".join(
        "--\n" * (n != kept[0] and n - 1 not in kept and bool(before or after))
        + prefix.format(n=n, sign="-:"[n in hits])
        + rows[n]
        for n in kept
    )


def jq(values, **form):
    return "".join(json.dumps(value, **form) + "\n" for value in values)


SELECTIONS = {
    "grep": grep("error"),
    "grep -n": grep("error", prefix="{n}{sign}"),
    "grep -rn -C2": grep("error", 2, 2, "logs/audit.json{sign}{n}{sign}"),
    "grep -A3": grep("error", after=3),
    "grep -B3": grep("error", before=3),
    "grep | cat -n": grep("error", prefix="{n:6}\t"),
    "grep for a key": grep('"message"'),
    "jq .requestObject": jq([None, *BODIES], indent=2),
    "jq -c .requestObject": jq([None, *BODIES], separators=(",", ":")),
    "jq of a time and a body": jq({"time": AT, "body": body} for body in BODIES),
    "jq @tsv": "".join(f"{AT}\tget\t{compact(body)}\n" for body in BODIES),
    "jq @csv": table([AT, "get", compact(body)] for body in BODIES),
    "Python's print of events": "".join(f"{json.loads(text)}\n" for text in LOG.splitlines()),
    "Python's print of bodies": "".join(f"{body}\n" for body in BODIES),
    "jq -s": jq([BODIES], indent=2),
    "jq of one key": jq([BODIES[0]["stringData"], ENDED], indent=2),
    "jq of one value": jq([SAVED_LOG]),
    **{f"body {n}": jq([body], indent=2) for n, body in enumerate(BODIES)},
    **{f"compact body {n}": jq([body]) for n, body in enumerate(BODIES)},
}


def all_that_is_told(source):
    report = klog2otel.Report()
    traces = list(klog2otel.read(source, only="all", report=report, year=2024))
    summary = klog2otel.summarize(source, report=klog2otel.Report(), year=2024)
    shown = klog2otel.show("Trace[1]", source, around="1h", report=klog2otel.Report(), year=2024)
    return repr((traces, report.notices, summary, shown.as_dict()))


@pytest.mark.parametrize("place", ["named", "in a folder", "after a log"])
@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_selection_beside_a_log(tmp_path, selection, place):
    log, text = get(1, 0, 900) + line(1000, "it failed", "E"), SELECTIONS[selection]
    assert SECRET in text
    files = {"api.log": log + text} if place == "after a log" else {"api.log": log, "x": text}
    paths = written(tmp_path, files)
    assert SECRET not in all_that_is_told(paths if place == "named" else tmp_path)


@pytest.mark.parametrize("size", [333, 1000])
@pytest.mark.parametrize(
    "text",
    [LOG, PRETTY, SELECTIONS["jq .requestObject"], SELECTIONS["jq -c .requestObject"]],
    ids=["log", "indented", "bodies", "compact bodies"],
)
def test_what_tail_head_and_split_leave(text, size):
    for start in range(0, len(text), 13):
        piece = text[start : start + size]
        # One that begins just where a log line, a date or a list of lines does has that shape.
        if SECRET in piece and not re.match(r"F\d{4} |Trace\[|I\d{4} |panic|0?5-Mar|\[\"", piece):
            assert SECRET not in repr(read(piece, only="all", year=2024)), piece


def test_a_member_that_holds_log_text_is_cited():
    (warning, *_) = read(grep("last run"))[1].notices
    assert warning.line == 1 and "piece of an audit event" in warning.message


@pytest.mark.parametrize("export", ["gke array, newest first", "eks events"])
def test_a_block_that_grep_took_from_an_indented_export_is_read(export):
    rows = [
        row for row in ENVELOPES[export](timed_lines(UPDATE)).splitlines(True) if "Trace[" in row
    ]
    assert skeleton(of_kind("".join(rows))) == skeleton(of_kind(UPDATE))


@pytest.mark.parametrize(
    "prefix", ["", "[pod/api-1/api] ", "2024-03-05T12:00:10.000000000Z stderr F "]
)
def test_json_that_a_process_has_logged_is_read(prefix):
    log = line(0, "it failed: {", "F") + '  "code": 28,\n  "reason": "no space left on device"\n}\n'
    text = "".join(prefix + row for row in log.splitlines(True)) + SELECTIONS["grep"]
    summary = klog2otel.summarize(io.StringIO(text))
    assert summary.as_dict()["incidents"][0]["error_class"] == "disk_full"
    assert SECRET not in repr(summary)


FULL = line(1000, "open /data: no space left on device", "F")
PASTES = {
    "grep on Windows": rf"C:\logs\node1\api.log:12:{FULL}",
    "a string of Python": repr(line(500, "b") + FULL),
    "a value of YAML": f"message: {json.dumps(FULL.strip())}\n",
    "an error with a quoted name": 'Error: creating "a": "no space left on device"\n',
    "an error with an object": 'Error: saving {"kind":"Config"}: no space left on device\n',
    "a panic with an object": 'panic: {"code":28,"why":"no space left on device"}\n',
    "padded rows": line(1000, "it failed: {  ", "F") + ' "why": "no space left on device"  \n}  \n',
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_that_resembles_a_piece_is_read(paste):
    summary = klog2otel.summarize(io.StringIO(line(0, "a") + PASTES[paste]))
    assert summary.as_dict()["incidents"][0]["error_class"] == "disk_full"


def test_the_last_words_of_many_containers_are_no_export(tmp_path):
    ends = (line(n, f"{SECRET}: no space left on device", "F") for n in range(30))
    text = "".join(f'    "message": {json.dumps(end)},\n' for end in ends)
    assert SECRET not in all_that_is_told(written(tmp_path, {"api.log": get(1, 0, 900), "x": text}))


def test_a_saved_log_among_an_exports_lines_is_not_read(tmp_path):
    rows = (f'    "message": {json.dumps(line(n, "error").strip())},\n' for n in range(30))
    text = "".join(rows) + f'    "notes": {json.dumps(SAVED_LOG)},\n'
    assert SECRET not in all_that_is_told(written(tmp_path, {"api.log": get(1, 0, 900), "x": text}))


@pytest.mark.parametrize("part", ["a ", '\\"', "\\t"])
def test_judging_a_long_line_takes_no_memory_for_each_character(part):
    text = part * 200_000 + 'x"'
    tracemalloc.start()
    is_fragment(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * len(text)
