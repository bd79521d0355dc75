"""What only shows over many records: trouble that comes back, and the client behind the load."""

from collections import Counter

from klog2otel.common.text import counted
from klog2otel.common.times import MS
from klog2otel.records.provenance import Server
from klog2otel.summary.findings.context import STORAGE_CAUSES, Context, Gravity, Ranked
from klog2otel.summary.incidents.cause import what_broke
from klog2otel.summary.incidents.row import trace_id_of
from klog2otel.summary.rows import place_of
from klog2otel.summary.tallies.recurrence import Series
from klog2otel.summary.tallies.totals import cause_key
from klog2otel.summary.wording import roughly, seconds, sentences

_OFTEN = 3
_NEXT_FOR_RECURRENCE = "what else runs at those times, such as backups, compaction or batch jobs."


def recurring_stalls(context: Context) -> Ranked | None:
    """On the server that had the most."""
    shown, of_server = context.shown, dict[Server, Series]()
    for writer, series in context.totals.stalls_by_writer.series.items():
        of_server.setdefault(shown.server_of(writer), Series()).absorb(series)
    if not of_server:
        return None
    server = max(of_server, key=lambda s: (of_server[s].count, of_server[s].total_ns, s.name))
    series, period = of_server[server], of_server[server].period
    worst = next((s for s in context.stalls if shown.server_of(s.writer) == server), None)
    if series.count < _OFTEN or worst is None:
        return None
    peers = shown.peers_during(worst.writer, period.start_ns, period.end_ns)
    hit = sum(peer in of_server for peer in peers)
    text = sentences(
        f"Storage stalled repeatedly: {series.count:,} stalls in {_length_of(series)} from"
        f" {shown.at(period.start_ns)}, {roughly(series.total_ns // MS)} in all.",
        f"{hit} of the {len(peers)} API servers had stalls." if len(peers) > 1 else None,
    )
    place = place_of(worst, shown)
    place["start"], place["end"] = shown.iso(period.start_ns), shown.iso(period.end_ns)
    first, last = (
        context.incident_during(worst.writer, at, at, *STORAGE_CAUSES)
        for at in (period.start_ns, period.end_ns)
    )
    # An incident with a named cause that holds all the stalls says more than their number.
    cause = first if first and first is last and first.cause != "storage" else None
    return context.ranked(Gravity.NOTABLE, "recurrence", text, _NEXT_FOR_RECURRENCE, place, cause)


def recurring_incidents(context: Context) -> Ranked | None:
    """The worst cause that came back, unless its stalls already tell that."""
    shown, totals = context.shown, context.totals
    for incident in context.incidents:
        series = totals.incidents_by_cause.series.get(cause_key(incident), Series())
        is_told_by_stalls = incident.cause == "storage" and totals.stalls.count >= series.count
        if series.count < _OFTEN or is_told_by_stalls or not incident.start_ns:
            continue
        culprit, period = shown.culprit(incident), series.period
        text = (
            f"{what_broke(incident, culprit)} repeatedly:"
            f" {series.count:,} incidents in {_length_of(series)} from {shown.at(period.start_ns)},"
            f" {roughly(series.total_ns // MS)} in all."
        )
        first = incident.evidence[0]
        cited = shown.cited(first.writer, first.quote.place, first.quote.time_ns)
        place = context.place_without_trace(cited, period.start_ns, period.end_ns)
        place["trace_id"] = trace_id_of(incident, shown) or ""
        return context.ranked(Gravity.NOTABLE, "recurrence", text, _NEXT_FOR_RECURRENCE, place)
    return None


def _length_of(series: Series) -> str:
    return roughly((series.period.end_ns - series.period.start_ns) // MS)


def load(context: Context) -> Ranked | None:
    """A client whose large requests are most of the slow time. Others may only have waited."""
    slow, shown = context.totals.slow, context.shown
    groups, time_of = slow.heavy_requests.groups, Counter[str]()
    for (client, _), requests in groups.items():
        time_of[client] += requests.served_ns
    client = max(sorted(time_of), key=time_of.__getitem__, default="")
    own = {name: requests for (of, name), requests in sorted(groups.items()) if of == client}
    count = sum(requests.count for requests in own.values())
    if not client or count < _OFTEN or 2 * time_of[client] <= slow.served_ns:
        return None
    name = max(own, key=lambda name: own[name].served_ns)
    main, worst = own[name], own[name].worst
    incident = context.incident_during(worst.writer, worst.start_ns, worst.end_ns, *STORAGE_CAUSES)
    if incident and main.count <= incident.request_count and not main.most_items:
        return None  # it only waited for storage, like the others
    whole = "the slow time outside queues" if slow.time_by_cause["queue"] else "the slow time"
    items = f", with up to {counted(main.most_items, 'item')} each" if main.most_items else ""
    text = (
        f"The client {shown.presenter.client(client)} accounts for"
        f" {time_of[client] / slow.served_ns:.0%} of {whole}:"
        f" {seconds(time_of[client] // MS)} of {seconds(slow.served_ns // MS)}."
        f" It made {counted(main.count, f'slow {shown.presenter.text(name)} request')}{items}."
    )
    step = "whether that client can watch, page or use a selector in place of reading everything."
    return context.ranked(Gravity.NOTABLE, "load", text, step, place_of(worst, shown))
