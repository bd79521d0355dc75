"""Files that are still being written."""

import os
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from support import otlp
from support.control_plane import arrival, etcd_line, etcd_trace, event, written
from support.importing import archived_all, converted, kinds, received_once
from support.logs import EXAMPLE, UPDATE, archived, block, get, line, many, read
from test_boot import etcd
from test_startup import boot

import klog2otel

LATER = 20 * 60_000
TILL = "/api/v1/namespaces/shop/pods/till"
DEATH = line(900, "Error creating leases: context deadline exceeded", "F")
READ = get(1, 0, 900, more="audit-id:a,")


def tick(ms):
    return line(ms, "still here")


def quick(ms):
    return event(f"quick-{ms}", ms, ms + 1, TILL)


@pytest.mark.parametrize("cut", [40, 130, 250, 330, len(UPDATE) - 9])
def test_a_growing_files_cut_block_is_withheld_then_sent_whole(archive, receiver, run_import, cut):
    archive.mkdir()
    (archive / "a.log").write_text(many(2) + UPDATE[:cut])
    assert run_import().spans == 2
    (archive / "a.log").write_text(many(2) + UPDATE)
    assert run_import().spans == 5
    assert len(set(otlp.ids(receiver.spans))) == 7
    assert not any("klog.incomplete" in span["attributes"] for span in receiver.spans)


def test_an_old_files_cut_block_is_sent_and_its_whole_copy_later(archive, run_import):
    archived(archive / "a.log", "".join(UPDATE.splitlines(True)[:2]))
    assert run_import().spans == 2
    archived(archive / "a.log", UPDATE)
    assert run_import().spans == 5


def test_a_file_that_grows_through_a_startup_and_a_stall(archive, receiver, run_import):
    archive.mkdir()
    lines = EXAMPLE.read_text().splitlines(True)
    for count in (300, 1130, len(lines)):
        (archive / "a.log").write_text("".join(lines[:count]))
        assert run_import(year=2026).ok
    assert set(otlp.ids(receiver.spans)) >= {
        (t.trace_id, s.span_id) for t in read("".join(lines))[0] for s in t.spans
    }
    assert len(receiver.spans) == len(set(otlp.ids(receiver.spans)))


# For each case: the files at first, what is then added, and the kinds that may go at first.
GROWING = {
    "a request whose block is not logged yet": (
        {"api.log": many(1), "audit.log": event("a", 0, 900)},
        {"api.log": READ},
        {"trace"},
    ),
    "a block whose audit event is not logged yet": (
        {"api.log": READ, "audit.log": quick(100)},
        {"audit.log": event("a", 0, 900, code=504)},
        set(),
    ),
    "a request that is not answered yet": (
        {"audit.log": arrival("a", 0) + quick(2000)},
        {"audit.log": event("a", 0, 3000)},
        set(),
    ),
    "etcd's work for a request that is not logged yet": (
        {"api.log": many(1), "etcd.log": etcd_trace(1, 2, 898)},
        {"api.log": READ},
        {"trace"},
    ),
    "etcd's work that a later request fits as well": (
        {"api.log": get(1, 0, 900), "etcd.log": etcd_trace(1, 2, 898)},
        {"api.log": get(2, 1, 901)},
        set(),
    ),
    "a boot that another component joins": (
        {"api.log": boot(offset=200), "etcd.log": etcd()},
        {"api.log": boot(offset=20_000), "etcd.log": etcd(20_000).replace("cp-1", "cp-2")},
        {"startup", "phase", "wait", "task"},
    ),
    "a start that dies in a half-written line": (
        {"api.log": boot(200) + DEATH[:-20]},
        {"api.log": DEATH[-20:]},
        set(),
    ),
    "a stall whose evidence etcd has yet to log": (
        {"api.log": get(1, 0, 8000) + get(2, 100, 8001, TILL), "etcd.log": etcd_line(0, "hello")},
        {"etcd.log": etcd_line(7990, "slow fdatasync", "wal/wal.go:1", "warn", took="7.9s")},
        {"trace", "step"},
    ),
    "a stall of clients that gave up": (
        {"api.log": get(1, 1000, 4000, answered=False) + get(2, 1100, 4100, TILL, answered=False)},
        {"api.log": get(3, 0, 8000) + get(4, 500, 8010, TILL)},
        {"trace"},
    ),
    "a stall and an incident that end in a cut block": (
        {"api.log": get(1, 500, 8000) + get(2, 600, 8001, TILL) + get(3, 0, 8002)[:-30]},
        {"api.log": get(3, 0, 8002)[-30:]},
        {"trace", "step"},
    ),
}


@pytest.mark.parametrize("case", GROWING)
def test_what_may_change_is_withheld_and_then_sent_once(archive, receiver, run_import, case):
    first, added, final_at_first = GROWING[case]
    written(archive, first)
    assert run_import(year=2024).withheld_traces
    assert kinds(receiver.spans) == final_at_first
    archived_all(archive, {name: text + added.get(name, "") for name, text in first.items()})
    assert run_import(year=2024).withheld_traces == 0
    assert received_once(receiver) == converted(archive, year=2024)


