"""Which pieces a worker may send, and when."""

import time

from klog2otel.batch.ledger import Ledger
from klog2otel.batch.pieces import Piece
from klog2otel.batch.tasks import Grant


class Claims:
    """A piece is granted if it outranks what the ledger holds and what other units have in flight.

    Each unit has at most one batch in flight.
    """

    def __init__(self, ledger: Ledger, force: bool, max_rate: float | None) -> None:
        self._ledger, self._force, self._max_rate = ledger, force, max_rate
        self._ranks_in_flight: dict[bytes, int] = {}
        self._granted: dict[int, list[Piece]] = {}  # by unit
        self._next_send = 0.0

    def grant(self, unit: int, pieces: list[Piece]) -> Grant:
        sent = self._ledger.ranks([piece.key for piece in pieces], this_run_only=self._force)
        wanted, in_flight = [], self._ranks_in_flight
        granted = self._granted[unit] = []
        for piece in pieces:
            key, rank, _ = piece
            wanted.append(rank > sent.get(key, -1) and rank > in_flight.get(key, -1))
            if wanted[-1]:
                in_flight[key] = rank
                granted.append(piece)
        if not self._max_rate:
            return Grant(wanted)
        now = time.monotonic()
        self._next_send = max(self._next_send, now) + self.spans_in_flight(unit) / self._max_rate
        return Grant(wanted, self._next_send - now)

    def spans_in_flight(self, unit: int) -> int:
        return sum(piece.span_count for piece in self._granted.get(unit, ()))

    def record(self, unit: int) -> None:
        """The unit's batch was accepted."""
        self._ledger.record(self._granted.get(unit, ()), unit)

    def release(self, unit: int) -> None:
        for piece in self._granted.pop(unit, ()):
            self._ranks_in_flight.pop(piece.key, None)
