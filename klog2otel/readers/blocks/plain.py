"""The short cut for nearly every block: current dialect, undamaged, on consecutive lines.

It gives up at anything odd, and the assembler takes over. A test holds the two to one result.
"""

import re

from klog2otel.common.klog_format import CALLER, KLOG_CLOCK, PADDING, PID, TRACE_NUMBER
from klog2otel.common.times import DAY, MS, SECOND, duration_ns, time_of_day_ns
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
    r"\[(?:(\d{1,3})\.(?:(\d{1,9})s|(\d{1,6})ms)|(\d{1,2}m\d{1,2}(?:\.\d{1,9})?s))\]"
    r" \[[\d.ms]{2,16}\] END",
    re.ASCII,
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
    after_mark = len(mark)
    for last in range(first + 1, min(len(texts), first + _MAX_LINES)):
        if texts[last][:after_mark] != mark:
            return None
        if texts[last][-1] == "D":
            break
    else:
        return None
    length, total_ms = _length_ns(texts[last], after_mark), int(printed)
    if length // MS != total_ms:
        return None
    of_day = time_of_day_ns(time) + _MILLI_NS[milli]
    # The assembler would tell the clock the same, so no harm is done if the short cut gives up.
    local, stamp = midnight + of_day, bulk.stamps[first] if bulk.stamps else None
    clock.saw_date(local)
    start = local - clock.offset_at(local, stamp or None, total_ms * MS)
    items, holders = [Item("trace", name, fields, -1, start, start + length, total_ms)], [0]
    latest, needs_bounds = start, False
    for text in texts[first + 1 : last]:
        if not (row := _ITEM(text, after_mark)):
            return None
        indent, sign, name, fields, printed, time, milli, closers = row.groups("")
        parent, printed_ms = holders[-1], int(printed)
        elapsed = (time_of_day_ns(time) + _MILLI_NS[milli] - of_day) % DAY
        if elapsed > length + SECOND:
            return None
        at = start + (elapsed if elapsed < length else length)  # the header's clock is cut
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
            items.append(Item("nested", name, fields, parent, at, at + printed_ms * MS, printed_ms))
        else:
            begin = at - printed_ms * MS
            begin = begin if begin > floor else floor
            items.append(Item("step", name, fields, parent, begin, at, printed_ms))
        if closers:
            # A nested trace that holds only steps, as most do, ends with the latest.
            needs_bounds = needs_bounds or at < latest
            if not needs_bounds:
                items[parent].end_ns = at
            del holders[-len(closers) :]
            if not holders:
                return None
    if len(holders) > 1:
        return None
    if needs_bounds:
        end_nested_traces(items, sound=True)
    lines = list(enumerate(texts[first : last + 1], bulk.number + first))
    return Block(block_number(number), items, None, origin, pid, "", file, lines)


def _length_ns(end_line: str, after_mark: int) -> int:
    """-1 if the line is not as usual."""
    end = _END(end_line, after_mark)
    if not end:
        return -1
    whole, of_second, of_milli, with_minutes = end.groups()
    if with_minutes:
        return duration_ns(with_minutes) or -1
    return int(whole + (of_second.ljust(9, "0") if of_second else of_milli.ljust(6, "0")))
