"""A block's trace while it is being diagnosed, and how derived traces show it."""

from dataclasses import dataclass

from klog2otel.common.times import MS
from klog2otel.model import Attributes, Link, Span, Trace
from klog2otel.render.ids import derived_span_id

# A handler prints these only after its storage call came back without an error.
_SUCCESS_STEPS = frozenset(
    (
        "About to write a response",
        "Listing from storage done",
        "Object stored in database",
        "Object deleted from database",
        "Transformed response object",
        "Write to database call succeeded",
        "Writing http response done",
    )
)
_SHOWN_ON_REQUEST = (
    "url.path",
    "http.request.method",
    "user_agent.original",
    "audit-id",
    "key",
    "type",
    "error.type",
    "user.name",
    "klog.trace.number",
    "log.file.name",
    "klog.line",
)


@dataclass(slots=True, eq=False)
class Observed:
    trace: Trace
    root: Span
    due_ns: int  # the log time until which it waits for the lines beside it
    seen_elsewhere: bool = False  # another file gave it already
    ticks: int = 0
    owner: "Observed | None" = None  # the request that made this call

    @property
    def is_request(self) -> bool:
        return self.root.kind == "server"

    @property
    def verb(self) -> str:
        return self.root.name.partition(" ")[0]

    @property
    def shows_success(self) -> bool:
        return any(span.attributes["klog.name"] in _SUCCESS_STEPS for span in self.trace.spans)

    @property
    def timed_out(self) -> bool:
        return self.root.attributes.get("error.type") == "timeout"

    def text(self, key: str) -> str:
        return str(self.root.attributes.get(key, ""))

    def as_request_span(self, trace_id: str, parent: Span) -> Span:
        """Cut to fit `parent`; `klog.request_ms` keeps the whole length."""
        root = self.root
        fields = root.attributes
        attributes: Attributes = {key: fields[key] for key in _SHOWN_ON_REQUEST if key in fields}
        attributes["klog.kind"] = "request"
        attributes["klog.request_ms"] = (root.end_ns - root.start_ns) // MS
        start = min(max(root.start_ns, parent.start_ns), parent.end_ns)
        end = max(min(root.end_ns, parent.end_ns), start)
        own_id = derived_span_id(trace_id, self.trace.trace_id)
        links = (Link(self.trace.trace_id, root.span_id),)
        return Span(
            root.name,
            own_id,
            parent.span_id,
            start,
            end,
            attributes,
            "internal",
            root.error,
            (),
            links,
        )


def distinct(blocks: list[Observed]) -> list[Observed]:
    """Each request once, in order of start. A call stands for its request, a cut copy for none."""
    chosen: dict[str, Observed] = {}
    for block in (block.owner or block for block in blocks):
        if block.trace.trace_id not in chosen or "klog.incomplete" not in block.root.attributes:
            chosen[block.trace.trace_id] = block
    return sorted(chosen.values(), key=lambda block: (block.root.start_ns, block.trace.trace_id))
