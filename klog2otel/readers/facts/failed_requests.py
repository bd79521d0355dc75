"""Lines about requests that timed out or were turned away, and webhooks that failed."""

import re

from klog2otel.common.text import shortened
from klog2otel.common.times import parse_duration
from klog2otel.readers.entries import MAX_SEARCHED_LENGTH, Entry
from klog2otel.readers.facts.extensions import time_waited_ns
from klog2otel.readers.facts.reasons import MAX_REASON_LENGTH, innermost, plain_rule
from klog2otel.readers.requests import failure_kind
from klog2otel.readers.rules import ERROR, INFO, WARNING, Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import Failure
from klog2otel.records.provenance import Writer

_LONGEST_ERROR = 2000
_ETCD_ERROR = re.compile(r"etcdserver: [a-z ,]+")
_WEBHOOK_TIMEOUT = re.compile(r"\?timeout=(\w{1,10})")
_FAILED_CHECK = re.compile(r"\[-\](\S{1,200} failed: .*)").findall


def _failed_webhook(match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    closed = match["mode"] == "closed"
    kind = FactKind.WEBHOOK_FAILED_CLOSED if closed else FactKind.WEBHOOK_FAILED_OPEN
    name, reason, quote = match["name"], match["reason"][:_LONGEST_ERROR], entry.quote()
    how = failure_kind(_WEBHOOK_TIMEOUT.sub("", entry.message))
    failure = Failure(how, quote.text, webhook=name, failed_closed=closed)
    given = _WEBHOOK_TIMEOUT.search(entry.message)
    timeout = parse_duration(given[1]) if given else None
    told = name, innermost(reason), time_waited_ns(reason)
    return Fact(kind, writer, quote, *told, failure=failure, timeout_ns=timeout)


def _timeout_of_audit_id(_: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    audit_id = (entry.value("auditID") or entry.value("audit-ID"))[:128]
    if not audit_id:
        return None
    quote = entry.quote()
    failure = Failure("timeout", quote.text)
    method, path = entry.value("method")[:10], entry.value("URI")[:4000].partition("?")[0]
    kind = FactKind.TIMEOUT_OF_AUDIT_ID
    return Fact(kind, writer, quote, audit_id, method=method, path=path, failure=failure)


def _timeout_of_path(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    method = match["method"] or entry.value("method")[:10]
    path = match["path"] or entry.value("path")[:4000]
    if not (method and path):
        return None
    quote = entry.quote()
    failure = Failure("timeout", quote.text)
    kind = FactKind.TIMEOUT_OF_PATH
    return Fact(kind, writer, quote, path, method=method, path=path, failure=failure)


def _timeout_of_unnamed(_: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    reason, quote = entry.text[:_LONGEST_ERROR], entry.quote()
    failure = Failure(failure_kind(reason), quote.text, probable=True)
    if from_etcd := _ETCD_ERROR.search(reason):
        reason = from_etcd[0]
    kind = FactKind.TIMEOUT_OF_UNNAMED
    return Fact(kind, writer, quote, reason=reason, failure=failure, blames_store=bool(from_etcd))


def _not_ready(match: re.Match[str], entry: Entry, writer: Writer) -> Fact | None:
    failed = _FAILED_CHECK(entry.text[:MAX_SEARCHED_LENGTH])
    checks = match[1].split(",") if match.lastindex else [line.split()[0] for line in failed]
    if not checks or "shutdown" in checks:
        return None
    names, why = (shortened(t, MAX_REASON_LENGTH) for t in (", ".join(checks), "; ".join(failed)))
    blames_store = not {"etcd", "etcd-readiness"}.isdisjoint(checks)
    return Fact(FactKind.NOT_READY, writer, entry.quote(), names, why, blames_store=blames_store)


FAILURE_RULES: tuple[Rule[Fact], ...] = (
    Rule(
        "Failed calling webhook",
        r"Failed calling webhook, failing (?P<mode>open|closed) (?P<name>[^\s:]{1,253}): ?"
        r"(?P<reason>.*)",
        WARNING + "dispatcher.go:217] Failed calling webhook, failing closed"
        ' a.example.com: failed calling webhook "a.example.com": context deadline exceeded',
        _failed_webhook,
    ),
    Rule(
        "imeout or abort while handling",
        "imeout or abort while handling",
        ERROR + 'wrap.go:53] "Timeout or abort while handling" method="GET"'
        ' URI="/api/v1/pods" auditID="7d1e0c52"',
        _timeout_of_audit_id,
    ),
    Rule(
        "ost-timeout activity",
        r"ost-timeout activity(?: - time-elapsed: \S{1,40},"
        r' (?P<method>[A-Z]{1,10}) \\?"(?P<path>[^"\\]{1,4000}))?',
        ERROR + "timeout.go:142] post-timeout activity - time-elapsed: 2ms,"
        ' GET "/api/v1/pods" result: <nil>',
        _timeout_of_path,
    ),
    Rule(
        "FinishRequest: post-timeout",
        "FinishRequest: post-timeout",
        ERROR + "finisher.go:175] FinishRequest: post-timeout activity -"
        " time-elapsed: 5µs, panicked: false, err: context deadline exceeded",
        _timeout_of_unnamed,
    ),
    Rule(
        "not an metav1.Status",
        r"not an metav1\.Status: .{0,200}?"
        r"(?:[Dd]eadline ?[Ee]xceeded|context canceled|Handler timeout|request timed out)",
        ERROR + "status.go:71] apiserver received an error that is not an"
        " metav1.Status: context.deadlineExceededError{}",
        _timeout_of_unnamed,
    ),
)

REFUSAL_RULES: tuple[Rule[Fact], ...] = (
    Rule(
        " check failed: ",
        r"^(\S{1,2000}) check failed: (?:readyz|livez|healthz)",
        INFO + "healthz.go:280] etcd,etcd-readiness check failed: readyz",
        _not_ready,
    ),
    Rule(  # 1.19
        "z check failed: ",
        r"^(?:readyz|livez|healthz) check failed: (\S{1,2000})",
        INFO + "healthz.go:239] healthz check failed: etcd",
        _not_ready,
    ),
    Rule(  # earlier releases print every check, and the verdict last
        "[+]ping ok",
        r"^\[\+\]ping ok",
        INFO + "healthz.go:200] [+]ping ok\n[-]etcd failed: reason withheld\nhealthz check failed",
        _not_ready,
    ),
    plain_rule(
        FactKind.THROTTLED,
        "has received too many requests",
        "(?P<reason>the server has received too many requests)",
        ERROR + "reflector.go:150] failed to list *v1.Pod: the server has"
        " received too many requests and has asked us to try again later (get pods)",
    ),
)
