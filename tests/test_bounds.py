"""What a stage holds back is bounded in bytes, and what goes to disk comes back the same."""

import errno
import io
import random
from contextlib import closing

import pytest
from support.logs import EXAMPLES, block, get, line, read, skeleton

import klog2otel
from klog2otel.common import limits, scratch
from klog2otel.diagnosis.process import process
from klog2otel.records.incidents import Incident, Stall


def test_results_are_the_same_from_disk(monkeypatch):
    paths = sorted(EXAMPLES.glob("*.log"))
    in_memory = list(klog2otel.read(paths, only="all"))
    writes = []
    write = scratch.Pages.write
    monkeypatch.setattr(scratch.Pages, "write", lambda *a: writes.append(1) or write(*a))
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 20_000)
    monkeypatch.setattr(scratch, "PAGE_BYTES", 5000)
    assert list(klog2otel.read(paths, only="all")) == in_memory and len(writes) > 20


def test_a_summary_needs_no_more_of_a_stall_or_an_incident_than_is_kept(monkeypatch):
    logs = [EXAMPLES.parent / "demo" / "slow-disk", EXAMPLES]
    summaries = [klog2otel.summarize(log, report=klog2otel.Report()) for log in logs]
    assert all(summary.stalls and summary.incidents for summary in summaries)
    for kind in (Stall, Incident):
        monkeypatch.setattr(kind, "outline", lambda whole: whole)
    assert [klog2otel.summarize(log, report=klog2otel.Report()) for log in logs] == summaries


def test_closing_pages_on_a_full_disk_hides_no_earlier_error(monkeypatch):
    class Full(io.BytesIO):
        def close(self):
            super().close()
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(scratch.tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(klog2otel.InputError), closing(scratch.Pages()) as pages:
        pages.write([1])
        raise klog2otel.InputError("the earlier error")


def test_a_sorted_spool_is_stable(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 50)
    monkeypatch.setattr(scratch, "PAGE_BYTES", 7)
    chance = random.Random(1)
    values = [(chance.randrange(100) + n // 10, n) for n in range(1000)]
    spool = scratch.SortedSpool(lambda value: value[0], lambda _: 1)
    for value in values:
        spool.add(value)
    assert list(spool.drain()) == sorted(values)


def test_a_sorted_spool_holds_few_pages_however_many_logs_cover_the_same_time(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 49)
    monkeypatch.setattr(scratch, "PAGE_BYTES", 5)
    monkeypatch.setattr(scratch, "MAX_OPEN_RUNS", 4)
    values = [(second, server) for server in range(100) for second in range(50)]
    spool = scratch.SortedSpool(lambda value: value[0], lambda _: 1)
    for value in values:
        spool.add(value)
    in_order, pages_read = spool.drain(), []
    read_page = scratch.Pages.read
    monkeypatch.setattr(scratch.Pages, "read", lambda *a: pages_read.append(1) or read_page(*a))
    for count, expected in enumerate(sorted(values), 1):
        assert next(in_order) == expected
        assert 0 <= 5 * len(pages_read) - count <= 4 * 5
    assert next(in_order, None) is None


@pytest.mark.parametrize("pids", [1, 20])
def test_large_blocks_within_one_second_are_not_all_held(monkeypatch, pids):
    monkeypatch.setattr(process, "MAX_WINDOW_BYTES", 1 << 20)
    monkeypatch.setattr(process, "WEIGH_EVERY_BYTES", 1 << 17)
    log = "".join(
        block(n, 0, 900, "List", "a:" + "x" * 50_000, pid=n % pids + 1) for n in range(200)
    )
    report = klog2otel.Report()
    traces = klog2otel.read(io.StringIO(log), report=report)
    next(traces)
    assert report.blocks < 200 / 4  # only so many have left the diagnosis
    assert len(list(traces)) == 199


def test_an_oversized_entry_warns_once_and_costs_no_other():
    huge = line(0, "x" * (3 * limits.MAX_ENTRY_BYTES))
    traces, report = read(get(1, 0, 700) + huge + get(2, 5000, 5700))
    assert [(n.line, n.level) for n in report.notices if n.line] == [(4, "warning")]
    assert skeleton(traces) == skeleton(read(get(1, 0, 700) + get(2, 5000, 5700))[0])
    assert traces[1].root.attributes["klog.line"] == 5
