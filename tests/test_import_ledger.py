"""Ledgers that are damaged, and those that earlier releases wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import otlp
from support.importing import (
    archived_all,
    converted,
    files_under,
    kinds,
    received_once,
)
from support.logs import ROOT, archived, many

import klog2otel
from klog2otel.batch.identity import destination_digest
from klog2otel.delivery.receiver import receiver_at
from klog2otel.options import settle

STORED = ROOT / "tests" / "stored" / "format-1"
STORED_ENDPOINT = "http://127.0.0.1:44318"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("PRAGMA user_version = 99", "newer"),
        ("PRAGMA application_id = 1", "not a klog2otel ledger"),
        (None, "not a database"),
    ],
)
def test_a_ledger_that_cannot_be_used_is_left_alone(archive, run_import, tmp_path, damage, words):
    archived(archive / "a.log", many(1))
    run_import(state=(state := tmp_path / "ledger"))
    if damage:
        with closing(sqlite3.connect(state)) as db:
            db.execute(damage)
    else:
        state.write_text("my notes " * 99)
    before = state.read_bytes()
    with pytest.raises(klog2otel.OutputError, match=words):
        run_import(state=state)
    assert state.read_bytes() == before


def test_what_each_release_stored_still_opens(tmp_path):
    """The ledger was written by importing input.log. A dry run contacts nothing."""
    state = shutil.copy(STORED / "ledger.sqlite", tmp_path)
    stored = otlp.by_id(otlp.of_json_lines((STORED / "traces.jsonl").read_bytes()))
    log = archived(tmp_path / "moved.log", (STORED / "input.log").read_bytes())
    result = klog2otel.import_archive(log, endpoint=STORED_ENDPOINT, state=state, dry_run=True)
    assert converted(log).keys() >= stored.keys()
    assert result.spans_sent_before == len(stored)
    assert result.spans == len(converted(log)) - len(stored)


@pytest.mark.parametrize("shift_to_now", [False, True])
def test_after_an_upgrade_only_new_spans_are_sent(
    archive, receiver, run_import, tmp_path, shift_to_now
):
    """Release 0.1.0 imported these logs twice, once shifted. sent.json lists the first time."""
    stored = STORED / "control-plane"
    sent = json.loads((stored / "sent.json").read_text())
    archived_all(archive, files_under(stored / "logs"))
    state = shutil.copy(stored / "ledger.sqlite", tmp_path)
    new, old = (
        destination_digest(receiver_at(url, {}), None, settle({"shift_to_now": shift_to_now}))
        for url in (receiver.url, STORED_ENDPOINT)
    )
    with closing(sqlite3.connect(state)) as db, db:
        db.execute("UPDATE destinations SET digest = ? WHERE digest = ?", [new, old])

    result = run_import(state=state, shift_to_now=shift_to_now)
    expected = converted(archive).keys() - {tuple(ids.split()) for ids in sent["spans"]}
    assert (result.spans, result.spans_sent_before) == (len(expected), len(sent["spans"]))
    assert kinds(receiver.spans) >= {"etcd", "api_request", "boot", "incident"}
    if shift_to_now:
        shifts = {span["attributes"].get("klog.shift_ns") for span in receiver.spans}
        assert shifts == {sent["shift_ns"], None}
    else:
        assert received_once(receiver).keys() == expected
        (joined,) = (s for s in receiver.spans if s["parent"] and kinds([s]) == {"etcd"})
        assert f"{joined['id'][0]} {joined['parent']}" in sent["spans"]
    assert run_import(state=state, shift_to_now=shift_to_now).unchanged_files == 3
