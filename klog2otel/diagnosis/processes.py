"""Keeps the lines of several processes in one log apart."""

from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.diagnosis.process import Brief, Process
from klog2otel.readers.blocks.records import Entry
from klog2otel.records.origin import Origin

_ATTENTION_LINES = 2000


class Processes:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._open: dict[tuple[Origin, str | None], Process] = {}
        self._latest: dict[Origin, Process] = {}
        self._last: tuple[Origin | None, str | None, Process | None] = None, None, None
        self.attention = 0  # lines for which to read on, since a startup is under way

    def of(self, origin: Origin, pid: str | None) -> Process:
        """A line without a process id, such as a panic's, is the latest process's."""
        if origin is self._last[0] and pid == self._last[1] and self._last[2]:
            return self._last[2]
        process = self._open.get((origin, pid)) or (None if pid else self._latest.get(origin))
        if process is None:
            if len(self._open) >= MAX_PROCESSES:
                oldest = self._open.pop(next(iter(self._open)))
                self._latest.pop(oldest.origin, None)
                oldest.finish()
            process = self._open[origin, pid] = Process(origin, pid, self._brief)
        self._latest[origin] = process
        self._last = origin, pid, process
        return process

    def add_entry(self, entry: Entry) -> None:
        process = self.of(entry.origin, entry.pid)
        if process.add_entry(entry):
            place = entry.origin._replace(instance=None)
            for other in self._open.values():
                if other is not process and other.origin._replace(instance=None) == place:
                    if _may_replace(process, other):
                        other.note_successor()
        self.attention = _ATTENTION_LINES if process.starting else max(self.attention - 1, 0)

    def tick(self) -> None:
        for process in self._open.values():
            process.tick()

    def finish(self) -> None:
        for process in self._open.values():
            process.finish()


def _may_replace(new: Process, old: Process) -> bool:
    """Two log streams that tell nothing else about themselves may be two machines'."""
    return new.origin == old.origin or bool(new.origin.host or new.origin.container)
