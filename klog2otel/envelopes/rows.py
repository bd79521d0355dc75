"""A row whose cells have no names, such as Loki's `[time, line]`."""

from collections.abc import Sequence
from typing import Any

from klog2otel.common.klog_format import looks_like_log_text
from klog2otel.common.times import split_stamp
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.dates import CONSOLE_DATE

_MAX_TIME_LENGTH = 40


def record_of_unnamed(cells: Sequence[Any]) -> dict[str, Any]:
    """Its message is the cells that look like log text, or else the longest beside a time."""
    stamps = [cell for cell in cells if _is_time(cell)]
    texts = [cell for cell in cells if isinstance(cell, str) and cell not in stamps]
    event = next(filter(shows_event, texts), None)
    message = event or "\n".join(filter(looks_like_log_text, texts))
    return {
        "message": message or (max(texts, key=len) if stamps and texts else None),
        "timestamp": stamps[0] if stamps else None,
    }


def _is_time(cell: Any) -> bool:
    if not isinstance(cell, str | int) or len(str(cell)) > _MAX_TIME_LENGTH:
        return False
    return bool(split_stamp(cell) or CONSOLE_DATE.fullmatch(str(cell)))
