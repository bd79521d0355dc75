"""Finds the next line that any reader could want, without decoding the lines before it.

This is what makes a quiet log fast. Its markers come from the readers' own rules.
"""

import re
from bisect import bisect_right
from functools import cache
from typing import Any

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.envelopes import unwrap
from klog2otel.readers import entry_reader, httplog

_MARKERS = (*entry_reader.MARKERS, *sorted(entry_reader.SOURCE_FILES), *unwrap.MARKERS, "Trace")
_PATTERNS = (
    httplog.NOTABLE,
    # One pattern for each first digit of the month, since two fixed characters are found quickly.
    *(f"{severity}{digit}[0-9]{{3}} [0-9]{{2}}:" for severity in "WEF" for digit in range(10)),
    # Other loggers' lines may be errors with no sign of it, and may tell the zone.
    r'(?:msg|level|severity)\\{0,7}" ?:|msg=',
    r"[0-9] [WEC] \| ",
    r"[0-9Z](?:\s|\\t){1,9}(?i:warn|error|panic|fatal)",
    r"\\u00[aA]0",  # JSON's escape of a no-break space, which may stand inside a marker
)
_MARKER_LENGTH = 16
_KLOG_CLOCK = re.compile(KLOG_CLOCK.encode()).search


@cache
def _database() -> Any:
    import hyperscan

    # Each marker slows the search, and so does one that ends like a common word. Its beginning is
    # enough, and a marker that holds another adds nothing.
    short = dict.fromkeys(marker[:_MARKER_LENGTH] for marker in _MARKERS)
    needed = (m for m in short if not any(other in m and other != m for other in short))
    database = hyperscan.Database()
    database.compile(expressions=[p.encode() for p in (*map(re.escape, needed), *_PATTERNS)])
    return database


class Prefilter:
    """One for each log, since a search needs working memory of its own."""

    def __init__(self) -> None:
        import hyperscan

        self._scratch = hyperscan.Scratch(_database())
        self._searched = b""
        self._marker_ends: list[int] = []

    def next_wanted(self, data: bytes, position: int, farthest: int) -> tuple[int, int]:
        """From the klog entry before the next one with a marker, to the end of that marker.

        The entry before gives a time to a line that has none. If no marker comes before `farthest`
        or the end of `data`, the last entries there are read, so that the log's clock is followed.
        """
        if data is not self._searched:
            self._search(data, position)
        end = min(self._marker_ends[bisect_right(self._marker_ends, position)], farthest)
        marked = _entry_start(data, position, end - 1)
        return _entry_start(data, position, marked - 1), end

    def _search(self, data: bytes, start: int) -> None:
        ends = [len(data)]

        def on_match(_id: int, _start: int, end: int, _flags: int, _context: object) -> None:
            ends.append(start + end)

        ahead = memoryview(data)[start:]
        _database().scan(ahead, match_event_handler=on_match, scratch=self._scratch)
        self._searched, self._marker_ends = data, sorted(ends)


def _entry_start(data: bytes, earliest: int, inside: int) -> int:
    """The start of the last line with a klog header that begins at or before `inside`."""
    end = data.find(b"\n", max(inside, earliest))
    end = len(data) if end < 0 else end
    while end > earliest:
        start = max(data.rfind(b"\n", earliest, end) + 1, earliest)
        if _KLOG_CLOCK(data, start, end):
            return start
        end = start - 1
    return earliest
