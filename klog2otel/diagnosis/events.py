"""A log line as a span event."""

from klog2otel.common.text import shortened
from klog2otel.model import Event, Span
from klog2otel.readers.blocks.records import Entry
from klog2otel.render.build import file_name

MAX_MESSAGE_LENGTH = 600

_NAMES = {"I": "info", "W": "warning", "E": "error", "F": "fatal"}


def event_of(entry: Entry, time_ns: int) -> Event:
    return Event(
        _NAMES[entry.severity],
        time_ns,
        {
            "klog.message": message_of(entry),
            "log.file.name": file_name(entry.file),
            "klog.line": entry.line,
        },
    )


def message_of(entry: Entry) -> str:
    return shortened(entry.message.strip(), MAX_MESSAGE_LENGTH)


def attach(entry: Entry, span: Span) -> None:
    event = event_of(entry, entry.time_ns or span.end_ns)
    if all(known.attributes["klog.message"] != message_of(entry) for known in span.events):
        span.events += (event,)
