"""A log entry that is no part of a block, in one form for text and for structured loggers."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from klog2otel.common.klog_format import QUOTED_TEXT, unescaped
from klog2otel.common.text import well_formed
from klog2otel.error_classes import abridged, classify
from klog2otel.records.provenance import Origin, Place, Quote

MAX_QUOTE_LENGTH = 600
MAX_SEARCHED_LENGTH = 16_000  # characters; an entry may have megabytes

_LOGGER_KEYS = frozenset(("ts", "time", "msg", "caller", "v", "level", "stacktrace"))
_MAX_WORDING = 2000
_NOT_OF_THE_ERROR = frozenset(("err", "error", "stacktrace", "request", "response"))


class Entry(Struct, gc=False):
    time_ns: int | None
    severity: str  # I, W, E or F
    caller: str
    message: str  # of a structured entry, only its `msg`; an audit event has none
    origin: Origin
    pid: str | None
    file: str
    line: int
    fields: Mapping[str, Any] | None = None  # a structured entry's keys, lists too
    has_header: bool = False  # klog's or another logger's, so it continues no other entry
    more: str = ""  # the lines that continue it, each after a newline
    quoted: str = ""  # the text of its quote, once that has been made

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    @property
    def source_file(self) -> str:
        return self.caller.partition(":")[0].rpartition("/")[2]

    @property
    def text(self) -> str:
        """What rules search: the message with its later lines, or with its error."""
        error = self.fields and (self.fields.get("err") or self.fields.get("error"))
        if error:  # the scanner has made the spaces of the message plain, but not those of its keys
            return f"{self.message}: " + str(error).replace("\xa0", " ")
        return self.message + self.more

    @property
    def whole_text(self) -> str:
        """The text, and a structured entry's other keys."""
        text = self.text[:MAX_SEARCHED_LENGTH]
        return text + self._keys(_LOGGER_KEYS | _NOT_OF_THE_ERROR) if self.fields else text

    def wording(self) -> Hashable | None:
        """Equal for entries that differ only in time and place. None if it is too large to keep."""
        if self.fields is None:
            words = self.message + self.more
        else:
            keys = {key: value for key, value in self.fields.items() if key not in ("ts", "time")}
            words = f"{self.message}{self.more}{keys}"
        return (words, self.caller, self.severity) if len(words) < _MAX_WORDING else None

    def value(self, key: str) -> str:
        """A key's value, whether the log is JSON or klog's `key="value"`. Empty if it has none."""
        if self.fields is not None and (value := self.fields.get(key)) is not None:
            return well_formed(str(value)) if isinstance(value, str | int | float) else ""
        match = _pair(key).search(self.message + self.more) if "=" in self.message else None
        return unescaped(match[1] or match[2] or match[3] or "").strip() if match else ""

    def quote(self) -> Quote:
        """Its first line, with a structured entry's keys as klog's text format prints them."""
        self.quoted = self.quoted or self._quoted()
        return Quote(self.quoted, self.severity, self.time_ns or 0, Place(self.file, self.line))

    def _quoted(self) -> str:
        text = (self.message[:MAX_SEARCHED_LENGTH] + self._keys(_LOGGER_KEYS)).strip()
        if self.more or len(text) > 2 * MAX_QUOTE_LENGTH:  # its error may be in what is left out
            error, shown = classify(self.whole_text), classify(text)
            if error and not (shown and shown.name == error.name):
                text += " … " + " ".join(error.words.split())
        return abridged(text, MAX_QUOTE_LENGTH)

    def _keys(self, without: frozenset[str]) -> str:
        text = ""
        for key, value in self.fields.items() if self.fields else ():
            if len(text) > 2 * MAX_QUOTE_LENGTH:
                break
            if key not in without and isinstance(value, str | int | float):
                shown = str(value)[:MAX_SEARCHED_LENGTH].replace('"', '\\"').replace("\n", "\\n")
                text += well_formed(f' {key}="{shown}"')
        return text


@lru_cache(maxsize=256)
def _pair(key: str) -> re.Pattern[str]:
    """klog quotes a text, and puts one of several lines between `<` and ` >`."""
    value = rf'"({QUOTED_TEXT})"|<\n((?s:.*?))(?:\n >|\Z)|(\S*)'
    return re.compile(rf'(?<![^\s"]){re.escape(key)}"?=(?:{value})')
