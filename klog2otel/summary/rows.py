"""One record as one row of the summary, with its names as they may be shown."""

from datetime import tzinfo

from klog2otel.common.times import MS, iso
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records import provenance
from klog2otel.records.kinds import Traced
from klog2otel.records.operations import Operation
from klog2otel.records.stalls import Stall
from klog2otel.records.starts import Milestone, Start
from klog2otel.render.attributes import error_message, error_type
from klog2otel.render.stalls import EVIDENCE_NAMES
from klog2otel.summary.result import Evidence, Place, RequestRow, StallRow, StartupRow

_USUAL_AFTER_PRIORITY_CLASSES_MS = 2000  # healthy first boots took up to 1.7 s


class Rows:
    def __init__(self, presenter: Presenter, zone: tzinfo) -> None:
        self.shown, self._zone = presenter, zone

    def time(self, time_ns: int) -> str:
        return iso(self.shown.time(time_ns), self._zone)

    def place(self, record: Traced, place: provenance.Place) -> Place:
        return {
            "trace_id": self.shown.trace_id(record),
            "start": self.time(record.start_ns),
            "end": self.time(record.end_ns),
            "duration_ms": record.duration_ns // MS,
            "server": self.shown.server(record.writer),
            "file": self.shown.file(place.file),
            "line": place.line,
        }

    def request(self, operation: Operation) -> RequestRow:
        shown, failure, request = self.shown, operation.failure, operation.subject.request
        status = operation.answer.status if operation.answer else None
        return {
            **self.place(operation, operation.place),
            "operation": operation.subject.name,
            "client": operation.client and shown.client(operation.client),
            "number": operation.number,
            "path": shown.path(request.path) if request and request.path else None,
            "error": shown.text(error_message(failure)) if failure else None,
            "error_type": error_type(failure, status) if failure else None,
            "probable": bool(failure and failure.probable),
        }

    def stall(self, stall: Stall) -> StallRow:
        timeouts = [request.subject.request for request in stall.requests if request.timed_out]
        evidence: list[Evidence] = [
            {
                "kind": EVIDENCE_NAMES[fact.kind],
                "took_ms": fact.took_ns // MS,
                "server": self.shown.server(fact.writer),
                "file": self.shown.file(fact.quote.place.file),
                "line": fact.quote.place.line,
            }
            for fact in stall.evidence
        ]
        return {
            **self.place(stall, self.shown.ids.opener(stall).place),
            "requests": len(stall.requests),
            "clients": stall.clients,
            "timeouts": len(timeouts),
            "leader_election_timeouts": sum(bool(r and r.election_lock) for r in timeouts),
            "released": stall.released,
            "released_within_ms": stall.released_within_ms,
            "end_inferred": stall.end_inferred,
            "evidence": evidence,
        }

    def startup(self, start: Start) -> StartupRow:
        def after_start(milestone: Milestone) -> int | None:
            reached = start.reached_ns.get(milestone)
            return None if reached is None else (reached - start.start_ns) // MS

        longest = max(start.phases, key=lambda phase: phase.end_ns - phase.start_ns, default=None)
        return {
            **self.place(start, start.first.place),
            "outcome": start.outcome,
            "error": start.failure and self.shown.text(start.failure),
            "waiting_for": start.waiting_for,
            "serving_ms": after_start(Milestone.SERVING),
            "caches_ms": after_start(Milestone.CACHES),
            "priority_classes_ms": after_start(Milestone.PRIORITY_CLASSES),
            "longest_phase": longest.name if longest else None,
            "longest_phase_ms": (longest.end_ns - longest.start_ns) // MS if longest else 0,
            "unexplained_ms": _unexplained_ms(start),
            "requests": len(start.requests),
        }


def _unexplained_ms(start: Start) -> int:
    """Unusually long time after the last milestone during which no slow request ran."""
    reached = start.reached_ns.get(Milestone.PRIORITY_CLASSES)
    if reached is None:
        return 0
    idle = 0
    for request in start.requests:
        idle += max(request.start_ns - reached, 0)
        reached = max(reached, request.end_ns)
    idle_ms = (idle + max(start.end_ns - reached, 0)) // MS
    return idle_ms if idle_ms >= _USUAL_AFTER_PRIORITY_CLASSES_MS else 0
