"""Which writers are the same server, and what to call each server and each file."""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from os.path import commonprefix

from msgspec import structs

from klog2otel.common.text import well_formed
from klog2otel.common.times import END_OF_TIME
from klog2otel.records.provenance import (
    API_SERVER,
    ETCD,
    Activity,
    ControlPlane,
    Origin,
    Server,
    Writer,
)

_Place = tuple[str, Origin]  # a log, and an origin without its process id
_OF_ONE_RUN = re.compile(r'\d+|\["?[0-9a-f]{6,64}"?\]').fullmatch  # a pid, or a container's id
_NAME_THEMSELVES = ("k3s", "rke2")  # in a bare log, only at their next start
_PLAIN_AUDIT_NAME = re.compile(r"(?:^|[/\\])(?:kube-apiserver-|kube-|k8s-)?audit\.\w+$").search


@dataclass
class _Seen:
    """What one origin in one log has shown of itself, over all its restarts."""

    writers: dict[tuple[str, str | None], Writer] = field(default_factory=dict)
    only_audit_events: bool = True
    same_as: Writer | None = None  # the server whose audit log this is
    is_copy: bool = False  # of a part of another audit log
    periods: dict[str, tuple[int, int]] = field(default_factory=dict)  # by component
    unit: str | None = None  # one of _NAME_THEMSELVES

    @property
    def is_audit_log(self) -> bool:
        return self.only_audit_events and bool(self.periods)


