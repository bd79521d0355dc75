"""Ids are a hash of what the log says, so a record has the same ones wherever it is met.

Stored traces and import ledgers rest on these: never change what is hashed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

from klog2otel.model import Link
from klog2otel.records.incidents import Stall
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.records.starts import Boot, Start

_ID_STEM_LENGTH = 12  # the digits that a block's span ids share with its trace id


@dataclass(frozen=True)
class Ids:
    shift_ns: int = 0
    redacted: bool = False

    def of(self, record: Traced) -> str:
        """Its trace id."""
        kind, time_ns, identity = self._hashed(record)
        return _digest(f"{kind}\n{time_ns + self.shift_ns}\n{+self.redacted}\n{identity}", 16)

    def _hashed(self, record: Traced) -> tuple[str, int, str]:
        """Its kind, its time, and what tells it from others of that kind and time."""
        start = record.start_ns
        if isinstance(record, Operation):
            if record.evidence == "block":
                # A printed name may hold an object's, which a hash would let someone guess.
                name = record.subject.general_name if self.redacted else record.subject.printed_name
                length = f"\n{record.duration_ns}" if record.has_namesake else ""
                return "trace", start, f"{record.number}\n{name}{length}"
            if record.is_store_operation:
                return record.evidence, start, store_identity(record)
            return "api_request", start, record.audit_id or str(record.duration_ns)
        if isinstance(record, Stall):
            return "stall", start, self.of(self.opener(record))
        if isinstance(record, Start):
            return "startup", start, record.opening_words
        if isinstance(record, Boot):
            return "boot", start, record.starts[0].writer.component
        # A hash of the culprit would let someone guess it.
        culprit = record.evidence[0].quote.time_ns if self.redacted else record.culprit
        return "incident", record.first_logged_ns, f"{record.cause}\n{culprit}"

    def opener(self, stall: Stall) -> Operation:
        """The request that began first."""
        first = stall.requests[0].start_ns
        return min((r for r in stall.requests if r.start_ns == first), key=self.of)

    def in_order(self, operations: Iterable[Operation]) -> list[tuple[str, Operation]]:
        """Each with its trace id, by start."""
        pairs = ((self.of(operation), operation) for operation in operations)
        return sorted(pairs, key=lambda pair: (pair[1].start_ns, pair[0]))


def store_identity(operation: Operation) -> str:
    return f"{operation.subject.name}\n{operation.number}\n{operation.duration_ns}"


def span_id(trace_id: str, index: int) -> str:
    """The id of an operation's `index`th item. The root is item 0, in derived traces too."""
    return trace_id[:_ID_STEM_LENGTH] + _id_ending(index)


@lru_cache(maxsize=256)
def _id_ending(index: int) -> str:
    return f"{index + 1:04x}"


def link_to(trace_id: str) -> Link:
    return Link(trace_id, span_id(trace_id, 0))


def derived_span_id(trace_id: str, identity: str) -> str:
    """Unlike a position, this stays the same when a longer log adds spans before it."""
    return _digest(f"{trace_id}\n{identity}", 8)


def _digest(text: str, size: int) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=size).hexdigest()
