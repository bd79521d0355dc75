"""A few MiB of a JSON document at a time, from which single values are decoded."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from klog2otel.common.limits import MAX_ENTRY_BYTES

_ATTEMPT_SIZES = (4 << 10, 64 << 10, MAX_ENTRY_BYTES)
_DECODER = json.JSONDecoder(strict=False)


class Decoded(NamedTuple):
    value: Any  # None if the value is damaged or too long
    text: str  # the value's; or as much as was sound
    is_too_deep: bool = False


class JsonWindow:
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
