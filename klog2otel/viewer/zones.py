"""A time zone in a form that the page can use without a zone database."""

from bisect import bisect_left
from datetime import datetime, timedelta, tzinfo

_DAY = 86_400


def zone_offsets(zone: tzinfo, start_ms: float, end_ms: float) -> list[tuple[int, int]]:
    """Each offset from UTC with the time at which it comes into force, all in milliseconds."""

    def offset_at(second: int) -> int:
        offset = datetime.fromtimestamp(second, zone).utcoffset() or timedelta()
        return offset // timedelta(milliseconds=1)

    first, last = int(start_ms / 1000), int(end_ms / 1000)
    margin = (last - first) // 50 + 1  # the timeline shows a little more than the logs cover
    changes = [(0, offset_at(first - margin))]
    for day in range(first - margin, last + margin, _DAY):
        before = changes[-1][1]
        if offset_at(day + _DAY) != before:
            seconds = range(day, day + _DAY + 1)
            change = day + bisect_left(seconds, True, key=lambda at: offset_at(at) != before)
            changes.append((change * 1000, offset_at(change)))
    return changes
