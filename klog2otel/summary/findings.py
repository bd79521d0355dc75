"""What is worth telling beside the incidents. Each finding claims only what the logs show.

Whether slow storage was an incident is judged by the diagnosis alone.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from klog2otel.common.text import counted, shortened
from klog2otel.common.times import MS, SECOND
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.diagnosis.plane.floods import Flood
from klog2otel.error_classes import told
from klog2otel.pipeline.presenter import Presenter
from klog2otel.records.facts import ErrorGroup
from klog2otel.records.incidents import Incident
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import API_SERVER, Writer
from klog2otel.records.starts import Start, Task
from klog2otel.summary import rows
from klog2otel.summary.data import Cited, Finding, PlaceRow, StallRow, StartupRow
from klog2otel.summary.incidents import trace_id_of
from klog2otel.summary.phrases import Phrases
from klog2otel.summary.shown import Shown
from klog2otel.summary.tables import webhook_failures
from klog2otel.summary.tallies import Totals, failed_then_long
from klog2otel.summary.wording import listed, one_line, quoted, roughly, seconds, sentences

_AFTERMATH_NS = 15 * SECOND  # clients go on failing for a while
_SLOW_START_MS = 15_000  # healthy starts in the reference logs take 2 to 7 s
_NEXT_FOR_PHASE = {
    "configure": "Check certificates, CPU limits, and whether etcd could be reached.",
    "install APIs": "Check whether etcd was up and quick, and the server's CPU limit.",
    "prepare to serve": "Check the server's CPU limit; it builds its OpenAPI documents here.",
    "sync caches": "Check the longest wait in the startup trace, and how many objects it lists.",
    "bootstrap": "Check /readyz?verbose during a start, and etcd's write latency.",
}
_NEXT_FOR_TASK = {"wait for etcd": "Read etcd's log of that time; it was not up, or not reachable."}
_NEXT_FOR_WRITES = (
    "Check etcd's write latency; the server sets these objects up one after the other."
)
_WHICH = {True: ", the cluster's first,", False: ", a restart,", None: ""}
_NEXT_IN_STARTUP = "Read the lines that the server logged during this start."
_SAME_MOMENT_NS = 10 * MS
_ROUTINE_BELOW_NS = 1000 * MS  # busy servers have a request this slow now and then
_WORTH_MORE_WORDS_NS = 5 * SECOND  # beside an incident
_MAX_FINDINGS = 3
_OFTEN = 3


class Gravity(IntEnum):
    OUTAGE = auto()
    NOTABLE = auto()
    ROUTINE = auto()  # healthy servers do this too


class _Ranked(NamedTuple):
    gravity: Gravity
    kind: str
    text: str
    step: str
    place: PlaceRow
    incident: Incident | None = None  # that tells the same


class Context:
    """The tally's lists, each with its worst record first."""

    def __init__(self, totals: Totals, presenter: Presenter) -> None:
        self.totals, self.shown = totals, Shown(presenter, totals.coverage)
        self.incidents = totals.incidents.records()
        totals.conditions.note_lesser(totals.rejected)
        self.conditions = totals.conditions.worst_first()
        self._expected = [each for each in totals.rejected.worst_first() if each.is_explained]
        self.stalls = totals.stalls.records()
        self.startups = totals.startups.records()
        self.failures = totals.slow.failures.records()
        self.lost_leases = totals.lost_leases.records()
        self.errors = totals.errors.records()
        self.webhooks = totals.slow.webhooks.worst_first()
        self.leases = list(totals.slow.leases.groups.items())
        self.leases.sort(key=lambda item: failed_then_long(item[1].worst), reverse=True)

    def incident_during(self, writer: Writer, start_ns: int, end_ns: int) -> Incident | None:
        """The worst that hit this server then."""
        for incident in self.incidents:
            if incident.start_ns - SECOND <= end_ns and start_ns <= incident.end_ns + SECOND:
                involved = [*incident.writers, *(cited.writer for cited in incident.evidence)]
                if any(self.shown.is_same_process(writer, other) for other in involved):
                    return incident
        return None

    def incident_of_errors(self, group: ErrorGroup) -> Incident | None:
        """The worst incident that cites lines of this kind, or with which they came and went."""
        plane, server_of = group.writer.control_plane, self.shown.server_of
        for incident in self.incidents:
            start_ns, end_ns = incident.start_ns - SECOND, incident.end_ns + _AFTERMATH_NS
            overlaps = start_ns <= group.end_ns and group.start_ns <= end_ns
            if overlaps and incident.writer.control_plane == plane:
                cited = ((line.kind, server_of(line.writer)) for line in incident.evidence)
                is_cited = group.kind and (group.kind, server_of(group.writer)) in cited
                if is_cited or (start_ns <= group.start_ns and group.end_ns <= end_ns):
                    return incident
        return None

    def is_expected(self, writer: Writer, start_ns: int, end_ns: int) -> bool:
        """Whether the diagnosis took this server's trouble then for a part of a start or a stop."""
        return any(
            each.start_ns - _AFTERMATH_NS <= start_ns
            and end_ns <= each.end_ns + _AFTERMATH_NS
            and any(self.shown.is_same_process(writer, it.writer) for it in each.worst.evidence)
            for each in self._expected
        )

    def is_minor(self, operation: Operation) -> bool:
        """An add-on's own calls say nothing that the API server's log does not."""
        writer, end_ns = operation.writer, operation.end_ns
        is_add_ons = writer.role == "client" and self.totals.coverage.has_any(API_SERVER)
        return is_add_ons or self.is_expected(writer, end_ns, end_ns)

    def is_aside(self, group: ErrorGroup) -> bool:
        role = group.writer.role
        may_be_core = role == "unknown" and not self.totals.coverage.has_any(API_SERVER)
        return not (role == "core" or may_be_core) or group.example.severity == "W"


