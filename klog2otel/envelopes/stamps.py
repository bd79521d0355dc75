"""A time in front of the line: CRI, `kubectl logs --timestamps`, CI runners, log stores."""

import re

from klog2otel.common.klog_format import TIME_OF_DAY
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.dates import CONSOLE_DATE, day_named_in
from klog2otel.envelopes.line import Line

DATE_AND_TIME = rf"[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ]{TIME_OF_DAY}(?:[.,][0-9]{{1,9}})?"
ZONE = r"(?:Z| UTC| ?[+-][0-9]{2}:?[0-9]{2})"

# 2024-03-05T17:00:11.011267164+09:00 stderr F message
_STAMPED = re.compile(
    rf"(?>({DATE_AND_TIME}({ZONE})?))(?! [AP]M\s)(?: (stdout|stderr) ([FP])(?::\S*)?)?[ \t]?"
)
# Runtimes and CI runners print more decimals than log stores keep.
_HAS_NANOSECONDS = re.compile(r".{20}[0-9]{7}").match


def peel(line: Line, context: FileContext) -> bool:
    match = _STAMPED.match(line.text)
    if not match:
        return False
    stamp, zone, stream, tag = match.groups()
    line.text = line.text[match.end() :]
    if zone or line.stamp is None:
        line.add_stamp(stamp, from_store=not (tag or _HAS_NANOSECONDS(stamp)))
    if tag:
        context.partials.join(line, stream, unfinished=tag == "P")
    return True


def peel_console_date(line: Line, context: FileContext) -> bool:
    """Rows that were copied from a console: `Dec 25, 2026 @ 09:53:11.313   message`."""
    match = CONSOLE_DATE.match(line.text) if line.stamp is None else None
    if not match:
        return False
    rest = line.text[match.end() :]
    stamp = context.stamp_of(match[0], day_named_in(rest))
    if stamp is None:
        return False
    line.text = rest.lstrip(" \t")
    line.add_stamp(stamp, from_store=True)
    return True
