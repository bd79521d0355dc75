"""Requests that the audit log saw arrive. One that is never answered died with its server."""

from collections import deque
from datetime import datetime, timedelta
from typing import NamedTuple

from klog2otel.readers.audit.events import Event, Rest
from klog2otel.records.operations import SLOW_NS
from klog2otel.records.provenance import Place

_LONGEST_REQUEST = timedelta(seconds=65)  # the server gives up after 60 s, unless told otherwise
_PATIENCE = timedelta(minutes=30)
_SLOW = timedelta(microseconds=SLOW_NS // 1000)
_MAX_WAITING = 10_000  # a server admits 600 requests at once by default, and queues some more
_MAX_SILENCES = 4000


class Arrival(NamedTuple):
    event: Event
    rest: Rest
    place: Place


class Arrivals:
    def __init__(self) -> None:
        self.waiting: dict[str, Arrival] = {}  # by audit id, oldest first
        self._silences: deque[tuple[datetime, datetime]] = deque(maxlen=_MAX_SILENCES)

    def note_silence(self, start: datetime, end: datetime) -> None:
        self._silences.append((start, end))

    def unanswered(self, now: datetime, log_ended: bool) -> list[tuple[Arrival, datetime, bool]]:
        """Those that have waited long enough. Each comes with the last time at which its server
        was alive, and with whether its answer is overdue or the log only ended too soon."""
        found = []
        while self.waiting:
            audit_id = next(iter(self.waiting))
            received = self.waiting[audit_id].event.received
            if not (log_ended or now - received > _PATIENCE or len(self.waiting) > _MAX_WAITING):
                break
            arrival = self.waiting.pop(audit_id)
            found.append((arrival, self._last_alive(received, now), now - received >= _SLOW))
        return found

    def _last_alive(self, received: datetime, now: datetime) -> datetime:
        """A server that dies falls silent, so its death is taken to begin the longest silence."""
        deadline = received + _LONGEST_REQUEST
        during = [
            (end - start, start) for start, end in self._silences if received <= start <= deadline
        ]
        if now <= deadline and not any(length > 4 * _SLOW for length, _ in during):
            return now  # the log ends with the request still open
        return max(during)[1] if during else received
