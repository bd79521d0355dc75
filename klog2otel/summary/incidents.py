"""A condition as a row of the summary: what broke, whom it hit, and what it led to."""

import re
from typing import cast

from klog2otel.common.text import counted
from klog2otel.common.times import MS
from klog2otel.error_classes import CLASSES, classify
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.incidents import Citation, Consequence, Incident
from klog2otel.records.operations import SLOW_NS, Operation
from klog2otel.records.provenance import API_SERVER, Quote, Writer
from klog2otel.summary.data import (
    CandidateRow,
    ChangeRow,
    ConsequenceRow,
    EvidenceRow,
    IncidentRow,
    LineRow,
    LinkRow,
)
from klog2otel.summary.phrases import Phrases, as_clause
from klog2otel.summary.rows import error_row, main_wait
from klog2otel.summary.shown import Shown
from klog2otel.summary.tables import by_time, event
from klog2otel.summary.tallies import Condition
from klog2otel.summary.wording import listed, roughly, seconds, sentences

_DONE = {"create": "created", "update": "changed", "patch": "changed"}
_HOLDER_EXITED = ", and its holder exited"
_MAX_ERRORS = _MAX_AFTERMATH = 3
_EFFECTS = (
    FactKind.API_CALL_FAILED,
    FactKind.LEASE_LOST,
    FactKind.NOT_READY,
    FactKind.QUIT_AS_LEADER,
    FactKind.RENEWAL_FAILED,
    FactKind.STOPPING,
)
_DETAIL = re.compile(r": |, and was |,? for \d.* from ")  # where a headline goes on past what broke


def incident_row(condition: Condition, shown: Shown) -> IncidentRow:
    """Its sentences tell of the worst episode. Its times and counts span them all."""
    incident, presenter = condition.worst, shown.presenter
    phrases = Phrases(incident, shown)
    evidence = [_evidence(cited, incident, phrases, shown) for cited in incident.evidence]
    untimed = Phrases(incident, shown, tells_times=False)  # a link has a time of its own
    consequences = [_consequence(each, untimed, shown) for each in incident.consequences]
    changes = [_change(change, shown) for change in incident.changes]
    what_broke = _DETAIL.split(untimed.said(incident.wording.headline))[0]
    root = _link(evidence[0], "root", as_clause(what_broke))
    root["time"] = shown.iso_if_known(incident.start_ns)
    chain = _chain(incident, root, consequences, shown)
    links = [*(_link(row, "change", row["says"]) for row in changes), *chain]
    headline = _sentence(phrases.said(incident.wording.headline))
    return {
        "cause": incident.cause,
        "title": incident.title,
        "culprit": incident.culprit and presenter.name(incident.culprit),
        "stated": incident.stated,
        "error_class": incident.error.name if incident.error else None,
        "cluster": presenter.cluster(incident.writer.control_plane),
        "start": shown.iso_if_known(condition.start_ns),
        "end": shown.iso_if_known(condition.end_ns),
        "duration_ms": (condition.end_ns - condition.start_ns) // MS if condition.start_ns else 0,
        "worst_start": shown.iso_if_known(incident.start_ns),
        "worst_end": shown.iso_if_known(incident.end_ns),
        "ongoing": condition.ongoing,
        "trace_id": trace_id_of(incident, shown),
        "episodes": condition.episodes,
        "server": presenter.server(incident.writer),
        "servers": sorted(set(map(presenter.server, incident.writers))),
        "spared_servers": sorted(set(map(presenter.server, incident.spared))),
        "requests": condition.requests,
        "failed_requests": condition.failed_requests,
        "longest_wait_ms": condition.longest_wait_ns // MS,
        "clients": [presenter.client(client) for client in incident.clients],
        "namespaces": [presenter.name(namespace) for namespace in incident.namespaces],
        "evidence": evidence,
        "consequences": consequences,
        "changes": changes,
        "chain": by_time(links),
        "new_errors": [error_row(group, shown) for group in incident.new_errors],
        "headline": headline,
        "basis": phrases.said(incident.wording.basis),
        "errors": _errors(incident, headline, shown),
        "meaning": phrases.meaning(incident.error)[1] if incident.error else "",
        "impact": sentences(
            _requests(incident),
            _reach(incident, shown),
            _kept_leases(incident, shown),
            _recurrence(condition, shown),
        ),
        "aftermath": _aftermath(chain),
        "recovery": _recovery(condition, phrases),
        "next": phrases.said(incident.wording.next_step),
    }


