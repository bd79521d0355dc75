"""What was delivered: the few traces that someone would open first, and the links to them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from klog2otel.common.text import counted, printable, shortened
from klog2otel.common.times import MS, SECOND, to_datetime
from klog2otel.delivery.user_interfaces import SEARCH_LIMIT, ui_at
from klog2otel.model import Trace

_KINDS = ("boot", "startup", "incident", "stall")  # each is a label; all others are `slowest`
_MAX_STARTUPS, _MAX_SEARCHES = 3, 3  # every other label has one link
_MAX_NAME_LENGTH = 80
_MAX_SERVERS_NAMED = 4
_MAX_SERVICES = 1000  # that are counted, which bounds the memory of a send that never ends


class _Highlight(NamedTuple):
    """Is kept in place of its trace, which may be large."""

    rank: tuple[int, ...]
    trace_id: str
    start_ns: int
    end_ns: int
    description: str


@dataclass
class Receipt:
    """`spans` counts what the receiver accepted. The rest says where to look for them."""

    spans: int = 0
    start_ns: int | None = None
    end_ns: int | None = None
    _traces_by_service: Counter[str] = field(default_factory=Counter, init=False, repr=False)
    _traces_by_label: Counter[str] = field(default_factory=Counter, init=False, repr=False)
    _highlights: dict[str, list[_Highlight]] = field(default_factory=dict, init=False, repr=False)

    def links(self, ui: str) -> list[tuple[str, str, str]]:
        """The labels, URLs and descriptions that `klog2otel send` prints, in its order."""
        of_kinds = [link for kind in _KINDS for link in self._traces(ui, kind, kind)]
        return [*of_kinds, *self._searches(ui), *self._traces(ui, "slowest", "slow operation")]

    def _traces(self, ui: str, label: str, noun: str) -> Iterator[tuple[str, str, str]]:
        kept = self._highlights.get(label, [])
        for it in kept:
            more = _and_more(self._traces_by_label[label] - len(kept), noun) * (it is kept[-1])
            url = ui_at(ui).trace_url(it.trace_id, it.start_ns, it.end_ns)
            yield label, url, it.description + more

    def _searches(self, ui: str) -> Iterator[tuple[str, str, str]]:
        """A UI's own search looks back two days at most, so these carry the log's time range."""
        if not (self.start_ns and self.end_ns):
            return
        busiest = self._traces_by_service.most_common(_MAX_SEARCHES)
        period = f"{_moment(self.start_ns)} to {_moment(self.end_ns)}"
        for service, count in busiest:
            description = f"{counted(count, 'trace')} with {printable(service)}, {period}"
            if count > SEARCH_LIMIT:
                description += f"; a search shows {SEARCH_LIMIT:,} at most"
            if service == busiest[-1][0]:
                description += _and_more(len(self._traces_by_service) - len(busiest), "service")
            yield "search", ui_at(ui).search_url(service, self.start_ns, self.end_ns), description


def note_trace(receipt: Receipt, trace: Trace) -> None:
    """A function, because every method of `Receipt` without an underscore is public."""
    root, counts = trace.root, receipt._traces_by_service
    receipt.start_ns = min(receipt.start_ns or root.start_ns, root.start_ns)
    receipt.end_ns = max(receipt.end_ns or root.end_ns, root.end_ns)
    services = {trace.resource_of(span).get("service.name", "") for span in trace.spans}
    for service in sorted(services):  # a search finds a trace by any of its spans
        if service in counts or len(counts) < _MAX_SERVICES:
            counts[service] += 1
    label, rank = trace.kind if trace.kind in _KINDS else "slowest", _rank(trace, len(services))
    receipt._traces_by_label[label] += 1
    kept = receipt._highlights.setdefault(label, [])
    room = _MAX_STARTUPS if label == "startup" else 1
    if len(kept) < room or rank > kept[-1].rank:
        kept.append(_Highlight(rank, trace.trace_id, root.start_ns, root.end_ns, _described(trace)))
        kept[:] = sorted(kept, key=lambda highlight: highlight.rank, reverse=True)[:room]


def _rank(trace: Trace, service_count: int) -> tuple[int, ...]:
    """The highest of each label are kept."""
    kind, root = trace.kind, trace.root
    if kind == "boot":  # a whole control plane's start goes before one component's restart
        return service_count, root.start_ns
    if kind == "startup":
        return (root.start_ns,)
    if kind in ("incident", "stall"):  # the summary's order, so that both call the same the worst
        return *trace.harm, -root.start_ns
    return kind in ("trace", "api_request"), root.duration_ns  # requests before etcd's work


def _described(trace: Trace) -> str:
    """What, where, when and how long."""
    root, where, length = trace.root, _where(trace), trace.root.duration_ns
    what = _shown(root.name.removeprefix(f"{trace.kind}: "))
    subject = what if what.startswith(f"{where} ") else f"{what} on {where}"
    how_long = f"{length / SECOND:,.1f} s" if length >= SECOND else f"{length // MS} ms"
    return f"{subject}, {_moment(root.start_ns)}, {how_long}{', failed' if root.error else ''}"


def _where(trace: Trace) -> str:
    """One server, or for a boot or an incident all that took part."""
    if trace.kind not in ("boot", "incident"):
        return _shown(trace.server or _server_of(trace.resource))
    names = list(dict.fromkeys(_server_of(trace.resource_of(span)) for span in trace.spans))
    listed, left_out = names[:_MAX_SERVERS_NAMED], len(names[_MAX_SERVERS_NAMED:])
    more = f" and {counted(left_out, 'more server')}" if left_out else ""
    return ", ".join(map(_shown, listed)) + more


def _server_of(resource: Mapping[str, str]) -> str:
    return resource.get("service.instance.id") or resource.get("service.name", "")


def _shown(name: str) -> str:
    return printable(shortened(name, _MAX_NAME_LENGTH))


def _moment(time_ns: int) -> str:
    return f"{to_datetime(time_ns):%Y-%m-%d %H:%M:%S} UTC"


def _and_more(count: int, noun: str) -> str:
    return f" (and {counted(count, f'more {noun}')})" if count else ""
