"""All that a summary is made from, added up one record at a time.

Each part takes any number of records, and holds a bounded number of bytes.
"""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from klog2otel.common.limits import MAX_PROCESSES, MAX_SUMMARY_BYTES, MAX_SUMMARY_ROWS
from klog2otel.common.text import shortened
from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.plane.floods import Floods
from klog2otel.pipeline.coverage import Coverage, CoveredTime
from klog2otel.records.facts import ErrorGroup, Fact, FactKind
from klog2otel.records.incidents import Incident, Phrase, Rejected, Stall
from klog2otel.records.kinds import Conclusion, size_of
from klog2otel.records.operations import Operation, Request, Role
from klog2otel.records.provenance import ControlPlane, Place, Writer
from klog2otel.records.starts import Boot, ProcessRun, Start
from klog2otel.records.traffic import Traffic

Held = TypeVar("Held", Operation, Stall, Start, Incident, ErrorGroup, Fact)
Key = TypeVar("Key", bound=Hashable)
Rank = tuple[int, ...]

MAX_NAME_LENGTH = 300  # of a key that comes from a log
# Past this many distinct lengths in all groups together, each keeps only its first two digits.
MAX_EXACT_LENGTHS = 200_000
_MAX_REASONS = 5
_MAX_FAILURE_TIMES = 100_000  # of all webhooks together
_NOTICEABLE_MS = 100  # an audit event times every call, and a block only the slow ones
_RISKY_RENEWAL_NS = 2 * SECOND  # client-go's usual retry period; its renew deadline is 10 s
_WEBHOOK_FAILURES = (FactKind.WEBHOOK_FAILED_OPEN, FactKind.WEBHOOK_FAILED_CLOSED)
_MAX_REJECTED = 100


def failed_then_long(record: Operation | Start) -> Rank:
    length_ns = record.wait_ns if isinstance(record, Operation) else record.duration_ns
    return record.failure is not None, length_ns, -record.start_ns


def served_ns(request: Operation) -> int:
    """Its length, without the time that it waited in a queue."""
    return request.duration_ns - (request.split.queue * MS if request.split else 0)


class Worst(Generic[Held]):
    """`rank` is greater for a worse record. The worst of all is kept, however large it is."""

    def __init__(self, rank: Callable[[Held], Rank]) -> None:
        self._rank: Callable[[Held], Rank] = rank
        self._heap: list[tuple[Rank, int, int, Held]] = []
        self._bytes = 0
        self.count = 0

    def add(self, record: Held) -> None:
        self.count += 1
        size, heap = size_of(record), self._heap
        heappush(heap, (self._rank(record), -self.count, size, record))
        self._bytes += size
        while len(heap) > MAX_SUMMARY_ROWS or (self._bytes > MAX_SUMMARY_BYTES and len(heap) > 1):
            self._bytes -= heappop(heap)[2]

    def records(self) -> list[Held]:
        """The worst first."""
        return [record for *_, record in sorted(self._heap, reverse=True)]


@dataclass(slots=True)
class Requests:
    """Requests that have something in common."""

    worst: Operation
    count: int = 0
    failed: int = 0
    served_ns: int = 0
    most_items: int = 0  # in the answer to one of them


class RequestsBy(Generic[Key]):
    """Once it is full, only the keys that it has are counted."""

    def __init__(self) -> None:
        self.groups: dict[Key, Requests] = {}
        self._bytes = 0

    def add(self, key: Key, request: Operation, items: int = 0) -> None:
        group = self.groups.get(key)
        if group is None:
            if len(self.groups) >= MAX_SUMMARY_ROWS or not self._makes_room(request.size):
                return
            group = self.groups[key] = Requests(request.outline())
        elif failed_then_long(request) > failed_then_long(group.worst):
            if self._makes_room(request.size - group.worst.size):
                group.worst = request.outline()
        group.count += 1
        group.failed += request.failure is not None
        group.served_ns += served_ns(request)
        group.most_items = max(group.most_items, items)

    def _makes_room(self, size: int) -> bool:
        fits = self._bytes + size <= MAX_SUMMARY_BYTES
        self._bytes += size * fits
        return fits