class PathsByEnd(list[str]):
    """Sorted by their ends, so that the paths that end most like one are its neighbours."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        super().__init__(sorted(set(paths), key=_backwards))

    def add(self, path: str) -> None:
        place = bisect_left(self, _backwards(path), key=_backwards)
        if self[place : place + 1] != [path]:
            self.insert(place, path)

    def tail_of(self, path: str) -> str:
        """The shortest that tells it from the others."""
        parts, _ = key = _backwards(path)
        place = bisect_left(self, key, key=_backwards)
        others = (_backwards(p)[0] for p in self[max(place - 1, 0) : place + 2] if p != path)
        shared = max((len(commonprefix([parts, other])) for other in others), default=0)
        return well_formed("/".join(parts[shared::-1]))


class Servers:
    """Names are final once every log's activities have been added. Control planes are read one
    after the other, and of those that are done it keeps only the names."""

    def __init__(self) -> None:
        self.files = PathsByEnd()
        self.is_divided = False  # its logs are concluded in several parts
        self.planes_done = 0
        self._done: dict[tuple[object, ...], Server] = {}
        self._done_servers: dict[Server, Server] = {}  # in order; many files share one object
        self._done_audit_logs: set[str] = set()
        self.clear()

    def clear(self) -> None:
        """Forget the control plane whose turn it is."""
        self._places: dict[_Place, _Seen] = {}
        self._names: _Names | None = None
        self._has_several: bool | None = None

    def end_plane(self) -> None:
        self._done_servers |= {server: server for server in self._not_done()}
        for writer in _writers_in(self._places):
            server = self.of(writer)
            self._done[_key(writer)] = self._done_servers.get(server, server)
        self._done_audit_logs |= {
            log for (log, _), seen in self._places.items() if seen.is_audit_log
        }
        self.planes_done += 1
        self.clear()

    @property
    def has_several_planes(self) -> bool:
        """An export may name its clusters itself."""
        if self._has_several is None:
            self._has_several = len({w.control_plane for w in _writers_in(self._places)}) > 1
        return self.is_divided or self._has_several

    def add(self, activity: Activity) -> None:
        seen, component = self._seen(activity.writer), activity.writer.component
        seen.only_audit_events &= activity.is_audit_log
        start, end = seen.periods.get(component, (activity.start_ns, 0))
        seen.periods[component] = min(start, activity.start_ns), max(end, activity.end_ns)
        log, file = activity.writer.log, activity.first.file
        self.files.add(log if file == log else file)  # so that the text is kept once
        self._names = None

    def link(self, audit_log: Writer, server: Writer) -> None:
        """The two logs tell of the same request."""
        seen = self._seen(audit_log)
        if seen.same_as is None and _place_of(audit_log) != _place_of(server):
            seen.same_as, self._names = server, None

    def link_copies(self, one: Writer, other: Writer) -> None:
        """Two exports of one audit log. It is called by the first, unless its server is known."""
        ends = [self._current().behind(writer) for writer in (one, other)]
        first, copy = sorted(ends, key=lambda it: (self._seen(it).is_audit_log, not it.own_name))
        if self._seen(copy).is_audit_log and _place_of(first) != _place_of(copy):
            self._seen(copy).is_copy = True
            self.link(copy, first)

    def of(self, writer: Writer) -> Server:
        if self._done and (known := self._done.get(_key(writer))):
            return known
        if self._names and (known := self._names.servers.get(writer)):
            return known
        self._seen(writer)
        return self._current().server_of(writer)

    def unit_of(self, writer: Writer) -> str | None:
        return writer.origin.unit or self._seen(writer).unit

    def every(self) -> list[Server]:
        """By control plane, and then by name."""
        return [*self._done_servers, *self._not_done()]

    def _not_done(self) -> list[Server]:
        found = set(map(self._current().server_of, _writers_in(self._places)))
        return sorted(found.difference(self._done_servers), key=lambda it: (it.name, it.component))

    def speaking_for(self, audit_log: Writer) -> Writer:
        """An audit log's writer, with what the server's own log tells of it."""
        own = self._current().behind(audit_log)
        if own is audit_log:
            return audit_log
        origin = own.origin._replace(cluster=audit_log.origin.cluster)
        return structs.replace(audit_log, origin=origin, address=own.address)

    def is_audit_log(self, log: str) -> bool:
        parts = [seen for (of, _), seen in self._places.items() if of == log and seen.periods]
        return all(seen.is_audit_log for seen in parts) if parts else log in self._done_audit_logs

    def file_label(self, path: str) -> str:
        self.files.add(path)
        return self.files.tail_of(path)

    def has_neighbour(self, writer: Writer, start_ns: int, end_ns: int) -> bool:
        """Whether another server of its control plane has a log, not of audit events, then."""
        own = self.of(writer)
        return any(
            first <= end_ns and start_ns <= last
            for server, periods in self._current().periods.items()
            if server != own and server.control_plane == own.control_plane
            for first, last in periods
        )

    def last_line_ns(self, writer: Writer) -> int:
        """When the last log of its control plane ends, audit logs aside."""
        return self._current().last_lines.get(writer.control_plane, 0)

    def next_log_after(self, writer: Writer, time_ns: int) -> int | None:
        """When the same server began another log, as a container does at each restart."""
        periods = self._current().periods.get(self.of(writer), [])
        later = bisect_right(periods, (time_ns, END_OF_TIME))
        return periods[later][0] if later < len(periods) else None

    def _seen(self, writer: Writer) -> _Seen:
        place = _place_of(writer)
        if place not in self._places:
            self._places[place], self._names = _Seen(), None
        seen = self._places[place]
        seen.writers.setdefault((writer.component, writer.address), writer)
        if writer.origin.unit in _NAME_THEMSELVES:
            seen.unit = writer.origin.unit
        return seen

    def _current(self) -> "_Names":
        self._names = self._names or _Names(self._places)
        return self._names


class _Names:
    """Worked out from sets, so that the order of the inputs changes nothing."""

    def __init__(self, places: dict[_Place, _Seen]) -> None:
        self._places = places
        self._logs = PathsByEnd(log for log, _ in places)
        self._api_servers = [
            writer
            for writer in _writers_in(places)
            if writer.component == API_SERVER and not places[_place_of(writer)].only_audit_events
        ]
        self._behind: dict[_Place, Writer | None] = {}
        self._pairs = self._lone_pairs()
        self.servers: dict[Writer, Server] = {}
        self.periods: dict[Server, list[tuple[int, int]]] = {}  # of its own logs, in order
        self.last_lines: dict[ControlPlane, int] = {}
        for seen in places.values():
            for writer in () if seen.only_audit_events else seen.writers.values():
                if period := seen.periods.get(writer.component):
                    insort(self.periods.setdefault(self.server_of(writer), []), period)
                    plane = writer.control_plane
                    self.last_lines[plane] = max(self.last_lines.get(plane, 0), period[1])

    def server_of(self, writer: Writer) -> Server:
        if writer not in self.servers:
            if len(self.servers) > 10_000:
                self.servers.clear()
            self.servers[writer] = self._named(
                self._filled_in(self._only_server(self.behind(writer)))
            )
        return self.servers[writer]

    def behind(self, writer: Writer) -> Writer:
        """The server whose audit log this is, if something shows it; else the writer itself."""
        place = _place_of(writer)
        seen = self._places.get(place)
        if seen is None or not seen.is_audit_log:
            return writer
        if place not in self._behind:
            self._behind[place] = seen.same_as or self._named_in(writer)
        return self.behind(known) if (known := self._behind[place]) else writer

    def _only_server(self, writer: Writer) -> Writer:
        """One API server's log and one audit log are nearly always a pair, and calling them two
        servers would mislead. But nothing proves it, so no span says so."""
        pair = self._pairs.get(writer.control_plane)
        return pair[1] if pair and _place_of(writer) == _place_of(pair[0]) else writer

    def _lone_pairs(self) -> dict[ControlPlane, tuple[Writer, Writer]]:
        audit_logs: dict[ControlPlane, list[Writer]] = {}
        for seen in self._places.values():
            if seen.is_audit_log and not seen.is_copy:
                writer = next(iter(seen.writers.values()))
                audit_logs.setdefault(writer.control_plane, []).append(writer)
        pairs = {}
        for plane, (audit_log, *others) in audit_logs.items():
            own = [self._filled_in(w) for w in self._api_servers if w.control_plane == plane]
            if others or audit_log.own_name or len({w.own_name or w.log for w in own}) != 1:
                continue
            # A file that is named after another node than the server's is that node's.
            if _PLAIN_AUDIT_NAME(audit_log.log) or not (own[0].origin.pod or own[0].origin.host):
                pairs[plane] = audit_log, own[0]
        return pairs

    def _named_in(self, audit_log: Writer) -> Writer | None:
        """The one server whose pod, node or stream is in an audit log's name."""
        told = audit_log.own_name or audit_log.log.replace("\\", "/").rpartition("/")[2]
        found = {}
        for server in self._api_servers:
            if server.control_plane == audit_log.control_plane and (name := server.own_name):
                own = re.escape(name.removeprefix(f"{API_SERVER}-"))
                if re.search(rf"(?<![a-z0-9]){own}(?:[-_.]audit|\.(?:log|json|txt)|$)", told):
                    found[name] = server
        return found.popitem()[1] if len(found) == 1 else None

    def _filled_in(self, writer: Writer) -> Writer:
        """The writer of an early line, with the component and address that later lines showed."""
        seen = self._places.get(_place_of(writer)) or _Seen()
        others = [w for w in seen.writers.values() if not w.is_unknown]
        if writer.is_unknown:
            components = {seen.unit} if seen.unit else {w.component for w in others}
            if len(components := components - {ETCD} or components) == 1:
                writer = structs.replace(writer, component=components.pop())
        # The address that k3s tells is its API server's.
        is_bare = writer.component == API_SERVER and not writer.origin.unit
        alike = writer.component, seen.unit if is_bare else None
        addresses = {w.address for w in others if w.component in alike} - {None}
        if writer.address is None and len(addresses) == 1:
            writer = structs.replace(writer, address=addresses.pop())
        return writer

    def _named(self, writer: Writer) -> Server:
        log, origin = _place_of(writer)
        name, plane = writer.own_name, writer.control_plane
        if name is None and origin.container and len(self._logs) == 1:
            name = origin.container
        elif name is None:
            name = " ".join(filter(None, (self._logs.tail_of(log), origin.instance)))
        return Server(name, writer.component, plane, is_named_by_path=writer.own_name is None)


def _place_of(writer: Writer) -> _Place:
    origin = writer.origin
    if origin.unit in _NAME_THEMSELVES:
        origin = origin._replace(unit=None)
    if origin.instance:
        words = (word for word in origin.instance.split() if not _OF_ONE_RUN(word))
        origin = origin._replace(instance=" ".join(words) or None)
    return writer.log, origin


def _writers_in(places: dict[_Place, _Seen]) -> list[Writer]:
    return [writer for seen in places.values() for writer in seen.writers.values()]


def _key(writer: Writer) -> tuple[object, ...]:
    return writer.log, writer.origin, writer.component, writer.address


def _backwards(path: str) -> tuple[list[str], str]:
    return path.replace("\\", "/").split("/")[::-1], path
