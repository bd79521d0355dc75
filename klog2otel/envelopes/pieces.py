"""Keeps what may be a piece of an audit event's body from being read as a log.

A body can hold any text, a saved log too, so what a line looks like proves nothing.
"""

import re
from contextlib import suppress

from klog2otel.common import times
from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import (
    KLOG_HEADER,
    LOG_TEXT,
    TRACE_MARK,
    begins_as_log_text,
    looks_like_log_text,
)
from klog2otel.envelopes.audit_events import ID_OF_DAMAGED, hand_on, hand_on_damaged, is_event
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.field_names import is_stores_own_key, names_message
from klog2otel.envelopes.line import Line
from klog2otel.records.provenance import Origin

SHORTEST_PIECE = 8000  # the journal splits lines at 48 KiB, and rsyslog at 8 KiB
OPENS_VALUE = ("{", "[", "=<")  # an entry that ends so goes on with JSON, as gRPC's errors do

_CLOSES_VALUE = ("}", "]", " >")
_NOT_READ = "it may be a piece of an audit event, so it is not read"
_BEGINNING = '{"kind":"Event","apiVersion":"audit.'
# In an event's own text, not in one that JSON or CSV quotes. Its times follow its body.
_OPENS_BODY = re.compile(r'(?<![\\"])"(?:level": ?"Request|re(?:quest|sponse)Object":)').search
_ENDS_EVENT = re.compile(r'(?<![\\"])"stageTimestamp": ?"').search
_IS_DATA = re.compile(r'":|\\[n"]').search
_PUNCTUATION_OF_DATA = re.compile(r'":|,"|\\"|""').search
_ESCAPED_BLOCK = re.compile(rf'{TRACE_MARK} (?:---|\[)?(?:\\+"|"")').search

_LAST_WORDS = "(?:Error|panic): "
_OWN_TEXT = re.compile(f"{LOG_TEXT}|{_LAST_WORDS}").search
_VALUE = r'(?:["{\[]|-?[0-9]+(?:[,}]|$)|true|false|null)'
_END_OF_KEY = rf'(?<=[\w/.-])" ?: ?{_VALUE}'
_IN_STRING = r'(?:[^"\\]++|\\.)'  # repeat it possessively, or each turn takes memory
# What stands before a line's log text, if it has any, shows that text to be inside JSON.
_IS_INSIDE_JSON = re.compile(
    rf'(?:[^{{"]++|\{{(?! ?")|(?!{_END_OF_KEY})")*+"'  # a member with no object open before it
    r'|"?: ?"'  # one whose key was cut off
    r'|[\[,]? ?\{ ?"(?!log":")'  # an object that cannot be parsed, unless it is Docker's
    rf'|(?:[^\s"]{{0,300}}[:-]\s|\s*[0-9]+\s)?\s+"{_IN_STRING}*+(?:",?)?$'  # an array's item
    r"|(?![\w.:\\-]{1,300}\.(?:log|txt):)"  # not grep's prefix on Windows, as logs\node1\a.log:
    r'"?(?:[^"\\]|\\[^n])*+\\n'  # a string of several lines
).match
# The line begins inside a string, which goes on with another log line or ends as a member does.
_BEGINS_IN_STRING = re.compile(
    rf"(?:(?!\\n(?:{KLOG_HEADER}|panic: )){_IN_STRING})*+\\n"
    rf'|{_IN_STRING}*+"(?:[}}\]]*,(?: ?"|$)|[}}\]]+(?:,|$))'
    rf'|"{_IN_STRING}*+",$'
).match
# An object or a patch behind a few columns, as jq's @tsv and @csv print it. A Status is an error.
_HAS_BODY = re.compile(
    rf'(?![^{{\t"]{{0,300}}{_LAST_WORDS})'
    r'[^{\]]{0,300}\{"+(?:(?:kind|apiVersion|op)"+:"+(?!Status|")|(?:metadata|spec|status)"+:\{")'
).match
# An event or a body as Python prints it.
_HAS_PRINTED_BODY = re.compile(
    r"'(?:re(?:quest|sponse)Object|metadata|spec|status|data|stringData)': \{'|\{'op': '"
).search
_LONGEST_KEY = 110  # with its punctuation
_LAST_KEY = re.compile(r'(?:"([^"\\]{1,100})" ?: ?)?"$').search
_LINE_OF_BLOCK = re.compile(rf"(?:{KLOG_HEADER} )?{TRACE_MARK}").match

