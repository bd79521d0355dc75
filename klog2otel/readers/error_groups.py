"""Warning, error and fatal lines grouped by shape, so that what no rule knows can still be shown.

A line's shape is the statement that printed it, and its words without the names and numbers.
"""

import re
from collections import Counter
from functools import lru_cache

from msgspec import structs

from klog2otel.common.limits import MAX_ERROR_SHAPES
from klog2otel.error_classes import classify
from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.classed import is_routine, target_of
from klog2otel.records.facts import ErrorGroup, Fact, FactKind
from klog2otel.records.provenance import Writer

# One statement that prints ever new names must leave room for the others.
_MAX_SHAPES_OF_STATEMENT = 20
_SHAPE_LENGTH = 600  # characters of a line that decide its shape
_WITHOUT_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_NAME = re.compile(
    r'\\"[^"]{0,300}\\"'  # quoted within a quoted error
    r'|(?<= )"[^"\s]{0,300}"'
    r'|(?<==)"[^"\s]{0,300}"'
    r'|(?<![^\s"=])[^\s"=]*[0/*][^\s"=]*'  # a word with a digit, a path or a Go type
)

_Statement = tuple[object, ...]  # its program, severity, caller and the kind of fact that it tells


class ErrorGroups:
    """The groups of one log."""

    def __init__(self, asked: range | None) -> None:
        """`asked` is the time between --since and --until."""
        self._asked = asked
        self._groups: dict[tuple[_Statement, str | None], ErrorGroup] = {}
        self._shapes_of: Counter[_Statement] = Counter()
        self._overflow: ErrorGroup | None = None
        self._last_line_of: dict[str, int] = {}

    def group_of(self, entry: Entry, writer: Writer, fact: Fact | None) -> ErrorGroup:
        origin = writer.origin
        program = origin.host, origin.pod, origin.container, origin.unit, origin.stream
        statement = program, entry.severity, entry.caller, fact and fact.kind
        shape = shape_of(entry.text)
        if known := self._groups.get((statement, shape)):
            return known
        # Without a caller, nothing shows that two lines come from one statement.
        is_mixed = bool(entry.caller) and self._shapes_of[statement] >= _MAX_SHAPES_OF_STATEMENT
        key = statement, None if is_mixed else shape
        if key in self._groups:
            return self._groups[key]
        is_full = len(self._groups) >= MAX_ERROR_SHAPES
        if is_full and self._overflow:
            return self._overflow
        text = "" if is_full else entry.whole_text
        is_plain = fact is None or fact.kind in (FactKind.ERROR, FactKind.API_CALL_FAILED)
        group = ErrorGroup(
            writer=writer,
            example=entry.quote(),
            count=0,
            start_ns=0,
            end_ns=0,
            kind=fact.kind if fact and not is_full else None,
            error=classify(text),
            target=target_of(text),
            is_routine=is_plain and bool(is_routine(text[:4000])),
            is_mixed=is_mixed or is_full,
        )
        if is_full:
            self._overflow = group
        else:
            self._groups[key] = group
            self._shapes_of[statement] += 1
        return group

    def count(self, entry: Entry, group: ErrorGroup) -> None:
        time = entry.time_ns or 0
        if self._asked and time in self._asked:
            group.in_range = group.in_range or structs.replace(
                group, example=entry.quote(), count=0, start_ns=0, end_ns=0
            )
            _count(group.in_range, time)
        _count(group, time)
        self._last_line_of[entry.file] = entry.line

    def finish(self, lines: int) -> list[ErrorGroup]:
        """`lines` is the length of the log, where it is known to go on past its last error."""
        groups = [*self._groups.values(), *filter(None, [self._overflow])]
        lines = max(lines, sum(self._last_line_of.values()))
        for group in groups:
            group.log_lines = lines
            if group.in_range:
                group.in_range.log_lines = lines
        return groups


def shape_of(text: str) -> str:
    return _shape(text[:_SHAPE_LENGTH].encode(errors="replace").translate(_WITHOUT_DIGITS))


@lru_cache(maxsize=512)
def _shape(text: bytes) -> str:
    shape = _NAME.sub("_", text.decode(errors="replace"))
    # Numbers differ in length, so a long line is not always cut at the same word.
    return shape[: _SHAPE_LENGTH // 3] if len(text) == _SHAPE_LENGTH else shape


def _count(group: ErrorGroup, time_ns: int) -> None:
    group.count += 1
    if time_ns > group.end_ns:
        group.end_ns = time_ns
    if time_ns and not 0 < group.start_ns <= time_ns:
        group.start_ns = time_ns
