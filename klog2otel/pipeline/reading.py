"""Reads each log on its own, here or in worker processes, and keeps its records on disk."""

import io
import pickle
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from msgspec import structs

from klog2otel.common.limits import MAX_HELD
from klog2otel.common.scratch import Pages
from klog2otel.common.workers import Ask, LocalWorkers, WorkerLost
from klog2otel.diagnosis.plane.division import Plane
from klog2otel.options import Settings
from klog2otel.pipeline.lookups import Lookups, Sorter
from klog2otel.records.clocks import ClockRead, Correction
from klog2otel.records.kinds import Record, size_of
from klog2otel.records.operations import Operation
from klog2otel.records.provenance import Writer
from klog2otel.records.surveys import Survey
from klog2otel.report import Notice, Report
from klog2otel.sources.bundles import is_bundle, logs_in
from klog2otel.sources.rotation import in_rotation_order, log_name
from klog2otel.sources.source import Source

WORTHWHILE_BYTES = 16 << 20  # as stored; for less, starting the workers takes longer than it saves

_MOST_ON_ONE_BUNDLE = 4  # each of them unpacks a compressed bundle for itself
_MEMORY_BYTES = 4 << 20
_PAGE_BYTES = 1 << 20  # of records
_PROGRESS_BYTES = 4 << 20  # of input; after that a page goes out, however small
_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/")

# An input is a log's parts, or a bundle. A key is its number, and the log's number within it.
_Key = tuple[int, int]


class _Share(NamedTuple):
    """One reader's work. It reads those logs of its inputs that no other reader has claimed."""

    inputs: dict[int, list[Source]]
    settings: Settings
    known: Mapping[str, Correction]
    growing: Collection[str]
    is_joint: bool = False  # a block may go on from one of its logs into another


class _LogClaim(NamedTuple):
    """Is answered with whether the log is this reader's to read."""

    key: _Key
    name: str


class _RecordPage(NamedTuple):
    """Records are pickled by their reader, so that they can be stored without being loaded."""

    key: _Key
    parts: list[bytes]  # those that `Sorter` makes
    bytes_read: int  # since the page before


class _LogEnd(NamedTuple):
    key: _Key
    clocks: Mapping[str, ClockRead] = {}
    cut_blocks: Collection[int] = ()  # by number; the rest of each may be in another log
    headerless_blocks: Collection[int] = ()
    survey: Survey | None = None


@dataclass(slots=True)
class _StoredLog:
    name: str
    pages: list[list[int]] = field(default_factory=list)  # the places of their parts
    bytes_read: int = 0
    end: _LogEnd | None = None


class _PageLoader(pickle.Unpickler):
    """Passes each writer through `in_plane`, wherever in a record it stands."""

    def __init__(self, page: bytes, in_plane: Callable[[Writer], Writer]) -> None:
        super().__init__(io.BytesIO(page))
        self._in_plane = in_plane

    def find_class(self, module: str, name: str) -> Any:
        found, in_plane = super().find_class(module, name), self._in_plane
        return (lambda *own: in_plane(Writer(*map(_shared, own)))) if found is Writer else found


@lru_cache(maxsize=1024)
def _shared(value: Any) -> Any:
    """A writer is kept for each file, and most of its fields are those of many others."""
    return value


