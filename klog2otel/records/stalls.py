"""A time in which unrelated requests waited on storage, and were released together."""

from msgspec import Struct, structs

from klog2otel.records.facts import Fact
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Writer


class Stall(Struct):
    start_ns: int
    end_ns: int
    requests: list[Operation]  # as outlines, in order of start
    request_count: int
    clients: int
    timeouts: int
    election_timeouts: int  # of requests that renew a leader's lock
    released: int  # how many of them ended together
    released_within_ms: int
    end_inferred: bool  # those that ended together gave up, so storage may not have come back
    evidence: tuple[Fact, ...] = ()  # etcd's slow syncs, then its slow requests; longest first

    @property
    def writer(self) -> Writer:
        return self.requests[0].writer

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def harm(self) -> tuple[int, int]:
        """Greater for a worse stall."""
        return self.timeouts, self.duration_ns

    def outline(self) -> "Stall":
        """A copy for keeping. It has only the requests that began first, which give it its id, and
        the server's own storage calls, which no request stands for."""
        first_ns = self.requests[0].start_ns
        kept = [r for r in self.requests if r.start_ns == first_ns or not r.is_request]
        return structs.replace(self, requests=kept)
