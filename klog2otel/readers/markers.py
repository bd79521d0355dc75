"""The signs, in raw bytes, of every line that some reader may want."""

import re
from functools import cache

from klog2otel.envelopes import unwrap
from klog2otel.readers import entry_reader, httplog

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


@cache
def marker_patterns() -> tuple[str, ...]:
    # Each marker slows the search, and so does one that ends like a common word. Its beginning is
    # enough, and a marker that holds another adds nothing.
    short = dict.fromkeys(marker[:_MARKER_LENGTH] for marker in _MARKERS)
    needed = (m for m in short if not any(other in m and other != m for other in short))
    return *map(re.escape, needed), *_PATTERNS
