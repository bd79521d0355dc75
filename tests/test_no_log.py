"""Text that only quotes a log is not read as one, and a line takes no other writer's time."""

import io
import json

import pytest
from support.control_plane import written
from support.logs import NOON, get, line, ns

import klog2otel
from klog2otel.options import settle
from klog2otel.pipeline.api import Reading
from klog2otel.records.facts import ErrorGroup, Fact
from klog2otel.records.provenance import Activity

QUOTED = line(3_600_000, "open /data: no space left on device", "F")
DOCUMENTS = {
    "yaml": f"---\napiVersion: v1\nitems:\n- message: |\n    {QUOTED}    Error: unhealthy\nkind: List\n",
    "json": f'{{\n    "kind": "EventList",\n    "items": [\n        {{"message": "{QUOTED.strip()}"}}\n    ]\n}}\n',
    "describe": f"Name:         api-1\nNamespace:    lab\nContainers:\n  api:\n    Message:  {QUOTED}\nQoS Class:  Burstable\n",
    "metrics": '# HELP errors_total By a.go\nerrors_total{error="no space left on device"} 3\n',
}
PAGE = f"<!DOCTYPE html>\n<html><td>{QUOTED}</td></html>\n"
LAST_START = "==> Last Start <==\n" + line(0, "Setting OutFile to fd 1 ...") + QUOTED
LOG = line(0, "first") + line(1000, "it failed", "E") + get(1, 2000, 2900)


def told(source):
    """The times of all that was read."""
    found = list(Reading(source, settle({"year": 2024}), klog2otel.Report()).conclusions())
    spans = [(r.start_ns, r.end_ns) for r in found if isinstance(r, Activity | ErrorGroup)]
    return {time for span in spans for time in span} | {
        r.time_ns for r in found if isinstance(r, Fact)
    }


ONLY_THE_LOG = {ns(0), ns(1000), ns(2900)}


@pytest.mark.parametrize("text", [*DOCUMENTS.values(), PAGE, LAST_START.partition("\n")[2]])
def test_a_file_beside_the_logs(tmp_path, text):
    written(tmp_path, {"api.log": LOG, "other.txt": text})
    assert told(tmp_path) == ONLY_THE_LOG


def test_notes_beside_the_logs_count_only_if_they_hold_log_lines(tmp_path):
    notes = (
        "# Runbook\n\nAfter a slow Trace, look for `leaderelection lost` in server.go's lines.\n"
    )
    written(tmp_path, {"api.log": LOG, "notes.md": notes})
    assert told(tmp_path) == ONLY_THE_LOG
    written(tmp_path, {"notes.md": notes + "> " + line(5, "leaderelection lost", "F")})
    klog2otel.summarize(tmp_path, year=2024, report=(report := klog2otel.Report()))
    assert report.files == 2


def test_its_own_outputs_beside_the_logs(tmp_path):
    written(tmp_path, {"api.log": LOG + QUOTED})
    summary = klog2otel.summarize(tmp_path, year=2024)
    shown = klog2otel.show("Trace[1]", tmp_path, year=2024)
    klog2otel.convert(tmp_path, spans := io.BytesIO(), year=2024)
    outputs = [json.dumps(it.as_dict(), indent=2) for it in (summary, shown)]
    outputs += summary.as_markdown(), spans.getvalue().decode()
    written(tmp_path, {f"{number}.txt": text for number, text in enumerate(outputs)})
    again = klog2otel.summarize(tmp_path, year=2024, report=(report := klog2otel.Report()))
    assert (report.files, report.other_files) == (1, 4) and again.servers == summary.servers


@pytest.mark.parametrize("quiet", [1, 9000])
@pytest.mark.parametrize("kind", DOCUMENTS)
def test_before_and_between_the_lines_of_a_log(kind, quiet):
    document, filler = DOCUMENTS[kind], line(0, "nothing") * quiet
    assert told(io.StringIO(document + filler + document + filler + LOG)) == ONLY_THE_LOG


