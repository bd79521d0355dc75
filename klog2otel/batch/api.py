"""`import_archive`: many logs to one destination, resumably."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Unpack, cast, get_args

from klog2otel.batch.coordinator import Coordinator
from klog2otel.batch.identity import destination_digest
from klog2otel.batch.ledger import Ledger
from klog2otel.batch.planning import Join, Unit, files_in, surveys_of, units_of
from klog2otel.batch.result import ImportResult
from klog2otel.batch.work import ImportTask, prepare_folder
from klog2otel.common.arguments import Arguments
from klog2otel.common.files import state_folder
from klog2otel.common.text import counted
from klog2otel.common.times import iso
from klog2otel.common.workers import LocalWorkers, Workers, core_count
from klog2otel.delivery.answers import undelivered
from klog2otel.delivery.receiver import Connection, Receiver, checked_url, receiver_at
from klog2otel.delivery.user_interfaces import ui_at, ui_beside
from klog2otel.errors import DeliveryError, OptionError
from klog2otel.options import Options, settle
from klog2otel.pipeline.shifts import shift_for_export, shift_to_now
from klog2otel.report import Report, log_notice

PathName = str | os.PathLike[str]

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_TEMPO_QUERY_PORT = 3200
_FROM_REPORT = (
    "files",
    "other_files",
    "unreadable_files",
    "blocks",
    "incomplete_blocks",
    "skipped_lines",
)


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
    given: dict[str, Any] = dict(options)
    connection = cast(
        Connection, {k: given.pop(k) for k in Connection.__annotations__ if k in given}
    )
    _check(names, endpoint, output, max_rate, verify, dry_run)
    if join not in get_args(Join):
        raise OptionError(f"--join {join!r}: choose auto, folder, all or none")
    settings = replace(settle(cast(Options, given), jobs=jobs), arguments=Arguments.of(names))
    settings = settings.without_looking_ahead("an archive is not read as a whole")
    receiver = None if output else receiver_at(endpoint, connection)
    # Jaeger serves its UI beside its query API.
    verifies_in_jaeger = verify and not verify.rstrip("/").endswith(f":{_TEMPO_QUERY_PORT}")
    ui = checked_url("--ui", ui) if ui else verify if verifies_in_jaeger else None
    ui = ui or (ui_beside(receiver.url) if receiver else None)
    folder = os.path.realpath(output) if output else None
    ledger_path = Path(state or state_folder() / "ledger.sqlite")
    accounts = report or Report(on_notice=log_notice)
    stack = ExitStack()

    @cache  # none is started if there is nothing to read
    def start_workers() -> Workers:
        if scheduler:
            from klog2otel.batch.on_dask import DaskWorkers

            return stack.enter_context(closing(DaskWorkers(scheduler, jobs)))
        return stack.enter_context(closing(LocalWorkers(jobs or core_count())))

    destination = destination_digest(receiver, folder, settings)
    with closing(Ledger(ledger_path, destination, dry_run)) as ledger, stack:
        if folder:
            if not os.path.exists(folder):  # so what the ledger says it holds is gone
                ledger.forget_all()
            if not dry_run:
                prepare_folder(Path(folder))
        own = [
            *(f"{ledger_path}{ending}" for ending in ("", "-wal", "-shm")),
            *filter(None, [folder]),
        ]
        survey = partial(surveys_of, settings, ledger, start_workers)
        units = units_of(files_in(names, own, accounts), join, survey, settings, accounts)
        if settings.shift_to_now:
            shift = ledger.shift_ns
            if shift is None and (
                end := _latest_end(ImportTask([], settings), units, start_workers)
            ):
                shift = (
                    shift_to_now(end)
                    if dry_run
                    else ledger.keep_shift(shift_for_export(end, accounts))
                )
            settings = replace(settings, shift_ns=shift or 0)
        template = (
            ImportTask([], settings) if dry_run else ImportTask([], settings, receiver, folder)
        )
        coordinator = Coordinator(
            template, ledger, accounts, force, None if dry_run else max_rate, on_progress
        )
        coordinator.run(units, start_workers)
        if accounts.blocks:  # advice on one log with no block would seem to be about them all
            accounts.advice.clear()
        result = _result_of(coordinator, accounts, receiver, None if dry_run else ui)
        if verify and receiver and not result.errors:
            _verify(verify, receiver, coordinator, ledger)
    return replace(result, dry_run=dry_run, seconds=round(time.monotonic() - began, 3))


def _check(
    names: list[str],
    endpoint: str | None,
    output: PathName | None,
    max_rate: float | None,
    verify: str | None,
    dry_run: bool,
) -> None:
    if "-" in names:
        raise OptionError("import cannot resume a pipe; use `send -` or `convert -`")
    if output and os.path.realpath(output) in map(os.path.realpath, names):
        raise OptionError(f"-o {os.fspath(output)}: that is one of the inputs")
    if endpoint and output:
        raise OptionError("give --endpoint or -o, not both")
    if not (endpoint or output or dry_run or any(map(os.environ.get, _ENDPOINT_VARIABLES))):
        raise OptionError("give --endpoint URL or -o DIR")
    if max_rate is not None and not 0 < max_rate < 1e12:
        raise OptionError("--max-rate must be a positive number of spans a second")
    if verify and checked_url("--verify", verify) and (output or dry_run):
        raise OptionError("--verify reads from a backend, so it goes with neither -o nor --dry-run")


def _latest_end(
    template: ImportTask, units: list[Unit], start_workers: Callable[[], Workers]
) -> int:
    with closing(Ledger(None, b"", dry_run=True)) as blank:
        rehearsal = Coordinator(template, blank, Report())
        rehearsal.run(units, start_workers)
    return rehearsal.end_ns


def _result_of(
    coordinator: Coordinator, report: Report, receiver: Receiver | None, ui: str | None
) -> ImportResult:
    result, worst, links = coordinator.result, coordinator.worst, ui_at(ui) if ui else None
    result.incident_count = worst.incident_count
    result.incidents = [found.as_row(links) for found in worst.incidents]
    result.startups = [found.as_row(links) for found in worst.startups]
    for counter in _FROM_REPORT:
        setattr(result, counter, getattr(report, counter))
    if coordinator.end_ns:
        result.start, result.end = iso(coordinator.start_ns), iso(coordinator.end_ns)
    if receiver and (rejected := coordinator.rejections.rejected):
        result.rejected_spans = rejected
        cause = coordinator.rejections.describe_rejections(receiver.name)
        result.errors.append(str(undelivered(cause, result.spans, rejected)))
    return result


def _verify(url: str, receiver: Receiver, coordinator: Coordinator, ledger: Ledger) -> None:
    from klog2otel.batch.verify import verify

    result = coordinator.result
    try:
        found = verify(url, receiver, coordinator.samples)
    except DeliveryError as error:
        result.errors.append(str(error))
        return
    result.verified_traces, result.missing_traces = found.looked_up, found.missing
    if found.missing:
        ledger.forget(found.lost_units.keys(), found.lost_units.values())
        result.errors.append(
            f"{found.missing / found.looked_up:.1%} of {counted(found.looked_up, 'sampled trace')}"
            f" were accepted but are not stored: {found.advice}. The same command then sends"
            f" {counted(len(found.lost_units), 'log')} again"
        )
