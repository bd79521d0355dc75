"""The first stage of a run, in several processes. The records come out as from one process."""

import pickle
import threading
from array import array
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from typing import Any

from klog2otel.common.scratch import Pages
from klog2otel.common.workers import LocalWorkers, WorkerLost
from klog2otel.options import Settings
from klog2otel.pipeline.jobs import Division
from klog2otel.pipeline.lookups import Lookups
from klog2otel.pipeline.shares import Claim, LogEnd, Page, Share, read_share
from klog2otel.readers.clock import Correction
from klog2otel.records.kinds import Record
from klog2otel.report import Notice, Report

_Log = tuple[int, int]  # the number of its files among the inputs, and its own among their logs
_FOR_INDEX, _FOR_DIAGNOSIS, _RIVALS, _BLOCK_NUMBERS = range(4)


class ParallelLogs:
    """Keeps what the workers send in a temporary file, and gives it back log by log."""

    def __init__(self, report: Report) -> None:
        self.corrections: dict[str, Correction] = {}
        self._report = report
        self._lock = threading.Lock()
        self._pages: Pages[bytes] = Pages()
        self._places: dict[_Log, list[list[int]]] = {}  # of each page's four parts
        self._headerless: dict[int, set[_Log]] = {}  # by block number

    def close(self) -> None:
        self._pages.close()

    def read(
        self,
        division: Division,
        settings: Settings,
        known: Mapping[str, Correction],
        growing: Collection[str],
    ) -> bool:
        """False if the logs have to be read in one process after all."""
        jobs, inputs = division
        largest_first = sorted(enumerate(inputs), key=lambda it: -sum(f.size for f in it[1][0]))
        with ThreadPoolExecutor(jobs) as threads, closing(LocalWorkers(jobs)) as workers:
            futures = []
            for number, (files, sharers) in largest_first:
                its_growing = [file.name for file in files if file.name in growing]
                for sharer in range(sharers):
                    share = Share(files, sharer == 0, settings, known, its_growing)
                    job, answer = partial(read_share, share), partial(self._answer, number)
                    futures.append(threads.submit(workers.run, job, answer))
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except WorkerLost as error:
                cause = f"a reading process died ({error}), so the logs are read again in one"
                self._report.add(Notice("note", cause))
                return False
        return not self._has_split_block()

    def _has_split_block(self) -> bool:
        """Whether one log has lines of a block whose header is in another. Read apart, they would
        not find each other."""
        for log, pages in self._places.items() if self._headerless else ():
            for places in pages:
                numbers = array("Q", *self._pages.read(places[_BLOCK_NUMBERS]))
                if any(self._headerless[n] != {log} for n in self._headerless.keys() & numbers):
                    return True
        return False

    def for_index(self) -> Iterator[Lookups]:
        return (self._loaded(places[_FOR_INDEX]) for places in self._in_order())

    def for_diagnosis(self, with_rivals: bool) -> Iterator[list[Record]]:
        for places in self._in_order():
            records = self._loaded(places[_FOR_DIAGNOSIS])
            for place, rival in self._loaded(places[_RIVALS]) if with_rivals else ():
                records.insert(place, rival)
            yield records

    def _in_order(self) -> Iterator[list[int]]:
        return (places for log in sorted(self._places) for places in self._places[log])

    def _loaded(self, place: int) -> Any:
        return pickle.loads(self._pages.read(place)[0])

    def _answer(self, files: int, message: Claim | Page | LogEnd) -> bool:
        log = files, message.log
        with self._lock:
            is_unclaimed = log not in self._places
            pages = self._places.setdefault(log, [])
            if isinstance(message, Page):
                parts = (
                    message.for_index,
                    message.for_diagnosis,
                    message.rivals,
                    message.block_numbers,
                )
                pages.append([self._pages.write([part]) for part in parts])
                self._report.bytes_read += message.bytes_read
            elif isinstance(message, LogEnd):
                self.corrections |= message.corrections
                for number in message.headerless_numbers:
                    self._headerless.setdefault(number, set()).add(log)
        return is_unclaimed
