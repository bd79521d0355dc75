"""A trace that no log prints as such, while its spans are being added."""

from functools import lru_cache

from klog2otel.common.times import MS
from klog2otel.model import Attributes, Span
from klog2otel.records.incidents import Incident, Stall
from klog2otel.records.operations import OUTLINE_FIELDS, Operation, Subject
from klog2otel.records.starts import Boot, Start
from klog2otel.render.attributes import Rendering, of_request
from klog2otel.render.ids import derived_span_id, link_to, span_id
from klog2otel.render.operations import cut_to_fit, show_failure


class DerivedTrace:
    def __init__(
        self, record: Stall | Incident | Start | Boot, name: str, kind: str, rendering: Rendering
    ) -> None:
        self.rendering, self.id = rendering, rendering.ids.of(record)
        times = record.start_ns, record.end_ns
        self.root = Span(name, span_id(self.id, 0), None, *times, {"klog.kind": kind})
        self.spans = [self.root]

    def add(
        self, parent: Span, name: str, kind: str, identity: str, start_ns: int, end_ns: int
    ) -> Span:
        """`identity` tells it from the other spans, and makes its id."""
        own_id = derived_span_id(self.id, identity)
        self.spans.append(Span(name, own_id, parent.span_id, start_ns, end_ns, {"klog.kind": kind}))
        return self.spans[-1]

    def add_request(self, parent: Span, request: Operation, own_trace_id: str) -> Span:
        """With a few of its attributes, and a link to its own trace.

        It is cut to fit `parent`; `klog.request_ms` keeps its whole length.
        """
        subject, times = request.subject, (request.start_ns, request.end_ns)
        brief = _brief(subject) if subject.is_large else _known_brief(subject).copy()
        if request.audit_id is not None:
            brief["audit-id"] = request.audit_id
        if request.answer and request.answer.user:
            brief["user.name"] = request.answer.user
        if request.number is not None:
            brief["klog.trace.number"] = request.number
        span = self.add(parent, subject.name, "request", own_trace_id, *times)
        brief |= self.rendering.place(request.place)
        brief |= span.attributes
        brief["klog.request_ms"] = request.duration_ns // MS
        span.attributes = brief
        span.links = (link_to(own_trace_id),) if request.gets_trace else ()
        show_failure(span, request)
        cut_to_fit(span, parent)
        return span


def _brief(subject: Subject) -> Attributes:
    brief = of_request(subject.request) if subject.request else {}
    for key in ("url.query", "client.address", "network.protocol.version"):
        brief.pop(key, None)
    return brief | {key: subject.fields[key] for key in OUTLINE_FIELDS if key in subject.fields}


_known_brief = lru_cache(maxsize=512)(_brief)
