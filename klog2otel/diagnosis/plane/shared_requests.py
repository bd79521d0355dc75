"""A request that an audit log shares with another log shows that both are one server's. It also
reveals the other log's zone, since an audit log is in UTC."""

from klog2otel.common.times import real_offset
from klog2otel.diagnosis.plane.request_index import RequestIndex
from klog2otel.records.facts import Fact
from klog2otel.records.kinds import time_of
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Writer

MAX_WITNESSES = 50  # in each log


class SharedRequests:
    """The first few blocks, `HTTP` lines and timeout lines of each log that name an audit id."""

    def __init__(self) -> None:
        self._witnesses: dict[str, list[Operation | Fact]] = {}

    def add(self, record: Operation | Fact) -> None:
        known = self._witnesses.setdefault(record.writer.log, [])
        if len(known) < MAX_WITNESSES and _audit_id(record):
            known.append(record.outline() if isinstance(record, Operation) else record)

    def same_servers(self, index: RequestIndex) -> list[tuple[Writer, Writer]]:
        """Each audit log's writer, with the writer of that server's own log."""
        return [
            (event.writer, witness.writer)
            for known in self._witnesses.values()
            for witness in known
            if (event := _event_of(witness, index))
        ]

    def offset_of(self, log: str, moved_ns: int, index: RequestIndex) -> int | None:
        """The offset from UTC of a log that was read as if in UTC, and `moved_ns` too early."""
        for witness in self._witnesses.get(log, ()):
            if event := _event_of(witness, index):
                # A timeout is logged as its request ends.
                true_ns = event.end_ns if isinstance(witness, Fact) else event.start_ns
                if (offset := real_offset(time_of(witness) + moved_ns, true_ns)) is not None:
                    return offset
        return None


def _audit_id(witness: Operation | Fact) -> str:
    return witness.subject if isinstance(witness, Fact) else witness.audit_id or ""


def _event_of(witness: Operation | Fact, index: RequestIndex) -> Operation | None:
    return index.audited(_audit_id(witness), time_of(witness))
