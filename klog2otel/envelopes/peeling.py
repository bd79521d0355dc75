"""Take envelopes off a line, outermost first, until the process's own text is left."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from klog2otel.common.background import TICK, Tick
from klog2otel.common.klog_format import begins_as_log_text, looks_like_log_text
from klog2otel.envelopes import audit_events, loggers, pieces, sections, stamps, structured
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.line import Line, NumberedText
from klog2otel.envelopes.prefixes import Prefixes
from klog2otel.records.provenance import Origin

_Peel = Callable[[Line, FileContext], bool]

# Each takes its envelope off and returns True, or leaves the line as it is. It is tried only on a
# line whose first character fits the pattern beside it.
_ENVELOPES: tuple[tuple[str, _Peel], ...] = (
    (r"\{", structured.peel),
    (r"[^\s{]", stamps.peel_journal),
    (r"\d", stamps.peel_iso),
    ("A", audit_events.peel_legacy),
    ("[tl]", loggers.peel_pairs),
    (r"(?i)[\sdinwecpf]", loggers.peel_level),
    ("r", loggers.peel_raft),
    ("[Ea-z]", stamps.peel_aws_output),
    (r"[\dA-Za-z]", stamps.peel_console_date),
)
_MAX_LAYERS = 10
_RSYSLOG_NEWLINE, _RSYSLOG_TAB = "#012", "#011"


class Peeler:
    """Peels the lines of one file, which must be given in the file's order."""

    def __init__(self, origin: Origin, context: FileContext, begins_in_body: bool) -> None:
        self._file_origin = origin
        self.section = origin  # with what the last heading told; each line begins with it
        self._runs: dict[Origin, Origin] = {}  # the latest run of k3s, where no envelope names it
        self.context = context
        self._prefixes = Prefixes()
        self._in_document = self._in_no_log_section = False
        self._pieces = pieces.Pieces(context, begins_in_body)

    @property
    def origin_of_next(self) -> Origin | None:
        """None if the next line may be the rest of an earlier one, or of a part that is no log."""
        is_outside_log = self._in_document or self._in_no_log_section
        if is_outside_log or self.context.split_lines or self._pieces.cut:
            return None
        return self._runs.get(self.section, self.section)

    def lines(self, texts: Iterable[NumberedText | Tick]) -> Iterator[Line | Tick]:
        for numbered in texts:
            if numbered is TICK:
                yield TICK
            elif line := self.line(numbered[1], numbered[0]):
                yield line

    def line(self, text: str, number: int) -> Line | None:
        if self._is_no_log(text):
            return None
        is_bare = begins_as_log_text(text) and _RSYSLOG_NEWLINE not in text and '":' not in text
        if is_bare and self._pieces.may_skip(text):
            return Line(text, number, self._runs.get(self.section, self.section))
        line = Line(text, number, self.section)
        return line if self.peel(line) else None

    def leftovers(self) -> Iterator[Line]:
        """Ask last. A split line may have lost its end."""
        yield from filter(self.peel, self.context.take_unfinished())

    def peel(self, line: Line) -> bool:
        """False if nothing of the line is to be passed on."""
        if section := sections.origin_under(line.text, self._file_origin):
            self.section, self._in_no_log_section = section, bool(sections.heads_no_log(line.text))
        is_record = line.text.startswith('{"')
        line.text = line.text.removeprefix("\ufeff")  # of a second file, joined to the first
        for _ in range(_MAX_LAYERS):
            if line.withheld or not line.text or begins_as_log_text(line.text):
                break
            if not self._peel_one(line):
                break
        if line.withheld or self._pieces.withholds(line, is_record):
            return False
        if _RSYSLOG_NEWLINE in line.text and looks_like_log_text(line.text):
            line.text = line.text.replace(_RSYSLOG_NEWLINE, "\n").replace(_RSYSLOG_TAB, "\t")
        if line.fields and (run := sections.origin_of_run(line)):
            self._runs[line.origin] = run
        if self._runs:
            line.origin = self._runs.get(line.origin, line.origin)
        return True

    def _is_no_log(self, text: str) -> bool:
        if self._in_no_log_section:
            return not sections.origin_under(text, self._file_origin)
        goes_on = self._in_document and sections.continues_document(text)
        self._in_document = goes_on or bool(sections.begins_document(text))
        return self._in_document

    def _peel_one(self, line: Line) -> bool:
        for peel in _envelopes_from(line.text[0]):
            if peel(line, self.context):
                return True
        if (line.caller or line.fields) and not looks_like_log_text(line.text):
            return False  # it is a logger's message, which has no prefix
        return self._pieces.withholds_fragment(line) or self._prefixes.peel(line)


@lru_cache(maxsize=256)
def _envelopes_from(character: str) -> list[_Peel]:
    return [peel for first, peel in _ENVELOPES if re.match(first, character)]
