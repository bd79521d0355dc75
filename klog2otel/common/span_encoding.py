"""What the encoders of OTLP/JSON and of protobuf both offer."""

from collections.abc import Callable, Mapping
from typing import Protocol

from klog2otel.model import SpanKind, Trace, Value


class BytesEncoding(Protocol):
    """Encodes traces, or the parts of a span. Encoded attributes can be joined with `+`."""

    def request(self, by_resource: Mapping[bytes, list[bytes]]) -> bytes: ...
    def resource(self, attributes: Mapping[str, str]) -> bytes: ...
    def spans(self, trace: Trace) -> list[bytes]: ...
    def span_attributes(self, attributes: Mapping[str, Value]) -> bytes: ...
    def attribute_encoder(self, key: str) -> Callable[[Value], bytes]: ...
    def span(
        self,
        trace_id: str,
        span_id: str,
        parent_id: str | None,
        name: str,
        kind: SpanKind,
        start_ns: int,
        end_ns: int,
        attributes: bytes,
    ) -> bytes: ...
