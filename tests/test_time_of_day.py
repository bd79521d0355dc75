"""`--since` and `--until` with a time of day."""

from datetime import datetime, timedelta

import pytest
from support.logs import NOON, archived, block, cli, line, of_kind, read
from support.summaries import summary_of

import klog2otel


def minutes(*offsets, base=NOON):
    """A block at each of these minutes, which is its number too."""
    return "".join(block(n, 0, 600, base=base + timedelta(minutes=n)) for n in offsets)


def kept(log, **options):
    return [trace.root.attributes["klog.trace.number"] for trace in of_kind(log, **options)]


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"since": "12:05"}, [5, 9]),
        ({"since": "12:00:11", "until": "12:05:10.5"}, [5]),
        ({"since": "9:00"}, [0, 5, 9]),
        ({"since": "23:00"}, []),
        ({"since": "14:05+02:00"}, [5, 9]),
        ({"since": "12:05", "until": "2024-03-05T12:06"}, [5]),
        ({"since": "12:05", "timezone": "Asia/Kolkata"}, [5, 9]),
    ],
)
def test_a_log_of_one_day_gives_the_date(options, numbers):
    assert kept(minutes(0, 5, 9), **options) == numbers


def test_a_log_across_midnight_leaves_no_doubt():
    log = minutes(0, 20, 40, base=datetime(2024, 3, 5, 23, 45))
    assert kept(log, since="23:50", until="00:10") == [20]
    assert kept(log, since="23:00", until="01:00") == [0, 20, 40]


def test_it_is_read_in_the_zone_that_the_summary_shows():
    log = "".join(
        f"2024-03-05T12:0{n}:10.6+05:30 stderr F {text}\n"
        for n in (0, 5)
        for text in minutes(n).splitlines()
    )
    summary = summary_of(log, since="12:04")
    assert (summary.blocks, summary.filters) == (1, ["--since 2024-03-05T12:04:00+05:30"])


@pytest.mark.parametrize(
    ("log", "options", "why"),
    [
        (
            minutes(0, 3000),
            {"since": "13:00"},
            "2024-03-05 12:00:10 to 2024-03-07 14:00:10, and several days fit",
        ),
        (
            minutes(0, 240, base=datetime(2024, 10, 27, 0, 30)),
            {"since": "02:30", "timezone": "Europe/Berlin"},
            "the clocks were set back",
        ),
        ("Error: unknown flag: --port\n", {"until": "13:00"}, "no line of the logs has a time"),
        (minutes(0, 9), {"since": "12:08", "until": "12:02"}, "is later than --until"),
        (minutes(0), {"since": "25:00"}, "a time of day such as"),
        (line(0, "hello"), {"since": "12:00", "follow": True}, "needs a date"),
    ],
)
def test_a_doubt_is_an_error_that_says_why(log, options, why):
    with pytest.raises(klog2otel.OptionError, match=why):
        kept(log, **options)


def test_it_works_on_stdin_and_import_refuses_it(tmp_path):
    done = cli("convert", "--since", "12:05", "-", stdin=minutes(0, 5, 9).encode())
    assert done.returncode == 0 and "2 spans written" in done.err and "3 blocks" in done.err
    done = cli("import", "--dry-run", "--since", "12:05", archived(tmp_path / "a.log", minutes(0)))
    assert done.returncode == 2 and "--since needs a date" in done.err


@pytest.mark.parametrize(
    ("since", "notes"), [("2024-03-05 06:34", 1), ("2024-03-05T06:34Z", 0), ("12:04", 0)]
)
def test_a_date_with_no_zone_gets_a_note_if_the_logs_are_not_in_utc(since, notes):
    stamp = "2024-03-05T12:0{}:10.6+05:30 stderr F "
    log = "".join(f"{stamp.format(n)}{text}\n" for n in (0, 5) for text in minutes(n).splitlines())
    [trace], report = read(log, since=since)
    assert trace.root.attributes["klog.trace.number"] == 5
    assert sum("append +05:30" in notice.message for notice in report.notices) == notes
