"""etcd's lines about its leader and its peers. Raft's messages are the same in JSON and in text."""

import re

from klog2otel.common.times import DURATION, parse_duration
from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.reasons import innermost, plain_rule
from klog2otel.readers.rules import Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer

_ID = "[0-9a-f]{1,16}"
_NODE = rf"raft\.node: (?P<member>{_ID})"


def _json(message: str, keys: str = "") -> str:
    return (
        '{"level":"info","ts":"2024-03-05T12:00:10.000Z","caller":"etcdserver/zap_raft.go:77",'
        f'"msg":"{message}"{keys}}}'
    )


def _late_heartbeat(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    late = parse_duration(match[1] or entry.value("exceeded-duration"))
    return Fact(FactKind.LATE_HEARTBEAT, writer, entry.quote(), took_ns=late or 0)


def _lost_peer(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    peer = match[1] or entry.value("peer-id") or entry.value("remote-peer-id")
    member = entry.value("local-member-id")[:16]
    reason = innermost(entry.value("error") or entry.text.partition("could not connect: ")[2])
    return Fact(FactKind.PEER_LOST, writer, entry.quote(), peer[:16], reason, member=member)


def _added_member(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    added = match[1] or entry.value("added-peer-id")[:16]
    if not added or entry.value("added-peer-is-learner").lower() == "true":
        return None  # a learner has no vote
    urls = str(entry.fields.get("added-peer-peer-urls", "")) if entry.fields else entry.message
    address = re.search(r"https?://([^\s'\",]{1,260}?:\d+)", urls)
    member, target = entry.value("local-member-id")[:16], address[1] if address else ""
    return Fact(FactKind.MEMBER_ADDED, writer, entry.quote(), added, member=member, target=target)


RULES: tuple[Rule[Fact], ...] = (
    plain_rule(
        FactKind.LEADER_ELECTED,
        " elected leader ",
        f"{_NODE} elected leader (?P<subject>{_ID})",
        _json("raft.node: 8e9e05c52164694d elected leader 91bc3c398fb3c146 at term 2"),
    ),
    plain_rule(
        FactKind.LEADER_LOST,
        " lost leader ",
        f"{_NODE} lost leader (?P<subject>{_ID})",
        _json("raft.node: 8e9e05c52164694d lost leader 91bc3c398fb3c146 at term 3"),
    ),
    plain_rule(
        FactKind.LEADER_LOST,
        " changed leader from ",
        f"{_NODE} changed leader from (?P<subject>{_ID})",
        "2024-03-05 12:00:10.000000 I | raft: raft.node: 8e9e05c52164694d changed leader from"
        " 91bc3c398fb3c146 to fd422379fda50e48 at term 3",
    ),
    plain_rule(
        FactKind.ELECTION_BEGUN,
        "is starting a new election",
        rf"\b(?P<member>{_ID}) is starting a new election",
        _json("8e9e05c52164694d is starting a new election at term 2"),
    ),
    plain_rule(
        FactKind.LEADER_MISSED,
        "; no leader",
        "/health (?:false|error); (?P<reason>no leader)",
        _json("serving /health false; no leader"),
    ),
    plain_rule(
        FactKind.QUORUM_LOST,
        "since quorum is not active",
        rf"\b(?P<member>(?P<subject>{_ID})) stepped down to follower since quorum is not active",
        _json("8e9e05c52164694d stepped down to follower since quorum is not active"),
    ),
    plain_rule(
        FactKind.LEADER_HANDED_OVER,
        "starts to transfer leadership",
        "starts to transfer leadership",
        _json("8e9e05c52164694d [term 2] starts to transfer leadership to 91bc3c398fb3c146"),
    ),
    plain_rule(
        FactKind.LEADER_HANDED_OVER,
        "received MsgTimeoutNow",
        "received MsgTimeoutNow",
        _json("91bc3c398fb3c146 [term 2] received MsgTimeoutNow from 8e9e05c52164694d and starts"),
    ),
    Rule(
        "failed to send out heartbeat on time",
        rf"heartbeat on time(?: \(exceeded the \S{{1,20}} timeout for ({DURATION}))?",
        "2024-03-05 12:00:10.000000 W | etcdserver: failed to send out heartbeat on time (exceeded"
        " the 100ms timeout for 8.8s, to 91bc3c398fb3c146)",
        _late_heartbeat,
    ),
    Rule(
        "added member",
        rf"\badded member(?: ({_ID}) \[|$)",
        "2024-03-05 12:00:10.000000 I | etcdserver/membership: added member 91bc3c398fb3c146"
        " [https://192.0.2.5:2380] to cluster 5d1c0a77e3b2f904",
        _added_member,
    ),
    Rule(
        "prober detected unhealthy status",
        "prober detected unhealthy status()",
        _json("prober detected unhealthy status", ',"remote-peer-id":"91bc3c398fb3c146"'),
        _lost_peer,
    ),
    Rule(
        "health check for peer",
        f"health check for peer ({_ID}) could not connect",
        "2024-03-05 12:00:10.000000 W | rafthttp: health check for peer 91bc3c398fb3c146 could not"
        " connect: dial tcp 192.0.2.5:2380: i/o timeout",
        _lost_peer,
    ),
    Rule(
        "became inactive",
        f"peer (?:({_ID}) )?became inactive",
        _json(
            "peer became inactive (message send to peer failed)", ',"peer-id":"91bc3c398fb3c146"'
        ),
        _lost_peer,
    ),
)
