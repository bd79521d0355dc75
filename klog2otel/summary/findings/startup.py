"""The API server's worst start."""

from klog2otel.common.text import shortened
from klog2otel.summary.data import StartupRow
from klog2otel.summary.findings.context import Context, Gravity, Ranked
from klog2otel.summary.rows import startup_row
from klog2otel.summary.wording import seconds

_SLOW_START_MS = 15_000  # healthy starts in the reference logs take 2 to 7 s
_NEXT_FOR_PHASE = {
    "configure": "certificates, CPU limits, and whether etcd could be reached.",
    "install APIs": "whether etcd was up and quick, and the server's CPU limit.",
    "prepare to serve": "the server's CPU limit; it builds its OpenAPI documents here.",
    "sync caches": "the longest wait span in the startup trace, and how many objects it lists.",
    "bootstrap": "/readyz?verbose during a start, and etcd's write latency.",
}
_NEXT_IN_STARTUP = "the lines that the server logged during this start."


def worst_startup(context: Context) -> Ranked | None:
    if not context.startups:
        return None
    start = context.startups[0]
    row = startup_row(start, False, context.shown)
    took, began = seconds(row["duration_ms"]), context.shown.at(start.start_ns)
    if row["error"]:
        failed, count = sum(bool(s.failure) for s in context.startups), len(context.startups)
        text = f"The startup at {began} failed after {took}: {shortened(row['error'], 300)}."
        text += f" {failed} of {count} starts failed." * (count > 1)
        incident = context.incident_during(start.writer, start.end_ns, start.end_ns)
        return context.ranked(Gravity.OUTAGE, "startup", text, _NEXT_IN_STARTUP, row, incident)
    gravity = Gravity.NOTABLE if row["duration_ms"] >= _SLOW_START_MS else Gravity.ROUTINE
    if start.outcome == "unfinished":
        waiting = f", still waiting for: {row['waiting_for']}" if start.waiting_for else ""
        text = f"The log ends {took} into the startup at {began}{waiting}."
        return context.ranked(gravity, "startup", text, "the rest of the log.", row)
    length = took if start.outcome == "ready" else f"at least {took} (ready not logged)"
    text = f"The startup at {began} took {length}{_longest_part(row)}."
    step = _NEXT_FOR_PHASE.get(row["longest_phase"] or "", _NEXT_IN_STARTUP)
    return context.ranked(gravity, "startup", text, step, row)


def _longest_part(row: StartupRow) -> str:
    text = ""
    if row["longest_phase"]:
        text += f"; its longest part was {row['longest_phase']}, {seconds(row['longest_phase_ms'])}"
    if row["unexplained_ms"]:
        text += f", with {seconds(row['unexplained_ms'])} unexplained after the priority classes"
    return text
