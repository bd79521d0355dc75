"""An operation's trace: one span for it, one for each step, and its datastore's work beneath."""

from functools import lru_cache

from klog2otel.common.times import MS
from klog2otel.model import Attributes, Span, Trace
from klog2otel.records.operations import Operation, Role, Step, Subject
from klog2otel.render import attributes as attrs
from klog2otel.render.attributes import Rendering, known
from klog2otel.render.ids import derived_span_id, link_to, span_id, store_identity

_ROOT_KINDS = {"audit": "api_request", "httplog": "api_request", "etcd": "etcd", "sql": "sql"}
_TIME_KEYS = {
    "storage": "klog.time.storage_ms",
    "webhook": "klog.time.webhook_ms",
    "serialization": "klog.time.serialization_ms",
    "storage_inferred": "klog.time.storage_inferred_ms",
    "queue": "klog.time.queue_ms",
    "unaccounted": "klog.time.unaccounted_ms",
}
_LEAST_NS = 1000
_FIT = 2 * MS  # a block's clocks are cut to the millisecond


def operation_trace(operation: Operation, rendering: Rendering) -> Trace:
    ids, writer = rendering.ids, operation.writer
    trace_id = ids.of(operation)
    span_ids = [span_id(trace_id, index) for index in range(1 + len(operation.steps))]
    spans = _spans(operation, span_ids, None, rendering)
    if operation.calls:
        spans[0].links = tuple(link_to(ids.of(call)) for call in operation.calls)
    for inner in operation.store_operations:
        spans += _beneath(inner, spans[_holder(inner, operation)], trace_id, rendering)
    resource_of = rendering.among_others if operation.is_store_operation else rendering.resource
    return Trace(trace_id, spans, resource_of(writer), operation.lines)


def show_failure(span: Span, step: Step) -> None:
    if failure := step.failure:
        status = step.answer.status if isinstance(step, Operation) and step.answer else None
        attrs.mark_failed(span, attrs.error_message(failure), attrs.error_type(failure, status))


def cut_to_fit(span: Span, parent: Span) -> None:
    """It keeps a microsecond, since Jaeger warns of a "negative duration" on a span with none."""
    if parent.start_ns <= span.start_ns <= span.end_ns - _LEAST_NS <= parent.end_ns - _LEAST_NS:
        return
    least_ns = min(_LEAST_NS, parent.duration_ns)
    span.start_ns = min(max(span.start_ns, parent.start_ns), parent.end_ns - least_ns)
    span.end_ns = max(min(span.end_ns, parent.end_ns), span.start_ns + least_ns)


def _spans(
    operation: Operation, span_ids: list[str], parent_id: str | None, rendering: Rendering
) -> list[Span]:
    """Its own, and one for each step."""
    spans = [_span(operation, span_ids[0], parent_id, rendering)]
    for index, step in enumerate(operation.steps, 1):
        spans.append(_span(step, span_ids[index], span_ids[step.parent], rendering))
    root, evidence = spans[0].attributes, operation.evidence
    if evidence != "block":
        root["klog.kind"] = _ROOT_KINDS[evidence]
        for span in spans[1:]:
            span.attributes["klog.kind"] = "etcd_step"
    if evidence != "block" and operation.is_request:
        root["klog.evidence"] = evidence
    elif evidence == "sql":
        root["db.query.text"] = root.pop("statement")
    elif operation.number is not None:
        root["klog.trace.number"] = operation.number
    if operation.damage:
        root["klog.incomplete"] = True
    root |= rendering.place(operation.place)
    _add_diagnosis(root, operation)
    return spans


def _span(step: Step, own_id: str, parent_id: str | None, rendering: Rendering) -> Span:
    subject = step.subject
    attributes = _attributes(subject) if subject.is_large else _known_attributes(subject).copy()
    if step.audit_id is not None:
        attributes["audit-id"] = step.audit_id
    if step.call_uid:
        attributes["UID"] = step.call_uid
    if step.printed_ms is not None:
        attributes["klog.printed_ms"] = step.printed_ms
    if step.inferred:
        attributes["klog.inferred"] = True
    span = Span(
        subject.name, own_id, parent_id, step.start_ns, step.end_ns, attributes, subject.direction
    )
    if step.failure:
        show_failure(span, step)
        span.events = tuple(map(rendering.event, step.quotes))
    return span


def _attributes(subject: Subject) -> Attributes:
    # Printed keys that begin with `klog.` are dropped, so that a log cannot fake an attribute.
    attributes: Attributes = {
        key or "klog.text": value for key, value in subject.fields.items() if key[:5] != "klog."
    }
    if subject.request:
        attributes |= attrs.of_request(subject.request)
    attributes |= {"klog.kind": subject.level, "klog.name": subject.printed_name}
    if subject.truncated:
        attributes["klog.truncated"] = True
    return attributes


_known_attributes = lru_cache(maxsize=512)(_attributes)


def _add_diagnosis(root: Attributes, operation: Operation) -> None:
    if answer := operation.answer:
        told = {
            "user.name": answer.user,
            "http.response.status_code": answer.status,
            "klog.priority_level": answer.priority_level,
            "klog.flow_schema": answer.flow_schema,
        }
        root |= known(told)
    if operation.queue_ms is not None:
        root["klog.queue_ms"] = operation.queue_ms
    if split := operation.split:
        for cause, key in _TIME_KEYS.items():
            if length_ms := getattr(split, cause):
                root[key] = length_ms
        if split.by_webhook:
            shares = (f"{name.replace(',', ' ')}={length}" for name, length in split.by_webhook)
            root["klog.time.by_webhook"] = ",".join(shares)


def _holder(inner: Operation, request: Operation) -> int:
    """The innermost storage span that holds a datastore's operation; else the root, 0."""
    start, end = inner.start_ns - inner.skew_ns, inner.end_ns - inner.skew_ns
    holders = [
        (step.duration_ns, -index)
        for index, step in enumerate(request.steps, 1)
        if (step.subject.access or step.subject.role in (Role.STORAGE_CALL, Role.IMPLIED_READ))
        and step.start_ns - _FIT <= start
        and end <= step.end_ns + _FIT
    ]
    return -min(holders, default=(0, 0))[1]


def _beneath(inner: Operation, parent: Span, trace_id: str, rendering: Rendering) -> list[Span]:
    identity = f"{inner.start_ns}\n{store_identity(inner)}"
    identities = [identity, *(f"{identity}\n{index}" for index in range(len(inner.steps)))]
    span_ids = [derived_span_id(trace_id, each) for each in identities]
    spans = _spans(inner, span_ids, parent.span_id, rendering)
    if inner.skew_ns:
        spans[0].attributes["klog.skew_ms"] = round(inner.skew_ns / MS)
    for span in spans:
        span.start_ns -= inner.skew_ns
        span.end_ns -= inner.skew_ns
        span.resource = rendering.among_others(inner.writer)
        cut_to_fit(span, parent if span is spans[0] else spans[0])
    return spans
