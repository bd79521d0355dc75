"""Gives each etcd operation or SQL statement to the request that made it, where only one can have,
and etcd's slow work to the stall that it lay in.

They share no id, so the join goes by key and by time. A wrong parent is worse than none.
"""

import math
import pickle
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from klog2otel.common.limits import MAX_CLOCK_SKEW_NS, MAX_WINDOW_BYTES
from klog2otel.common.scratch import ScratchDatabase
from klog2otel.common.times import END_OF_TIME, MINUTE, MS, SECOND
from klog2otel.diagnosis.process.time_split import with_store_operations
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Timed, size_of, time_of
from klog2otel.records.operations import SLOW_NS, Operation, Request, Role, StorageAccess

_CUT = 3 * MS // 2  # blocks and etcd 3.4 cut their clocks to the millisecond
_TIGHT = 10 * MS  # a request this much longer than an operation did little else
_MAX_RIVALS = 200  # among more requests for one object at a time, no guess is safe
_LONGEST_HOLD = 2 * MINUTE
_WRITING_VERBS = ("Create", "Update", "Patch", "Delete", "DeleteCollection")
_STORAGE_ROLES = (
    Role.STORAGE_CALL,
    Role.STORAGE_RELOAD,
    Role.IMPLIED_READ,
    Role.STORAGE_LIST,
    Role.IMPLIED_STORAGE,
)

_Clocks = tuple[int, int]  # of a store, and of an API server

_CHECKED_PERIOD = 10 * MINUTE  # a clock may be set right in the middle of a log
_FURTHEST_OFFSET = 15 * MINUTE
# Names and clocks are hashes, which differ from run to run. So no order may rest on them.
_WORK = """CREATE TABLE requests (name, start, end, clock);
    CREATE INDEX by_name ON requests (name, start, end, clock);
    CREATE TABLE operations (name, resource, start, end, clock);
    CREATE INDEX by_clock ON operations (clock, start)"""
# Operations on one object that were released together would all fit one request, and count once.
_LONGEST = f"""SELECT name, resource, min(start), end FROM operations
    WHERE clock = ?1 AND start BETWEEN ?2 - {MINUTE} AND ?2 + {_CHECKED_PERIOD}
    GROUP BY name, end / {100 * MS} ORDER BY start - end, rowid LIMIT 30"""
# The requests that could hold an operation: those of its own time first, and then the shortest.
_FITS = f"""SELECT ?4 - end, ?3 - start, clock FROM requests
    WHERE name IN (?1, ?2) AND start BETWEEN ?3 - {_FURTHEST_OFFSET} AND ?3 + {_FURTHEST_OFFSET}
    AND end - start >= ?4 - ?3 - {_CUT}
    ORDER BY max(start - ?3, ?4 - end) > {MAX_CLOCK_SKEW_NS}, end - start, rowid LIMIT 30"""

SLOW_STORE_KINDS = (FactKind.SLOW_SYNC, FactKind.SLOW_APPLY)

_MAX_EVIDENCE = 5  # lines of each kind on one stall
_SCHEMA = """CREATE TABLE lines (plane TEXT, kind TEXT, end INTEGER, start INTEGER, fact BLOB,
             PRIMARY KEY (plane, kind, end, start))"""
_MOSTLY_WITHIN = f"""SELECT fact FROM lines
    WHERE plane = ?1 AND kind = ?2 AND end BETWEEN ?3 AND ?4 + (?4 - ?3)
    AND 2 * (min(end, ?4) - max(start, ?3)) > end - start
    ORDER BY end - start DESC LIMIT {_MAX_EVIDENCE}"""


class _Fit(NamedTuple):
    """An operation lies within a request if its clock is ahead by an offset in this range."""

    operation: int  # its number among those that are checked
    least_ns: int
    most_ns: int
    server_clock: int

    @property
    def weight(self) -> float:
        """1 if the request did nothing else. The longer it is, the likelier a fit by chance."""
        return math.log(1 + 2 * SECOND / (self.most_ns - self.least_ns + 2 * _TIGHT), 100)


