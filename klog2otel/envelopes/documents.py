"""Exports that are one JSON document: an array of records, or an API's answer around one.

The document is never held whole. Containers are stepped into, and each record is decoded alone.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import begins_as_log_text, looks_like_log_text, unescaped
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes import audit_events, pieces, structured
from klog2otel.envelopes.audit_marks import BODY_KEY, shows_event
from klog2otel.envelopes.field_names import names_message, record_of_unnamed, role_of
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.peeling import Peeler

_ATTEMPT_SIZES = (4 << 10, 64 << 10, MAX_ENTRY_BYTES)
_DECODER = json.JSONDecoder(strict=False)

_OPENING = re.compile(r'(?:[^\n]*\n){0,5}?\s*(\[\s*[\[{"\]]|\{\s*")')
# `kubectl cluster-info dump` prints lists of objects, and then plain logs.
_KUBERNETES_LIST = re.compile(r'"kind": "\w*List"')
_INDENTED_EVENT = re.compile(r'\n[ \t]+"auditID": "')
_OUTERMOST_OPENING = re.compile(r"\n*[\[{]")
_BEGINS_WHOLE = re.compile(r'(?:(?:[^\s"][^\n"]*)?\n){0,5}?[\[{]\s{0,5}\S')  # perhaps under a title

_RECORD = r'(?P<record>\{\s*"|\[\s*(?:"|null|[0-9]{10}|\{\s*"field"))'
_PLAIN_LINE = r'(?<=\n)(?P<plain>[^\s{}\[\]",][^\n]*)'
_STRING = r'"(?P<string>(?:[^"\\\n]++|\\.)*+)"?(?P<colon>\s?:)?'  # a cut one ends with its line
# These keys stand outside a record only where damage has kept an event from being decoded.
_KEY_OF_EVENT = rf'"?(?P<key>auditID|AuditId|{BODY_KEY})"\s*:'
_TOKEN = re.compile(f"{_RECORD}|{_KEY_OF_EVENT}|{_STRING}|{_PLAIN_LINE}")
_ANY_RECORD = re.compile(_RECORD)
_LIST_OF_RECORDS = re.compile(r"\[\s*[\[{]")
_STAMPED_ROW = re.compile(r'\[\s*"?[0-9]{4}')
_FIRST_KEY = re.compile(r'\{\s*"([^"]*)"')
_KEYS_OF_BODIES = ("kind", "apiVersion", "metadata")
_MAX_NESTING = 4
_MAX_COLUMNS = 1000


class Decoded(NamedTuple):
    value: Any  # None if the value is damaged or too long
    text: str  # the value's; or as much as was sound
    is_too_deep: bool = False


class JsonWindow:
    """A few MiB of a JSON document at a time, from which single values are decoded."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._source = iter(texts)
        self._text, self._position = "\n", 0
        self._is_exhausted = False
        self.line_number = 0

    def find(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move to the start of the next match. None at the document's end."""
        while True:
            self._fill()
            match = pattern.search(self._text, self._position)
            ahead = len(self._text) - self._position
            if match:
                self.advance(match.start() - self._position)
            else:  # a match may begin just before the window's end
                self.advance(ahead if self._is_exhausted else ahead - MAX_ENTRY_BYTES // 2)
            if match or self._is_exhausted:
                return match

    def advance(self, length: int) -> None:
        self.line_number += self._text.count("\n", self._position, self._position + length)
        self._position += length

    def decode(self) -> Decoded:
        """The value that begins here. The window does not move."""
        self._fill()
        for size in _ATTEMPT_SIZES:
            text = self._text[self._position : self._position + size]
            try:
                value, length = _DECODER.raw_decode(text)
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos > len(text) - 8
                if not ran_out:
                    return Decoded(None, text[: error.pos])
                if len(text) < size:
                    break
            except (RecursionError, ValueError):
                return Decoded(None, text, is_too_deep=True)
            else:
                return Decoded(value, text[:length])
        return Decoded(None, text)

    def _fill(self) -> None:
        if self._is_exhausted or len(self._text) - self._position >= MAX_ENTRY_BYTES:
            return
        kept = max(self._position - 1, 0)  # a pattern may look at the character before
        parts, size = [self._text[kept:]], 0
        while size < MAX_ENTRY_BYTES and not self._is_exhausted:
            parts.append(next(self._source, ""))
            size += len(parts[-1])
            self._is_exhausted = not parts[-1]
        self._text, self._position = "".join(parts), self._position - kept


def is_document(sample: str) -> bool:
    """False for JSON Lines, whose records are read as any other lines are."""
    if _INDENTED_EVENT.search(sample):
        return True
    opening = _OPENING.match(sample)
    if not opening or looks_like_log_text(sample, 0, opening.start(1)):
        return False
    first_line, newline, _ = sample[opening.start(1) :].partition("\n")
    try:
        value = from_json(first_line)
    except NOT_JSON:
        if first_line.startswith("{") and _begins_event(first_line):
            return False  # a long or damaged first line of JSON Lines
        spans_lines = len(first_line) < 16 or not newline
        is_array = first_line.startswith(("[{", "[["))
        return (spans_lines or is_array) and not _KUBERNETES_LIST.search(sample, 0, 200)
    return isinstance(value, list) or _is_container(value)


class Document:
    """`sample` is the beginning of its `texts`."""

    def __init__(self, texts: Iterable[str], peeler: Peeler, sample: str) -> None:
        is_cut = bool(_INDENTED_EVENT.search(sample)) and not _OUTERMOST_OPENING.match(sample)
        self._window, self._peeler = JsonWindow(texts), peeler
        self._labels: dict[str, Any] = {}  # they stand once, for the records after them
        self._columns: list[str] = []  # Log Analytics lists them before its rows
        self._has_rows = False
        # The last key that stood in no record. None as long as no object has been stepped into.
        self._key = None if _BEGINS_WHOLE.match(sample) else ""
        self._is_plain_export = self._key is None and not peeler.context.may_quote
        # After a damaged audit event, whatever follows may be part of its body, until a record
        # comes that is an event too, or begins with the same key as the damaged one did.
        self._may_be_in_body = is_cut
        self._damaged_first_key: str | None = None
        self._stepped_into_key: str | None = None  # the first key of the last undecoded object

    def lines(self) -> Iterator[Line]:
        window = self._window
        while token := window.find(_ANY_RECORD if self._may_be_in_body else _TOKEN):
            line = Line("", window.line_number, self._peeler.section)
            if token["record"]:
                has_content = self._read_value(window.decode(), line)
            else:
                window.advance(len(token[0]))
                has_content = self._read_loose(token, line)
            if has_content and self._peeler.peel(line):
                yield line

    def _read_value(self, decoded: Decoded, line: Line) -> bool:
        """Moves past the value, or into it. True if `line` has got its content."""
        value = decoded.value
        if value is None:
            self._window.advance(len(decoded.text) // 8 + 1 if decoded.is_too_deep else 1)
            return self._read_damaged(decoded.text, line)
        if self._may_be_in_body and not self._is_next_record(value):
            self._window.advance(1 if shows_event(decoded.text) else len(decoded.text))
            return False
        self._may_be_in_body = False
        if self._is_list_of_lines(value):
            self._window.advance(1)
            return False
        if _is_container(value) and not structured.is_kubernetes_object(value):
            self._window.advance(1)
            self._keep_labels({key: text for key, text in value.items() if isinstance(text, str)})
            return False
        self._window.advance(len(decoded.text))
        return (
            self._read_row(value, line)
            if isinstance(value, list)
            else self._read_object(value, line)
        )

    def _read_object(self, value: dict[str, Any], line: Line) -> bool:
        if value.keys() == {"name", "type"}:
            if self._has_rows or len(self._columns) >= _MAX_COLUMNS:  # another table begins
                self._columns, self._has_rows = [], False
            self._columns.append(str(value["name"]))
            return False
        context = self._peeler.context
        fields = structured.entry_fields(value, context, is_outermost=self._key is None)
        own_fields = None if self._labels else fields
        if fields is not None and structured.unpack(
            self._labels | value, line, context, own_fields
        ):
            return True
        self._keep_labels(value)
        return False

    def _read_row(self, row: list[Any], line: Line) -> bool:
        fits_columns = len(row) == len(self._columns)
        if not fits_columns and audit_events.are_event_columns(self._columns):
            return self._hand_on_damaged(line, None)
        if all(isinstance(cell, dict) for cell in row):  # CloudWatch's [{field, value}, ...]
            record = {str(cell.get("field")): cell.get("value") for cell in row}
        else:
            self._has_rows = True
            record = (
                dict(zip(self._columns, row, strict=True))
                if fits_columns
                else record_of_unnamed(row)
            )
        return structured.unpack(self._labels | record, line, self._peeler.context)

    def _read_damaged(self, text: str, line: Line) -> bool:
        """A container is stepped into. An audit event is not, since its body is no log."""
        self._is_plain_export = False  # it may be a piece of something else
        first_key = _FIRST_KEY.match(text)
        key = first_key[1] if first_key else None
        if self._may_be_in_body and key != self._damaged_first_key:
            return False
        if _begins_event(text) if first_key else self._is_row_of_event(text):
            return self._hand_on_damaged(line, key, text)
        self._stepped_into_key = key
        return False

    def _hand_on_damaged(self, line: Line, first_key: str | None, remains: str = "") -> bool:
        self._may_be_in_body, self._damaged_first_key = True, first_key
        audit_events.hand_on_damaged(remains, line, self._peeler.context)
        return True

    def _read_loose(self, token: re.Match[str], line: Line) -> bool:
        """Text that stands in no record. A string is a line only if it looks like one, and stands
        among many lines, in a list of lines, or under a key that shows it to be one."""
        if token["key"]:
            return self._hand_on_damaged(line, self._stepped_into_key)
        text, context = token["plain"] or unescaped(token["string"]), self._peeler.context
        if token["colon"]:
            self._key = text
        if context.may_hold_bodies:
            is_line = begins_as_log_text(text) and not self._columns
        else:
            is_line = bool(token["plain"] or looks_like_log_text(text))
        may_be_quote = not (token["plain"] or pieces.holds_exported_line(token[0], context))
        if (
            is_line
            and may_be_quote
            and not self._is_plain_export
            and (key := self._key) is not None
        ):
            is_list_of_lines = key.endswith("s") and names_message(key[:-1])
            is_line = is_list_of_lines or pieces.is_logged(key, token["string"])
        line.text = text
        return is_line or shows_event(text)

    def _is_row_of_event(self, text: str) -> bool:
        if audit_events.are_event_columns(self._columns) and not self._may_be_in_body:
            return True
        return bool(self._columns or _STAMPED_ROW.match(text)) and _begins_event(text)

    def _is_list_of_lines(self, value: dict[str, Any] | list[Any]) -> bool:
        """As `aws logs filter-log-events --query 'events[].message'` prints."""
        if isinstance(value, dict) or self._columns or record_of_unnamed(value)["timestamp"]:
            return False
        return all(isinstance(item, str) for item in value)

    def _is_next_record(self, value: dict[str, Any] | list[Any]) -> bool:
        if isinstance(value, list):
            is_loki_row = not self._columns and bool(record_of_unnamed(value[:1])["timestamp"])
            return len(value) == len(self._columns) or is_loki_row
        first_key = next(iter(value))
        is_sibling = first_key == self._damaged_first_key and first_key not in _KEYS_OF_BODIES
        return is_sibling or audit_events.is_event(value)

    def _keep_labels(self, value: dict[str, Any]) -> None:
        self._labels = {key: text for key, text in value.items() if role_of(key)} or self._labels


def _begins_event(text: str) -> bool:
    """Whether the value is itself an audit event or its record, rather than a list of them."""
    inner = _LIST_OF_RECORDS.search(text)
    return shows_event(text[: inner.start()] if inner else text)


def _is_container(value: Any) -> bool:
    return isinstance(value, dict) and _holds_records(value) and not structured.has_content(value)


def _holds_records(value: Any, depth: int = 0) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return (
        isinstance(value, dict)
        and depth < _MAX_NESTING
        and any(_holds_records(item, depth + 1) for item in value.values())
    )
