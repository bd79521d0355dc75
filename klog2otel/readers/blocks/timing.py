"""From a block's printed numbers to the start and end of each item.

A header's clock is its start, and END gives its length. A step's clock is its end. A nested
trace's clock is its start, but its milliseconds run until the block was printed, so its end
has to be inferred.
"""

import re
from collections.abc import Sequence

from klog2otel.common.klog_format import unescaped
from klog2otel.common.limits import MAX_DEPTH
from klog2otel.common.times import DAY, HOUR, MINUTE, MS, SECOND
from klog2otel.readers.blocks import grammar, nesting
from klog2otel.readers.blocks.draft import Block, Draft, Header
from klog2otel.readers.blocks.grammar import ItemLine, OldStep
from klog2otel.readers.blocks.roles import WEBHOOK_CALLS
from klog2otel.readers.blocks.subjects import printed_item
from klog2otel.records.operations import Level, Step

_STRAY = 10 * SECOND  # a clock further outside its block belongs to another
_CLOCK_CHANGES = (0, HOUR, -HOUR, 30 * MINUTE, -30 * MINUTE)
_SIBLING_SEARCH = 200  # items
# An old step has no closing mark. It ends at a border, a quote, or the next line's timestamp.
_AFTER_OLD_STEP = re.compile(
    r"""\\n|\t|  | [|│](?: |$)|"(?:[,;}]|$)|['`]$|<br"""
    r"| (?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} \d\d? )\d\d:\d\d:\d\d"
)
_SLACK = 3 * MS
_OUTSIDE = "the clock of one of its items lies outside it"


def timed_block(draft: Draft) -> Block | None:
    """None if nothing tells when the block began or how long it took."""
    header = draft.header
    rows = [row for row in draft.rows if isinstance(row, ItemLine)]
    old_steps = [row for row in draft.rows if isinstance(row, OldStep)]
    root = _root(draft, header, rows, old_steps) if header else None
    if header is None or root is None:
        return None
    items = [root]
    if rows:
        _add_rows(items, rows, draft, root.start_ns + header.offset_ns)
    elif old_steps:
        _add_old_steps(items, old_steps, draft)
    if header.cut:
        draft.damage = "its header is cut"
    elif draft.duration_ns is None and not (header.old and old_steps and header.total_ns):
        draft.damage = draft.damage or "it has no END line"
    number = None if draft.number is None else grammar.block_number(draft.number)
    line, pid = draft.line, draft.klog.pid if draft.klog else None
    lines = zip(*draft.lines, strict=True)
    return Block(number, items, draft.damage, line.origin, pid, line.prefix, draft.file, *lines)


def _root(
    draft: Draft, header: Header, rows: list[ItemLine], old_steps: list[OldStep]
) -> Step | None:
    exact = header.total_ns if header.old else None
    length = next((n for n in (exact, draft.duration_ns, header.total_ns) if n is not None), None)
    inferred = length is None or header.local_ns is None
    printed = header.total_ns if header.total_ns is not None else length
    if header.local_ns is not None:
        start = header.local_ns - header.offset_ns
        if length is None and header.logged_ns is not None:
            length = header.logged_ns - start
        elif length is None and old_steps:
            length = max(step.elapsed_ns for step in old_steps)
    elif header.logged_ns is not None and length is not None:
        start = (header.logged_ns - length) // MS * MS
        start -= _lag(rows, start + header.offset_ns)
    else:
        return None
    if length is None or not 0 <= length < 3650 * DAY or start <= 0:
        return None
    printed_ms = None if printed is None else printed // MS
    times_ns = start, start + length
    root = printed_item("trace", header.name, header.fields, -1, times_ns, printed_ms)
    root.inferred = inferred
    return root


