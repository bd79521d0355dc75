"""A span that was sent cannot be corrected, so what a growing file may still change is withheld."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from klog2otel.common.scratch import Spool
from klog2otel.common.times import END_OF_TIME, MINUTE, SECOND, WIDEST_OFFSET
from klog2otel.diagnosis.process.stalls import LONGEST_REQUEST
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Conclusion, Traced, size_of
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Activity, LogRead
from klog2otel.records.starts import Boot, Start
from klog2otel.sources.discovery import Location, is_url
from klog2otel.sources.rotation import log_name

# How far the growing logs must have gone past the end of a thing before that thing is final.
_AUDIT_DELAY = 35 * SECOND  # a server may hold its audit events for 30 s, to write them together
_READY_LINE_DELAY = 2 * MINUTE
_AFTERMATH = 10 * MINUTE  # a process that died may be started again six minutes later
_ANSWER_DELAY = 30 * MINUTE

_GROWING_SECONDS = 300  # a file that changed so lately may still be growing
_AT_REST_SECONDS = 6  # longer than a hitch in a download, or klog's 5 s between two flushes
_LIVE_WITHIN = 10 * MINUTE
_ZONE_STEP = 30 * MINUTE


class _FileState(NamedTuple):
    modified: float
    size: int


class Growth:
    """Watches all the conclusions of a run, and then passes on the traces that are final."""

    def __init__(self, files: Sequence[Location]) -> None:
        self.withheld = 0
        self._began = time.time()
        self._new_files = {
            file: state
            for file in files
            if abs(self._began - (state := _state_of(file)).modified) < _GROWING_SECONDS
        }
        self.file_names = {file.name for file in self._new_files}  # those that may be growing
        self.log_count = len({log_name(file.name) for file in files})
        self._may_be_audited = self.log_count > 1
        self._growing: set[str] = set()
        self._cut: set[str] = set()  # the growing logs that end within a block or a line
        self._ends: dict[tuple[str, bool], int] = {}  # by log, and by whether of audit events

    def watching(self, conclusions: Iterable[Conclusion]) -> Iterator[Conclusion]:
        for record in conclusions:
            if isinstance(record, Activity):
                key = record.writer.log, record.is_audit_log
                self._ends[key] = max(self._ends.get(key, 0), record.end_ns)
            elif isinstance(record, LogRead) and record.growing:
                self._growing.add(record.log)
                self.withheld += record.withholds_block
                if record.withholds_block or record.ends_mid_line:
                    self._cut.add(record.log)
            yield record

    def final(
        self, records: Iterable[Traced], on_withheld: Callable[[Traced], None]
    ) -> Iterator[Traced]:
        """All but plain blocks wait until it is known where the logs end."""
        with closing(Spool[Traced](size_of)) as waiting:
            for record in records:
                if isinstance(record, Operation) and self._is_plain_block(record):
                    yield record
                else:
                    waiting.extend([record])
            for record in (record for page in waiting.drain() for record in page):
                if self._may_change(record):
                    self.withheld += 1
                    on_withheld(record)
                else:
                    yield record

    def _is_plain_block(self, operation: Operation) -> bool:
        if operation.evidence != "block" or operation.store_operations:
            return False
        self._may_be_audited |= operation.answer is not None
        return not (self._may_be_audited and _lacks_audit_event(operation))

    @cached_property
    def _known_until(self) -> int:
        """The time up to which every growing log has been written."""
        ends = (max(self._ends.get((log, of), 0) for of in (True, False)) for log in self._growing)
        return min(filter(None, ends), default=END_OF_TIME)

    @cached_property
    def _audited_until(self) -> int:
        ends = (self._ends.get((log, True)) for log in self._growing)
        return min(filter(None, ends), default=END_OF_TIME)

    @cached_property
    def _has_only_audit_logs(self) -> bool:
        return all(is_audit_log for _, is_audit_log in self._ends)

    def _may_change(self, record: Traced) -> bool:
        if isinstance(record, Operation):
            return self._operation_may_change(record)
        if isinstance(record, Stall):
            return self._stall_may_change(record)
        if isinstance(record, Start):
            awaits_events = record.end_ns + _AUDIT_DELAY > self._audited_until
            return awaits_events or self._start_may_change(record)
        if isinstance(record, Boot) and any(map(self._start_may_change, record.starts)):
            return True
        return record.end_ns + _AFTERMATH > self._known_until

    def _operation_may_change(self, operation: Operation) -> bool:
        if operation.evidence == "block":
            # Another request that fits etcd's work as well may yet be logged.
            may_lose_join = self._may_overlap_later_request(operation.end_ns)
            return self._awaits_event(operation) or (
                may_lose_join and bool(operation.store_operations)
            )
        if operation.evidence == "audit":
            if operation.damage and operation.start_ns + _ANSWER_DELAY > self._audited_until:
                return True
            if self._has_only_audit_logs:
                return False
        # A request may yet get a block, and etcd's work a request, and so another trace.
        return self._may_overlap_later_request(operation.end_ns)

    def _stall_may_change(self, stall: Stall) -> bool:
        """The last stall of a finished copy counts as over if storage answered again."""
        if not self._may_overlap_later_request(max(request.end_ns for request in stall.requests)):
            return False
        if not _shows_recovery(stall) or any(map(self._awaits_event, stall.requests)):
            return True
        return not self._is_finished_copy

    @cached_property
    def _is_finished_copy(self) -> bool:
        """A single log with old, whole lines, that nothing writes to. This may wait a moment."""
        modified = max(state.modified for state in self._new_files.values())
        if self._cut or self.log_count > 1 or _is_live(self._known_until, modified):
            return False
        time.sleep(max(min(modified, self._began) + _AT_REST_SECONDS - time.time(), 0))
        return all(_state_of(file) == state for file, state in self._new_files.items())

    def _start_may_change(self, start: Start) -> bool:
        if (log := start.writer.log) not in self._growing:
            return False
        if log in self._cut and start.end_ns >= self._ends.get((log, False), 0):
            return True  # the line that ends it may be the cut one
        if start.outcome == "ready not logged":
            return start.end_ns + _READY_LINE_DELAY > self._known_until
        return start.outcome == "unfinished"

    def _awaits_event(self, block: Operation) -> bool:
        return _lacks_audit_event(block) and block.end_ns + _AUDIT_DELAY > self._audited_until

    def _may_overlap_later_request(self, end_ns: int) -> bool:
        return end_ns + LONGEST_REQUEST > self._known_until


def _state_of(file: Location) -> _FileState:
    """As it is now, since a long import reads a file hours after it was listed."""
    if is_url(file.address):  # a store shows no object until it is whole
        return _FileState(file.modified or 0, file.size)
    try:
        status = os.stat(file.address)
    except OSError:
        return _FileState(0, 0)
    return _FileState(status.st_mtime, status.st_size)


def _is_live(last_line_ns: int, modified: float) -> bool:
    """Read in the wrong zone, a live log's last line is older than its file by just the offset."""
    lag = round(modified * SECOND) - last_line_ns
    is_offset = lag < WIDEST_OFFSET and (lag + SECOND) % _ZONE_STEP < 2 * SECOND
    return is_offset or time.time_ns() - last_line_ns < _LIVE_WITHIN


def _shows_recovery(stall: Stall) -> bool:
    """Clients that give up together also end together, but they print no storage step."""
    return not stall.end_inferred and any(
        request.split and (request.split.storage or request.split.storage_inferred)
        for request in stall.requests
        if request.end_ns >= stall.end_ns and not request.failure
    )


def _lacks_audit_event(block: Operation) -> bool:
    return block.is_request and bool(block.audit_id) and block.answer is None
