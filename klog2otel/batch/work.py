"""One task, wherever it runs: read, ask which spans are new, send or write those, say so."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, Protocol

from klog2otel.batch.growth import Growth
from klog2otel.batch.identity import Piece, pieces_of
from klog2otel.batch.result import Found, WorstFound
from klog2otel.common.files import written_whole
from klog2otel.delivery.answers import SendTally
from klog2otel.delivery.receiver import Receiver
from klog2otel.delivery.retrying import RetryingSender, protobuf_poster
from klog2otel.diagnosis.plane.fleet import Fleet, name_of
from klog2otel.errors import Klog2OtelError, OutputError, cause_of
from klog2otel.options import Settings
from klog2otel.otlp import as_json, as_protobuf
from klog2otel.otlp.batches import Batch, ByResource, Encoding, batch_sized, batches, trace_encoder
from klog2otel.pipeline.presenter import Presenter
from klog2otel.pipeline.run import conclusions_of
from klog2otel.pipeline.selection import selected, with_trace
from klog2otel.records.incidents import Incident
from klog2otel.records.kinds import Traced, in_lots
from klog2otel.records.starts import Start
from klog2otel.report import Notice, Report
from klog2otel.sources.discovery import Location
from klog2otel.sources.rotation import log_name

_SAMPLES_OF_LOG, _MAX_SAMPLES = 64, 512
_PATIENCE_SECONDS = 120  # long enough for a receiver to restart
_ABANDONED_SECONDS = 60


@dataclass(frozen=True)
class ImportTask:
    """The files that are read together. With no destination it is a dry run."""

    files: list[Location]
    settings: Settings
    receiver: Receiver | None = None
    folder: str | None = None
    plane: str = ""  # the name of its control plane, if the import has several
    receiver_has_answered: bool = False
    max_batch_spans: int = 1 << 30


class Begin(NamedTuple):
    """The task starts, perhaps again after its worker died."""


class Claim(NamedTuple):
    pieces: list[Piece]
    bytes_read: int


class Grant(NamedTuple):
    wanted: list[bool]
    wait_seconds: float = 0


class Sent(NamedTuple):
    """The granted pieces were answered. With any rejected, it is unknown which."""

    rejected: int
    reason: str
    start_ns: int
    end_ns: int


@dataclass
class TaskOutcome:
    report: Report = field(default_factory=Report)
    spans: int = 0
    withheld: int = 0
    samples: bytes = b""  # trace keys from across the task, for --verify
    worst: WorstFound = field(default_factory=WorstFound)
    fatal: str | None = None  # the destination failed, so the whole run must end
    stopped: bool = False


Message = Begin | Claim | Sent | Notice
Ask = Callable[[Message], Grant | None]  # None to a Claim means: stop


class _Encoded(NamedTuple):
    spans: ByResource[bytes]
    piece: Piece
    start_ns: int  # of its whole trace
    end_ns: int


def work(task: ImportTask, ask: Ask) -> TaskOutcome:
    def notify(notice: Notice) -> None:
        ask(notice)

    ask(Begin())
    outcome = TaskOutcome(Report(on_notice=notify))
    report = outcome.report
    log_count = len({log_name(file.name) for file in task.files})
    samples = _Samples(min(_SAMPLES_OF_LOG * log_count, _MAX_SAMPLES))
    try:
        with closing(sink_for(task)) as sink:
            presenter = Presenter(task.settings, Fleet())
            records = _final_records(task, presenter, outcome)
            pieces = _encoded(records, presenter, task, samples)
            for group in batch_sized(pieces, lambda item: item.spans, task.max_batch_spans):
                outcome.spans += sum(item.piece.span_count for item in group)
                if not _send_what_is_new(group, sink, ask, report.bytes_read):
                    outcome.stopped = True
                    break
    except Klog2OtelError as error:
        outcome.fatal = str(error)
    outcome.samples = samples.joined()
    report.on_notice, report.notices = None, []
    return outcome


def _final_records(
    task: ImportTask, presenter: Presenter, outcome: TaskOutcome
) -> Iterator[Traced]:
    def note(record: Traced, is_withheld: bool = True) -> None:
        if isinstance(record, Incident | Start):
            found = _found(record, presenter, task.plane)
            found.is_withheld = is_withheld
            outcome.worst.absorb(
                WorstFound([found], incident_count=1)
                if isinstance(record, Incident)
                else WorstFound(startups=[found])
            )

    settings, report = task.settings, outcome.report
    sources, growth = [file.source() for file in task.files], Growth(task.files)
    growing = growth.file_names
    conclusions = conclusions_of(sources, settings, report, presenter.servers, growing)
    watched = growth.watching(conclusions) if growing else conclusions
    records = with_trace(selected(watched, settings, report))
    for record in growth.final(records, note) if growing else records:
        note(record, is_withheld=False)
        yield record
    outcome.withheld = growth.withheld


def _found(record: Incident | Start, presenter: Presenter, plane: str) -> Found:
    trace, writer = presenter.rendered(record), record.writer
    root, server = trace.root, presenter.name(presenter.servers.of(writer).name)
    if isinstance(record, Incident):
        culprit = record.culprit and presenter.name(record.culprit)
        rank, told = record.harm, {"cause": record.cause, "culprit": culprit}
        title = record.title + f" ({culprit})" * bool(culprit)
    else:
        rank, told = (record.duration_ns,), {"outcome": record.outcome}
        title = f"{server}, {record.outcome}"
    own = presenter.cluster(writer.control_plane)
    return Found(
        rank=(*map(int, rank), -record.start_ns),
        trace_id=trace.trace_id,
        start_ns=root.start_ns,
        end_ns=root.end_ns,
        cluster=own or (presenter.name(name_of((plane, ""))) if plane else None),
        server=server,
        told=dict(told),
        title=title,
    )


def _encoded(
    records: Iterable[Traced], presenter: Presenter, task: ImportTask, samples: "_Samples"
) -> Iterator[_Encoded]:
    encode = trace_encoder(encoding_for(task))
    for lot in in_lots(records):
        for record, trace in zip(lot, list(map(presenter.rendered, lot)), strict=True):
            pieces = [
                _Encoded(encode(its_spans), piece, trace.root.start_ns, trace.root.end_ns)
                for piece, its_spans in pieces_of(record, trace)
            ]
            samples.add(pieces[0].piece.key)
            yield from pieces


def _send_what_is_new(group: list[_Encoded], sink: "Sink", ask: Ask, bytes_read: int) -> bool:
    grant = ask(Claim([item.piece for item in group], bytes_read))
    if grant is None:
        return False
    new = [item for item, wanted in zip(group, grant.wanted, strict=True) if wanted]
    if new:
        time.sleep(grant.wait_seconds)
        tally = SendTally()
        for batch in batches(item.spans for item in new):
            sink.put(batch, tally)
        start, end = min(i.start_ns for i in new), max(i.end_ns for i in new)
        ask(Sent(tally.rejected, tally.reason, start, end))
    return True


class _Samples:
    """Evenly spaced trace keys, with the first and the last: a full store drops the oldest."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: list[bytes] = []
        self._last = b""
        self._seen, self._stride = 0, 1

    def add(self, key: bytes) -> None:
        if self._seen % self._stride == 0:
            self._kept.append(key)
            if len(self._kept) >= self._room:
                self._kept, self._stride = self._kept[::2], self._stride * 2
        self._seen += 1
        self._last = key

    def joined(self) -> bytes:
        return b"".join(dict.fromkeys([*self._kept, self._last]))


