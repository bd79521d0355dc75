"""What the rules work on: signs, which are facts, and waits, which are slow or failed requests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from klog2otel.common.scratch import Pages
from klog2otel.common.times import MS
from klog2otel.diagnosis.incidents.periods import length_ns
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import SLOW_NS, Operation, Request
from klog2otel.records.provenance import Quote, Server, Writer

SpentOn = Literal["storage", "webhook", "queue", "own size", "unknown"]

_READS = ("Get", "List")
_PROBES = ("/readyz", "/livez", "/healthz")
_RIGHTLY_REFUSED = ("denied", "conflict", "not_found")


@dataclass(slots=True, eq=False)
class Sign:
    """A fact, with those like it that its server logged within the same second."""

    fact: Fact  # the longest, or else the first
    server: Server
    start_ns: int
    end_ns: int
    first_logged_ns: int
    count: int = 1
    taken: bool = False  # a case explains it

    @classmethod
    def of(cls, fact: Fact, server: Server) -> "Sign":
        return cls(fact, server, fact.time_ns - fact.took_ns, fact.time_ns, fact.time_ns)

    @property
    def kind(self) -> FactKind:
        return self.fact.kind

    def add(self, fact: Fact) -> None:
        self.count += 1
        self.start_ns = min(self.start_ns, fact.time_ns - fact.took_ns)
        self.end_ns = max(self.end_ns, fact.time_ns)
        if fact.took_ns > self.fact.took_ns:
            self.fact = fact


@dataclass(slots=True, eq=False)
class Wait:
    """A slow or failed request. In a crowded scene it also stands for others like it."""

    outline: Operation | tuple[Pages[Operation], int]  # or its place in a temporary file
    request: Request
    writer: Writer
    server: Server
    blame: Fact | None  # what its own error or status says
    failed: bool
    is_incomplete: bool
    has_latencies: bool
    queued_ns: int  # within its length; a block begins after its queue
    by_webhook: tuple[tuple[str, int], ...]  # in milliseconds
    spent_on: SpentOn  # most of its time
    start_ns: int
    end_ns: int
    count: int = 1
    taken: bool = False

    @classmethod
    def of(cls, operation: Operation, server: Server, blame: Fact | None) -> "Wait":
        return cls(
            outline=operation.outline(),
            request=operation.subject.request or Request(),
            writer=operation.writer,
            server=server,
            blame=blame,
            failed=blame is not None or has_failed(operation),
            is_incomplete=bool(operation.damage),
            has_latencies=bool(operation.answer and operation.answer.latencies),
            queued_ns=0 if operation.evidence == "block" else _queued_ns(operation),
            by_webhook=operation.split.by_webhook if operation.split else (),
            spent_on=_spent_on(operation),
            start_ns=operation.start_ns,
            end_ns=operation.end_ns,
        )

    def shelve(self, shelf: Pages[Operation]) -> None:
        """No rule reads its outline, and an incident shows only the worst few."""
        self.outline = shelf, shelf.write([self.operation()])

    def operation(self) -> Operation:
        if isinstance(self.outline, Operation):
            return self.outline
        shelf, place = self.outline
        return shelf.read(place)[0]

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
    def likeness(self) -> tuple[object, ...]:
        """Equal for requests that every rule treats the same."""
        request, blame = self.request, self.blame
        blamed = blame and (blame.kind, blame.subject)
        webhooks = (name for name, _ in self.by_webhook)
        asked = request.client, request.verb, request.resource
        return self.server, *asked, self.spent_on, self.failed, blamed, *webhooks


def is_probe(path: str) -> bool:
    return path.startswith(_PROBES)


def has_failed(operation: Operation) -> bool:
    """Whether the server is at fault, and not the request."""
    status = operation.answer and operation.answer.status
    if status:
        return status >= 500
    return operation.failure is not None and operation.failure.kind not in _RIGHTLY_REFUSED


def _queued_ns(operation: Operation) -> int:
    latencies = operation.answer and operation.answer.latencies
    return latencies.queue if latencies else 0


def quote_of(operation: Operation) -> Quote:
    """An operation has no one line that says it all, so this names it, and points at its first."""
    text = operation.subject.name
    if operation.failure:
        text += f": {operation.failure.message}"
    return Quote(text, "E" if operation.failure else "I", operation.end_ns, operation.place)


def are_unrelated(waits: Iterable[Wait]) -> bool:
    """Whether they are more than one client's requests for one kind of object."""
    return len({(wait.request.client, wait.request.resource) for wait in waits}) > 1


def count_of(clues: Iterable[Sign | Wait]) -> int:
    return sum(clue.count for clue in clues)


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
