"""Each server's requests and errors over time, by client, in a bounded number of bins."""

from collections import Counter, defaultdict

from klog2otel.common.times import MS
from klog2otel.records.traffic import TRAFFIC_PERIOD_NS, Traffic
from klog2otel.viewer.citing import Citing
from klog2otel.viewer.data import Rates

MAX_BINS = 50_000  # when they are used up, each bin becomes twice as long
MAX_CLIENTS = 100  # the rest are counted together
_LONGEST_STEP_MS = 365 * 86_400_000

_Bin = tuple[int, str, int]  # a server's number, a client, and a start


class RateTally:
    def __init__(self, citing: Citing) -> None:
        self._citing = citing
        self.step_ms = TRAFFIC_PERIOD_NS // MS
        self._clients: dict[str, str] = {"": ""}  # as they are shown
        self._requests: Counter[_Bin] = Counter()
        self._errors: Counter[_Bin] = Counter()

    def add(self, traffic: Traffic) -> None:
        server, start = self._citing.number(traffic.writer), traffic.start_ns // MS
        for load in traffic.loads:
            if load.client not in self._clients and len(self._clients) <= MAX_CLIENTS:
                self._clients[load.client] = self._citing.presenter.client(load.client)
            key = server, self._clients.get(load.client, ""), start - start % self.step_ms
            self._requests[key] += len(load.lengths_ms)
            if errors := load.failed + load.throttled:
                self._errors[key] += errors
        if len(self._requests) > MAX_BINS and self.step_ms < _LONGEST_STEP_MS:
            self.step_ms *= 2
            self._requests, self._errors = self._merged(self._requests), self._merged(self._errors)

    def rates(self) -> list[Rates]:
        bins = defaultdict(list)
        for key, requests in self._requests.items():
            server, client, start = key
            bins[server, client].append(
                (self._citing.time(start * MS), requests, self._errors[key])
            )
        return [Rates(server, client, own) for (server, client), own in bins.items()]

    def _merged(self, counts: Counter[_Bin]) -> Counter[_Bin]:
        merged: Counter[_Bin] = Counter()
        for (server, client, start), count in counts.items():
            merged[server, client, start - start % self.step_ms] += count
        return merged