@dataclass(slots=True)
class Group:
    """The tally of some requests or operations, for the summary, `top` and `compare` alike."""

    lengths_ms: dict[int, int] = field(default_factory=dict)  # how often; a Counter is slower
    count: int = 0
    total_us: int = 0
    max_ms: int = 0
    failed: int = 0
    throttled: int = 0
    denied: int = 0
    writers: dict[Writer, None] = field(default_factory=dict)  # smaller than an empty set

    @property
    def total_ms(self) -> int:
        return self.total_us // 1000

    def add(self, lengths_ms: list[int], count: int, total_us: int) -> None:
        """`count` includes those that have no length."""
        self.count += count
        self.total_us += total_us
        counts = self.lengths_ms
        for length in lengths_ms:
            counts[length] = counts.get(length, 0) + 1
            if length > self.max_ms:
                self.max_ms = length

    def absorb(self, other: "Group") -> None:
        for length, count in other.lengths_ms.items():
            self.lengths_ms[length] = self.lengths_ms.get(length, 0) + count
        self.count += other.count
        self.total_us += other.total_us
        self.max_ms = max(self.max_ms, other.max_ms)
        self.failed += other.failed
        self.throttled += other.throttled
        self.denied += other.denied
        self.writers |= other.writers

    def percentiles(self, *percents: int) -> list[int]:
        """By nearest rank, so each is a length that occurred."""
        lengths = sorted(self.lengths_ms)
        ranks = list(accumulate(self.lengths_ms[length] for length in lengths))
        return [lengths[bisect_left(ranks, ranks[-1] * percent / 100)] for percent in percents]

    def round(self) -> None:
        """Each length keeps its first two digits."""
        fewer: Counter[int] = Counter()
        for length, count in self.lengths_ms.items():
            fewer[length - length % 10 ** max(len(str(length)) - 2, 0)] += count
        self.lengths_ms = dict(fewer)


class Groups(Generic[Key]):
    """The keys that come after the limit share one group, whose key is None."""

    def __init__(self) -> None:
        self._groups: defaultdict[Key | None, Group] = defaultdict(Group)
        self._exact_lengths = 0  # the distinct ones that came since the last rounding
        self._is_rounded = False

    def add(
        self, key: Key, writer: Writer, lengths_ms: list[int], failed: int = 0, throttled: int = 0
    ) -> None:
        has_room = key in self._groups or len(self._groups) < MAX_SUMMARY_ROWS - 1
        group = self._groups[key if has_room else None]
        known = len(group.lengths_ms)
        group.add(lengths_ms, len(lengths_ms), 1000 * sum(lengths_ms))
        group.failed += failed
        group.throttled += throttled
        if len(group.writers) < MAX_PROCESSES:
            group.writers[writer] = None
        self._exact_lengths += len(group.lengths_ms) - known
        if self._exact_lengths > MAX_EXACT_LENGTHS:
            self._round()

    def by_key(self) -> dict[Key | None, Group]:
        if self._is_rounded:
            self._round()
        return dict(self._groups)

    def _round(self) -> None:
        for group in self._groups.values():
            group.round()
        self._exact_lengths, self._is_rounded = 0, True


@dataclass(slots=True)
class Condition:
    worst: Incident
    why_not: Phrase | None  # for candidates that were rejected
    is_explained: bool
    start_ns: int = 0
    end_ns: int = 0
    incidents: int = 0  # each is a trace
    episodes: int = 0
    requests: int = 0
    failed_requests: int = 0
    longest_wait_ns: int = 0
    deaths: int = 0
    ongoing: bool = False
    reasons: dict[str, None] = field(default_factory=dict)
    lesser: "Condition | None" = None  # the moments of it that were too little for an incident

    @property
    def harm(self) -> tuple[int, ...]:
        return *self.worst.harm[:3], self.deaths, *self.worst.harm[3:], -self.start_ns


