"""CSV and TSV exports, however a spreadsheet saved them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.common.ticks import TICK, Tick
from klog2otel.envelopes import structured
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler
from klog2otel.envelopes.splitting import NumberedText, Warn

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_QUOTED_CELL = re.compile(
    rf'(?:^|([,;\t|]) ?)"(?:{KLOG_CLOCK}[^"\n]{{0,300}})?Trace[^"\n]{{0,30}}""', re.M
)


@dataclass(frozen=True)
class Table:
    separator: str
    columns: list[str]  # empty where there is no header


def find_table(sample: str) -> Table | None:
    for text in sample.split("\n", _TITLE_LINES)[:_TITLE_LINES]:
        if structured.LOG_TEXT.search(text) or text.startswith("{"):
            break
        if not text.startswith("|") and (table := _header(text)):
            return table
    if cell := _QUOTED_CELL.search(sample):
        return Table(cell[1] or _separator_after_first_cell(sample[cell.start() :]), [])
    return None


def _header(text: str) -> Table | None:
    with suppress(csv.Error):
        rows = [
            (s, next(csv.reader([text], delimiter=s, skipinitialspace=True), []))
            for s in _SEPARATORS
        ]
        separator, columns = max(rows, key=lambda row: len(row[1]))
        roles = [role[0] for column in columns if (role := structured.role_of(column))]
        if "message" in roles and len(columns) > 1:
            return Table(separator, columns)
    return None


def _separator_after_first_cell(text: str) -> str:
    closing = re.match(r'"[^"]*(?:""[^"]*)*"([,;\t|])', text)
    return closing[1] if closing else ","


def lines(
    runs: Iterable[NumberedText | Tick], table: Table, peeler: Peeler, warn: Warn
) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ENTRY_BYTES))
    texts = (
        row for run in runs if run is not TICK for row in io.StringIO(run[1].replace("\r", ""))
    )
    reader = csv.reader(texts, delimiter=table.separator, skipinitialspace=_pads_cells(table))
    while True:
        line = Line("", reader.line_num + 1, peeler.origin)
        try:
            cells = next(islice(reader, 1), None)
        except csv.Error as error:
            warn(line.number, f"this row cannot be read: {error}")
            continue
        if cells is None:
            break
        record = _record(cells, table)
        found = structured.unpack(record, line, peeler.partials, holds_block=True)
        if found and not line.held and cells != table.columns and peeler.peel(line):
            yield line
    yield from peeler.leftovers()


def _pads_cells(table: Table) -> bool:
    return table.separator != "\t"


def _record(cells: list[str], table: Table) -> dict[str, str]:
    extra = len(cells) - len(table.columns)
    if table.columns and extra > 0 and any(cells[-extra:]):  # the message was not quoted
        roles = [(structured.role_of(column) or ("",))[0] for column in table.columns]
        at = roles.index("message")
        cells[at : at + extra + 1] = [table.separator.join(cells[at : at + extra + 1])]
    names = [name or f"#{index}" for index, name in enumerate(table.columns)]
    names += (f"#{index}" for index in range(len(names), len(cells)))
    return dict(zip(names, cells, strict=False))
