"""The second stage of a run: one log's records after another go through the diagnosis of their
processes, with the audit logs at hand."""

from klog2otel.diagnosis.process.process import AddAnswer
from klog2otel.diagnosis.process.processes import Processes
from klog2otel.options import Settings
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.records.facts import Fact
from klog2otel.records.kinds import Background, Diagnosed, Record
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import FileRead, LogRead
from klog2otel.records.starts import Progress
from klog2otel.report import Notice, Report


class Diagnosing:
    def __init__(
        self, settings: Settings, report: Report, duplicates: Duplicates, add_answer: AddAnswer
    ) -> None:
        self._report, self._duplicates = report, duplicates
        find_stalls = not settings.kinds.isdisjoint(("stalls", "incidents"))
        self._processes = Processes(add_answer, find_stalls)

    def take(self, records: list[Record]) -> list[Diagnosed | Background]:
        processes, report = self._processes, self._report
        results: list[Diagnosed | Background] = []
        for record in records:
            if isinstance(record, Operation):
                if record.evidence != "block":
                    results.append(record)
                elif (seen_elsewhere := self._duplicates.is_known(record)) is not None:
                    processes.add_block(record, seen_elsewhere)
            elif isinstance(record, Progress):
                processes.add_progress(record)
            elif isinstance(record, Notice):
                if not self._duplicates.is_repeated_note(record):
                    report.add(record)
            else:
                if isinstance(record, Fact) and record.marks_block:
                    processes.add_failure(record)
                elif isinstance(record, FileRead):
                    report.files += record.is_log
                    report.other_files += not record.is_log
                elif isinstance(record, LogRead):
                    processes.finish()
                    results += self._duplicates.first_copies(processes.take_results())
                results.append(record)
        return results + self._duplicates.first_copies(processes.take_results())

    def tick(self) -> list[Diagnosed]:
        self._processes.tick()
        return self._duplicates.first_copies(self._processes.take_results())
