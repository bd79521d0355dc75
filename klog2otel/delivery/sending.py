"""`send`: traces to an OTLP endpoint."""

import math
import threading
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Unpack

from klog2otel.delivery.accounting import deliver
from klog2otel.delivery.receipt import Receipt
from klog2otel.delivery.receiver import GRPC, Connection, Receiver, receiver_at
from klog2otel.delivery.retrying import Poster, RetryingSender, protobuf_poster
from klog2otel.model import Trace
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Encoding

_PATIENCE_SECONDS = 30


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
    encoding, poster = _encoding_and_poster(receiver)
    patience = math.inf if stop else _PATIENCE_SECONDS
    with closing(RetryingSender(poster, receiver, patience, stop)) as sender:
        return deliver(traces, encoding, sender.put, receiver.name, live=stop is not None)


def _encoding_and_poster(receiver: Receiver) -> tuple[Encoding[Any], Poster[Any]]:
    if receiver.protocol == GRPC:
        # The official gRPC exporter tells its caller neither the status nor a partial success.
        return as_protobuf, protobuf_poster(receiver)
    from klog2otel.delivery import sdk_spans
    from klog2otel.delivery.official_exporter import ExporterPoster

    return sdk_spans, ExporterPoster(receiver)
