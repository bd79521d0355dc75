"""Follows each process from its first lines until it is up, and reports its progress."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.common.times import MINUTE
from klog2otel.readers.entries import Entry
from klog2otel.readers.milestones import MILESTONE_RULES, PREAMBLE_FILES, Reached
from klog2otel.readers.writers import KnownProcess
from klog2otel.records.provenance import (
    API_SERVER,
    CONTROLLER_MANAGER,
    ETCD,
    SCHEDULER,
    Origin,
    Writer,
)
from klog2otel.records.starts import API_SERVER_PROOFS, OPENINGS, Progress
from klog2otel.records.starts import Milestone as M

_PATIENCE = 30 * MINUTE  # a start that shows no milestone for this long is no longer followed
_SEARCHED_LENGTH = 2000  # a milestone stands at the start of its message
_MAX_UNPROVEN_LINES = 2000
_OPENINGS = {*OPENINGS, M.SETUP}
_COMPONENTS = {M.MANAGER_BEGAN: CONTROLLER_MANAGER, M.SCHEDULER_BEGAN: SCHEDULER}
_BEGINNINGS = {*_OPENINGS, *_COMPONENTS, M.ETCD_PREAMBLE, M.ETCD_BEGAN}
_DETAILS = (M.NO_CONNECTION, M.NOT_READY, M.FIRST_WRITE, M.CREATED, M.SERVICE_CREATED)
_SCHEDULER_STOPPED = "finished without leader elect"  # it prints an orderly stop as an error
_FAILED_START = re.compile(r"PostStartHook|[Ee]rror (?:building|starting) controller").search
_ENDINGS = (M.READY, M.PRIORITY_CLASSES, M.DIED, M.STOPPED)


@dataclass(slots=True)
class _Followed:
    process: KnownProcess
    until_ns: int = 0  # up to then, its warnings may belong to a start
    every_line: bool = False  # any line may be its last, so none is skipped
    unproven_lines: int | None = 0  # None once it is known to be an API server
    version: str | None = None

    def learn(self, entry: Entry, milestone: M | None, subject: str) -> None:
        """What a line tells of who the process is."""
        process = self.process
        if milestone is M.VERSION:
            self.version = self.version or subject
        proves = milestone in API_SERVER_PROOFS or (milestone is M.GO_SETTINGS and self.version)
        if proves or (milestone is M.VERSION and self.unproven_lines is None):
            self.unproven_lines = None
            process.learn(component=API_SERVER, version=self.version)
        if milestone is M.EXTERNAL_HOST:
            self.version = None
            process.learn(address=None if _is_loopback(subject) else subject or None)
        elif milestone is M.ETCD_BEGAN:
            name = entry.value("name")[:253]
            own_name = None if name in ("", "default") else name
            process.learn(etcd_version=subject or None, etcd_name=own_name)
        elif milestone in _COMPONENTS and process.component != API_SERVER:
            process.learn(component=_COMPONENTS[milestone], version=subject or None)

    def follow(self, milestone: M | None) -> None:
        """Every line counts for as long as it may be an API server that is starting."""
        if milestone in _OPENINGS and not self.every_line:
            self.every_line = True
            self.unproven_lines = None if milestone in API_SERVER_PROOFS else 0
        elif milestone in _ENDINGS:
            self.every_line = False
        elif self.unproven_lines is not None:
            self.unproven_lines += 1
            if milestone in _COMPONENTS or self.unproven_lines > _MAX_UNPROVEN_LINES:
                self.every_line = False


class Lifecycle:
    def __init__(self) -> None:
        self._followed: dict[KnownProcess, _Followed] = {}
        self._starting: dict[tuple[Origin, str | None], KnownProcess] = {}

    @property
    def needs_every_line(self) -> bool:
        return bool(self._starting)

    def follows(self, entry: Entry) -> bool:
        """Whether this entry's process is starting, so that even its ordinary lines are reported.
        It must be called for every entry, since it also gives up on starts that take too long."""
        if not self._starting:
            return False
        for process in list(self._starting.values()) if entry.pid else ():
            if (entry.time_ns or 0) > self._followed[process].until_ns:
                self._forget(process)
        return (entry.origin, entry.pid) in self._starting

    def read(
        self, entry: Entry, reached: Reached | None, process: KnownProcess, writer: Writer
    ) -> Progress | None:
        followed = self._followed.get(process)
        if not (reached or followed):
            return None
        milestone, subject = reached or (None, "")
        time = entry.time_ns or 0
        if followed and time > followed.until_ns:
            self._forget(process)
            followed = None
        if milestone in _BEGINNINGS:
            if followed is None and len(self._followed) >= MAX_PROCESSES:
                self._forget(next(iter(self._followed)))
            followed = followed or self._followed.setdefault(process, _Followed(process))
            followed.until_ns = time + _PATIENCE
        if followed:
            followed.learn(entry, milestone, subject)
            followed.follow(milestone)
            if followed.every_line:
                self._starting[process.origin, process.pid] = process
            else:
                self._starting.pop((process.origin, process.pid), None)
            is_api_server = process.component == API_SERVER
            shown = ETCD if writer.component == ETCD else API_SERVER if is_api_server else None
            writer = process.writer(shown)
        if milestone in _DETAILS and not (followed and process.component == API_SERVER):
            milestone = None
        if milestone or (followed and (followed.every_line or entry.severity != "I")):
            fails_start = milestone is M.DIED and bool(_FAILED_START(entry.text))
            return Progress(writer, entry.quote(), entry.caller, milestone, subject, fails_start)
        return None

    def _forget(self, process: KnownProcess) -> None:
        del self._followed[process]
        self._starting.pop((process.origin, process.pid), None)


def milestone_of(entry: Entry, writer: Writer) -> Reached | None:
    if entry.severity in "EF" and _SCHEDULER_STOPPED in entry.text:
        return Reached(M.STOPPED)
    if entry.severity == "F":
        return Reached(M.DIED)
    if reached := MILESTONE_RULES.first_reading(entry, writer, entry.message[:_SEARCHED_LENGTH]):
        return reached
    return Reached(M.PREAMBLE) if entry.source_file in PREAMBLE_FILES else None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
