"""The one rule that divides logs into control planes.

Logs belong together unless something shows that they do not: they lie in different bundles, or two
of them cannot be of one cluster. Those two are then parted where their paths differ, and all other
logs go with the one that they lie beside.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeVar

from klog2otel.common.text import well_formed
from klog2otel.common.times import MINUTE, MS, QUARTER, SECOND
from klog2otel.records.provenance import API_SERVER, AUDIT_LOG, ControlPlane
from klog2otel.records.surveys import Survey

T = TypeVar("T")

MAX_API_SERVERS = 9  # more at one time are not one control plane's
RECREATED = "\0"  # in a plane's name, it ends the name of its cluster

_SAME_FOUNDING = 30 * SECOND  # servers that start together may each find etcd empty
_POD = r"[^/]+_[^/]+_[0-9a-f-]{8,}/[^/]+/[0-9]+\.log[^/]*"
_CONTAINER = r"[^/]+_[^/]+_[^/]+-[0-9a-f]{12,64}\.log[^/]*"
_ON_NODE = rf"(?:(?:pods/)?{_POD}|containers/{_CONTAINER})"
_KIND_NODE = r"[^/]+-(?:control-plane|worker)[0-9]*/"
_POD_UID = re.compile(r"_([0-9a-f-]{8,})/[^/]+/[0-9]+\.log$").search

# For each layout: a log that gives its root away, and the paths from that root that belong to it.
_LAYOUTS = [
    (re.compile(rf"(|.*?/){telling}"), re.compile(members))
    for telling, members in (
        # must-gather
        (r"namespaces/[^/]+/pods/[^/]+/[^/]+/[^/]+/logs/.+", r".+"),
        # kind export logs
        (_KIND_NODE + _ON_NODE, rf"{_KIND_NODE}.+"),
        # /var/log, or a copy of /var/log/pods
        (_ON_NODE, rf"{_ON_NODE}|[^/]+|(?:[^/]+/){{0,2}}[^/]*audit[^/]*(?:/[^/]+)?"),
    )
]


class Folder(NamedTuple):
    """A known layout spreads one control plane over many real folders, and counts as one."""

    path: str  # with its last slash
    is_layout: bool


@dataclass
class Plane:
    name: str  # from its paths; empty if nothing sets it apart
    logs: list[Survey]
    why: set[str] = field(default_factory=set)  # what showed it to be another cluster


def name_of(plane: ControlPlane) -> str:
    """Its cluster's name, or else what its path shows. Empty if there is neither."""
    return plane[1] or plane[0].partition(RECREATED)[0]


class _Conflict(NamedTuple):
    one: Survey
    other: Survey
    why: str


_ALIVE_TWICE = "one server is alive twice at once"
_FOUNDED_TWICE = "more than one starts with an empty etcd"
_OTHER_ETCD = "etcd's cluster ids differ"
_CROWDED = f"more than {MAX_API_SERVERS} API servers run at once"


def folders_of(logs: Iterable[str]) -> dict[str, Folder]:
    paths = {log: log.replace("\\", "/") for log in logs}
    members_of = {}
    for path in paths.values():
        for telling, members in _LAYOUTS:
            if match := telling.fullmatch(path):
                members_of[match[1]] = members
                break

    def folder_of(path: str) -> Folder:
        above = ["", *(path[: slash.end()] for slash in re.finditer("/", path))]
        for root in reversed(above):
            if root in members_of and members_of[root].fullmatch(path, len(root)):
                return Folder(root, is_layout=True)
        return Folder(above[-1], is_layout=False)

    return {log: folder_of(path) for log, path in paths.items()}


def planes_of(logs: Sequence[Survey], is_named: bool = False) -> list[Plane]:
    """`is_named` if the user has said that these logs are one cluster's. Only proof parts them."""
    sizes = Counter(log.bundle for log in logs)

    def bundle_of(log: Survey) -> str:
        """A bundle of one log is only a compressed file."""
        return log.bundle if log.bundle and sizes[log.bundle] > 1 and not is_named else ""

    rule, planes = _Rule(folders_of(log.log for log in logs), is_named), []
    for group in linked(logs, lambda log: [bundle_of(log), *(("id", i) for i in log.etcd_ids)]):
        planes += rule.divided(Plane("", group))
    names: Counter[str] = Counter()
    for plane in sorted(planes, key=lambda plane: min(log.log for log in plane.logs)):
        if not plane.name and (bundle := min(map(bundle_of, plane.logs))):
            plane.name = re.split(r"[/\\]", bundle)[-1]
        plane.name = well_formed(plane.name)
        names[plane.name] += 1
        if names[plane.name] > 1:
            plane.name = f"{plane.name} ({names[plane.name]})"
    return planes


