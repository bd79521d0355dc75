"""The names under which the ledger knows a span, a destination and a unit of files.

A trace is recorded as pieces. An operation's own spans are one piece. Any other span is a piece by
itself, since a later import may find more of them for the same trace. Ledgers hold the pieces' keys
and ranks: change neither.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from itertools import chain, repeat
from typing import NamedTuple

from klog2otel.common.json_text import to_json
from klog2otel.common.times import MINUTE
from klog2otel.delivery.receiver import Receiver
from klog2otel.model import Trace
from klog2otel.options import Settings
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Start
from klog2otel.sources.discovery import Location
from klog2otel.version import __version__

_MINUTE_BYTES = 4
TRACE_KEY_BYTES = _MINUTE_BYTES + 16

# A new tenant is a new destination. A renewed token is not.
_TENANT_HEADER = re.compile(r"org|tenant|scope|dataset|project|account")


def trace_key(trace_id: str, start_ns: int) -> bytes:
    """The minute comes first, so that a batch's rows share a few of the ledger's pages."""
    return (start_ns // MINUTE).to_bytes(_MINUTE_BYTES) + bytes.fromhex(trace_id)


def trace_id_in(key: bytes) -> str:
    return key[_MINUTE_BYTES:].hex()


def destination_digest(receiver: Receiver | None, folder: str | None, settings: Settings) -> bytes:
    """Ledgers hold these: never change what is hashed."""
    headers = receiver.headers if receiver else {}
    facts = {
        "place": _place(receiver.url) if receiver else ascii(folder),
        "tenant": {name: value for name, value in headers.items() if _TENANT_HEADER.search(name)},
        "zone": settings.zone and str(settings.zone),
        "year": settings.year,
        "resource": settings.resource,
        "redaction": settings.redaction_key and settings.redaction_key.hex(),
        "shifted": settings.shift_to_now,
    }
    return blake2b(to_json(facts, order="sorted"), digest_size=16).digest()


def _place(url: str) -> str:
    """Not `safe_url`, which may change: a changed digest would send a whole archive again."""
    return re.sub(r"(^|//)[^/]*@", r"\1", url.partition("?")[0])


def unit_number(files: list[Location], settings: Settings) -> int:
    """Changes with the files, with the filters, and with the release, which may read more."""
    filters = settings.since_ns, settings.until_ns, settings.min_duration_ns, sorted(settings.kinds)
    return _number(files, (filters, settings.cluster_from and settings.cluster_from.pattern))


def survey_number(log: list[Location], settings: Settings) -> int:
    return _number(log, (str(settings.zone), settings.year, [file.name for file in log]))


def _number(files: list[Location], options: object) -> int:
    facts = ascii((__version__, options, [(file.address, file.version) for file in files]))
    return int.from_bytes(blake2b(facts.encode(), digest_size=8).digest(), signed=True)


class StallCopy(NamedTuple):
    """A stall as one copy of its log shows it. A longer copy may even give it another trace id."""

    trace_id: str
    start_ns: int
    end_ns: int
    requests: list[str]  # the start and the number of each, earliest first
    file: str


class Piece(NamedTuple):
    key: bytes
    rank: int  # a fuller copy outranks a cut one that was sent, and is sent over it
    span_count: int
    stall: StallCopy | None = None  # on a stall's root, whose rank does not say how full it is


def pieces_of(record: Traced, trace: Trace) -> Iterator[tuple[Piece, Trace]]:
    """Each piece, with a trace of only its spans. The first holds the root."""
    root, spans = trace.root, trace.spans
    key, rank, count, stall = trace_key(trace.trace_id, root.start_ns), 1, 1, None
    if isinstance(record, Operation):
        count += len(record.steps)
        rank = 2 * count + (record.damage is None)
    elif isinstance(record, Start):
        rank = int(record.outcome != "unfinished")
    elif isinstance(record, Stall):
        requests = [f"{request.start_ns} {request.number}" for request in record.requests]
        file = record.requests[0].place.file
        stall = StallCopy(trace.trace_id, root.start_ns, root.end_ns, requests, file)
    first = trace if count == len(spans) else replace(trace, spans=spans[:count])
    yield Piece(key, rank, count, stall), first
    for span, is_whole in zip(spans[count:], _wholeness(record), strict=False):
        yield Piece(key + bytes.fromhex(span.span_id), +is_whole, 1), replace(trace, spans=[span])


def _wholeness(record: Traced) -> Iterator[bool]:
    """Of each further span. A startup's are its phases, waits, requests and tasks."""
    if not isinstance(record, Start):
        return repeat(True)
    phases, waits = (p.finished for p in record.phases), (w.finished for w in record.waits)
    requests, tasks = repeat(True, len(record.requests)), (t.finished for t in record.tasks)
    return chain(phases, waits, requests, tasks)
