"""Spans and pages that helper processes make are those that one process makes."""

import io
import os
import signal
import sys
import threading
from datetime import timedelta, tzinfo
from functools import partial
from importlib import import_module
from importlib.resources import files
from zoneinfo import ZoneInfo

import pytest
from support.importing import archived_all, files_under
from support.logs import ROOT, block, many
from support.processes import children_of

import klog2otel
from klog2otel.common import offloading
from klog2otel.common.offloading import offloaded
from klog2otel.record_encoder import RecordEncoder
from klog2otel.records.kinds import LOT_BYTES, in_lots
from klog2otel.viewer import contents, entries, page

INPUTS = {
    "a control plane": files_under(ROOT / "demo" / "slow-disk"),
    "a startup": {"api.log": (ROOT / "examples" / "apiserver.log").read_bytes()},
    "many lots, in files of one name": {"a/0.log": many(2000), "b/0.log": many(2000, 2000)},
}
OPTIONS = [{}, {"redact": True}, {"service_name": "api", "only": "stalls,incidents,blocks"}]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="finds the helpers through /proc")


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(offloading, "_LOTS_BEFORE_HELPERS", 0)


@pytest.fixture
def only_in_helpers(monkeypatch, at_once):
    def forbid():
        monkeypatch.setattr(offloading, "_LOTS_PER_HELPER", 1000)
        monkeypatch.setattr(RecordEncoder, "encode_all", None)
        monkeypatch.delattr(entries.EntryMaker, "__call__")

    return forbid


def outputs(folder, **options):
    written = {"json": io.BytesIO(), "proto": io.BytesIO()}
    counts = [klog2otel.convert(folder, file, name, **options) for name, file in written.items()]
    html = klog2otel.render_page(folder, ui="http://127.0.0.1:16686", **options)
    return counts, [file.getvalue() for file in written.values()], html


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("case", INPUTS)
def test_the_same_bytes(tmp_path, only_in_helpers, case, options):
    archived_all(tmp_path, INPUTS[case])
    expected = outputs(tmp_path, **options)
    only_in_helpers()
    assert all(expected[0]) and outputs(tmp_path, jobs=2, **options) == expected


@pytest.mark.parametrize("with_etcd", [False, True])
def test_a_full_page_keeps_the_same_items(tmp_path, monkeypatch, only_in_helpers, with_etcd):
    log = "".join(block(n, n * 5000, n * 5000 + 501 + n * 7919 % 3000) for n in range(4000))
    archived_all(tmp_path, INPUTS["a control plane"] if with_etcd else {"a.log": log})
    monkeypatch.setattr(contents, "MAX_OPERATIONS", 5)
    monkeypatch.setattr(page, "in_lots", partial(in_lots, size=1 if with_etcd else LOT_BYTES))
    rendered, items_of = [], entries.items_of
    monkeypatch.setattr(entries, "items_of", lambda *a: rendered.append(1) or items_of(*a))
    with monkeypatch.context() as patch:
        patch.setattr(contents.Contents, "drop_those_without_room", lambda self, records: records)
        expected, count = klog2otel.render_page(tmp_path), len(rendered)
    assert "others are left out" in expected
    assert klog2otel.render_page(tmp_path) == expected and len(rendered) < 2 * count
    only_in_helpers()
    assert klog2otel.render_page(tmp_path, jobs=2) == expected


class Ahead(tzinfo):
    """It can be pickled, but not loaded again."""

    def __init__(self, hours):
        self.hours = hours

    def utcoffset(self, _):
        return timedelta(hours=self.hours)

    def dst(self, _):
        return timedelta()

    def __str__(self):
        return "ahead"


def tokyo_from_a_file():
    with (files("tzdata") / "zoneinfo" / "Asia" / "Tokyo").open("rb") as file:
        return ZoneInfo.from_file(file)


@pytest.mark.parametrize("logs", ["a", "ab"])
@pytest.mark.parametrize("zone", [tokyo_from_a_file(), Ahead(9)])
def test_a_zone_that_cannot_be_pickled(tmp_path, monkeypatch, capfd, only_in_helpers, logs, zone):
    archived_all(tmp_path, {f"{name}.log": many(3, ord(name)) for name in logs})
    expected = outputs(tmp_path, timezone=zone)
    monkeypatch.setattr("klog2otel.pipeline.jobs._QUICKLY_READ_BYTES", 0)
    only_in_helpers()
    assert outputs(tmp_path, timezone=zone, jobs=2) == expected
    assert "Traceback" not in capfd.readouterr().err


def test_helpers_import_from_the_current_folder_if_their_parent_does(
    tmp_path, monkeypatch, at_once
):
    (tmp_path / "only_here.py").write_text("import os\ndef prepare(): return lambda _: os.getpid()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    assert list(offloaded(import_module("only_here").prepare, [0], 2)) != [os.getpid()]


def with_pid(lot):
    return lot, os.getpid()


def dies_at(fatal, parent, lot):
    if lot == fatal and os.getpid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)
    return with_pid(lot)


def prepared(function, *arguments):
    return partial(partial, function, *arguments)


@pytest.mark.parametrize(("count", "jobs"), [(offloading._LOTS_BEFORE_HELPERS, 2), (500, 1)])
def test_a_small_job_or_one_job_starts_no_process(count, jobs):
    results = list(offloaded(prepared(with_pid), range(count), jobs))
    assert results == [(lot, os.getpid()) for lot in range(count)]


@pytest.mark.parametrize("jobs", [2, 3])
def test_results_keep_their_order_whoever_makes_them(at_once, jobs):
    lots, pids = zip(*offloaded(prepared(with_pid), range(500), jobs), strict=True)
    assert list(lots) == list(range(500))
    assert len(set(pids)) == jobs and os.getpid() in pids


def test_lots_and_results_may_be_larger_than_a_pipe(at_once):
    lots = [bytes([n]) * (3 << 20) for n in range(8)]
    assert [lot for lot, _ in offloaded(prepared(with_pid), lots, 2)] == lots


def test_only_a_few_lots_are_taken_ahead(at_once):
    lots = iter(range(10_000))
    results = offloaded(prepared(with_pid), lots, 2)
    assert next(results)[0] == 0 and next(lots) <= offloading._MOST_WAITING + 1
    results.close()


@pytest.mark.parametrize("jobs", [2, 3])
def test_when_a_helper_dies_nothing_is_lost(at_once, jobs):
    results = list(offloaded(prepared(dies_at, 2, os.getpid()), range(200), jobs))
    assert [lot for lot, _ in results] == list(range(200))
    assert results[0][1] != os.getpid() == results[2][1] == results[-1][1]


def test_when_no_process_can_start_this_one_does_the_work(tmp_path, monkeypatch, at_once):
    archived_all(tmp_path, INPUTS["a control plane"])
    expected = outputs(tmp_path)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert outputs(tmp_path, jobs=2) == expected


@on_linux
def test_stopping_early_leaves_no_process_or_thread(at_once):
    before = set(children_of(os.getpid())), set(threading.enumerate())
    results = offloaded(prepared(with_pid), range(10_000), 2)
    _, helper = next(results)
    assert helper in children_of(os.getpid())
    results.close()
    assert set(children_of(os.getpid())) <= before[0] and set(threading.enumerate()) <= before[1]
