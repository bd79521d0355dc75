"""etcd lost its leader or its quorum. A first election, and a handover in good order, are none."""

from collections.abc import Iterator
from itertools import groupby

from klog2otel.common.times import MINUTE, MS, SECOND
from klog2otel.diagnosis.incidents.candidate import STATED, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import ENOUGH, Evidence, Observation, count_of
from klog2otel.diagnosis.incidents.model import Model
from klog2otel.diagnosis.incidents.periods import (
    SKEW_NS,
    Period,
    Series,
    Timeline,
    Window,
    length_ns,
    series_of,
    widened,
)
from klog2otel.diagnosis.incidents.slow_storage import (
    LEADER_LINES,
    LOSSES,
    SIDE_EFFECTS,
    Bursts,
)
from klog2otel.records.facts import FactKind
from klog2otel.records.incidents import Severity, Wording, phrase
from klog2otel.records.provenance import API_SERVER, ETCD

_GAP_NS = 35 * SECOND  # a leader that was frozen learns of its loss only when it wakes
_ELECTION_NS = 10 * SECOND  # the longest election timeout in common use is 5 s, and it may double
_HANDOVER_NS = 200 * MS  # an election after a loss begins with a timeout of a second or more


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    leaderless = [*evidence.lines(*LOSSES, FactKind.LEADER_MISSED), *_failed_elections(evidence)]
    bursts = Bursts(evidence)
    all_refusals = Timeline(series_of(evidence.lines(FactKind.STORE_UNREACHABLE), _GAP_NS))
    for series in series_of(leaderless, _GAP_NS):
        losses = [line for line in series.items if line.kind in LOSSES]
        if _follows_slow_disk(series, losses, evidence):
            continue
        refusals = all_refusals.during(widened(series))
        is_told_by_etcd = any(line.kind is not FactKind.LEADER_MISSED for line in series.items)
        earliest_ns = series.start_ns - (_ELECTION_NS if is_told_by_etcd else SKEW_NS)
        began_with_it = [refused for refused in refusals if refused.start_ns >= earliest_ns]
        if refusals != began_with_it and not is_told_by_etcd:
            continue  # a datastore that comes back has no leader at first
        candidate = _candidate(series, losses, evidence)
        if _was_handed_over(series, losses, evidence):
            candidate.excuse("the leader handed over in good order")
            yield candidate
            continue
        # The member that led is gone, or one without a leader does not open its port.
        for refused in began_with_it if losses else refusals:
            candidate.cover(refused)
            candidate.cite(refused.items)
        for burst in bursts.going_with(candidate):
            burst.give_to(candidate)
        around = widened(candidate)
        candidate.cite(evidence.lines(*SIDE_EFFECTS, FactKind.SLOW_SYNC, during=around))
        _judge(candidate, series, is_told_by_etcd, evidence)
        yield candidate.as_symptom()
    yield from _members_away(evidence)


def _members_away(evidence: Evidence) -> Iterator[Candidate]:
    """One member may be away without harm, but a short log may show nothing else."""
    peers = (line for line in evidence.lines(FactKind.PEER_LOST) if line.fact.error)
    for series in series_of(peers, _GAP_NS):
        away = tuple(sorted({_name_of(line.fact.subject, evidence.model) for line in series.items}))
        around = widened(series, _ELECTION_NS, _ELECTION_NS)
        which = "members" if len(away) > 1 else "member"
        headline = f"etcd could not reach its {which} {{}}{{during}}"
        elections = evidence.all_lines(FactKind.ELECTION_BEGUN, during=around)
        is_stuck = elections and not evidence.all_lines(FactKind.LEADER_ELECTED, during=around)
        if is_stuck:
            headline += ", and its election found no quorum"
        step = "Check that etcd runs on {}, and that port 2380 is open between the members."
        wording = Wording(phrase(headline, away), STATED, phrase(step, away))
        candidate = Candidate("storage_leader", wording, Layer.ELECTION, stated=True, blocks=False)
        candidate.rest_on(series.items)
        for line in series.items:
            line.taken = False  # a cause that is more than a doubt may still cite it
        candidate.severity = Severity.DOWN if is_stuck else Severity.SLOW
        candidate.doubt = phrase("no line shows that the cluster stayed without a quorum")
        yield candidate


