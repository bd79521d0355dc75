"""The AWS command line's text output."""

import re

from klog2otel.envelopes.clouds import EKS_STREAM, with_stream
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.line import Line

# `--output text` prints an event's keys in alphabetical order, between tabs: eventId,
# ingestionTime, logStreamName, message, timestamp. get-log-events has no id and no stream.
_EVENT = re.compile(r"EVENTS\t(?:[0-9]{20,60}\t[0-9]{13}\t([^\t]{1,512})|[0-9]{13})\t")
_TIMESTAMP = re.compile(r"\t([0-9]{13})")
_TIMESTAMP_LENGTH = 14
# `aws logs tail` prints the stream's name after the time.
_TAILED_STREAM = re.compile(rf"({EKS_STREAM})(?: |$)")


def peel(line: Line, _: FileContext) -> bool:
    text = line.text
    match = _EVENT.match(text) or _TAILED_STREAM.match(text)
    if not match:
        return False
    if match[1]:
        line.origin = with_stream(line.origin, match[1])
    line.text = text[match.end() :]
    if match.re is _EVENT and (end := _TIMESTAMP.fullmatch(line.text[-_TIMESTAMP_LENGTH:])):
        line.add_stamp(end[1], from_store=True)
        line.text = line.text[:-_TIMESTAMP_LENGTH]
    return True