class StoredLogs:
    """The records come back log by log, in the same order whoever read them."""

    def __init__(
        self, sources: list[Source], settings: Settings, report: Report, growing: Collection[str]
    ) -> None:
        self._inputs = in_rotation_order(sources, lambda source: source.name)
        self._settings, self._report, self._growing = settings, report, growing
        self._sharers = _sharers_of(self._inputs, settings)
        self._workers = LocalWorkers(settings.jobs.most)
        self._lock = threading.Lock()
        self._pages: Pages[bytes] = Pages(_MEMORY_BYTES)
        self._logs: dict[_Key, _StoredLog] = {}
        self._chosen: list[_Key] = []  # the logs of the control plane whose turn it is
        self._plane: str | None = None

    def close(self) -> None:
        self._workers.close()
        self._pages.close()

    def read_each(self) -> None:
        self._read(range(len(self._inputs)), {})

    @property
    def clocks(self) -> dict[str, ClockRead]:
        return {name: clock for end in self._ends() for name, clock in end.clocks.items()}

    @property
    def surveys(self) -> list[Survey]:
        ends = (self._logs[key].end for key in sorted(self._logs))
        return [end.survey for end in ends if end and end.survey]

    def each_of(self, planes: list[Plane]) -> Iterator[None]:
        """While it pauses, the methods below know only one control plane's logs. What is in none
        goes with the first, to be counted there."""
        number_of = {log.log: number for number, plane in enumerate(planes) for log in plane.logs}
        keys: list[list[_Key]] = [[] for _ in planes] or [[]]
        for key, log in sorted(self._logs.items()):
            keys[number_of.get(log.name, 0)].append(key)
        for number, self._chosen in enumerate(keys):
            self._plane = (planes[number].name or None) if planes else None
            yield

    def in_plane(self, writer: Writer) -> Writer:
        """A reader does not yet know the control plane, and so gives the bundle in its place."""
        return (
            writer if writer.bundle == self._plane else structs.replace(writer, bundle=self._plane)
        )

    def read_again(self, known: Mapping[str, Correction]) -> bool:
        """The logs with a correction, and those that share a block. False if there are none."""
        sharing = self._sharing_a_block()
        corrected = {key for key in self._chosen if self._logs[key].name in known} - sharing
        joint = self._share(sorted(self._forget(sharing)), known)._replace(is_joint=True)
        _read_share(joint, self._answer)
        self._read(self._forget(corrected), known)
        self._workers.close()
        self._workers = LocalWorkers(self._settings.jobs.most)
        return bool(sharing or corrected)

    def for_index(self) -> Iterator[Lookups]:
        return self._loaded(0)

    def for_diagnosis(self) -> Iterator[list[Record]]:
        return self._loaded(1)

    def quick_failures(self) -> Iterator[Operation]:
        return chain.from_iterable(self._loaded(2))

    def _read(self, numbers: Collection[int], known: Mapping[str, Correction]) -> None:
        if self._sharers and numbers:
            # The largest first, so that the workers end at about the same time.
            by_size = sorted(numbers, key=lambda number: -_size(self._inputs[number]))
            shares = [self._share([n], known) for n in by_size for _ in range(self._sharers[n])]
            try:
                return self._workers.run_all(
                    (partial(_read_share, s), self._answer) for s in shares
                )
            except WorkerLost as error:
                cause = f"a reading process died ({error}), so the rest is read in one"
                self._report.add(Notice("note", cause))
                self._forget([key for key, log in self._logs.items() if not log.end])
                self._sharers = []
        _read_share(self._share(sorted(numbers), known), self._answer)

    def _share(self, numbers: Iterable[int], known: Mapping[str, Correction]) -> _Share:
        inputs = {number: self._inputs[number] for number in numbers}
        names = (file.name for files in inputs.values() for file in files)
        return _Share(inputs, self._settings, known, {n for n in names if n in self._growing})

    def _forget(self, keys: Iterable[_Key]) -> set[int]:
        """Those logs can be claimed again. Returns the numbers of their inputs."""
        numbers = set()
        for key in keys:
            self._report.bytes_read -= self._logs.pop(key).bytes_read
            numbers.add(key[0])
        return numbers

    def _sharing_a_block(self) -> set[_Key]:
        holders: dict[int, set[_Key]] = {}
        for end in self._ends():
            for number in end.headerless_blocks:
                holders.setdefault(number, set()).add(end.key)
        sharing: set[_Key] = set()
        for end in self._ends():
            for number in end.cut_blocks:
                if others := holders.get(number, set()) - {end.key}:
                    sharing |= {end.key, *others}
        return sharing

    def _ends(self) -> Iterator[_LogEnd]:
        return (end for key in self._chosen if (end := self._logs[key].end))

    def _loaded(self, part: int) -> Iterator[Any]:
        for key in self._chosen:
            for places in self._logs[key].pages:
                yield _PageLoader(self._pages.read(places[part]), self.in_plane).load()

    def _answer(self, message: _LogClaim | _RecordPage | _LogEnd) -> bool:
        with self._lock:
            if isinstance(message, _LogClaim):
                claimed = _StoredLog(message.name)
                return self._logs.setdefault(message.key, claimed) is claimed
            log = self._logs[message.key]
            if isinstance(message, _LogEnd):
                log.end = message
            else:
                log.pages.append(list(map(self._pages.write, message.parts)))
                log.bytes_read += message.bytes_read
                self._report.bytes_read += message.bytes_read
        return True


