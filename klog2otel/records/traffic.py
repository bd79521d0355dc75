"""Every request that an audit log records, the quick ones too."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

from msgspec import Struct, structs

from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Place, Writer

TRAFFIC_PERIOD_NS = 5_000_000_000
UNTIMED = -1  # the length of a stream, or of a request whose log gives it only one time
WRITES = frozenset(("create", "update", "patch", "delete", "deletecollection"))
_NODES = "system:node:*"  # all kubelets are one client, though each has an account of its own
_COLUMNS = ("calls", "audit_ids", "ends_us", "lengths_us", "lines")


class Call(Struct, frozen=True, cache_hash=True, gc=False):
    """What many requests have in common. What the log does not tell is empty."""

    user: str
    client: str  # the user agent up to its first slash
    verb: str  # Kubernetes' own, such as `list`
    resource: str
    subresource: str
    status: int
    # The next four are read only if `Query.is_itemized`.
    address: str = ""
    namespace: str = ""
    name: str = ""  # the path, if it asks for no resource
    impersonated: str = ""
    says_not_ready: bool = False  # as each start and each orderly stop does, so it is no failure

    @classmethod
    def of(cls, operation: Operation) -> "Call | None":
        """None if it is no request."""
        request, answer = operation.subject.request, operation.answer
        if request is None or not operation.is_request:
            return None
        return cls(
            answer.user if answer else "",
            request.client or "",
            request.verb.lower() if request.resource else request.method.lower(),
            request.resource,
            request.subresource,
            (answer and answer.status) or 0,
            request.address,
            request.namespace,
            request.name if request.resource else request.path,
        )

    @property
    def has_failed(self) -> bool:
        return (self.status >= 500 or self.status == 429) and not self.says_not_ready

    @property
    def is_watch(self) -> bool:
        return self.verb == "watch"

    @property
    def object(self) -> str:
        """RESOURCE/NAMESPACE/NAME, without the parts that it lacks; or a path."""
        namespace = self.namespace * (self.resource != "namespaces")  # its own, in an audit event
        return "/".join(filter(None, (self.resource, namespace, self.name)))

    @property
    def account(self) -> str:
        return _NODES if self.user.startswith(_NODES[:-1]) else self.user

    @property
    def kind_of_object(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource


class ClientLoad(Struct, gc=False):
    client: str  # empty if the requests name none
    user: str  # as `Call.account`; a request that got 401 has none
    lengths_ms: list[int] = []  # one for each request
    failed: int = 0  # with a status of 500 or more, but for a quick "not ready"
    throttled: int = 0  # with a 429
    unauthorized: int = 0  # with a 401
    forbidden: int = 0  # with a 403


class Traffic(Struct, dict=True):
    """The requests that one server finished in one period, as columns with a row for each.

    A period may be told in several records, which add up. A watch stands at the time it arrived.
    """

    writer: Writer
    start_ns: int
    file: str
    calls: Sequence[Call]
    audit_ids: Sequence[str]
    ends_us: Sequence[int]  # after `start_ns`
    lengths_us: Sequence[int]
    lines: Sequence[int]
    is_audited: bool = True  # else it is from `HTTP` lines
    has_lengths: bool = True  # the oldest forms of an audit event give only one time
    unread_events: int = 0  # the damaged ones since the record before

    @property
    def end_ns(self) -> int:
        return self.start_ns + TRAFFIC_PERIOD_NS

    def end_of(self, row: int) -> int:
        return self.start_ns + 1000 * self.ends_us[row]

    def place_of(self, row: int) -> Place:
        return Place(self.file, self.lines[row])

    def keeping(self, is_kept: Sequence[bool]) -> "Traffic":
        columns = {name: list(compress(getattr(self, name), is_kept)) for name in _COLUMNS}
        return structs.replace(self, **columns)

    def between(self, since_ns: int, until_ns: int) -> "Traffic":
        """With only the requests that ended in that time."""
        if since_ns <= self.start_ns and self.end_ns <= until_ns:
            return self
        rows = range(len(self.calls))
        return self.keeping([since_ns <= self.end_of(row) <= until_ns for row in rows])

    @cached_property
    def lengths_by_call(self) -> dict[Call, list[int]]:
        """In microseconds."""
        lengths: defaultdict[Call, list[int]] = defaultdict(list)
        for call, length in zip(self.calls, self.lengths_us, strict=True):
            lengths[call].append(length)
        return lengths

    @cached_property
    def loads(self) -> list[ClientLoad]:
        """One for each user agent and account, of the requests whose length is known."""
        loads: dict[tuple[str, str], ClientLoad] = {}
        for call, lengths in self.lengths_by_call.items():
            if not (ms := [length // 1000 for length in lengths if length != UNTIMED]):
                continue
            key, status = (call.client, call.account), call.status
            load = loads.get(key) or loads.setdefault(key, ClientLoad(*key))
            load.lengths_ms += ms
            if status >= 400 and not call.says_not_ready:
                load.failed += len(ms) * (status >= 500)
                load.throttled += len(ms) * (status == 429)
                load.unauthorized += len(ms) * (status == 401)
                load.forbidden += len(ms) * (status == 403)
        return list(loads.values())


Row = tuple[Call, str, int, int, int]  # one of each column


def traffic_of(writer: Writer, start_ns: int, file: str, rows: list[Row]) -> Traffic:
    calls, audit_ids, ends, lengths, lines = zip(*rows, strict=True) if rows else [()] * 5
    numbers = array("q", ends), array("q", lengths), array("q", lines)  # these pickle at once
    return Traffic(writer, start_ns, file, calls, audit_ids, *numbers)
