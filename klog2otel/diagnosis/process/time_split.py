"""Where an operation's time went. Each instant counts once, for the surest cause that covers it."""

from collections.abc import Iterable
from copy import copy
from heapq import heappop, heappush
from itertools import pairwise

from klog2otel.common.times import MS
from klog2otel.records.operations import CAUSES, Answer, Latencies, Operation, Role, Step, TimeSplit

_CAUSE_OF_ROLE = {role: CAUSES.index(role.cause) for role in Role if role.cause}
# Before 1.26 a webhook may hide in a write's preparation.
_CAUSE_OF_OLDER_ROLE: dict[Role, int] = {
    role: cause for role, cause in _CAUSE_OF_ROLE.items() if role is not Role.PREPARATION
}
_OTHER_STEP = len(CAUSES)  # any cause outranks it
_MAX_NAMES = 20
_NOTICEABLE_MS = 50

_Piece = tuple[int, int, int, str]  # start, end, cause, and the name of a webhook or a step


def split_of_block(block: Operation, calls: Iterable[Operation] = ()) -> TimeSplit:
    """From its own steps, and those of the calls that it made."""
    low, high = block.start_ns, block.end_ns
    steps: list[Step] = [block, *block.steps]
    for call in calls:
        steps += (call, *call.steps)
    covering = []
    cause_of = _CAUSE_OF_ROLE if block.subject.nests_calls else _CAUSE_OF_OLDER_ROLE
    for step in steps:
        if (subject := step.subject).role in cause_of:
            start, end = step.start_ns, step.end_ns
            start, end = start if start > low else low, end if end < high else high
            if end > start:
                covering.append((start, end, cause_of[subject.role], subject.webhook))
    totals = [0, 0, 0, 0]
    by_webhook: dict[str, int] = {}
    for start, end, cause, name in _without_overlaps(covering):
        totals[cause] += end - start
        if name:
            by_webhook[name] = by_webhook.get(name, 0) + end - start
    totals_ms = totals[0] // MS, totals[1] // MS, totals[2] // MS, totals[3] // MS
    split = TimeSplit(*totals_ms, (high - low) // MS - sum(totals_ms))
    if by_webhook:
        split.by_webhook = _longest_first(by_webhook)
    if split.unaccounted >= _NOTICEABLE_MS:
        split.by_other_step = _other_steps(block, covering)
    return split


def split_of_answer(request: Operation, answer: Answer) -> TimeSplit:
    """For a request with no block, only lengths are known."""
    split = TimeSplit(unaccounted=request.duration_ns // MS)
    if lengths := answer.latencies:
        split.queue = _take_from(split, (lengths.queue + lengths.access_control) // MS)
        tighten(split, lengths)
        shares = {}
        if len(answer.mutating_webhooks) == 1:
            shares[answer.mutating_webhooks[0]] = lengths.mutating_webhooks
        if (failed := request.failure and request.failure.webhook) and lengths.validating_webhooks:
            shares.setdefault(failed, lengths.validating_webhooks)
        if len(answer.failed_open) == 1:
            longest = max(lengths.validating_webhooks, lengths.mutating_webhooks)
            shares.setdefault(answer.failed_open[0], longest)
        shares = {name: min(ns, split.webhook * MS) for name, ns in shares.items()}
        split.by_webhook = _longest_first({name: ns for name, ns in shares.items() if ns >= MS})
    return split


def tighten(split: TimeSplit, lengths: Latencies) -> None:
    """The server's own sums are lower bounds. What they show beyond the printed steps is taken
    from the time that was unaccounted or only inferred."""
    webhooks = (lengths.mutating_webhooks + lengths.validating_webhooks) // MS
    split.storage += _take_from(split, lengths.storage // MS - split.storage, inferred_first=True)
    split.webhook += _take_from(split, webhooks - split.webhook)
    split.serialization += _take_from(split, lengths.serialization // MS - split.serialization)
    if sum(length for _, length in split.by_other_step) > split.unaccounted:
        split.by_other_step = ()


def with_store_operations(split: TimeSplit, operations: Iterable[Operation]) -> TimeSplit:
    """What etcd or kine logged of a request is a lower bound of its storage time too."""
    split = copy(split)  # the request's outlines share the old one
    tighten(split, Latencies(storage=sum(operation.duration_ns for operation in operations)))
    return split


def _take_from(split: TimeSplit, wanted_ms: int, inferred_first: bool = False) -> int:
    wanted_ms = min(max(wanted_ms, 0), split.unaccounted + split.storage_inferred)
    if inferred_first:
        inferred = min(wanted_ms, split.storage_inferred)
    else:
        inferred = max(wanted_ms - split.unaccounted, 0)
    split.storage_inferred -= inferred
    split.unaccounted -= wanted_ms - inferred
    return wanted_ms


def _other_steps(block: Operation, covering: list[_Piece]) -> tuple[tuple[str, int], ...]:
    """The time of steps that no cause covers, such as `Objects listed`."""
    others = [
        (step.start_ns, step.end_ns, _OTHER_STEP, step.subject.name)
        for step in block.steps
        if step.subject.level == "step" and step.end_ns > step.start_ns
    ]
    lengths: dict[str, int] = {}
    for start, end, cause, name in _without_overlaps(covering + others) if others else ():
        if cause == _OTHER_STEP and end - start >= MS:
            lengths[name] = lengths.get(name, 0) + end - start
    return _longest_first(lengths)


def _longest_first(lengths_ns: dict[str, int]) -> tuple[tuple[str, int], ...]:
    longest = sorted(lengths_ns.items(), key=lambda share: -share[1])[:_MAX_NAMES]
    return tuple((name[:253], length // MS) for name, length in longest)


def _without_overlaps(covering: list[_Piece]) -> list[_Piece]:
    """Of parallel webhooks, the one that ends last holds the request."""
    if len(covering) < 2:
        return covering
    pieces = []
    active: list[tuple[int, int, str]] = []
    edges = sorted({edge for start, end, _, _ in covering for edge in (start, end)})
    covering = sorted(covering, reverse=True)
    for left, right in pairwise(edges):
        while covering and covering[-1][0] <= left:
            _, end, cause, name = covering.pop()
            heappush(active, (cause, -end, name))
        while active and -active[0][1] <= left:
            heappop(active)
        if active:
            pieces.append((left, right, active[0][0], active[0][2]))
    return pieces
