import signal
import subprocess

import pytest
from support.logs import COMMAND, eventually, many


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGHUP, -1)]
)
def test_a_signal_leaves_the_old_output_and_no_partial_file(tmp_path, number, code):
    (output := tmp_path / "traces.jsonl").write_text("old")
    with subprocess.Popen(
        [*COMMAND, "convert", "-", "-o", output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the test run may ignore it
    ) as process:
        while not list(tmp_path.glob(".*.partial")):
            process.stdin.write(many(1000).encode())
        process.send_signal(number)
        eventually(lambda: process.poll() is not None)
        assert process.returncode == code and b"Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


def test_a_terminated_import_finishes_the_file_that_it_is_writing(tmp_path):
    (log := tmp_path / "a.log").write_text(many(40_000))
    (folder := tmp_path / "out").mkdir()
    with subprocess.Popen(
        [*COMMAND, "import", log, "-o", folder], stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None and not any(folder.iterdir()):
            pass  # a file is partial for a moment only
        run.terminate()
    assert run.returncode == -15 and {path.suffix for path in folder.iterdir()} == {".jsonl"}
