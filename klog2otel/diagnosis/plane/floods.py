"""A client that sends a flood of requests, or keeps being refused. None of them need be slow."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.times import SECOND
from klog2otel.records.provenance import API_SERVER_USER, Place, Writer
from klog2otel.records.traffic import TRAFFIC_PERIOD_NS, Call, Traffic

_LULL_NS = 15 * SECOND
_OWN_ACCOUNTS = ("system:kube-", "system:serviceaccount:kube-system:")


class _Threshold(NamedTuple):
    per_second: int
    in_all: int


_REFUSED = _Threshold(1, 100)
_LISTS = _Threshold(10, 300)  # a client that watches lists once
_OTHERS = _Threshold(25, 600)  # controller-runtime holds a client to 20 a second
_OWN = _Threshold(100, 3000)  # Kubernetes' controllers are allowed more, and use it in a rollout


class _Stream(NamedTuple):
    """The requests that are added up."""

    user: str
    client: str
    refusal: int  # 401 or 403, whatever the call; else 0
    verb: str
    resource: str

    @property
    def threshold(self) -> _Threshold:
        if self.refusal or self.verb == "list":
            return _REFUSED if self.refusal else _LISTS
        return _OWN if self.user.startswith(_OWN_ACCOUNTS) else _OTHERS

    def is_busy(self, count_in_period: int) -> bool:
        return count_in_period * SECOND >= self.threshold.per_second * TRAFFIC_PERIOD_NS


@dataclass(slots=True)
class Flood:
    stream: _Stream
    writer: Writer
    place: Place  # of its first request
    start_ns: int
    end_ns: int
    count: int = 0
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)  # verb and resource


class Floods:
    """Finds the largest flood of requests, and of refusals. It takes Traffic in order of time."""

    def __init__(self) -> None:
        self._period: list[Traffic] = []
        self._counts: Counter[Call] = Counter()
        self._period_before: list[Traffic] = []
        self._busy_before: set[_Stream] = set()
        self._quiet_before: dict[_Stream, dict[Call, int]] = {}
        self._open: dict[_Stream, Flood] = {}
        self._largest: dict[bool, Flood] = {}

    def add(self, traffic: Traffic) -> None:
        first = self._period[0] if self._period else traffic
        is_same_plane = first.writer.control_plane == traffic.writer.control_plane
        if first.start_ns != traffic.start_ns or not is_same_plane or len(self._period) > 20:
            self._end_period()
        if not is_same_plane:
            self._open, self._busy_before, self._quiet_before = {}, set(), {}
        self._period.append(traffic)
        self._counts.update(traffic.calls)

    def largest(self) -> list[Flood]:
        self._end_period()
        return sorted(self._largest.values(), key=lambda flood: -flood.count)

    def _end_period(self) -> None:
        streams: dict[_Stream, dict[Call, int]] = {}
        for call, count in self._counts.items():
            # Load balancers probe without credentials, and the server is its own busiest client.
            if call.resource and call.user != API_SERVER_USER:
                streams.setdefault(_stream_of(call), {})[call] = count
        # A flood begins and ends inside a period, so the quiet ones on both sides add to it.
        busy = {stream for stream, calls in streams.items() if stream.is_busy(sum(calls.values()))}
        for stream in sorted(busy & self._quiet_before.keys()):
            self._extend(stream, self._quiet_before[stream], self._period_before)
        counted = busy | (self._busy_before & streams.keys())
        for stream in sorted(counted):
            self._extend(stream, streams.pop(stream), self._period)
        self._busy_before, self._quiet_before, self._period_before = busy, streams, self._period
        self._period, self._counts = [], Counter()

    def _extend(self, stream: _Stream, calls: dict[Call, int], period: list[Traffic]) -> None:
        rows = [
            (traffic.end_of(row), row, traffic)
            for traffic in period
            for row, call in enumerate(traffic.calls)
            if call in calls
        ]
        start_ns, row, traffic = min(rows, key=lambda each: each[0])
        flood = self._open.pop(stream, None)
        if flood is None or start_ns - flood.end_ns > _LULL_NS:
            flood = Flood(stream, traffic.writer, traffic.place_of(row), start_ns, start_ns)
        if len(self._open) < MAX_HELD:
            self._open[stream] = flood
        flood.end_ns, flood.count = max(end for end, _, _ in rows), flood.count + len(rows)
        for call, count in calls.items():
            flood.calls[call.verb, call.kind_of_object] += count
        largest = self._largest.get(bool(stream.refusal))
        if flood.count >= max(stream.threshold.in_all, largest.count if largest else 0):
            self._largest[bool(stream.refusal)] = flood


@lru_cache(maxsize=2048)
def _stream_of(call: Call) -> _Stream:
    if call.status in (401, 403):
        return _Stream(call.user, call.client, call.status, "", "")
    return _Stream(call.user, call.client, 0, call.verb, call.kind_of_object)