def findings_of(context: Context) -> list[Finding]:
    """Of equal gravity, the one that is found first comes first."""
    usual = [
        _worst_startup(context),
        _worst_stall(context),
        _failures(context),
        _worst_webhook(context),
        _leases_at_risk(context),
    ]
    needs_slowest = all(each.gravity is Gravity.ROUTINE for each in filter(None, usual))
    found: list[_Ranked | None] = [
        *usual,
        *_dominant_errors(context),
        _load(context),
        *(_flood(flood, context) for flood in context.totals.floods.largest()),
        _slowest(context) if needs_slowest else None,
        _slow_datastore(context),
    ]
    gravest_first = sorted(filter(None, found), key=lambda each: each.gravity)
    return [_finding(each, context.shown) for each in gravest_first]


def _finding(found: _Ranked, shown: Shown) -> Finding:
    place = found.place
    return Finding(
        kind=found.kind,
        text=found.text,
        next=found.step,
        file=place["file"],
        line=place["line"],
        start=place["start"],
        end=place["end"],
        trace_id=place["trace_id"] or None,
        server=place["server"],
        citation=place["citation"],
        incident=trace_id_of(found.incident, shown) if found.incident else None,
        routine=found.gravity is Gravity.ROUTINE,
        where=place["where"],
    )


def _untraced(cited: Cited, start_ns: int, end_ns: int, shown: Shown) -> PlaceRow:
    start, end = (shown.iso_if_known(time) or "" for time in (start_ns, end_ns))
    length_ms = (end_ns - start_ns) // MS
    return {**cited, "trace_id": "", "start": start, "end": end, "duration_ms": length_ms}


