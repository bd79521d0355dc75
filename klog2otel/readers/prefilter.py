"""Finds the next line that any reader could want, without decoding the lines before it.

This is what makes a quiet log fast. Its markers come from the readers' own rules.
"""

import re
from bisect import bisect_right
from functools import cache

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.search import Search
from klog2otel.envelopes import unwrap
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.readers import entry_reader, httplog
from klog2otel.readers.clock import Clock

_MARKERS = (*entry_reader.MARKERS, *sorted(entry_reader.SOURCE_FILES), *unwrap.MARKERS, "Trace")
_PATTERNS = (
    httplog.NOTABLE,
    # A month begins with 0 or 1, and two fixed characters are found quickly.
    *(f"{level}{digit}[0-9]{{3}} [0-9]{{2}}:" for level in "WEF" for digit in ("0", "1", "[2-9]")),
    # Other loggers' lines may be errors with no sign of it, and may tell the zone.
    r'(?:msg|level|severity)\\{0,7}" ?:|msg=',
    r"[0-9] [WEC] \| ",
    r"[0-9Z](?:\s|\\t){1,9}(?i:warn|error|panic|fatal)",
    r"\\u00[aA]0",  # JSON's escape of a no-break space, which may stand inside a marker
)
_MARKER_LENGTH = 16
_KLOG_CLOCK = re.compile(KLOG_CLOCK.encode()).search


@cache
def _marker_search(wants_every_request: bool) -> Search:
    # Each marker costs time and memory. Its beginning is enough, and one that holds another adds
    # nothing.
    short = dict.fromkeys(marker[:_MARKER_LENGTH] for marker in _MARKERS)
    needed = (m for m in short if not any(other in m and other != m for other in short))
    return Search([*map(re.escape, needed), *_PATTERNS, *[httplog.ANY] * wants_every_request])


class Prefilter:
    """One for each log."""

    def __init__(self, clock: Clock, wants_every_request: bool = False) -> None:
        self._clock, self._wants_every_request = clock, wants_every_request
        self._searched = b""
        self._marker_ends: list[int] = []

    def next_wanted(self, unread: UnreadLines) -> tuple[int, int]:
        """From the klog entry before the next one with a marker, to the end of that marker.

        The entry before gives a time to a line that has none. If no marker comes before the end of
        the data, the last entries there are read, to follow the log's clock.
        """
        data, position = unread.data, unread.position
        if data is not self._searched:
            search = _marker_search(self._wants_every_request)
            self._searched, self._marker_ends = data, [*search.ends_in(data), len(data)]
        end = self._marker_ends[bisect_right(self._marker_ends, position)]
        marked = _entry_start(data, position, end - 1)
        start = _entry_start(data, position, marked - 1)
        # Only the lines before it, whose clock steps back, tell which pass of that hour this is.
        if start > position and self._is_in_repeated_hour(data, start):
            start = position
        return start, end

    def _is_in_repeated_hour(self, data: bytes, entry_start: int) -> bool:
        header = _KLOG_CLOCK(data, entry_start)
        return self._clock.is_repeated(header[0][1:14].decode()) if header else False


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
