"""The `"HTTP"` line that kube-apiserver prints at -v=3 as each request ends."""

import re
from collections.abc import Callable

from klog2otel.readers import requests
from klog2otel.readers.entries import Entry
from klog2otel.readers.requests import clipped, length_ns
from klog2otel.records.operations import NOTABLE_NS, Answer, Latencies, Operation
from klog2otel.records.provenance import Writer

# "HTTP" verb="PUT" URI="/api/v1/nodes/a" latency="1.21s" userAgent="x" audit-ID="11fd" resp=200
# PUT /api/v1/nodes/a: (1.21s) 200 [x 192.0.2.7:41000]     up to 1.17
# A length of 100 ms or more, or a failure. In raw bytes the quote may be escaped.
_LONG = r"(?:[0-9]{3}(?:\.[0-9]+)?ms|[0-9.]+[sh]|[0-9]+m[0-9])"
NOTABLE = rf' latency=\\{{0,7}}"?{_LONG}| resp=(?:5|429)|: \({_LONG}|s\) (?:5[0-9][0-9]|429)'
ANY = r" latency=|s\) [1-5][0-9][0-9]"

_NOTABLE = re.compile(NOTABLE).search
_BEGINNINGS = ('"HTTP" ', 'verb="')  # 1.18 prints the keys alone
_WITHOUT_KEYS = re.compile(r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\d{3})")
# A stack may stand before it.
_CALLER = re.compile(r" \[\[?(?P<userAgent>[^\n]*) (?P<srcIP>\S+)\]\s*$")
_PORT = re.compile(r"^\[?(.*?)\]?:\d+:?$")


def is_request(entry: Entry) -> bool:
    if entry.fields is not None:
        return entry.message == "HTTP"
    return entry.message.startswith(_BEGINNINGS) or bool(_WITHOUT_KEYS.match(entry.message))


def is_notable(entry: Entry) -> bool:
    return is_request(entry) and (entry.fields is not None or bool(_NOTABLE(entry.message)))


def _values_of(entry: Entry) -> Callable[[str], str]:
    if not (request := _WITHOUT_KEYS.match(entry.message)):
        return entry.value
    caller = _CALLER.search(entry.text[request.end() :][-1000:])
    values = request.groupdict() | (caller.groupdict() if caller else {})
    return lambda key: values.get(key, "")


def request_in(entry: Entry, writer: Writer) -> Operation | None:
    """None unless it was slow or failed."""
    if not is_notable(entry):
        return None
    value = _values_of(entry)
    if length_ns(value("latency")) < NOTABLE_NS and not value("resp").startswith(("5", "429")):
        return None
    request = any_request_in(entry, writer)
    return None if request is None or request.is_stream else request


def any_request_in(entry: Entry, writer: Writer) -> Operation | None:
    value = _values_of(entry)
    length, code, uri = length_ns(value("latency")), value("resp"), value("URI")
    if not (entry.time_ns and uri):
        return None
    status = int(code) if code.isdecimal() and len(code) == 3 else None
    verb = "connect" if status is None and value("hijacked") else value("verb")
    agent, address = value("userAgent") or value("UserAgent"), _PORT.sub(r"\1", value("srcIP"))
    subject = requests.answered_subject(verb, uri, agent, address)
    latencies = Latencies(
        queue=length_ns(value("fl_priorityandfairness")),
        access_control=length_ns(value("fl_authentication")) + length_ns(value("fl_authorization")),
    )
    answer = Answer(
        status,
        latencies=latencies if latencies.queue or latencies.access_control else None,
        priority_level=clipped(value("apf_pl")),
        flow_schema=clipped(value("apf_fs")),
    )
    return Operation(
        subject,
        entry.time_ns - length,
        entry.time_ns,
        audit_id=clipped(value("audit-ID")) or None,
        failure=requests.failure_of(status, "", "the HTTP line"),
        evidence="httplog",
        writer=writer,
        place=entry.place,
        size=requests.ANSWERED_SIZE,
        answer=answer,
    )
