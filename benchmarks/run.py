"""`make bench`, or `make bench ONLY="dense sparse"`. Prints medians and ratios."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks import inputs
from benchmarks.measuring import KLOG2OTEL, medians, seconds_and_peak, seconds_of, show
from tests.support.jaeger import JAEGER, Jaeger

BLOCKS = 45_000
SPARSE_LINES = 5_000_000
BASELINE = [sys.executable, Path(__file__).with_name("baseline.py")]
SUFFIXES = {"text": "log", "cri": "cri.log", "json": "json.log", "gzip": "log.gz"}


def dense(folder: Path) -> None:
    for form, suffix in SUFFIXES.items():
        log = inputs.write(folder / f"dense.{suffix}", inputs.dense(BLOCKS), form)
        for name in ("proto", "json"):
            convert = [KLOG2OTEL, "convert", log, "--format", name]
            base, ours, derived = medians(
                [*BASELINE, log, name], [*convert, "--only", "blocks"], convert
            )
            show(
                f"dense {form} to {name}",
                f"{ours:.2f} s ({log.stat().st_size / ours / 1e6:.1f} MB/s),"
                f" baseline {base:.2f} s: {base / ours:.1f}×;"
                f" with startups and stalls {derived / ours:.2f}×",
            )


def sparse(folder: Path) -> None:
    for form, suffix in SUFFIXES.items():
        log = inputs.write(folder / f"sparse.{suffix}", inputs.sparse(SPARSE_LINES), form)
        opener = "__import__('gzip').open" if form == "gzip" else "open"
        loop = [sys.executable, "-c", f"for line in {opener}({str(log)!r}, 'rt'): pass"]
        bare, ours = medians(loop, [KLOG2OTEL, "convert", log], rounds=5)
        show(
            f"sparse {form}, {log.stat().st_size / 1e6:.0f} MB",
            f"{ours:.2f} s, bare loop {bare:.2f} s: {bare / ours:.2f}×",
        )
        log.unlink()


def jobs(folder: Path) -> None:
    archive, output = _archive(folder), folder / "otlp"

    def forget() -> None:
        shutil.rmtree(output, ignore_errors=True)

    command = [KLOG2OTEL, "import", archive, "-o", output, "--state", output / "ledger"]
    one, two = medians([*command, "--jobs", "1"], [*command, "--jobs", "2"], before=forget)
    show("import --jobs 2 against 1", f"{two:.2f} s, {one:.2f} s: {one / two:.2f}×")
    show("ledger", f"{(output / 'ledger').stat().st_size / (2 * BLOCKS):.0f} bytes a block")


def jaeger(folder: Path) -> None:
    if not JAEGER.exists():
        return show("import into Jaeger", "not run: it needs `make jaeger`")
    archive = _archive(folder)
    command = [KLOG2OTEL, "import", archive, "--force", "--state", folder / "ledger", "--endpoint"]
    with _discarding_receiver() as url:
        discarded = seconds_of([*command, url])
    with Jaeger(JAEGER) as server:
        stored = seconds_of([*command, server.http])
        resident = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * 4096
        busy = sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]))
    show(
        f"import of {2 * BLOCKS:,} blocks into Jaeger",
        f"{stored:.1f} s, {discarded:.1f} s into a receiver that discards; Jaeger used"
        f" {busy / os.sysconf('SC_CLK_TCK'):.1f} s of CPU and {resident / 1e6:.0f} MB",
    )


def memory(folder: Path) -> None:
    logs = [inputs.write(folder / f"{n}.log", inputs.dense(n)) for n in (25_000, 250_000)]
    with _discarding_receiver() as url:
        commands = {
            "convert": ["convert"],
            "send": ["send", "--endpoint", url],
            "import": ["import", "--endpoint", url, "--state", folder / "ledger"],
        }
        for name, command in commands.items():
            runs = (seconds_and_peak([KLOG2OTEL, *command, log]) for log in logs)
            (_, small), (taken, large) = runs
            show(
                f"peak memory of {name}",
                f"{small:.0f} MB, at ten times the input {large:.0f} MB: {large / small:.2f}×"
                f" ({250_000 / taken:,.0f} blocks/s)",
            )


def collapsed(folder: Path) -> None:
    for blocks in (75_000, 750_000):
        with (log := folder / "one-line.log").open("w") as file:
            file.writelines(" ".join(text.split()) + " " for _, text in inputs.dense(blocks))
        taken, peak = seconds_and_peak([KLOG2OTEL, "convert", "--only", "blocks", log])
        show(f"one line of {log.stat().st_size / 1e6:.0f} MB", f"{taken:.1f} s, {peak:.0f} MB")


def start(folder: Path) -> None:
    small = inputs.write(folder / "small.log", inputs.dense(50))
    contenders = (
        [sys.executable, "-c", "import typer"],
        [KLOG2OTEL, "--help"],
        [KLOG2OTEL, "convert", small],
    )
    typer, helped, converted = medians(*contenders, rounds=15)
    show("--help", f"{helped:.3f} s, import typer {typer:.3f} s: {helped / typer:.1f}×")
    show("convert of 50 blocks", f"{converted:.3f} s: {converted / typer:.1f}×")


def page(folder: Path) -> None:
    from benchmarks.page import measure_page

    measure_page(inputs.write(folder / "page.log", inputs.dense(50_000)))


def _archive(folder: Path) -> Path:
    (archive := folder / "archive").mkdir()
    for day in range(60):
        began = inputs.START + timedelta(days=day)
        inputs.write(archive / f"server-{day}.log", inputs.dense(BLOCKS // 30, day, began))
    return archive


@contextmanager
def _discarding_receiver() -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (start, dense, sparse, jobs, jaeger, memory, collapsed, page)
    }
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
