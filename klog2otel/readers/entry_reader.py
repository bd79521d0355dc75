"""Hands each entry of one log to the readers that may want it."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from klog2otel.common.limits import MAX_PROCESSES
from klog2otel.common.scratch import Recent
from klog2otel.common.search import Markers
from klog2otel.common.times import HOUR, OUT_OF_ORDER, QUARTER, SECOND
from klog2otel.readers import httplog
from klog2otel.readers.entries import Entry
from klog2otel.readers.error_groups import ErrorGroups
from klog2otel.readers.facts import FACT_RULES, classed, exits, fact_of
from klog2otel.readers.lifecycle import Lifecycle, milestone_of
from klog2otel.readers.milestones import MILESTONE_RULES, PREAMBLE_FILES, Reached
from klog2otel.readers.rules import Rules
from klog2otel.readers.store import STORE_RULES, StoreMerger
from klog2otel.readers.writers import COMPONENT_OF_CALLER, KnownProcess, Writers, writer_of
from klog2otel.records.facts import ErrorGroup, Fact, FactKind
from klog2otel.records.kinds import Record
from klog2otel.records.provenance import (
    API_SERVER,
    CORE,
    ETCD,
    UNKNOWN_COMPONENT,
    Activity,
    Origin,
    Place,
    Writer,
    program_called,
)

RULES: Rules[Any] = Rules(*FACT_RULES, *MILESTONE_RULES, *STORE_RULES)
MARKERS = tuple(dict.fromkeys((*(rule.marker for rule in RULES), *classed.MARKERS)))
SOURCE_FILES = frozenset((*COMPONENT_OF_CALLER, *PREAMBLE_FILES))
REMEMBERED_WORDINGS = 3000

_MARKED = Markers(MARKERS)
_MAX_CONTINUATION = 8000  # characters
# These have no header, and continue nothing.
_LAST_WORDS = re.compile(r"(?:panic|fatal error|Error): |\S+: \S+: \w+: Assertion ").match
_VERBOSE_FLAG = re.compile(r'FLAG: --v=\\?"(?:[2-9]|[1-9]\d)').match


@dataclass(slots=True)
class _Meaning:
    """What an entry tells wherever it stands. A sick log repeats a few entries, so this is kept."""

    reached: Reached | None
    fact: Fact | None
    is_request: bool
    quoted: str = ""
    group: ErrorGroup | None = None


class EntryReader:
    """An ordinary entry is an informational line that no rule marks. Such a line changes no
    result, unless it is a file's first or last, stands just before a line that does, or belongs
    to a process that is starting. So a prefilter may skip the others."""

    def __init__(
        self, writers: Writers, emit: Callable[[Record], None], asked: range | None
    ) -> None:
        self._writers, self._emit = writers, emit
        self._lifecycle, self._errors = Lifecycle(), ErrorGroups(asked)
        self._meanings: dict[Hashable, _Meaning] = {}
        self._lines_before = 0  # in the earlier files
        self._store = StoreMerger(emit)
        self._open: Entry | None = None  # later lines may continue it
        self._previous: Entry | None = None
        self._last_line = 0
        self._ordinary: Entry | None = None  # the latest, if no other entry has followed
        self._now_ns = 0
        self._times: Recent[Origin, int] = Recent()  # of its last line; `_now_ns` may be later
        self._last_origin = Origin()
        self._activities = Activities(emit)
        self._entry_count = 0  # a log that lost its line breaks has many on one line
        self.found_evidence = self.saw_verbose_flag = False

    @property
    def may_skip(self) -> bool:
        """Whether the open entry is ordinary, so that the lines that continue it are too."""
        entry = self._open
        if entry is None or not entry.pid or self._lifecycle.needs_every_line:
            return False
        return _is_ordinary(entry)

    def add(self, entry: Entry) -> None:
        earlier = self._open
        self._entry_count += 1
        if earlier and not entry.has_header and self._continues(earlier, entry):
            if len(earlier.more) < _MAX_CONTINUATION:
                earlier.more += "\n" + entry.message[:_MAX_CONTINUATION]
        else:
            self.close_entry()
            self._open = entry
        self._last_line = entry.line

    def close_entry(self) -> None:
        entry, self._open = self._open, None
        if entry is None:
            return
        if entry.time_ns and not entry.has_header:
            self._times.put(entry.origin, entry.time_ns)
        if not self.found_evidence and entry.origin.unit:
            self.found_evidence = program_called(entry.origin.unit) in CORE
        earlier, self._previous = self._previous, entry
        if not self._lifecycle.follows(entry) and entry.severity == "I":
            is_first = self._activities.is_empty and entry.has_header
            if not is_first and _is_ordinary(entry):
                self._ordinary = entry if entry.time_ns and entry.has_header else self._ordinary
                return
        self._note_last_ordinary()
        self._read(entry, earlier)

    def flush(self) -> None:
        """A block or the file's end follows."""
        self.close_entry()
        self._note_last_ordinary()

    def _note_last_ordinary(self) -> None:
        entry, self._ordinary = self._ordinary, None
        if entry and entry.time_ns:
            writer = writer_of(entry, self._writers.process(entry.origin, entry.pid))
            self.saw(writer, entry.place, entry.time_ns)

    def saw(self, writer: Writer, place: Place, time_ns: int) -> None:
        """Note that a process wrote a line."""
        if writer.origin is not self._last_origin:
            self._times.put(self._last_origin, self._time_before(self._last_origin))
        self._now_ns, self._last_origin = time_ns, writer.origin
        self._activities.add(writer, place, time_ns)

    def tick(self) -> None:
        self.close_entry()
        self._store.tick()

    def end_file(self) -> None:
        self.flush()
        self._activities.end_file()
        self._lines_before, self._last_line = self._lines_before + self._last_line, 0

    def finish(self) -> None:
        self._store.finish()
        for group in self._errors.finish(max(self._lines_before, self._entry_count)):
            self._emit(group)

    def _continues(self, earlier: Entry, entry: Entry) -> bool:
        if entry.origin != earlier.origin or entry.line > self._last_line + 1:
            return False
        is_cut = earlier.message.endswith(":") and entry.message[:1].isspace()
        may_go_on = earlier.has_header or is_cut or _LAST_WORDS(earlier.message)
        return bool(may_go_on) and not _LAST_WORDS(entry.message)

    def _read(self, entry: Entry, earlier: Entry | None) -> None:
        process = self._writers.process(entry.origin, entry.pid)
        on_own_clock = bool(entry.pid) or self._is_on_own_clock(entry, process)
        has_time = entry.time_ns is not None
        entry.time_ns = entry.time_ns or self._time_before(entry.origin)
        if entry.time_ns % SECOND == 0 and 0 < self._now_ns - entry.time_ns < SECOND:
            entry.time_ns = self._now_ns + 1  # a journal's time lacks its fraction
        writer = writer_of(entry, process)
        meaning = self._meaning_of(entry, writer)
        if on_own_clock and entry.time_ns:
            if progress := self._lifecycle.read(entry, meaning.reached, process, writer):
                self.saw_verbose_flag |= bool(_VERBOSE_FLAG(entry.message))
                if has_time or progress.milestone:
                    self._emit(progress)
                if meaning.reached:  # the line may have told who it is
                    writer = writer_of(entry, process)
                    meaning = self._meaning_of(entry, writer)
        if fact := meaning.fact:
            if earlier and fact.kind is FactKind.EXITED:
                self._read_before_exit(fact, earlier)
            self.found_evidence = True
            self._emit(fact if has_time else structs.replace(fact, has_own_time=False))
        if meaning.is_request:
            if request := httplog.request_in(entry, process.writer(API_SERVER)):
                self._emit(request)
        if not (entry.pid or meaning.group) and (told := STORE_RULES.first_reading(entry, writer)):
            self.found_evidence = True
            self._store.add(told)
        elif entry.severity != "I":  # a slow operation's warning is shown as its span
            meaning.group = meaning.group or self._errors.group_of(entry, writer, fact)
            self._errors.count(entry, meaning.group)
        meaning.quoted = entry.quoted
        if has_time and on_own_clock and (entry.has_header or fact):
            self.saw(writer, entry.place, entry.time_ns)
            self._store.advance(entry.time_ns)

    def _read_before_exit(self, exit_line: Fact, earlier: Entry) -> None:
        writer = writer_of(earlier, self._writers.process(earlier.origin, earlier.pid))
        if fact_of(earlier, writer) is None:  # else a rule or a class has read it
            if words := exits.words_before_exit(exit_line, earlier, writer):
                self._emit(words)

    def _meaning_of(self, entry: Entry, writer: Writer) -> _Meaning:
        """Its fact has this entry's time and place."""
        wording = entry.wording()
        if known := self._meanings.get((wording, writer)):
            entry.quoted = known.quoted
            if known.fact:
                known.fact = structs.replace(known.fact, quote=entry.quote())
            return known
        entry.quoted = ""
        fact = fact_of(entry, writer)
        is_request = bool(entry.pid or entry.fields) and httplog.is_request(entry)
        meaning = _Meaning(milestone_of(entry, writer), fact, is_request, entry.quoted)
        if wording and entry.time_ns and (fact is None or fact.quote == entry.quote()):
            self._meanings[wording, writer] = meaning
            if len(self._meanings) > REMEMBERED_WORDINGS:
                self._meanings.clear()
        return meaning

    def _time_before(self, origin: Origin) -> int:
        """For a line with no time, such as a panic's. Another container's time is not its own."""
        if origin.covers(self._last_origin) and origin != self._last_origin:
            return self._now_ns  # it lacks the envelope of the entry that it continues
        if origin.unit and self._last_origin.unit and origin.host == self._last_origin.host:
            return self._now_ns  # a journal is in order, even if its dates cannot be read
        return max(self._times.get(origin) or 0, self._now_ns * (origin == self._last_origin))

    def _is_on_own_clock(self, entry: Entry, process: KnownProcess) -> bool:
        """False for a line of another logger in a klog process, if its time is off by a whole zone.
        That logger prints its zone, while klog's lines may have been read in a wrong one."""
        if not process.pid or entry.time_ns is None:
            return True
        return not _looks_like_zone(abs(entry.time_ns - self._now_ns))


