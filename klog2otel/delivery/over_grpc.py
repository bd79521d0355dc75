"""OTLP over gRPC: one call, and what its status means."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from klog2otel.delivery import answers
from klog2otel.delivery.answers import Accepted, Answer, Post, Refused
from klog2otel.delivery.receiver import USER_AGENT, Receiver
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Batch

# By default a channel waits up to two minutes before it looks for a restarted receiver.
_OPTIONS = (("grpc.max_reconnect_backoff_ms", 2000), ("grpc.primary_user_agent", USER_AGENT))
_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRY_CODES = (
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
)
_ADVICE = {
    "UNAUTHENTICATED": answers.CREDENTIALS,
    "PERMISSION_DENIED": answers.CREDENTIALS,
    "DEADLINE_EXCEEDED": answers.SLOW,
    "RESOURCE_EXHAUSTED": answers.BUSY,
    "UNIMPLEMENTED": answers.PORTS,
}


@contextmanager
def poster(receiver: Receiver) -> Iterator[Post[bytes]]:
    # gRPC takes only bytes under a name that ends in `-bin`.
    metadata = tuple(
        (name, value.encode() if name.endswith("-bin") else value)
        for name, value in receiver.headers.items()
    )

    def post(batch: Batch[bytes]) -> Answer:
        try:
            reply = export(as_protobuf.request(batch.by_resource), receiver.timeout, metadata)
        except grpc.RpcError as error:
            return _refusal(error, receiver)
        partial = reply.partial_success
        return Accepted(partial.rejected_spans, receiver.safe_to_show(partial.error_message))

    with _channel_to(receiver) as channel:
        export: Any = channel.unary_unary(_METHOD, None, ExportTraceServiceResponse.FromString)
        yield post


def _channel_to(receiver: Receiver) -> grpc.Channel:
    address = urlsplit(receiver.url).netloc
    compression = grpc.Compression.Gzip if receiver.gzip else grpc.Compression.NoCompression
    if not receiver.url.startswith("https:"):
        return grpc.insecure_channel(address, _OPTIONS, compression)
    files = (receiver.certificate, receiver.client_key, receiver.client_certificate)
    tls = grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))
    return grpc.secure_channel(address, tls, _OPTIONS, compression)


def _refusal(error: grpc.RpcError, receiver: Receiver) -> Refused:
    code, details, retry_after = error.code().name, error.details() or "", _retry_delay(error)
    cause = f"gRPC {code}" + (f": {receiver.safe_to_show(details)}" if details else "")
    # These two causes have no status of their own, so only the text tells them apart.
    if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
        return Refused(cause, answers.TOO_LARGE, too_large=True)
    if code == "UNAVAILABLE" and any(word in details for word in ("SSL", "Ssl", "Tls", "TLS")):
        return Refused(cause, answers.CERTIFICATE)
    if retry_after is not None and code in (*_RETRY_CODES, "RESOURCE_EXHAUSTED"):
        return Refused(cause, answers.BUSY, retry=True, retry_after=retry_after)
    answered = code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
    fix = _ADVICE.get(code, answers.ITS_LOG if answered else answers.for_unreachable(receiver))
    return Refused(cause, fix, retry=code in _RETRY_CODES, answered=answered)


def _retry_delay(error: grpc.RpcError) -> float | None:
    """The seconds that the status's RetryInfo asks for, if it has one."""
    metadata: Any = error.trailing_metadata() or ()
    with suppress(DecodeError):
        for detail in Status.FromString(dict(metadata).get("grpc-status-details-bin", b"")).details:
            if detail.Unpack(info := RetryInfo()):
                return max(float(info.retry_delay.ToNanoseconds() / 1e9), 0)
    return None
