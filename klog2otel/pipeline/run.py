"""One run over any number of logs, from their bytes to the conclusions. Read it from the top."""

from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import chain

from msgspec import structs

from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.common.times import fixed_zone
from klog2otel.diagnosis.plane.clocks import SolvedClocks
from klog2otel.diagnosis.plane.request_index import diagnosed
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.process.process import AddAnswer, Processes
from klog2otel.options import Settings
from klog2otel.pipeline.clusters import by_cluster, planes_in
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.pipeline.joining import joined
from klog2otel.pipeline.lookups import Index
from klog2otel.pipeline.reading import StoredLogs
from klog2otel.readers.blocks.subjects import forget_subjects
from klog2otel.readers.clock import assumptions
from klog2otel.records.facts import Fact
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Record
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import FileRead, LogRead
from klog2otel.records.starts import Milestone, Progress
from klog2otel.report import Notice, Report
from klog2otel.sources.source import Source

_MAX_NAMED_LOGS = 5


def conclusions_of(
    sources: list[Source],
    settings: Settings,
    report: Report,
    servers: Servers,
    growing: Collection[str] = (),
) -> Generator[Conclusion, None, None]:
    """Each source must be rereadable. `servers` is filled in on the way. `growing` names the files
    whose cut end is not final."""
    notes: set[Notice] = set()
    clusters = by_cluster(sources, settings)
    servers.is_divided |= len(clusters) > 1
    del sources  # those of a cluster that is done then take no memory
    while clusters:
        with closing(StoredLogs(clusters.pop(0), settings, report, growing)) as logs:
            # 1. Each log is read to its end. Its records wait, since others may add to them.
            logs.read_each()
            planes = planes_in(logs.surveys, settings, report)
            servers.is_divided |= len(planes) > 1
            # Each control plane gets the answer that it would get alone.
            for _ in logs.each_of(planes):
                yield from _concluded(logs, settings, report, servers, notes)
                if servers.is_divided:
                    servers.end_plane()


def _concluded(
    logs: StoredLogs, settings: Settings, report: Report, servers: Servers, notes: set[Notice]
) -> Generator[Conclusion, None, None]:
    with ExitStack() as stack:
        index = _index_of(logs, servers, stack)

        # 2. All years and zones are solved together. A log with wrong times is read once more.
        clocks = index.clocks.solve(logs.clocks, index.witnesses, index.requests.audited)
        if logs.read_again(clocks.corrections):
            index.close()
            servers.clear()
            index = _index_of(logs, servers, stack)
        forget_subjects()
        index.link_audit_logs()

        # 3. Each process is diagnosed, with the audit logs at hand.
        duplicates = stack.enter_context(closing(Duplicates(report, live=False)))
        diagnosing = Diagnosing(settings, report, duplicates, index.requests.add_answer, notes)
        results = chain(
            _diagnosed(logs, index, clocks, diagnosing),
            duplicates.finish(),
            _requests_without_block(logs, index, servers),
        )

        # 4. The results are put in order of time, and joined within each control plane.
        yield from joined(results, settings.kinds, servers, index.has_store_operations)


def _index_of(logs: StoredLogs, servers: Servers, stack: ExitStack) -> Index:
    index = stack.enter_context(closing(Index(servers)))
    for lookups in logs.for_index():
        index.add(lookups)
    return index


def _diagnosed(
    logs: StoredLogs, index: Index, clocks: SolvedClocks, diagnosing: "Diagnosing"
) -> Iterator[Diagnosed | Background]:
    diagnosing.take(list(_notes_on(clocks)))
    for result in chain.from_iterable(map(diagnosing.take, logs.for_diagnosis())):
        if isinstance(result, Stall):
            index.slow_store.cite(result)
        elif isinstance(result, LogRead):
            result = _confirmed(result, clocks)
            assumed = assumptions(result.zone_assumed, result.assumed_year)
            diagnosing.take([Notice("note", note) for note in assumed])
        yield result


def _requests_without_block(
    logs: StoredLogs, index: Index, servers: Servers
) -> Iterator[Operation]:
    shown = lru_cache(MAX_PROCESSES)(lambda writer: servers.speaking_for(logs.in_plane(writer)))
    for request in index.requests.without_block(logs.quick_failures()):
        request.writer = shown(request.writer)
        yield diagnosed(request)


def _notes_on(clocks: SolvedClocks) -> Iterator[Notice]:
    for zone in map(fixed_zone, sorted(clocks.borrowed_offsets)):
        yield Notice("note", f"some logs name no time zone, so {zone} is assumed, as in the others")
    for log in clocks.apart[:_MAX_NAMED_LOGS]:
        message = "it lies hours from the other logs; if it is not in UTC, give --timezone"
        yield Notice("note", message, log)


def _confirmed(log: LogRead, clocks: SolvedClocks) -> LogRead:
    """Without the assumptions that other logs have shown to be right."""
    return structs.replace(
        log,
        zone_assumed=log.zone_assumed and log.log not in clocks.right_zones,
        assumed_year=None if log.log in clocks.right_years else log.assumed_year,
    )


class Diagnosing:
    """One log's records after another go through the diagnosis of their processes."""

    def __init__(
        self,
        settings: Settings,
        report: Report,
        duplicates: Duplicates,
        add_answer: AddAnswer,
        notes: set[Notice],
    ) -> None:
        """`notes` are those that have been given, since most logs have to assume the same."""
        self._report, self._duplicates, self._notes = report, duplicates, notes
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
                if record.milestone in (Milestone.FLAG, Milestone.ETCD_FLAG):
                    results.append(record)
            elif isinstance(record, Notice):
                if record not in self._notes:
                    report.add(record)
                if record.level == "note" and not record.file:
                    self._notes.add(record)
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
