"""CSV and TSV exports, however a spreadsheet saved them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from klog2otel.common.klog_format import LOG_TEXT, TIME_OF_DAY, looks_like_log_text
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes import audit_events, pieces, structured
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.field_names import record_of_unnamed, role_of
from klog2otel.envelopes.line import Line, NumberedText
from klog2otel.envelopes.peeling import Peeler

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_HAS_TIME = re.compile(TIME_OF_DAY).search  # as a row may, but no header
_LONE_COLUMNS = ("@message", "log_s", "textPayload")  # any other word may be a title
# Without a header, a table shows itself by log text in a cell whose quotes are doubled.
_QUOTED_CELL = re.compile(rf'(?:^|([,;\t|]) ?)"{LOG_TEXT}[^"\n]{{0,330}}""(?![ ,;\t|]|$)', re.M)
_FIRST_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"([,;\t|])')
_QUOTED_LOG_TEXT = re.compile(rf'"{LOG_TEXT}[^"\n]{{0,330}}""').search


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    columns: list[str]  # empty where there is no header
    header_line: int = 0  # a title may stand above it

    def column_for(self, role_name: str) -> int | None:
        roles = {n: role for n, name in enumerate(self.columns) if (role := role_of(name))}
        matching = (n for n, role in roles.items() if role.name == role_name)
        return min(matching, key=lambda n: roles[n].rank, default=None)

    @cached_property
    def keys(self) -> list[str]:
        return [name or f"#{index}" for index, name in enumerate(self.columns)]

    @cached_property
    def message_column(self) -> int | None:
        return self.column_for("message")

    @cached_property
    def has_event_columns(self) -> bool:
        return audit_events.are_event_columns(self.columns)

    @property
    def has_content(self) -> bool:
        return self.message_column is not None or self.has_event_columns

    def rows(self, texts: Iterator[str]) -> Iterator[list[str]]:
        return csv.reader(texts, delimiter=self.separator, skipinitialspace=self.separator != "\t")

    def is_header(self, cells: list[str]) -> bool:
        """Files that were joined repeat it."""
        names = map(audit_events.column_named, cells)
        return len(cells) == len(self.columns) and all(map(str.__eq__, names, self.columns))


def find_table(sample: str) -> CsvLayout | None:
    for header, table in _possible_headers(sample):
        if table.has_content and (len(table.columns) > 1 or header.strip('"') in _LONE_COLUMNS):
            return table
    may_have_cells = not sample.startswith("{") and _QUOTED_LOG_TEXT(sample)  # the search is slow
    if may_have_cells and (cell := _QUOTED_CELL.search(sample)):
        first_cell = _FIRST_CELL.match(sample, cell.start())
        return CsvLayout(cell[1] or (first_cell[1] if first_cell else ","), [])
    return None


def header_with_times(sample: str) -> int | None:
    """The line of the first header that names a column of times."""
    for _, table in _possible_headers(sample):
        if table.column_for("stamp") is not None and len(table.columns) > 1:
            return table.header_line
    return None


def _possible_headers(sample: str) -> Iterator[tuple[str, CsvLayout]]:
    for number, text in enumerate(sample.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        if (
            looks_like_log_text(text)
            or text.startswith("{")
            or '{"' in text
            or pieces.is_fragment(text)
        ):
            break
        if not (text.startswith("|") or _HAS_TIME(text)) and (table := _table_under(text, number)):
            yield text, table


def _table_under(header: str, number: int) -> CsvLayout | None:
    with suppress(csv.Error):
        cells = {
            separator: next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])
            for separator in _SEPARATORS
        }
        separator = max(cells, key=lambda separator: len(cells[separator]))
        return CsvLayout(separator, list(map(audit_events.column_named, cells[separator])), number)
    return None


def lines(texts: Iterator[NumberedText], table: CsvLayout, peeler: Peeler) -> Iterator[Line]:
    row: list[NumberedText] = []  # the lines of the current row, which may have to be read again
    again: deque[NumberedText] = deque()

    def next_line() -> str:
        row.append(again.popleft() if again else next(texts))
        return row[-1][1] + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ENTRY_BYTES))
    reader = table.rows(iter(next_line, None))
    while True:
        row.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            peeler.context.warn(row[0][0], f"this row cannot be read: {error}")
            continue
        (number, first_line), *later_lines = row
        line = Line("", number, peeler.section)
        if number <= table.header_line or not any(cells) or table.is_header(cells):
            continue
        if _is_damaged_event(cells, first_line, bool(later_lines), table, peeler.context):
            audit_events.hand_on_damaged(",".join(cells), line, peeler.context)
            again.extendleft(reversed(later_lines))
            reader = table.rows(iter(next_line, None))  # the old one may have met the file's end
            yield line
        elif structured.unpack(_record(cells, table), line, peeler.context) and peeler.peel(line):
            yield line


def _is_damaged_event(
    cells: list[str], first_line: str, runs_on: bool, table: CsvLayout, context: FileContext
) -> bool:
    """An event takes one line and fills its row. A cut one runs on into the next row."""
    missing = len(table.columns) - len(cells)
    fits = missing == 0 or (missing < 0 and not any(cells[missing:])) or not table.columns
    if fits and not runs_on:
        return False
    if table.has_event_columns:
        return not fits and len(cells) > 1
    if context.may_hold_bodies and not fits:
        return any(map(looks_like_log_text, cells)) or shows_event(first_line)
    return (runs_on or missing > 0) and shows_event(first_line)


def _record(cells: list[str], table: CsvLayout) -> dict[str, Any]:
    if not table.columns:
        return record_of_unnamed(cells)
    extra, at = len(cells) - len(table.columns), table.message_column
    if at is not None and extra > 0 and any(cells[-extra:]):  # the message was not quoted
        cells[at : at + extra + 1] = [table.separator.join(cells[at : at + extra + 1])]
    return dict(zip(table.keys, cells, strict=False))
