"""A log's survey, from only its two ends."""

import io
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import structs

from klog2otel.batch.identity import survey_number
from klog2otel.batch.ledger import Ledger
from klog2otel.common.workers import Ask, WorkerLost, Workers
from klog2otel.options import Settings
from klog2otel.pipeline.logs import Logs
from klog2otel.records.clocks import Correction
from klog2otel.records.surveys import Survey
from klog2otel.report import Report
from klog2otel.sources.bundles import is_bundle, logs_in
from klog2otel.sources.compression import Decompressed
from klog2otel.sources.content import CHUNK_BYTES
from klog2otel.sources.discovery import Location
from klog2otel.sources.source import Source

_END_BYTES = 64 << 10
# Of the many logs in a bundle or a node's folder, these tell enough.
_TELLING = re.compile(
    r"etcd|apiserver|kubelet|journal|syslog|messages|k3s|k0s|rke2|kubelite"
).search

Log = list[Location]  # its rotated parts, oldest first; or a bundle


def is_telling(path: str) -> bool:
    return bool(_TELLING(path)) and "audit" not in path


def surveys_of(
    settings: Settings, ledger: Ledger, workers: Callable[[], Workers], logs: list[Log]
) -> dict[str, list[Survey]]:
    """By each log's last file. Each version of a log is surveyed once, and kept in the ledger."""
    found = {log[-1].name: ledger.surveys(survey_number(log, settings)) for log in logs}
    if new := [log for log in logs if found[log[-1].name] is None]:
        threads = ThreadPoolExecutor(workers().slots)
        try:
            made = threads.map(partial(_by_worker, workers(), settings), new)
            for log, surveys in zip(new, made, strict=True):
                found[log[-1].name] = surveys
                if surveys is not None and all(file.version for file in log):
                    ledger.keep_surveys(survey_number(log, settings), surveys)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return {name: surveys for name, surveys in found.items() if surveys}


def _by_worker(workers: Workers, settings: Settings, log: Log) -> list[Survey] | None:
    """A log that ends its worker twice is imported on its own, which reports the fault."""
    settings = replace(settings, arguments=settings.arguments.only_for(file.name for file in log))
    for _ in range(2):
        with suppress(WorkerLost):
            return workers.run(partial(_surveyed, log, settings), lambda _: None)
    return None


def _surveyed(log: Log, settings: Settings, _: Ask) -> list[Survey]:
    """Of one log, or of those in a bundle. A log whose ends show no time is read whole."""
    sources = [file.source() for file in log]
    if any(map(is_bundle, sources)):
        return list(_of_bundle(sources, settings))
    try:
        ends = [_ends_of(source) for source in (*sources[:1], *sources[1:][-1:])]
    except Exception:  # each decoder has error classes of its own; the import reports the fault
        ends = sources
    found = _survey_of(ends, settings, {})
    return [found if found.authors or ends is sources else _survey_of(sources, settings, {})]


def _of_bundle(sources: list[Source], settings: Settings) -> Iterator[Survey]:
    """Its first two logs count in any case, since a bundle of one is only a compressed file."""
    bundle, count = sources[-1].name, 0
    for parts in logs_in(sources, lambda *_: None):
        with suppress(Exception):  # as above
            wanted = (p for p in parts if count < 2 or is_telling(p.name.removeprefix(bundle)))
            if (found := _survey_of(list(map(_ends_of, wanted)), settings, {})).log:
                count += 1
                yield structs.replace(found, bundle=bundle)


def _ends_of(source: Source) -> Source:
    with Decompressed(source) as content:
        kept = content.peek(2 * _END_BYTES)
        if len(kept) == 2 * _END_BYTES:
            head = kept[: kept.rfind(b"\n", 0, _END_BYTES) + 1]
            kept = head + _tail_of(content, source.size).partition(b"\n")[2]
    return replace(source, open=lambda: io.BytesIO(kept))


def _tail_of(content: Decompressed, stored_size: int) -> bytes:
    if not content.layers and stored_size > _END_BYTES and content.stored.seekable():
        content.stored.seek(stored_size - _END_BYTES)
        return content.stored.read(_END_BYTES)
    tail = b""
    while piece := content.read(CHUNK_BYTES):
        tail = (tail + piece[-_END_BYTES:])[-_END_BYTES:]
    return tail


def _survey_of(parts: list[Source], settings: Settings, known: dict[str, Correction]) -> Survey:
    logs, found = Logs(settings, Report(), known), Survey()
    for records in logs.records([parts]):
        for record in records if isinstance(records, list) else ():
            found.note(record)
    late = {name: clock.correction for name, clock in logs.clocks.items() if clock.correction}
    if late and not known:  # the year or the zone showed only at the end
        return _survey_of(parts, settings, late)
    return found