def _candidate(
    series: Series[Observation], losses: list[Observation], evidence: Evidence
) -> Candidate:
    model = evidence.model
    leader_id = losses[0].fact.subject if losses else ""
    leader = _name_of(leader_id, model) if leader_id else None
    elected = _election_after(series, evidence)
    elections = [line for line in series.items if line.kind is FactKind.ELECTION_BEGUN]
    lacks_quorum = any(line.kind is FactKind.QUORUM_LOST for line in losses) or (
        bool(elections) and (elected is None or elected.end_ns - series.start_ns > _ELECTION_NS)
    )
    before = Window(series.start_ns - _ELECTION_NS, series.end_ns + SKEW_NS)
    added = evidence.lines(FactKind.MEMBER_ADDED, during=Window(before.start_ns, series.start_ns))
    peers = evidence.lines(FactKind.PEER_LOST, during=before) if lacks_quorum else []
    if lacks_quorum:
        wording = _for_quorum(added, peers, bool(losses), model)
    else:
        wording = _for_leader(leader, bool(losses), model.has_log(series, ETCD))
    candidate = Candidate("storage_leader", wording, Layer.ELECTION, culprit=leader, stated=True)
    candidate.rest_on(sorted(series.items, key=lambda line: LEADER_LINES.index(line.kind)))
    if lacks_quorum:
        candidate.title, candidate.severity = "etcd had no quorum", Severity.DOWN
        for line in (*added, *peers):
            candidate.cover(line)
            candidate.cite([line])
    if elected:
        if losses:
            candidate.cover(elected)
        new_leader = _name_of(elected.fact.subject, model)
        told = "etcd elected {} as its leader at {:time}."
        candidate.recovery = phrase(told, new_leader, elected.end_ns)
    return candidate


def _name_of(member: str, model: Model) -> str:
    """Its server's name if its log was given, else its address, else its id."""
    if writer := model.members.get(member):
        server = model.servers.of(writer)
        if not server.is_named_by_path:
            return server.name
    return model.addresses.get(member, member)


def _for_quorum(
    added: list[Observation], peers: list[Observation], was_lost: bool, model: Model
) -> Wording:
    what = "etcd lost its quorum" if was_lost else "etcd had no quorum"
    away = tuple(sorted({_name_of(line.fact.subject, model) for line in peers}))
    if added:
        name = _name_of(added[-1].fact.subject, model)
        headline = phrase(what + "{during}: the member {} was added before it ran", name)
        step = phrase(
            "Start the new member {}, or remove it again. Add members as learners, which have no"
            " vote until they have caught up.",
            name,
        )
    elif away:
        which = "its members {} were away" if len(away) > 1 else "its member {} was away"
        headline = phrase(f"{what}{{during}}: {which}", away)
        step = phrase(
            "Check that etcd runs on {}, and that port 2380 is open between the members. If they"
            " are gone for good, restore a snapshot, or make the survivor a new cluster.",
            away,
        )
    else:
        headline = phrase(what + "{during}: {first}")
        step = phrase("Check the other members' machines{at}, and the network between the members.")
    basis = STATED if was_lost else phrase("The log shows elections that no majority answered.")
    return Wording(headline, basis, step)


def _for_leader(leader: str | None, was_lost: bool, has_etcd_log: bool) -> Wording:
    headline = phrase("etcd was without a steady leader{during}: {first}")
    step = phrase("Add the logs of etcd's members{at}, for which one led and why it stopped.")
    if was_lost:
        headline = phrase("etcd lost its leader {}, and was disrupted{during}", leader)
        step = phrase(
            "Check the machine of {}{at}: a pause, a restart, its CPU or its network.", leader
        )
    elif has_etcd_log:
        step = phrase("Check the machines of etcd's members{at}, and the network between them.")
    return Wording(headline, STATED, step)