class Sink(Protocol):
    def put(self, batch: Batch[bytes], tally: SendTally) -> None: ...
    def close(self) -> None: ...


def encoding_for(task: ImportTask) -> Encoding[bytes]:
    return as_protobuf if task.receiver else as_json


def sink_for(task: ImportTask) -> Sink:
    if not task.receiver:
        return _Folder(task.folder)
    poster, has_answered = protobuf_poster(task.receiver), task.receiver_has_answered
    return RetryingSender(poster, task.receiver, _PATIENCE_SECONDS, has_answered=has_answered)


def prepare_folder(folder: Path) -> None:
    """Make it, and remove the half-written files of an import that was killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for partial in folder.glob(f".{'[0-9a-f]' * 12}.partial"):
            with suppress(FileNotFoundError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()
    except OSError as error:
        raise OutputError(f"{folder}: cannot write to this folder: {cause_of(error)}") from error


class _Folder:
    """A file's name is a hash of its content, so a batch that comes twice is there once."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder  # None in a dry run

    def put(self, batch: Batch[bytes], tally: SendTally) -> None:
        if self._folder:
            content = as_json.request(batch.by_resource)
            name = f"{blake2b(content, digest_size=12).hexdigest()}.jsonl"
            with written_whole(os.path.join(self._folder, name)) as file:
                file.write(content)
        tally.accepted += batch.span_count

    def close(self) -> None:
        """No file stays open."""
