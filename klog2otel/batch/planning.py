"""From files to units: the sets of files that are read together, each as one task."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Literal

from klog2otel.batch.folders import Log, by_folder
from klog2otel.batch.identity import survey_number
from klog2otel.batch.ledger import Ledger
from klog2otel.batch.overlap import MAX_PEERS, overlapping
from klog2otel.batch.survey import Survey, survey
from klog2otel.common.workers import WorkerLost, Workers
from klog2otel.options import Settings
from klog2otel.report import Notice, Report
from klog2otel.sources.discovery import Location, locate
from klog2otel.sources.rotation import in_rotation_order

Join = Literal["folder", "all", "none"]

_CROWDED = (
    f"more than {MAX_PEERS} logs of one component cover the same time, so each is imported on its"
    " own; if they are one control plane's, give --join all"
)


def files_in(names: list[str], avoid: list[str], report: Report) -> list[Location]:
    def on_fault(name: str, cause: str) -> None:
        report.add(Notice("error", cause, name))

    files = {}
    for file in locate(names, on_fault, avoid):
        if file.regular:
            files[file.address] = file
        else:
            on_fault(file.name, "import cannot resume a pipe or a device")
    return list(files.values())


def units_of(
    files: list[Location],
    join: Join,
    survey_all: Callable[[list[Log]], list[Survey]],
    report: Report,
) -> list[list[Location]]:
    logs = in_rotation_order(files, lambda file: file.name)
    if join == "none":
        return logs
    if join == "all":
        return [files] if files else []
    groups, mixed = [], {}
    for folder, its_logs in by_folder(logs).items():
        if folder.is_layout or len(its_logs) == 1:
            groups.append(its_logs)
        else:
            mixed[folder] = its_logs
    surveys = iter(survey_all(list(chain(*mixed.values()))))
    for its_logs in mixed.values():
        found = overlapping([next(surveys) for _ in its_logs])
        groups += ([its_logs[index] for index in group] for group in found.together)
        if found.crowded:
            report.add(Notice("note", _CROWDED, its_logs[min(found.crowded)][-1].name))
    return [list(chain(*group)) for group in groups]


def surveys_of(
    settings: Settings, ledger: Ledger, workers: Callable[[], Workers], logs: list[Log]
) -> list[Survey]:
    """Each version of a log is surveyed once, by a worker, and then known to the ledger."""
    numbers = [survey_number(log, settings) for log in logs]
    found = dict(enumerate(map(ledger.survey, numbers)))
    if new := [index for index, known in found.items() if known is None]:
        threads = ThreadPoolExecutor(workers().slots)
        try:
            made = threads.map(partial(_surveyed, workers(), settings), (logs[i] for i in new))
            for index, result in zip(new, made, strict=True):
                found[index] = result
                if result and all(file.version for file in logs[index]):
                    ledger.keep_survey(numbers[index], result)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return [known or Survey() for known in found.values()]


def _surveyed(workers: Workers, settings: Settings, log: Log) -> Survey | None:
    """A log that ends its worker twice is imported on its own, which reports the fault."""
    for _ in range(2):
        try:
            return workers.run(partial(survey, log, settings), lambda _: None)
        except WorkerLost:
            continue
    return None
