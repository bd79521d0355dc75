"""OTLP over gRPC: one call, and what its status means."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from klog2otel.delivery import advice
from klog2otel.delivery.receiver import USER_AGENT, Receiver
from klog2otel.delivery.retrying import Accepted, Refused, Verdict

# By default a channel waits up to two minutes before it looks for a restarted receiver.
CHANNEL_OPTIONS = (("grpc.max_reconnect_backoff_ms", 2000), ("grpc.primary_user_agent", USER_AGENT))

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRY_CODES = (
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
)
_FIXES = {
    "UNAUTHENTICATED": advice.CREDENTIALS,
    "PERMISSION_DENIED": advice.CREDENTIALS,
    "DEADLINE_EXCEEDED": advice.SLOW,
    "RESOURCE_EXHAUSTED": advice.BUSY,
    "UNIMPLEMENTED": advice.PORTS,
}


class GrpcPoster:
    """Posts requests that are already encoded."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        address, credentials = urlsplit(receiver.url).netloc, credentials_for(receiver)
        compression = compression_for(receiver)
        if credentials:
            self._channel = grpc.secure_channel(address, credentials, CHANNEL_OPTIONS, compression)
        else:
            self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse] = (
            self._channel.unary_unary(_METHOD, None, ExportTraceServiceResponse.FromString)
        )

    def post(self, payload: bytes) -> Verdict:
        receiver = self._receiver
        try:
            reply = self._export(payload, receiver.timeout, tuple(receiver.headers.items()))
        except grpc.RpcError as error:
            return refusal(error.code().name, error.details() or "", _retry_delay(error), receiver)
        partial = reply.partial_success
        return Accepted(partial.rejected_spans, receiver.without_secrets(partial.error_message))

    def close(self) -> None:
        self._channel.close()


def credentials_for(receiver: Receiver) -> grpc.ChannelCredentials | None:
    if not receiver.url.startswith("https:"):
        return None
    files = (receiver.certificate, receiver.client_key, receiver.client_certificate)
    return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


def compression_for(receiver: Receiver) -> grpc.Compression:
    return grpc.Compression.Gzip if receiver.gzip else grpc.Compression.NoCompression


def refusal(code: str, details: str, after: float | None, receiver: Receiver) -> Refused:
    cause = f"gRPC {code}" + (f": {receiver.without_secrets(details)}" if details else "")
    if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
        return Refused(cause, advice.TOO_LARGE, too_large=True)
    if code == "UNAVAILABLE" and any(word in details for word in ("SSL", "Ssl", "Tls", "TLS")):
        return Refused(cause, advice.CERTIFICATE)
    retry = code in _RETRY_CODES or (code == "RESOURCE_EXHAUSTED" and after is not None)
    silent = code in ("UNAVAILABLE", "DEADLINE_EXCEEDED") and after is None
    fix = _FIXES.get(code, advice.for_unreachable(receiver) if silent else advice.ITS_LOG)
    return Refused(cause, fix, retry, after, answered=not silent)


def _retry_delay(error: grpc.RpcError) -> float | None:
    metadata: Any = error.trailing_metadata() or ()
    for key, value in metadata:
        details = Status.FromString(value).details if key == "grpc-status-details-bin" else ()
        for detail in details:
            if detail.Unpack(info := RetryInfo()):
                return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None
