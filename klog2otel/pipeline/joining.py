"""The last stage of a run: what was learned from each log is put in order of time, and joined
within each control plane."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby

from msgspec import structs

from klog2otel.common.scratch import SortedSpool
from klog2otel.common.times import END_OF_TIME
from klog2otel.diagnosis.incidents.finder import IncidentFinder
from klog2otel.diagnosis.plane.boots import AuditedStarts, Boots, judged_by_other_logs
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.diagnosis.plane.store_join import ClockCheck, StoreJoin
from klog2otel.options import Kind
from klog2otel.pipeline.duplicates import Copies
from klog2otel.readers.facts.failed_answers import fact_of_answer
from klog2otel.records.facts import Fact
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Background, Conclusion, Diagnosed, Timed, size_of, time_of
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Start
from klog2otel.records.traffic import Traffic


def joined(
    results: Iterable[Diagnosed | Background],
    kinds: frozenset[Kind],
    servers: Servers,
    has_store_operations: bool,
) -> Iterator[Conclusion]:
    """What the join cannot change leaves at once, and only its outline is kept."""
    finds_incidents = "incidents" in kinds
    joins_store = has_store_operations and (finds_incidents or "etcd" in kinds)
    timeline = SortedSpool[Timed](_plane_and_time, size_of)
    with closing(timeline), closing(ClockCheck()) as clock_check:
        for record in results:
            if isinstance(record, Operation):
                if record.audited_by:
                    servers.link(record.audited_by, record.writer)
                if joins_store:  # each waits for the end, since etcd's spans may belong beneath it
                    clock_check.add(record)
                    timeline.add(record)
                elif not record.is_store_operation:
                    if finds_incidents and (record.gets_trace or record.failure):
                        timeline.add(record.outline())
                    if record.gets_trace:
                        yield record
            elif isinstance(record, Start | Traffic) or (
                finds_incidents and isinstance(record, Fact)
            ):
                timeline.add(record)  # other logs may add to it, or hold a copy
            else:
                if finds_incidents and isinstance(record, Timed):
                    timeline.add(record.outline() if isinstance(record, Stall) else record)
                yield record
        for _, of_plane in groupby(timeline.drain(), lambda record: record.writer.control_plane):
            records = _without_copies(of_plane, servers)
            records = StoreJoin(clock_check).joined(records) if joins_store else records
            yield from _of_one_plane(records, kinds, servers, joins_store)


def _without_copies(records: Iterable[Timed], servers: Servers) -> Iterator[Timed]:
    copies = Copies()
    for record in records:
        if isinstance(record, Traffic):
            record.writer = servers.speaking_for(record.writer)
        if new := copies.what_is_new(record):
            yield new


def _of_one_plane(
    records: Iterable[Timed], kinds: frozenset[Kind], servers: Servers, operations_waited: bool
) -> Iterator[Conclusion]:
    boots, startups = Boots(servers), AuditedStarts(servers)
    incidents = IncidentFinder(servers, fact_of_answer)
    for record in records:
        if isinstance(record, Start):
            record = judged_by_other_logs(record, servers)
        yield from startups.add(record)
        if isinstance(record, Start):
            record = structs.replace(record, requests=[])
            yield from boots.add(record)
        elif isinstance(record, Operation):
            if operations_waited and record.gets_trace and not record.is_joined:
                is_unwanted = record.store_operations and "etcd" not in kinds
                yield structs.replace(record, store_operations=()) if is_unwanted else record
        elif isinstance(record, Fact | Traffic):
            yield record
        if "incidents" in kinds:
            yield from incidents.add(record)
    yield from startups.over_by(END_OF_TIME)
    yield from boots.finish()
    yield from incidents.finish()


def _plane_and_time(record: Timed) -> tuple[str, str, int]:
    writer = record.writer
    return writer.bundle or "", writer.origin.cluster or "", time_of(record)
