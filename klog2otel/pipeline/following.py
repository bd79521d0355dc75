"""A run over logs that are still being written. It gives what needs no join and no later line."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator

from klog2otel.common.background import TICK, TICK_SECONDS, Tick
from klog2otel.common.limits import MAX_HELD
from klog2otel.common.scratch import Recent
from klog2otel.common.times import SECOND
from klog2otel.diagnosis.plane.request_index import diagnosed
from klog2otel.options import Settings
from klog2otel.pipeline.duplicates import Duplicates
from klog2otel.pipeline.inputs import Input, paths_and_streams
from klog2otel.pipeline.logs import Logs
from klog2otel.pipeline.run import Diagnosing
from klog2otel.records.kinds import Conclusion
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Start
from klog2otel.report import Notice, Report
from klog2otel.sources.source import OnFault, Source
from klog2otel.sources.tailing import interruptible
from klog2otel.sources.watching import Watch

# A request from another log waits this long for its block: 3 s, and 1 s more for an `HTTP` line.
_TICKS_FOR_BLOCK = {"audit": 12, "httplog": 16}


class LiveRun:
    def __init__(self, settings: Settings, report: Report, stop: threading.Event) -> None:
        self._settings, self._report, self._stop = settings, report, stop
        self._is_closed = False
        self._turns: deque[Generator[Conclusion | Tick, None, None]] = deque()  # one for each log
        self._duplicates = Duplicates(report, live=True)
        self._notes: set[Notice] = set()
        self._traced: Recent[str, bool] = Recent()  # the audit ids that have a trace
        self._unreleased: list[Operation] = []

    def conclusions(
        self, inputs: list[Input], on_fault: OnFault
    ) -> Generator[Conclusion, None, None]:
        """Each log in turn, until its next tick. A round of turns takes TICK_SECONDS."""
        paths, streams = paths_and_streams(inputs)
        watch, turns = Watch(paths, on_fault, self._has_ended), self._turns
        try:
            turns.extend(map(self._ticking, watch.first_logs()))
            turns.extend(self._ticking([interruptible(it, self._has_ended)]) for it in streams)
            while turns or watch.may_find_more:
                if turns:
                    yield from self._take_turn()
                else:
                    self._stop.wait(TICK_SECONDS)
                turns.extend(map(self._ticking, watch.new_logs()))
        finally:
            self._is_closed = True
            for turn in turns:
                turn.close()
        for request in sorted(self._unreleased, key=lambda request: request.evidence):
            yield from self._unless_traced(request)

    def _has_ended(self) -> bool:
        return self._is_closed or self._stop.is_set()

    def _take_turn(self) -> Iterator[Conclusion]:
        """The first log goes to the back at its tick, and leaves at its end."""
        for record in self._turns[0]:
            if record is TICK:
                self._turns.rotate(-1)
                return
            yield record
        self._turns.popleft()

    def _ticking(self, parts: Iterable[Source]) -> Generator[Conclusion | Tick, None, None]:
        """One log, with a tick each time that it has had its turn."""
        settings, report = self._settings, self._report
        logs = Logs(settings, report, stop=self._stop)
        diagnosing = Diagnosing(settings, report, self._duplicates, self._note_block, self._notes)
        waiting: deque[tuple[int, Operation]] = deque()
        ticks = 0
        for records in logs.records([parts], lambda: TICK_SECONDS / len(self._turns)):
            ticks += records is TICK
            for result in diagnosing.tick() if records is TICK else diagnosing.take(records):
                if isinstance(result, Operation) and result.evidence in _TICKS_FOR_BLOCK:
                    if result.gets_trace:
                        waiting.append((ticks + _TICKS_FOR_BLOCK[result.evidence], result))
                elif not isinstance(result, Start) or result.is_api_server:
                    yield result
            while waiting and (waiting[0][0] <= ticks or len(waiting) > MAX_HELD):
                yield from self._unless_traced(waiting.popleft()[1])
            if records is TICK:
                yield TICK
        self._unreleased += (request for _, request in waiting)

    def _note_block(self, block: Operation) -> None:
        # Before 1.23 a block prints no audit id, so its path and its second have to do.
        self._traced.put(block.audit_id or _path_and_second(block, 0), True)

    def _unless_traced(self, request: Operation) -> Iterator[Operation]:
        names = (request.audit_id or "", _path_and_second(request, 0), _path_and_second(request, 1))
        if not any(map(self._traced.get, names)):
            self._note_block(request)
            yield diagnosed(request)


def _path_and_second(operation: Operation, later: int) -> str:
    path = operation.subject.request.path if operation.subject.request else ""
    return f"{path[:300]} {operation.start_ns // SECOND + later}"
