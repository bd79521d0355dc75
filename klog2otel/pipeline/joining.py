"""The last stage of a run: what was learned from each log is put in order of time, and joined
within each control plane."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import structs

from klog2otel.common.scratch import Recent, SortedSpool
from klog2otel.common.times import END_OF_TIME
from klog2otel.diagnosis.incidents.finder import IncidentFinder
from klog2otel.diagnosis.plane.boots import AuditedStarts, Boots, judged_by_other_logs
from klog2otel.diagnosis.plane.request_index import AuditCopies
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.plane.store_join import ClockCheck, StoreJoin
from klog2otel.options import Kind
from klog2otel.readers.facts.failed_answers import fact_of_answer
from klog2otel.records.facts import Fact
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Timed, size_of, time_of
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import ControlPlane
from klog2otel.records.starts import Start
from klog2otel.records.traffic import Traffic


class Joining:
    def __init__(self, kinds: frozenset[Kind], servers: Servers) -> None:
        self._kinds, self._servers = kinds, servers
        self._finds_incidents = "incidents" in kinds
        self._timeline: SortedSpool[Timed] = SortedSpool(_plane_and_time, size_of)
        self._seen: Recent[int, str] = Recent()  # the log of each record, by its hash
        self._has_store_operations = False
        self._clock_check = ClockCheck()

    def close(self) -> None:
        self._timeline.close()
        self._clock_check.close()

    def expect_store_operations(self) -> None:
        """From here on blocks wait for the end, since etcd's spans may belong beneath them."""
        self._has_store_operations = self._finds_incidents or "etcd" in self._kinds

    def add(self, record: Diagnosed | Background) -> Conclusion | None:
        """Keep what the join needs, and give back the record if it can leave now."""
        if isinstance(record, Operation):
            if record.is_store_operation and not self._has_store_operations:
                return None
            if self._has_store_operations:
                record.awaits_join = True
                self._clock_check.add(record)
                self._timeline.add(record)
                return None
            if self._finds_incidents and (record.gets_trace or record.failure):
                self._timeline.add(record.outline())
            return record if record.gets_trace else None
        if isinstance(record, Start):
            self._timeline.add(record)
            return None
        if isinstance(record, Traffic) or (self._finds_incidents and isinstance(record, Fact)):
            # These wait for the end, where they are sorted and their copies are dropped.
            self._timeline.add(record)
            return None
        if self._finds_incidents and isinstance(record, Timed):
            self._timeline.add(record.outline() if isinstance(record, Stall) else record)
        return record

    def conclusions(self) -> Iterator[Conclusion]:
        for _, records in groupby(self._timeline.drain(), key=_control_plane):
            boots, startups = Boots(self._servers), AuditedStarts(self._servers)
            incidents = IncidentFinder(self._servers, fact_of_answer)
            for record in self._joined(records):
                if isinstance(record, Start):
                    record = judged_by_other_logs(record, self._servers)
                yield from startups.add(record)
                if isinstance(record, Start):
                    record = structs.replace(record, requests=[])
                    yield from boots.add(record)
                elif isinstance(record, Operation):
                    if record.awaits_join and record.gets_trace and not record.is_joined:
                        yield self._with_wanted_spans(record)
                elif isinstance(record, Fact | Traffic):
                    yield record
                if self._finds_incidents:
                    yield from incidents.add(record)
            yield from startups.over_by(END_OF_TIME)
            yield from boots.finish()
            yield from incidents.finish()

    def _joined(self, records: Iterator[Timed]) -> Iterator[Timed]:
        join = StoreJoin(self._clock_check) if self._has_store_operations else None
        copies = AuditCopies()
        for record in records:
            if isinstance(record, Traffic):
                record.writer = self._servers.speaking_for(record.writer)
            if (first := copies.first_copy(record)) and not self._is_copy(first):
                yield from join.add(first) if join else (first,)
        yield from join.finish() if join else ()

    def _with_wanted_spans(self, operation: Operation) -> Operation:
        if operation.store_operations and "etcd" not in self._kinds:
            return structs.replace(operation, store_operations=())
        return operation

    def _is_copy(self, record: Timed) -> bool:
        """Whether another log, such as an overlapping export, has told the same."""
        if isinstance(record, Fact):
            identity = hash((record.time_ns, record.kind, record.quote.text))
        elif isinstance(record, Operation) and record.is_store_operation:
            identity = hash((record.start_ns, record.end_ns, record.number, record.subject.name))
            is_copy = self._seen.get(identity) is not None
            self._seen.put(identity, record.writer.log)
            return is_copy
        else:
            return False
        log = self._seen.get(identity)
        self._seen.put(identity, log or record.writer.log)
        return log not in (None, record.writer.log)


def _control_plane(record: Timed) -> ControlPlane:
    return record.writer.control_plane


def _plane_and_time(record: Timed) -> tuple[str, str, int]:
    writer = record.writer
    return writer.bundle or "", writer.origin.cluster or "", time_of(record)
