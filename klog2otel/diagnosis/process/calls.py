"""A block while it is being diagnosed, and the request that made it, if it is a call.

Up to 1.25 a request's storage and webhook calls are blocks of their own; so is the serialization
of a response in some later releases.
"""

from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from klog2otel.common.times import MS
from klog2otel.records.operations import Operation, Request, Role, Subject

_SLACK = 2 * MS
_ANCHOR = 50 * MS
_REMEMBERED = 500


class Tracked(Struct, eq=False):
    block: Operation
    due_ns: int  # the log time until which it waits for the lines beside it
    seen_elsewhere: bool = False  # another file gave it already
    ticks: int = 0
    owner: "Tracked | None" = None  # the request that made this call


def shows_success(block: Operation) -> bool:
    return any(step.subject.proves_success for step in block.steps)


def distinct(blocks: Iterable[Tracked]) -> list[Operation]:
    """Each request once, in order of start. A call is replaced by the request that made it, and
    a cut copy by a whole one."""
    chosen = {}
    for block in ((tracked.owner or tracked).block for tracked in blocks):
        identity = block.identity
        if identity not in chosen or not block.damage:
            chosen[identity] = block
    return sorted((block.outline() for block in chosen.values()), key=lambda block: block.start_ns)


class Calls:
    def __init__(self) -> None:
        self.unclaimed: deque[Tracked] = deque(maxlen=_REMEMBERED)
        self._disputed: set[Tracked] = set()

    def claim(self, request: Tracked, held: Iterable[Tracked]) -> list[Operation]:
        """Give `request` the calls that fit it better than any request that is still held."""
        block = request.block
        claimed: list[Tracked] = []
        for call in reversed(self.unclaimed):
            if call.block.end_ns < block.start_ns:
                break
            if call not in self._disputed and (fit := _fit(call.block, block)):
                rivals = (_fit(call.block, other.block) for other in held if other.block.is_request)
                rival = next((other for other in rivals if other >= fit), 0)
                if fit > rival:
                    claimed.insert(0, call)
                elif fit == rival:
                    self._disputed = {call, *self._disputed.intersection(self.unclaimed)}
        for call in claimed:
            self.unclaimed.remove(call)
            call.owner = request
            # If a call failed closed, its request has failed too.
            if not block.failure and call.block.failure and call.block.failure.failed_closed:
                block.failure, block.quotes = call.block.failure, call.block.quotes
        block.calls = tuple(call.block.outline() for call in claimed) if claimed else ()
        return [call.block for call in claimed]


def _fit(call: Operation, request: Operation) -> int:
    """0 if the request cannot have made the call, and 3 if they share an audit id. Otherwise one
    point each if the call begins, and ends, where the request or one of its steps does."""
    if call.start_ns < request.start_ns - _SLACK or call.end_ns > request.end_ns + _SLACK:
        return 0
    # From 1.26 on a call with no audit id is the server's own, such as a cache's first list.
    if call.audit_id is not None or request.subject.nests_calls:
        return 3 * bool(call.audit_id and call.audit_id == request.audit_id)
    asked = request.subject.request
    if not (
        asked and asked.verb in (call.subject.made_by or ()) and _is_about(call.subject, asked)
    ):
        return 0
    steps = (request, *request.steps)
    begins = any(-_SLACK <= call.start_ns - step.start_ns <= _ANCHOR for step in steps)
    ends = any(-_SLACK <= step.end_ns - call.end_ns <= _ANCHOR for step in steps)
    return begins + ends


def _is_about(call: Subject, request: Request) -> bool:
    if call.role is Role.WEBHOOK:
        return call.admitted_resource.endswith(request.resource)
    if call.access:
        return request.stored_as[-1] in call.access.key.split("/")
    kind = call.object_kind
    return kind in ("", "unstructured") or request.resource.startswith(kind[:-1])
