"""Things that happened at an instant, each told by one log line."""

from enum import Enum, auto

from msgspec import Struct

from klog2otel.records.operations import Failure
from klog2otel.records.provenance import Quote, Writer


class FactKind(Enum):
    """Each comment says what the fact's `subject` is."""

    TIMEOUT_OF_AUDIT_ID = auto()  # the audit id
    TIMEOUT_OF_PATH = auto()  # the path; the fact has its `method` too
    TIMEOUT_OF_UNNAMED = auto()  # nothing; `reason` is the error
    WEBHOOK_FAILED_OPEN = auto()  # the webhook's name
    WEBHOOK_FAILED_CLOSED = auto()  # the webhook's name
    SLOW_SYNC = auto()  # nothing
    SLOW_APPLY = auto()  # nothing
    HEADERLESS_STEP = auto()  # the step's name; `reason` is its error


class Fact(Struct, frozen=True):
    kind: FactKind
    writer: Writer
    quote: Quote
    subject: str = ""
    reason: str = ""
    took_ns: int = 0  # the length that the line reports, ending at its time
    method: str = ""
    failure: Failure | None = None  # what the line means for the request or call that it names
    timeout_ns: int | None = None  # how long a webhook was given

    @property
    def time_ns(self) -> int:
        """0 if neither the line nor any line before it has a time."""
        return self.quote.time_ns
