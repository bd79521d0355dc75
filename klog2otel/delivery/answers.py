"""What a receiver answered to one request, and the sum of its answers."""

from dataclasses import dataclass

from klog2otel.common.text import counted
from klog2otel.errors import DeliveryError


@dataclass(frozen=True)
class Accepted:
    """OTLP calls this a partial success if any span was rejected, and forbids a retry."""

    rejected_spans: int = 0
    message: str = ""


@dataclass(frozen=True)
class Refused:
    cause: str
    advice: str
    retry: bool = False
    retry_after: float | None = None  # the seconds that the receiver asked for
    answered: bool = True  # false if the receiver could not be reached or said nothing
    too_large: bool = False


Answer = Accepted | Refused


@dataclass
class Tally:
    """Counts spans. `reason` is the latest that the receiver gave for rejecting some."""

    accepted: int = 0
    rejected: int = 0
    reason: str = ""

    def add(self, answer: Accepted, sent: int) -> None:
        rejected = min(max(answer.rejected_spans, 0), sent)
        self.accepted += sent - rejected
        self.rejected += rejected
        if rejected and answer.message:
            self.reason = answer.message

    def describe_rejections(self, receiver_name: str) -> str:
        return (
            f"{receiver_name}: it rejected some spans ({self.reason or 'it gave no reason'}); see"
            " the receiver's limits, and --shift-to-now if it refuses old spans"
        )


def undelivered(cause: str, accepted: int, missing: int) -> DeliveryError:
    return DeliveryError(f"{cause}. {counted(missing, 'span')} did not arrive", accepted, missing)
