"""`write_page` and `render_page`: logs as one HTML page that makes no request."""

import io
import tempfile
from typing import IO, Unpack

from klog2otel.common.safe_to_show import safe_url
from klog2otel.delivery.receiver import checked_url
from klog2otel.errors import OutputError, cause_of
from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs
from klog2otel.records.kinds import Traced
from klog2otel.report import Report
from klog2otel.summary.tally import Tally
from klog2otel.viewer.contents import Contents
from klog2otel.viewer.document import document
from klog2otel.viewer.items import item_of
from klog2otel.viewer.story import page_of


def write_page(
    source: Inputs,
    file: IO[bytes],
    *,
    ui: str | None = None,
    report: Report | None = None,
    **options: Unpack[Options],
) -> None:
    """Write the page to a binary file, without holding it in memory.

    With `ui`, the URL of a Jaeger, each trace links to it.
    """
    jaeger = ui and safe_url(checked_url("--ui", ui)).rstrip("/")
    reading, tally = Reading(source, settle(options), report), Tally()
    try:
        with tempfile.TemporaryFile() as spool:
            contents = Contents(spool)
            for record in reading.conclusions():
                tally.add(record)
                if isinstance(record, Traced):
                    contents.add(*item_of(record, reading.presenter.trace(record)))
            summary = tally.summary(reading.presenter, reading.report)
            zone = tally.coverage.zone(reading.presenter.settings)
            page = page_of(summary, reading.report, zone, contents.left_out, jaeger)
            file.writelines(document(page, contents.chunks()))
    except OSError as error:
        raise OutputError(f"cannot write the page: {cause_of(error)}") from error


def render_page(
    source: Inputs,
    *,
    ui: str | None = None,
    report: Report | None = None,
    **options: Unpack[Options],
) -> str:
    """The page that `write_page` writes, as text."""
    file = io.BytesIO()
    write_page(source, file, ui=ui, report=report, **options)
    return file.getvalue().decode()
