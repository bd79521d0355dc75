"""With a spare core a child process searches a quiet log. No result depends on that child."""

import errno
import io
import os
import subprocess
import tempfile
from contextlib import ExitStack

import pytest
from support.envelopes import ENVELOPES, timed_lines
from support.logs import get, line
from test_prefilter import filler

import klog2otel
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.readers import marker_search, prefilter
from klog2otel.readers.marker_search import MarkerSearch, SearchAhead

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX systems search ahead")

QUIET_LOG = "".join(  # about 4 MB
    get(n, ms, ms + 700) + filler(ms + 800, 5000) for n, ms in enumerate(range(0, 12_000, 1000))
)
BUSY_LOG = "".join(get(ms, ms, ms + 700) for ms in range(20_000, 3_000_000, 1000))


def read(log, **options):
    return list(klog2otel.read(io.StringIO(log), **options))


@pytest.fixture
def children(monkeypatch):
    """The processes that were started. A small log gets one too, and waits for it to start."""
    started, start = [], subprocess.Popen

    def noting(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", noting)
    monkeypatch.setattr(prefilter, "_SKIPPED_BEFORE_SEARCH_AHEAD", 1 << 20)
    monkeypatch.setattr(marker_search, "_WAIT_FOR_START_MS", None)
    return started


def test_the_child_does_the_searching_and_ends_with_the_log(children, monkeypatch):
    searched_here, marker_ends = [], MarkerSearch.marker_ends

    def noting(self, data, start):
        searched_here.append(len(data))
        return marker_ends(self, data, start)

    monkeypatch.setattr(MarkerSearch, "marker_ends", noting)
    expected = read(QUIET_LOG * 2)
    assert len(expected) == 12 and not children and sum(searched_here) > len(QUIET_LOG)
    searched_here.clear()
    assert read(QUIET_LOG * 2, jobs=2) == expected
    assert sum(searched_here) < len(QUIET_LOG)
    assert [child.poll() is not None for child in children] == [True]


def test_a_program_with_many_open_files_can_search_ahead(children):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert read(QUIET_LOG, jobs=2) == read(QUIET_LOG) and children


def test_a_busy_log_gets_no_child(children):
    assert len(read(BUSY_LOG * 6, jobs=2)) == 2980 and not children


def test_the_child_ends_when_the_caller_stops_early(children):
    traces = klog2otel.read(io.StringIO(QUIET_LOG + BUSY_LOG), jobs=2)
    next(traces)
    assert children[0].poll() is None
    traces.close()
    assert children[0].poll() is not None


@pytest.mark.parametrize("calls_before_death", [0, 1, 2])
def test_the_log_is_read_whole_if_the_child_dies(children, monkeypatch, calls_before_death):
    calls, advance = [], SearchAhead.advance

    def advance_or_kill(self, *runs):
        if len(calls) == calls_before_death:
            children[0].kill()
        calls.append(runs)
        return advance(self, *runs)

    monkeypatch.setattr(SearchAhead, "advance", advance_or_kill)
    assert read(QUIET_LOG * 2, jobs=2) == read(QUIET_LOG * 2)
    assert len(calls) > calls_before_death and len(children) == 1


@pytest.mark.parametrize("refusing", [(subprocess, "Popen"), (tempfile, "TemporaryFile")])
def test_the_log_is_read_whole_if_no_child_can_start(children, monkeypatch, refusing, tmp_path):
    refused = []

    def refuse(*arguments, **options):
        refused.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    (log := tmp_path / "quiet.log").write_text(QUIET_LOG)
    expected = list(klog2otel.read(log))
    monkeypatch.setattr(*refusing, refuse)
    assert list(klog2otel.read(log, jobs=2)) == expected and len(refused) == 1


def test_warnings_keep_their_order_and_their_lines(children):
    cut_line = '{"ts":1709640030.1,"caller":"a.go:1","msg":"cut he\n'
    too_long = line(30_000, "x" * (MAX_ENTRY_BYTES + (2 << 20)))
    log = QUIET_LOG + cut_line + filler(21_000, 5000) + too_long + filler(31_000, 10)
    one, two = klog2otel.Report(), klog2otel.Report()
    for jobs, report in (1, one), (2, two):
        read(log, jobs=jobs, report=report)
    first, second = (notice for notice in one.notices if notice.level == "warning")
    assert (first.line, second.line) == (QUIET_LOG.count("\n") + 1, log.count("\n") - 10)
    assert "longer than" in second.message
    assert two.notices == one.notices and children


def test_a_short_step_back_in_time_is_noticed_with_any_number_of_jobs(children):
    lines = ENVELOPES["cri"](
        timed_lines(get(1, -700, 0) + filler(0, 5000) + filler(900_000, 65_000))
    ).splitlines(True)
    for place in range(44_000, 59_000, 5000):  # a run holds about 15,000 of these lines
        log = "".join([*lines[:place], *lines[:5000], *lines[place:]])
        one, two = klog2otel.Report(), klog2otel.Report()
        for jobs, report in (1, one), (2, two):
            read(log, jobs=jobs, report=report)
        assert two.notices == one.notices and "back in time" in one.notices[0].message
    assert len(children) == 3
