"""The year and the zone of a plain klog file, from the logs beside it."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.control_plane import event, written
from support.importing import archived_all, tar
from support.logs import NOON, block, get, line, ns
from test_boot import elected, etcd
from test_startup import UP
from test_time import START

import klog2otel

FILLER = line(0, "nothing" + "." * 1000) * 8000  # more than is looked at before a log is read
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


@pytest.fixture
def openings(monkeypatch):
    """How often a file of each name is opened."""
    counts, real_open = Counter(), open

    def counting(name, *arguments, **options):
        counts[str(name).rpartition("/")[2]] += 1
        return real_open(name, *arguments, **options)

    monkeypatch.setattr("builtins.open", counting)
    return counts


def test_a_log_in_utc_is_not_read_again_to_prove_it(tmp_path, openings):
    files = {"api": get(1, 0, 900, more="audit-id:a,"), "audit": event("a", 0, 900)}
    assert not klog2otel.summarize(written(tmp_path, files)).zone_assumed
    assert (openings["api"], openings["audit"]) == (1, 1)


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


LATE_YEAR = FILLER + line(0, START) + block(1, 2000, 2600, base=NOON)
AUDIT = event("a", 1250, 1251) + event("slow", 3000, 9000)
WRONG_AT_FIRST = {
    "a late year": {"api": LATE_YEAR},
    "a late year in two logs": {"api": LATE_YEAR, "b": FILLER + get(2, 0, 900)},
    "a late year in the first rotated part": {"api.1": LATE_YEAR, "api": get(2, 5000, 5900)},
    "the year and the zone of the audit log": {"api": started(TOKYO)},
    "a late year, and the zone of the audit log": {
        "api": in_tokyo(FILLER + line(0, START))
        + block(1, 3000, 9000, fields="audit-id:slow", base=TOKYO)
    },
    "the year of a log whose own came late": {"api": LATE_YEAR, "b": started(NOON)},
}


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("case", WRONG_AT_FIRST)
def test_a_log_with_wrong_times_is_read_once_more(tmp_path, openings, case, is_packed):
    files = {
        name: text.encode() for name, text in (WRONG_AT_FIRST[case] | {"audit": AUDIT}).items()
    }
    archived_all(tmp_path, {"all.tgz": tar(files)} if is_packed else files)
    traces, _ = reading(tmp_path, year=None)
    assert {trace.root.start_ns // 10**11 for trace in traces} == {ns(0) // 10**11}
    assert max(openings[name] for name in ("all.tgz", *files)) == 2 and openings["audit"] <= 1


def chain_in_tokyo(length):
    """Each log overlaps only the one before it. The first shares a request with the audit log."""
    logs = {"audit": event("a", 0, 900)}
    for link in range(length):
        at, own = link * 600_000, "" if link else "audit-id:a,"
        spans = get(10 + link, at, at + 900, more=own) + get(20 + link, at + 600_000, at + 600_900)
        logs[f"api-{link}"] = spans.replace(" 12:", " 21:").replace("(12:", "(21:")
    return logs


def test_a_log_that_has_borrowed_a_zone_lends_it_on(tmp_path):
    traces, notes = reading(written(tmp_path, chain_in_tokyo(5)))
    assert max(trace.root.start_ns for trace in traces) == ns(5 * 600_000)
    assert notes == ["some logs name no time zone, so UTC+09:00 is assumed, as in the others"]


def test_lines_in_a_wrong_year_give_no_year_to_a_log_of_other_days(tmp_path):
    paths = written(tmp_path, {"api": LATE_YEAR, "b": started(NOON.replace(month=8))})
    traces, notes = reading(paths, year=None)
    assert max(trace.root.start_ns for trace in traces) > ns(365 * 86_400_000)
    assert "the log names no year" in str(notes)


def local(moment, place):
    return moment.astimezone(ZoneInfo(place)).replace(tzinfo=None)


def block_starts(paths, **options):
    return sorted(t.root.start_ns // 10**9 for t in klog2otel.read(paths, only="blocks", **options))


CHANGES = [
    ("Europe/Berlin", datetime(2024, 3, 31, 1, tzinfo=UTC)),
    ("Europe/London", datetime(2024, 10, 27, 1, tzinfo=UTC)),
    ("America/New_York", datetime(2024, 11, 3, 6, tzinfo=UTC)),
]


@pytest.mark.parametrize(("place", "change"), CHANGES)
@pytest.mark.parametrize("shown_by", ["the audit log", "its own lines", "a log beside it"])
def test_a_zone_changes_with_daylight_saving(tmp_path, place, change, shown_by):
    """Only the first and the last hour show an offset."""
    moments = [change + timedelta(seconds=1200 * n + 7) for n in range(-15, 15)]
    files = {"api": "", "other": ""}
    for n, moment in enumerate(moments, 1):
        base = local(moment, place)
        files["api"] += block(n, 0, 900, fields=f"audit-id:id-{n}", base=base)
        stamp = f"{moment:%Y-%m-%dT%H:%M:%S}.000000000Z"
        if 3 < n < 28:
            continue
        if shown_by == "the audit log":
            ms = (moment.replace(tzinfo=None) - NOON) // timedelta(milliseconds=1)
            files["other"] += event(f"id-{n}", ms, ms + 900)
        elif shown_by == "its own lines":
            zap = {"level": "warn", "ts": stamp, "caller": "a/b.go:1", "msg": "x"}
            files["api"] += line(0, "before", base=base) + json.dumps(zap) + "\n"
        else:
            files["other"] += f"{stamp} stderr F " + line(0, "x", "E", base=base)
    paths = written(tmp_path, {name: text for name, text in files.items() if text})
    assert block_starts(paths) == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(("place", "change"), CHANGES)
@pytest.mark.parametrize(
    ("zoned", "audited"), [((), True), ((1,), True), ((80,), True), ((1, 80), False)]
)
def test_a_change_of_daylight_saving_near_the_end_of_a_log(tmp_path, place, change, zoned, audited):
    """The lines that name an offset are on one side of it, or have no klog line near them."""
    moments = [change + timedelta(seconds=20 * n + 7) for n in range(-70, 10)]
    files = {"api": "", "audit": ""}
    for n, moment in enumerate(moments, 1):
        files["api"] += block(n, 0, 900, fields=f"audit-id:id-{n}", base=local(moment, place))
        ms = (moment.replace(tzinfo=None) - NOON) // timedelta(milliseconds=1)
        files["audit"] += event(f"id-{n}", ms, ms + 900) * audited
        if n in zoned:
            at = moment + timedelta(seconds=1 if n == zoned[0] else 10)
            stamp = at.astimezone(ZoneInfo(place)).isoformat()
            files["api"] += json.dumps({"level": "warn", "ts": stamp, "msg": "x"}) + "\n"
    paths = written(tmp_path, {name: text for name, text in files.items() if text})
    assert block_starts(paths) == [moment.timestamp() for moment in moments]


def test_a_zone_that_only_a_late_line_in_utc_shows(tmp_path):
    zap = '{"level":"warn","ts":"2024-03-05T12:00:11.000Z","caller":"a/b.go:1","msg":"x"}\n'
    log = block(1, 0, 900, base=TOKYO) + in_tokyo(FILLER) + zap
    assert block_starts(written(tmp_path, {"api": log})) == [ns(0) // 10**9]


def day_long(prefix=lambda _: "", base=TOKYO, hours=(0, 30)):
    return "".join(
        prefix(NOON + timedelta(hours=h)) + line(0, "x", "E", base=base + timedelta(hours=h))
        for h in hours
    )


def cri(moment):
    return f"{moment.isoformat()}.000000000Z stderr F "


def journal(moment):
    return f"{moment.isoformat()}+00:00 node-1 kubelet[1]: "


@pytest.mark.parametrize(
    ("lender", "base"),
    [
        (day_long(cri, hours=(-5, 40)), TOKYO),
        (day_long(journal), TOKYO),
        (day_long(journal, hours=(-5, 40)), NOON),
        (day_long(cri), NOON),
    ],
    ids=["another pod", "ends as the journal does", "not the machine's zone", "ends so in UTC"],
)
def test_a_log_that_overlaps_the_others_in_any_zone(tmp_path, lender, base):
    log = block(1, 0, 900, base=base) + day_long(base=base)
    assert block_starts(written(tmp_path, {"api": log, "other": lender})) == [ns(0) // 10**9]


@pytest.mark.parametrize("stamp", [cri, journal])
def test_a_runtimes_stamps_outrank_the_flag(tmp_path, stamp):
    log = "".join(
        stamp(NOON + timedelta(seconds=1)) + text
        for text in block(1, 0, 900, base=TOKYO).splitlines(True)
    )
    report, paths = klog2otel.Report(), written(tmp_path, {"api": log})
    assert block_starts(paths, timezone="UTC", report=report) == [ns(0) // 10**9]
    assert "--timezone only sets the zone that is shown" in str(report.notices)
    assert klog2otel.summarize(paths, timezone="UTC").zone == "UTC"


def test_the_flag_outranks_a_store_that_took_klogs_clock_for_utc(tmp_path):
    rows = [{"@timestamp": "2024-03-05T21:00:10.900Z", "message": block(1, 0, 900, base=TOKYO)}]
    paths = written(tmp_path, {"api": json.dumps(rows)})
    assert block_starts(paths, timezone="Asia/Tokyo") == [ns(0) // 10**9]


@pytest.mark.parametrize("order", [1, -1])
def test_a_journal_takes_its_year_from_any_line(tmp_path, order):
    lines = [
        'Mar 04 10:20:07 n k3s[5]: time="2019-03-04T10:20:07Z" level=error msg="it failed"\n',
        "Mar 04 10:20:07 n systemd[1]: k3s.service: Main process exited, code=exited, status=1/FAILURE\n",
    ]
    summary = klog2otel.summarize(written(tmp_path, {"journal": "".join(lines[::order])}))
    assert summary.start[:10] == summary.end[:10] == "2019-03-04"


@pytest.mark.parametrize("quiet", ["", FILLER], ids=["early", "late"])
def test_a_blocks_date_outranks_the_given_year(tmp_path, quiet):
    dated = "2024-03-05 12:00:00.000000 I | etcdserver: a line that has its year\n"
    paths = written(tmp_path, {"api": dated + quiet + line(0, START) + block(1, 2000, 2600)})
    assert min(trace.root.start_ns for trace in reading(paths, year=2019)[0]) == ns(0)
