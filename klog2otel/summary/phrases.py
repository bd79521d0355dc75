"""Fills in the words that the diagnosis gave an incident, and says what its evidence shows."""

from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from klog2otel.common.text import counted
from klog2otel.common.times import MS, SECOND
from klog2otel.error_classes import told
from klog2otel.records.facts import Classed, FactKind
from klog2otel.records.incidents import Citation, Incident, Phrase
from klog2otel.records.provenance import KINE, Writer
from klog2otel.summary.shown import Shown
from klog2otel.summary.wording import listed, roughly, seconds, times

# For evidence that reports a length: what took that long.
_SLOW_THINGS = {
    None: "request",
    FactKind.SLOW_SYNC: "sync",
    FactKind.SLOW_STORE_OPERATION: "etcd operation",
    FactKind.HEADERLESS_STEP: "step",
}
# For the rest: what happened. `{times}` is "once" or "3 times", and `{calls}` is "3 calls".
_EVENTS = {
    FactKind.TIMEOUT_OF_AUDIT_ID: "{requests} timed out",
    FactKind.TIMEOUT_OF_PATH: "{requests} timed out",
    FactKind.TIMEOUT_OF_UNNAMED: "{requests} timed out or gave up",
    FactKind.THROTTLED: "{requests} got 429",
    FactKind.NOT_READY: "a readiness check failed {times}",
    FactKind.WEBHOOK_FAILED_OPEN: "{calls} failed open",
    FactKind.WEBHOOK_FAILED_CLOSED: "{calls} failed closed",
    FactKind.WEBHOOK_REPORTED: "{calls} failed",
    FactKind.CONVERSION_FAILED: "a conversion failed {times}",
    FactKind.APISERVICE_FAILED: "{calls} to it failed",
    FactKind.APISERVICE_SUSPECTED: "{requests} for its API got 503",
    FactKind.API_CALL_FAILED: "{calls} to the API server failed",
    FactKind.STORE_CALL_FAILED: "{calls} to the datastore failed",
    FactKind.STORE_UNREACHABLE: "connecting to the datastore failed {times}",
    FactKind.SLOW_APPLY: "etcd warned {times} of a request that took {longest}",
    FactKind.LEADER_ELECTED: "etcd elected a leader",
    FactKind.SLOW_AGREEMENT: "a read waited for etcd's members to agree {times}",
    FactKind.ELECTION_BEGUN: "a member called an election {times}",
    FactKind.LEADER_LOST: "a member lost its leader",
    FactKind.LEADER_MISSED: "{calls} to etcd found no leader, or a new one",
    FactKind.QUORUM_LOST: "the leader stepped down for lack of a quorum",
    FactKind.LATE_HEARTBEAT: "etcd's leader sent a heartbeat late {times}, by {longest}",
    FactKind.PEER_LOST: "a member could not reach a peer",
    FactKind.MEMBER_ADDED: "a member was added",
    FactKind.RENEWAL_FAILED: "reading or renewing a lease failed {times}",
    FactKind.LEASE_LOST: "a lease was lost",
    FactKind.QUIT_AS_LEADER: "{program} exited after losing its lease",
    FactKind.FATAL: "{program} exited with a fatal error",
    FactKind.GAVE_UP: "{program} gave up waiting and exited",
    FactKind.EXITED: "the service manager reported an exit",
    FactKind.KILLED: "the system reported a kill",
    FactKind.START_TIMED_OUT: "systemd timed out a start",
    FactKind.STOPPING: "a process was told to stop",
    FactKind.VANISHED: "{program} began again without having logged an end",
    FactKind.BACK_OFF: "the kubelet put off a restart {times}",
    FactKind.RESTART_COUNT: "{subject} had been restarted {reason} times",
    FactKind.SILENCE_ENDED: "the audit log goes on after a silence",
    FactKind.LOAD_AVERAGE: "the load average was {reason}",
}


class Phrases(Formatter):
    """`Phrase` lists what a template may hold."""

    def __init__(self, incident: Incident, shown: Shown, tells_times: bool = True) -> None:
        self._incident, self._shown, self._tells_times = incident, shown, tells_times

    def said(self, phrase: Phrase | None) -> str:
        return self.vformat(phrase.template, phrase.values, {}) if phrase else ""

    def meaning(self, error: Classed) -> tuple[str, str, str]:
        return told(error, self._shown.presenter.text)

    def described(self, citation: Citation) -> str:
        """A clause with no capital and no full stop."""
        kind, count = citation.kind, citation.count
        longest = "up to " * (count > 1) + seconds(citation.longest_ns // MS)
        if citation.longest_ns and (thing := _SLOW_THINGS.get(kind)):
            is_sql = kind is FactKind.SLOW_STORE_OPERATION and citation.writer.component == KINE
            return f"{counted(count, 'SQL statement' if is_sql else thing)} took {longest}"
        if kind is FactKind.ERROR and citation.error:
            return as_clause(self.meaning(citation.error)[0])
        if kind is None or kind not in _EVENTS:
            return f"{counted(count, 'request' if kind is None else 'line')} showed it"
        return _EVENTS[kind].format(
            times=times(count),
            requests=counted(count, "request"),
            calls=counted(count, "call"),
            longest=longest,
            program=self._shown.program(citation.writer),
            subject=self._shown.presenter.name(citation.subject),
            reason=citation.reason,
        )

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return args[key] if isinstance(key, int) else Phrase(_escaped(self._own(key)))

    def format_field(self, value: Any, format_spec: str) -> str:
        shown = self._shown
        match value, format_spec:
            case Phrase(), _:
                return self.said(value)
            case Writer(), _:
                return shown.program(value)
            case Classed(), _:
                headline, _, step = self.meaning(value)
                return {"headline": headline, "clause": as_clause(headline)}.get(format_spec, step)
            case tuple(), _:
                return listed([self.format_field(each, format_spec) for each in value], 3)
            case _, "time":
                return shown.at(value) if value else "an unknown time"
            case _, "length":
                return roughly(value // MS)
            case _, "text":
                return shown.quote(value, 160)
            case _, "words":
                return shown.presenter.text(value)
            case str(), _:
                return shown.presenter.name(value)
        return f"{value:,}"

    def _own(self, key: str) -> str:
        incident, shown = self._incident, self._shown
        if key == "first":
            return self.described(incident.evidence[0])
        if key == "longest_call":
            return seconds(incident.longest_call_ns // MS)
        how_often = f" {times(incident.own_deaths)}" * (key == "deaths" and incident.own_deaths > 1)
        if not (incident.start_ns and self._tells_times):
            return how_often
        if key == "at":
            return f" at {shown.window(incident.start_ns, incident.end_ns)}"
        start = shown.at(incident.start_ns)
        if how_often:
            length = roughly((incident.last_death_ns - incident.start_ns) // MS)
            return f"{how_often} in {length} from {start}"
        length, comma = roughly(incident.duration_ns // MS), "," * (key == "since")
        if key == "deaths" or incident.duration_ns < SECOND:
            return f"{comma} {'seen ' * bool(comma)}at {start}"
        if incident.episodes > 1:
            return f"{comma} in {incident.episodes:,} episodes over {length} from {start}"
        return f"{comma} for {length} from {start}"


def as_clause(headline: str) -> str:
    """Only a word that has a capital because it comes first loses it."""
    return (
        headline[0].lower() + headline[1:]
        if headline[1:2] in " abcdefghijklmnopqrstuvwxyz"
        else headline
    )


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