class Conditions:
    """Once it is full, a new condition takes the place of the least, if it is worse."""

    def __init__(self, most: int = MAX_SUMMARY_ROWS) -> None:
        self._by_key: dict[tuple[object, ...], Condition] = {}
        self._most = most
        self.count = 0

    def add(
        self, incident: Incident, why_not: Phrase | None = None, is_explained: bool = False
    ) -> None:
        error = incident.error.name if incident.error and not incident.culprit else None
        plane, why = incident.writer.control_plane, why_not and why_not.template
        key = plane, incident.cause, incident.culprit, error, why
        if (known := self._by_key.get(key)) is None:
            self.count += 1
            known = self._by_key[key] = Condition(incident.outline(), why_not, is_explained)
        elif incident.harm > known.worst.harm:
            known.worst, known.why_not = incident.outline(), why_not
        known.start_ns = min(known.start_ns, incident.start_ns) or incident.start_ns
        known.end_ns = max(known.end_ns, incident.end_ns)
        known.incidents += 1
        known.episodes += incident.episodes
        known.requests += incident.request_count
        known.failed_requests += incident.failed_request_count
        known.longest_wait_ns = max(known.longest_wait_ns, incident.longest_wait_ns)
        known.deaths += incident.deaths
        known.ongoing |= incident.ongoing
        if len(known.reasons) < _MAX_REASONS:
            known.reasons |= dict.fromkeys(incident.reasons)
        if len(self._by_key) > self._most:
            del self._by_key[min(self._by_key, key=lambda key: self._by_key[key].harm)]

    def note_lesser(self, rejected: "Conditions") -> None:
        for (*same, _), lesser in rejected._by_key.items():
            known = self._by_key.get((*same, None))
            if known and not lesser.is_explained:
                known.lesser = max(known.lesser or lesser, lesser, key=lambda c: c.episodes)

    def worst_first(self) -> list[Condition]:
        return sorted(self._by_key.values(), key=lambda condition: condition.harm, reverse=True)


class Sighting(NamedTuple):
    writer: Writer
    place: Place
    number: int | None  # of the block
    period: CoveredTime


@dataclass
class Webhook:
    name: str
    sighting: Sighting  # its failures if a line tells of one, or else its slowest call
    total_ms: int = 0
    longest_ms: int = -1
    failure_lines: Counter[FactKind] = field(default_factory=Counter)
    failed_requests: int = 0  # whose own error names it
    failure_times_ns: set[int] = field(default_factory=set)
    reason: str = ""
    callers: set[Writer] = field(default_factory=set)

    @property
    def failed_open(self) -> int:
        return self.failure_lines[FactKind.WEBHOOK_FAILED_OPEN]

    @property
    def failed_closed(self) -> int:
        """The server's log and its audit log tell of the same failures."""
        return max(self.failure_lines[FactKind.WEBHOOK_FAILED_CLOSED], self.failed_requests)


class Webhooks:
    def __init__(self) -> None:
        self._known: dict[str, Webhook] = {}
        self._failure_times = 0

    def add_time(self, operation: Operation, sign: int) -> None:
        for name, length in operation.split.by_webhook if operation.split else ():
            if length < _NOTICEABLE_MS and operation.evidence != "block":
                continue
            sighting = _sighting_of(operation)
            webhook = self._named(name, sighting)
            webhook.total_ms += sign * length
            if length > webhook.longest_ms and not webhook.failure_lines:
                webhook.longest_ms, webhook.sighting = length, sighting

    def add_failed_request(self, name: str, request: Operation) -> None:
        self._named(name, _sighting_of(request)).failed_requests += 1

    def add_failure_line(self, line: Fact) -> None:
        sighting = Sighting(line.writer, line.quote.place, None, CoveredTime())
        webhook = self._named(line.subject, sighting)
        if not webhook.failure_lines:
            webhook.sighting, webhook.reason = sighting, line.reason
        webhook.sighting.period.cover(line.time_ns, line.time_ns)
        webhook.failure_lines[line.kind] += line.time_ns not in webhook.failure_times_ns
        if self._failure_times < _MAX_FAILURE_TIMES:
            self._failure_times += 1
            webhook.failure_times_ns.add(line.time_ns)

    def worst_first(self) -> list[Webhook]:
        return sorted(
            self._known.values(),
            key=lambda w: (-w.failed_closed, -w.total_ms, -w.failed_open, w.name),
        )

    def _named(self, name: str, sighting: Sighting) -> Webhook:
        webhook = self._known.get(name) or Webhook(name, sighting)
        if len(self._known) < MAX_SUMMARY_ROWS:
            self._known[name] = webhook
        if len(webhook.callers) < MAX_PROCESSES:
            webhook.callers.add(sighting.writer)
        return webhook


def _sighting_of(operation: Operation) -> Sighting:
    period = CoveredTime(operation.start_ns, operation.end_ns)
    return Sighting(operation.writer, operation.place, operation.number, period)


