"""The obvious script: regular expressions, the SDK's Tracer and the stock OTLP encoder.

    python baseline.py LOG json|proto > OUT

It gives the spans of `convert --only blocks` with their printed fields and HTTP attributes, and a
test holds it to that. It knows one dialect, checks nothing, reads no line outside a block and
splits time crudely, all of which favours it.
"""

import base64
import gzip
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

MS = 1_000_000
DAY = 86_400_000 * MS
MARK = re.compile(r"Trace\[(\d+)\]: (.*)")
HEADER = re.compile(r'"([^"]*)" (?:(.*) )?\((\S+ \S+)\) \(total time: (\d+)ms\):')
ITEM = re.compile(r' *(---|\[)"([^"]*)" (?:(.*) )?(\d+)ms \((\d\d):(\d\d):(\d\d)\.(\d+)\)(\]*)')
END = re.compile(r"\[(\d+)\.?(\d*)(m?s)\] \S+ END")
NEXT_FIELD = re.compile(r",(?=[\w-]+:)")
METHODS = {"LIST": "GET", "APPLY": "PATCH"}
CAUSES = {"Txn call completed": "storage", "About to write a response": "storage_inferred"}


@dataclass
class Item:
    kind: str
    name: str
    fields: str
    printed_ms: int
    start: int
    end: int = 0
    children: list["Item"] = field(default_factory=list)


class Writer(SpanProcessor):
    """Batches without a thread or a queue, so that no span is dropped."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.spans: list[ReadableSpan] = []

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(span)
        if len(self.spans) >= 512:
            self.shutdown()

    def shutdown(self) -> None:
        if self.spans:
            sys.stdout.buffer.write(encoded(self.spans, self.as_json))
        self.spans = []


def encoded(spans: Sequence[ReadableSpan], as_json: bool) -> bytes:
    request = encode_spans(spans)
    if not as_json:
        return request.SerializeToString()
    document = MessageToDict(request, use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64decode(span[key]).hex()
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def blocks(path: str) -> Iterator[tuple[Item, int, int]]:
    stacks: dict[str, tuple[list[Item], int]] = {}
    with gzip.open(path, "rt") if path.endswith(".gz") else open(path) as file:
        for line_number, line in enumerate(file, 1):
            if "Trace[" not in line:
                continue
            mark = MARK.search(json.loads(line)["log"] if line[0] == "{" else line)
            if not mark:
                continue
            number, text = mark.groups()
            if header := HEADER.match(text):
                began = datetime.strptime(header[3], "%d-%b-%Y %H:%M:%S.%f").replace(tzinfo=UTC)
                start = round(began.timestamp() * 1000) * MS
                stacks[number] = (
                    [Item("trace", header[1], header[2] or "", int(header[4]), start)],
                    line_number,
                )
            elif row := ITEM.match(text):
                add_item(stacks[number][0], row)
            elif end := END.match(text):
                (root, *_), first_line = stacks.pop(number)
                root.end = root.start + int(end[1] + end[2].ljust(6 if end[3] == "ms" else 9, "0"))
                yield root, int(number), first_line


def add_item(stack: list[Item], row: re.Match[str]) -> None:
    opener, name, fields, printed, hours, minutes, seconds, milli, closers = row.groups("")
    of_day = (((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + int(milli)) * MS
    clock = stack[0].start + (of_day - stack[0].start) % DAY
    if opener == "[":
        stack[-1].children.append(
            Item("nested", name, fields, int(printed), clock, clock + int(printed) * MS)
        )
        stack.append(stack[-1].children[-1])
    else:
        stack[-1].children.append(
            Item("step", name, fields, int(printed), clock - int(printed) * MS, clock)
        )
    for _ in closers:
        if (nested := stack.pop()).children:
            nested.end = nested.children[-1].end


def time_split(item: Item, totals: dict[str, int]) -> dict[str, int]:
    if cause := CAUSES.get(item.name):
        key = f"klog.time.{cause}_ms"
        totals[key] = totals.get(key, 0) + (item.end - item.start) // MS
    for child in item.children:
        time_split(child, totals)
    return totals


def emit(
    tracer: trace.Tracer, item: Item, extra: dict[str, Any], parent: trace.Span | None
) -> None:
    fields = dict(pair.split(":", 1) for pair in NEXT_FIELD.split(item.fields) if pair)
    attributes = {
        **fields,
        "klog.kind": item.kind,
        "klog.name": item.name,
        "klog.printed_ms": item.printed_ms,
        **extra,
    }
    name, kind = (
        item.name,
        trace.SpanKind.CLIENT if item.kind == "nested" else trace.SpanKind.INTERNAL,
    )
    if "verb" in fields:
        name, kind = f"{name} {fields['resource']}", trace.SpanKind.SERVER
        attributes["http.request.method"] = METHODS.get(fields["verb"], fields["verb"])
        attributes["klog.client"] = fields["user-agent"].partition("/")[0]
        attributes["url.path"] = fields["url"]
        attributes["user_agent.original"] = fields["user-agent"]
        attributes["client.address"] = fields["client"]
        attributes["network.protocol.version"] = fields["protocol"][5:].removesuffix(".0")
    elif name == "About to write a response":
        name = f"storage read ({name})"
    context = trace.set_span_in_context(parent) if parent else None
    span = tracer.start_span(name, context, kind, attributes, start_time=item.start)
    for child in item.children:
        emit(tracer, child, {}, span)
    span.end(item.end)


def main(path: str, format_name: str) -> None:
    provider = TracerProvider(resource=Resource({"service.name": "kube-apiserver"}))
    provider.add_span_processor(Writer(format_name == "json"))
    tracer, file = provider.get_tracer("klog2otel"), os.path.basename(path)
    for root, number, line in blocks(path):
        split = time_split(root, {})
        split["klog.time.unaccounted_ms"] = root.printed_ms - sum(split.values())
        emit(
            tracer,
            root,
            {"klog.trace.number": number, "log.file.name": file, "klog.line": line, **split},
            None,
        )
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