@pytest.mark.parametrize("prefix", ["", "* "])
def test_minikubes_own_lines(prefix):
    dump = f"{LAST_START}\n==> kube-apiserver [0a1b2c3d4e5f] <==\n{LOG}"
    assert (
        told(io.StringIO("".join(prefix + text for text in dump.splitlines(True)))) == ONLY_THE_LOG
    )


def test_a_manifest_that_is_named_is_said_to_be_no_log(tmp_path):
    with pytest.raises(klog2otel.InputError, match="no Trace block"):
        list(klog2otel.read(written(tmp_path, {"events.yaml": DOCUMENTS["yaml"]})))


def test_a_journal_that_is_shown_in_another_zone_than_klog_logs_in():
    exited = "systemd[1]: k3s.service: Main process exited, code=exited, status=1/FAILURE"
    log = f"Mar 05 14:00:10 n k3s[7]: {line(0, 'first')}Mar 05 14:00:12 n {exited}\n"
    assert told(io.StringIO(log)) == {ns(0), ns(2000)}


@pytest.mark.parametrize("has_own_line", [False, True])
def test_an_undated_panic_takes_only_its_own_containers_time(has_own_line):
    own = f"{NOON:%Y/%m/%d %H:%M:%S} Starting\n" * has_own_line
    dump = f"==> etcd [0a1b2c3d4e5f] <==\n{line(3_600_000, 'x')}==> app [1a1b2c3d4e5f] <==\n{own}panic: no\n"
    found = Reading(io.StringIO(dump), settle({"year": 2024}), klog2otel.Report()).conclusions()
    assert [r.time_ns for r in found if isinstance(r, Fact)] == [ns(0) * has_own_line]


@pytest.mark.parametrize(
    "title", ["Letzter Start", "Dernier démarrage", "Último inicio", "上次启动"]
)
def test_minikubes_own_lines_under_a_translated_heading(title):
    dump = (
        LAST_START.replace("Last Start", title) + "\n==> kube-apiserver [0a1b2c3d4e5f] <==\n" + LOG
    )
    assert told(io.StringIO(dump)) == ONLY_THE_LOG


