"""A time in which unrelated requests waited on storage, and were released together."""

from msgspec import Struct

from klog2otel.records.facts import Fact
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Writer


class Stall(Struct):
    start_ns: int
    end_ns: int
    requests: list[Operation]  # as outlines, in order of start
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
    def clients(self) -> int:
        return len({request.client for request in self.requests} - {None})

    @property
    def timeouts(self) -> int:
        return sum(request.timed_out for request in self.requests)

    @property
    def harm(self) -> tuple[int, int]:
        """Greater for a worse stall."""
        return self.timeouts, self.duration_ns
