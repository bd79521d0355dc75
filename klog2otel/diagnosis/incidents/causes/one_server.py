"""One API server was slow while its peers were not. Only audit logs show that they had work."""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.bursts import Burst, bursts_of
from klog2otel.diagnosis.incidents.case import Case
from klog2otel.diagnosis.incidents.periods import Period, length_ns, overlap_ns
from klog2otel.diagnosis.incidents.scene import ENOUGH, Scene
from klog2otel.records.provenance import Server, Writer

_SHARE = 0.9  # of the slow requests
_SHORTEST_NS = 2 * SECOND  # in less time, the peers may have been spared by chance
_WORK_OF_PEER = 5  # requests


def cases(scene: Scene) -> Iterator[Case]:
    if len({work.server for work in scene.work.items}) < 2:
        return
    for burst in bursts_of(scene):
        slow = _only_slow_server(burst)
        if slow and not burst.is_taken and working_servers(burst, scene).keys() - {slow}:
            case = Case("one_server", slow.name, is_minor=burst.is_minor(scene))
            burst.waits = [wait for wait in burst.waits if wait.server == slow]
            burst.give_to(case)
            yield case


def working_servers(period: Period, scene: Scene) -> dict[Server, Writer]:
    """The API servers that answered several requests quickly in that time."""
    answered: dict[Server, float] = {}
    writers = {}
    for work in scene.work.during(period):
        share = overlap_ns(work, period) / length_ns(work)
        answered[work.server] = answered.get(work.server, 0) + share * work.quick_count
        writers[work.server] = work.writer
    return {server: writers[server] for server in writers if answered[server] >= _WORK_OF_PEER}


def _only_slow_server(burst: Burst) -> Server | None:
    waits_of: Counter[Server] = Counter()
    for wait in burst.waits:
        waits_of[wait.server] += wait.count * (not wait.is_list)
    if length_ns(burst) < _SHORTEST_NS or waits_of.total() < ENOUGH:
        return None
    [(server, count)] = waits_of.most_common(1)
    return server if count >= _SHARE * waits_of.total() else None