class SlowOperations:
    """Blocks, and the slow requests that only an audit event or an `HTTP` line tells of."""

    def __init__(self) -> None:
        self.blocks = self.failed_blocks = 0
        self.api_requests = self.failed_api_requests = 0
        self.slowest: Operation | None = None
        self._slowest_rank = (False, -1)
        self.failures = Worst[Operation](failed_then_long)
        self.by_name, self.by_client = Groups[str](), Groups[str]()
        self.time_by_cause: Counter[str] = Counter()
        self.time_by_step: Counter[str] = Counter()
        self.webhooks = Webhooks()
        self.leases = RequestsBy[tuple[ControlPlane, str]]()
        self.served_ns = 0  # the time of the requests that were not refused, without queues
        self.heavy_requests = RequestsBy[tuple[str, str]]()  # by client and operation

    def add(self, operation: Operation) -> None:
        failed, length_ms = operation.failure is not None, operation.wait_ns // MS
        writer, request = operation.writer, operation.subject.request
        self.by_name.add(operation.subject.name[:MAX_NAME_LENGTH], writer, [length_ms], failed)
        if client := operation.client:
            self.by_client.add(client[:MAX_NAME_LENGTH], writer, [length_ms], failed)
        self._count(operation)
        if (rank := (not operation.is_stream, operation.wait_ns)) > self._slowest_rank:
            self.slowest, self._slowest_rank = operation, rank
        self._add_time(operation, 1)
        self.time_by_cause["queue"] += operation.arrived_before_ns // MS
        for call in operation.calls:  # they were counted as blocks of their own
            self._add_time(call, -1)
        if request and operation.is_request and not request.is_stream:
            self._add_request(operation, request)

    def _count(self, operation: Operation) -> None:
        failure = operation.failure
        if operation.subject.role is Role.WEBHOOK and operation.quotes:
            failure = None  # its line counts for the webhook
        if operation.evidence == "block":
            self.blocks += 1
            self.failed_blocks += failure is not None
        else:
            self.api_requests += 1
            self.failed_api_requests += failure is not None
            if failure and failure.webhook:
                self.webhooks.add_failed_request(failure.webhook, operation)
        if failure:
            self.failures.add(operation.outline())

    def _add_time(self, operation: Operation, sign: int) -> None:
        if (split := operation.split) is None:
            return
        for cause, length in split.by_cause().items():
            self.time_by_cause[cause] += sign * length
        for step, length in split.by_other_step:
            if step in self.time_by_step or len(self.time_by_step) < MAX_SUMMARY_ROWS:
                self.time_by_step[step] += sign * length
        if split.by_webhook:
            self.webhooks.add_time(operation, sign)

    def _add_request(self, operation: Operation, request: Request) -> None:
        if operation.failure or operation.wait_ns >= _RISKY_RENEWAL_NS:
            if lock := request.election_lock:
                self.leases.add((operation.writer.control_plane, lock), operation)
        if operation.answer and operation.answer.status == 429:
            return
        self.served_ns += served_ns(operation)
        if _is_heavy(operation, request):
            key = request.client or "", operation.subject.name
            self.heavy_requests.add(key, operation, _item_count(operation))


class StoreOperations:
    """What etcd and kine logged as slow, whether or not its request is known."""

    def __init__(self) -> None:
        self.count = 0
        self.by_name = Groups[str]()
        self.slowest: tuple[Operation, Operation] | None = None  # with its trace's root

    def add(self, operation: Operation, traced_in: Operation) -> None:
        self.count += 1
        length_ms, failed = operation.duration_ns // MS, operation.failure is not None
        self.by_name.add(operation.subject.name, operation.writer, [length_ms], failed)
        if self.slowest is None or operation.duration_ns > self.slowest[0].duration_ns:
            self.slowest = operation, traced_in


@dataclass(slots=True)
class Timeouts:
    """The lines that tell of the timeouts of one method and path."""

    first: Fact
    last_ns: int = 0
    lines: Counter[FactKind] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        """A request may get one line of each kind."""
        return max(self.lines.values())

    def add(self, line: Fact) -> None:
        self.lines[line.kind] += 1
        self.last_ns = max(self.last_ns, line.time_ns)


def _is_heavy(operation: Operation, request: Request) -> bool:
    """Whether a request may be slow by its own size. The others only wait for something."""
    sending_ns = operation.split.serialization * MS if operation.split else 0
    return request.verb in ("List", "DeleteCollection") or 2 * sending_ns > operation.duration_ns


def _item_count(operation: Operation) -> int:
    counts = (step.subject.fields.get("count", "") for step in operation.steps)
    return max((int(n) for n in counts if n.isdecimal() and len(n) < 12), default=0)


