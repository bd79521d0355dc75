"""Requests that the audit log saw arrive, and whose answer has not come yet.

A missing answer has two explanations: the server died with the request open, or a line was lost.
Only the first is a wait.
"""

from collections import defaultdict, deque
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from klog2otel.readers.audit.events import AuditEvent, Rest
from klog2otel.records.operations import SLOW_NS
from klog2otel.records.provenance import Place
from klog2otel.records.traffic import WRITES

_LONGEST_REQUEST = timedelta(seconds=65)  # the server gives up after 60 s, unless told otherwise
_PATIENCE = timedelta(minutes=30)
_SLOW = timedelta(microseconds=SLOW_NS // 1000)
_RESTART = timedelta(seconds=2)  # a shorter silence is too short for a server to come back
_UNUSUAL = 10  # times the mean gap between answers
_OVERTAKERS = 3  # later requests, whose answers show that the server kept answering
_FILTERED_SHARE = 0.1  # of the answers; a log that lacks more says nothing by lacking one
_MAX_WAITING = 10_000  # a server admits 600 requests at once by default, and queues some more
_MAX_SILENCES = 4000


class Arrival(Struct, gc=False):
    event: AuditEvent
    rest: Rest
    place: Place


class _Silence(NamedTuple):
    start: datetime
    length: timedelta
    overtaken_until: dict[str, datetime]  # by kind: requests that arrived before were overtaken


class Arrivals:
    def __init__(self) -> None:
        self.waiting: dict[str, Arrival] = {}  # by audit id, oldest first
        self.lost = 0  # the answers that must have been given, though the log lacks them
        self.first_lost: Place | None = None
        self.answers = 0
        self.first_seen: datetime | None = None
        self._silences: deque[_Silence] = deque(maxlen=_MAX_SILENCES)
        self._answered: dict[str, deque[datetime]] = defaultdict(lambda: deque(maxlen=_OVERTAKERS))

    def answered_like(self, verb: str) -> deque[datetime]:
        """The caller adds to this the arrival of each request with that verb that is served."""
        return self._answered[_kind_of(verb)]

    def note_silence(self, start: datetime, end: datetime) -> None:
        if end - start > _RESTART:
            self._silences.append(self._silence(start, end - start))

    def unanswered(self, now: datetime, log_ended: bool) -> list[tuple[Arrival, datetime | None]]:
        """Takes out those whose answer is not expected any more, each with the end of its wait."""
        found = []
        while self.waiting:
            audit_id = next(iter(self.waiting))
            received = self.waiting[audit_id].event.received
            if not (log_ended or now - received > _PATIENCE or len(self.waiting) > _MAX_WAITING):
                break
            arrival = self.waiting.pop(audit_id)
            is_overdue = now - received >= _SLOW  # else the log only ended too soon after it
            end = self._end_of_wait(arrival.event, now) if is_overdue else None
            if is_overdue and end is None:
                self.lost, self.first_lost = self.lost + 1, self.first_lost or arrival.place
            found.append((arrival, end))
        is_filtered = self.lost > max(_FILTERED_SHARE * self.answers, _OVERTAKERS)
        return [(arrival, None if is_filtered else end) for arrival, end in found]

    def _end_of_wait(self, request: AuditEvent, now: datetime) -> datetime | None:
        """A server that dies falls silent, so its death is taken to begin the longest silence."""
        received, span = request.received, now - (self.first_seen or now)
        deaths = (
            silence
            for silence in self._silences
            if received <= silence.start <= received + _LONGEST_REQUEST
            and silence.length * max(self.answers, _UNUSUAL) >= _UNUSUAL * (span - silence.length)
        )
        end = max(deaths, key=lambda silence: silence.length, default=None)
        if end is None and now <= received + _LONGEST_REQUEST:
            end = self._silence(now, timedelta())  # the log ends with the request still open
        if end is None or received < end.overtaken_until.get(_kind_of(request.verb), received):
            return None
        return end.start

    def _silence(self, start: datetime, length: timedelta) -> _Silence:
        full = (item for item in self._answered.items() if len(item[1]) == _OVERTAKERS)
        return _Silence(start, length, {kind: min(times) - _SLOW for kind, times in full})


def _kind_of(verb: str) -> str:
    """A server can read while its writes hang, and list from its cache while both do."""
    return "write" if verb in WRITES else "list" if verb == "list" else "get"
