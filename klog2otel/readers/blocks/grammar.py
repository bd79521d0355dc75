"""The lines of a block, after `Trace[N]: `, as k8s.io/utils trace/trace.go prints them.

Fields are not escaped, so a line is read from its end. Text after that end is let pass: it is
a table's border, or the next line's prefix in a log that lost its newlines. Every pattern has
one unbounded repeat in sequence, so matching is linear.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from klog2otel.common.klog_format import QUOTED_TEXT, TIME_OF_DAY, TRACE_NUMBER, unescaped
from klog2otel.common.times import DURATION, MONTHS, MS, duration_ns, midnight_ns, time_of_day_ns

_FLAGS = re.ASCII | re.DOTALL
_NAME = r'"([^"\\]{0,2000}(?:\\.[^"\\]{0,2000}){0,100})"'
DATE = r"\d\d-[A-Z][a-z]{2}-\d{4}"
_CLOCK = rf"(?P<time>{TIME_OF_DAY})\.(?P<milli>\d{{3}})"
_DATE = rf"(?P<fields>.*)\((?P<date>{DATE}) ?{_CLOCK}\)"
_STARTED = (
    r"(?P<fields>.*)\(started:? (?P<started>\d{4}-\d\d-\d\d ?\d\d:\d\d:\d\d(?:\.\d{1,9})?"
    r" ?[+-]\d{4})(?: ?[\w+-]{1,8})?(?: ?m=[+-][\d.]{1,30})?\)"
)

# "Update" resource:secrets,verb:PUT (25-Mar-2026 16:58:58.006) (total time: 689ms):
HEADER = re.compile(rf"{_NAME} ?{_DATE} ?\(total ?time: ?(?P<total>\d{{1,11}})ms\)", _FLAGS)

# "Get" url:/api (started: 2020-01-02 15:04:05.123456789 +0000 UTC m=+12.3) (total time: 1.276s):
# The oldest form has no total.
OLD_HEADER = re.compile(
    rf"{_NAME} ?{_STARTED}(?: ?\(total ?time: ?(?P<total>{DURATION})\)|:)", _FLAGS
)

# What a pager leaves of a header: its name, or only the start of that.
CUT_HEADER = re.compile(r'"([^"\\]{1,2000}(?:\\.[^"\\]{0,2000}){0,100})(?:" ?(.*))?', _FLAGS)
CUT_AFTER_DATE = re.compile(_DATE, _FLAGS)
CUT_AFTER_STARTED = re.compile(_STARTED, _FLAGS)

# ---"Conversion done" 20ms (16:58:58.033)
# ["GuaranteedUpdate etcd3" key:/secrets/a/b 662ms (16:58:58.034)]
ITEM = re.compile(
    rf"( *)(---|\|\|\||\[){_NAME}(?: (.*))? (-?\d{{1,11}})ms ?\({_CLOCK}\)(\]*)", _FLAGS
)
ITEM_START = re.compile(r' *(?:---|\|\|\||\[)"')

# [689.938247ms] [689.938247ms] END        and, up to 1.18, any step:
# [1.2759s] [1.2759s] About to write a response
TIMED = re.compile(rf" *(?:{_NAME} )?\[({DURATION})\] ?\[({DURATION})\] ?([^\n]*)", _FLAGS)
_END = re.compile(r"END(?![A-Za-z] |[a-z])")

# Up to 1.18 a step's fields follow its unquoted message: `Writing http response done count:3`
OLD_STEP_FIELDS = re.compile(r" (?=[a-z][\w-]{0,63}:\S)", _FLAGS)

# How a header or an item ends; finds the end of one that spans several lines.
ENDING = re.compile(rf"\({_CLOCK}\)|time: ?\S{{1,40}}\)", _FLAGS)

# Fields are `key:value,key:value`. These values are free text, and may hold `,word:` themselves,
# so only a known key ends one.
_FREE_TEXT = {
    "err": ("count", "len"),
    "error": ("count", "len"),
    "user-agent": ("verb", "client", "audit-id", "accept", "protocol", "url"),
}
_NEXT_KEY = re.compile(r",(?=[A-Za-z_][\w.-]{0,63}+:(?!//))", re.ASCII)
NO_ERROR = ("<nil>", "")

_LEAD = r" *(?:---|\|\|\||\[)?"
_DOUBLED = re.compile(rf'{_LEAD}""(?! )')
_ESCAPED = re.compile(rf'(Trace(?:\[{TRACE_NUMBER}\]:)?{_LEAD}(?=\\+"){QUOTED_TEXT})"?')
_TYPOGRAPHY = str.maketrans("\xa0“”", ' ""')
_DASHES = re.compile(r"^( *)(?:—-?|–-)")
_MAX_QUOTINGS = 3


class ItemLine(NamedTuple):
    """A step's or a nested trace's line, as printed."""

    indent: str
    mark: str  # --- for a step, [ for a nested trace
    name: str
    fields: str
    milliseconds: str
    clock: str  # 16:58:58
    clock_milliseconds: str
    closers: str  # a bracket for each nested trace that ends here

    @property
    def is_nested(self) -> bool:
        return self.mark == "["

    @property
    def length_ns(self) -> int:
        return int(self.milliseconds) * MS

    @property
    def time_of_day_ns(self) -> int:
        return time_of_day_ns(self.clock) + int(self.clock_milliseconds) * MS

    @property
    def shows_zero_seconds(self) -> bool:
        return self.clock.endswith("00")


class OldStep(NamedTuple):
    elapsed_ns: int
    length_ns: int
    text: str


LineContent = ItemLine | OldStep | int  # of a line after the header; an END line is its duration


def content_of(text: str) -> LineContent | None:
    if item := ITEM.match(text):
        return ItemLine(*item.groups(""))
    if timed := TIMED.match(text):
        _, elapsed, length, message = timed.groups()
        elapsed_ns = duration_ns(elapsed)
        if elapsed_ns is not None and _END.match(message):
            return elapsed_ns if elapsed_ns >= 0 else None
        length_ns = duration_ns(length)
        cut_end = "END".startswith(message.rstrip("> "))
        if elapsed_ns is not None and length_ns is not None and not cut_end:
            return OldStep(elapsed_ns, length_ns, message)
    return None


def split_fields(text: str) -> list[tuple[str, str]]:
    """Each key and its value, in order. `join_fields` gives the text back, but a leading colon."""
    fields: list[tuple[str, list[str]]] = []
    open_braces = 0
    enders = None
    balanced = text.count("{") == text.count("}")
    for piece in _NEXT_KEY.split(text) if text else ():
        key, colon, value = piece.partition(":")
        if open_braces > 0 or (enders is not None and key not in enders):
            fields[-1][1].append(piece)
            open_braces += bool(open_braces) and piece.count("{") - piece.count("}")
            continue
        fields.append((key, [value]) if colon else ("", [piece]))
        enders = None if value in NO_ERROR else _FREE_TEXT.get(key)
        if balanced and value.startswith("{"):
            open_braces = value.count("{") - value.count("}")
    return [(key, ",".join(parts)) for key, parts in fields]


def join_fields(fields: list[tuple[str, str]]) -> str:
    return ",".join(f"{key}:{value}" if key else value for key, value in fields)


@lru_cache(maxsize=64)
def midnight_of(date: str) -> int | None:
    return midnight_ns(int(date[7:]), MONTHS.get(date[3:6], 0), int(date[:2]))


@lru_cache(maxsize=64)
def may_print_zero_seconds(caller: str) -> bool:
    """1.19 to 1.21 log from line 205 of trace.go or an earlier one; later releases do not."""
    file, _, line = caller.rpartition(":")
    return not (file.endswith("trace.go") and line.isdecimal() and int(line[:9]) > 205)


def block_number(digits: str) -> int:
    """Within OTLP's integers, whatever damage did to it."""
    return int(digits) & (1 << 63) - 1


def unquoted(text: str) -> str:
    """Blocks that stand in a line as escaped strings, which no known envelope claimed."""
    for _ in range(_MAX_QUOTINGS):
        text, found = _ESCAPED.subn(lambda match: unescaped(match[1]) + "\n", text)
        if not found:
            break
    return text


def repaired(text: str) -> str:
    """A line that did not parse, as it probably was."""
    if _DOUBLED.match(text):
        return text.replace('""', '"')
    if "&quot;" in text[:16]:
        import html

        return html.unescape(text)
    text = _DASHES.sub(r"\1---", text.translate(_TYPOGRAPHY))
    return text.lstrip() if text.lstrip().startswith('"') else text
