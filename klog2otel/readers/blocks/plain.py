"""The short cut for nearly every block: current dialect, undamaged, on consecutive lines.

It gives up at anything odd, and the assembler takes over. A test holds the two to one result.
"""

import re
from collections.abc import Sequence

from klog2otel.common.klog_format import CALLER, KLOG_CLOCK, PADDING, PID, TRACE_NUMBER
from klog2otel.common.times import DAY, MS, SECOND, duration_ns, time_of_day_ns
from klog2otel.envelopes.bulk import BulkLines
from klog2otel.readers.blocks.draft import Block
from klog2otel.readers.blocks.grammar import DATE, block_number, may_print_zero_seconds, midnight_of
from klog2otel.readers.blocks.subjects import AUDIT_ID, LARGE, nested_subject, small_subject
from klog2otel.readers.blocks.timing import end_nested_traces
from klog2otel.readers.clock import Clock
from klog2otel.records.operations import Step
from klog2otel.records.provenance import Origin

# `(?:x|)` and the possessive repeats are much quicker than `x?` and the usual ones.
_NAME_AND_FIELDS = rf'"([^"\\]{{1,200}}+)" (?:(?:{AUDIT_ID}|)(.*) |)'
_CLOCK = r"((?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9])\.([0-9][0-9][0-9])\)"
_HEADER = re.compile(
    rf"{KLOG_CLOCK}{PADDING}+({PID}+) ({CALLER})\] (Trace\[({TRACE_NUMBER}+)\]: ){_NAME_AND_FIELDS}"
    rf"\(({DATE}) {_CLOCK} \(total time: ([0-9]{{1,7}}+)ms\):",
    re.ASCII | re.DOTALL,
).fullmatch
_ITEM = re.compile(
    rf"( {{0,8}}+)(---|\[){_NAME_AND_FIELDS}([0-9]{{1,7}}+)ms \({_CLOCK}(\]*+)",
    re.ASCII | re.DOTALL,
).fullmatch
_END = re.compile(
    r"\[(?:([0-9]{1,3}+)\.(?:([0-9]{1,6}+)ms|([0-9]{1,9}+)s)|(\d{1,2}m\d{1,2}(?:\.\d{1,9})?s))\]"
    r" \[[0-9.ms]{2,16}+\] END",
    re.ASCII,
).fullmatch
_MILLI_NS = {f"{milli:03}": milli * MS for milli in range(1000)}
_MAX_LINES = 200


def plain_block(
    bulk: BulkLines, first: int, origin: Origin, clock: Clock, file: str
) -> Block | None:
    header = _HEADER(bulk.texts[first])
    if not header:
        return None
    pid, caller, mark, number, name, before, uuid, after, date, time, milli, printed = (
        header.groups("")
    )
    midnight, zero_seconds = midnight_of(date), may_print_zero_seconds(caller)
    if midnight is None or (zero_seconds and time.endswith("00")):
        return None
    if not (lines := _lines_of(bulk.texts, first, mark)):
        return None
    whole = "".join(lines)
    is_large = len(whole) >= LARGE and max(map(len, lines)) >= LARGE
    if is_large or whole.count("Trace[") != len(lines):
        return None
    after_mark = len(mark)
    length, total_ms = _length_ns(lines[-1], after_mark), int(printed)
    if length // MS != total_ms:
        return None
    of_day = time_of_day_ns(time) + _MILLI_NS[milli]
    # The assembler would tell the clock the same, so no harm is done if the short cut gives up.
    local, stamp = midnight + of_day, bulk.stamps[first] if bulk.stamps else None
    clock.saw_date(local)
    start = local - clock.offset_at(local, stamp or None, total_ms * MS)
    subject = small_subject("trace", name, before + after)
    audit_id = uuid or subject.fields.get("audit-id")
    items, holders = [Step(subject, start, start + length, -1, total_ms, False, audit_id)], [0]
    has_nested = False
    for text in lines[1:-1]:
        if not (row := _ITEM(text, after_mark)):
            return None
        indent, sign, name, before, uuid, after, printed, time, milli, closers = row.groups("")
        parent, printed_ms = holders[-1], int(printed)
        elapsed = (time_of_day_ns(time) + _MILLI_NS[milli] - of_day) % DAY
        if elapsed > length:
            if elapsed > length + SECOND:
                return None
            elapsed = length  # the header's clock is cut
        at, floor = start + elapsed, items[parent].start_ns
        if at < floor or (zero_seconds and time.endswith("00")):
            return None
        if indent and len(indent) != len(holders) - 1:
            return None
        if sign == "[":
            has_nested = True
            holders.append(len(items))
            subject, call_uid = nested_subject(name, before + after)
            begin, end = at, at + printed_ms * MS
        else:
            subject, call_uid = small_subject("step", name, before + after), None
            begin, end = at - printed_ms * MS, at
            begin = begin if begin > floor else floor
        audit_id = uuid or subject.fields.get("audit-id")
        items.append(
            Step(subject, begin, end, parent, printed_ms, False, audit_id, None, (), call_uid)
        )
        if closers:
            del holders[-len(closers) :]
            if not holders:
                return None
    if len(holders) > 1:
        return None
    if has_nested:
        end_nested_traces(items, sound=True)
    numbers = range(bulk.number + first, bulk.number + first + len(lines))
    return Block(block_number(number), items, None, origin, pid, "", file, numbers, lines)


def _lines_of(texts: Sequence[str], first: int, mark: str) -> Sequence[str]:
    """From the header to the END line. Empty if another line comes between."""
    for last in range(first + 1, first + _MAX_LINES):
        if last == len(texts) or not texts[last].startswith(mark):
            break
        if texts[last][-1] == "D":
            return texts[first : last + 1]
    return ()


def _length_ns(end_line: str, after_mark: int) -> int:
    """-1 if the line is not as usual."""
    end = _END(end_line, after_mark)
    if not end:
        return -1
    whole, of_milli, of_second, with_minutes = end.groups()
    if with_minutes:
        return duration_ns(with_minutes) or -1
    return int(whole + (of_second.ljust(9, "0") if of_second else of_milli.ljust(6, "0")))
