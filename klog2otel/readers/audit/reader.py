"""Reads a log's audit events: whole runs of lines where it can, else one at a time."""

from collections.abc import Callable
from io import BytesIO

import msgspec

from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.envelopes.audit_events import ID_OF_DAMAGED
from klog2otel.envelopes.bulk import UnreadLines
from klog2otel.envelopes.gke_audit import IS_PARTIAL_LOG
from klog2otel.options import Query
from klog2otel.readers.audit.events import (
    AuditEvent,
    Details,
    ItemizedEvent,
    tells_of_failed_webhook,
)
from klog2otel.readers.audit.server import AuditedServer
from klog2otel.readers.entries import Entry
from klog2otel.records.kinds import Record
from klog2otel.records.provenance import API_SERVER, LogName, Origin, Place, Writer

_BEGINNING = b'{"kind":"Event","apiVersion":"audit.'


class AuditReader:
    def __init__(
        self, log: LogName, emit: Callable[[Record], None], query: Query | None = None
    ) -> None:
        self._log, self._emit, self._query = log, emit, query
        self._only_counts = bool(query and query.only_counts)
        self._form = ItemizedEvent if query and query.is_itemized else AuditEvent
        self._decoder = msgspec.json.Decoder(self._form)
        self._servers: dict[Origin, AuditedServer] = {}
        self.saw_event = False

    def read_in_bulk(self, unread: UnreadLines, file: str) -> bool:
        """False, with nothing read, unless every line is a sound event."""
        origin = unread.origin
        if origin is None or not unread.data.startswith(_BEGINNING):
            return False
        try:
            events = self._decoder.decode_lines(unread.data)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return False
        lines = BytesIO(unread.data).readlines()  # four times as quick as `split`
        if len(lines) != len(events):  # so line numbers would be off
            return False
        self.saw_event = True
        may_name_webhook = not self._only_counts and tells_of_failed_webhook(unread.data)
        self._server(origin).add(events, lines, file, unread.number, may_name_webhook)
        unread.skip_rest(newlines=len(lines) - (not unread.data.endswith(b"\n")))
        return True

    def read(self, entry: Entry) -> None:
        self.saw_event = True
        fields = entry.fields or {}
        if ID_OF_DAMAGED in fields:
            return self._skip(entry, fields[ID_OF_DAMAGED], "it is cut, or not JSON")
        try:
            event = msgspec.convert(fields, self._form, strict=False)
            details = msgspec.convert(fields, Details)
        except msgspec.ValidationError as error:
            return self._skip(entry, fields.get("auditID"), str(error))
        server = self._server(entry.origin)
        server.is_partial = IS_PARTIAL_LOG in fields
        if not server.is_late_arrival(event):
            server.add([event], [details], entry.file, entry.line, bool(details.annotations))

    def end_file(self) -> None:
        for server in self._servers.values():
            server.end_file()

    def finish(self) -> None:
        for server in self._servers.values():
            server.finish(may_go_on=False)

    def _skip(self, entry: Entry, audit_id: object, cause: str) -> None:
        server = self._server(entry.origin)
        server.warn(cause, Place(entry.file, entry.line))
        if isinstance(audit_id, str):
            server.forget_arrival(audit_id)

    def _server(self, origin: Origin) -> AuditedServer:
        if origin not in self._servers:
            if len(self._servers) >= MAX_PROCESSES:
                self._servers.pop(next(iter(self._servers))).finish(may_go_on=True)
            writer = Writer(*self._log, origin, None, API_SERVER)
            self._servers[origin] = AuditedServer(writer, self._emit, self._query)
        return self._servers[origin]
