"""Hands units of files to workers, answers their messages, and adds up what they did."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from klog2otel.batch.identity import Piece, StallCopy, unit_number
from klog2otel.batch.ledger import Finished, Ledger
from klog2otel.batch.planning import Unit
from klog2otel.batch.result import ImportResult, WorstFound
from klog2otel.batch.work import Begin, Claim, Grant, ImportTask, Message, Sent, TaskOutcome, work
from klog2otel.common.times import END_OF_TIME
from klog2otel.common.workers import LocalWorkers, WorkerLost, Workers
from klog2otel.delivery.answers import SendTally
from klog2otel.errors import OutputError
from klog2otel.options import Jobs
from klog2otel.report import Notice, Report
from klog2otel.sources.discovery import Location

_ATTEMPTS = 3
_LAST_ANSWER_SECONDS = 3  # once the run ends, batches in flight get this long to be recorded
_SUMMED = (
    "files",
    "other_files",
    "blocks",
    "incomplete_blocks",
    "duplicate_blocks",
    "filtered_traces",
    "bytes_read",
)


@dataclass
class _Unit:
    files: list[Location]
    number: int
    plane: str
    spans_answered: int = 0
    any_rejected: bool = False
    bytes_shown: int = 0
    notices_seen: int = 0  # in this attempt; an earlier one may have passed on more
    notices_shown: int = 0

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class Coordinator:
    def __init__(
        self,
        template: ImportTask,
        ledger: Ledger,
        report: Report,
        force: bool = False,
        max_rate: float | None = None,
        on_progress: Callable[[ImportResult], None] | None = None,
    ) -> None:
        self.result = ImportResult()
        self.rejections, self.worst = SendTally(), WorstFound()
        self.samples: dict[int, bytes] = {}
        self.start_ns, self.end_ns = END_OF_TIME, 0
        self._template = (
            replace(template, max_batch_spans=math.ceil(max_rate / 2)) if max_rate else template
        )
        self._ledger, self._report = ledger, report
        self._force, self._on_progress = force, on_progress
        self._claims = Claims(ledger, report, force, max_rate)
        self._lock = threading.RLock()
        self._ending = threading.Event()
        self._waiting: deque[_Unit] = deque()
        self._notes: set[Notice] = set()
        self._crash: BaseException | None = None

    def run(self, units: list[Unit], start_workers: Callable[[], Workers]) -> None:
        for files, plane in units:
            self._add(_Unit(files, unit_number(files, self._template.settings), plane))
        if not self._waiting:
            return
        self._waiting = deque(sorted(self._waiting, key=lambda unit: -unit.size))  # no long tail
        workers = start_workers()
        threads = [
            threading.Thread(target=self._drive, args=[workers], daemon=True)
            for _ in range(min(workers.slots, len(self._waiting)))
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive() and not self._ending.is_set():
                    self._ending.wait(0.02)  # an interrupted join would mark the thread as ended
        finally:
            self._ending.set()
            deadline = time.monotonic() + _LAST_ANSWER_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(deadline - time.monotonic(), 0))
        if self._crash:
            raise self._crash

    def _add(self, unit: _Unit) -> None:
        result, report = self.result, self._report
        result.bytes_total += unit.size
        known = None if self._force else self._ledger.finished(unit.number)
        if known is None:
            self._waiting.append(unit)
            result.unfinished_files += len(unit.files)
            return
        result.unchanged_files += len(unit.files)
        result.bytes_total -= unit.size
        report.incomplete_blocks += known.incomplete_blocks
        report.skipped_lines += known.skipped_lines
        report.warnings += known.warnings
        self.samples[unit.number] = known.samples
        self.worst.absorb(self._ledger.worst(unit.number))

    def _drive(self, workers: Workers) -> None:
        try:
            while unit := self._next_unit():
                self._attempt(unit, workers)
        except OutputError as error:
            self._end_run(str(error))
        except BaseException as error:
            self._crash = error
            self._ending.set()

    def _next_unit(self) -> _Unit | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting and not self._ending.is_set() else None

    def _attempt(self, unit: _Unit, workers: Workers) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            task = self._task_for(unit, workers)
            try:
                outcome = workers.run(partial(work, task), partial(self._answer, unit))
            except WorkerLost as error:
                with self._lock:
                    self._claims.release(unit.number)
                    if attempt == _ATTEMPTS:
                        cause = f"its worker failed {_ATTEMPTS} times ({error})"
                        self._report.add(Notice("error", cause, unit.files[-1].name))
                if self._ending.is_set():
                    return
            else:
                with self._lock:
                    self._conclude(unit, outcome)
                return

    def _task_for(self, unit: _Unit, workers: Workers) -> ImportTask:
        """A unit that is a large part of the import reads on that part of this machine's cores."""
        cores = workers.slots if isinstance(workers, LocalWorkers) else 1
        readers = max(round(cores * unit.size / max(self.result.bytes_total, 1)), 1)
        settings = self._template.settings
        arguments = settings.arguments.only_for(file.name for file in unit.files)
        return replace(
            self._template,
            files=unit.files,
            plane=unit.plane,
            settings=replace(settings, jobs=Jobs(readers, only_if_large=True), arguments=arguments),
            receiver_has_answered=self.end_ns > 0,
        )

    def _answer(self, unit: _Unit, message: Message) -> Grant | None:
        with self._lock:
            if isinstance(message, Claim):
                if not self._ending.is_set():
                    self._show_progress(unit, min(message.bytes_read, unit.size))
                    return self._claims.grant(unit.number, message.pieces)
            elif isinstance(message, Sent):
                self._record(unit, message)
            elif isinstance(message, Begin):
                self._claims.release(unit.number)
                unit.notices_seen = 0
            else:
                self._pass_on(unit, message)
        return None

    def _record(self, unit: _Unit, sent: Sent) -> None:
        spans = self._claims.spans_in_flight(unit.number)
        self.result.spans += spans - sent.rejected
        unit.spans_answered += spans
        self.start_ns = min(self.start_ns, sent.start_ns)
        self.end_ns = max(self.end_ns, sent.end_ns)
        if sent.rejected:
            unit.any_rejected = True
            self.rejections.rejected += sent.rejected
            self.rejections.reason = sent.reason or self.rejections.reason
        else:
            self._claims.record(unit.number)
        self._claims.release(unit.number)

    def _pass_on(self, unit: _Unit, notice: Notice) -> None:
        unit.notices_seen += 1
        if unit.notices_seen > unit.notices_shown and notice not in self._notes:
            self._report.add(notice)
            if notice.level == "note":
                self._notes.add(notice)
        unit.notices_shown = max(unit.notices_shown, unit.notices_seen)

    def _conclude(self, unit: _Unit, outcome: TaskOutcome) -> None:
        self._claims.release(unit.number)
        told = outcome.report
        for counter in _SUMMED:
            setattr(self._report, counter, getattr(self._report, counter) + getattr(told, counter))
        self._report.advice += (text for text in told.advice if text not in self._report.advice)
        if outcome.fatal:
            self._end_run(outcome.fatal)
        if outcome.fatal or outcome.stopped:
            return
        self.worst.absorb(outcome.worst)
        self.result.withheld_traces += outcome.withheld
        self.result.spans_sent_before += outcome.spans - unit.spans_answered
        self._show_progress(unit, unit.size)
        if unit.any_rejected:
            return
        self.result.unfinished_files -= len(unit.files)
        self.samples[unit.number] = outcome.samples
        has_versions = all(file.version for file in unit.files)
        if has_versions and not (outcome.withheld or told.unreadable_files):
            facts = Finished(
                told.incomplete_blocks, told.skipped_lines, told.warnings, outcome.samples
            )
            self._ledger.finish(unit.number, facts, outcome.worst)

    def _end_run(self, cause: str) -> None:
        with self._lock:
            if not self._ending.is_set():
                self.result.errors.append(f"{cause}. The same command resumes the import")
            self._ending.set()

    def _show_progress(self, unit: _Unit, bytes_done: int) -> None:
        self.result.bytes_done += bytes_done - unit.bytes_shown
        unit.bytes_shown = bytes_done
        if self._on_progress:
            self._on_progress(self.result)


