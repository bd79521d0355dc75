import gzip
import io
import json
import os
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import pytest
from support import otlp
from support.logs import EXAMPLE, ROOT, UPDATE, archived, cli, many, read

import klog2otel
from klog2otel.sources import bundles


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def run(archive, receiver):
    return lambda **options: klog2otel.import_archive(
        archive, **{"endpoint": receiver.url, **options}
    )


def tar(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as bundle:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            bundle.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)
    return out.getvalue()


def test_the_ledger_knows_content_not_names(archive, receiver, run):
    log = archived(archive / "a.log", many(5))
    assert run().spans == 5
    assert (run().spans, run().unchanged_files) == (0, 1)
    archived(archive / "renamed.gz", gzip.compress(log.read_bytes()))
    log.unlink()
    assert (run().spans_sent_before, len(receiver.spans)) == (5, 5)
    assert run(force=True).spans == 5


def test_the_ledger_is_per_destination_and_options(archive, receiver, run):
    archived(archive / "a.log", many(5))
    new = [
        {},
        {"endpoint": receiver.url + "/other"},
        {"headers": {"X-Scope-OrgID": "b"}},
        {"service_name": "x"},
        {"redact": True},
    ]
    assert [run(**options).spans for options in new] == [5] * 5
    assert run(headers={"Authorization": "renewed"}).spans == 0


def test_a_wider_filter_sends_only_the_rest(archive, run):
    archived(archive / "a.log", many(5))
    assert [run(until="2024-03-05T12:00:13").spans, run().spans] == [2, 3]


@pytest.mark.parametrize("cut", [40, 130, 250, 330, len(UPDATE) - 9])
def test_a_growing_files_cut_block_is_withheld_then_sent_whole(archive, receiver, run, cut):
    archive.mkdir()
    (archive / "a.log").write_text(many(2) + UPDATE[:cut])
    assert run().spans == 2
    (archive / "a.log").write_text(many(2) + UPDATE)
    assert run().spans == 5
    assert len(set(otlp.ids(receiver.spans))) == 7
    assert not any("klog.incomplete" in span["attributes"] for span in receiver.spans)


def test_an_old_files_cut_block_is_sent_and_its_whole_copy_later(archive, run):
    archived(archive / "a.log", "".join(UPDATE.splitlines(True)[:2]))
    assert run().spans == 2
    archived(archive / "a.log", UPDATE)
    assert run().spans == 5


def test_a_file_that_grows_through_a_startup_and_a_stall(archive, receiver, run):
    archive.mkdir()
    lines = EXAMPLE.read_text().splitlines(True)
    for count in (300, 1130, len(lines)):
        (archive / "a.log").write_text("".join(lines[:count]))
        assert run(year=2026).ok
    assert set(otlp.ids(receiver.spans)) >= {
        (t.trace_id, s.span_id) for t in read("".join(lines))[0] for s in t.spans
    }
    assert len(receiver.spans) == len(set(otlp.ids(receiver.spans)))


def test_nested_bundles_rotation_and_telling_paths(archive, receiver, run):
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
    result = run()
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
        "host.name": "kind-control-plane",
        "k8s.namespace.name": "kube-system",
        "k8s.pod.name": "kube-apiserver-a",
        "k8s.container.name": "kube-apiserver",
    }
    assert [path.name for path in archive.parent.rglob("*")] == ["archive", "bundle"]


def test_a_log_that_begins_with_megabytes_of_other_text_is_not_passed_over(archive, run):
    archived(archive / "late.log", "kernel: booting\n" * 100_000 + UPDATE)
    archived(archive / "never.log", "kernel: booting\n" * 100_000)
    result = run()
    assert (result.files, result.other_files, result.spans) == (1, 1, 5)


def test_link_loops_and_pipes_do_no_harm(archive, run):
    archived(archive / "sub" / "a.log", many(1))
    (archive / "sub" / "loop").symlink_to(archive)
    (archive / "dangling").symlink_to("nowhere")
    os.mkfifo(archive / "pipe")
    result = run()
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
    monkeypatch.setattr("klog2otel.sources.source._EXPANSION_FLOOR", 10**6)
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


def test_a_dry_run_sends_and_stores_nothing(archive, receiver, run, tmp_path):
    archived(archive / "a.log", many(3))
    archived(archive / "copy.log", many(3))
    result = run(dry_run=True, state=tmp_path / "ledger")
    assert (result.spans, result.start, result.end) == (
        3,
        "2024-03-05T12:00:10.000Z",
        "2024-03-05T12:00:14.600Z",
    )
    assert not receiver.requests and not (tmp_path / "ledger").exists()
    assert (run().spans, run(dry_run=True).spans) == (3, 0)


def test_the_ledger_keeps_the_shift(archive, receiver, run):
    archived(archive / "a.log", many(2, 5))
    assert run(shift_to_now=True).spans == 2
    archived(archive / "b.log", many(7))
    assert run(shift_to_now=True).spans == 5
    assert len({span["attributes"]["klog.shift_ns"] for span in receiver.spans}) == 1


def test_max_rate_makes_batches_small(archive, receiver, run):
    archived(archive / "a.log", many(60))
    assert run(max_rate=40).spans == 60
    assert [len(otlp.of_protobuf(request.body)) for request in receiver.requests] == [20, 20, 20]


def test_verify_against_a_stand_in_for_tempo_that_drops_in_silence(archive, receiver, run):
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
    result = run(verify=receiver.url)
    assert (result.verified_traces, result.missing_traces) == (10, 5)
    assert "50.0%" in result.errors[0] and "max_traces_per_user" in result.errors[0]
    dropped = None
    result = run(verify=receiver.url)
    assert (result.ok, result.spans, result.verified_traces) == (True, 5, 10)


def test_verify_is_not_fooled_by_a_web_page(archive, receiver, run):
    archived(archive / "a.log", many(1))
    receiver.query = lambda path: (200, {}, b"<html>")
    assert "not the query API" in run(verify=receiver.url).errors[0]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("PRAGMA user_version = 99", "newer"),
        ("PRAGMA application_id = 1", "not a klog2otel ledger"),
        (None, "not a database"),
    ],
)
def test_a_ledger_that_cannot_be_used_is_left_alone(archive, run, tmp_path, damage, words):
    archived(archive / "a.log", many(1))
    run(state=(state := tmp_path / "ledger"))
    if damage:
        with closing(sqlite3.connect(state)) as db:
            db.execute(damage)
    else:
        state.write_text("my notes " * 99)
    before = state.read_bytes()
    with pytest.raises(klog2otel.OutputError, match=words):
        run(state=state)
    assert state.read_bytes() == before


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests" / "stored").glob("format-*")), ids=lambda path: path.name
)
def test_what_each_release_stored_still_opens(stored, tmp_path):
    """The ledger was written by importing input.log to this endpoint. A dry run contacts nothing."""
    state = shutil.copy(stored / "ledger.sqlite", tmp_path)
    spans = otlp.of_json_lines((stored / "traces.jsonl").read_bytes())
    result = klog2otel.import_archive(
        archived(tmp_path / "moved.log", (stored / "input.log").read_bytes()),
        endpoint="http://127.0.0.1:44318",
        state=state,
        dry_run=True,
    )
    assert (result.spans, result.spans_sent_before) == (0, len(spans))
    assert otlp.ids(otlp.of_json_lines(cli("convert", stored / "input.log").stdout)) == otlp.ids(
        spans
    )