def _flood(flood: Flood, context: Context) -> _Ranked:
    shown, stream, presenter = context.shown, flood.stream, context.shown.presenter
    who = f"The client {presenter.client(stream.client)}" if stream.client else "A client"
    who += f" ({presenter.user(stream.user)})" if stream.user else ""
    [(call, count)] = flood.calls.most_common(1)
    what, length_ms = presenter.text(" ".join(call)), (flood.end_ns - flood.start_ns) // MS
    when = f"in {roughly(length_ms)} from {shown.at(flood.start_ns)}"
    if stream.refusal:
        share = "all" if count == flood.count else f"{count:,} of them"
        text = f"{who} got {flood.count:,} answers of {stream.refusal} {when}, {share} to {what}."
        step = "its token or certificate" if stream.refusal == 401 else "that account's roles"
        where = f"--by client,address,verb,resource --where status={stream.refusal}"
        step = f"Check {step}. `klog2otel top {where}` lists every such call."
    else:
        rate = flood.count * 1000 // max(length_ms, 1000)
        text = f"{who} sent {flood.count:,} {what} requests {when}, {rate:,} a second."
        step = "Make that client watch or cache in place of asking again."
        step += " `klog2otel top --by client,verb,resource` lists all calls."
    incident = context.incident_during(flood.writer, flood.start_ns, flood.end_ns)
    if incident and CAUSES[incident.cause].explains != ("refusals" if stream.refusal else "flood"):
        incident = None
    cited = shown.cited(flood.writer, flood.place, flood.start_ns)
    place = _untraced(cited, flood.start_ns, flood.end_ns, shown)
    return _Ranked(Gravity.NOTABLE, "flood", text, step, place, incident)


def _worst_startup(context: Context) -> _Ranked | None:
    if not context.startups:
        return None
    start = context.startups[0]
    row = rows.startup_row(start, False, context.shown)
    took, began = seconds(row["duration_ms"]), context.shown.at(start.start_ns)
    if row["error"]:
        failed, count = sum(bool(s.failure) for s in context.startups), len(context.startups)
        text = f"The startup at {began} failed after {took}: {shortened(row['error'], 300)}."
        text += f" {failed} of {count} starts failed." * (count > 1)
        incident = context.incident_during(start.writer, start.end_ns, start.end_ns + _AFTERMATH_NS)
        return _Ranked(Gravity.OUTAGE, "startup", text, _NEXT_IN_STARTUP, row, incident)
    gravity = Gravity.NOTABLE if row["duration_ms"] >= _SLOW_START_MS else Gravity.ROUTINE
    if start.outcome == "unfinished":
        waiting = f", still waiting for: {row['waiting_for']}" if start.waiting_for else ""
        text = f"The log ends {took} into the startup at {began}{waiting}."
        return _Ranked(gravity, "startup", text, "Get the rest of the log.", row)
    length = took if start.outcome == "ready" else f"at least {took} (ready not logged)"
    which = _WHICH[start.is_first]
    text = f"The startup at {began}{which} took {length}{_longest_part(start, row, context.shown)}."
    step = _NEXT_FOR_PHASE.get(row["longest_phase"] or "", _NEXT_IN_STARTUP)
    if (task := _longest_task(start)) and 2 * _ms(task) > row["longest_phase_ms"]:
        step = _NEXT_FOR_WRITES if task.resource else _NEXT_FOR_TASK.get(task.name, step)
    return _Ranked(gravity, "startup", text, step, row)


def _longest_task(start: Start) -> Task | None:
    """A hook is only as long as its work, so it is named if nothing says what that was."""
    work = max((task for task in start.tasks if not task.is_check), key=_ms, default=None)
    longest = max(start.tasks, key=_ms, default=None)
    return work if work and longest and _ms(longest) < 2 * _ms(work) + 1000 else longest


def _ms(task: Task) -> int:
    return (task.end_ns - task.start_ns) // MS


def _doing(task: Task) -> str:
    verb, _, rest = task.name.partition(" ")
    return f"in the {task.name}" if task.is_check else f"{verb.removesuffix('e')}ing {rest}"


def _longest_part(start: Start, row: StartupRow, shown: Shown) -> str:
    text = ""
    if row["longest_phase"]:
        text += f"; its longest part was {row['longest_phase']}, {seconds(row['longest_phase_ms'])}"
    if (task := _longest_task(start)) and 10 * _ms(task) >= row["duration_ms"]:
        doing = shown.presenter.text(_doing(task)) if task.is_check else _doing(task)
        text += f". It spent {seconds(_ms(task))} {doing}"
    if row["unexplained_ms"]:
        text += f". No line explains {seconds(row['unexplained_ms'])} after the priority classes"
    return text


