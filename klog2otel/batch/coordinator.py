"""Hands units of files to workers, answers their messages, and adds up what they did."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial

from klog2otel.batch.identity import Piece, StallCopy, unit_number
from klog2otel.batch.ledger import Finished, Ledger
from klog2otel.batch.planning import Unit
from klog2otel.batch.result import ImportResult, WorstFound
from klog2otel.batch.work import Begin, Claim, Grant, ImportTask, Message, Sent, TaskOutcome, work
from klog2otel.common.times import END_OF_TIME, iso
from klog2otel.common.workers import LocalWorkers, WorkerLost, Workers
from klog2otel.delivery.answers import SendTally
from klog2otel.delivery.user_interfaces import ui_at
from klog2otel.errors import OutputError
from klog2otel.options import Jobs
from klog2otel.report import Notice, Report

_ATTEMPTS = 3
_LAST_ANSWER_SECONDS = 3  # once the run ends, batches in flight get this long to be recorded


@dataclass
class _UnitState:
    unit: Unit
    number: int
    size: int
    in_flight: list[Piece] = field(default_factory=list)  # of one batch at most
    spans_answered: int = 0
    any_rejected: bool = False
    bytes_shown: int = 0
    notices_seen: int = 0  # in this attempt; an earlier one may have passed on more
    notices_shown: int = 0


class Coordinator:
    """`template` is every task's settings and destination."""

    def __init__(
        self,
        template: ImportTask,
        ledger: Ledger,
        report: Report,
        force: bool = False,
        max_rate: float | None = None,
        on_progress: Callable[[ImportResult], None] | None = None,
    ) -> None:
        self._template, self._ledger, self._report = template, ledger, report
        self._force, self._max_rate, self._on_progress = force, max_rate, on_progress
        self._result, self._tally, self._worst = ImportResult(), SendTally(), WorstFound()
        self.samples: dict[int, bytes] = {}  # by unit
        self._start_ns, self.end_ns = END_OF_TIME, 0
        self._lock, self._has_ended = threading.Lock(), False
        self._ranks_in_flight: dict[bytes, int] = {}
        self._next_send = 0.0
        self._notes: set[Notice] = set()

    def run(self, units: list[Unit], start_workers: Callable[[], Workers]) -> None:
        waiting = [state for unit in units if (state := self._unless_finished(unit))]
        if not waiting:
            return
        largest_first = iter(sorted(waiting, key=lambda state: -state.size))  # no long tail
        workers = start_workers()

        def drive() -> None:
            for state in largest_first:
                self._attempt(state, workers)

        threads = ThreadPoolExecutor(workers.slots)
        running = {threads.submit(drive) for _ in waiting[: workers.slots]}
        try:
            while running:  # on Windows, Ctrl-C does not end a wait that has no time limit
                ended, running = wait(running, 0.2, FIRST_EXCEPTION)
                for thread in ended:
                    thread.result()
        except OutputError as error:  # of the ledger, or of any task's destination
            self._result.errors.append(f"{error}. The same command resumes the import")
        finally:
            self._has_ended = True
            threads.shutdown(wait=False)
            wait(running, _LAST_ANSWER_SECONDS)

    def final_result(self, ui: str | None) -> ImportResult:
        result, report, links = self._result, self._report, ui_at(ui) if ui else None
        if report.blocks:  # advice on one log with no block would seem to be about them all
            report.advice.clear()
        for count in vars(result).keys() & vars(report).keys():  # of files, blocks and lines
            setattr(result, count, getattr(report, count))
        result.incident_count = self._worst.incident_count
        result.incidents = [found.as_row(links) for found in self._worst.incidents]
        result.startups = [found.as_row(links) for found in self._worst.startups]
        if self.end_ns:
            result.start, result.end = iso(self._start_ns), iso(self.end_ns)
        if self._tally.rejected and (receiver := self._template.receiver):
            result.rejected_spans = self._tally.rejected
            result.errors.append(str(self._tally.rejection(receiver.name)))
        return result

    def _unless_finished(self, unit: Unit) -> _UnitState | None:
        result, report = self._result, self._report
        number = unit_number(unit.files, self._template.settings)
        if known := not self._force and self._ledger.finished(number):
            result.unchanged_files += len(unit.files)
            report.incomplete_blocks += known.incomplete_blocks
            report.skipped_lines += known.skipped_lines
            report.warnings += known.warnings
            self.samples[number] = known.samples
            self._worst.absorb(known.worst)
            return None
        size = sum(file.size for file in unit.files)
        result.unfinished_files += len(unit.files)
        result.bytes_total += size
        return _UnitState(unit, number, size)

    def _attempt(self, state: _UnitState, workers: Workers) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            if self._has_ended:
                return
            job = partial(work, self._task_for(state, workers))
            try:
                outcome = workers.run(job, partial(self._answer, state))
            except WorkerLost as error:
                with self._lock:
                    self._release(state)
                    if attempt == _ATTEMPTS:
                        cause = f"its worker failed {_ATTEMPTS} times ({error})"
                        self._report.add(Notice("error", cause, state.unit.files[-1].name))
            else:
                with self._lock:
                    return self._conclude(state, outcome)

    def _task_for(self, state: _UnitState, workers: Workers) -> ImportTask:
        """A unit that is a large part of the import reads on that part of this machine's cores."""
        cores = workers.slots if isinstance(workers, LocalWorkers) else 1
        readers = max(round(cores * state.size / max(self._result.bytes_total, 1)), 1)
        settings = self._template.settings
        arguments = settings.arguments.only_for(file.name for file in state.unit.files)
        return replace(
            self._template,
            files=state.unit.files,
            plane=state.unit.plane,
            settings=replace(settings, jobs=Jobs(readers, only_if_large=True), arguments=arguments),
            receiver_has_answered=self.end_ns > 0,
            max_batch_spans=self._max_rate / 2 if self._max_rate else math.inf,
        )

    def _answer(self, state: _UnitState, message: Message) -> Grant | None:
        with self._lock:
            match message:
                case Begin():
                    self._release(state)
                    state.notices_seen = 0
                case Claim() if not self._has_ended:
                    self._show_progress(state, min(message.bytes_read, state.size))
                    return self._grant(state, message.pieces)
                case Sent():
                    self._record(state, message)
                case Notice():
                    self._pass_on(state, message)
        return None

    def _grant(self, state: _UnitState, pieces: list[Piece]) -> Grant:
        """A piece is granted if it outranks what the ledger holds and what is in flight."""
        sent = self._ledger.ranks([piece.key for piece in pieces], this_run_only=self._force)
        wanted, in_flight = [], self._ranks_in_flight
        for piece in pieces:
            key, rank, _, stall = piece
            if stall and not self._force and (cut := self._ledger.cut_copy(stall, state.number)):
                sent.pop(key, None)
                self._report.add(_on_cut_stall(cut, stall))
            wanted.append(rank > sent.get(key, -1) and rank > in_flight.get(key, -1))
            if wanted[-1]:
                in_flight[key] = rank
                state.in_flight.append(piece)
        now, spans = time.monotonic(), sum(piece.span_count for piece in state.in_flight)
        self._next_send = max(self._next_send, now) + spans / (self._max_rate or math.inf)
        return Grant(wanted, self._next_send - now)

    def _record(self, state: _UnitState, sent: Sent) -> None:
        spans = sum(piece.span_count for piece in state.in_flight)
        state.spans_answered += spans
        self._tally.add(spans, sent.answer)
        self._result.spans = self._tally.accepted
        self._start_ns = min(self._start_ns, sent.start_ns)
        self.end_ns = max(self.end_ns, sent.end_ns)
        if sent.answer.rejected_spans:
            state.any_rejected = True
        else:
            self._ledger.record(state.in_flight, state.number)
        self._release(state)

    def _release(self, state: _UnitState) -> None:
        while state.in_flight:
            self._ranks_in_flight.pop(state.in_flight.pop().key, None)

    def _pass_on(self, state: _UnitState, notice: Notice) -> None:
        state.notices_seen += 1
        if state.notices_seen > state.notices_shown and notice not in self._notes:
            self._report.add(notice)
            if notice.level == "note":
                self._notes.add(notice)
        state.notices_shown = max(state.notices_shown, state.notices_seen)

    def _conclude(self, state: _UnitState, outcome: TaskOutcome) -> None:
        """The losses in the task's report have been counted already, from its notices."""
        self._release(state)
        result, report, told, files = self._result, self._report, outcome.report, state.unit.files
        report.files += told.files
        report.other_files += told.other_files
        report.blocks += told.blocks
        report.incomplete_blocks += told.incomplete_blocks
        report.duplicate_blocks += told.duplicate_blocks
        report.filtered_traces += told.filtered_traces
        report.bytes_read += told.bytes_read
        report.advice += (text for text in told.advice if text not in report.advice)
        if outcome.fatal:
            raise OutputError(outcome.fatal)
        if outcome.stopped:
            return
        self._worst.absorb(outcome.worst)
        result.withheld_traces += outcome.withheld
        result.spans_sent_before += outcome.spans - state.spans_answered
        self._show_progress(state, state.size)
        if state.any_rejected:
            return
        result.unfinished_files -= len(files)
        self.samples[state.number] = outcome.samples
        if all(file.version for file in files) and not (outcome.withheld or told.unreadable_files):
            losses = told.incomplete_blocks, told.skipped_lines, told.warnings
            self._ledger.finish(state.number, Finished(*losses, outcome.samples, outcome.worst))

    def _show_progress(self, state: _UnitState, bytes_done: int) -> None:
        self._result.bytes_done += bytes_done - state.bytes_shown
        state.bytes_shown = bytes_done
        if self._on_progress:
            self._on_progress(self._result)


def _on_cut_stall(cut_trace_id: str, stall: StallCopy) -> Notice:
    is_same = cut_trace_id == stall.trace_id
    whole = "under the same ids, and a backend may show both" if is_same else f"as {stall.trace_id}"
    cause = f"trace {cut_trace_id} was sent when this log held only a part of that stall"
    return Notice("warning", f"{cause}; the whole stall goes out {whole}", stall.file)
