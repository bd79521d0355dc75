"""One API server was slow while its peers were not. Only audit logs show that they had work."""

from collections import Counter
from collections.abc import Iterator

from klog2otel.common.times import SECOND
from klog2otel.diagnosis.incidents.candidate import Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence
from klog2otel.diagnosis.incidents.periods import length_ns
from klog2otel.diagnosis.incidents.slow_storage import Burst, bursts_of
from klog2otel.records.incidents import Wording, phrase
from klog2otel.records.provenance import Server

_SHARE = 0.9  # of the slow requests
_SHORTEST_NS = 2 * SECOND  # in less time, the peers may have been spared by chance


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    if len({work.server for work in evidence.work.items}) < 2:
        return
    for burst in bursts_of(evidence):
        slow = _only_slow_server(burst)
        if slow and not burst.is_taken and evidence.working_servers(burst).keys() - {slow}:
            candidate = Candidate("one_server", _wording(slow.name), Layer.STORE, culprit=slow.name)
            candidate.doubt = burst.doubt(evidence)
            burst.waits = [wait for wait in burst.waits if wait.server == slow]
            burst.give_to(candidate)
            yield candidate.as_symptom()


def _wording(server: str) -> Wording:
    return Wording(
        headline=phrase("One API server, {}, was slow{during}", server),
        basis=phrase(
            "No log states this; it is inferred, since its requests were slow while the other"
            " servers answered quickly."
        ),
        next_step=phrase(
            "Check the machine of {}{at}: its CPU, its memory and its network path to etcd.", server
        ),
    )


def _only_slow_server(burst: Burst) -> Server | None:
    waits_of: Counter[Server] = Counter()
    for wait in burst.waits:
        waits_of[wait.server] += wait.count * (not wait.is_list)
    if length_ns(burst) < _SHORTEST_NS or waits_of.total() < ENOUGH:
        return None
    [(server, count)] = waits_of.most_common(1)
    return server if count >= _SHARE * waits_of.total() else None


CAUSE = Cause("one_server", "one slow server", 110, _candidates, ("1 server", "node"))
