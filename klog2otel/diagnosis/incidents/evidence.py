"""What the rules work on: the lines and the slow or failed requests of one stretch of time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.incidents.model import Model, Program, Run
from klog2otel.diagnosis.incidents.periods import Period, Timeline, Window, length_ns, overlap_ns
from klog2otel.error_classes import CLASSES, ErrorClass
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import PROBE_PATHS, SLOW_NS, Operation, Request
from klog2otel.records.provenance import CONTROLLER_MANAGER, SCHEDULER, Place, Quote, Server, Writer
from klog2otel.records.starts import LONGEST_BACK_OFF_NS
from klog2otel.records.traffic import Traffic

SpentOn = Literal["storage", "webhook", "queue", "own size", "unknown"]

PAUSE_NS = 10 * SECOND  # a leader's deadline; a shorter silence costs little
ENOUGH = 3  # lines or requests that make a pattern; every long log has a stray one or two
_WORKING = 5  # quick answers; a server that is stuck still gives a few from its caches
_READS = ("Get", "List")
_STORING = ("create", "update", "patch")
_LEADERS = (f"system:{CONTROLLER_MANAGER}", f"system:{SCHEDULER}")
_RIGHTLY_REFUSED = ("denied", "conflict", "not_found")


@dataclass(slots=True, eq=False)
class Observation:
    """A fact, with those like it that its server logged within the same second."""

    fact: Fact  # the longest, or else the first
    server: Server
    program: Program
    start_ns: int
    end_ns: int
    first_logged_ns: int
    count: int = 1
    taken: bool = False  # a candidate explains it

    @classmethod
    def of(cls, fact: Fact, model: Model) -> "Observation":
        writer, time_ns = fact.writer, fact.time_ns
        times = max(time_ns - fact.took_ns, 0), time_ns, time_ns
        return cls(fact, model.servers.of(writer), model.program_of(writer), *times)

    @property
    def kind(self) -> FactKind:
        return self.fact.kind

    @property
    def error_class(self) -> ErrorClass | None:
        """Unless it says only that the other side did not answer."""
        row = CLASSES[self.fact.error.name] if self.fact.error else None
        return None if row is None or row.is_symptom else row

    def add(self, fact: Fact) -> None:
        self.count += 1
        self.start_ns = min(self.start_ns, max(fact.time_ns - fact.took_ns, 0))
        self.end_ns = max(self.end_ns, fact.time_ns)
        if fact.took_ns > self.fact.took_ns:
            self.fact = fact


@dataclass(slots=True, eq=False)
class Wait:
    """A slow or failed request. In a crowd it also stands for others like it."""

    operation: Operation  # as an outline
    request: Request
    server: Server
    blame: Fact | None  # what its own error or status says
    failed: bool
    spent_on: SpentOn  # most of its time
    start_ns: int
    end_ns: int
    count: int = 1
    taken: bool = False

    @classmethod
    def of(cls, operation: Operation, server: Server, blame: Fact | None) -> "Wait":
        return cls(
            operation=operation.outline(),
            request=operation.subject.request or Request(),
            server=server,
            blame=blame,
            failed=blame is not None or has_failed(operation),
            spent_on=_spent_on(operation),
            start_ns=operation.start_ns,
            end_ns=operation.end_ns,
        )

    @property
    def is_slow(self) -> bool:
        return length_ns(self) >= SLOW_NS

    @property
    def is_list(self) -> bool:
        """A list may be slow in a healthy cluster, by its size alone."""
        return self.request.verb == "List"

    @property
    def is_read(self) -> bool:
        return self.request.verb in _READS or is_probe(self.request.path)

    @property
    def was_throttled(self) -> bool:
        return self.blame is not None and self.blame.kind is FactKind.THROTTLED

    @property
    def has_latencies(self) -> bool:
        return bool(self.operation.answer and self.operation.answer.latencies)

    @property
    def by_webhook(self) -> tuple[tuple[str, int], ...]:
        """In milliseconds."""
        return self.operation.split.by_webhook if self.operation.split else ()

    @property
    def served_ns(self) -> int:
        """Its length without the queue. A block begins after its queue anyway."""
        is_block = self.operation.evidence == "block"
        return length_ns(self) - (0 if is_block else _queued_ns(self.operation))

    @property
    def likeness(self) -> tuple[object, ...]:
        """Equal for requests that every rule treats the same."""
        request, blame = self.request, self.blame
        blamed = blame and (blame.kind, blame.subject)
        webhooks = (name for name, _ in self.by_webhook)
        asked = request.client, request.verb, request.resource
        times = self.start_ns // SECOND, self.end_ns // SECOND
        return self.server, *asked, *times, self.spent_on, self.failed, blamed, *webhooks


@dataclass(slots=True)
class Work:
    """What one server answered in one period of its audit log."""

    server: Server
    writer: Writer
    place: Place  # of its first answer
    start_ns: int
    end_ns: int
    quick_count: int
    quick_ns_of: dict[str, int]  # by client
    first_answer_ns: int
    last_answer_ns: int
    stored: dict[tuple[str, str], int]  # successful writes, by client and resource
    refused: set[tuple[int, str]]  # status and client: every 401, and the 403s of the leaders

    @classmethod
    def of(cls, traffic: Traffic, server: Server) -> "Work":
        first_ns, last_ns = (traffic.start_ns + 1000 * end(traffic.ends_us) for end in (min, max))
        where = server, traffic.writer, traffic.place_of(0)
        work = cls(*where, traffic.start_ns, traffic.end_ns, 0, {}, first_ns, last_ns, {}, set())
        for load in traffic.loads:
            quick = load.lengths_ms
            if max(quick) * MS >= SLOW_NS:
                quick = [ms for ms in quick if ms * MS < SLOW_NS]
            work.quick_ns_of[load.client] = work.quick_ns_of.get(load.client, 0) + sum(quick) * MS
            work.quick_count += max(len(quick) - load.failed - load.throttled, 0)
            if load.unauthorized or (load.forbidden and load.user in _LEADERS):
                work.refused.add((401 if load.unauthorized else 403, load.client))
        for call, lengths in traffic.lengths_by_call.items():
            if call.verb in _STORING and call.status < 300 and not call.subresource:
                key = call.client, call.resource
                work.stored[key] = work.stored.get(key, 0) + len(lengths)
        return work


class Evidence:
    """Its methods give only what no candidate has taken, unless their names say `all`."""

    def __init__(
        self,
        model: Model,
        observations: Iterable[Observation],
        waits: Iterable[Wait],
        stalls: list[Window],
        work: Iterable[Work],
    ) -> None:
        by_kind = defaultdict(list)
        for observation in observations:
            by_kind[observation.kind].append(observation)
        self._lines = {kind: Timeline(alike) for kind, alike in by_kind.items()}
        self._waits = Timeline(waits)
        self.model, self.stalls, self.work = model, stalls, Timeline(work)
        self.ended = dict.fromkeys(sorted(model.take_ended(), key=lambda run: run.end_ns))

    def lines(self, *kinds: FactKind, during: Period | None = None) -> list[Observation]:
        """Of every kind, if none is given."""
        return [line for line in self.all_lines(*kinds, during=during) if not line.taken]

    def all_lines(self, *kinds: FactKind, during: Period | None = None) -> list[Observation]:
        timelines = [self._lines[kind] for kind in kinds or self._lines if kind in self._lines]
        found = (t.during(during) if during else t.items for t in timelines)
        return sorted((line for lines in found for line in lines), key=lambda line: line.start_ns)

    def waits(self, during: Period | None = None) -> list[Wait]:
        return [wait for wait in self.all_waits(during) if not wait.taken]

    def all_waits(self, during: Period | None = None) -> list[Wait]:
        return self._waits.during(during) if during else self._waits.items

    def working_servers(self, period: Period) -> dict[Server, Writer]:
        """The API servers that answered several requests quickly in that time."""
        answered: dict[Server, float] = defaultdict(float)
        writers = {}
        for work in self.work.during(period):
            answered[work.server] += overlap_ns(work, period) / length_ns(work) * work.quick_count
            writers[work.server] = work.writer
        return {server: writers[server] for server in writers if answered[server] >= _WORKING}

    def loops(self, is_wanted: Callable[[Run], bool]) -> list[list[Run]]:
        """Ended runs, in groups of one program that each ended within minutes of the one before."""
        loops: dict[Program, list[list[Run]]] = defaultdict(list)
        for run in filter(is_wanted, self.ended):
            known = loops[run.program]
            if not known or run.end_ns - known[-1][-1].end_ns > LONGEST_BACK_OFF_NS:
                known.append([])
            known[-1].append(run)
        return [loop for known in loops.values() for loop in known]

    def take_runs(self, runs: Iterable[Run]) -> None:
        for run in runs:
            del self.ended[run]

    def last_lines(self, run: Run) -> list[Observation]:
        return [Observation.of(fact, self.model) for fact in run.last_lines]


def is_probe(path: str) -> bool:
    return path.startswith(PROBE_PATHS)


def has_failed(operation: Operation) -> bool:
    """Whether the server is at fault, and not the request."""
    status = operation.answer and operation.answer.status
    if status == 504 and operation.duration_ns < SLOW_NS:
        return False  # its client left, which the server logs like a timeout
    if status:
        return status >= 500
    return operation.failure is not None and operation.failure.kind not in _RIGHTLY_REFUSED


def place_of(operation: Operation) -> Quote:
    """An operation has no one line that says it all, so it is cited by its place alone."""
    return Quote("", "E" if operation.failure else "I", operation.end_ns, operation.place)


def are_unrelated(waits: Iterable[Wait]) -> bool:
    """Whether they are more than one client's requests for one kind of object."""
    return len({(wait.request.client, wait.request.resource) for wait in waits}) > 1


def count_of(items: Iterable[Observation | Wait]) -> int:
    return sum(item.count for item in items)


def _queued_ns(operation: Operation) -> int:
    latencies = operation.answer and operation.answer.latencies
    return latencies.queue if latencies else 0


def _spent_on(operation: Operation) -> SpentOn:
    split = operation.split
    if split is None:
        return "unknown"
    if _queued_ns(operation) >= max(SLOW_NS // 2, operation.duration_ns // 3):
        return "queue"
    parts: dict[SpentOn, int] = {
        "storage": split.storage + split.storage_inferred,
        "webhook": split.webhook,
        "own size": split.serialization,
    }
    greatest = max(parts, key=parts.__getitem__)
    return greatest if 2 * parts[greatest] * MS > operation.duration_ns else "unknown"
