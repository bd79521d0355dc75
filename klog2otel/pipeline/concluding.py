"""The second and third stage of a run: records that have been read are diagnosed, then joined."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.options import Settings
from klog2otel.pipeline.diagnosing import Diagnosing
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.pipeline.joining import Joining
from klog2otel.pipeline.lookups import Index
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Record
from klog2otel.records.operations import Operation
from klog2otel.records.stalls import Stall
from klog2otel.report import Report


class Concluding:
    def __init__(
        self, settings: Settings, report: Report, servers: Servers, stack: ExitStack
    ) -> None:
        self.index = index = Index(servers, stack)
        self._servers = servers
        self._joining = stack.enter_context(closing(Joining(settings.kinds, servers)))
        self._duplicates = Duplicates(report, live=False)
        self._diagnosing = Diagnosing(settings, report, self._duplicates, index.requests.add_answer)

    def take(self, records: list[Record]) -> Iterator[Conclusion]:
        if self.index.has_store_operations:
            self._joining.expect_store_operations()
        return self._pass_on(self._diagnosing.take(records))

    def finish(self, last: Iterable[list[Record]]) -> Iterator[Conclusion]:
        """Call it once the index is complete, with the records that have not been taken yet."""
        self.index.link_audit_logs()
        for records in last:
            yield from self.take(records)
        yield from self._pass_on(self._duplicates.finish())
        yield from self._pass_on(self.index.requests_without_block())
        yield from self._joining.conclusions()

    def _pass_on(self, results: Iterable[Diagnosed | Background]) -> Iterator[Conclusion]:
        for result in results:
            if isinstance(result, Stall):
                self.index.slow_store.cite(result)
            elif isinstance(result, Operation) and result.audited_by:
                self._servers.link(result.audited_by, result.writer)
            if (ready := self._joining.add(result)) is not None:
                yield ready
