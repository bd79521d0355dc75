"""What a receiver answered, the likely fix for each refusal, and the sum of its answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from klog2otel.common.text import counted
from klog2otel.delivery.receiver import GRPC, Receiver
from klog2otel.errors import DeliveryError
from klog2otel.otlp.batches import Batch, S

# The likely fixes, over either protocol.
CREDENTIALS = "check the credentials given with --header or OTEL_EXPORTER_OTLP_HEADERS"
CERTIFICATE = "for a private authority give --certificate; for a receiver without TLS use http://"
BUSY = "try again later, allow more time with --retry-for, or import with --max-rate"
SLOW = "check the receiver's load, or raise --timeout"
ITS_LOG = "see the receiver's own log"
TOO_LARGE = "raise the receiver's limit on the size of a request"
PORTS = "OTLP's ports are 4318 for http/protobuf and 4317 for grpc; 16686 is Jaeger's UI"
PATH = f"check the path (usually /v1/traces) and the port: {PORTS}"
REDIRECT = f"give the final URL, and {CREDENTIALS}"


class Accepted(NamedTuple):
    """OTLP calls this a partial success if any span was rejected, and forbids a retry."""

    rejected_spans: int = 0
    message: str = ""


class Refused(NamedTuple):
    cause: str
    advice: str
    retry: bool = False
    retry_after: float | None = None  # the seconds that the receiver asked for
    answered: bool = True  # false if the receiver could not be reached or said nothing
    too_large: bool = False


Answer = Accepted | Refused
Post = Callable[[Batch[S]], Answer]  # makes one attempt, and never retries by itself


@dataclass
class SendTally:
    """Counts spans. `reason` is the latest that the receiver gave for rejecting some."""

    accepted: int = 0
    rejected: int = 0
    reason: str = ""

    def add(self, sent: int, answer: Accepted) -> None:
        rejected = min(max(answer.rejected_spans, 0), sent)
        self.accepted += sent - rejected
        self.rejected += rejected
        if rejected and answer.message:
            self.reason = answer.message

    def rejection(self, receiver_name: str) -> DeliveryError:
        cause = f"{receiver_name}: it rejected some spans ({self.reason or 'it gave no reason'})"
        fix = "see the receiver's limits, and --shift-to-now if it refuses old spans"
        return self.failure(f"{cause}; {fix}", self.rejected)

    def failure(self, cause: str, missing: int) -> DeliveryError:
        message = f"{cause}. {counted(missing, 'span')} did not arrive"
        return DeliveryError(message, self.accepted, missing)


def for_unreachable(receiver: Receiver) -> str:
    port = urlsplit(receiver.url).port
    if port == (4318 if receiver.protocol == GRPC else 4317):
        return f"port {port} is for the other --protocol"
    return f"start the receiver (docker compose up -d), or check --endpoint: {PORTS}"
