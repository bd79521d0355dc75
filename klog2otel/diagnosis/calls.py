"""Up to 1.25 a request's storage and webhook calls are blocks of their own; so is the
serialization of a response in some later releases. This finds the request that made each."""

from collections import deque
from collections.abc import Iterable

from klog2otel.common.times import MS
from klog2otel.diagnosis.observed import Observed
from klog2otel.model import Link
from klog2otel.readers.blocks.records import WEBHOOK_CALLS
from klog2otel.render.names import STORAGE_LIST

_VERBS_OF_CALL = {
    "GuaranteedUpdate etcd3": ("Update", "Patch", "Delete", "Create"),
    "Create etcd3": ("Create", "Update", "Patch"),
    "GetToList etcd3": ("List",),
    STORAGE_LIST: ("List", "Delete", "DeleteCollection"),
    "cacher.GetList": ("List",),
    "SerializeObject": (),  # by audit id only
} | dict.fromkeys(WEBHOOK_CALLS, ("Create", "Update", "Patch", "Delete"))
_VERBS_OF_OPERATION = {
    "CREATE": ("Create", "Patch"),
    "UPDATE": ("Update", "Patch"),
    "DELETE": ("Delete",),
}
_STORED_AS = {"nodes": "minions", "ingresses": "ingress", "replicationcontrollers": "controllers"}
_SLACK = 2 * MS
_ANCHOR = 50 * MS
_REMEMBERED = 500


class Calls:
    def __init__(self) -> None:
        self.unclaimed: deque[Observed] = deque(maxlen=_REMEMBERED)
        self._disputed: set[Observed] = set()

    def add(self, block: Observed) -> None:
        if block.root.name in _VERBS_OF_CALL:
            self.unclaimed.append(block)

    def claim(self, request: Observed, held: Iterable[Observed]) -> list[Observed]:
        """Link `request` to the calls that fit it and none of the requests still held."""
        start = request.root.start_ns
        claimed: list[Observed] = []
        for call in reversed(self.unclaimed):
            if call.root.end_ns < start:
                break
            if call not in self._disputed and (fit := _fit(call, request)):
                rivals = (_fit(call, other) for other in held if other.is_request)
                rival = next((other for other in rivals if other >= fit), 0)
                if fit > rival:
                    claimed.insert(0, call)
                elif fit == rival:
                    self._disputed = {call, *self._disputed.intersection(self.unclaimed)}
        for call in claimed:
            self.unclaimed.remove(call)
            call.owner = request
        request.root.links += tuple(
            Link(call.trace.trace_id, call.root.span_id) for call in claimed
        )
        return claimed


def _fit(call: Observed, request: Observed) -> int:
    """0 if the request cannot have made the call; else how many of its ends meet a printed one."""
    inner, outer = call.root, request.root
    if inner.start_ns < outer.start_ns - _SLACK or inner.end_ns > outer.end_ns + _SLACK:
        return 0
    # From 1.26 on a call with no audit id is the server's own, such as a cache's first list.
    if "audit-id" in inner.attributes or "verb" in outer.attributes:
        return 3 * (call.text("audit-id") == request.text("audit-id") != "")
    if request.verb not in _VERBS_OF_CALL[inner.name] or not _same_resource(call, request):
        return 0
    spans = request.trace.spans
    begins = any(-_SLACK <= inner.start_ns - span.start_ns <= _ANCHOR for span in spans)
    ends = any(-_SLACK <= span.end_ns - inner.end_ns <= _ANCHOR for span in spans)
    return begins + ends


def _same_resource(call: Observed, request: Observed) -> bool:
    resource = request.root.name.partition(" ")[2].partition("/")[0]
    if call.root.name in WEBHOOK_CALLS:
        verbs = _VERBS_OF_OPERATION.get(call.text("operation"), (request.verb,))
        return request.verb in verbs and call.text("resource").endswith(resource)
    if key := call.text("key"):
        return _STORED_AS.get(resource, resource) in key.split("/")
    printed = call.text("type") or call.text("klog.name").partition("*")[2]
    kind = printed.rpartition(".")[2].lower().removesuffix("list")
    return kind in ("", "unstructured") or resource.startswith(kind[:-1])