def _looks_like_zone(gap_ns: int) -> bool:
    return gap_ns > OUT_OF_ORDER and (gap_ns + OUT_OF_ORDER) % QUARTER < 2 * OUT_OF_ORDER


def _is_ordinary(entry: Entry) -> bool:
    if entry.severity != "I" or entry.source_file in SOURCE_FILES:
        return False
    return not (_MARKED.found_in(entry.text) or httplog.is_notable(entry))


class Activities:
    """The first and the last line of each process in a file."""

    def __init__(self, emit: Callable[[Activity], None]) -> None:
        self._emit = emit
        self._open: dict[tuple[Origin, str | None, bool], Activity] = {}
        self._last: Activity | None = None

    @property
    def is_empty(self) -> bool:
        return not self._open

    def add(self, writer: Writer, place: Place, time_ns: int) -> None:
        known = self._last
        if known is None or known.writer is not writer:
            known = self._last = self._activity_of(writer, place, time_ns)
        known.joined_lines += place.line == known.last.line and place is not known.last
        if time_ns >= known.end_ns:
            if not known.hours or time_ns // HOUR > known.hours[-1]:
                known.hours.append(time_ns // HOUR)
            known.last, known.end_ns = place, time_ns
        elif time_ns < known.start_ns:
            known.first, known.start_ns = place, time_ns

    def end_file(self) -> None:
        for activity in self._open.values():
            self._emit(activity)
        self._open, self._last = {}, None

    def _activity_of(self, writer: Writer, place: Place, time_ns: int) -> Activity:
        key = writer.origin, writer.pid, writer.component == ETCD
        if key not in self._open:
            if len(self._open) >= MAX_PROCESSES:
                self._emit(self._open.pop(next(iter(self._open))))
            self._open[key] = Activity(writer, place, place, time_ns, time_ns)
        elif writer.component != UNKNOWN_COMPONENT:
            self._open[key].writer = writer  # a later line knows more about it
        return self._open[key]
