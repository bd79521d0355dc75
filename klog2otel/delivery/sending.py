"""`send` and `export`: traces to an endpoint or an exporter, with an account of every span."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from klog2otel.common.background import ArrivalQueue
from klog2otel.delivery.answers import Post, SendTally
from klog2otel.delivery.receipt import Receipt, note_trace
from klog2otel.delivery.receiver import GRPC, Connection, receiver_at
from klog2otel.delivery.retrying import Sender, protobuf_poster
from klog2otel.errors import DeliveryError
from klog2otel.model import Trace
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import ByResource, Encoding, S, batches, encoded

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_PATIENCE_SECONDS = 30
_LONGEST_WAIT_SECONDS = 0.2  # of a live trace, for others to share its batch
_QUEUED_TRACES = 1000


def send(
    traces: Iterable[Trace],
    endpoint: str | None = None,
    *,
    stop: threading.Event | None = None,
    **connection: Unpack[Connection],
) -> Receipt:
    """Push traces over OTLP. Raises DeliveryError unless every span was accepted.

    For traces from `read(follow=True, stop=stop)`, pass the same `stop`: each trace then leaves
    at once, and a receiver that went away is waited for until `stop` is set.
    """
    receiver = receiver_at(endpoint, connection)
    encoding: Encoding[Any]
    poster: AbstractContextManager[Post[Any]]
    if receiver.protocol == GRPC:
        # The official gRPC exporter tells its caller neither the status nor a partial success.
        encoding, poster = as_protobuf, protobuf_poster(receiver)
    else:
        from klog2otel.delivery import through_sdk

        encoding, poster = through_sdk, through_sdk.official_poster(receiver)
    with poster as post:
        sender = Sender(post, receiver.name, receiver.retry_for, _PATIENCE_SECONDS)
        if stop:
            sender.stop, sender.patience = stop, math.inf
        return _deliver(traces, encoding, sender, live=stop is not None)


def export(traces: Iterable[Trace], exporter: "SpanExporter", *, live: bool = False) -> Receipt:
    """Give traces to an `opentelemetry-sdk` exporter, which stays open. Raises DeliveryError.

    Set `live` for traces from `read(follow=True)`, so that none waits for a full batch.
    """
    from klog2otel.delivery import through_sdk

    sender = Sender(partial(through_sdk.post_to, exporter), type(exporter).__name__)
    return _deliver(traces, through_sdk, sender, live)


def _deliver(
    traces: Iterable[Trace], encoding: Encoding[S], sender: Sender[S], live: bool
) -> Receipt:
    """Raises DeliveryError unless every span was accepted."""
    receipt, tally = Receipt(), SendTally()
    arriving = _with_pauses(traces) if live else iter(traces)

    def noted_and_encoded(trace: Trace) -> ByResource[S]:
        receipt.spans += len(trace.spans)
        note_trace(receipt, trace)
        return encoded(trace, encoding)

    try:
        for batch in batches(noted_and_encoded(trace) if trace else None for trace in arriving):
            sender.put(batch, tally)
    except DeliveryError as error:
        unread = 0 if live else sum(len(trace.spans) for trace in arriving if trace)
        raise tally.failure(str(error), receipt.spans + unread - tally.accepted) from None
    if tally.rejected:
        raise tally.rejection(sender.name)
    return receipt


def _with_pauses(traces: Iterable[Trace]) -> Iterator[Trace | None]:
    """The traces as they come, and None whenever it is time to send those that wait."""
    with closing(ArrivalQueue(traces, _QUEUED_TRACES)) as arrived:
        while True:
            due = time.monotonic() + _LONGEST_WAIT_SECONDS
            while (left := due - time.monotonic()) > 0:
                try:
                    item = arrived.get(timeout=left)
                except queue.Empty:
                    break
                if not isinstance(item, Trace):
                    yield None
                    if item:
                        raise item
                    return
                yield item
            yield None
