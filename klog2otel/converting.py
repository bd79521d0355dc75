"""`convert` and `write_otlp`: logs or traces in, an OTLP file out."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from copy import copy
from typing import IO, Literal, Unpack

from klog2otel.common.files import written_whole
from klog2otel.errors import OptionError
from klog2otel.model import Trace
from klog2otel.options import Options, settle
from klog2otel.otlp import as_json, as_protobuf
from klog2otel.otlp.batches import batches, encoded
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs, listed, refuse_to_replace_input
from klog2otel.pipeline.shifts import shift_for_export
from klog2otel.report import Report, read_nothing

Format = Literal["json", "proto"]
Destination = str | os.PathLike[str] | IO[bytes]

_ENCODINGS = {"json": as_json, "proto": as_protobuf}


class _NothingWasRead(Exception):
    """Keeps an empty file from replacing a good one."""


def convert(
    source: Inputs,
    destination: Destination,
    format: Format = "json",
    *,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> int:
    """Write the traces in logs as OTLP, and return the number of spans.

    If no input can be read, a file named by its path is left as it was.
    """
    inputs = listed(source)
    if isinstance(destination, str | os.PathLike):
        refuse_to_replace_input(destination, inputs)
    reading = Reading(inputs, settle(options, jobs=jobs), report, choose_shift=shift_for_export)
    try:
        with closing(_traces(reading)) as traces:
            return write_otlp(traces, destination, format)
    except _NothingWasRead:
        return 0


def _traces(reading: Reading) -> Generator[Trace, None, None]:
    before = copy(reading.report)
    yield from reading.traces(with_servers=False)
    if read_nothing(reading.report, before):
        raise _NothingWasRead


def write_otlp(traces: Iterable[Trace], destination: Destination, format: Format = "json") -> int:
    """Write OTLP JSON Lines or protobuf, and return the number of spans.

    A file named by its path appears whole or not at all.
    """
    if format not in _ENCODINGS:
        raise OptionError(f"--format {format!r}: choose json or proto")
    if isinstance(destination, str | os.PathLike):
        with written_whole(destination) as file:
            return write_otlp(traces, file, format)
    encoding, count = _ENCODINGS[format], 0
    for batch in batches(encoded(trace, encoding) for trace in traces):
        destination.write(encoding.request(batch.by_resource))
        count += batch.span_count
    return count