class ClockCheck:
    """Whether a store's clock is close enough to an API server's. If it is not, an operation may
    fit another request for its object, such as the next renewal of a lease. That shows in that the
    operations of a few minutes fit their objects' requests much better at another offset."""

    def __init__(self) -> None:
        self._database = ScratchDatabase(_WORK)
        self._verdicts: dict[_Clocks, tuple[int, bool]] = {}  # each with the time until it holds

    def close(self) -> None:
        self._database.close()

    def add(self, operation: Operation) -> None:
        plane = operation.writer.control_plane
        when = operation.start_ns, operation.end_ns, _clock(operation)
        if key := _index_key(operation):
            name = hash((plane, key[1] or key[0]))
            self._database.insert("INSERT INTO requests VALUES (?, ?, ?, ?)", [(name, *when)])
        elif operation.is_store_operation and (access := operation.subject.access) and access.key:
            parts = access.key.strip("/").split("/")
            resource = next((part for part in parts[1:] if "." not in part), "")
            names = hash((plane, parts[-1])), hash((plane, resource))
            self._database.insert("INSERT INTO operations VALUES (?, ?, ?, ?, ?)", [names + when])

    def agree(self, clocks: _Clocks, time_ns: int) -> bool:
        """Ask in order of time, once all have been added."""
        if clocks not in self._verdicts or self._verdicts[clocks][0] < time_ns:
            select, (store, server) = self._database.select, clocks
            fits = [
                _Fit(number, *fit)
                for number, operation in enumerate(select(_LONGEST, (store, time_ns)))
                for fit in select(_FITS, operation)
            ]
            # One server's clock alone may be off. That takes more proof, since its requests also
            # fit the operations of the other servers by chance.
            of_server = [fit for fit in fits if fit.server_clock == server]
            is_off = _fit_better_elsewhere(fits, 0.5)
            is_off = is_off or (of_server != fits and _fit_better_elsewhere(of_server, 3))
            self._verdicts[clocks] = time_ns + _CHECKED_PERIOD, not is_off
        return self._verdicts[clocks][1]


