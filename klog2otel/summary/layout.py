"""Paragraphs, tables and citations as lines of a terminal."""

import re
import textwrap

from klog2otel.common.text import printable, shortened
from klog2otel.summary.data import SummaryData
from klog2otel.summary.tables import Table, named_server
from klog2otel.summary.wording import one_line

WIDTH = 100
INDENT = " " * 10  # the label of a table stands in it

_ROOM = WIDTH - len(INDENT)
_MAX_CUT = 6  # characters that a row's cells give up, to keep its place on the same line
_MAX_CITATION_LENGTH = 70
# The kubelet's folder of a pod is NAMESPACE_POD_UID, and holds a folder for each container.
_POD_FOLDER = re.compile(
    r"[^/_]+_(?P<pod>[^/_]+_[0-9a-f]{4})[0-9a-f-]{28,32}/(?P<container>[^/]+)/"
)


def wrapped(
    text: str, most_lines: int, indent: str = "", first_indent: str | None = None
) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent if first_indent is None else first_indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder=" …",
    )


def labelled(label: str, text: str) -> list[str]:
    return wrapped(text, 3, INDENT, label.ljust(len(INDENT)))


def place(server: str | None, citation: str, summary: SummaryData) -> str:
    """Where to look, without the parts of a path that tell nothing."""
    file = one_line(_POD_FOLDER.sub(_short_pod_folder, citation), _MAX_CITATION_LENGTH)
    named = one_line(named_server(server, citation, summary), 40)
    return printable(", ".join(filter(None, (named, file))))


def table_lines(table: Table, most_rows: int, summary: SummaryData) -> list[str]:
    """The first rows, and then the number of those that are left out."""
    if not (rows := table.rows[:most_rows]):
        return []
    cells = [list(map(printable, row.cells)) for row in rows]
    lines = _with_places(cells, [place(row.server, row.citation, summary) for row in rows])
    if left_out := table.total - len(rows):
        more = f"(+{left_out:,})"
        if len(f"{lines[-1]}  {more}") <= _ROOM:
            lines[-1] += f"  {more}"
        else:
            lines.append(more)
    return [table.label.ljust(len(INDENT)) + lines[0], *(INDENT + line for line in lines[1:])]


def _with_places(cells: list[list[str]], places: list[str]) -> list[str]:
    """Each row with its place beside it, or beneath it if both do not fit on one line."""
    rows, room_beside_place = _aligned(cells, _ROOM), _ROOM - 2 - max(map(len, places))
    if len(rows[0]) <= room_beside_place + _MAX_CUT and room_beside_place > _ROOM // 3:
        rows = _aligned(cells, room_beside_place)
        return [f"{row}  {where}".rstrip() for row, where in zip(rows, places, strict=True)]
    lines = []
    for row, where in zip(rows, places, strict=True):
        lines.append(row.rstrip())
        if where:
            lines.append(f"  [{one_line(where, _ROOM - 4)}]")
    return lines


def _aligned(cells: list[list[str]], room: int) -> list[str]:
    """Lines of equal length. The widest column gives way until they fit."""
    widths = [min(max(map(len, column)), room) for column in zip(*cells, strict=True)]
    while sum(width + 2 for width in widths if width) - 2 > room:
        widths[widths.index(max(widths))] -= 1
    return [
        "  ".join(shortened(cell, w).ljust(w) for cell, w in zip(row, widths, strict=True) if w)
        for row in cells
    ]


def _short_pod_folder(match: re.Match[str]) -> str:
    pod, container = match["pod"], match["container"]
    return f"…{pod}…/" if pod.startswith(container) else f"…{pod}…/{container}/"
