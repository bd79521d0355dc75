import gzip
import json
import os
import shutil

import pytest
from support import otlp
from support.importing import (
    tar,
    zipped,
)
from support.logs import (
    EXAMPLE,
    UPDATE,
    archived,
    cli,
    many,
)

import klog2otel
from klog2otel.sources import bundles


def test_the_ledger_knows_content_not_names(archive, receiver, run_import):
    log = archived(archive / "a.log", many(5))
    assert run_import().spans == 5
    assert (run_import().spans, run_import().unchanged_files) == (0, 1)
    archived(archive / "renamed.gz", gzip.compress(log.read_bytes()))
    log.unlink()
    assert (run_import().spans_sent_before, len(receiver.spans)) == (5, 5)
    assert run_import(force=True).spans == 5


def test_the_ledger_is_per_destination_and_options(archive, receiver, run_import):
    archived(archive / "a.log", many(5))
    new = [
        {},
        {"endpoint": receiver.url + "/other"},
        {"headers": {"X-Scope-OrgID": "b"}},
        {"service_name": "x"},
        {"redact": True},
    ]
    assert [run_import(**options).spans for options in new] == [5] * 5
    assert run_import(headers={"Authorization": "renewed"}).spans == 0


def test_a_wider_filter_sends_only_the_rest(archive, run_import):
    archived(archive / "a.log", many(5))
    assert [run_import(until="2024-03-05T12:00:13").spans, run_import().spans] == [2, 3]


def test_nested_bundles_rotation_and_telling_paths(archive, receiver, run_import):
    pod = "kind-control-plane/pods/kube-system_kube-apiserver-a_0123456789ab/kube-apiserver"
    lines = UPDATE.encode().splitlines(True)
    inner = zipped(
        {
            f"{pod}/0.log": b"".join(lines[2:]),
            f"{pod}/0.log.20240325-165858.gz": gzip.compress(b"".join(lines[:2])),
        }
    )
    archived(
        archive / "bundle",
        tar({"inner.zip": inner, "../escape.log": many(1).encode(), "pod.yaml": b"kind: Pod\n"}),
    )
    result = run_import()
    assert (result.files, result.other_files, result.spans, result.incomplete_blocks) == (
        3,
        1,
        6,
        0,
    )
    assert next(span for span in receiver.spans if span["name"] == "Update secrets")[
        "resource"
    ] == {
        "service.name": "kube-apiserver",
        "service.instance.id": "kube-apiserver-a",
        "host.name": "kind-control-plane",
        "k8s.namespace.name": "kube-system",
        "k8s.pod.name": "kube-apiserver-a",
        "k8s.container.name": "kube-apiserver",
    }
    assert [path.name for path in archive.parent.rglob("*")] == ["archive", "bundle"]


def test_a_log_that_begins_with_megabytes_of_other_text_is_not_passed_over(archive, run_import):
    archived(archive / "late.log", "kernel: booting\n" * 100_000 + UPDATE)
    archived(archive / "never.log", "kernel: booting\n" * 100_000)
    result = run_import()
    assert (result.files, result.other_files, result.spans) == (1, 1, 5)


def test_link_loops_and_pipes_do_no_harm(archive, run_import):
    archived(archive / "sub" / "a.log", many(1))
    (archive / "sub" / "loop").symlink_to(archive)
    (archive / "dangling").symlink_to("nowhere")
    os.mkfifo(archive / "pipe")
    result = run_import()
    assert (result.ok, result.files) == (True, 1)
    assert klog2otel.import_archive(f"{archive}/**/*.log", dry_run=True).spans == 1