def _fit_better_elsewhere(fits: list[_Fit], margin: float) -> bool:
    """At each offset an operation counts once, with the weight of its best fit there."""
    edges = [(fit.least_ns - _TIGHT // 2, fit) for fit in fits]
    edges += [(fit.most_ns + _TIGHT // 2, fit) for fit in fits]
    weights: defaultdict[int, list[float]] = defaultdict(list)  # by operation, at this offset
    score = allowed = elsewhere = 0.0
    for (offset_ns, fit), (next_ns, _) in pairwise(sorted(edges)):
        own = weights[fit.operation]
        score -= max(own, default=0)
        if offset_ns < fit.least_ns:
            own.append(fit.weight)
        else:
            own.remove(fit.weight)
        score += max(own, default=0)
        if offset_ns <= MAX_CLOCK_SKEW_NS and next_ns >= -MAX_CLOCK_SKEW_NS:
            allowed = max(allowed, score)
        else:
            elsewhere = max(elsewhere, score)
    return elsewhere > 1.5 * allowed + margin


class StoreJoin:
    """An operation that found its request is marked, and is in its `store_operations`."""

    def __init__(self, check: ClockCheck) -> None:
        self._check = check
        self._held: deque[tuple[int, Timed]] = deque()  # each with the time when it may leave
        self._size = 0
        self._undecided: deque[Operation] = deque()
        self._requests: dict[tuple[str, str], dict[int, Operation]] = {}  # by resource and name
        self._skews: dict[_Clocks, deque[int]] = {}

    def joined(self, records: Iterable[Timed]) -> Iterator[Timed]:
        """Takes one control plane's records in order of time, and gives them back in that order."""
        for record in records:
            due = now = time_of(record)
            self._decide_until(now - MAX_CLOCK_SKEW_NS)
            if isinstance(record, Operation):
                if record.is_store_operation:
                    self._undecided.append(record)
                    due += 2 * MAX_CLOCK_SKEW_NS
                elif key := _index_key(record):
                    self._requests.setdefault(key, {})[id(record)] = record
                    due = min(record.end_ns, now + _LONGEST_HOLD) + 3 * MAX_CLOCK_SKEW_NS
            self._held.append((due, record))
            self._size += size_of(record)
            while self._held and (self._held[0][0] < now or self._size > MAX_WINDOW_BYTES):
                yield self._release()
        self._decide_until(END_OF_TIME)
        while self._held:
            yield self._release()

    def _release(self) -> Timed:
        _, record = self._held.popleft()
        self._size -= size_of(record)
        if self._undecided and self._undecided[0] is record:  # there was no room to wait
            self._undecided.popleft()
        elif isinstance(record, Operation) and (key := _index_key(record)):
            self._forget(key, record)
        return record

    def _forget(self, key: tuple[str, str], request: Operation) -> None:
        if (alike := self._requests.get(key)) is not None:
            alike.pop(id(request), None)
            if not alike:
                del self._requests[key]

    def _running(self, key: tuple[str, str], time_ns: int) -> list[Operation]:
        """The requests for one object that had not ended long before."""
        ended = time_ns - MAX_CLOCK_SKEW_NS
        alike = self._requests.get(key, {})
        for request in list(takewhile(lambda r: r.end_ns < ended, alike.values())):
            self._forget(key, request)
        running = (request for request in alike.values() if request.end_ns >= ended)
        return list(islice(running, _MAX_RIVALS + 1))

    def _decide_until(self, time_ns: int) -> None:
        while self._undecided and self._undecided[0].start_ns < time_ns:
            operation = self._undecided.popleft()
            access = operation.subject.access
            if access and access.key and (found := self._request_of(operation, access)):
                request, skew = found
                request.store_operations += (operation,)
                operation.skew_ns, operation.is_joined = skew, request.gets_trace
                if request.split:
                    request.split = with_store_operations(request.split, request.store_operations)

    def _request_of(
        self, operation: Operation, access: StorageAccess
    ) -> tuple[Operation, int] | None:
        """The one request that fits, and how far the store's clock is ahead of that request's."""
        possible = self._possible_requests(operation, access)
        self._learn_skew(operation, possible)
        fitting = []
        for request in possible:
            samples_ns = self._skews.get(_clocks(operation, request))
            skew = sorted(samples_ns)[(len(samples_ns) - 1) // 2] if samples_ns else 0
            if _lies_within(operation, request, skew, _TIGHT if skew else _CUT):
                fitting.append((request, skew))
            elif not samples_ns and len(possible) > 1:
                return None  # until the two clocks have been compared, it may be this one's too
        if len(fitting) != 1 or not _shows_call(request := fitting[0][0], operation):
            return None
        is_sure = self._check.agree(_clocks(operation, request), operation.start_ns)
        return fitting[0] if is_sure else None

    def _possible_requests(self, operation: Operation, access: StorageAccess) -> list[Operation]:
        """Those that fit under the largest skew that is allowed."""
        parts = access.key.strip("/").split("/")
        keys = {(resource, name) for resource in parts[:4] for name in (parts[-1], "")}
        running = [r for key in sorted(keys) for r in self._running(key, operation.start_ns)]
        if len(running) > _MAX_RIVALS:
            return []
        return [
            request
            for request in running
            if _lies_within(operation, request, 0, MAX_CLOCK_SKEW_NS)
            and _could_have_made(request, operation, access, parts)
        ]

    def _learn_skew(self, operation: Operation, possible: list[Operation]) -> None:
        """A request that did little else than this operation shows how the two clocks differ."""
        tight = [r for r in possible if r.duration_ns - operation.duration_ns <= _TIGHT]
        if len(tight) == 1:
            samples = self._skews.setdefault(_clocks(operation, tight[0]), deque(maxlen=5))
            samples.append(_skew_between(operation, tight[0]))


def _index_key(operation: Operation) -> tuple[str, str] | None:
    request = operation.subject.request
    if not (request and request.resource and operation.is_request) or request.is_stream:
        return None
    return request.stored_as[-1], request.name


def _lies_within(inner: Operation, outer: Operation, skew_ns: int, slack_ns: int) -> bool:
    if inner.duration_ns > outer.duration_ns + _CUT:
        return False
    start, end = inner.start_ns - skew_ns, inner.end_ns - skew_ns
    return outer.start_ns - slack_ns <= start and end <= outer.end_ns + slack_ns


def _skew_between(inner: Operation, outer: Operation) -> int:
    """0 if `inner` lies within `outer` as it is, else how far it lies after the middle of it."""
    if _lies_within(inner, outer, 0, _CUT):
        return 0
    return (inner.start_ns + inner.end_ns - outer.start_ns - outer.end_ns) // 2


def _clocks(operation: Operation, request: Operation) -> _Clocks:
    return _clock(operation), _clock(request)


def _clock(operation: Operation) -> int:
    return hash((operation.writer.log, operation.writer.origin))


def _could_have_made(
    request: Operation, operation: Operation, access: StorageAccess, key: list[str]
) -> bool:
    asked = request.subject.request
    if asked is None or (access.writes and not _may_write(asked)):
        return False
    if request.evidence != "block" and not _answer_allows(request, asked, operation, access):
        return False
    # A request makes its calls one after the other.
    for known in request.store_operations:
        if min(known.end_ns, operation.end_ns) - max(known.start_ns, operation.start_ns) > _CUT:
            return False
    return _is_its_key(asked, access, key)


def _may_write(request: Request) -> bool:
    stores_nothing = request.subresource == "token" or "dryRun=All" in request.query
    return request.verb in _WRITING_VERBS and not stores_nothing


def _answer_allows(
    request: Operation, asked: Request, operation: Operation, access: StorageAccess
) -> bool:
    """Whether its status and its latencies leave room for the operation."""
    status = request.answer and request.answer.status
    # Only an eviction gets a 429 after it has reached storage.
    was_turned_away = status == 401 or (status == 429 and asked.subresource != "eviction")
    if was_turned_away or (status == 403 and access.writes):
        return False
    if not (lengths := request.answer and request.answer.latencies):
        return True
    if operation.start_ns < request.start_ns + lengths.queue - MAX_CLOCK_SKEW_NS:
        return False
    sums_it = request.evidence == "audit" and not access.writes
    return not sums_it or lengths.storage >= operation.duration_ns - _CUT


def _is_its_key(request: Request, access: StorageAccess, key: list[str]) -> bool:
    """`/registry/[GROUP/]RESOURCE/[NAMESPACE/]NAME`. Some distributions have another first part."""
    stored = list(request.stored_as)
    start = 2 if "." in request.group and key[1:2] == [request.group] else 1
    if key[start : start + len(stored)] != stored or not (start == 2 or request.is_built_in):
        return False
    rest, scope = key[start + len(stored) :], [request.namespace] * bool(request.namespace)
    if request.name:
        return rest == [*scope, request.name] and not access.is_range
    if request.verb == "Create":  # the server chose the name
        return access.writes and rest[:-1] == scope
    if not rest:  # all of them, or the revision for a list from the cache
        return request.verb in ("List", "DeleteCollection") and not (access.is_range and scope)
    in_scope = rest[: len(scope)] == scope
    return in_scope and (access.is_range or request.verb == "DeleteCollection")


def _shows_call(request: Operation, operation: Operation) -> bool:
    """A block alone does not tell of the quicker requests beside it, one of which may have made
    a short operation. So it must print a storage step of that length."""
    if request.evidence != "block" or request.answer or operation.duration_ns >= SLOW_NS:
        return True
    steps = (step for step in request.steps if step.subject.role in _STORAGE_ROLES)
    return any(abs(step.duration_ns - operation.duration_ns) <= _TIGHT for step in steps)


class SlowStore:
    """etcd's slow syncs and slow requests, on disk, as evidence for a stall."""

    def __init__(self) -> None:
        self._database = ScratchDatabase(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, facts: Iterable[Fact]) -> None:
        rows = []
        for fact in facts:
            plane = ascii(fact.writer.control_plane)
            times = fact.time_ns, fact.time_ns - fact.took_ns
            rows.append((plane, fact.kind.name, *times, pickle.dumps(fact)))
        self._database.insert("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?)", rows)

    def cite(self, stall: Stall) -> None:
        """Lines about work that lay mostly within the stall, the longest first."""
        plane = ascii(stall.writer.control_plane)
        for kind in SLOW_STORE_KINDS:
            found = self._database.select(
                _MOSTLY_WITHIN, (plane, kind.name, stall.start_ns, stall.end_ns)
            )
            stall.evidence += tuple(pickle.loads(fact) for (fact,) in found)
