"""A request that an audit log shares with another log shows that both are one server's. It also
reveals the other log's zone, since an audit log is in UTC."""

from klog2otel.common.times import real_offset
from klog2otel.diagnosis.plane.request_index import RequestIndex
from klog2otel.records.facts import Fact
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Writer

_MAX_WITNESSES = 50  # in each log


class SharedRequests:
    """The first few lines of each log that name an audit id."""

    def __init__(self) -> None:
        self._witnesses: dict[str, list[tuple[Writer, str, int, bool]]] = {}

    def add(self, record: Operation | Fact) -> None:
        known = self._witnesses.setdefault(record.writer.log, [])
        if len(known) >= _MAX_WITNESSES:
            return
        if isinstance(record, Fact):  # a timeout, which is logged as the request ends
            known.append((record.writer, record.subject, record.time_ns, True))
        elif record.audit_id and record.is_request:
            known.append((record.writer, record.audit_id, record.start_ns, False))

    def same_servers(self, index: RequestIndex) -> list[tuple[Writer, Writer]]:
        """Each audit log's writer, with the writer of that server's own log."""
        return [
            (event.writer, writer)
            for known in self._witnesses.values()
            for writer, audit_id, time, _ in known
            if (event := index.audited(audit_id, time))
        ]

    def offset_of(self, log: str, index: RequestIndex) -> int | None:
        """The offset from UTC of a log that was read as if it were in UTC."""
        for _, audit_id, time, at_end in self._witnesses.get(log, ()):
            if event := index.audited(audit_id, time):
                offset = real_offset(time, event.end_ns if at_end else event.start_ns)
                if offset is not None:
                    return offset
        return None
