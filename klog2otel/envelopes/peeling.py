"""Take envelopes off a line, outermost first, until the process's own text is left."""

import re
from collections.abc import Callable, Iterable, Iterator

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.ticks import TICK, Tick
from klog2otel.envelopes import levels, logfmt, sections, stamps, structured, syslog
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.partials import Partials
from klog2otel.envelopes.prefixes import Prefixes
from klog2otel.envelopes.splitting import NumberedText
from klog2otel.records.origin import Origin

# Each takes its envelope off and returns True, or leaves the line as it is.
_ENVELOPES: tuple[Callable[[Line, Partials], bool], ...] = (
    structured.peel,
    syslog.peel,
    stamps.peel,
    logfmt.peel,
    levels.peel,
)
_MAX_LAYERS = 10
_BARE = re.compile(rf"Trace\[|{KLOG_CLOCK}\s").match


class Peeler:
    """Holds what one file's lines share: unfinished parts, known prefixes, the section."""

    def __init__(self, origin: Origin, partials: Partials) -> None:
        self._file_origin = self.origin = origin
        self.partials = partials
        self._prefixes = Prefixes()

    def lines(self, runs: Iterable[NumberedText | Tick]) -> Iterator[Line | Tick]:
        for run in runs:
            if run is TICK:
                yield TICK
                continue
            for number, text in enumerate(run[1].removesuffix("\n").split("\n"), run[0]):
                if line := self.line(text, number):
                    yield line
        yield from self.leftovers()

    def line(self, text: str, number: int) -> Line | None:
        line = Line(text, number, self.origin)
        return line if (_BARE(text) and "#012" not in text) or self.peel(line) else None

    def leftovers(self) -> Iterator[Line]:
        return filter(self.peel, self.partials.leftovers())

    def peel(self, line: Line) -> bool:
        """False if nothing of the line is to be passed on yet."""
        if section := sections.origin_under(line.text, self._file_origin):
            self.origin = section
        line.text = line.text.removeprefix("\ufeff")  # of a second file, joined to the first
        for _ in range(_MAX_LAYERS):
            if not line.text or _BARE(line.text):
                break
            for peel in _ENVELOPES:
                if peel(line, self.partials):
                    break
            else:
                if (line.caller and "Trace[" not in line.text) or not self._prefixes.peel(line):
                    break
            if line.held:
                return False
        if "#012" in line.text and "Trace" in line.text:  # rsyslog's newline
            line.text = line.text.replace("#012", "\n").replace("#011", "\t")
        return True
