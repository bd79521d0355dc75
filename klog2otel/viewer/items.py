"""A record that has a trace, as items of the timeline with the details that each one opens."""

from collections.abc import Iterable, Iterator

from klog2otel.common.text import shortened
from klog2otel.delivery.user_interfaces import Grafana, Jaeger
from klog2otel.model import Trace
from klog2otel.records.incidents import Incident, Stall
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Quote, Writer
from klog2otel.records.starts import Boot, Start
from klog2otel.render.attributes import is_inferred
from klog2otel.viewer.citing import Citing
from klog2otel.viewer.data import Item, Kind, LogLine, PageDetails, PageSpan, Shown, milliseconds

_KINDS: dict[type, Kind] = {Stall: "stall", Start: "startup", Boot: "boot", Incident: "incident"}
_MAX_PATH = 300
_SOURCES = {
    "audit": "This request is known from its audit event, at {}. The page copies no event,"
    " since one may hold an object's body.",
    "httplog": 'This request is known from its "HTTP" line, at {}. The page has only its fields.',
    "etcd": "This operation is known from {}. The page has its fields, but not its text.",
    "sql": "This statement is known from {}. The page does not copy that line,"
    " since it holds the statement's arguments.",
}


def items_of(record: Traced, citing: Citing, ui: Jaeger | Grafana | None) -> Iterator[Shown]:
    """The record's own item, and then those of its parts that lie in other servers' lanes."""
    trace, parts = citing.presenter.rendered(record), []
    if isinstance(record, Operation):
        item = _operation_item(record, trace.root.name, citing)
        details = _operation_details(record, trace, citing)
        for inner in record.store_operations:
            parts.append(_operation_item(inner, citing.presenter.text(inner.subject.name), citing))
    else:
        item, details = _of_event(record, trace, citing)
    if isinstance(record, Boot):  # an API server's start has a trace of its own, and so an item
        parts = [
            _start_item(each, "start", citing) for each in record.starts if not each.is_api_server
        ]
    item.id, details.error = trace.trace_id, trace.root.error
    details.link = ui.trace_url(item.id, trace.root.start_ns, trace.root.end_ns) if ui else None
    yield item, details
    for number, part in enumerate(parts):
        part.id, part.part_of = f"{item.id}-{number}", item.id
        yield part, None


def _operation_item(operation: Operation, name: str, citing: Citing) -> Item:
    presenter, request, client = citing.presenter, operation.subject.request, operation.client
    is_request = not operation.is_store_operation
    path = shortened(presenter.path(request.path), _MAX_PATH) if request else ""
    return Item(
        id="",
        kind="request" if is_request else "datastore",
        name=f"{name} {shortened(path, 40)}".strip() if request and not request.resource else name,
        server=citing.number(operation.writer),
        start=citing.time(operation.start_ns - operation.skew_ns),
        length=milliseconds(operation.duration_ns),
        failed=operation.failure is not None,
        client=client and presenter.client(client),
        path=path or None,
        status=operation.answer.status if operation.answer else None,
        split=operation.split.by_cause() if is_request and operation.split else None,
    )


def _operation_details(operation: Operation, trace: Trace, citing: Citing) -> PageDetails:
    """Its trace has a span for itself and one for each step. The rest are the datastore's work."""
    presenter, writer, place = citing.presenter, operation.writer, operation.place
    rows, steps = _waterfall(trace, "datastore"), (operation, *operation.steps)
    if not operation.is_store_operation:
        holders = (
            {0, *(step.parent for step in operation.steps)} if operation.evidence == "block" else ()
        )
        for index, step in enumerate(steps):
            rows[index].colour = cause = step.subject.role.cause
            rows[index].has_gaps = index in holders and cause is None
        rows[0].colour = _main_cause(operation)
    log = str(citing.label(writer, place.file))
    lines = [LogLine(log, number, text) for number, text in trace.lines]
    lines += _quoted(((writer, quote) for step in steps for quote in step.quotes), citing)
    answer, client = operation.answer, operation.client
    facts = {
        "status": answer and answer.status,
        "user": answer and answer.user and presenter.user(answer.user),
        "client": client and presenter.client(client),
    }
    source = _SOURCES.get(operation.evidence)
    return PageDetails(
        spans=rows,
        lines=lines,
        facts=[(label, str(value)) for label, value in facts.items() if value],
        citation=citing.citation(writer, place, operation.number),
        source=source and source.format(citing.citation(writer, place)),
        incomplete=operation.damage is not None,
    )


