"""An error that the table of error classes knows, and that is a fault by itself.

Refused certificates, tokens and rights give the cause `access`. A row may name another cause.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from klog2otel.common.times import MINUTE, SECOND
from klog2otel.diagnosis.incidents.candidate import STATED, Candidate, Cause, Layer
from klog2otel.diagnosis.incidents.evidence import (
    ENOUGH,
    PAUSE_NS,
    Evidence,
    Observation,
    Wait,
    Work,
)
from klog2otel.diagnosis.incidents.model import BOOT_NS, SETTLING_NS, Model
from klog2otel.diagnosis.incidents.periods import Period, Series, Window, series_of, widened
from klog2otel.diagnosis.incidents.slow_storage import Bursts
from klog2otel.error_classes import CLASSES, ErrorClass
from klog2otel.records.facts import Classed, Fact, FactKind
from klog2otel.records.incidents import Severity, Wording, phrase
from klog2otel.records.provenance import CORE, Quote
from klog2otel.records.starts import LONGEST_BACK_OFF_NS

_GAP_NS = MINUTE  # client-go waits up to that long before it tries again
_SUSTAINED_NS = 30 * SECOND  # longer than a healthy cluster refuses anyone
_MANY = 10
_OWN_REFUSALS = ("forbidden", "unauthorized")
# The rules for these know better who called whom.
_OF_OTHER_RULES = (
    FactKind.STORE_UNREACHABLE,
    FactKind.WEBHOOK_FAILED_OPEN,
    FactKind.WEBHOOK_FAILED_CLOSED,
    FactKind.WEBHOOK_REPORTED,
    FactKind.CONVERSION_FAILED,
    FactKind.APISERVICE_FAILED,
    FactKind.LEASE_LOST,
)
_LAYERS = {
    "machine": Layer.STORE_FAULT,
    "storage_unreachable": Layer.STORE_FAULT,
    "storage_leader": Layer.STORE_FAULT,
    "storage": Layer.STORE,
    "tunnel": Layer.SERVER,
}
_CONCERNS = {  # by class
    "forbidden": ("clusterrolebindings", "clusterroles", "rolebindings", "roles"),
    "unauthorized": ("serviceaccounts",),
    "webhook_denied": ("validatingwebhookconfigurations", "mutatingwebhookconfigurations"),
}
_ORDER = {name: index for index, name in enumerate(CLASSES)}


def _candidates(evidence: Evidence) -> Iterator[Candidate]:
    groups: dict[str, list[Observation]] = defaultdict(list)
    for line in evidence.lines():
        row = line.error_class
        if row and _counts(line, row, evidence.model):
            # A caller whose certificate has expired is told only that it is not authorized.
            groups["access" if row.cause == "access" else row.name].append(line)
    bursts = Bursts(evidence)
    for lines in groups.values():
        for series in series_of(lines, _GAP_NS):
            yield _candidate(series, bursts, evidence)
    yield from _audited_refusals(evidence)


def _audited_refusals(evidence: Evidence) -> Iterator[Candidate]:
    """Any audit log has a stray client that is refused, and a starting server refuses everyone."""
    for status in (401, 403):
        periods = (w for w in evidence.work.items if any(code == status for code, _ in w.refused))
        for series in series_of(periods, PAUSE_NS):
            counts = Counter(c for w in series.items for code, c in w.refused if code == status)
            # Where the log ends in them, they have had no time to last.
            least = 1 if evidence.model.is_at_end(series.end_ns, series) else ENOUGH
            clients = sorted(
                c for c in counts if c and counts[c] > (least if c in CORE else ENOUGH)
            )
            is_dense = sum(len(work.refused) >= ENOUGH for work in series.items) >= ENOUGH
            if clients and (is_dense or any(client in CORE for client in clients)):
                yield _refusal(status, tuple(clients), series, evidence.model)


def _refusal(
    status: int, clients: tuple[str, ...], series: Series[Work], model: Model
) -> Candidate:
    error, first = Classed("unauthorized" if status == 401 else "forbidden", ""), series.items[0]
    wording = Wording(
        headline=phrase(f"The API server kept answering {status} to {{}}{{during}}", clients),
        basis=phrase("The audit log states this, but not why."),
        next_step=phrase("{:next}", error),
    )
    candidate = Candidate("access", wording, Layer.SERVER_FAULT, severity=Severity.DOWN)
    candidate.doubt = phrase("the audit log alone does not show what these refusals cost")
    quote = Quote("", "E", first.first_answer_ns, first.place)
    candidate.rest_on(
        [Observation.of(Fact(FactKind.ERROR, first.writer, quote, error=error), model)]
    )
    candidate.end_ns = series.items[-1].last_answer_ns
    if model.is_soon_after_start(candidate, SETTLING_NS):
        candidate.excuse("a server refuses everyone until it has read its roles")
    return candidate


def _counts(line: Observation, row: ErrorClass, model: Model) -> bool:
    """Whether its writer's role allows this error to mean what its row says."""
    if line.kind is not FactKind.ERROR and (line.kind in _OF_OTHER_RULES or not row.cause):
        return False
    if row.cause in ("storage", "storage_leader") and line.kind is not FactKind.ERROR:
        return False
    if line.fact.target.endswith(":10250"):  # one kubelet's trouble
        return False
    names_etcd = bool(line.fact.error and line.fact.error.words.startswith("etcdserver"))
    return model.may_be_core(line.fact.writer) or row.scope == "any" or names_etcd


