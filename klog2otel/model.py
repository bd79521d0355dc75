"""What `read` yields. Times are nanoseconds since the epoch; ids are lower-case hex."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Value = str | int | bool
Attributes = dict[str, Value]
SpanKind = Literal["internal", "server", "client"]

SPAN_KINDS = {"internal": 1, "server": 2, "client": 3}  # as OTLP numbers them
SPAN_FLAGS = 0x100  # "the parent is not remote", which the official exporters also write
SCOPE = "klog2otel"  # with no version, so that every release gives a span the same bytes


@dataclass(slots=True)
class Event:
    """A log line that belongs to a span."""

    name: str
    time_ns: int
    attributes: Attributes


@dataclass(slots=True)
class Link:
    """A pointer to a span of another trace."""

    trace_id: str
    span_id: str


@dataclass(slots=True)
class Span:
    """One timed item. `error` is its status message, set only on evidence in the log.

    `resource` is None unless the span belongs to another service or server than its trace does.
    """

    name: str
    span_id: str
    parent_id: str | None
    start_ns: int
    end_ns: int
    attributes: Attributes
    kind: SpanKind = "internal"
    error: str | None = None
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    resource: Mapping[str, str] | None = None

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


@dataclass(slots=True)
class Trace:
    """A request, a startup, a stall or another kind. Parents precede their children in `spans`.

    `lines` is a block's own text, as pairs of line number and line. `server` is the name by
    which the summary knows its server, and `harm` is greater for a worse stall or incident.
    Neither is exported.
    """

    trace_id: str
    spans: list[Span]
    resource: Mapping[str, str]
    lines: Sequence[tuple[int, str]] = ()
    server: str = field(default="", compare=False)
    harm: tuple[int, ...] = field(default=(), compare=False)

    @property
    def root(self) -> Span:
        return self.spans[0]

    def resource_of(self, span: Span) -> Mapping[str, str]:
        return self.resource if span.resource is None else span.resource

    @property
    def kind(self) -> str:
        """The root's `klog.kind`: `trace` for a block, `startup`, `stall`, and so on."""
        return str(self.spans[0].attributes.get("klog.kind", ""))
