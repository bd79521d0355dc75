"""`import_archive`: many logs to one destination, resumably."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Unpack, get_args

from klog2otel.batch.coordinator import Coordinator
from klog2otel.batch.identity import destination_digest
from klog2otel.batch.ledger import Ledger
from klog2otel.batch.planning import Join, Unit, files_in, units_of
from klog2otel.batch.result import ImportResult
from klog2otel.batch.survey import surveys_of
from klog2otel.batch.work import ImportTask, prepare_folder
from klog2otel.common.arguments import Arguments
from klog2otel.common.files import state_folder
from klog2otel.common.workers import LocalWorkers, Workers, core_count
from klog2otel.delivery.receiver import Connection, Receiver, checked_url, receiver_at, variable
from klog2otel.delivery.user_interfaces import ui_beside
from klog2otel.errors import OptionError
from klog2otel.options import Options, Settings, settle
from klog2otel.pipeline.shifts import shift_for_export, shift_to_now
from klog2otel.report import Report, log_notice

PathName = str | os.PathLike[str]

_TEMPO_QUERY_PORT = 3200


class ImportOptions(Options, Connection, total=False):
    """The options of `read`, and those of `send`."""


def import_archive(
    paths: PathName | Iterable[PathName],
    *,
    endpoint: str | None = None,
    output: PathName | None = None,
    jobs: int | None = None,
    join: Join = "auto",
    state: PathName | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    max_rate: float | None = None,
    verify: str | None = None,
    ui: str | None = None,
    report: Report | None = None,
    on_progress: Callable[[ImportResult], None] | None = None,
    **options: Unpack[ImportOptions],
) -> ImportResult:
    """Import folders, globs, bundles and URLs to an `endpoint`, or as files to `output`.

    What the ledger at `state` holds is not sent again. Faults on the way are returned, not
    raised: check `ok`, and call again to resume. The result's links open in `ui`.
    """
    began = time.monotonic()
    names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if "-" in names:
        raise OptionError("import cannot resume a pipe; use `send -` or `convert -`")
    if output and os.path.realpath(output) in map(os.path.realpath, names):
        raise OptionError(f"-o {os.fspath(output)}: that is one of the inputs")
    if endpoint and output:
        raise OptionError("give --endpoint or -o, not both")
    if not (endpoint or output or dry_run or variable("ENDPOINT")):
        raise OptionError("give --endpoint URL or -o DIR")
    if max_rate is not None and not 0 < max_rate < 1e12:
        raise OptionError("--max-rate must be a positive number of spans a second")
    if verify and checked_url("--verify", verify) and (output or dry_run):
        raise OptionError("--verify reads from a backend, so it goes with neither -o nor --dry-run")
    if join not in get_args(Join):
        raise OptionError(f"--join {join!r}: choose auto, folder, all or none")

    given: Any = dict(options)
    connection: Any = {key: given.pop(key) for key in Connection.__annotations__ if key in given}
    settings = replace(settle(given, jobs=jobs), arguments=Arguments.of(names))
    settings.require_dates("an archive is not read as a whole")
    receiver = None if output else receiver_at(endpoint, connection)
    ui = checked_url("--ui", ui) if ui else _usual_ui(verify, receiver)
    folder = os.path.realpath(output) if output else None
    ledger_path = Path(state or state_folder() / "ledger.sqlite")
    own_files = [f"{ledger_path}{ending}" for ending in ("", "-wal", "-shm")]
    report, stack = report or Report(on_notice=log_notice), ExitStack()

    @cache  # none is started if there is nothing to read
    def start_workers() -> Workers:
        if scheduler:
            from klog2otel.batch.on_dask import DaskWorkers

            return stack.enter_context(closing(DaskWorkers(scheduler, jobs)))
        return stack.enter_context(closing(LocalWorkers(jobs or core_count())))

    destination = destination_digest(receiver, folder, settings)
    with closing(Ledger(ledger_path, destination, dry_run)) as ledger, stack:
        shift = ledger.shift_ns()
        if folder:
            own_files.append(folder)
            if not os.path.exists(folder):  # so what the ledger says it holds is gone
                ledger.forget_all()
            if not dry_run:
                prepare_folder(Path(folder))
        survey = partial(surveys_of, settings, ledger, start_workers)
        units = units_of(files_in(names, own_files, report), join, survey, settings, report)
        if settings.shift_to_now:
            if shift is None and (end := _latest_end(settings, units, start_workers)):
                choose = shift_to_now if dry_run else shift_for_export
                shift = ledger.shift_ns(proposed=choose(end, report))
            settings = replace(settings, shift_ns=shift or 0)
        if dry_run:
            receiver = folder = max_rate = ui = None
        template = ImportTask(settings, receiver, folder)
        coordinator = Coordinator(template, ledger, report, force, max_rate, on_progress)
        coordinator.run(units, start_workers)
        result = coordinator.final_result(ui)
        if verify and receiver and not result.errors:
            from klog2otel.batch.verify import verify_samples

            verify_samples(verify, receiver, coordinator.samples, ledger, result)
    return replace(result, dry_run=dry_run, seconds=round(time.monotonic() - began, 3))


def _usual_ui(verify: str | None, receiver: Receiver | None) -> str | None:
    if verify and not verify.rstrip("/").endswith(f":{_TEMPO_QUERY_PORT}"):
        return verify  # Jaeger serves its UI beside its query API
    return ui_beside(receiver.url) if receiver else None


def _latest_end(settings: Settings, units: list[Unit], start_workers: Callable[[], Workers]) -> int:
    with closing(Ledger(None, b"", dry_run=True)) as blank:
        rehearsal = Coordinator(ImportTask(settings), blank, Report())
        rehearsal.run(units, start_workers)
    return rehearsal.end_ns
