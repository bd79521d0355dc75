"""One reading of any number of logs, in three stages: read, diagnose, join.

An audit log adds to the blocks of another log, so every log is read before any is diagnosed, and
the records wait in a temporary file. A single log needs no such wait, and streams through.
"""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing

from klog2otel.common.scratch import Spool
from klog2otel.common.ticks import TICK
from klog2otel.diagnosis.plane import slow_store
from klog2otel.diagnosis.plane.request_index import RequestIndex
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.plane.shared_requests import SharedRequests
from klog2otel.options import Settings
from klog2otel.pipeline.diagnosing import Diagnosing
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.pipeline.joining import Joining
from klog2otel.pipeline.logs import Logs
from klog2otel.readers.clock import Correction
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Record, size_of
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Activity, LogRead
from klog2otel.records.stalls import Stall
from klog2otel.report import Report
from klog2otel.sources.bundles import logs_in
from klog2otel.sources.recording import Recording
from klog2otel.sources.rotation import log_name
from klog2otel.sources.source import Source


class Run:
    def __init__(
        self, settings: Settings, report: Report, servers: Servers, growing: Collection[str] = ()
    ) -> None:
        """`growing` names the files whose cut end is not final."""
        self._settings, self._report = settings, report
        self._servers, self._growing = servers, growing
        self._pipe: Recording | None = None

    def conclusions(self, sources: list[Source]) -> Generator[Conclusion, None, None]:
        """If a log's year or zone shows only after some of its lines, all is read once more."""
        bytes_before, may_repeat = self._report.bytes_read, all(s.rereadable for s in sources)
        if len(sources) == 1 and not may_repeat:
            self._pipe = Recording(sources[0])
            sources, may_repeat = [self._pipe.source], True
        try:
            if corrections := (yield from self._attempt(sources, {}, may_repeat)):
                self._report.bytes_read = bytes_before
                self._servers.clear()
                yield from self._attempt(sources, corrections, may_repeat=False)
        finally:
            self._stop_recording()

    def _stop_recording(self) -> None:
        if self._pipe:
            self._pipe.stop()

    def _attempt(
        self, sources: list[Source], known: Mapping[str, Correction], may_repeat: bool
    ) -> Generator[Conclusion, None, dict[str, Correction]]:
        logs = Logs(self._settings, self._report, known, self._growing)
        is_single = len({log_name(source.name) for source in sources}) == 1
        with ExitStack() as stack:
            stages = _LaterStages(self._settings, self._report, self._servers, stack)
            waiting = stack.enter_context(closing(Spool[Record](size_of)))
            is_streaming = False
            for records in logs.records(logs_in(sources, logs.on_fault)):
                assert records is not TICK
                records = stages.index(records)
                may_repeat &= self._pipe is None or self._pipe.is_whole
                if is_streaming:
                    if not known:  # a second reading is reading the copy
                        self._stop_recording()
                    yield from stages.diagnose(records)
                    continue
                waiting.extend(records)
                # The first block settles the year.
                if is_single and not logs.may_hold_companions and any(map(_is_block, records)):
                    is_streaming = not (may_repeat and logs.corrections)
                    for earlier in waiting.drain() if is_streaming else ():
                        yield from stages.diagnose(earlier)
            if may_repeat and not is_streaming:
                if corrections := stages.zones_revealed(logs.corrections):
                    return corrections
            stages.link_audit_logs()
            for records in waiting.drain():
                yield from stages.diagnose(records)
            yield from stages.finish()
        return {}


class _LaterStages:
    """All that happens to the records of a run once they have been read."""

    def __init__(
        self, settings: Settings, report: Report, servers: Servers, stack: ExitStack
    ) -> None:
        self._servers = servers
        self._requests = stack.enter_context(closing(RequestIndex()))
        self._slow_store = stack.enter_context(closing(slow_store.SlowStore()))
        self._joining = stack.enter_context(closing(Joining(settings.kinds, servers)))
        self._shared = SharedRequests()
        self._zoneless_logs: list[str] = []
        self._duplicates = Duplicates(report, live=False)
        self._diagnosing = Diagnosing(settings, report, self._duplicates, self._requests.add_answer)

    def index(self, records: list[Record]) -> list[Record]:
        """Note what other logs' records will look up, and return those still to be diagnosed."""
        others, requests, slow_lines = [], [], []
        for record in records:
            if isinstance(record, Operation):
                if record.is_store_operation:
                    self._joining.expect_store_operations()
                elif record.evidence != "audit":
                    self._shared.add(record)
                if record.evidence in ("audit", "httplog"):
                    requests.append(record)
                    continue
            elif isinstance(record, Fact):
                if record.kind in slow_store.KINDS:
                    slow_lines.append(record)
                elif record.kind is FactKind.TIMEOUT_OF_AUDIT_ID:
                    self._shared.add(record)
            elif isinstance(record, Activity):
                self._servers.add(record)
            elif isinstance(record, LogRead) and record.zone_assumed:
                self._zoneless_logs.append(record.log)
            others.append(record)
        if requests:
            self._requests.add(requests)
        if slow_lines:
            self._slow_store.add(slow_lines)
        return others

    def zones_revealed(self, corrections: Mapping[str, Correction]) -> dict[str, Correction]:
        """The corrections, with the zones that the audit logs reveal."""
        found = dict(corrections)
        for log in self._zoneless_logs:
            if (offset := self._shared.offset_of(log, self._requests)) is not None:
                found[log] = found.get(log, Correction())._replace(offset_ns=offset)
        return found

    def link_audit_logs(self) -> None:
        for audit_log, server in self._shared.same_servers(self._requests):
            self._servers.link(audit_log, server)

    def diagnose(self, records: list[Record]) -> Iterator[Conclusion]:
        return self._pass_on(self._diagnosing.take(records))

    def finish(self) -> Iterator[Conclusion]:
        yield from self._pass_on(self._duplicates.finish())
        for request in self._requests.without_block():
            request.writer = self._servers.speaking_for(request.writer)
            yield from self._pass_on([request])
        yield from self._joining.conclusions()

    def _pass_on(self, results: Iterable[Diagnosed | Background]) -> Iterator[Conclusion]:
        for result in results:
            if isinstance(result, Stall):
                self._slow_store.cite(result)
            elif isinstance(result, Operation) and result.audited_by:
                self._servers.link(result.audited_by, result.writer)
            if (ready := self._joining.add(result)) is not None:
                yield ready


def _is_block(record: Record) -> bool:
    return isinstance(record, Operation) and record.evidence == "block"