def blocks_that_wait(base):
    wait = [f'---"About to write a response" 8000ms ({base + timedelta(seconds=8):%H:%M:%S}.000)']
    return "".join(
        block(n, 0, 8000, "Get", f"url:{TILL}{n},user-agent:app{n},verb:GET", wait, base)
        for n in range(4)
    )


def test_a_live_logs_stall_and_incident_go_once_the_log_is_well_past_them(
    archive, receiver, run_import
):
    base = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    log = blocks_that_wait(base)
    sent = []
    for ms in (9000, 80_000, LATER):
        log += line(ms, "still here", base=base)
        written(archive, {"api.log": log})
        run_import()
        sent.append(kinds(receiver.spans) & {"stall", "incident"})
    assert sent == [set(), {"stall"}, {"stall", "incident"}]
    assert received_once(receiver) == converted(archive)


def test_an_old_files_unfinished_startup_is_completed_by_a_whole_copy(
    archive, receiver, run_import
):
    for log in (boot(1210), boot()):
        archived(archive / "a.log", log)
        run_import(year=2024)
    assert otlp.by_id(receiver.spans).items() >= converted(archive, year=2024).items()


STALL = get(1, 500, 8000) + get(2, 600, 8001, TILL)
# The rest of that stall: requests that began after its first one, or before it.
LATER_REQUESTS = get(3, 700, 9000) + get(4, 800, 9001, TILL)
EARLIER_REQUESTS = get(3, 0, 9000) + get(4, 100, 9001, TILL)


def stalls(spans):
    return [span for span in spans if span["name"] == "storage stall"]


def copied(path, text, modified=None):
    """As it is half a minute after it was copied."""
    archived(path, text)
    os.utime(path, (modified or time.time() - 30,) * 2)


def test_an_old_log_that_was_just_copied_gives_its_last_stall_in_one_run(
    archive, receiver, run_import
):
    written(archive, {"api.log": STALL})
    run_import()
    assert len(stalls(receiver.spans)) == 1


def test_a_copy_in_progress_keeps_its_last_stall_until_it_is_whole(archive, receiver, run_import):
    written(archive, {"api.log": STALL})
    done = threading.Event()

    def copy_slowly():
        while not done.wait(0.5):
            with (archive / "api.log").open("a") as file:
                file.write(tick(8002))

    (copier := threading.Thread(target=copy_slowly)).start()
    try:
        run_import()
    finally:
        done.set()
        copier.join()
    assert kinds(receiver.spans) == {"trace", "step"}
    archived(archive / "api.log", STALL + EARLIER_REQUESTS)
    run_import()
    assert received_once(receiver) == converted(archive)


@pytest.mark.parametrize(("minutes_behind", "sent"), [(300, 0), (210, 0), (307, 1)])
def test_a_live_log_in_an_unknown_zone_is_no_finished_copy(
    archive, receiver, run_import, minutes_behind, sent
):
    modified = int(time.time()) - 30
    base = datetime.fromtimestamp(modified - 60 * minutes_behind - 20, UTC).replace(tzinfo=None)
    copied(archive / "api.log", blocks_that_wait(base) + line(20_000, "hello", base=base), modified)
    run_import()
    assert len(stalls(receiver.spans)) == sent


def test_a_file_that_changed_after_it_was_listed_counts_as_growing(archive, receiver, run_import):
    archived(archive / "first.log", many(50, 100))
    archived(archive / "second.log", "".join(UPDATE.splitlines(True)[:2]))
    run_import(jobs=1, join="none", on_progress=lambda _: os.utime(archive / "second.log"))
    assert len(receiver.spans) == 50


@pytest.mark.parametrize(("rest", "traces"), [(LATER_REQUESTS, 1), (EARLIER_REQUESTS, 2)])
def test_a_stall_that_grew_after_all_is_sent_whole_and_named(
    archive, receiver, run_import, rest, traces
):
    def warnings():
        run_import(report=(report := klog2otel.Report()))
        return [notice for notice in report.notices if notice.level == "warning"]

    copied(archive / "api.log.part", STALL)
    assert warnings() == []
    (archive / "api.log.part").unlink()
    archived(archive / "api.log", STALL + rest)
    (warning,) = warnings()
    cut, whole = stalls(receiver.spans)
    assert [whole] == stalls(converted(archive).values())
    assert len({cut["id"], whole["id"]}) == traces
    assert warning.file == str(archive / "api.log")
    assert cut["id"][0] in warning.message and whole["id"][0] in warning.message

    for log in (STALL + rest + tick(LATER), STALL):
        archived(archive / "api.log", log)
        assert (warnings(), len(stalls(receiver.spans))) == ([], 2)
