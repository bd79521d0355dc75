import os
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing

import pytest
from support import otlp
from support.jaeger import free_port
from support.logs import COMMAND, archived, cli, eventually, many
from support.processes import children_of
from support.receivers import PROTOBUF, HttpReceiver, partial_success

import klog2otel

FILES, BLOCKS = 12, 50
ACCEPT = 200, PROTOBUF, b""


@pytest.fixture
def archive(tmp_path):
    for n in range(FILES):
        archived(tmp_path / "archive" / f"{n}.log", many(BLOCKS, n * BLOCKS))
    return tmp_path / "archive"


def assert_all_arrived(spans, batches_twice=0):
    counts = Counter(Counter(otlp.ids(spans)).values())
    assert (
        counts.total() == FILES * BLOCKS
        and counts.keys() <= {1, 2}
        and counts[2] <= batches_twice * BLOCKS
    )


def hold_fifth_request(receiver):
    """Keeps every request from the fifth on in flight, until the event is set."""
    released = threading.Event()
    receiver.answer = lambda request: (len(receiver.requests) < 5 or released.wait(), ACCEPT)[1]
    return released


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, "import", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )


@pytest.mark.parametrize(("blow", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_same_command_finishes_after_a_kill_or_ctrl_c(archive, receiver, blow, code):
    released, arguments = (
        hold_fifth_request(receiver),
        [archive, "--endpoint", receiver.url, "--jobs", 2],
    )
    with start(*arguments) as process:
        eventually(lambda: len(receiver.requests) >= 6)
        process.send_signal(blow)
        assert b"Traceback" not in process.stderr.read()  # it ends when the workers have gone too
    released.set()
    assert (process.returncode, cli("import", *arguments).returncode) == (code, 0)
    assert_all_arrived(receiver.spans, batches_twice=2)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_a_worker_that_dies_is_replaced(archive, receiver):
    released = hold_fifth_request(receiver)
    with start(archive, "--endpoint", receiver.url, "--jobs", 1) as process:
        eventually(lambda: len(receiver.requests) == 5)
        (worker,) = children_of(process.pid)
        os.kill(worker, signal.SIGKILL)
        released.set()
        assert f"{FILES * BLOCKS} blocks in {FILES} files" in process.stderr.read().decode()
    assert process.returncode == 0
    assert_all_arrived(receiver.spans, batches_twice=1)


def test_a_receiver_that_restarts(archive):
    first = HttpReceiver().__enter__()
    released = threading.Event()
    first.answer = lambda request: (
        ACCEPT if len(first.requests) < 5 else (released.wait(), (503, {}, b""))[1]
    )
    with start(archive, "--endpoint", first.url, "--jobs", 1) as process:
        eventually(lambda: len(first.requests) == 5)
        threading.Timer(0.2, released.set).start()
        first.__exit__()
        threading.Event().wait(1)
        with HttpReceiver(first.port) as second:
            assert process.wait() == 0
    assert_all_arrived(first.spans + second.spans)


def test_a_dead_endpoint_fails_the_run_once(archive):
    done = cli("import", archive, "--endpoint", f"http://127.0.0.1:{free_port()}")
    assert (done.returncode, done.err.count("refused")) == (1, 1)
    assert f"files left for the next run: {FILES}" in done.out


def test_a_batch_with_rejected_spans_is_not_recorded(archive, receiver):
    receiver.script = [(200, PROTOBUF, partial_success(7))]
    first, second = (klog2otel.import_archive(archive, endpoint=receiver.url) for _ in range(2))
    assert (first.spans, first.rejected_spans, first.ok) == (FILES * BLOCKS - 7, 7, False)
    assert (second.spans, second.ok) == (BLOCKS, True)


@pytest.mark.parametrize(("room", "culprit"), [(120_000, "ledger"), (200_000, "jsonl")])
def test_a_full_disk(archive, tmp_path, monkeypatch, room, culprit):
    extra = 1000 * (culprit == "jsonl")
    archived(archive / "large.log", many(extra, 10_000))
    arguments = [
        "import",
        archive,
        "-o",
        tmp_path / "out",
        "--state",
        tmp_path / "ledger",
        "--jobs",
        "1",
    ]

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or Python caches modules cut short

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, preexec_fn=limit_file_size
    )
    assert (
        done.returncode == 1
        and f"{culprit}: cannot" in done.stderr
        and "Traceback" not in done.stderr
    )
    assert cli(*arguments).returncode == 0
    assert len(otlp.of_folder(tmp_path / "out")) == FILES * BLOCKS + extra


def test_two_imports_on_one_ledger(archive, receiver, tmp_path):
    arguments = [archive, "--endpoint", receiver.url, "--state", tmp_path / "ledger"]
    with start(*arguments) as one, start(*arguments) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert_all_arrived(receiver.spans, batches_twice=FILES)
    with closing(sqlite3.connect(tmp_path / "ledger")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert "Imported 0 spans" in cli("import", *arguments).out


def test_a_dask_cluster_that_loses_a_worker(archive, receiver, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    released = hold_fifth_request(receiver)
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        worker = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--no-nanny",
            "--nthreads",
            "1",
        ]
        worker += [
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--local-directory",
            tmp_path,
        ]
        workers = [subprocess.Popen(worker, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            with start(archive, "--endpoint", receiver.url, "--scheduler", address) as process:
                eventually(lambda: len(receiver.requests) >= 6 or process.poll() is not None)
                workers[0].kill()
                released.set()
                assert process.wait() == 0, process.stderr.read()
        finally:
            for each in workers:
                each.kill()
                each.wait()
    assert_all_arrived(receiver.spans, batches_twice=1)
    assert "Imported 0 spans" in cli("import", archive, "--endpoint", receiver.url).out