def _of_event(
    record: Stall | Start | Boot | Incident, trace: Trace, citing: Citing
) -> tuple[Item, PageDetails]:
    presenter, root, writer = citing.presenter, trace.root, record.writer
    kind, facts = _KINDS[type(record)], []
    rows = _waterfall(trace, "startup" if kind == "boot" else kind)
    times = milliseconds(root.start_ns), milliseconds(root.duration_ns)
    item = Item("", kind, root.name, None, *times, failed=root.error is not None)
    if isinstance(record, Stall):
        item.server, place = citing.number(writer), record.requests[0].place
        lines = _quoted(((fact.writer, fact.quote) for fact in record.evidence), citing)
    elif isinstance(record, Start):
        item, place = _start_item(record, root.name, citing), record.first.place
        lines = _quoted(((writer, quote) for quote in (record.death, *record.warnings)), citing)
        facts = [("outcome", str(record.outcome))]
    elif isinstance(record, Boot):
        writer, place = record.starts[0].writer, record.starts[0].first.place
        lines = _quoted(((s.writer, q) for s in record.starts for q in (s.first, s.death)), citing)
        for row, start in zip((r for r in rows if r.parent == 0), record.starts, strict=True):
            row.who = presenter.server(start.writer)
    else:
        item.name, place = record.title, record.evidence[0].quote.place
        quoted = (cited for cited in record.evidence if cited.kind and cited.quote.text)
        lines = [citing.line(cited.writer, cited.quote, cited.count) for cited in quoted]
        for row, span in zip(rows, trace.spans, strict=True):
            if span.resource:
                row.who = span.resource.get("k8s.pod.name") or span.resource["service.name"]
    item.cluster = presenter.cluster(record.writer.control_plane)
    if isinstance(record, Stall | Incident):
        item.holds = [presenter.trace_id(request) for request in record.requests]
    linked = {row.links[0]: row for row in rows if row.links}
    for request in () if isinstance(record, Boot) else record.requests:
        if own := linked.get(presenter.trace_id(request)):
            own.colour = _main_cause(request)
            own.who = request.client and presenter.client(request.client)
    return item, PageDetails(rows, lines, facts, citing.citation(writer, place))


def _start_item(start: Start, name: str, citing: Citing) -> Item:
    note = "It was not up when its log ended." if start.is_stuck else None
    if start.error:
        note = shortened(citing.presenter.text(start.error), _MAX_PATH)
    server, length = citing.number(start.writer), milliseconds(start.duration_ns)
    time = citing.time(start.start_ns)
    return Item("", "startup", name, server, time, length, failed=bool(start.error), note=note)


def _quoted(quotes: Iterable[tuple[Writer, Quote | None]], citing: Citing) -> list[LogLine]:
    return [
        citing.line(writer, quote)
        for writer, quote in dict.fromkeys(quotes)
        if quote and quote.text
    ]


def _waterfall(trace: Trace, colour: str) -> list[PageSpan]:
    places = {span.span_id: place for place, span in enumerate(trace.spans)}
    origin_ns = trace.root.start_ns
    rows = [
        PageSpan(
            name=span.name,
            parent=places.get(span.parent_id or "", -1),
            start=milliseconds(span.start_ns - origin_ns),
            end=milliseconds(span.end_ns - origin_ns),
            attributes={key: _as_text(value) for key, value in span.attributes.items()},
            colour=colour,
            inferred=is_inferred(span),
            error=span.error,
            links=[link.trace_id for link in span.links] if span.links else None,
        )
        for span in trace.spans
    ]
    rows[0].attributes.update(trace.resource)
    return rows


def _as_text(value: object) -> str:
    """JavaScript would round a number of 63 bits."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _main_cause(request: Operation) -> str | None:
    """The colour of its bar."""
    split = request.split.by_cause() if request.split else {}
    return max(split, key=split.__getitem__, default=None)
