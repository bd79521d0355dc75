"""`convert`: logs in, an OTLP file out."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from copy import copy
from functools import partial
from itertools import chain
from typing import Unpack

from klog2otel.common.offloading import offloaded
from klog2otel.options import Options, Settings, settle
from klog2otel.otlp.batches import ByResource
from klog2otel.otlp.writing import Destination, Format, encoding_named, write_encoded
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs, listed, refuse_to_replace_input
from klog2otel.pipeline.shifts import shift_for_export
from klog2otel.record_encoder import RecordEncoder
from klog2otel.records.kinds import Traced
from klog2otel.report import Report, read_nothing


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

    It writes what `write_otlp` makes of `read(source, only="all")`, and is quicker. If no input
    can be read, a file named by its path is left as it was.
    """
    inputs = listed(source)
    if isinstance(destination, str | os.PathLike):
        refuse_to_replace_input(destination, inputs)
    settings, encoding = settle(options, jobs=jobs), encoding_named(format)
    reading = Reading(inputs, settings, report, choose_shift=shift_for_export)
    try:
        with closing(_encoded(reading, format)) as traces:
            return write_encoded(traces, destination, encoding)
    except _NothingWasRead:
        return 0


def _encoded(reading: Reading, format: Format) -> Generator[ByResource[bytes], None, None]:
    before = copy(reading.report)
    with closing(reading.lots_with_trace()) as lots:
        first = next(lots)  # only after this are the settings final
        settings = reading.presenter.settings
        prepare = partial(_lot_encoder, settings.for_rendering, format)
        with closing(offloaded(prepare, chain([first], lots), settings.jobs.most)) as encoded:
            yield from chain.from_iterable(encoded)
    if read_nothing(reading.report, before):
        raise _NothingWasRead


def _lot_encoder(
    settings: Settings, format: Format
) -> Callable[[list[Traced]], list[ByResource[bytes]]]:
    return RecordEncoder(settings, encoding_named(format)).encode_all