def test_bundles_that_expand_without_end_are_stopped(archive, monkeypatch):
    deep = many(1).encode()
    for _ in range(bundles.MAX_NESTING + 1):
        deep = zipped({"again.zip": deep})
    archived(archive / "deep.zip", deep)
    archived(
        archive / "wide.zip", zipped({"in.zip": zipped({str(n): bytes(10**6) for n in range(60)})})
    )
    monkeypatch.setattr("klog2otel.sources.source.EXPANSION_FLOOR", 10**6)
    list(klog2otel.read(archive, report=(report := klog2otel.Report())))
    assert [
        "nested more than" in report.notices[0].message,
        "expands more" in report.notices[1].message,
    ] == [True, True]


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: tar({"a.log": content})])
def test_a_corrupt_file_keeps_what_was_read_is_named_and_stops_no_other(archive, tmp_path, pack):
    packed = pack(many(3000).encode())
    archived(archive / "cut.gz", packed[: len(packed) // 2])
    archived(archive / "good.log", UPDATE)
    first, second = (cli("import", archive, "-o", tmp_path / "out", "--json") for _ in range(2))
    assert [done.returncode for done in (first, second)] == [1, 1] and "cut.gz" in second.err
    assert json.loads(first.out)["spans"] == len(otlp.of_folder(tmp_path / "out")) > 1000
    assert json.loads(second.out)["spans"] == 0


def test_files_equal_what_convert_gives_and_a_removed_folder_is_filled_again(archive):
    archived(archive / "a.log", EXAMPLE.read_bytes())
    expected = otlp.by_id(otlp.of_json_lines(cli("convert", archive).stdout))
    for _ in range(2):
        assert klog2otel.import_archive(archive, output=archive / "out").spans == len(expected)
        assert otlp.by_id(otlp.of_folder(archive / "out")) == expected
        assert klog2otel.import_archive(archive, output=archive / "out").other_files == 0
        shutil.rmtree(archive / "out")


def test_a_dry_run_sends_and_stores_nothing(archive, receiver, run_import, tmp_path):
    archived(archive / "a.log", many(3))
    archived(archive / "copy.log", many(3))
    result = run_import(dry_run=True, state=tmp_path / "ledger")
    assert (result.spans, result.start, result.end) == (
        3,
        "2024-03-05T12:00:10.000Z",
        "2024-03-05T12:00:14.600Z",
    )
    assert not receiver.requests and not (tmp_path / "ledger").exists()
    assert (run_import().spans, run_import(dry_run=True).spans) == (3, 0)


def test_the_ledger_keeps_the_shift(archive, receiver, run_import):
    archived(archive / "a.log", many(2, 5))
    assert run_import(shift_to_now=True).spans == 2
    archived(archive / "b.log", many(7))
    assert run_import(shift_to_now=True).spans == 5
    assert len({span["attributes"]["klog.shift_ns"] for span in receiver.spans}) == 1


def test_a_page_links_to_the_traces_of_a_shifted_import(archive, receiver, run_import):
    archived(archive / "a.log", many(2))
    run_import(shift_to_now=True)
    report = klog2otel.Report()
    klog2otel.render_page(archive, ui=receiver.url, shift_to_now=True, report=report)
    assert not any("will find no trace" in notice.message for notice in report.notices)


def test_max_rate_makes_batches_small(archive, receiver, run_import):
    archived(archive / "a.log", many(60))
    assert run_import(max_rate=40).spans == 60
    assert [len(otlp.of_protobuf(request.body)) for request in receiver.requests] == [20, 20, 20]


def test_verify_against_a_stand_in_for_tempo_that_drops_in_silence(archive, receiver, run_import):
    archived(archive / "kept.log", many(5))
    archived(archive / "lost.log", many(5, 100))
    dropped = "lost.log"

    def query(path):
        stored = {s["id"][0] for s in receiver.spans if s["attributes"]["log.file.name"] != dropped}
        return (
            (200, {}, b'{"batches":[{}]}')
            if path.removeprefix("/api/traces/") in stored
            else (404, {}, b"")
        )

    receiver.query = query
    result = run_import(verify=receiver.url)
    assert (result.verified_traces, result.missing_traces) == (10, 5)
    assert "50.0%" in result.errors[0] and "max_traces_per_user" in result.errors[0]
    dropped = None
    result = run_import(verify=receiver.url)
    assert (result.ok, result.spans, result.verified_traces) == (True, 5, 10)


def test_verify_is_not_fooled_by_a_web_page(archive, receiver, run_import):
    archived(archive / "a.log", many(1))
    receiver.query = lambda path: (200, {}, b"<html>")
    assert "not the query API" in run_import(verify=receiver.url).errors[0]