def _sharers_of(inputs: list[list[Source]], settings: Settings) -> list[int]:
    """How many workers share each input. Empty if this process is to read them all."""
    jobs, only_if_large = settings.jobs
    sizes = list(map(_size, inputs))
    if jobs == 1 or (only_if_large and sum(sizes) < WORTHWHILE_BYTES):
        return []
    fair_size, most = sum(sizes) / jobs, min(jobs, _MOST_ON_ONE_BUNDLE)
    if not _can_be_sent(inputs, settings):
        return []
    sharers = [
        most if size > fair_size and "://" not in parts[0].name and is_bundle(parts[0]) else 1
        for parts, size in zip(inputs, sizes, strict=True)
    ]
    is_one_log = len(inputs) < 2 or (
        only_if_large and sum(sizes) - max(sizes) < WORTHWHILE_BYTES / 2
    )
    return [] if is_one_log and max(sharers, default=1) == 1 else sharers


def _can_be_sent(inputs: list[list[Source]], settings: Settings) -> bool:
    try:
        pickle.loads(pickle.dumps((inputs, settings)))
    except Exception:  # a pipe's copy cannot; and a zone's own code runs, and may raise anything
        return False
    if type(settings.zone).__module__ == "__main__":  # a worker does not import the caller's script
        return False
    return not any(file.name.startswith(_OWN_DESCRIPTORS) for file in chain(*inputs))


def _size(parts: list[Source]) -> int:
    return sum(part.size for part in parts)


def _read_share(share: _Share, ask: Ask) -> None:
    claimed = _claimed_logs(share, ask)
    for key, parts in claimed:
        # In a joint reading, the records of the later logs are kept with those of the first.
        later = (rest for other, rest in claimed if ask(_LogEnd(other))) if share.is_joint else ()
        _read_logs(share, key, chain([parts], later), ask)


def _claimed_logs(share: _Share, ask: Ask) -> Iterator[tuple[_Key, Iterable[Source]]]:
    faults: list[Record] = []
    for of_input, files in share.inputs.items():
        number = -1
        logs = logs_in(files, lambda name, cause: faults.append(Notice("error", cause, name)))
        for number, parts in enumerate(logs):
            first = next(parts)
            if ask(_LogClaim((of_input, number), log_name(first.name))):
                yield (of_input, number), chain([first], parts)
        if faults and ask(_LogClaim(key := (of_input, number + 1), "")):  # those of a bundle itself
            ask(_page(key, faults, Sorter(), 0))
            ask(_LogEnd(key))
        faults.clear()


def _read_logs(share: _Share, key: _Key, parts: Iterable[Iterable[Source]], ask: Ask) -> None:
    from klog2otel.pipeline.logs import Logs  # slow to import, and needless if workers read

    progress, sorter = Report(), Sorter()
    logs = Logs(share.settings, progress, share.known, share.growing)
    held: list[Record] = []
    size = last_block = 0
    cut_blocks: set[int] = set()
    survey = Survey()
    for records in logs.records(parts):
        assert isinstance(records, list)
        held += records
        for record in records:
            size += size_of(record)
            survey.note(record)
            if isinstance(record, Operation) and record.evidence == "block":
                last_block = record.number or 0  # an old block has no END line to be missed
                if record.damage and len(cut_blocks) < MAX_HELD:
                    cut_blocks.add(last_block)
        if size > _PAGE_BYTES or progress.bytes_read > _PROGRESS_BYTES:
            ask(_page(key, held, sorter, progress.bytes_read))
            held, size, progress.bytes_read = [], 0, 0
    ask(_page(key, held, sorter, progress.bytes_read))
    headerless = list(map(int, logs.headerless_numbers))
    holder = share.inputs[key[0]][-1].name
    survey.bundle = None if survey.log == log_name(holder) else holder
    ask(_LogEnd(key, logs.clocks, {*cut_blocks, last_block}, headerless, survey))


def _page(key: _Key, records: list[Record], sorter: Sorter, bytes_read: int) -> _RecordPage:
    return _RecordPage(key, list(map(pickle.dumps, sorter.sorted_out(records))), bytes_read)
