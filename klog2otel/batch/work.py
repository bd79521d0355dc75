"""One task, wherever it runs: read, ask which spans are new, send or write those, say so."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from klog2otel.batch.growth import Growth
from klog2otel.batch.identity import Piece, pieces_of
from klog2otel.batch.result import Found, WorstFound
from klog2otel.common.files import written_whole
from klog2otel.delivery.answers import Accepted, SendTally
from klog2otel.delivery.receiver import Receiver
from klog2otel.delivery.retrying import Sender, protobuf_poster
from klog2otel.diagnosis.plane.division import name_of
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.errors import Klog2OtelError, OutputError, cause_of
from klog2otel.options import Settings
from klog2otel.otlp import as_json, as_protobuf
from klog2otel.otlp.batches import Batch, ByResource, batches, encoded
from klog2otel.pipeline.presenter import Presenter
from klog2otel.pipeline.run import conclusions_of
from klog2otel.pipeline.selection import selected, with_trace
from klog2otel.records.incidents import Incident
from klog2otel.records.kinds import Traced, in_lots
from klog2otel.records.starts import Start
from klog2otel.report import Notice, Report
from klog2otel.sources.discovery import Location

_SAMPLES_OF_LOG, _MAX_SAMPLES = 64, 512
_PATIENCE_SECONDS = 120  # long enough for a receiver to restart
_ABANDONED_SECONDS = 60


@dataclass(frozen=True)
class ImportTask:
    """The files that are read together. With no destination it is a dry run."""

    settings: Settings
    receiver: Receiver | None = None
    folder: str | None = None
    files: Sequence[Location] = ()
    plane: str = ""  # the name of its control plane, if the import has several
    receiver_has_answered: bool = False
    max_batch_spans: float = math.inf


class Begin(NamedTuple):
    """The task starts, perhaps again after its worker died."""


class Claim(NamedTuple):
    pieces: list[Piece]
    bytes_read: int


class Grant(NamedTuple):
    wanted: list[bool]
    wait_seconds: float


class Sent(NamedTuple):
    """The granted pieces were answered. With any rejected, it is unknown which."""

    answer: Accepted
    start_ns: int
    end_ns: int


@dataclass
class TaskOutcome:
    report: Report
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
    ask(Begin())
    report, growth = Report(on_notice=ask), Growth(task.files)
    outcome = TaskOutcome(report)
    samples = _Samples(min(_SAMPLES_OF_LOG * growth.log_count, _MAX_SAMPLES))
    try:
        with _sender_for(task) as sender:
            pieces = _final_pieces(task, growth, outcome, samples)
            for group in _batch_sized(pieces, task.max_batch_spans):
                outcome.spans += sum(item.piece.span_count for item in group)
                if not (grant := ask(Claim([item.piece for item in group], report.bytes_read))):
                    outcome.stopped = True
                    break
                if new := list(compress(group, grant.wanted)):
                    time.sleep(grant.wait_seconds)
                    ask(_send(new, sender))
    except Klog2OtelError as error:
        outcome.fatal = str(error)
    outcome.samples, outcome.withheld = samples.joined(), growth.withheld
    report.on_notice, report.notices = None, []
    return outcome


def _final_pieces(
    task: ImportTask, growth: Growth, outcome: TaskOutcome, samples: "_Samples"
) -> Iterator[_Encoded]:
    def note(record: Traced, is_withheld: bool = True) -> None:
        if isinstance(record, Incident):
            found = _found(record, presenter, task.plane, is_withheld)
            outcome.worst.absorb(WorstFound(incidents=[found], incident_count=1))
        elif isinstance(record, Start):
            found = _found(record, presenter, task.plane, is_withheld)
            outcome.worst.absorb(WorstFound(startups=[found]))

    settings, report, growing = task.settings, outcome.report, growth.file_names
    presenter, sources = Presenter(settings, Servers()), [file.source() for file in task.files]
    conclusions = conclusions_of(sources, settings, report, presenter.servers, growing)
    watched = growth.watching(conclusions) if growing else conclusions
    records = with_trace(selected(watched, settings, report))
    encoding = as_protobuf if task.receiver else as_json
    for lot in in_lots(growth.final(records, note) if growing else records):
        for record, trace in zip(lot, list(map(presenter.rendered, lot)), strict=True):
            note(record, is_withheld=False)
            pieces, root = list(pieces_of(record, trace)), trace.root
            samples.add(pieces[0][0].key)
            for piece, its_spans in pieces:
                yield _Encoded(encoded(its_spans, encoding), piece, root.start_ns, root.end_ns)


def _found(record: Incident | Start, presenter: Presenter, plane: str, is_withheld: bool) -> Found:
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
        is_withheld=is_withheld,
    )


def _batch_sized(items: Iterable[_Encoded], max_spans: float) -> Iterator[list[_Encoded]]:
    """As many at a time as would share a batch. A list ends once it has `max_spans`."""
    group: list[_Encoded] = []
    batch: Batch[bytes] = Batch({})
    for item in items:
        if batch.span_count >= max_spans or not batch.add(item.spans):
            yield group
            group, batch = [], Batch(item.spans)
        group.append(item)
    if group:
        yield group


def _send(items: list[_Encoded], sender: Sender[bytes]) -> Sent:
    tally = SendTally()
    for batch in batches(item.spans for item in items):
        sender.put(batch, tally)
    start_ns, end_ns = min(item.start_ns for item in items), max(item.end_ns for item in items)
    return Sent(Accepted(tally.rejected, tally.reason), start_ns, end_ns)


class _Samples:
    """Evenly spaced trace keys, with the first and the last: a full store drops the oldest."""

    def __init__(self, room: int) -> None:
        self._kept: list[bytes] = []
        self._room, self._last, self._seen, self._stride = room, b"", 0, 1

    def add(self, key: bytes) -> None:
        if self._seen % self._stride == 0:
            self._kept.append(key)
            if len(self._kept) >= self._room:
                self._kept, self._stride = self._kept[::2], self._stride * 2
        self._seen += 1
        self._last = key

    def joined(self) -> bytes:
        return b"".join(dict.fromkeys([*self._kept, self._last]))


@contextmanager
def _sender_for(task: ImportTask) -> Iterator[Sender[bytes]]:
    if receiver := task.receiver:
        with protobuf_poster(receiver) as post:
            limits = receiver.retry_for, _PATIENCE_SECONDS
            yield Sender(post, receiver.name, *limits, has_answered=task.receiver_has_answered)
    else:
        yield Sender(partial(_write, task.folder), "the folder")


def _write(folder: str | None, batch: Batch[bytes]) -> Accepted:
    """A file's name is a hash of its content, so a batch that comes twice is there once."""
    if folder:
        content = as_json.request(batch.by_resource)
        name = f"{blake2b(content, digest_size=12).hexdigest()}.jsonl"
        with written_whole(os.path.join(folder, name)) as file:
            file.write(content)
    return Accepted()


def prepare_folder(folder: Path) -> None:
    """Make it, and remove the half-written files of an import that was killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for left_over in folder.glob(f".{'[0-9a-f]' * 12}.partial"):
            with suppress(FileNotFoundError):
                if time.time() - left_over.stat().st_mtime > _ABANDONED_SECONDS:
                    left_over.unlink()
    except OSError as error:
        raise OutputError(f"{folder}: cannot write to this folder: {cause_of(error)}") from error