def _candidate(series: Series[Observation], bursts: Bursts, evidence: Evidence) -> Candidate:
    model = evidence.model
    lines = sorted(series.items, key=lambda line: _telling(line, model))
    first, error = lines[0], lines[0].fact.error
    assert error
    row = CLASSES[error.name]
    cause = row.cause or "unknown"
    is_core = any(model.may_be_core(line.fact.writer) for line in lines)
    culprit = first.fact.subject if cause == "webhook" else None
    headline = phrase("{:headline}{since}", error)
    basis = STATED
    if row.names_writer and (writer := _busiest_writer(series, evidence)):
        (culprit, resource), count = writer
        told = "{:headline}{since}, after the client {} had written {} {:words}"
        headline = phrase(told, error, culprit, count, resource)
        basis = phrase("The log states this; the client is inferred from its share of the writes.")
    candidate = Candidate(
        cause,
        Wording(headline=headline, basis=basis, next_step=phrase("{:next}", error)),
        _LAYERS.get(cause, Layer.SERVER_FAULT),
        culprit=culprit,
        stated=True,
        error=error,
        severity=Severity.FAILING
        if is_core and (row.cause or not row.is_everyday)
        else Severity.OUTSIDE,
        blocks=row.blocks and is_core,
        concerns=_CONCERNS.get(row.name, ()),
    )
    alike = [line for line in lines if line.error_class is row]
    candidate.rest_on(alike)
    for line in lines:
        if not line.taken:
            candidate.cite([line])
            candidate.programs.add(line.program)
            candidate.end_ns = max(candidate.end_ns, line.end_ns)
            candidate.last_failure_ns = max(candidate.last_failure_ns, line.end_ns)
    candidate.hold(wait for wait in evidence.waits(widened(candidate)) if _failed_of(error, wait))
    if row.blocks and is_core and candidate.layer is Layer.STORE_FAULT:
        for burst in bursts.going_with(series):
            burst.give_to(candidate)
    _judge(candidate, row, alike, is_core, model)
    if candidate.blocks and candidate.is_serious and cause != "access":
        candidate.severity = Severity.DOWN
    if cause == "storage":
        candidate.as_symptom()
    return candidate


def _failed_of(error: Classed, wait: Wait) -> bool:
    """Some answers repeat only the last words of an error."""
    if wait.blame:
        return bool(wait.blame.error and wait.blame.error.name == error.name)
    failure, tail = wait.operation.failure, error.words.rpartition(": ")[2]
    return bool(failure and wait.failed and not wait.is_slow and failure.message.endswith(tail))


def _telling(line: Observation, model: Model) -> tuple[object, ...]:
    """Least for the line that should name the fault."""
    row = line.error_class
    assert row
    is_core = model.may_be_core(line.fact.writer)
    return not is_core, row.is_everyday, _ORDER[row.name], not line.fact.subject


def _judge(
    candidate: Candidate, row: ErrorClass, lines: list[Observation], is_core: bool, model: Model
) -> None:
    is_ongoing = model.is_at_end(candidate.end_ns, candidate)
    # A core program's own rights and credentials are in place soon after the API server is up.
    usual_ns = _SUSTAINED_NS if is_core and row.name in _OWN_REFUSALS else BOOT_NS
    if not row.cause:
        candidate.doubt = phrase("this error is a fault only if something fails of it")
    elif row.cause == "access" and all(line.program.name == "kubelet" for line in lines):
        # Its node cannot join, or is lost.
        candidate.least_count, candidate.least_ns = _MANY, _SUSTAINED_NS if is_ongoing else BOOT_NS
    elif not is_core and model.has_core_log and row.scope == "any":
        if len(candidate.programs) < ENOUGH:
            candidate.excuse("it is the trouble of one or two clients, and not the cluster's")
        candidate.least_ns = BOOT_NS
    elif row.is_everyday:
        candidate.least_count, candidate.least_ns = _MANY, SETTLING_NS if is_ongoing else usual_ns
    elif row.routine_at_start:
        candidate.least_count = ENOUGH
        candidate.least_ns = SETTLING_NS // 2 if is_ongoing else _SUSTAINED_NS
    elif row.cause == "access" or not (row.blocks and is_core):
        candidate.least_count = ENOUGH
    has_come_up = any(
        run.ready_ns > candidate.end_ns for line in lines[:1] for run in line.program.runs
    )
    if row.routine_at_start and model.is_soon_after_start(candidate, usual_ns):
        if has_come_up or not is_ongoing:
            candidate.excuse("healthy clusters print this for a while after a start")


def _busiest_writer(series: Period, evidence: Evidence) -> tuple[tuple[str, str], int] | None:
    """The client and resource with twice the writes of any other in the minutes before. An audit
    log has no sizes, so Kubernetes' own small and steady writes are left out."""
    writes: Counter[tuple[str, str]] = Counter()
    before = Window(series.start_ns - LONGEST_BACK_OFF_NS, series.start_ns)
    for work in evidence.work.during(before):
        for (client, resource), count in work.stored.items():
            if resource != "leases" and not client.startswith(("kube-", "kubelet")):
                writes[client, resource] += count
    first, second = [*writes.most_common(2), (("", ""), 0), (("", ""), 0)][:2]
    return first if first[1] >= max(_MANY, 2 * second[1]) else None


CAUSE = Cause("access", "access refused", 40, _candidates, ("access", "auth"), explains="refusals")
