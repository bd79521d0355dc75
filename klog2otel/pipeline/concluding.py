"""The second and third stage of a run: records that have been read are diagnosed, then joined."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing

from msgspec import structs

from klog2otel.common.times import fixed_zone
from klog2otel.diagnosis.plane.clocks import Revealed
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.options import Settings
from klog2otel.pipeline.diagnosing import Diagnosing
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.pipeline.joining import Joining
from klog2otel.pipeline.lookups import Index
from klog2otel.readers.blocks.subjects import forget_subjects
from klog2otel.readers.clock import Correction, assumptions
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Record
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import LogRead
from klog2otel.records.stalls import Stall
from klog2otel.report import Notice, Report

_MAX_NAMED_LOGS = 5


class Concluding:
    def __init__(
        self,
        settings: Settings,
        report: Report,
        servers: Servers,
        notes: set[Notice],
        stack: ExitStack,
    ) -> None:
        """`notes` are those that have been given already."""
        self.index = index = Index(servers, stack)
        self._servers, self._report = servers, report
        self._clocks, self._notes = Revealed(), notes
        self._joining = stack.enter_context(closing(Joining(settings.kinds, servers)))
        self._duplicates = Duplicates(report, live=False)
        self._diagnosing = Diagnosing(settings, report, self._duplicates, index.requests.add_answer)

    def corrections(self, own: Mapping[str, Correction]) -> dict[str, Correction]:
        """What the next reading must know: what logs showed late, or show of each other."""
        if any(late.near_ns for late in own.values()):
            return dict(own)  # a log that lies partly in a wrong year would mislead the others
        found, clocks = dict(own), self.index.clocks_revealed()
        for log in clocks.wrong_year:
            found[log] = found.get(log, Correction())._replace(near_ns=clocks.starts_ns[log])
        for log, offset in clocks.offsets_ns.items():
            if offset:
                found[log] = found.get(log, Correction())._replace(offset_ns=offset)
        for zone in sorted({str(fixed_zone(clocks.offsets_ns[log])) for log in clocks.borrowed}):
            self._note(f"some logs name no time zone, so {zone} is assumed, as in the others")
        return found

    def take(self, records: list[Record]) -> Iterator[Conclusion]:
        if self.index.has_store_operations:
            self._joining.expect_store_operations()
        return self._pass_on(self._diagnosing.take(records))

    def finish(self, last: Iterable[list[Record]]) -> Iterator[Conclusion]:
        """Call it once the index is complete, with the records that have not been taken yet."""
        forget_subjects()
        self.index.requests.complete()
        self.index.link_audit_logs()
        self._clocks = self.index.clocks_revealed()
        for log in self._clocks.apart[:_MAX_NAMED_LOGS]:
            self._note(
                "it lies hours from the other logs; if it is not in UTC, give --timezone", log
            )
        for records in last:
            yield from self.take(records)
        yield from self._pass_on(self._duplicates.finish())
        yield from self._pass_on(self.index.requests_without_block())
        yield from self._joining.conclusions()

    def _pass_on(self, results: Iterable[Diagnosed | Background]) -> Iterator[Conclusion]:
        for result in results:
            if isinstance(result, Stall):
                self.index.slow_store.cite(result)
            elif isinstance(result, LogRead):
                result = self._confirmed(result)
            elif isinstance(result, Operation) and result.audited_by:
                self._servers.link(result.audited_by, result.writer)
            if (ready := self._joining.add(result)) is not None:
                yield ready

    def _confirmed(self, log: LogRead) -> LogRead:
        """Without the assumptions that other logs have shown to be right. The rest are said."""
        clocks = self._clocks
        zone_assumed = log.zone_assumed and clocks.offsets_ns.get(log.log) != 0
        is_right_year = log.log in clocks.starts_ns and log.log not in clocks.wrong_year
        year = None if is_right_year else log.assumed_year
        for note in assumptions(zone_assumed, year):
            self._note(note)
        return structs.replace(log, zone_assumed=zone_assumed, assumed_year=year)

    def _note(self, message: str, file: str | None = None) -> None:
        if (note := Notice("note", message, file)) not in self._notes:
            self._notes.add(note)
            self._report.add(note)
