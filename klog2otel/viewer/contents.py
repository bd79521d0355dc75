"""The page's data: an index in columns, and details in chunks that a click unpacks."""

import base64
import gzip
import os
from collections.abc import Iterable
from datetime import tzinfo
from heapq import heappush, heappushpop
from typing import IO, Any, NamedTuple

import orjson

from klog2otel.common import times
from klog2otel.common.text import NO_BLOCKS, shortened
from klog2otel.common.times import MS
from klog2otel.diagnosis.causes import CAUSES, TIME_KEYS, cause_number
from klog2otel.model import Span, Trace
from klog2otel.render.conventions import client_of
from klog2otel.summary.result import Summary

MAX_BLOCKS = 100_000
MAX_DERIVED = 5_000

_CHUNK_TRACES = 200
_SERVER_KEYS = ("k8s.pod.name", "host.name", "k8s.cluster.name")


class _Row(NamedTuple):
    """Rows compare by what matters most: failed, then slow."""

    failed: bool
    length_ns: int
    offset: int  # of its details in the spool
    size: int
    start_ns: int
    trace_id: str
    kind: str
    name: str
    client: str
    server: str
    subject: str
    words: str
    split: tuple[int, ...]


class Contents:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._blocks: list[_Row] = []
        self._derived: list[_Row] = []
        self._left_out = 0

    def add(self, trace: Trace) -> None:
        rows, limit = (
            (self._blocks, MAX_BLOCKS) if trace.kind == "trace" else (self._derived, MAX_DERIVED)
        )
        root = trace.root
        if len(rows) >= limit:
            self._left_out += 1
            if (root.error is not None, root.duration_ns) < rows[0][:2]:
                return
        offset = self._spool.seek(0, os.SEEK_END)
        row = _row_of(trace, offset, self._spool.write(_details_of(trace)))
        (heappush if len(rows) < limit else heappushpop)(rows, row)

    def packed(self, summary: Summary, zone: tzinfo) -> tuple[dict[str, Any], list[str]]:
        rows = sorted([*self._blocks, *self._derived], key=lambda row: (row.start_ns, row.trace_id))
        index = {
            "summary": summary.as_dict() | {"failures": [], "operations": [], "clients": []},
            "noBlocks": f"There is {NO_BLOCKS}.",
            "leftOut": self._left_out,
            "limits": [MAX_BLOCKS, MAX_DERIVED],
            "zoneOffsets": _zone_offsets(summary, rows, zone),
            "chunkSize": _CHUNK_TRACES,
            "id": [row.trace_id for row in rows],
            "start": [row.start_ns // 1000 / 1000 for row in rows],
            "length": [row.length_ns // 1000 / 1000 for row in rows],
            "failed": [int(row.failed) for row in rows],
            "split": [length for row in rows for length in row.split],
            "words": [row.words for row in rows],
        }
        for column in ("kind", "name", "client", "server", "subject"):
            index[column] = _as_codes(getattr(row, column) for row in rows)
        starts = range(0, len(rows), _CHUNK_TRACES)
        return index, [self._chunk(rows[start : start + _CHUNK_TRACES]) for start in starts]

    def _chunk(self, rows: list[_Row]) -> str:
        details = []
        for row in rows:
            self._spool.seek(row.offset)
            details.append(self._spool.read(row.size))
        return base64.b64encode(gzip.compress(b"[%b]" % b",".join(details), 4, mtime=0)).decode()


def _row_of(trace: Trace, offset: int, size: int) -> _Row:
    root, resource = trace.root, trace.resource
    fields = root.attributes
    where = [resource[key] for key in _SERVER_KEYS if key in resource]
    searched = (fields.get(key) for key in ("klog.trace.number", "audit-id", "user.name"))
    agent = str(fields.get("user_agent.original", ""))
    path = str(fields.get("url.path") or fields.get("key") or "")
    return _Row(
        root.error is not None,
        root.duration_ns,
        offset,
        size,
        root.start_ns,
        trace.trace_id,
        trace.kind,
        root.name,
        client_of(fields) or "",
        " · ".join([resource["service.name"], *where]),
        f"{shortened(path, 300)}\n{shortened(agent, 300)}",
        shortened(" ".join(str(word) for word in (*searched, root.error) if word), 400),
        tuple(int(fields.get(TIME_KEYS[cause], 0)) for cause in CAUSES),
    )


def _details_of(trace: Trace) -> bytes:
    places = {span.span_id: place for place, span in enumerate(trace.spans)}
    spans = [_span_details(span, trace.root.start_ns, places) for span in trace.spans]
    return orjson.dumps(
        {"spans": spans, "resource": dict(trace.resource), "lines": list(trace.lines)}
    )


def _span_details(span: Span, origin_ns: int, places: dict[str, int]) -> dict[str, Any]:
    details = {
        "name": span.name,
        "parent": places.get(span.parent_id or "", -1),
        "start": (span.start_ns - origin_ns) / MS,
        "end": (span.end_ns - origin_ns) / MS,
        "cause": cause_number(span.name),
        # As text, since JavaScript would round a 63-bit number.
        "attributes": {k: v if isinstance(v, bool) else str(v) for k, v in span.attributes.items()},
        "error": span.error,
        "events": [[e.name, (e.time_ns - origin_ns) / MS, e.attributes] for e in span.events]
        or None,
        "links": [link.trace_id for link in span.links] or None,
    }
    return {key: value for key, value in details.items() if value is not None}


def _as_codes(values: Iterable[str]) -> dict[str, Any]:
    codes: dict[str, int] = {}
    column = [codes.setdefault(value, len(codes)) for value in values]
    return {"values": list(codes), "codes": column}


def _zone_offsets(summary: Summary, rows: list[_Row], zone: tzinfo) -> list[tuple[int, int]]:
    """Each change of the zone's offset, in milliseconds, as near as the traces show it."""
    quarter = 15 * times.MINUTE
    quarters = {
        time // quarter for row in rows for time in (row.start_ns, row.start_ns + row.length_ns)
    }
    changes: list[tuple[int, int]] = []
    for time in sorted(quarters | {(times.instant_ns(summary.start) or 0) // quarter}):
        offset = times.offset_of(times.to_datetime(time * quarter, zone)) // MS
        if not changes or changes[-1][1] != offset:
            changes.append((time * quarter // MS, offset))
    return changes
