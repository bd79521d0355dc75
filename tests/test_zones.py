"""The year and the zone of a plain klog file, from the logs beside it."""

from datetime import timedelta

import pytest
from support.control_plane import event, written
from support.logs import NOON, get, line, ns
from test_boot import elected, etcd
from test_startup import UP

import klog2otel

TOKYO = NOON + timedelta(hours=9)


def started(base):
    return "".join(line(ms, text, base=base) for ms, text in UP)


def in_tokyo(log):
    return log.replace("0305 12:", "0305 21:")


def reading(paths, year=2024):
    report = klog2otel.Report()
    traces = list(klog2otel.read(paths, only="all", year=year, report=report))
    return traces, [str(notice).rpartition("/")[2] for notice in report.notices]


@pytest.mark.parametrize("base", [NOON, TOKYO])
def test_an_audit_log_that_begins_as_the_server_serves_gives_its_zone(tmp_path, base):
    traces, notes = reading(
        written(tmp_path, {"api": started(base), "audit": event("a", 1250, 1251)})
    )
    assert ([trace.root.start_ns for trace in traces], notes) == ([ns(0)], [])


def test_a_log_in_utc_is_not_read_again_to_prove_it(tmp_path, monkeypatch):
    paths = written(
        tmp_path, {"api": get(1, 0, 900, more="audit-id:a,"), "audit": event("a", 0, 900)}
    )
    opened, real_open = [], open
    monkeypatch.setattr(
        "builtins.open", lambda name, *a, **k: opened.append(str(name)) or real_open(name, *a, **k)
    )
    summary = klog2otel.summarize(paths)
    assert not summary.zone_assumed
    assert [name for name in opened if name.startswith(str(tmp_path))] == list(map(str, paths))


def test_a_log_takes_the_zone_of_those_beside_it_if_only_then_they_overlap(tmp_path):
    files = {
        "api": started(TOKYO),
        "audit": event("a", 1250, 1251),
        "scheduler": in_tokyo(elected("kube-scheduler", 4000)),
    }
    traces, notes = reading(written(tmp_path, files))
    (boot,) = [trace for trace in traces if trace.kind == "boot"]
    assert (boot.root.start_ns, boot.root.end_ns) == (ns(0), ns(6000))
    assert notes == ["some logs name no time zone, so UTC+09:00 is assumed, as in the others"]


def test_a_log_that_lies_hours_from_the_others_is_named(tmp_path):
    _, notes = reading(written(tmp_path, {"api": started(TOKYO), "etcd": etcd()}))
    assert "api: it lies hours from the other logs; if it is not in UTC, give --timezone" in notes


@pytest.mark.parametrize("base", [NOON, TOKYO])
def test_the_year_comes_from_a_log_of_the_same_days(tmp_path, base):
    files = {"api": started(base), "audit": event("a", 1250, 1251)}
    traces, notes = reading(written(tmp_path, files), year=None)
    assert ([trace.root.start_ns for trace in traces], notes) == ([ns(0)], [])