def _worst_stall(context: Context) -> _Ranked | None:
    if not context.stalls:
        return None
    stall, shown = context.stalls[0], context.shown
    row, period = rows.stall_row(stall, shown), (stall.start_ns, stall.end_ns)
    length = "at least " * stall.end_inferred + seconds(row["duration_ms"])
    clients = f" from {counted(stall.clients, 'client')}" if stall.clients else ""
    text = (
        f"Storage stalled for {length} at {shown.window(*period)}{_timeouts(row)}."
        f" {counted(stall.request_count, 'request')}{clients} waited; {stall.released} ended"
        f" within {stall.released_within_ms} ms of each other."
    )
    return _of_storage("stall", text, row, context.incident_during(stall.writer, *period), shown)


def _slow_datastore(context: Context) -> _Ranked | None:
    store, shown = context.totals.store, context.shown
    if store.slowest is None:
        return None
    slowest, root = store.slowest
    is_sql = slowest.evidence == "sql"
    logged = counted(store.count, "slow SQL statement" if is_sql else "slow operation")
    text = (
        f"{'kine' if is_sql else 'etcd'} logged {logged}."
        f" {'The longest' if store.count > 1 else 'It'} took"
        f" {seconds(slowest.duration_ns // MS)} at {shown.at(slowest.start_ns)}:"
        f" {_store_work(slowest, shown)}."
    )
    place = rows.place_of(slowest, shown)
    place["trace_id"] = shown.presenter.trace_id(root)
    incident = context.incident_during(root.writer, slowest.start_ns, slowest.end_ns)
    return _of_storage("datastore", text, place, incident, shown)


def _of_storage(
    kind: str, text: str, place: PlaceRow, incident: Incident | None, shown: Shown
) -> _Ranked:
    if incident is None:
        return _Ranked(Gravity.ROUTINE, kind, text, "", place)
    step = Phrases(incident, shown).said(incident.wording.next_step)
    return _Ranked(Gravity.OUTAGE, kind, text, step, place, incident)


def _timeouts(stall: StallRow) -> str:
    if not (timeouts := stall["timeouts"]):
        return ""
    all_elections = stall["leader_election_timeouts"] == timeouts
    noun = "leader-election request" if all_elections else "request"
    return f" and {counted(timeouts, noun)} timed out"


def _store_work(operation: Operation, shown: Shown) -> str:
    """A statement's key is one of its arguments, which reach no output."""
    subject = operation.subject
    key = subject.access.key if subject.access and operation.evidence == "etcd" else ""
    text = shown.presenter.text(subject.name)
    text += f" of {one_line(shown.presenter.name(key), 100)}" if key else ""
    if step := max(operation.steps, key=lambda step: step.duration_ns, default=None):
        if 2 * step.duration_ns > operation.duration_ns:
            text += f", mostly in {shown.quote(step.subject.name)}"
    return text


def _failures(context: Context) -> _Ranked | None:
    slow, stalls, shown = context.totals.slow, context.stalls, context.shown
    if slow.failures.count <= (stalls[0].timeouts if stalls else 0):
        return None
    if all(map(context.is_minor, context.failures)):
        return None
    worst = context.failures[0]
    row = rows.request_row(worst, shown)
    noun = "slow request" if worst.is_request else "slow operation"
    which = "It is" if slow.failures.count == 1 else "The longest is"
    text = (
        f"{counted(slow.failures.count, noun)} failed."
        f" {which} {_described(worst, shown)} ({row['reason']})."
    )
    # Failures during a stall are most likely its effect, so the stall comes first.
    in_stalls = all(
        any(stall.start_ns <= failure.end_ns <= stall.end_ns + MS for stall in stalls)
        for failure in context.failures
    )
    gravity = Gravity.NOTABLE if in_stalls else Gravity.OUTAGE
    incident = context.incident_during(worst.writer, worst.start_ns, worst.end_ns)
    step = ""
    if worst.is_request and row["client"] and not _has_log_of_client(worst, context):
        step = f"Read the log of {row['client']} for what that failure cost."
    return _Ranked(gravity, "failure", text, step, row, incident)


