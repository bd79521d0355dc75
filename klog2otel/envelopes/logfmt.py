"""logrus and other `key=value` loggers."""

import re

from klog2otel.common.escapes import QUOTED_TEXT, unescaped
from klog2otel.envelopes.line import Line
from klog2otel.envelopes.partials import Partials
from klog2otel.envelopes.structured import severity_of

START = r"(?:time|ts|t|level)="

# time="2024-06-11T08:30:35Z" level=info msg="Trace[1]: ..." subsys=klog
# A pager cuts a long line short, and with it the closing quote.
_PAIR = re.compile(rf'([\w.]{{1,40}})=(?:"({QUOTED_TEXT})(?:"|$)|(\S*))(?: +|$)')
_START = re.compile(START)


def peel(line: Line, _: Partials) -> bool:
    if not _START.match(line.text):
        return False
    pairs = {}
    position = 0
    while match := _PAIR.match(line.text, position):
        pairs[match[1]] = match[3] if match[2] is None else match[2]
        position = match.end()
    message = pairs.get("msg") or pairs.get("message")
    if message is None or ("Trace[" in line.text and "Trace[" not in message):
        return False
    line.text = unescaped(message).removesuffix("\n")
    line.stamp = pairs.get("time") or pairs.get("ts") or pairs.get("t") or line.stamp
    line.severity = severity_of(pairs.get("level"))
    line.fields = {key: unescaped(value) for key, value in pairs.items()}
    return True
