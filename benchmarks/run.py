"""`make bench`, or `make bench ONLY="dense sparse"`. Prints medians and ratios."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

from benchmarks import inputs
from benchmarks.measuring import (
    KLOG2OTEL,
    Command,
    at_once,
    medians,
    seconds_and_peak,
    seconds_of,
    show,
)
from tests.support.jaeger import JAEGER, Jaeger

BLOCKS = 30_000
SPARSE_LINES = 3_000_000
AUDIT_EVENTS = 400_000
BASELINE = [sys.executable, Path(__file__).with_name("baseline.py")]
SUFFIXES = {"text": "log", "cri": "cri.log", "json": "json.log", "gzip": "log.gz"}
ONE_CORE = ["--jobs", "1"]

# jq only picks out the slow requests, and DuckDB only adds up by client. `summary` does both.
JQ_FILTER = """def seconds: (.[17:26] | tonumber) + 60 * (.[14:16] | tonumber);
select((.stageTimestamp | seconds) - (.requestReceivedTimestamp | seconds) >= 0.5) | .auditID"""
DUCKDB_QUERY = """import duckdb, sys
duckdb.sql("SET threads = 1")
print(duckdb.execute('''
    SELECT userAgent, count(*), quantile_disc(stageTimestamp - requestReceivedTimestamp, 0.99)
    FROM read_ndjson(?, columns = {userAgent: 'VARCHAR', stageTimestamp: 'TIMESTAMP',
                                   requestReceivedTimestamp: 'TIMESTAMP'})
    GROUP BY ALL''', [sys.argv[1]]).fetchall())"""


def dense(folder: Path) -> None:
    for form, suffix in SUFFIXES.items():
        log = inputs.write(folder / f"dense.{suffix}", inputs.dense(BLOCKS), form)
        for name in ("proto", "json") if form == "text" else ("proto",):
            convert = [KLOG2OTEL, "convert", log, "--format", name, *ONE_CORE]
            base, ours, derived = medians(
                [*BASELINE, log, name], [*convert, "--only", "blocks"], convert
            )
            show(
                f"dense {form} to {name}, {_megabytes(log)}",
                f"{ours:.2f} s, baseline {base:.2f} s: {base / ours:.1f}×;"
                f" with every kind of trace {derived / ours:.1f}× as long",
            )


def sparse(folder: Path) -> None:
    lines = list(inputs.sparse(SPARSE_LINES))
    for form, suffix in SUFFIXES.items():
        _against_a_bare_loop(f"sparse {form}", inputs.write(folder / f"a.{suffix}", lines, form))


def errors(folder: Path) -> None:
    _against_a_bare_loop("errors", inputs.write(folder / "errors.log", inputs.errors(200_000)))


def audit(folder: Path) -> None:
    log = inputs.write(folder / "audit.log", inputs.audit(AUDIT_EVENTS))
    (yearless := folder / "api.log").write_text("E0101 01:00:00.000000 1 a.go:1] no year here\n")
    summary = [KLOG2OTEL, "summary", log, *ONE_CORE]
    contenders: dict[str, Command] = {"summary": summary, "beside": [*summary, yearless]}
    if jq := shutil.which("jq"):
        contenders["jq"] = [jq, JQ_FILTER, log]
    if find_spec("duckdb"):
        contenders["DuckDB"] = [sys.executable, "-c", DUCKDB_QUERY, log]
    taken = dict(zip(contenders, medians(*contenders.values()), strict=True))
    show(f"summary of an audit log, {_megabytes(log)}", f"{taken['summary']:.2f} s")
    show("  with a log that takes its year from it", f"{taken['beside']:.2f} s")
    for name in ("jq", "DuckDB"):
        ratio = name in taken and f"{taken[name]:.2f} s: {taken[name] / taken['summary']:.2f}×"
        show(f"  against {name}", ratio or "not run: it is not installed")


def jobs(folder: Path) -> None:
    kinds = {
        "audit": lambda seed: inputs.audit(AUDIT_EVENTS, seed),
        "sparse": lambda seed: inputs.sparse(SPARSE_LINES, seed),
        "dense": lambda seed: inputs.dense(BLOCKS // 4, seed),
    }
    for kind, lines in kinds.items():
        logs = [inputs.write(folder / kind / f"server-{n}.log", lines(n)) for n in range(4)]
        for name, *flags in (["convert"], ["summary"], ["view", "--no-open", "-o", "-"]):
            command = [KLOG2OTEL, name, *flags]
            halves = ([*command, *ONE_CORE, *half] for half in (logs[:2], logs[2:]))
            one, two, apart = medians(
                [*command, *logs, *ONE_CORE], [*command, *logs, "--jobs", "2"], at_once(*halves)
            )
            show(
                f"{name} of 4 {kind} logs",
                f"{_gain(one, two)}; two commands with half the logs each: {one / apart:.2f}×",
            )
        shutil.rmtree(folder / kind)


def importing(folder: Path) -> None:
    archive, output = _archive(folder), folder / "otlp"
    command = [KLOG2OTEL, "import", archive, "-o", output, "--state", output / "ledger"]
    one, two = medians(
        [*command, *ONE_CORE],
        [*command, "--jobs", "2"],
        before=lambda: shutil.rmtree(output, ignore_errors=True),
    )
    show("import of 60 logs", _gain(one, two))
    show("ledger", f"{(output / 'ledger').stat().st_size / BLOCKS:.0f} bytes a block")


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
        f"import of {BLOCKS:,} blocks into Jaeger",
        f"{stored:.1f} s, {discarded:.1f} s into a receiver that discards; Jaeger used"
        f" {busy / os.sysconf('SC_CLK_TCK'):.1f} s of CPU and {resident / 1e6:.0f} MB",
    )


def memory(folder: Path) -> None:
    def servers(count: int) -> Path:
        for number in range(count):
            inputs.write(folder / f"{count}" / f"{number}.log", inputs.dense(500, number))
        return folder / f"{count}"

    def log(name: str, lines: Iterable[inputs.Line]) -> Path:
        return inputs.write(folder / f"{name}.log", lines)

    blocks = [log(f"blocks-{n}", inputs.dense(n)) for n in (15_000, 150_000)]
    starts = [log(f"starts-{n}", inputs.restarts(n, 500)) for n in (20, 200)]
    events = [log(f"audit-{n}", inputs.audit(n)) for n in (100_000, 1_000_000)]
    with _discarding_receiver() as url:
        cases: dict[str, tuple[Command, list[Path]]] = {
            "convert, blocks": (["convert"], blocks),
            "summary, blocks": (["summary"], blocks),
            "import, blocks": (["import", "--endpoint", url, "--state", folder / "state"], blocks),
            "convert, servers": (["convert", *ONE_CORE], [servers(20), servers(200)]),
            "convert, restarts": (["convert"], starts),
            "summary, audit events": (["summary"], events),
        }
        for name, (command, sizes) in cases.items():
            (_, small), (taken, large) = (seconds_and_peak([KLOG2OTEL, *command, s]) for s in sizes)
            show(
                f"peak memory of {name}",
                f"{small:.0f} MB, at ten times as many {large:.0f} MB: {large / small:.2f}×"
                f" (in {taken:.0f} s)",
            )
        taken, peak = seconds_and_peak([KLOG2OTEL, "send", "--endpoint", url, blocks[0]])
        show("send of 15,000 blocks", f"{taken:.1f} s, {peak:.0f} MB")


def collapsed(folder: Path) -> None:
    for blocks in (20_000, 200_000):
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


def _against_a_bare_loop(label: str, log: Path) -> None:
    opener = "__import__('gzip').open" if log.suffix == ".gz" else "open"
    loop = [sys.executable, "-c", f"for line in {opener}({str(log)!r}, 'rt'): pass"]
    convert = [KLOG2OTEL, "convert", log]
    bare, ours, one_core = medians(loop, convert, [*convert, *ONE_CORE])
    show(
        f"{label}, {_megabytes(log)}",
        f"{ours:.2f} s, bare loop {bare:.2f} s: {bare / ours:.3f}×;"
        f" on one core {one_core:.2f} s: {bare / one_core:.3f}×",
    )
    log.unlink()


def _gain(one_job: float, two_jobs: float) -> str:
    return f"--jobs 2 {two_jobs:.2f} s, --jobs 1 {one_job:.2f} s: {one_job / two_jobs:.2f}×"


def _megabytes(file: Path) -> str:
    return f"{file.stat().st_size / 1e6:.0f} MB"


def _archive(folder: Path) -> Path:
    (archive := folder / "archive").mkdir()
    for day in range(60):
        began = inputs.START + timedelta(days=day * 30)
        inputs.write(archive / f"server-{day}.log", inputs.dense(BLOCKS // 60, day, began))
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
    every = start, dense, sparse, errors, audit, jobs, importing, jaeger, memory, collapsed, page
    parts = {part.__name__: part for part in every}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