def candidate_row(condition: Condition, shown: Shown) -> CandidateRow:
    incident = condition.worst
    phrases = Phrases(incident, shown)
    return {
        "cause": incident.cause,
        "is_incident": condition.why_not is None,
        "why": phrases.said(condition.why_not or incident.wording.basis).removesuffix("."),
        "episodes": condition.episodes,
        "start": shown.iso_if_known(condition.start_ns),
        "end": shown.iso_if_known(condition.end_ns),
        "headline": _sentence(phrases.said(incident.wording.headline)),
        "evidence": [_evidence(cited, incident, phrases, shown) for cited in incident.evidence],
    }


def trace_id_of(incident: Incident, shown: Shown) -> str | None:
    """An incident whose lines have no time gets no trace."""
    return shown.presenter.trace_id(incident) if incident.end_ns else None


def _sentence(clause: str) -> str:
    """A program's name keeps its small letter."""
    is_word = clause.startswith(("the ", "a ", "before "))
    return f"{clause[0].upper() if is_word else clause[0]}{clause[1:]}."


def _evidence(cited: Citation, incident: Incident, phrases: Phrases, shown: Shown) -> EvidenceRow:
    """Evidence of no kind is a request, which no one line tells."""
    says, number = phrases.described(cited), None
    request = incident.requests[0] if cited.kind is None and incident.requests else None
    if request and request.place == cited.quote.place:
        says += f"{', such as' if cited.count > 1 else ':'} {_example(request, shown)}"
        number = request.number
    line = _line(cited.writer, cited.quote, says, shown, number)
    shows_cause = cited.kind is incident.evidence[0].kind or cited.kind not in _EFFECTS
    return {**line, "count": cited.count, "shows_cause": shows_cause}


def _example(request: Operation, shown: Shown) -> str:
    """`Get leases by kubelet, which spent 4.9 s in storage`"""
    client = request.client and f"by {shown.presenter.client(request.client)}"
    spent = main_wait(request, shown)
    name = sentences(shown.presenter.text(request.subject.name), client)
    took = f"spent {spent}" if spent else f"took {seconds(request.wait_ns // MS)}"
    return f"{name}, which {took}"


def _consequence(consequence: Consequence, phrases: Phrases, shown: Shown) -> ConsequenceRow:
    writer, presenter = consequence.writer, shown.presenter
    is_lease = consequence.kind == "lease_lost"
    return {
        "kind": consequence.kind,
        "subject": presenter.name(consequence.subject) if is_lease else presenter.server(writer),
        "until": shown.iso_if_known(consequence.until_ns),
        **_line(writer, consequence.quote, phrases.said(consequence.says), shown),
    }


def _change(change: Fact, shown: Shown) -> ChangeRow:
    presenter = shown.presenter
    resource, *names = change.subject.split("/")
    what = "/".join([resource, *map(presenter.name, names)])
    user = presenter.user(change.user)
    says = f"{user} {_DONE.get(change.method, 'deleted')} {what}"
    line = _line(change.writer, change.quote, says, shown)
    return {**line, "text": "", "user": user, "verb": change.method, "object": what}


