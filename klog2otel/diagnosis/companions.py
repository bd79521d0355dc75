"""The audit log and etcd's log, indexed on disk, and what they add to a trace."""

import re
import sqlite3
from collections.abc import Iterable
from datetime import UTC, tzinfo

import orjson

from klog2otel.common import times
from klog2otel.common.text import shortened, well_formed
from klog2otel.common.times import DURATION, MINUTE, MS
from klog2otel.diagnosis.events import MAX_MESSAGE_LENGTH
from klog2otel.envelopes.line import Line
from klog2otel.errors import InputError
from klog2otel.model import Event, Span
from klog2otel.render.build import file_name

MARKERS = (b"auditID", b"took too long", b"slow fdatasync", b"sync duration of")

_SLOW_ETCD = re.compile(
    rf'(?:(slow fdatasync)|apply request took too long)\b.{{0,2000}}?\btook="({DURATION})"'
    rf"|(wal: sync duration) of ({DURATION})|took too long \(({DURATION})\) to execute"
)
_MAX_EVIDENCE = 5  # lines of each kind on one stall
_SCHEMA = """
CREATE TABLE audit (id TEXT PRIMARY KEY, received INTEGER, user TEXT, code INTEGER) WITHOUT ROWID;
CREATE TABLE etcd (start INTEGER, end INTEGER, kind TEXT, text TEXT, file TEXT, line INTEGER,
                   PRIMARY KEY (end, start, kind)) WITHOUT ROWID;
"""


class Companions:
    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone or UTC  # of etcd's old format, which prints none
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.executescript(_SCHEMA)

    def close(self) -> None:
        self._index.close()

    def add(self, lines: Iterable[Line], file: str) -> None:
        try:
            for line in lines:
                if "auditID" in line.text:
                    self._add_audit_event(line.text)
                elif match := _SLOW_ETCD.search(line.text):
                    self._add_etcd_line(match, line, file)
        except sqlite3.Error as error:
            raise InputError(f"cannot index it in the temporary folder: {error}") from error

    def received_ns(self, audit_id: str) -> int | None:
        row = self._index.execute("SELECT received FROM audit WHERE id = ?", [audit_id]).fetchone()
        return row[0] if row else None

    def describe_request(self, root: Span) -> None:
        query = "SELECT received, user, code FROM audit WHERE id = ?"
        row = self._index.execute(query, [root.attributes.get("audit-id")]).fetchone()
        if row is None:
            return
        received, user, code = row
        if user:
            root.attributes["user.name"] = user
        if received and -MS < root.start_ns - received < 10 * MINUTE:
            root.attributes["klog.queue_ms"] = max(root.start_ns - received, 0) // MS
        if code:
            root.attributes["http.response.status_code"] = code
        if code and code >= 500 and root.error is None:
            root.error = f"the audit log records response {code}"
            root.attributes["error.type"] = "timeout" if code == 504 else str(code)

    def cite_etcd(self, stall: Span) -> None:
        """Lines about work that lay mostly within the stall, the longest first."""
        query = """SELECT start, end, text, file, line FROM etcd
                   WHERE kind = ?1 AND end BETWEEN ?2 AND ?3 + (?3 - ?2)
                   AND 2 * (min(end, ?3) - max(start, ?2)) > end - start
                   ORDER BY end - start DESC LIMIT ?4"""
        for kind in ("etcd slow fsync", "etcd slow apply"):
            found = self._index.execute(query, [kind, stall.start_ns, stall.end_ns, _MAX_EVIDENCE])
            for start, end, text, file, line in found:
                place = {"log.file.name": file, "klog.line": line}
                told = {"klog.message": text, "klog.took_ms": (end - start) // MS}
                stall.events += (Event(kind, end, told | place),)

    def _add_audit_event(self, text: str) -> None:
        try:
            event = orjson.loads(text[text.find("{") :].rstrip().removesuffix(","))
            code = event.get("responseStatus", {}).get("code")
            row = (
                str(event["auditID"]),
                times.instant_ns(event.get("requestReceivedTimestamp")),
                shortened(str(event.get("user", {}).get("username", "")), 1000),
                code if isinstance(code, int) and 100 <= code < 600 else None,
            )
        except (orjson.JSONDecodeError, KeyError, AttributeError):
            return  # a line that only mentions an audit id, or the cut last line
        self._index.execute(
            "INSERT INTO audit VALUES (?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET code = coalesce(excluded.code, code)",
            row,
        )

    def _add_etcd_line(self, match: re.Match[str], line: Line, file: str) -> None:
        took = times.duration_ns(match[2] or match[4] or match[5])
        stamp = None if line.stamp is None else times.split_stamp(line.stamp)
        if not took or stamp is None:
            return
        reading, offset = stamp
        if offset is None:
            offset = times.offset_of(times.to_datetime(reading).replace(tzinfo=self._zone))
        kind = "etcd slow fsync" if match[1] or match[3] else "etcd slow apply"
        text = well_formed(shortened(line.text.strip(), MAX_MESSAGE_LENGTH))
        row = (reading - offset - took, reading - offset, kind, text, file_name(file), line.number)
        self._index.execute("INSERT OR IGNORE INTO etcd VALUES (?, ?, ?, ?, ?, ?)", row)