class Totals:
    def __init__(self) -> None:
        self.coverage = Coverage()
        self.incidents = Worst[Incident](lambda incident: (*incident.harm, -incident.start_ns))
        self.conditions, self.rejected = Conditions(), Conditions(_MAX_REJECTED)
        self.runs: deque[ProcessRun] = deque(maxlen=MAX_SUMMARY_ROWS)
        self.restart_counts: deque[Fact] = deque(maxlen=MAX_SUMMARY_ROWS)
        self.stalls = Worst[Stall](lambda stall: (*stall.harm, -stall.start_ns))
        self.startups = Worst[Start](failed_then_long)
        self.other_starts = Worst[Start](failed_then_long)  # of components but the API server
        self.errors = Worst[ErrorGroup](_dominant_then_frequent)
        self.slow = SlowOperations()
        self.store = StoreOperations()
        self.traffic_by_writer = Groups[Writer]()
        self.traffic_by_client = Groups[tuple[str, str]]()  # by user agent and account
        self.floods = Floods()
        self.untimed_failures = 0  # in an audit log that gives no lengths, and so no traffic
        self.lost_leases = Worst[Fact](lambda loss: (-loss.time_ns,))
        self.timeouts: dict[tuple[ControlPlane, str, str], Timeouts] = {}
        self.has_headerless_steps = False
        self._last_place: Place | None = None
        self._last_writer: Writer | None = None

    def add(self, record: Conclusion) -> None:
        match record:
            case Operation():
                self._add_operation(record)
                return
            case Traffic():
                self._add_traffic(record)
            case Fact():
                self._add_fact(record)
            case ErrorGroup() if not record.is_routine:
                self.errors.add(record)
            case Stall():
                self.stalls.add(record.outline())
            case Start():
                self.startups.add(record)
                times = record.start_ns, record.end_ns
                self.coverage.add_writer(record.writer, record.first.place.file, *times)
            case Boot():
                for start in record.starts:
                    if not start.is_api_server:
                        self.other_starts.add(start)
            case ProcessRun():
                self.runs.append(record)
            case Rejected():
                self.rejected.add(record.incident, record.why, record.is_explained)
            case Incident():
                self.incidents.add(record.outline())
                self.conditions.add(record)
                self.coverage.period.cover(record.start_ns, record.end_ns)
        self.coverage.add(record)

    def _add_operation(self, operation: Operation) -> None:
        self.coverage.period.cover(operation.start_ns, operation.end_ns)
        for work in [operation] if operation.is_store_operation else operation.store_operations:
            self.store.add(work, operation)
            self._add_writer_of(work)
        if operation.is_store_operation:
            return
        self.slow.add(operation)
        if operation.place == self._last_place:
            self.coverage.collapsed_files.add(operation.place.file)
        self._last_place = operation.place
        if operation.writer is not self._last_writer and operation.evidence != "audit":
            self._last_writer = operation.writer
            self._add_writer_of(operation)

    def _add_writer_of(self, operation: Operation) -> None:
        """One process may write as several components, which only its operations show."""
        times = operation.start_ns, operation.end_ns
        self.coverage.add_writer(operation.writer, operation.place.file, *times)

    def _add_traffic(self, traffic: Traffic) -> None:
        self.floods.add(traffic)
        writer, loads = traffic.writer, traffic.loads
        if not loads:
            self.untimed_failures += sum(call.has_failed for call in traffic.calls)
            return
        lengths_ms, failed, throttled = [], 0, 0
        for load in loads:
            client = shortened(load.client, MAX_NAME_LENGTH), shortened(load.user, MAX_NAME_LENGTH)
            self.traffic_by_client.add(client, writer, load.lengths_ms, load.failed, load.throttled)
            lengths_ms += load.lengths_ms
            failed, throttled = failed + load.failed, throttled + load.throttled
        self.traffic_by_writer.add(writer, writer, lengths_ms, failed, throttled)

    def _add_fact(self, fact: Fact) -> None:
        if fact.kind in _WEBHOOK_FAILURES:
            self.slow.webhooks.add_failure_line(fact)
        elif fact.path:
            key = fact.writer.control_plane, fact.method, fact.path
            if key in self.timeouts or len(self.timeouts) < MAX_SUMMARY_ROWS:
                self.timeouts.setdefault(key, Timeouts(fact)).add(fact)
        elif fact.kind is FactKind.RESTART_COUNT:
            self.restart_counts.append(fact)
        elif fact.kind is FactKind.HEADERLESS_STEP:
            self.has_headerless_steps = True
        elif fact.kind is FactKind.LEASE_LOST:
            self.lost_leases.add(fact)


def _dominant_then_frequent(group: ErrorGroup) -> Rank:
    return group.dominates, group.count, group.example.severity != "W", -group.start_ns
