"""`write_page` and `render_page`: logs as one HTML page that makes no request."""

import io
import tempfile
from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import chain, islice
from typing import IO, Unpack

from klog2otel.delivery.receiver import checked_url
from klog2otel.delivery.user_interfaces import Grafana, Jaeger, ui_at
from klog2otel.errors import OutputError, cause_of
from klog2otel.options import Options, settle
from klog2otel.pipeline.api import Reading
from klog2otel.pipeline.inputs import Inputs
from klog2otel.pipeline.shifts import shift_of_last_export, shift_to_now
from klog2otel.records.kinds import Traced
from klog2otel.records.provenance import FileRead
from klog2otel.records.traffic import Traffic
from klog2otel.report import Report
from klog2otel.summary.api import Summary, Tally
from klog2otel.summary.heading import heading
from klog2otel.summary.overview import LEGEND, overview
from klog2otel.summary.wording import SPENT_ON
from klog2otel.viewer import story
from klog2otel.viewer.citing import Citing
from klog2otel.viewer.contents import CHUNK_SIZE, Contents
from klog2otel.viewer.data import HeatColumn, HeatMap, HeatRow, Page
from klog2otel.viewer.document import document
from klog2otel.viewer.items import items_of
from klog2otel.viewer.marks import Marks
from klog2otel.viewer.rates import RateTally
from klog2otel.viewer.runs import Runs

_MOST_HEAT_COLUMNS = 62
_DAY = 86_400


def write_page(
    source: Inputs,
    file: IO[bytes],
    *,
    ui: str | None = None,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> None:
    """Write the page to a binary file, without holding it in memory.

    With `ui`, the URL of a Jaeger or a Grafana, each trace links to it.
    """
    backend = ui_at(checked_url("--ui", ui)) if ui else None
    choose_shift = shift_of_last_export if ui else shift_to_now
    settings = settle(options, jobs=jobs, keeps_text=True)
    reading = Reading(source, settings, report, choose_shift=choose_shift)
    try:
        with tempfile.TemporaryFile() as spool:
            contents = Contents(spool)
            page = _read(reading, contents, backend)
            file.writelines(document(page, contents.chunks()))
    except OSError as error:
        raise OutputError(f"cannot write the page: {cause_of(error)}") from error


def render_page(
    source: Inputs,
    *,
    ui: str | None = None,
    report: Report | None = None,
    jobs: int | None = 1,
    **options: Unpack[Options],
) -> str:
    """The page that `write_page` writes, as text."""
    file = io.BytesIO()
    write_page(source, file, ui=ui, report=report, jobs=jobs, **options)
    return file.getvalue().decode()


def _heat_map(summary: Summary, zone: tzinfo) -> HeatMap | None:
    def midnight(day: date) -> float:
        return datetime.combine(day, time(), zone).timestamp() * 1000

    if not (table := overview(summary, _MOST_HEAT_COLUMNS)):
        return None
    columns = [
        HeatColumn(label, midnight(first), midnight(last + timedelta(1)))
        for label, first, last in table.columns
    ]
    rows = [HeatRow(name or "", list(cells)) for name, cells in table.rows]
    return HeatMap(table.title, table.conclusion, LEGEND, columns, rows)


def _read(reading: Reading, contents: Contents, ui: Jaeger | Grafana | None) -> Page:
    """Put the items into `contents`, and return the rest of the page."""
    conclusions = reading.conclusions()
    first = list(islice(conclusions, 1))  # only after this does the presenter know its shift
    presenter = reading.presenter
    tally = Tally(reading)
    citing = Citing(presenter, tally.coverage)
    marks, rates, runs = Marks(citing), RateTally(citing), Runs(citing)
    files = []

    for record in chain(first, conclusions):
        tally.add(record)
        runs.add(record)
        contents.extend(marks.add(record))
        if isinstance(record, Traffic):
            rates.add(record)
        elif isinstance(record, FileRead):
            files.append(presenter.file(record.file))
        elif isinstance(record, Traced) and record.end_ns and contents.admits(record):
            contents.extend(items_of(record, citing, ui))
    contents.extend(marks.finish())
    contents.extend(runs.items(tally.coverage.period.start_ns, tally.coverage.period.end_ns))
    summary = tally.summary()
    start, end = story.time_of(summary.start), story.time_of(summary.end)
    zone = tally.coverage.zone(presenter.settings)
    return Page(
        heat_map=_heat_map(summary, presenter.settings.zone or UTC),
        heading=heading(summary),
        notes=story.notes_of(summary, reading.report, contents.left_out, not runs.is_full),
        verdict=story.verdict_of(summary, files),
        unseen=summary.blind_spots,
        markdown=summary.as_markdown(),
        incidents=story.incidents_of(summary),
        findings=story.findings_of(summary),
        errors=story.errors_of(summary),
        rates=rates.rates(),
        rate_step=rates.step_ms,
        servers=citing.servers(),
        caveat=summary.caveat if summary.operations or summary.traffic_by_server else "",
        spent_on=SPENT_ON,
        start=start,
        end=end,
        zone=summary.zone + " (assumed)" * summary.zone_assumed,
        zone_offsets=zone_offsets(zone, start, end),
        chunk_size=CHUNK_SIZE,
    )


def zone_offsets(zone: tzinfo, start_ms: float, end_ms: float) -> list[tuple[int, int]]:
    """Each offset from UTC with the time at which it comes into force, all in milliseconds."""

    def offset_at(second: int) -> int:
        offset = datetime.fromtimestamp(second, zone).utcoffset() or timedelta()
        return offset // timedelta(milliseconds=1)

    first, last = int(start_ms / 1000), int(end_ms / 1000)
    margin = (last - first) // 50 + 1  # the timeline shows a little more than the logs cover
    changes = [(0, offset_at(first - margin))]
    for day in range(first - margin, last + margin, _DAY):
        before = changes[-1][1]
        if offset_at(day + _DAY) != before:
            seconds = range(day, day + _DAY + 1)
            change = day + bisect_left(seconds, True, key=lambda at: offset_at(at) != before)
            changes.append((change * 1000, offset_at(change)))
    return changes
