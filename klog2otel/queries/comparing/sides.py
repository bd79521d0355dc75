"""What is kept of each set of logs, added up one record at a time."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest

from klog2otel.common.limits import MAX_HELD, MAX_SUMMARY_ROWS
from klog2otel.common.times import END_OF_TIME, MS, SECOND
from klog2otel.errors import InputError
from klog2otel.pipeline.advice import advice_on_verbosity
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.coverage import Coverage
from klog2otel.queries import logs_searched
from klog2otel.queries.comparing.result import Extent
from klog2otel.readers.error_groups import shape_of
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Incident
from klog2otel.records.kinds import Conclusion
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import AUDIT_LOG, UNKNOWN_COMPONENT, Activity, Quote
from klog2otel.records.starts import Boot, Progress, Start
from klog2otel.records.traffic import UNTIMED, Traffic
from klog2otel.summary.shown import Shown
from klog2otel.summary.tallies import MAX_NAME_LENGTH, Groups

ALL_REQUESTS, ALL_SLOW_REQUESTS = "all requests", "all slow requests"
_BURST_PERIODS = 2  # of a client's busiest five seconds: each program lists all as it starts
_SETTLING_NS = 30 * SECOND  # after a start, errors are usual for this long
_FLAG = re.compile(r"FLAG: (--[\w.-]{1,100})=(.*)").match


@dataclass
class ErrorCount:
    example: Quote
    count: int = 0
    outside_starts: int = 0


class Side:
    def __init__(self, label: str, reading: Reading) -> None:
        self.label, self.coverage = label, Coverage()
        self.requests, self.blocks, self.store = Groups[str](), Groups[str](), Groups[str]()
        self.clients: Counter[tuple[str, str]] = Counter()  # requests, by user agent and account
        self.bursts: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self.incidents: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
        self.phases_ms: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._flags: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by log, then by name
        self.logs: set[str] = set()  # components, and AUDIT_LOG
        self.audit_files: set[str] = set()
        self._error_groups: list[ErrorGroup] = []
        self._starts: list[tuple[int, int]] = []
        self._stretches: dict[bool, list[tuple[int, int]]] = {False: [], True: []}  # by is_audit
        for record in reading.conclusions():
            self._add(record)
        self.presenter = reading.presenter
        self.logs |= {program.writer.component for program in self.coverage.programs}
        self.audited_seconds = self._covered(self._stretches[True])
        self.seconds = self._covered([*self._stretches[False], *self._stretches[True]])
        if not self.seconds:
            searched = logs_searched(self.presenter.settings)
            raise InputError(f"{label.upper()}: there is no line to compare in {searched}")
        self.has_requests = bool(self.requests.by_key())
        # Without a block, only its release tells whether a server would have printed one.
        has_release = any(it.serves_api and it.writer.version for it in self.coverage.programs)
        is_tracing = has_release and not advice_on_verbosity(self.coverage)
        self.shows_blocks = is_tracing or bool(self.blocks.by_key())

    def _add(self, record: Conclusion) -> None:
        self.coverage.add(record)
        match record:
            case Traffic():
                self._add_traffic(record)
            case Operation():
                for operation in (record, *record.store_operations):
                    self._add_operation(operation)
            case Activity():
                self._stretches[record.is_audit_log].append((record.start_ns, record.end_ns))
                if record.is_audit_log:
                    self.logs.add(AUDIT_LOG)
                    self.audit_files.add(record.first.file)
            case ErrorGroup() if not record.is_routine and len(self._error_groups) < MAX_HELD:
                self._error_groups.append(record)
            case Incident():
                self.incidents[record.cause, record.culprit or ""].append(record.outline())
            case Start():
                self._add_start(record)
            case Boot():
                for start in record.starts:
                    if not start.is_api_server:
                        self._add_start(start)
            case Progress() if flag := _FLAG(record.quote.text):
                self._flags[record.writer.log][flag[1]] = flag[2].strip('"')

    def _add_traffic(self, traffic: Traffic) -> None:
        for call, lengths in traffic.lengths_by_call.items():
            if ms := [length // 1000 for length in lengths if length != UNTIMED]:
                failed = len(ms) * call.has_failed
                name = f"{call.verb} {call.kind_of_object or '(no resource)'}"
                self.requests.add(ALL_REQUESTS, traffic.writer, ms, failed)
                if call.user != "system:apiserver":  # its own calls crowd into each start
                    self.requests.add(name[:MAX_NAME_LENGTH], traffic.writer, ms, failed)
        for load in traffic.loads:
            if (caller := (load.client, load.user)) in self.clients or len(self.clients) < MAX_HELD:
                count = len(load.lengths_ms)
                self.clients[caller] += count
                self.bursts[caller] = nlargest(_BURST_PERIODS, [*self.bursts[caller], count])

    def _add_operation(self, operation: Operation) -> None:
        writer, name = operation.writer, operation.subject.name[:MAX_NAME_LENGTH]
        if operation.is_store_operation:
            self.coverage.add_writer(writer, operation.place.file, 0, 0)
            self.store.add(name, writer, [operation.duration_ns // MS], bool(operation.failure))
        # At a high verbosity, quick requests have blocks too.
        elif operation.evidence == "block" and operation.duration_ns >= SLOW_NS:
            if operation.is_request and not operation.is_stream:
                for key in (ALL_SLOW_REQUESTS, name):
                    self.blocks.add(key, writer, [operation.duration_ns // MS])

    def _add_start(self, start: Start) -> None:
        if not start.is_stuck and len(self._starts) < MAX_SUMMARY_ROWS:
            self._starts.append((start.start_ns, start.end_ns + _SETTLING_NS))
            component = start.writer.component
            self.phases_ms[component, ""].append(start.duration_ns // MS)
            for phase in start.phases:
                self.phases_ms[component, phase.name].append((phase.end_ns - phase.start_ns) // MS)

    def _covered(self, stretches: list[tuple[int, int]]) -> float:
        """The seconds in which any of its logs was being written, within the filters."""
        settings = self.presenter.settings
        total, reached, until = 0, settings.since_ns or 0, settings.until_ns or END_OF_TIME
        is_in_range = any(start <= until and end >= reached for start, end in stretches)
        for start, end in sorted(stretches):
            total += max(min(end, until) - max(start, reached), 0)
            reached = max(reached, end)
        return max(total / SECOND, 1) if is_in_range else 0

    @cached_property
    def flags(self) -> dict[tuple[str, str], set[str]]:
        """Their values, by component and name."""
        writers = (program.writer for program in self.coverage.programs)
        components = {writer.log: writer.component for writer in writers if not writer.is_unknown}
        flags = defaultdict(set)
        for log, component in components.items():
            for name, value in self._flags[log].items():
                flags[component, name].add(value)
        return flags

    @cached_property
    def errors(self) -> dict[tuple[str, str], ErrorCount]:
        """By component and shape. A line's place in the source changes with each release."""
        shapes: dict[tuple[str, str], ErrorCount] = {}
        for group in self._error_groups:
            key = group.writer.component, shape_of(group.example.text)
            errors = shapes.setdefault(key, ErrorCount(group.example))
            errors.count += group.count
            if not any(a <= group.start_ns and group.end_ns <= b for a, b in self._starts):
                errors.outside_starts += group.count
        return shapes

    def extent(self) -> Extent:
        shown = Shown(self.presenter, self.coverage)
        return {
            "start": shown.start,
            "end": shown.end,
            "seconds": round(self.seconds, 1),
            "logs": sorted(map(self.log_name, self.logs)),
        }

    def log_name(self, component: str) -> str:
        own_words = {AUDIT_LOG: AUDIT_LOG, UNKNOWN_COMPONENT: "unknown program"}
        return own_words.get(component) or self.presenter.name(component)
