"""A stretch of time in which something may be wrong, with all that the logs tell of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import structs

from klog2otel.common.scratch import Pages
from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.clues import Sign, Wait
from klog2otel.diagnosis.incidents.lives import Ending
from klog2otel.diagnosis.incidents.periods import Period, Timeline, Window, meet
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Operation, Request
from klog2otel.records.provenance import ETCD, Server, Writer
from klog2otel.records.stalls import Stall
from klog2otel.records.starts import Start

T = TypeVar("T")

ENOUGH = 3  # lines or requests that make a pattern; every long log has a stray one or two

_WORTH_SHRINKING = 200  # waits; past this, memory holds only what the rules read of each
_CROWDED = 2000  # waits; past this, alike ones that begin and end in the same second become one


@dataclass(slots=True)
class Work:
    """What one server answered in one period of its audit log."""

    server: Server
    writer: Writer
    start_ns: int
    end_ns: int
    quick_count: int
    quick_ns_of: dict[str, int]  # by client


@dataclass
class Gathering:
    """The clues of a scene that has not ended yet."""

    start_ns: int
    end_ns: int
    shelf: Pages[Operation] | None
    signs: dict[tuple[object, ...], Sign] = field(default_factory=dict)
    waits: dict[tuple[object, ...], Wait] = field(default_factory=dict)
    stalls: list[Window] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    _copies: dict[Any, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.signs) + len(self.waits) + len(self.stalls) + len(self.endings)

    def add_fact(self, fact: Fact, server: Server) -> None:
        key = fact.kind, server, fact.subject, fact.blames_store, fact.time_ns // SECOND
        if sign := self.signs.get(key):
            sign.add(fact)
        else:
            self.signs[key] = Sign.of(fact, server)
        self.end_ns = max(self.end_ns, fact.time_ns)

    def add_wait(self, wait: Wait) -> None:
        key: tuple[object, ...] = (len(self.waits),)
        if len(self.waits) >= _CROWDED:
            likeness = self._one_copy(tuple(map(self._one_copy, wait.likeness)))
            key = likeness, wait.start_ns // SECOND, wait.end_ns // SECOND
        if alike := self.waits.get(key):
            alike.count += 1
        else:
            self.waits[key] = wait
            if self.shelf and len(self.waits) > _WORTH_SHRINKING:
                self._shrink(wait, self.shelf)
        self.end_ns = max(self.end_ns, wait.end_ns)

    def _shrink(self, wait: Wait, shelf: Pages[Operation]) -> None:
        wait.shelve(shelf)
        wait.request = self._one_copy(Request(*map(self._one_copy, structs.astuple(wait.request))))
        wait.writer = self._one_copy(wait.writer)

    def _one_copy(self, value: T) -> T:
        """Each record from a temporary file brings its own copies of the same few names."""
        kept: T = self._copies.setdefault(value, value)
        return kept

    def add_stall(self, stall: Stall) -> None:
        self.stalls.append(Window(stall.start_ns, stall.end_ns))
        self.end_ns = max(self.end_ns, stall.end_ns)

    def add_ending(self, ending: Ending) -> None:
        self.endings.append(ending)
        self.end_ns = max(self.end_ns, ending.end_ns)


class Scene:
    """Its methods give only the clues that no case has taken."""

    def __init__(
        self,
        gathered: Gathering,
        work: Iterable[Work],
        starts: list[Start],
        members: dict[str, Sign],
        is_excerpt: bool,
    ) -> None:
        by_kind = defaultdict(list)
        for sign in gathered.signs.values():
            by_kind[sign.kind].append(sign)
        self._signs = {kind: Timeline(signs) for kind, signs in by_kind.items()}
        self._waits = Timeline(gathered.waits.values())
        self.stalls = gathered.stalls
        self.endings = gathered.endings
        self.work = Timeline(work)
        self.starts = starts  # the latest of each server
        self.members = members  # for each id of an etcd member, a line that it wrote
        # Someone who pastes a few lines has chosen them, so each of them counts.
        self.is_excerpt = is_excerpt
        self.enough = 1 if is_excerpt else ENOUGH

    def signs(self, *kinds: FactKind, during: Period | None = None) -> list[Sign]:
        return [sign for sign in self.all_signs(*kinds, during=during) if not sign.taken]

    def all_signs(self, *kinds: FactKind, during: Period | None = None) -> list[Sign]:
        """Those that a case has taken too."""
        timelines = [self._signs[kind] for kind in kinds if kind in self._signs]
        found = (t.during(during) if during else t.items for t in timelines)
        return sorted((sign for signs in found for sign in signs), key=lambda s: s.start_ns)

    def etcd_was_stopped(self, during: Period) -> bool:
        stops = (e for e in self.endings if e.is_orderly and e.server.component == ETCD)
        return any(meet(stop, during) for stop in stops)

    def waits(self, during: Period | None = None) -> list[Wait]:
        return [wait for wait in self.all_waits(during) if not wait.taken]

    def all_waits(self, during: Period | None = None) -> list[Wait]:
        return self._waits.during(during) if during else self._waits.items
