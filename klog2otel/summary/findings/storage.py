"""The worst stall, and the datastore's own account of its slow work."""

from klog2otel.common.text import counted
from klog2otel.common.times import MS
from klog2otel.records.facts import FactKind
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.summary.data import StallRow
from klog2otel.summary.findings.context import STORAGE_CAUSES, Context, Gravity, Ranked
from klog2otel.summary.incidents.next_step import for_slow_storage, next_step
from klog2otel.summary.rows import place_of, stall_row
from klog2otel.summary.shown import Shown
from klog2otel.summary.wording import one_line, seconds

_BLIP_MS = 1000
_NEXT_FOR_SLOW_SYNC = "the disk under etcd."
_NEXT_FOR_SLOW_ETCD = "etcd's disk, CPU and peers; its line does not say which."


def worst_stall(context: Context) -> Ranked | None:
    if not context.stalls:
        return None
    stall, shown, coverage = context.stalls[0], context.shown, context.totals.coverage
    row, period = stall_row(stall, shown), (stall.start_ns, stall.end_ns)
    length = "at least " * stall.end_inferred + seconds(row["duration_ms"])
    clients = f" from {counted(stall.clients, 'client')}" if stall.clients else ""
    text = (
        f"Storage stalled for {length} at {shown.window(*period)}{_outcome(row)}."
        f" {counted(stall.request_count, 'request')}{clients} waited; {stall.released} ended"
        f" within {stall.released_within_ms} ms of each other."
    )
    step = for_slow_storage(stall.writer.control_plane, *period, coverage, shown)
    if stall.evidence:
        is_sync, told = stall.evidence[0].kind is FactKind.SLOW_SYNC, row["evidence"][0]
        text += (
            f" etcd logged a slow {'disk sync' if is_sync else 'request'} of"
            f" {seconds(told['took_ms'])} ({told['citation']})."
        )
        step = _NEXT_FOR_SLOW_SYNC if is_sync else _NEXT_FOR_SLOW_ETCD
    incident = context.incident_during(stall.writer, *period, *STORAGE_CAUSES)
    if incident and incident.cause != "storage":
        step = next_step(incident, coverage, shown)
    is_blip = row["duration_ms"] < _BLIP_MS
    gravity = Gravity.OUTAGE if stall.timeouts else Gravity.ROUTINE if is_blip else Gravity.NOTABLE
    return context.ranked(gravity, "stall", text, step, row, incident)


def _outcome(stall: StallRow) -> str:
    if timeouts := stall["timeouts"]:
        all_elections = stall["leader_election_timeouts"] == timeouts
        noun = "leader-election request" if all_elections else "request"
        return f" and {counted(timeouts, noun)} timed out"
    return ", a blip with no timeout" * (stall["duration_ms"] < _BLIP_MS)


def slow_datastore(context: Context) -> Ranked | None:
    store, shown = context.totals.store, context.shown
    if store.slowest is None or store.slowest_traced_in is None:
        return _slow_syncs(context)
    slowest, is_sql = store.slowest, store.slowest.evidence == "sql"
    logged = counted(store.count, "slow SQL statement" if is_sql else "slow operation")
    text = (
        f"{'kine' if is_sql else 'etcd'} logged {logged}. The longest took"
        f" {seconds(slowest.duration_ns // MS)} at {shown.at(slowest.start_ns)}:"
        f" {_described(slowest, shown)}."
    )
    step = "the database's disk, its size and its locks." if is_sql else _NEXT_FOR_SLOW_ETCD
    if syncs := context.totals.slow_syncs.records():
        text += f" {_told_of_syncs(context.totals.slow_syncs.count, syncs[0].took_ns)}"
        step = _NEXT_FOR_SLOW_SYNC
    place = place_of(slowest, shown)
    place["trace_id"] = shown.presenter.trace_id(store.slowest_traced_in)
    period = slowest.start_ns, slowest.end_ns
    incident = context.incident_during(store.slowest_traced_in.writer, *period, *STORAGE_CAUSES)
    gravity = Gravity.NOTABLE if slowest.duration_ns >= SLOW_NS or syncs else Gravity.ROUTINE
    return context.ranked(gravity, "datastore", text, step, place, incident)


def _slow_syncs(context: Context) -> Ranked | None:
    if not (syncs := context.totals.slow_syncs.records()):
        return None
    worst = syncs[0]
    period = worst.time_ns - worst.took_ns, worst.time_ns
    cited = context.shown.cited(worst.writer, worst.quote.place, worst.time_ns)
    return context.ranked(
        Gravity.NOTABLE,
        "datastore",
        _told_of_syncs(context.totals.slow_syncs.count, worst.took_ns),
        _NEXT_FOR_SLOW_SYNC,
        context.place_without_trace(cited, *period),
        context.incident_during(worst.writer, *period, *STORAGE_CAUSES),
    )


def _told_of_syncs(count: int, longest_ns: int) -> str:
    length = "up to " * (count > 1) + seconds(longest_ns // MS)
    return f"etcd logged {counted(count, 'slow disk sync')} of {length}."


def _described(operation: Operation, shown: Shown) -> str:
    """A statement's key is one of its arguments, which reach no output."""
    subject = operation.subject
    key = subject.access.key if subject.access and operation.evidence == "etcd" else ""
    text = shown.presenter.text(subject.name) + (
        f" of {one_line(shown.presenter.name(key), 100)}" if key else ""
    )
    if step := max(operation.steps, key=lambda step: step.duration_ns, default=None):
        if 2 * step.duration_ns > operation.duration_ns:
            text += f", mostly in {shown.quote(step.subject.name)}"
    return text
