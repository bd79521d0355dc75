"""The state of each server over time: running, paused, silent, stopped, dead, or without a log.

Its starts are not among them, since they have traces of their own.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from klog2otel.common.text import shortened
from klog2otel.common.times import MINUTE, SECOND
from klog2otel.records.incidents import Incident, Pause, Rejected
from klog2otel.records.kinds import Conclusion
from klog2otel.records.provenance import Activity, Server, Writer
from klog2otel.records.starts import HowEnded, ProcessRun
from klog2otel.viewer.citing import Citing
from klog2otel.viewer.data import Item, PageDetails, Shown, milliseconds

_State = Literal["running", "starting", "paused", "no sign", "no log", "stopped", "dead", "died"]

MAX_RECORDS = 20_000
_MAX_NOTE = 300
_LEAST_HOLE_NS = MINUTE  # a shorter silence between two files is usual
_LEAST_EDGE_NS = SECOND  # no two logs begin or end at the same instant
_ENDINGS: dict[HowEnded | None, str] = {
    "stopped": "was stopped in order",
    "quit": "exited",
    "killed": "was killed",
    "timed out": "was stopped, since its start timed out",
    "vanished": "ended without a word, at some time before its next start",
}
_CUT_SHORT = ("stopped", "quit", "killed")
# A quiet process may have lived long after its last line, so `died` says only that it did.
_AFTER: dict[HowEnded | None, _State] = {"stopped": "stopped", "vanished": "died"}
_NOTES: dict[_State, str] = {
    "running": "Its log goes on through this time. That need not mean that it was healthy.",
    "paused": "It stood still. No line says so; the incident tells how that is inferred.",
    "no sign": "Nothing shows its state at this time. It may have been quiet, or its log is cut.",
    "no log": "No log of this server covers this time, so nothing is known of it.",
}


class _Stretch(NamedTuple):
    state: _State
    writer: Writer
    start_ns: int
    end_ns: int
    ended: ProcessRun | None = None  # the run whose end it begins with
    is_last: bool = False  # no start follows that end


class Runs:
    def __init__(self, citing: Citing) -> None:
        self._citing = citing
        self._records: list[ProcessRun | Activity] = []
        self._pauses: list[Pause] = []

    @property
    def is_full(self) -> bool:
        return len(self._records) + len(self._pauses) > MAX_RECORDS

    def add(self, record: Conclusion) -> None:
        if isinstance(record, ProcessRun | Activity) and record.start_ns and not self.is_full:
            self._records.append(record)
        elif isinstance(record, Incident | Rejected) and not self.is_full:
            self._pauses += (record.incident if isinstance(record, Rejected) else record).pauses

    def items(self, start_ns: int, end_ns: int) -> Iterator[Shown]:
        """For logs that cover that time. A part of the states would mislead, so a full page has
        none. Outside --since and --until the runs are not known."""
        citing, settings = self._citing, self._citing.presenter.settings
        stretches = () if self.is_full else self._stretches(start_ns, end_ns)
        for number, stretch in enumerate(stretches, 1):
            since_ns = max(stretch.start_ns, settings.since_ns or start_ns)
            until_ns = min(max(stretch.start_ns, stretch.end_ns), settings.until_ns or end_ns)
            if since_ns <= until_ns:
                item = Item(
                    id=f"state-{number}",
                    kind="state",
                    name=stretch.state,
                    server=citing.number(stretch.writer),
                    start=citing.time(since_ns),
                    length=milliseconds(until_ns - since_ns),
                    failed=stretch.state in ("dead", "died"),
                    note=self._how(stretch.ended) if stretch.ended else _NOTES.get(stretch.state),
                    is_last=stretch.is_last,
                )
                yield item, self._last_words(stretch.ended) if stretch.ended else None

    def _stretches(self, start_ns: int, end_ns: int) -> Iterator[_Stretch]:
        of_server: dict[Server, list[ProcessRun | Activity]] = defaultdict(list)
        file_starts: dict[str, int] = {}
        machines: dict[Server, str | None] = {}
        for record in sorted(self._records, key=lambda record: record.start_ns):
            server = self._citing.presenter.servers.of(record.writer)
            of_server[server].append(record)
            machines[server] = machines.get(server) or record.writer.machine
            if isinstance(record, Activity):
                file_starts.setdefault(record.first.file, record.start_ns)
        self._pauses.sort(key=lambda pause: pause.start_ns)
        for server, records in of_server.items():
            logs = [record for record in records if isinstance(record, Activity)]
            runs = [record for record in records if isinstance(record, ProcessRun)]
            writer, seen_ns = (runs or logs)[0].writer, records[0].start_ns
            # In a file of several programs, ordinary lines are skipped, and its first may be one.
            given_ns = min([seen_ns, *(file_starts[log.first.file] for log in logs)])
            yield from _gap("no log", writer, start_ns, given_ns)
            yield from _gap("no sign", writer, given_ns, seen_ns)
            pauses = [
                (state, pause)
                for pause in self._pauses
                if (state := _state_during(pause, server, machines))
            ]
            for stretch in _of_runs(runs, logs, seen_ns, end_ns):
                yield from _interrupted(stretch, pauses)

    def _how(self, run: ProcessRun) -> str:
        is_failed_start = run.saw_start and not run.ready_ns and run.how_ended in _CUT_SHORT
        how = _ENDINGS[run.how_ended] + " while starting" * is_failed_start
        last_words = run.last_line.text if run.last_line and run.how_ended == "quit" else ""
        reason = self._citing.presenter.text(run.reason or last_words)
        return shortened(f"{how}: {reason}" if reason else how, _MAX_NOTE)

    def _last_words(self, run: ProcessRun) -> PageDetails:
        if run.last_line is None:
            unseen = "No line tells of this end. Its log stops here, and a new start follows."
            return PageDetails([], [], [], "", source=unseen)
        citation = self._citing.citation(run.writer, run.last_line.place)
        return PageDetails([], [self._citing.line(run.writer, run.last_line)], [], citation)


def _of_runs(
    runs: list[ProcessRun], logs: list[Activity], seen_ns: int, end_ns: int
) -> Iterator[_Stretch]:
    # Without its runs, nothing tells a rotation from a restart.
    holes = list(_holes(logs, _LEAST_HOLE_NS if runs else _LEAST_EDGE_NS))
    last_line_ns = max((log.end_ns for log in logs), default=0)
    if not runs:  # its starts and ends are not followed, so only its lines show that it ran
        runs = [ProcessRun(writer=logs[0].writer, start_ns=seen_ns, end_ns=0, saw_start=False)]
    if runs[0].saw_start:  # its audit log may begin before that
        yield from _gap("no sign", runs[0].writer, seen_ns, runs[0].start_ns)
    for run, later in zip_longest(runs, runs[1:]):
        writer, last_ns = run.writer, run.end_ns
        if later is None and run.how_ended is None:
            last_ns = max(last_ns, last_line_ns)
        state: _State = "starting" if run.saw_start and not run.ready_ns else "running"
        time_ns = run.ready_ns or (
            seen_ns if run is runs[0] and not run.saw_start else run.start_ns
        )
        for hole_start, hole_end in holes:
            if time_ns <= hole_start and hole_end <= last_ns:
                yield _Stretch(state, writer, time_ns, hole_start)
                yield _Stretch("no sign", writer, hole_start, hole_end)
                time_ns = hole_end
        yield _Stretch(state, writer, min(time_ns, last_ns), last_ns)
        until_ns = later.start_ns if later else end_ns
        if run.how_ended in _ENDINGS:
            state = _AFTER.get(run.how_ended, "dead")
            yield _Stretch(state, writer, run.end_ns, until_ns, run, is_last=later is None)
        else:
            yield from _gap("no sign", writer, last_ns, until_ns)


def _gap(state: _State, writer: Writer, start_ns: int, end_ns: int) -> Iterator[_Stretch]:
    if end_ns - start_ns > _LEAST_EDGE_NS:
        yield _Stretch(state, writer, start_ns, end_ns)


def _holes(logs: list[Activity], least_ns: int) -> Iterator[tuple[int, int]]:
    reached_ns = 0
    for log in logs:
        if reached_ns and log.start_ns - reached_ns > least_ns:
            yield reached_ns, log.start_ns
        reached_ns = max(reached_ns, log.end_ns)


def _state_during(
    pause: Pause, server: Server, machines: dict[Server, str | None]
) -> _State | None:
    """None if the pause says nothing of this server."""
    if server == pause.server:
        return "no sign" if pause.of == "log" else "paused"
    if pause.of != "machine" or server.control_plane != pause.server.control_plane:
        return None
    own, paused = machines[server], machines.get(pause.server)
    if own == paused:  # where no log names a machine, there is usually only one
        return "paused"
    return None if own and paused else "no sign"


def _interrupted(stretch: _Stretch, pauses: list[tuple[_State, Pause]]) -> Iterator[_Stretch]:
    """Lines before and after a pause do not show that a server ran in between."""
    for state, pause in pauses if stretch.state in ("running", "starting") else ():
        start_ns, end_ns = max(pause.start_ns, stretch.start_ns), min(pause.end_ns, stretch.end_ns)
        if end_ns - start_ns > _LEAST_EDGE_NS:
            yield stretch._replace(end_ns=start_ns)
            yield _Stretch(state, stretch.writer, start_ns, end_ns)
            stretch = stretch._replace(start_ns=end_ns)
    yield stretch