# A string that is one line of klog or etcd, as an export has them. A saved log has several.
_LINE_IN_STRING = re.compile(
    rf'"(?<![=\\]")[^"\\\n]{{0,200}}?(?:{LOG_TEXT}|\{{\\"(?:level|ts)\\")'
    r'(?:[^"\\\n]++|\\[^n])*+(?:\\n)?(?:"|$)'
)
_FEWEST_LINES_OF_EXPORT = 20  # notes seldom quote so many
# The keys of notes and of Kubernetes objects; or a container's last words, which end in a newline.
shows_no_export = re.compile(
    r'"(?:(?:author|user|title|description|evidence|why|apiVersion|op)" ?:|line" ?: ?[0-9]'
    r'|message" ?: ?"(?:[^"\\\n]++|\\[^n])*+\\n)'
).search


def are_strings_lines(sample: str) -> bool:
    """Whether so many of its strings are log lines that even its remnants are an export's."""
    return len(set(_LINE_IN_STRING.findall(sample))) >= _FEWEST_LINES_OF_EXPORT


def holds_exported_line(text: str, context: FileContext) -> bool:
    return context.strings_are_lines and bool(_LINE_IN_STRING.search(text))


def is_logged(key: str, value: str) -> bool:
    """Whether a member that has lost its object is surely a log entry's message.

    A body has `message` and `log` too, so under those only a block's line is taken for one.
    """
    return is_stores_own_key(key) or (names_message(key) and bool(_LINE_OF_BLOCK(value)))


def is_fragment(text: str) -> bool:
    """Whether it is what grep, tail or split leaves of JSON, with no sign of a log entry."""
    if '"' not in text and "\\n" not in text:
        return False
    start = found.start() if (found := _OWN_TEXT(text)) else len(text)
    before = text[:start]
    if before in ("'", "b'"):  # a whole log, as Python shows a string
        return False
    if '"' not in before and "\\" not in before:  # as after any ordinary prefix
        return bool(_BEGINS_IN_STRING(text))
    key = _LAST_KEY(before[-_LONGEST_KEY:]) if found else None
    if key and is_logged(key[1] or "message", text[start:]):
        return False
    if found and '{"' in before[1:] and not text.rstrip(", ").endswith("}"):
        return True  # no prefix can be taken off a cut object
    return bool(_IS_INSIDE_JSON(before) or _BEGINS_IN_STRING(text))


