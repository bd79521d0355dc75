"""The likely fix for each way in which a receiver fails, over either protocol."""

from urllib.parse import urlsplit

from klog2otel.delivery.receiver import GRPC, Receiver

CREDENTIALS = "check the credentials given with --header or OTEL_EXPORTER_OTLP_HEADERS"
CERTIFICATE = "for a private authority give --certificate; for a receiver without TLS use http://"
BUSY = "try again later, allow more time with --retry-for, or import with --max-rate"
SLOW = "check the receiver's load, or raise --timeout"
ITS_LOG = "see the receiver's own log"
TOO_LARGE = "raise the receiver's limit on the size of a request"
PORTS = "OTLP's ports are 4318 for http/protobuf and 4317 for grpc; 16686 is Jaeger's UI"
PATH = f"check the path (usually /v1/traces) and the port: {PORTS}"
REDIRECT = f"give the final URL, and {CREDENTIALS}"


def for_unreachable(receiver: Receiver) -> str:
    port = urlsplit(receiver.url).port
    if port == (4318 if receiver.protocol == GRPC else 4317):
        return f"port {port} is for the other --protocol"
    return f"start the receiver (docker compose up -d), or check --endpoint: {PORTS}"