def _worst_webhook(context: Context) -> _Ranked | None:
    if not context.webhooks:
        return None
    webhook, shown = context.webhooks[0], context.shown
    row = rows.webhook_row(webhook, (), shown)
    facts = [f"held requests for {seconds(webhook.total_ms)} in all"] * bool(webhook.total_ms)
    facts += webhook_failures(row)
    reason = f": {quoted(row['reason'], 140)}" if row["reason"] else ""
    where = f" on {len(row['servers']):,} servers" if len(row["servers"]) > 1 else ""
    text = f"Webhook {row['name']} {listed(facts) or 'was called'}{where}{reason}."
    takes_long = webhook.total_ms * 4 > context.totals.slow.time_by_cause.total()
    gravity = Gravity.NOTABLE if webhook.failed_closed or takes_long else Gravity.ROUTINE
    period = webhook.sighting.period
    place = _untraced(row, min(period.start_ns, period.end_ns), period.end_ns, shown)
    named = (incident for incident in context.incidents if incident.culprit == webhook.name)
    own = (incident for incident in named if CAUSES[incident.cause].explains == "webhook")
    step = "Check that webhook's pods, its Service and its timeoutSeconds."
    around = context.incident_during(webhook.sighting.writer, period.start_ns, period.end_ns)
    if around and period.start_ns < around.start_ns - SECOND:
        around = None
    return _Ranked(gravity, "webhook", text, step, place, next(own, around))


def _leases_at_risk(context: Context) -> _Ranked | None:
    if not context.leases:
        return None
    (key, requests), shown = context.leases[0], context.shown
    worst = requests.worst
    text = (
        f"{counted(len(context.leases), 'leader-election lease')} at risk: a request for"
        f" {shown.presenter.name(key[1])} {'failed after' if requests.failed else 'took'}"
        f" {seconds(worst.wait_ns // MS)}."
    )
    text, step = sentences(text, _main_cause(worst, shown)), ""
    if key in ((loss.writer.control_plane, loss.subject) for loss in context.lost_leases):
        text += " Its holder logged that it lost the lease."
    elif _has_log_of_client(worst, context):
        if shown.presenter.settings.until_ns is None:  # else a later loss was filtered out
            text += " Its holder's log shows no loss."
    elif not context.totals.coverage.has_any(worst.client or ""):
        step = "Read that client's own log; only that shows whether it lost the lead."
    incident = context.incident_during(worst.writer, worst.start_ns, worst.end_ns)
    return _Ranked(Gravity.NOTABLE, "lease", text, step, rows.place_of(worst, shown), incident)


def _slowest(context: Context) -> _Ranked | None:
    operation, shown = context.totals.slow.slowest, context.shown
    if operation is None or context.is_minor(operation):
        return None
    noun = "request" if operation.is_request else "operation"
    error = _error_at_end_of(operation, context)
    logged = shown.quote(error.example.text, 300) if error else None
    text = sentences(
        f"The slowest {noun} is {_described(operation, shown)}.",
        "It is a stream, which is long by design." if operation.is_stream else None,
        _own_fields(operation, shown),
        _main_cause(operation, shown),
        logged and f"As it ended, its process logged {logged}.",
    )
    step = ""
    if not error and (operation.steps or operation.store_operations):
        step = "Run `klog2otel view` on these logs to see each of its steps."
    usual_ns = _ROUTINE_BELOW_NS if operation.is_request else SLOW_NS
    is_usual = operation.is_stream or operation.wait_ns < usual_ns
    is_usual |= bool(context.conditions) and operation.wait_ns < _WORTH_MORE_WORDS_NS
    gravity = Gravity.ROUTINE if is_usual else Gravity.NOTABLE
    incident = None
    if operation.is_request:
        incident = context.incident_during(operation.writer, operation.start_ns, operation.end_ns)
    return _Ranked(gravity, "slowest", text, step, rows.place_of(operation, shown), incident)


