"""Requests that the audit log saw arrive, and whose answer has not come yet."""

from collections import deque
from datetime import datetime, timedelta
from typing import NamedTuple

from klog2otel.readers.audit.events import Event, Rest
from klog2otel.records.operations import SLOW_NS
from klog2otel.records.provenance import Place

_LONGEST_REQUEST = timedelta(seconds=65)  # the server gives up after 60 s, unless told otherwise
_PATIENCE = timedelta(minutes=30)
_SLOW = timedelta(microseconds=SLOW_NS // 1000)
_RESTART = timedelta(seconds=2)  # a shorter silence is too short for a server to come back
_MAX_WAITING = 10_000  # a server admits 600 requests at once by default, and queues some more
_MAX_SILENCES = 4000


class Arrival(NamedTuple):
    event: Event
    rest: Rest
    place: Place


class Unanswered(NamedTuple):
    arrival: Arrival
    last_alive: datetime  # when its server is last known to have run
    is_overdue: bool  # else the log only ended too soon after it


class Arrivals:
    def __init__(self) -> None:
        self.waiting: dict[str, Arrival] = {}  # by audit id, oldest first
        self._silences: deque[tuple[datetime, datetime]] = deque(maxlen=_MAX_SILENCES)

    def note_silence(self, start: datetime, end: datetime) -> None:
        self._silences.append((start, end))

    def unanswered(self, now: datetime, log_ended: bool) -> list[Unanswered]:
        """Takes out those whose answer is not expected any more."""
        found = []
        while self.waiting:
            audit_id = next(iter(self.waiting))
            received = self.waiting[audit_id].event.received
            if not (log_ended or now - received > _PATIENCE or len(self.waiting) > _MAX_WAITING):
                break
            arrival = self.waiting.pop(audit_id)
            last_alive = self._last_alive(received, now)
            found.append(Unanswered(arrival, last_alive, now - received >= _SLOW))
        return found

    def _last_alive(self, received: datetime, now: datetime) -> datetime:
        """A server that dies falls silent, so its death is taken to begin the longest silence."""
        deadline = received + _LONGEST_REQUEST
        during = [
            (end - start, start) for start, end in self._silences if received <= start <= deadline
        ]
        if now <= deadline and not any(length > _RESTART for length, _ in during):
            return now  # the log ends with the request still open
        return max(during)[1] if during else received