def _failed_elections(evidence: Evidence) -> Iterator[Observation]:
    """One election is how every cluster begins. A member with no quorum calls one after another."""
    lines = evidence.lines(FactKind.ELECTION_BEGUN, FactKind.LEADER_ELECTED)
    for program in dict.fromkeys(line.program for line in lines):
        own = (line for line in lines if line.program is program)
        for kind, alike in groupby(own, key=lambda line: line.kind):
            for series in series_of(alike if kind is FactKind.ELECTION_BEGUN else (), MINUTE):
                if count_of(series.items) >= ENOUGH and length_ns(series) >= SKEW_NS:
                    yield from series.items


def _was_handed_over(series: Period, losses: list[Observation], evidence: Evidence) -> bool:
    """A third member logs no handover. It sees a new leader at once, and only then the old one
    leave. A leader that was killed leaves first, and a frozen one seconds later."""
    if length_ns(series) > 2 * SKEW_NS:
        return False
    if evidence.all_lines(FactKind.LEADER_HANDED_OVER, during=widened(series)):
        return True
    if not losses or evidence.all_lines(FactKind.ELECTION_BEGUN, during=widened(series)):
        return False
    loss = losses[0]
    peers = evidence.all_lines(FactKind.PEER_LOST, during=widened(loss, _ELECTION_NS, SECOND))
    left = [line.start_ns for line in peers if line.fact.subject == loss.fact.subject]
    elected = evidence.all_lines(FactKind.LEADER_ELECTED, during=widened(loss, 0, _HANDOVER_NS))
    return bool(elected and left) and min(left) >= loss.start_ns


def _follows_slow_disk(series: Period, losses: list[Observation], evidence: Evidence) -> bool:
    """A leader that was frozen in a sync blames its disk too, but once, and after the election."""
    leader = evidence.model.members.get(losses[0].fact.subject) if losses else None
    elected = evidence.all_lines(FactKind.LEADER_ELECTED, during=widened(series, 0, _ELECTION_NS))
    latest_ns = elected[0].start_ns if elected and losses else series.start_ns
    syncs = evidence.lines(FactKind.SLOW_SYNC, during=widened(series, _ELECTION_NS, _ELECTION_NS))
    own = [s for s in syncs if leader is None or s.server == evidence.model.servers.of(leader)]
    if losses and count_of(own) >= ENOUGH and own[0].start_ns <= series.start_ns + SKEW_NS:
        return True
    return any(s.start_ns <= series.start_ns and s.first_logged_ns <= latest_ns for s in own)


def _election_after(series: Series[Observation], evidence: Evidence) -> Observation | None:
    by_etcd = [line for line in series.items if line.kind is not FactKind.LEADER_MISSED]
    last = (by_etcd or series.items)[-1]
    since_ns = last.start_ns - (SKEW_NS if last.kind in LOSSES else 0)
    after = Window(max(since_ns, series.start_ns - SKEW_NS), last.end_ns + _GAP_NS)
    elections = evidence.all_lines(FactKind.LEADER_ELECTED, during=after)
    return next((line for line in elections if not _is_temporary(line, evidence.model)), None)


def _is_temporary(election: Observation, model: Model) -> bool:
    """At each start, k3s runs a temporary etcd that elects itself before the real one begins."""
    run = next(reversed(election.program.runs_during(election)), None)
    if run is None or election.program.is_store or run.starts.get(API_SERVER):
        return False
    return (
        election.end_ns - run.start_ns < _GAP_NS and election.fact.subject == election.fact.member
    )


def _judge(
    candidate: Candidate, series: Series[Observation], is_told_by_etcd: bool, evidence: Evidence
) -> None:
    if candidate.request_count >= ENOUGH or length_ns(series) > _GAP_NS:
        return
    stops = [r for r in evidence.ended if r.how_ended == "stopped" and r.program.is_store]
    is_stopped = any(abs(stop.end_ns - series.start_ns) <= _ELECTION_NS for stop in stops)
    if is_told_by_etcd and is_stopped and not candidate.cites(FactKind.STORE_CALL_FAILED):
        candidate.excuse("members lose their leader when others are stopped in order")
    elif not is_told_by_etcd and (count_of(series.items) < ENOUGH or length_ns(series) < SECOND):
        candidate.doubt = phrase("clients also see a handover as a few errors at one instant")


CAUSE = Cause(
    "storage_leader",
    "etcd lost its leader",
    80,
    _candidates,
    ("no leader", "raft"),
    refines="storage",
)
