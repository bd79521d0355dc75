"""OTLP in any encoding as plain data, read by the official protobuf classes."""

import base64
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def of_json(document):
    """Fails on any key that OTLP does not have."""
    for span in (
        s
        for g in document["resourceSpans"]
        for scope in g["scopeSpans"]
        for s in scope.get("spans", ())
    ):
        for holder in (span, *span.get("links", ())):
            for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[key] = base64.b64encode(bytes.fromhex(holder[key])).decode()
    return _spans(ParseDict(document, ExportTraceServiceRequest()))


def of_json_lines(content):
    return [span for line in content.split(b"\n") if line for span in of_json(json.loads(line))]


def of_folder(folder):
    return [span for path in folder.glob("*.jsonl") for span in of_json_lines(path.read_bytes())]


def of_protobuf(content):
    return _spans(ExportTraceServiceRequest.FromString(content))


def ids(spans):
    return sorted(span["id"] for span in spans)


def by_id(spans):
    return {span["id"]: span for span in spans}


def _attributes(holder):
    return {
        a.key: getattr(a.value, a.value.WhichOneof("value") or "string_value")
        for a in holder.attributes
    }


def _spans(request):
    return [
        {
            "id": (span.trace_id.hex(), span.span_id.hex()),
            "parent": span.parent_span_id.hex(),
            "name": span.name,
            "kind": span.kind,
            "flags": [holder.flags for holder in (span, *span.links)],
            "times": (span.start_time_unix_nano, span.end_time_unix_nano),
            "attributes": _attributes(span),
            "status": (span.status.code, span.status.message),
            "events": sorted(
                ((e.time_unix_nano, e.name, _attributes(e)) for e in span.events),
                key=lambda e: (e[0], repr(sorted(e[2].items()))),
            ),
            "links": [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
            "resource": _attributes(group.resource),
            "scope": scope.scope.name,
        }
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
