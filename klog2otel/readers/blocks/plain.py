"""The short cut for nearly every block: current dialect, undamaged, on consecutive lines.

It gives up at anything odd, and the assembler takes over. A test holds the two to one result.
"""

import re

from klog2otel.common.klog_format import CALLER, KLOG_CLOCK, PADDING, PID, TRACE_NUMBER
from klog2otel.common.times import DAY, MS, time_of_day_ns
from klog2otel.envelopes.bulk import BulkLines
from klog2otel.readers.blocks.draft import may_print_zero_seconds
from klog2otel.readers.blocks.grammar import DATE, block_number
from klog2otel.readers.blocks.headers import midnight_of
from klog2otel.readers.blocks.timed import Block, Item
from klog2otel.readers.blocks.timing import end_nested_traces
from klog2otel.readers.clock import Clock
from klog2otel.records.origin import Origin

_NAME_AND_FIELDS = r'"([^"\\]{1,200})" (?:(.*) )?'
_CLOCK = r"((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d)\.(\d\d\d)\)"
_HEADER = re.compile(
    rf"{KLOG_CLOCK}{PADDING}({PID}) ({CALLER})\] (Trace\[({TRACE_NUMBER})\]: ){_NAME_AND_FIELDS}"
    rf"\(({DATE}) {_CLOCK} \(total time: (\d{{1,7}})ms\):",
    re.ASCII,
).fullmatch
_ITEM = re.compile(
    rf"( {{0,8}})(---|\[){_NAME_AND_FIELDS}(\d{{1,7}})ms \({_CLOCK}(\]*)", re.ASCII
).fullmatch
_END = re.compile(
    r"\[(\d{1,3})\.(?:(\d{1,9})s|(\d{1,6})ms)\] \[[\d.ms]{2,16}\] END", re.ASCII
).fullmatch
_MILLI_NS = {f"{milli:03}": milli * MS for milli in range(1000)}
_MAX_LINES = 200


def plain_block(
    bulk: BulkLines, first: int, origin: Origin, clock: Clock, file: str
) -> Block | None:
    texts = bulk.texts
    header = _HEADER(texts[first])
    if not header:
        return None
    pid, caller, mark, number, name, fields, date, time, milli, printed = header.groups("")
    midnight, zero_seconds = midnight_of(date), may_print_zero_seconds(caller)
    if midnight is None or "Trace[" in fields or (zero_seconds and time.endswith("00")):
        return None
    of_day, total_ms = time_of_day_ns(time) + _MILLI_NS[milli], int(printed)
    local, total = midnight + of_day, total_ms * MS
    # Whatever follows, the assembler would tell the clock just this.
    clock.saw_date(local)
    stamp = bulk.stamps[first] if bulk.stamps else None
    start = local - clock.offset_at(local, stamp or None, total)
    root = Item("trace", name, fields, -1, start, start, total_ms)
    items, holders, lines = [root], [0], [(bulk.number + first, texts[first])]
    latest, needs_bounds, after_mark = start, False, len(mark)
    for index in range(first + 1, len(texts)):
        text = texts[index]
        if text[:after_mark] != mark or index > first + _MAX_LINES:
            return None
        lines.append((bulk.number + index, text))
        if text[-1] == "D":
            break
        if not (row := _ITEM(text, after_mark)):
            return None
        indent, sign, name, fields, printed, time, milli, closers = row.groups("")
        parent, length = holders[-1], int(printed)
        at = start + (time_of_day_ns(time) + _MILLI_NS[milli] - of_day) % DAY
        floor = items[parent].start_ns
        if at < floor or "Trace[" in fields or (zero_seconds and time.endswith("00")):
            return None
        if indent and len(indent) != len(holders) - 1:
            return None
        if at > latest:
            latest = at
        if sign == "[":
            needs_bounds = needs_bounds or bool(parent or closers)
            holders.append(len(items))
            items.append(Item("nested", name, fields, parent, at, at + length * MS, length))
        else:
            begin = at - length * MS
            begin = begin if begin > floor else floor
            items.append(Item("step", name, fields, parent, begin, at, length))
        if closers:
            # A nested trace that holds only steps, as most do, ends with the latest.
            needs_bounds = needs_bounds or at < latest
            if not needs_bounds:
                items[parent].end_ns = at
            del holders[-len(closers) :]
            if not holders:
                return None
    end = _END(lines[-1][1], after_mark)
    if not end or len(holders) > 1:
        return None
    whole, of_second, of_milli = end.groups()
    length = int(whole + (of_second.ljust(9, "0") if of_second else of_milli.ljust(6, "0")))
    root.end_ns = start + length
    if not 0 <= length - total < MS or latest > root.end_ns:
        return None
    if needs_bounds:
        end_nested_traces(items, sound=True)
    return Block(block_number(number), items, None, origin, pid, "", file, lines)