class Pieces:
    """Follows the events of one file, to know which lines a cut or a split has taken off them."""

    def __init__(self, context: FileContext, begins_in_body: bool) -> None:
        self._context = context
        # An event that may have a body, and whose end has not come.
        self.cut = Line("", 0, Origin()) if begins_in_body else None
        self._writer_of_long_entry: Origin | None = None
        self._line_in_value = -1  # the number of the line that would go on with an entry's value

    def may_skip(self, entry: str) -> bool:
        """Whether a line that begins as log text need not be shown to `withholds`."""
        is_ordinary = len(entry) < SHORTEST_PIECE and not entry.rstrip().endswith(OPENS_VALUE)
        return is_ordinary and not self._context.may_hold_bodies

    def withholds_fragment(self, line: Line) -> bool:
        """Takes a line that no envelope claims. A runtime's stamp shows that it was logged."""
        text = line.text
        was_logged = (line.stamp and not line.from_store) or line.local_time or line.severity
        if was_logged or line.number == self._line_in_value:
            return False
        is_vouched_for = line.stamp or holds_exported_line(text, self._context)
        is_piece = ('{"' in text and _HAS_BODY(text)) or (not is_vouched_for and is_fragment(text))
        is_printed = "{'" in text and _HAS_PRINTED_BODY(text)
        line.withheld = bool(is_piece or is_printed) and not shows_event(text)
        if line.withheld and (looks_like_log_text(text) or len(text) >= SHORTEST_PIECE):
            self._context.warn(line.number, _NOT_READ)
        return line.withheld

    def withholds(self, line: Line, is_record: bool) -> bool:
        """Takes each peeled line. One that shows an event is made an event, if a damaged one."""
        if line.is_audit_event:
            self.cut = None
            return False
        text, context = line.prefix + line.text, self._context
        if '":' in text and shows_event(text):
            _salvage(line, context)
            if ID_OF_DAMAGED not in (line.fields or ()) or _ENDS_EVENT(text):
                self.cut = None
            elif _OPENS_BODY(text):
                self.cut = line
            return False
        is_rest_of_cut = self.cut and not _is_apart_from(self.cut, line, is_record)
        if is_rest_of_cut or (len(text) >= SHORTEST_PIECE and self._is_stray(line, text)):
            context.may_hold_bodies = True
            context.warn(line.number, _NOT_READ)
            return True
        if context.may_hold_bodies and not line.severity and _has_quoted_log_text(text):
            hand_on_damaged(text, line, context)
        elif line.number == self._line_in_value or text.rstrip().endswith(OPENS_VALUE):
            self._follow_value(line)
        return False

    def _follow_value(self, line: Line) -> None:
        if line.severity or begins_as_log_text(line.text):
            goes_on = line.text.rstrip().endswith(OPENS_VALUE)
        else:
            goes_on = line.number == self._line_in_value and not line.text.startswith(_CLOSES_VALUE)
        self._line_in_value = line.number + 1 if goes_on else -1

    def _is_stray(self, line: Line, text: str) -> bool:
        """Whether it is the middle of a line that was split, and whose beginning is missing."""
        # A piece may happen to begin where a log line in its body does.
        has_size_of_piece = len(text.encode(errors="replace")) % 1024 == 0
        doubtful = text if has_size_of_piece else line.prefix
        if line.severity or (begins_as_log_text(line.text) and not _IS_DATA(doubtful)):
            self._writer_of_long_entry = line.origin
            return False
        was_split = line.stamp or line.local_time or has_size_of_piece
        return bool(was_split) and line.origin != self._writer_of_long_entry


def _has_quoted_log_text(text: str) -> bool:
    """Whether log text stands inside JSON or CSV, as it would in a piece of a body."""
    found = looks_like_log_text(text)
    return bool(found and (_PUNCTUATION_OF_DATA(text, 0, found.start()) or _ESCAPED_BLOCK(text)))


def _is_apart_from(cut: Line, line: Line, is_record: bool) -> bool:
    """Whether the line's own envelope shows that it was logged after the event, and not with it.
    A line inside a body is older than its event, and all its quotes are escaped."""
    cut_ns, line_ns = _envelope_time(cut), _envelope_time(line)
    if cut_ns is None or line_ns is None:
        return False
    if line.origin == cut.origin:
        return (abs(line_ns - cut_ns) if is_record else line_ns - cut_ns) > times.SECOND
    return is_record or line_ns >= cut_ns


def _envelope_time(line: Line) -> int | None:
    if line.local_time:  # `0325 16:58:58`, which need only be in order
        day, clock = line.local_time.split()
        return int(day) * times.DAY + times.time_of_day_ns(clock)
    return line.outer_time


def _salvage(line: Line, context: FileContext) -> None:
    """A server that was killed in the middle of an event writes its next on the same line."""
    start = line.text.rfind(_BEGINNING)
    if start > 0:
        with suppress(*NOT_JSON):
            if is_event(record := from_json(line.text[start:])):
                context.warn(line.number, "an audit event is damaged: it is cut")
                return hand_on(record, line, context)
    return hand_on_damaged(line.prefix + line.text, line, context)