class Claims:
    """A piece is granted if it outranks what the ledger holds and what other units have in flight.

    Each unit has at most one batch in flight.
    """

    def __init__(self, ledger: Ledger, report: Report, force: bool, max_rate: float | None) -> None:
        self._report = report
        self._ledger, self._force, self._max_rate = ledger, force, max_rate
        self._ranks_in_flight: dict[bytes, int] = {}
        self._granted: dict[int, list[Piece]] = {}  # by unit
        self._next_send = 0.0

    def grant(self, unit: int, pieces: list[Piece]) -> Grant:
        sent = self._ledger.ranks([piece.key for piece in pieces], this_run_only=self._force)
        wanted, in_flight = [], self._ranks_in_flight
        granted = self._granted[unit] = []
        for piece in pieces:
            key, rank, _, stall = piece
            if stall and not self._force and (cut := self._ledger.cut_copy(stall, unit)):
                sent.pop(key, None)
                self._report.add(_on_cut_stall(cut, stall))
            wanted.append(rank > sent.get(key, -1) and rank > in_flight.get(key, -1))
            if wanted[-1]:
                in_flight[key] = rank
                granted.append(piece)
        if not self._max_rate:
            return Grant(wanted)
        now = time.monotonic()
        self._next_send = max(self._next_send, now) + self.spans_in_flight(unit) / self._max_rate
        return Grant(wanted, self._next_send - now)

    def spans_in_flight(self, unit: int) -> int:
        return sum(piece.span_count for piece in self._granted.get(unit, ()))

    def record(self, unit: int) -> None:
        """The unit's batch was accepted."""
        self._ledger.record(self._granted.get(unit, ()), unit)

    def release(self, unit: int) -> None:
        for piece in self._granted.pop(unit, ()):
            self._ranks_in_flight.pop(piece.key, None)


def _on_cut_stall(cut_trace_id: str, stall: StallCopy) -> Notice:
    is_same = cut_trace_id == stall.trace_id
    whole = "under the same ids, and a backend may show both" if is_same else f"as {stall.trace_id}"
    cause = f"trace {cut_trace_id} was sent when this log held only a part of that stall"
    return Notice("warning", f"{cause}; the whole stall goes out {whole}", stall.file)