def linked(items: Sequence[T], keys_of: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """In groups, each in its order. Items that share a key are in the same one."""
    parents = list(range(len(items)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        for key in keys_of(item):
            parents[root(index)] = root(first_with.setdefault(key, index))
    groups = defaultdict(list)
    for index, item in enumerate(items):
        groups[root(index)].append(item)
    return list(groups.values())


class _Rule:
    def __init__(self, folders: dict[str, Folder], is_named: bool) -> None:
        self._folders, self._is_named = folders, is_named

    def divided(self, plane: Plane) -> list[Plane]:
        logs = plane.logs
        crowded = () if self._is_named else _crowded(logs)
        found = (*self._alive_twice(logs), *self._founded_twice(logs), *crowded)
        conflicts = [c for c in found if self._site(c.one) != self._site(c.other)]
        # Such as `minikube`, or the id that every kind cluster has.
        common = {sign for one, other, _ in conflicts for sign in _signs(one) & _signs(other)}
        if not conflicts:
            groups = linked(logs, lambda log: [self._site(log), *_signs(log)])
            firsts = (next((log for log in group if log.etcd_ids), None) for group in groups)
            conflicts = [_Conflict(*pair, _OTHER_ETCD) for pair in pairwise(filter(None, firsts))]
        if not conflicts:
            return [plane]
        part_of = self._parting(logs, conflicts)
        groups = linked(logs, lambda log: [("part", part_of(log)), *(_signs(log) - common)])
        if len(groups) == 1:  # the signs that join are weaker than those that part
            groups = linked(logs, lambda log: [part_of(log)])
        if len(groups) == 1 or (conflicts[0].why == _OTHER_ETCD and _are_stores_of_one(groups)):
            return [plane]
        why = plane.why | {conflict.why for conflict in conflicts}
        planes: list[Plane] = []
        # Within a cluster that has been told from others, a first start only means that it is new.
        joint = RECREATED if all(c.why == _FOUNDED_TWICE for c in conflicts) else "/"
        for group in groups:
            parts = set(map(part_of, group))
            name = joint.join(filter(None, (plane.name, min(parts))))
            # Parts that a sign has joined may yet be parted, and must then not share one's name.
            within = self.divided(Plane(name if len(parts) == 1 else plane.name, group, why))
            planes += within if len(within) > 1 else [Plane(name, group, why)]
        return planes

    def _site(self, log: Survey) -> str:
        """What is never divided: a layout, or a log. So a node's new etcd is no new cluster."""
        folder = self._folders[log.log]
        return folder.path if folder.is_layout else log.log

    def _alive_twice(self, logs: list[Survey]) -> Iterator[_Conflict]:
        latest: dict[str, Survey] = {}  # by server, the log that reaches furthest
        for log in sorted(logs, key=lambda log: (log.start_ns, log.log)):
            for server in log.servers:
                earlier = latest.setdefault(server, log)
                if earlier is not log and _are_two_lives(earlier, log):
                    yield _Conflict(earlier, log, _ALIVE_TWICE)
                if log.end_ns > earlier.end_ns:
                    latest[server] = log

    def _founded_twice(self, logs: list[Survey]) -> Iterator[_Conflict]:
        """Unless it is the same pod, or the same server in the same folder, with a new etcd."""
        founders = sorted((log for log in logs if log.founded_ns), key=lambda log: log.founded_ns)
        for one, other in pairwise(founders):
            are_beside = self._folders[one.log] == self._folders[other.log]
            is_same = _uid(one) == _uid(other) if _uid(one) else are_beside
            is_same &= one.servers == other.servers
            if not is_same and not _is_same_moment(
                one.founded_ns, other.founded_ns, _SAME_FOUNDING
            ):
                yield _Conflict(one, other, _FOUNDED_TWICE)

    def _parting(self, logs: list[Survey], conflicts: list[_Conflict]) -> Callable[[Survey], str]:
        """The part of a path that names the cluster: a folder, or else a word of a file's name."""
        folders = self._folders

        def parted(part: Callable[[Survey], str]) -> int:
            return sum(part(one) != part(other) for one, other, _ in conflicts)

        def folder_at(depth: int) -> Callable[[Survey], str]:
            return lambda log: "".join(folders[log.log].path.split("/")[depth : depth + 1])

        deepest = max(folders[log.log].path.count("/") for log in logs)
        if levels := [part for part in map(folder_at, range(deepest)) if parted(part)]:
            return next((part for part in levels if parted(part) == len(conflicts)), levels[0])
        involved = [log for conflict in conflicts for log in conflict[:2]]
        positions = range(-(most := max(len(_words(log)) for log in involved)), most)

        def word_at(position: int) -> Callable[[Survey], str]:
            names = {word for log in involved for word in _words(log)[position:][:1]}
            return lambda log: next((word for word in _words(log) if word in names), "")

        return max(map(word_at, sorted(positions, key=abs)), key=parted)


def _words(log: Survey) -> list[str]:
    return re.split(r"[-_. ]", re.split(r"[/\\]", log.log)[-1])


def _signs(log: Survey) -> set[str]:
    return log.servers | log.etcd_ids


def _uid(log: Survey) -> str | None:
    return match[1] if (match := _POD_UID(log.log.replace("\\", "/"))) else None


def _are_two_lives(one: Survey, other: Survey) -> bool:
    """Whether two logs of one server's name are more than copies of each other."""
    overlap = min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)
    if overlap <= 0:
        return False
    if one.etcd_ids and other.etcd_ids and one.etcd_ids.isdisjoint(other.etcd_ids):
        return overlap > MINUTE or len(one.starts_ns) == len(other.starts_ns) == 1
    if overlap > MINUTE and _uid(one) and _uid(other) and _uid(one) != _uid(other):
        return True
    return _misses_a_start(one, other) or _misses_a_start(other, one)


def _misses_a_start(log: Survey, other: Survey) -> bool:
    """A log that is filtered, or of several servers, may lack a start for other reasons."""
    if not log.starts_ns or log.servers != other.servers or len(log.starts_ns) > 1:
        return False
    (own,) = log.starts_ns
    within = [start for start in other.starts_ns if log.start_ns < start < log.end_ns]
    return any(not _is_same_moment(own, start, MS) for start in within)


def _is_same_moment(one_ns: int, other_ns: int, margin_ns: int) -> bool:
    """A copy that names no zone or year may still be off by whole quarters of an hour."""
    gap = abs(one_ns - other_ns)
    return gap < margin_ns or (gap + MS) % QUARTER < 2 * MS


def _crowded(logs: list[Survey]) -> Iterator[_Conflict]:
    servers = sorted((log for log in logs if API_SERVER in log.authors), key=lambda s: s.start_ns)
    starts, ends = [log.start_ns for log in servers], sorted(log.end_ns for log in servers)
    for start in starts:
        if bisect_right(starts, start) - bisect_left(ends, start) > MAX_API_SERVERS:
            alive = [log for log in servers[: bisect_right(starts, start)] if log.end_ns >= start]
            distinct = list({min(log.servers, default=log.log): log for log in alive}.values())
            if len(distinct) > MAX_API_SERVERS:
                yield from (_Conflict(*pair, _CROWDED) for pair in pairwise(distinct))
                return


def _are_stores_of_one(groups: list[list[Survey]]) -> bool:
    """Whether API servers' logs were given, but not for each etcd. One cluster may keep its events
    in a second etcd, or have had a new one."""

    def has_api(group: list[Survey]) -> bool:
        return any(not log.authors.isdisjoint((API_SERVER, AUDIT_LOG)) for log in group)

    whole = [group for group in groups if has_api(group) and any(log.etcd_ids for log in group)]
    return len(whole) < 2 and any(map(has_api, groups))