ETCD_LINE = json.dumps(
    {
        "level": "fatal",
        "ts": "2024-03-05T13:00:10Z",
        "caller": "a/b.go:1",
        "msg": "no space left on device",
    }
)
AT = "2024-03-05T13:00:10Z"
QUOTING_JSON = {
    "facts": {"root": "etcd", "lines": [{"file": "0.log", "line": 7, "at": AT, "text": ETCD_LINE}]},
    "citations": [{"time": AT, "file": "api.log", "line": 7, "text": QUOTED}],
    "findings": [{"message": QUOTED, "why": "the first error"}],
    "ticket": {"title": "API down", "body": f"We saw:\n{QUOTED}", "comments": []},
    "tracker": {"issues": [{"fields": {"description": QUOTED, "created": AT}, "key": "OPS-1"}]},
    "chat": [{"type": "message", "user": "U1", "ts": "1709643610.000100", "text": QUOTED}],
    "story": {"steps": [{"who": "etcd"}], "evidence": [QUOTED, get(2, 0, 900)], "last": QUOTED},
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("kind", QUOTING_JSON)
def test_json_that_only_quotes_a_log_changes_no_answer(tmp_path, kind, indent):
    def answer():
        summary = klog2otel.summarize(tmp_path, report=(report := klog2otel.Report()))
        return summary.as_dict(), str(summary), report.files, report.notices

    written(tmp_path, {"api.log": LOG + QUOTED})
    alone = answer()
    written(tmp_path, {"a.json": json.dumps(QUOTING_JSON[kind], indent=indent)})
    assert answer() == alone


def test_json_that_only_quotes_a_log_is_said_to_when_it_is_named():
    with pytest.raises(klog2otel.InputError, match="its JSON only quotes log lines"):
        klog2otel.summarize(io.StringIO(json.dumps(QUOTING_JSON["ticket"])))


RECORDS = {
    "a time, and a key of prose": lambda text: {"timestamp": AT, "text": text, "tenant": "a"},
    "a time, and an unknown key": lambda text: {"time": AT, "zeile": text},
    "a store's own key": lambda text: {"_raw": text, "_index": "a"},
    "a selection of known keys": lambda text: {"message": text, "pod": "api-1"},
    "a shipper's": lambda text: {"log": text, "kubernetes": {"pod_name": "api-1"}, "tag": "a"},
    "a line": lambda text: text,
}


@pytest.mark.parametrize("kind", RECORDS)
def test_an_export_in_a_folder_is_read(tmp_path, kind):
    records = list(map(RECORDS[kind], get(1, 2000, 2900).splitlines()))
    written(tmp_path, {"export.json": json.dumps(records, indent=2)})
    assert len(list(klog2otel.read(tmp_path, only="blocks"))) == 1


MANY_LINES = ("".join(get(n, 2000 * n, 2000 * n + 900) for n in range(1, 11)) + QUOTED).splitlines()


def read_in_folder(folder, text):
    written(folder, {"export.json": text})
    summary = klog2otel.summarize(folder, year=2024).as_dict()
    blocks = list(klog2otel.read(folder, only="blocks", year=2024))
    return len(blocks), [incident["error_class"] for incident in summary["incidents"]]


@pytest.mark.parametrize("cut", [slice(None), slice(3, None), slice(-2)], ids=str)
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "record",
    [
        lambda text: {"received_at": AT, "message": text, "program": "k3s"},
        lambda text: {"_id": "a", "_source": {"log": text + "\n"}},
        lambda text: {"event": text, "sourcetype": "kube"},
        lambda text: {"timestamp": AT, "message": text},
    ],
)
def test_many_lines_are_an_export_whatever_its_keys_and_its_ends(tmp_path, record, indent, cut):
    text = json.dumps(list(map(record, MANY_LINES)), indent=indent)
    assert read_in_folder(tmp_path, text[cut]) == (10, ["disk_full"])


@pytest.mark.parametrize("before", ["", "TASK [logs] ***\nok: [cp-1] => "])
def test_the_lines_that_ansible_prints(tmp_path, before):
    text = before + json.dumps({"rc": 0, "stdout_lines": MANY_LINES}, indent=4)
    assert read_in_folder(tmp_path, text) == (10, ["disk_full"])


@pytest.mark.parametrize(
    "cited",
    [
        [{"file": "api.log", "line": n, "text": text} for n, text in enumerate(MANY_LINES)],
        [{"calls": 1, "evidence": text} for text in MANY_LINES],
    ],
)
def test_many_lines_that_notes_cite_are_no_export(tmp_path, cited):
    written(tmp_path, {"api.log": LOG, "notes.json": json.dumps(cited)})
    assert told(tmp_path) == ONLY_THE_LOG


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "export",
    [
        lambda log: {"exitCode": 0, "id": "a1", "logs": log, "provisioningState": "Succeeded"},
        lambda log: {"Status": "Success", "StandardOutputContent": log},
        lambda log: [{"event": text, "sourcetype": "kube"} for text in log.splitlines()],
    ],
)
def test_a_short_export_with_unknown_keys(tmp_path, export, indent):
    text = json.dumps(export(get(1, 2000, 2900)), indent=indent)
    assert read_in_folder(tmp_path, text) == (1, [])


def test_a_few_records_of_otlp_logs(tmp_path):
    records = [
        {"timeUnixNano": str(ns(2900)), "body": {"stringValue": text}, "attributes": [{"key": "a"}]}
        for text in get(1, 2000, 2900).splitlines()
    ]
    text = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})
    assert read_in_folder(tmp_path, text) == (1, [])


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_log_far_behind_a_manifest(tmp_path, is_piped):
    text = DOCUMENTS["yaml"] + "# nothing\n" * 200_000 + LOG
    written(tmp_path, {"dump.txt": text})
    assert told(io.StringIO(text) if is_piped else tmp_path) == ONLY_THE_LOG
