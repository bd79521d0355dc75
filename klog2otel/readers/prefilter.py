"""Finds the next line that any reader could want, without decoding the lines before it.

This is what makes a quiet log fast. Its markers come from the readers' own rules.
"""

import os
import re
from bisect import bisect_right

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.common.workers import WorkerLost
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.readers.clock import Clock
from klog2otel.readers.marker_search import MarkerSearch, SearchAhead, compiled
from klog2otel.readers.markers import marker_patterns

_RUN_BYTES = 1400 << 10  # when searching ahead; each run costs a message and a look at its end
_SKIPPED_BEFORE_SEARCH_AHEAD = 16 << 20  # bytes; a shorter or a busier log would gain nothing
_KLOG_CLOCK = re.compile(KLOG_CLOCK.encode()).search


class Prefilter:
    """One for each log. With a spare core, a child process searches the lines that come next."""

    def __init__(self, clock: Clock, has_spare_core: bool) -> None:
        self._clock = clock
        self._may_search_ahead = has_spare_core and os.name == "posix"
        self._search = MarkerSearch(compiled(marker_patterns()))
        self._ahead: SearchAhead | None = None
        self._searched, self._bytes_skipped = b"", 0
        self._marker_ends: list[int] = []

    def next_wanted(self, unread: UnreadLines) -> tuple[int, int]:
        """From the klog entry before the next one with a marker, to the end of that marker.

        The entry before gives a time to a line that has none. If no marker comes before the end of
        the data, the last entries there are read, to follow the log's clock.
        """
        data, position = unread.data, unread.position
        if data is not self._searched:
            self._searched, self._marker_ends = data, self._marker_ends_in(unread)
        end = self._marker_ends[bisect_right(self._marker_ends, position)]
        marked = _entry_start(data, position, end - 1)
        start = _entry_start(data, position, marked - 1)
        # Only the lines before it, whose clock steps back, tell which pass of that hour this is.
        if start > position and self._is_in_repeated_hour(data, start):
            start = position
        self._bytes_skipped += start - position
        return start, end

    def stop_searching_ahead(self) -> None:
        if self._ahead:
            self._ahead.close()
        self._ahead = None

    def _is_in_repeated_hour(self, data: bytes, entry_start: int) -> bool:
        header = self._clock.has_daylight_saving and _KLOG_CLOCK(data, entry_start)
        return self._clock.is_repeated(header[0][1:].decode()) if header else False

    def _marker_ends_in(self, unread: UnreadLines) -> list[int]:
        if self._may_search_ahead and self._bytes_skipped >= _SKIPPED_BEFORE_SEARCH_AHEAD:
            following = unread.following(_RUN_BYTES)
            try:
                self._ahead = self._ahead or SearchAhead(self._search.database)
                if ends := self._ahead.advance(unread.data, following):
                    return ends
            except (OSError, WorkerLost):  # this process can do all the searching itself
                self._may_search_ahead = False
                self.stop_searching_ahead()
        return self._search.marker_ends(unread.data, unread.position)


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
