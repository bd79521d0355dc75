"""The offset of `--shift-to-now`.

A shifted trace's id depends on the offset. So the offset of exported traces is remembered, and a
page that links to those traces takes the same one.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from klog2otel.common.files import state_folder, written_whole
from klog2otel.common.json_text import NOT_JSON, from_json, to_json
from klog2otel.common.times import SECOND
from klog2otel.errors import OutputError
from klog2otel.report import Notice, Report

# From the true end of the latest span, which also tells one set of logs from another.
ChooseShift = Callable[[int, Report], int]

_FILE_NAME = "shifts.json"
_MAX_REMEMBERED = 100


def shift_to_now(end_ns: int, report: Report | None = None) -> int:
    """The whole seconds that bring the end to just before now."""
    return (time.time_ns() - end_ns) // SECOND * SECOND


def shift_for_export(end_ns: int, report: Report) -> int:
    shift_ns = shift_to_now(end_ns)
    others = [pair for pair in _remembered().items() if pair[0] != end_ns]
    with suppress(OSError, OutputError):  # a page that misses this offset says so
        state_folder().mkdir(parents=True, exist_ok=True)
        with written_whole(state_folder() / _FILE_NAME) as file:
            file.write(to_json([*others, (end_ns, shift_ns)][-_MAX_REMEMBERED:]))
    return shift_ns


def shift_of_last_export(end_ns: int, report: Report) -> int:
    if (shift_ns := _remembered().get(end_ns)) is not None:
        return shift_ns
    message = (
        "the page's links will find no trace, because each shift gives new trace ids; first run"
        " `send --shift-to-now` with the same logs and options, and then make the page"
    )
    report.add(Notice("note", message))
    return shift_to_now(end_ns)


def _remembered() -> dict[int, int]:
    try:
        pairs = from_json((state_folder() / _FILE_NAME).read_bytes())
        return {int(end_ns): int(shift_ns) for end_ns, shift_ns in pairs}
    except (OSError, ValueError, TypeError, *NOT_JSON):
        return {}
