"""A native search of raw bytes for the markers of all readers."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from klog2otel.envelopes import unwrap
from klog2otel.readers import entry_reader, httplog

if TYPE_CHECKING:
    from concurrent.futures import Future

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


class MarkerSearch:
    """One for each thread, since a search needs working memory of its own."""

    def __init__(self) -> None:
        import hyperscan

        self._scratch = hyperscan.Scratch(_database())

    def marker_ends(self, data: bytes, start: int = 0) -> list[int]:
        """The offsets where markers end, in order. The last is the end of the data."""
        ends = [len(data)]

        def on_match(_id: int, _start: int, end: int, _flags: int, _context: object) -> None:
            ends.append(start + end)

        ahead = memoryview(data)[start:]
        _database().scan(ahead, match_event_handler=on_match, scratch=self._scratch)
        return sorted(ends)


class SearchAhead:
    """Searches in a thread. Hyperscan lets other threads run meanwhile."""

    def __init__(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._search = MarkerSearch()
        self._thread = ThreadPoolExecutor(1)
        # By id, since hashing reads every byte. The data is held so that its id is not reused.
        self._begun: dict[int, tuple[bytes, Future[list[int]]]] = {}

    def begin(self, runs: list[bytes]) -> None:
        """Search these, and forget any others."""
        for data in runs:
            if id(data) not in self._begun:
                self._begun[id(data)] = data, self._thread.submit(self._search.marker_ends, data)
        self._begun = {id(data): self._begun[id(data)] for data in runs}

    def marker_ends(self, data: bytes) -> list[int] | None:
        """None unless its search was begun."""
        search = self._begun.get(id(data))
        return search[1].result() if search else None

    def close(self) -> None:
        # The garbage collector may call this in that very thread, which cannot wait for itself.
        self._thread.shutdown(wait=False, cancel_futures=True)
