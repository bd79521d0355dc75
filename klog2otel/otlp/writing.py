"""`write_otlp`: traces to a file."""

import os
from collections.abc import Iterable
from typing import IO, Literal

from klog2otel.common.files import written_whole
from klog2otel.model import Trace
from klog2otel.otlp.batches import encoding_named, packed, trace_encoder


def write_otlp(
    traces: Iterable[Trace],
    destination: str | os.PathLike[str] | IO[bytes],
    format: Literal["json", "proto"] = "json",
) -> int:
    """Write OTLP JSON Lines or protobuf, and return the number of spans.

    A file named by its path appears whole or not at all.
    """
    encoding = encoding_named(format)
    if isinstance(destination, str | os.PathLike):
        with written_whole(destination) as file:
            return write_otlp(traces, file, format)
    count = 0
    for batch in packed(map(trace_encoder(encoding), traces)):
        destination.write(encoding.request(batch.groups.items()))
        count += batch.span_count
    return count
