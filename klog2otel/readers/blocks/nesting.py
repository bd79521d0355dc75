"""Which item holds which. Brackets decide, since indentation does not survive every paste."""

from collections.abc import Sequence

from klog2otel.readers.blocks.draft import Row


def by_brackets(rows: Sequence[Row]) -> tuple[list[int], int | None]:
    """Each row's parent (0 is the header, n is row n-1), and how many brackets stay open.

    That count is None if a bracket or an indent shows that a line is missing.
    """
    parents = []
    stack = [0]
    sound = True
    for index, (indent, mark, _, _, _, _, _, closers) in enumerate(rows, 1):
        parents.append(stack[-1])
        if indent and len(indent) != len(stack) - 1:
            sound = False
        if mark == "[":
            stack.append(index)
        if closers:
            sound = sound and len(closers) < len(stack)
            del stack[max(len(stack) - len(closers), 1) :]
    return parents, len(stack) - 1 if sound else None


def by_indent(rows: Sequence[Row]) -> list[int]:
    """For a damaged block. At worst an item lands on an ancestor of its true parent."""
    parents = []
    stack = [0]
    for index, (indent, mark, _, _, _, _, _, closers) in enumerate(rows, 1):
        del stack[len(indent) + 1 :]
        parents.append(stack[-1])
        if mark == "[":
            stack.append(index)
        if closers:
            del stack[max(len(indent) + (mark == "[") + 1 - len(closers), 1) :]
    return parents


def in_printed_order(rows: list[Row]) -> list[Row] | None:
    """Lines that a log store reordered: the likeliest order whose brackets and clocks agree."""
    by_clock = sorted(rows, key=lambda row: (row[5], row[6], _rank_in_tie(row)))
    sound = [
        candidate
        for candidate in (rows[::-1], rows, by_clock)
        if by_brackets(candidate)[1] == 0 and _indents_agree(candidate)
    ]
    return min(sound, key=_steps_back, default=None)


def _rank_in_tie(row: Row) -> tuple[int, int]:
    return (0, len(row[0])) if row[1] == "[" else (1, 2 * -len(row[0]) + bool(row[7]))


def _indents_agree(rows: Sequence[Row]) -> bool:
    return not any(row[0] for row in rows) or by_indent(rows) == by_brackets(rows)[0]


def _steps_back(rows: Sequence[Row]) -> int:
    """How often a clock is earlier than that of the sibling before it."""
    latest: dict[int, tuple[str, str]] = {}
    count = 0
    for index, (row, parent) in enumerate(zip(rows, by_brackets(rows)[0], strict=True), 1):
        clock = latest[index] = (row[5], row[6])
        before = latest.get(parent, clock)
        crosses_midnight = {before[0][:2], clock[0][:2]} == {"23", "00"}
        count += (clock < before) != crosses_midnight
        latest[parent] = clock
    return count