def _chain(
    incident: Incident, root: LinkRow, consequences: list[ConsequenceRow], shown: Shown
) -> list[LinkRow]:
    """The root, and then what it led to. A restart goes without saying after an end, and an exit
    joins the loss of the lease that caused it."""
    links: dict[str, LinkRow] = {}  # by what they say
    lines: dict[str, Quote] = {}  # likewise
    ended: set[str] = set()
    losses: dict[str, LinkRow] = {}  # by server, until it exits

    def link_at(line: Quote) -> LinkRow | None:
        return next((links[says] for says in links if shown.is_same_line(lines[says], line)), None)

    for consequence, row in zip(incident.consequences, consequences, strict=True):
        kind, server, says = row["kind"], row["server"], as_clause(row["says"])
        if kind == "stopped" and link_at(consequence.quote):
            continue
        if kind in ("died", "stopped"):
            ended.add(server)
        if kind == "died" and says.endswith(" exited") and (loss := losses.pop(server, None)):
            loss["says"] = loss["says"].removesuffix(_HOLDER_EXITED) + _HOLDER_EXITED
        elif says in links:
            links[says]["count"] += kind in ("died", "stopped", "lease_lost", "restart")
        elif not (kind == "restart" and server in ended):
            links[says], lines[says] = _link(row, kind, says, row["until"]), consequence.quote
        if kind == "lease_lost":
            losses[server] = links[says]
    same = link_at(incident.evidence[0].quote)
    if incident.own_deaths and not same:  # its death may be cited at another of its lines
        deaths = (it for it in links.values() if it["kind"] == "died")
        same = next((it for it in deaths if it["server"] == root["server"]), None)
    if same and same["kind"] == "died":  # a silent death's own line is that of the next start
        root = {**root, "kind": "died", "says": same["says"], "count": same["count"]}
    elif same:
        root = same
    return [{**root, "is_root": True}, *(link for link in links.values() if link is not same)]


def _link(row: LineRow, kind: str, says: str, until: str | None = None) -> LinkRow:
    line = cast(LineRow, {key: it for key, it in row.items() if key in LineRow.__annotations__})
    return {**line, "kind": kind, "says": says, "count": 1, "until": until, "is_root": False}


def _line(
    writer: Writer, quote: Quote, says: str, shown: Shown, number: int | None = None
) -> LineRow:
    return {
        **shown.cited(writer, quote.place, quote.time_ns, number),
        "time": shown.iso_if_known(quote.time_ns),
        "text": shown.line(quote.text),
        "says": says,
    }


def _errors(incident: Incident, headline: str, shown: Shown) -> str:
    """One error of each class that the root's lines give. The one that `meaning` explains is last.

    Of a process's deaths only that one is told, since the chain has each with its reason.
    """
    by_class: dict[str, str] = {}
    for reason in incident.reasons:
        if any(reason != other and reason in other for other in incident.reasons):
            continue
        by_class.setdefault(error.name if (error := classify(reason)) else reason, reason)
    if explained := by_class.pop(incident.error.name, None) if incident.error else None:
        rare = (name for name in by_class if name in CLASSES and not CLASSES[name].is_everyday)
        by_class = {name: by_class[name] for name in rare}
    others = list(by_class.values())
    reasons = [*others[: _MAX_ERRORS - 1], explained] if explained else others[:_MAX_ERRORS]
    which = "The error was" if len(incident.reasons) == 1 else "One error was"
    if incident.own_deaths and len(incident.reasons) > 1:
        reasons = reasons[-1:]
        which = "The last error was" if reasons == incident.reasons[-1:] else which
    quotes = [shown.quote(reason, 240 if len(reasons) < _MAX_ERRORS else 140) for reason in reasons]
    if not (quotes := [quote for quote in quotes if quote[1:-1] not in headline]):
        return ""
    return f"{which if len(quotes) == 1 else 'The errors were'} {listed(quotes)}."


