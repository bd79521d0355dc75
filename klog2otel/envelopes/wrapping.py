"""Lines that a terminal or a mail program broke at a fixed width."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from klog2otel.common.background import TICK, Tick
from klog2otel.common.klog_format import LOG_TEXT, looks_like_log_text
from klog2otel.common.limits import MAX_ENTRY_BYTES
from klog2otel.envelopes.line import NumberedText

_WIDTHS = range(40, 400)
_RAGGED = 2  # columns that a full row may fall short by
_OPENING_LENGTH = 12
_CERTAIN_OPENING = re.compile(rf'{LOG_TEXT}|\{{"(?:level|ts|log)"|```')
_SHAPE = str.maketrans("123456789", "000000000")


@dataclass(frozen=True)
class Wrapping:
    width: int
    openings: frozenset[str]  # how this file's real lines begin, with digits as zeros
    margin: str  # quoting that was put before every row afterwards
    by_words: bool = False  # a mail program breaks at a space, and drops it
    keeps_words: bool = False  # and may let a long word stick out

    def opens_line(self, text: str) -> bool:
        bare = text.removeprefix(self.margin)
        return not bare or _opening(text) in self.openings or bool(_CERTAIN_OPENING.match(bare))

    def joint(self, before: str, after: str) -> str | None:
        """What stood between two rows of one line; None if they are two lines."""
        if not before or self.opens_line(after):
            return None
        word = after.removeprefix(self.margin).partition(" ")[0]
        if len(before) > self.width:
            return " " if self.keeps_words else None
        if len(before) == self.width:
            would_fit = len(before.rpartition(" ")[2] + word) <= self.width
            return " " if self.keeps_words or (self.by_words and would_fit) else ""
        if len(before) + 1 + len(word) <= self.width:
            return None
        broken_word = before.endswith("-") and not (self.keeps_words or before.endswith(" -"))
        return "" if before.endswith(" ") or broken_word else " "


def _opening(text: str) -> str:
    return text[:_OPENING_LENGTH].translate(_SHAPE)


def find_wrapping(sample: str) -> Wrapping | None:
    """Tries wrapping at spaces first, and then wrapping at the commonest width of long rows."""
    rows = sample.split("\n")
    if any(len(row) >= _WIDTHS.stop and looks_like_log_text(row) for row in rows):
        return None
    places = [place for place, row in enumerate(rows) if looks_like_log_text(row)]
    if not places:
        return None
    log_rows = [rows[place] for place in places]
    margin = re.sub(r"(?s)[^> ].*", "", os.path.commonprefix(log_rows))
    longest = max(map(len, log_rows))
    lengths = Counter(len(row) for row in rows if len(row) >= longest and len(row) in _WIDTHS)
    if not lengths:
        return None
    log = rows[places[0] : places[-1] + 1]
    widest_text = max(
        len(row) for row in log if " " in row.removeprefix(margin) or looks_like_log_text(row)
    )
    keeps_words = max(map(len, log)) > widest_text
    if widest_text in _WIDTHS and (wrapping := _at_width(rows, widest_text, margin, keeps_words)):
        joints = Counter(wrapping.joint(*pair) for pair in pairwise(log))
        if joints[" "] > joints[""]:
            return replace(wrapping, by_words=True)
    return _at_width(rows, lengths.most_common(1)[0][0], margin, keeps_words=False)


def _at_width(rows: list[str], width: int, margin: str, keeps_words: bool) -> Wrapping | None:
    # A row after a short one begins a line, unless a long word was moved down to it.
    openings = {_opening(rows[0])} | {
        _opening(after)
        for before, after in pairwise(rows)
        if len(before) + 1 + len(after.removeprefix(margin).partition(" ")[0]) <= width
    }
    wrapping = Wrapping(width, frozenset(openings), margin, keeps_words=keeps_words)
    breaks = [
        (before, after)
        for before, after in pairwise(rows)
        if width - _RAGGED <= len(before) and wrapping.joint(before, after) is not None
    ]
    # Whole lines of one length end alike, and are followed by whole lines.
    endings = {before[-8:].translate(_SHAPE) for before, _ in breaks}
    has_rests = any(not looks_like_log_text(after) for _, after in breaks)
    return wrapping if len(endings) >= 2 and has_rests else None


def rejoined(
    rows: Iterable[NumberedText | Tick], wrapping: Wrapping
) -> Iterator[NumberedText | Tick]:
    parts: list[str] = []
    first, before = 0, ""
    for numbered in rows:
        if numbered is TICK:
            yield TICK
            continue
        number, row = numbered
        joint, before = wrapping.joint(before, row), row
        if joint is not None and len(parts) * wrapping.width < MAX_ENTRY_BYTES:
            parts += (joint, row.removeprefix(wrapping.margin))
            continue
        if parts:
            yield first, "".join(parts)
        parts, first = [row], number
    if parts:
        yield first, "".join(parts)
