"""Container runtimes split long lines into parts; this joins them again."""

from dataclasses import replace

from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes.line import Line
from klog2otel.records.origin import Origin

_MAX_WRITERS = 64


class Partials:
    def __init__(self, docker_marks_ends: bool) -> None:
        # Docker ends a whole line with \n, but shippers that copy its keys strip that.
        self.docker_marks_ends = docker_marks_ends
        self._open: dict[tuple[Origin, str], tuple[Line, list[str], int]] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def join(self, line: Line, stream: str, unfinished: bool) -> None:
        """Hold an unfinished line back, or give a final one all its earlier parts."""
        if not (unfinished or self._open):
            return
        key = (line.origin, stream)
        first, parts, size = self._open.pop(key, (line, [], 0))
        parts.append(line.text)
        size += len(line.text)
        if unfinished and size < MAX_ENTRY_BYTES and len(self._open) < _MAX_WRITERS:
            self._open[key] = (first, parts, size)
            line.held = True
        else:
            line.text, line.number, line.stamp = "".join(parts), first.number, first.stamp

    def leftovers(self) -> list[Line]:
        lines = [
            replace(first, text="".join(parts), held=False)
            for first, parts, _ in self._open.values()
        ]
        self._open.clear()
        return lines
