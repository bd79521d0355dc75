"""Finds the next line that any reader could want, without decoding the lines before it.

This is what makes a quiet log fast. Its markers come from the readers' own rules.
"""

import re
from bisect import bisect_right

from klog2otel.common.klog_format import KLOG_CLOCK
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.readers.marker_search import MarkerSearch, SearchAhead

_RUNS_AHEAD = 2
# A thread needs Python's lock for each marker that it finds, so it only helps where they are few.
_BYTES_PER_MARKER_FOR_THREAD = 8 << 10
_KLOG_CLOCK = re.compile(KLOG_CLOCK.encode()).search


class Prefilter:
    """One for each log. With a spare core, a thread searches the lines that come next."""

    def __init__(self, has_spare_core: bool) -> None:
        self._has_spare_core = has_spare_core
        self._search = MarkerSearch()
        self._ahead: SearchAhead | None = None
        self._searched = b""
        self._marker_ends: list[int] = []

    def next_wanted(self, unread: UnreadLines, farthest: int) -> tuple[int, int]:
        """From the klog entry before the next one with a marker, to the end of that marker.

        The entry before gives a time to a line that has none. If no marker comes before `farthest`
        or the end of the data, the last entries there are read, to follow the log's clock.
        """
        data, position = unread.data, unread.position
        if data is not self._searched:
            self._searched, self._marker_ends = data, self._marker_ends_in(unread)
        end = min(self._marker_ends[bisect_right(self._marker_ends, position)], farthest)
        marked = _entry_start(data, position, end - 1)
        return _entry_start(data, position, marked - 1), end

    def stop_thread(self) -> None:
        if self._ahead:
            self._ahead.close()
        self._ahead = None

    def _marker_ends_in(self, unread: UnreadLines) -> list[int]:
        data = unread.data
        found_ahead = self._ahead and self._ahead.marker_ends(data)
        ends = found_ahead or self._search.marker_ends(data, unread.position)
        if self._has_spare_core and len(ends) * _BYTES_PER_MARKER_FOR_THREAD < len(data):
            self._search_ahead(unread.following(_RUNS_AHEAD))
        return ends

    def _search_ahead(self, runs: list[bytes]) -> None:
        try:
            self._ahead = self._ahead or SearchAhead()
            self._ahead.begin(runs)
        except RuntimeError:  # the system allows no more threads, or Python is shutting down
            self._has_spare_core = False
            self.stop_thread()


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