def _lag(rows: list[ItemLine], local_start: int) -> int:
    """How late the klog line was, as far as items that begin before its estimate show."""
    lag = 0
    for row, at in zip(rows, _printed_moments(rows, local_start), strict=True):
        early = (0 if row.is_nested else row.length_ns) - ((at + HOUR) % DAY - HOUR)
        if early < _STRAY and not row.shows_zero_seconds:
            lag = max(lag, early)
    return lag


def _printed_moments(rows: Sequence[ItemLine], local_start: int) -> list[int]:
    return [(row.time_of_day_ns - local_start) % DAY for row in rows]


def _structure(rows: list[ItemLine], draft: Draft) -> tuple[list[ItemLine], list[int], bool]:
    """The rows in order, their parents, and whether their brackets can be trusted."""
    is_scattered = draft.from_store and (draft.line.was_shuffled or _are_scattered(draft.lines))
    if draft.shuffled or is_scattered or (draft.from_store and nesting.look_shuffled(rows)):
        ordered = nesting.unshuffled(rows, is_scattered)
        if ordered is None and (draft.shuffled or is_scattered):
            draft.damage = "its lines are out of order"
            return rows, [0] * len(rows), False
        rows = ordered or rows
    parents, still_open = nesting.by_brackets(rows)
    if still_open == 0 and not draft.damage:
        return rows, parents, True
    has_gap = None in draft.rows[:-1] or (still_open != 0 and draft.duration_ns is not None)
    if still_open is None or has_gap:
        draft.damage = draft.damage or "one of its lines is missing"
        parents = nesting.by_indent(rows)
    return rows, parents, False


def _are_scattered(lines: list[tuple[int, str]]) -> bool:
    """Whether a block's header and its END line are not the outermost two in the file."""
    numbers = [number for number, _ in lines]
    ends = [number for number, text in lines if text.endswith("END")]
    return bool(ends) and {numbers[0], ends[0]} != {min(numbers), max(numbers)}


def _add_rows(items: list[Step], rows: list[ItemLine], draft: Draft, local_start: int) -> None:
    start, total = items[0].start_ns, items[0].duration_ns
    rows, parents, sound = _structure(rows, draft)
    moments = _printed_moments(rows, local_start)
    guessed: set[int] = set()
    if draft.may_print_zero_seconds and all(row.shows_zero_seconds for row in rows):
        moments, guessed = _with_seconds_restored(rows, parents, moments, total)
    places = [0]  # where each row went in `items`; a dropped row stands for its parent
    depths = [0]
    for index, row in enumerate(rows):
        parent, length = places[parents[index]], max(row.length_ns, 0)
        at = _fitted(moments[index], total, total - length if row.is_nested else length)
        if at is None or depths[parent] > MAX_DEPTH:
            draft.damage = _OUTSIDE if at is None else f"it nests more than {MAX_DEPTH:,} deep"
            places.append(parent)
            continue
        places.append(len(items))
        depths.append(depths[parent] + 1)
        floor = items[parent].start_ns
        clock = max(start + at, floor)
        level: Level = "nested" if row.is_nested else "step"
        times_ns = (clock, clock + length) if row.is_nested else (max(clock - length, floor), clock)
        name, printed_ms = unescaped(row.name), int(row.milliseconds)
        items.append(printed_item(level, name, row.fields, parent, times_ns, printed_ms))
        items[-1].inferred = index in guessed
    end_nested_traces(items, sound)