def _requests(incident: Incident) -> str | None:
    count, failed = incident.request_count, incident.failed_request_count
    if not count:
        failed_open = incident.evidence[0].kind is FactKind.WEBHOOK_FAILED_OPEN
        return "The requests went through without it." if failed_open else None
    requests = counted(count, "request")
    if incident.client_count and count > 1:
        requests += f" from {counted(incident.client_count, 'client')}"
    if failed == count and incident.longest_wait_ns < SLOW_NS:
        return f"{requests} failed{_with_429(incident)}."
    # A request that called a slow webhook may have waited for something else too.
    longest = "up to " * (count > 1) + seconds(incident.longest_wait_ns // MS)
    waited = f"{requests} waited {'for it' if incident.longest_call_ns else longest}"
    if count == 1:
        return f"{waited}{' and failed' * failed}{_with_429(incident)}."
    how_many = "none" if not failed else "all" if failed == count else f"{failed:,}"
    if failed and failed == sum(request.timed_out for request in incident.requests):
        return f"{waited}, and {how_many} timed out."
    return f"{waited}, and {how_many} failed{_with_429(incident)}."


def _with_429(incident: Incident) -> str:
    if not (throttled := incident.throttled_count):
        return ""
    is_all = throttled == incident.failed_request_count
    return " with 429" if is_all else f" ({throttled:,} with 429)"


def _reach(incident: Incident, shown: Shown) -> str | None:
    """With several API servers: whether one was hit, or all."""
    hit = [w for w in incident.writers if shown.server_of(w).component == API_SERVER]
    if not hit or not incident.request_count or incident.own_deaths:
        return None
    count = len(shown.peers_during(hit[0], incident.start_ns, incident.end_ns))
    if count < 2:
        return None
    if len(hit) >= count:
        return "Both API servers were hit." if count == 2 else f"All {count} API servers were hit."
    names = listed(_names(hit, shown), 3)
    if incident.spared:
        return f"It hit {names}, and spared {listed(_names(incident.spared, shown), 3)}."
    return f"Of {count} API servers, the logs show it only on {names}."


def _names(writers: list[Writer], shown: Shown) -> list[str]:
    return [shown.presenter.server_name(s) for s in sorted(map(shown.server_of, writers), key=str)]


def _recurrence(condition: Condition, shown: Shown) -> str | None:
    lesser = condition.lesser if condition.lesser and condition.lesser.episodes > 1 else None
    if (condition.incidents < 2 and not lesser) or not condition.start_ns:
        return None
    parts = [condition, *filter(None, [lesser])]
    start_ns, end_ns = min(p.start_ns for p in parts), max(p.end_ns for p in parts)
    episodes = f"{sum(part.episodes for part in parts):,} episodes"
    episodes += f", {lesser.episodes:,} of them slight," if lesser else ""
    length = roughly((end_ns - start_ns) // MS)
    known = set(map(_without_digits, condition.worst.reasons))
    others = [
        shown.quote(text, 140) for text in condition.reasons if _without_digits(text) not in known
    ]
    return sentences(
        f"That was the worst of {episodes} in {length} from {shown.at(start_ns)}.",
        f"Another gave the error {others[0]}." if others else None,
    )


def _without_digits(text: str) -> str:
    return re.sub(r"\d+", "", text)


def _recovery(condition: Condition, phrases: Phrases) -> str:
    if condition.ongoing:
        state = "was still down" if condition.worst.own_deaths else "was not over"
        return f"It {state} when the logs ended."
    is_last = condition.worst.end_ns == condition.end_ns
    text = phrases.said(condition.worst.recovery) if is_last else ""
    return text and _sentence(text.removesuffix("."))


def _aftermath(chain: list[LinkRow]) -> str:
    """The first consequences, for where there is no room for the chain."""
    told = by_time(link for link in chain if not link["is_root"])[:_MAX_AFTERMATH]
    return sentences(*(_sentence(event(link)) for link in told))


def _kept_leases(incident: Incident, shown: Shown) -> str | None:
    """Only a holder's own log shows that it lost its lease."""
    if any(each.kind == "lease_lost" for each in incident.consequences):
        return None
    plane, period = incident.writer.control_plane, (incident.start_ns, incident.end_ns)
    failed = (r.subject.request for r in incident.requests if r.failure and r.subject.request)
    holders = {request.client or "" for request in failed if request.election_lock}
    has_log = shown.coverage.has_during
    if unseen := sorted(name for name in holders if not has_log(plane, *period, name)):
        clients = listed([shown.presenter.client(name) or "a client" for name in unseen], 3)
        logs = "its own log shows" if len(unseen) == 1 else "their own logs show"
        return f"Lease renewals by {clients} failed; only {logs} whether that cost the lead."
    return "No lease was lost." if incident.kept_leases and incident.request_count else None