def _described(operation: Operation, shown: Shown) -> str:
    name = shown.presenter.text(operation.subject.name)
    return f"{name}, {seconds(operation.wait_ns // MS)} at {shown.at(operation.arrival_ns)}"


def _own_fields(operation: Operation, shown: Shown) -> str | None:
    """A block that is no request may tell its whole story in its fields."""
    if client := operation.client:
        return f"Its client was {shown.presenter.client(client)}."
    if operation.subject.request or not operation.subject.fields:
        return None
    printed = (shown.presenter.field(*field) for field in operation.subject.fields.items())
    fields = (f"{key}: {value}" if key else value for key, value in printed if value)
    return f"Its header adds {one_line('; '.join(fields), 200)}."


def _main_cause(operation: Operation, shown: Shown) -> str | None:
    spent = rows.main_wait(operation, shown)
    return spent and f"It spent {spent}."


def _error_at_end_of(operation: Operation, context: Context) -> ErrorGroup | None:
    """A client logs why a call failed right after the call's block."""
    writer = operation.writer
    for group in () if operation.is_request else context.errors:
        is_own = (group.writer.log, group.writer.pid) == (writer.log, writer.pid)
        if is_own and abs(group.example.time_ns - operation.end_ns) <= _SAME_MOMENT_NS:
            return group
    return None


def _has_log_of_client(request: Operation, context: Context) -> bool:
    plane, period = request.writer.control_plane, (request.start_ns, request.end_ns)
    return context.totals.coverage.has_during(plane, *period, request.client or "")


def _dominant_errors(context: Context) -> Iterator[_Ranked]:
    shown = context.shown
    # The diagnosis has judged the lines that a rule knows.
    unknown = [group for group in context.errors if group.dominates and not group.kind]
    for group in unknown[:_MAX_FINDINGS]:
        example = group.example
        when = f" at {shown.window(group.start_ns, group.end_ns)}" if group.start_ns else ""
        shape = "errors of many shapes, such as" if group.is_mixed else "like this one:"
        text = (
            f"{group.count:,} of the log's {counted(max(group.log_lines, group.count), 'line')},"
            f" written{when or ' at unknown times'}, are {shape} {shown.quote(example.text, 240)}."
        )
        cited = shown.cited(group.writer, example.place, example.time_ns)
        place = _untraced(cited, group.start_ns, group.end_ns, shown)
        step = told(group.error, shown.presenter.text)[2] if group.error else ""
        incident = context.incident_of_errors(group)
        is_mild = context.conditions and context.is_aside(group)
        gravity = Gravity.ROUTINE if is_mild else Gravity.NOTABLE
        yield _Ranked(gravity, "errors", text, step, place, incident)


def _load(context: Context) -> _Ranked | None:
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
    incident = context.incident_during(worst.writer, worst.start_ns, worst.end_ns)
    if (
        incident
        and incident.culprit != client
        and (main.count < _OFTEN or (main.count <= incident.request_count and not main.most_items))
    ):
        return None  # it only waited for storage, like the others
    whole = "the slow time outside queues" if slow.time_by_cause["queue"] else "the slow time"
    items = f", with up to {counted(main.most_items, 'item')} each" if main.most_items else ""
    text = (
        f"The client {shown.presenter.client(client)} accounts for"
        f" {time_of[client] / slow.served_ns:.0%} of {whole}:"
        f" {seconds(time_of[client] // MS)} of {seconds(slow.served_ns // MS)}."
        f" It made {counted(main.count, f'slow {shown.presenter.text(name)} request')}{items}."
    )
    step = "See whether that client can watch, page or use a selector, and so read less."
    told_by = incident if incident and incident.culprit == client else None
    return _Ranked(Gravity.NOTABLE, "load", text, step, rows.place_of(worst, shown), told_by)