def _fitted(at: int, total: int, near: int) -> int | None:
    """A clock may seem outside its block: the block is days long, or the zone's offset changed
    during it, or the clock is a little off."""
    if 0 <= at <= total < DAY:
        return at
    days = range(-1, total // DAY + 1) if total < 4000 * DAY else ()
    for change in _CLOCK_CHANGES:
        inside = [t for d in days if -_STRAY <= (t := at + d * DAY - change) <= total + _STRAY]
        if inside:
            late_enough = [t for t in inside if t >= near - SECOND]
            return min(max((late_enough or inside[-1:])[0], 0), total)
    return None


def _add_old_steps(items: list[Step], steps: list[OldStep], draft: Draft) -> None:
    start, end = items[0].start_ns, items[0].end_ns
    for elapsed, length, text in sorted(steps):
        if not 0 <= elapsed <= end - start + MS:
            draft.damage = _OUTSIDE
            continue
        text = _AFTER_OLD_STEP.split(text, maxsplit=1)[0].rstrip()
        if text.endswith(">") and "<" not in text:
            draft.damage = "one of its lines is cut"
            continue
        name, *fields = grammar.OLD_STEP_FIELDS.split(text, maxsplit=1)
        clock = min(start + elapsed, end)
        times_ns = max(clock - max(length, 0), start), clock
        items.append(printed_item("step", name[:2000], "".join(fields), 0, times_ns, length // MS))


def end_nested_traces(items: list[Step], sound: bool) -> None:
    """A nested trace ends with its last item. With none, it ends no later than where its next
    sibling begins, and no later than its printed milliseconds say."""
    last_child: dict[int, Step] = {}
    for index in range(len(items) - 1, 0, -1):
        item = items[index]
        if item.subject.level == "nested":
            inner = last_child.get(index)
            if inner and (sound or item.parent in last_child):
                item.end_ns, item.inferred = inner.end_ns, inner.inferred or not sound
            else:  # in a cut block, items after the last one read may be lost
                item.inferred = True
                item.end_ns = max(_bound(items, index), inner.end_ns if inner else 0)
        latest = last_child.get(item.parent)
        if latest is None or item.end_ns > latest.end_ns:
            last_child[item.parent] = item


def _bound(items: list[Step], index: int) -> int:
    item = items[index]
    end = min(item.end_ns, items[0].end_ns)
    for later in items[index + 1 : index + _SIBLING_SEARCH]:
        if later.parent == item.parent and not _runs_during(later, item):
            return min(later.start_ns, end) if later.start_ns >= item.start_ns + 2 * MS else end
    return end


def _runs_during(sibling: Step, item: Step) -> bool:
    """Validating webhooks run in parallel, and an update calls its webhooks from inside."""
    own, other = item.subject.printed_name, sibling.subject.printed_name
    if own == WEBHOOK_CALLS[0]:
        return other == own
    return own == "GuaranteedUpdate etcd3" and other in WEBHOOK_CALLS


def _with_seconds_restored(
    rows: Sequence[ItemLine], parents: Sequence[int], printed: Sequence[int], total_ns: int
) -> tuple[list[int], set[int]]:
    """Kubernetes 1.19 to 1.21 print every item's seconds as 00. The lengths give them back.

    Each row's time after the block's start, and the rows for which several seconds fit.

    Hidden steps are short, so of several the earliest is taken.
    """
    still_to_come = dict.fromkeys(parents, 0)
    for row, parent in zip(rows, parents, strict=True):
        still_to_come[parent] += _step_length(row)
    floors = {0: 0}
    moments, guessed = [], set()
    for index, (row, parent, at) in enumerate(zip(rows, parents, printed, strict=True)):
        still_to_come[parent] -= _step_length(row)
        minute = (at + MINUTE) % DAY - MINUTE
        low = floors[parent] + _step_length(row) - _SLACK
        high = total_ns - still_to_come[parent] + _SLACK
        fitting = [t for t in range(minute, minute + MINUTE, SECOND) if low <= t <= high]
        if row.is_nested:  # its milliseconds run to the block's end
            near = total_ns - row.length_ns
            moment = floors[index + 1] = min(fitting or [at], key=lambda t: abs(t - near))
        else:
            moment = floors[parent] = fitting[0] if fitting else at
            if len(fitting) > 1:
                guessed.add(index)
        moments.append(moment)
    return moments, guessed


def _step_length(row: ItemLine) -> int:
    return max(row.length_ns, 0) if row.mark == "---" else 0
