"""What the lines of one file share while their envelopes are taken off."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import structs

from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes.dates import Dates
from klog2otel.envelopes.line import Line
from klog2otel.records.provenance import Origin

TOO_LONG = f"an entry is longer than {MAX_ENTRY_BYTES >> 20} MiB, and is cut there"

_MAX_WRITERS = 64

Note = Callable[[str], None]
Warn = Callable[[int, str], None]


@dataclass(slots=True)
class _SplitLine:
    first: Line
    parts: list[str] = field(default_factory=list)
    size: int = 0


@dataclass
class FileContext:
    dates: Dates
    may_hold_bodies: bool  # of audit events; then log text is not sought in unknown places
    may_quote: bool  # it has the keys of notes or bodies, so log text in it may be no entry
    strings_are_lines: bool  # it is an export, even where it is cut
    docker_marks_ends: bool  # with \n, which shippers that copy Docker's keys strip
    warn: Warn  # something on this line is lost
    note: Note  # something is assumed; the user hears each note once
    names_clusters: bool = False  # it is an export whose records say which cluster they are from
    # Container runtimes split long lines into parts. These wait for their rest, by their stream.
    split_lines: dict[tuple[Origin, str], _SplitLine] = field(default_factory=dict)

    def join_parts(self, line: Line, stream: str, unfinished: bool) -> None:
        """Hold an unfinished line back, or give a final one all its earlier parts."""
        if not (unfinished or self.split_lines):
            return
        key = (line.origin, stream)
        whole = self.split_lines.pop(key, None) or _SplitLine(line)
        first = whole.first
        if whole.size <= MAX_ENTRY_BYTES:
            whole.parts.append(line.text)
            whole.size += len(line.text)
            if whole.size > MAX_ENTRY_BYTES and unfinished:
                self.warn(first.number, TOO_LONG)
        if unfinished and len(self.split_lines) < _MAX_WRITERS:
            self.split_lines[key] = whole
            line.withheld = True
        else:
            line.text, line.number = "".join(whole.parts), first.number
            line.stamp, line.outer_stamp = first.stamp, first.outer_stamp

    def take_unfinished(self) -> list[Line]:
        """The lines whose last part never came."""
        left, self.split_lines = self.split_lines.values(), {}
        return [structs.replace(it.first, text="".join(it.parts), withheld=False) for it in left]
