"""When a year or a zone shows late among several logs, only what needs it is read again."""

import re
from collections import Counter

import pytest
from support.control_plane import event
from support.importing import archived_all, tar
from support.logs import NOON, block, get, line, ns
from test_jobs import outcome
from test_time import FILLER, START
from test_zones import TOKYO, started

from klog2otel.common.limits import MAX_BLOCK_GAP
from klog2otel.pipeline import jobs
from klog2otel.pipeline.apart import LogsApart
from klog2otel.pipeline.run import Run
from klog2otel.pipeline.shares import Page

LATE_YEAR = line(0, START) + FILLER + block(1, 2000, 2600, base=NOON) + FILLER * 9
AUDIT = event("a", 1250, 1251) + event("slow", 3000, 9000)
LOGS = {
    "a late year": {"api": LATE_YEAR, "audit": AUDIT},
    "a late year in two logs": {"api": LATE_YEAR, "b": FILLER + get(2, 0, 900), "audit": AUDIT},
    "a late year in the first rotated part": {
        "api.1": LATE_YEAR,
        "api": get(2, 5000, 5900),
        "audit": AUDIT,
    },
    "the year and the zone of the audit log": {"api": started(TOKYO), "audit": AUDIT},
    "the year of a log whose own came late": {"api": LATE_YEAR, "b": started(NOON)},
}


@pytest.fixture
def bytes_read(monkeypatch):
    """By the last part of a log's name, over all the readings in which logs are read apart."""
    counts, answer = Counter(), LogsApart._answer

    def counting(self, files, message):
        reply = answer(self, files, message)
        if isinstance(message, Page) and (name := self._logs[files, message.log].name):
            counts[name.rpartition("/")[2]] += message.bytes_read
        return reply

    monkeypatch.setattr(LogsApart, "_answer", counting)
    return counts


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("packed", ["loose", "in a bundle", "in a cut bundle"])
@pytest.mark.parametrize("case", LOGS)
def test_it_gives_what_whole_readings_give(tmp_path, monkeypatch, bytes_read, case, packed, count):
    files = {name: text.encode() for name, text in LOGS[case].items()}
    if packed != "loose":
        files = {"all.tgz": tar(files)[: -4 if "cut" in packed else None]}
    archived_all(tmp_path, files)
    with monkeypatch.context() as patch:
        patch.setattr("klog2otel.pipeline.run.divided", lambda *_: None)
        patch.setattr("klog2otel.pipeline.logs.Logs._is_given_up", lambda _: False)
        expected = outcome(tmp_path)
    monkeypatch.setattr(jobs, "_QUICKLY_READ_BYTES", 0)
    monkeypatch.delattr(Run, "_read_together")
    assert outcome(tmp_path, jobs=count) == expected
    assert {trace.root.start_ns // 10**11 for trace in expected[0]} == {ns(0) // 10**11}
    assert [notice.level for notice in expected[2].notices].count("error") == ("cut" in packed)
    assert bytes_read["audit"] == len(LOGS[case].get("audit", ""))


def chain_in_tokyo(length):
    """Each log overlaps only the one before it. The first shares a request with the audit log."""
    logs = {"audit": event("a", 0, 900)}
    for link in range(length):
        at, own = link * 600_000, "" if link else "audit-id:a,"
        spans = get(10 + link, at, at + 900, more=own) + get(20 + link, at + 600_000, at + 600_900)
        logs[f"api-{link}"] = spans.replace(" 12:", " 21:").replace("(12:", "(21:")
    return logs


@pytest.mark.parametrize(("length", "other"), [(3, ""), (2, LATE_YEAR)], ids=["zones", "a year"])
def test_a_corrected_log_lends_its_zone_in_turn(tmp_path, length, other):
    archived_all(tmp_path, chain_in_tokyo(length) | {"other": other})
    traces, _, report = outcome(tmp_path)
    assert max(trace.root.start_ns for trace in traces) == ns(length * 600_000)
    assert str(report.notices).count("UTC+09:00 is assumed") == 1


def test_a_zone_that_the_last_reading_could_not_correct_is_still_called_assumed(tmp_path):
    archived_all(tmp_path, chain_in_tokyo(4))
    assert "so UTC is assumed" in str(outcome(tmp_path)[2].notices)


def test_lines_in_a_wrong_year_give_no_year_to_a_log_of_other_days(tmp_path):
    archived_all(tmp_path, {"api": LATE_YEAR, "b": started(NOON.replace(month=8))})
    traces, _, report = outcome(tmp_path)
    assert max(trace.root.start_ns for trace in traces) > ns(365 * 86_400_000)
    assert "the log names no year" in str(report.notices)


@pytest.mark.parametrize("count", [1, 2])
def test_the_first_reading_of_a_log_ends_where_it_shows_another_year(tmp_path, bytes_read, count):
    archived_all(tmp_path, {"a": LATE_YEAR, "b": LATE_YEAR})
    *_, report = outcome(tmp_path, jobs=count)
    assert report.bytes_read == 2 * len(LATE_YEAR)
    assert all(len(LATE_YEAR) < bytes_read[name] < 1.3 * len(LATE_YEAR) for name in "ab")


def test_a_log_that_has_begun_to_stream_is_read_to_its_end(tmp_path):
    undated = re.sub(r" \(05-Mar.*", "", get(1, 1000, 1900))
    ends_the_wait = line(1950, "nothing of interest") * 3 * MAX_BLOCK_GAP
    log = FILLER + undated + ends_the_wait + get(2, 2000, 2900) + FILLER * 3 + get(3, 3000, 3900)
    archived_all(tmp_path, {"a": log})
    traces, _, report = outcome(tmp_path / "a")
    assert ns(3000) in [trace.root.start_ns for trace in traces]
    assert "earlier lines got an assumed year" in str(report.notices)
