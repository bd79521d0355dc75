"""Picks, from traces as they pass, the few that someone would open first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from klog2otel.common.text import counted, printable, shortened
from klog2otel.common.times import MS, SECOND, to_datetime
from klog2otel.model import Trace

_MAX_SHOWN_TEXT = 80
# Resource attributes that may name a server, the most exact first.
_SERVER_NAMES = ("service.instance.id", "k8s.pod.name", "host.name")

Rank = tuple[int, ...]


@dataclass(frozen=True)
class _Group:
    label: str
    noun: str
    rank: Callable[[Trace], Rank]  # the highest are kept
    room: int = 1


def _services_then_time(trace: Trace) -> Rank:
    """A whole control plane's start goes before one component's restart."""
    return len(_services_in(trace)), trace.root.start_ns


def _failure_then_length(trace: Trace) -> Rank:
    return bool(trace.root.error), trace.root.duration_ns


def _length(trace: Trace) -> Rank:
    return (trace.root.duration_ns,)


_BOOTS = _Group("boot", "boot", _services_then_time)
_STARTUPS = _Group("startup", "startup", lambda trace: (trace.root.start_ns,), room=3)
_INCIDENTS = _Group("incident", "incident", _failure_then_length)
_STALLS = _Group("stall", "stall", _failure_then_length)
_OPERATIONS = _Group("slowest", "slow operation", _length)

_GROUP_OF_KIND = {"boot": _BOOTS, "startup": _STARTUPS, "incident": _INCIDENTS, "stall": _STALLS}


@dataclass(frozen=True)
class Highlight:
    rank: Rank
    trace_id: str
    start_ns: int
    end_ns: int
    description: str


@dataclass
class Highlights:
    """Holds a few descriptions and no trace, however many pass."""

    _kept: dict[str, list[Highlight]] = field(default_factory=dict)
    _counts: dict[str, int] = field(default_factory=dict)

    def add(self, trace: Trace) -> None:
        group = _GROUP_OF_KIND.get(trace.kind, _OPERATIONS)
        self._counts[group.label] = self._counts.get(group.label, 0) + 1
        kept, rank, root = self._kept.setdefault(group.label, []), group.rank(trace), trace.root
        if len(kept) < group.room or rank > kept[-1].rank:
            kept.append(
                Highlight(rank, trace.trace_id, root.start_ns, root.end_ns, _description(trace))
            )
            kept.sort(key=lambda highlight: highlight.rank, reverse=True)
            del kept[group.room :]

    def listed(self) -> Iterator[tuple[str, Highlight, str]]:
        """Each with its label and its description, which counts those of its kind left out."""
        for group in (*_GROUP_OF_KIND.values(), _OPERATIONS):
            kept = self._kept.get(group.label, [])
            left_out = self._counts.get(group.label, 0) - len(kept)
            for highlight in kept:
                description = highlight.description
                if left_out and highlight is kept[-1]:
                    description += f" (and {counted(left_out, f'more {group.noun}')})"
                yield group.label, highlight, description


def moment(time_ns: int) -> str:
    return f"{to_datetime(time_ns):%Y-%m-%d %H:%M:%S} UTC"


def _description(trace: Trace) -> str:
    """What, where, when and how long."""
    root = trace.root
    what = printable(shortened(root.name, _MAX_SHOWN_TEXT))
    where = printable(shortened(_place(trace), _MAX_SHOWN_TEXT))
    length = root.duration_ns
    how_long = f"{length / SECOND:,.1f} s" if length >= SECOND else f"{length // MS} ms"
    failed = ", failed" if root.error else ""
    subject = what if what.startswith(f"{where} ") else f"{what} on {where}"
    return f"{subject}, {moment(root.start_ns)}, {how_long}{failed}"


def _place(trace: Trace) -> str:
    if trace.kind in ("boot", "incident"):
        return ", ".join(_services_in(trace))
    names = (trace.resource.get(key) for key in (*_SERVER_NAMES, "service.name"))
    return next(filter(None, names), "an unnamed service")


def _services_in(trace: Trace) -> list[str]:
    """Those of the spans beneath the root, since a root over several belongs to none of them."""
    spans = trace.spans[1:] or trace.spans
    return list(dict.fromkeys(trace.resource_of(span).get("service.name", "") for span in spans))
