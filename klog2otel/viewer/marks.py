"""The marks on the timeline: telling lines, and bursts of errors.

Lines of one kind that follow each other closely become one mark.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from klog2otel.common.times import SECOND
from klog2otel.error_classes import CLASSES
from klog2otel.records.facts import ErrorGroup, Fact, FactKind
from klog2otel.records.kinds import Conclusion
from klog2otel.records.provenance import Quote, Writer
from klog2otel.viewer.citing import Citing
from klog2otel.viewer.data import Item, PageDetails, Shown, milliseconds

_GAP_NS = 5 * SECOND  # a longer silence ends a mark
_MAX_QUOTES = 20
_MAX_OPEN = 200
_LEAST_BURST = 10

# What went wrong. These marks have the colour of a failure.
_FAULTS = {
    FactKind.WEBHOOK_FAILED_OPEN: "webhook failed open",
    FactKind.WEBHOOK_FAILED_CLOSED: "webhook failed",
    FactKind.WEBHOOK_REPORTED: "webhook failed",
    FactKind.CONVERSION_FAILED: "conversion failed",
    FactKind.APISERVICE_FAILED: "APIService failed",
    FactKind.STORE_UNREACHABLE: "datastore unreachable",
    FactKind.LEADER_LOST: "leader lost",
    FactKind.QUORUM_LOST: "quorum lost",
    FactKind.LEASE_LOST: "lease lost",
    FactKind.QUIT_AS_LEADER: "exited",
    FactKind.FATAL: "fatal error",
    FactKind.GAVE_UP: "fatal error",
    FactKind.EXITED: "exited",
}
# What may be a symptom, or harmless.
_SIGNS = {
    FactKind.SLOW_SYNC: "slow sync",
    FactKind.LEADER_ELECTED: "election",
    FactKind.LEADER_HANDED_OVER: "leader handed over",
    FactKind.LEADER_MISSED: "etcd has no leader",
    FactKind.LATE_HEARTBEAT: "late heartbeat",
    FactKind.PEER_LOST: "peer lost",
    FactKind.RENEWAL_FAILED: "renewal failed",
    FactKind.STORE_CALL_FAILED: "storage call failed",
    FactKind.TIMEOUT_OF_AUDIT_ID: "timeout",
    FactKind.TIMEOUT_OF_PATH: "timeout",
    FactKind.TIMEOUT_OF_UNNAMED: "timeout",
    FactKind.HEADERLESS_STEP: "slow step",
    FactKind.THROTTLED: "throttled",
    FactKind.STOPPING: "stopping",
    FactKind.API_CALL_FAILED: "API call failed",
}
# A core program's state shows these.
_ENDINGS = (FactKind.QUIT_AS_LEADER, FactKind.FATAL, FactKind.GAVE_UP, FactKind.STOPPING)


@dataclass
class _Mark:
    name: str
    is_fault: bool
    writer: Writer
    quotes: list[Quote]  # the first few
    end_ns: int
    count: int = 1


class Marks:
    def __init__(self, citing: Citing) -> None:
        self._citing = citing
        self._open: dict[tuple[Writer, str], _Mark] = {}

    def add(self, record: Conclusion) -> Iterator[Shown]:
        """The marks that this record completes."""
        if isinstance(record, ErrorGroup) and _is_burst(record):
            name = "warnings" if record.example.severity == "W" else "errors"
            quotes = [record.example]
            mark = _Mark(name, name == "errors", record.writer, quotes, record.end_ns, record.count)
            yield self._shown(mark)
        elif isinstance(record, Fact) and (new := _mark_of(record)):
            earlier = self._open.pop((new.writer, new.name), None)
            if earlier and 0 <= new.end_ns - earlier.end_ns <= _GAP_NS:
                earlier.quotes += new.quotes[: _MAX_QUOTES - len(earlier.quotes)]
                earlier.end_ns, earlier.count, new = new.end_ns, earlier.count + 1, earlier
            elif earlier:
                yield self._shown(earlier)
            self._open[new.writer, new.name] = new
            if len(self._open) > _MAX_OPEN:
                yield self._shown(self._open.pop(next(iter(self._open))))

    def finish(self) -> Iterator[Shown]:
        return map(self._shown, self._open.values())

    def _shown(self, mark: _Mark) -> Shown:
        citing, first = self._citing, mark.quotes[0]
        citation, start = citing.citation(mark.writer, first.place), citing.time(first.time_ns)
        item = Item(
            id=hashlib.sha256(f"{mark.name} {citation} {start}".encode()).hexdigest()[:16],
            kind="mark",
            name=mark.name,
            server=citing.number(mark.writer),
            start=start,
            length=milliseconds(mark.end_ns - first.time_ns),
            failed=mark.is_fault,
            count=mark.count,
        )
        shown = f", of which the first {len(mark.quotes)} shown" * (len(mark.quotes) < mark.count)
        lines = [citing.line(mark.writer, quote) for quote in mark.quotes]
        return item, PageDetails([], lines, [("lines", f"{mark.count:,}{shown}")], citation)


def _mark_of(fact: Fact) -> _Mark | None:
    name, is_fault = _FAULTS.get(fact.kind) or _SIGNS.get(fact.kind), fact.kind in _FAULTS
    if fact.error and fact.kind is FactKind.ERROR:
        row = CLASSES[fact.error.name]
        name, is_fault = row.name.replace("_", " "), bool(row.cause) and not row.routine_at_start
    if not (name and fact.time_ns) or (fact.kind in _ENDINGS and fact.writer.role == "core"):
        return None
    return _Mark(name, is_fault, fact.writer, [fact.quote], fact.time_ns)


def _is_burst(group: ErrorGroup) -> bool:
    """Of lines that no rule knows. Warnings count only where they dominate their log."""
    if group.kind or group.is_routine or group.is_mixed:
        return False
    if group.example.severity == "W" and not group.dominates:
        return False
    is_dense = group.end_ns - group.start_ns <= group.count * _GAP_NS
    return group.start_ns > 0 and group.count >= _LEAST_BURST and is_dense
