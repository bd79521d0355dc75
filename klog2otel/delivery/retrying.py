"""Delivers batches: tries again for as long as that can help, and halves what is too large."""

import random
import threading
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count
from typing import Generic

from klog2otel.common.limits import MAX_BATCH_BYTES
from klog2otel.delivery.answers import Accepted, Post, Refused, SendTally
from klog2otel.delivery.receiver import GRPC, Receiver
from klog2otel.errors import DeliveryError
from klog2otel.otlp.batches import Batch, S

FIRST_CONTACT_SECONDS = 5  # an endpoint that has never answered is most likely mistyped
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10
_LONGEST_RETRY_AFTER_SECONDS = 600


def protobuf_poster(receiver: Receiver) -> AbstractContextManager[Post[bytes]]:
    """For batches from `otlp.as_protobuf`. Only the library of the chosen protocol is imported."""
    if receiver.protocol == GRPC:
        from klog2otel.delivery.over_grpc import poster
    else:
        from klog2otel.delivery.over_http import poster
    return poster(receiver)


@dataclass
class Sender(Generic[S]):
    post: Post[S]
    name: str  # of the destination, for messages
    retry_for: float | None = None  # the user's limit on the seconds to keep trying one batch
    patience: float = 0  # the limit if the user gave none
    stop: threading.Event = field(default_factory=threading.Event)
    has_answered: bool = False
    largest_bytes: int = MAX_BATCH_BYTES

    def put(self, batch: Batch[S], tally: SendTally) -> None:
        """Raises DeliveryError when trying again cannot help, or has taken too long."""
        waiting = [batch]
        while waiting:
            part, *rest = waiting.pop().parts(self.largest_bytes)
            waiting += reversed(rest)
            if accepted := self._post_until_answered(part):
                tally.add(part.span_count, accepted)
            else:
                self.largest_bytes = part.size * 3 // 4  # later batches are halved beforehand
                waiting.append(part)

    def _post_until_answered(self, batch: Batch[S]) -> Accepted | None:
        """None if the batch is too large, and can be halved."""
        began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
        for tries in count(1):
            answer = self.post(batch)
            self.has_answered |= isinstance(answer, Accepted) or answer.answered
            if isinstance(answer, Accepted):
                return answer
            if answer.too_large and batch.span_count > 1:
                break
            spent = time.monotonic() - began
            wait = self._seconds_to_wait(answer, pause, spent)
            if wait is None or self.stop.wait(wait):
                repeated = f" ({tries} tries in {spent:.0f} s)" if tries > 1 else ""
                raise DeliveryError(f"{self.name}: {answer.cause}{repeated}; {answer.advice}")
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        return None

    def _seconds_to_wait(self, refusal: Refused, pause: float, spent: float) -> float | None:
        """None means: give up."""
        usual_limit = self.patience if self.has_answered else FIRST_CONTACT_SECONDS
        left = (usual_limit if self.retry_for is None else self.retry_for) - spent
        if not refusal.retry or left <= 0:
            return None
        if refusal.retry_after is None:
            return min(pause * random.uniform(0.5, 1.5), left)
        # A wait that the receiver asks for may pass the usual limit, but not the user's.
        longest = max(left, _LONGEST_RETRY_AFTER_SECONDS) if self.retry_for is None else left
        if refusal.retry_after > longest:
            return None
        return refusal.retry_after + random.uniform(0.05, 0.25)
