"""One audit event: the few fields that every event is read for, and the rest of a notable one.

Neither form has a field for a request's or a response's body, so no body can reach an output.
A field that Kubernetes may leave out may also be null, as log stores with a schema export it.
"""

import re
from datetime import datetime
from functools import cache
from typing import Annotated

from msgspec import Meta, Struct, field, json, structs

from klog2otel.common import times
from klog2otel.common.search import Search
from klog2otel.readers import requests
from klog2otel.readers.requests import clipped, length_ns, parse_api_path
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.operations import SLOW_NS, Answer, Failure, Latencies, Operation, client_of
from klog2otel.records.provenance import API_SERVER_USER, Place, Quote, Writer
from klog2otel.records.traffic import WRITES, Call

_LATENCY = "apiserver.latency.k8s.io/"
_MUTATION = "mutation.webhook.admission.k8s.io/"
_WEBHOOK_NAME = re.compile(r'"webhook": ?"([^"]{1,253})"')
_MAX_WEBHOOKS = 20
_SWITCHING_PROTOCOLS = 101  # the request became a stream, whatever its verb
_FAILED_OPEN = "failed-open."  # then `validating.webhook…` or `mutation.webhook…`
_RULES = frozenset(  # the resources that say what the API server allows, calls or serves
    (
        *("roles", "rolebindings", "clusterroles", "clusterrolebindings"),
        *("mutatingwebhookconfigurations", "validatingwebhookconfigurations"),
        *("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
        *("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"),
        *("apiservices", "customresourcedefinitions", "flowschemas", "prioritylevelconfigurations"),
    )
)
_NEEDED = ("serviceaccounts", "namespaces", "secrets", "configmaps")
# The server's own bootstrap, and controllers that only carry out another's change.
_HOUSEKEEPERS = (
    API_SERVER_USER,
    "system:serviceaccount:kube-system:clusterrole-aggregation-controller",
    "system:serviceaccount:kube-system:namespace-controller",
)

Moment = Annotated[datetime, Meta(tz=True)]


class Code(Struct, gc=False):
    code: int | None = None


class User(Struct, frozen=True, gc=False):
    username: str | None = None


class Target(Struct, frozen=True, gc=False):
    resource: str | None = None
    subresource: str | None = None


class _NamedTarget(Target, frozen=True, gc=False):
    namespace: str | None = None
    name: str | None = None


class AuditEvent(Struct, gc=False):
    """The fields that are read from every event, which are enough to count it."""

    audit_id: str = field(name="auditID")
    received: Moment = field(name="requestReceivedTimestamp")
    logged: Moment | None = field(name="stageTimestamp", default=None)
    stage: str = "ResponseComplete"
    verb: str = ""
    uri: str = field(name="requestURI", default="")
    user: User | None = None
    user_agent: str | None = field(name="userAgent", default=None)
    status: Code | None = field(name="responseStatus", default=None)
    target: Target | None = field(name="objectRef", default=None)


class ItemizedEvent(AuditEvent, gc=False):
    target: _NamedTarget | None = field(name="objectRef", default=None)
    addresses: tuple[str, ...] | None = field(name="sourceIPs", default=None)
    impersonated: User | None = field(name="impersonatedUser", default=None)


class _NameOrMessage(Struct):
    name: str | None = None
    message: str | None = None


class Details(Struct, rename="camel"):
    """The further fields that a span or a fact needs."""

    addresses: list[str] | None = field(name="sourceIPs", default=None)
    object_ref: _NameOrMessage | None = None
    response_status: _NameOrMessage | None = None
    annotations: dict[str, object] | None = None


Rest = bytes | Details  # the rest of an event: its line, if that has not been read yet
_DETAILS = json.Decoder(Details)


def call_of(event: AuditEvent, status: int) -> Call:
    target, path = event.target, event.uri.partition("?")[0]
    parts = parse_api_path(path)
    named = target if target and target.resource else parts
    user, client = _name_of(event.user), client_of(event.user_agent or "")
    told = [user, client, event.verb, named and named.resource, named and named.subresource]
    items: list[str | None] = [""] * 4
    if isinstance(event, ItemizedEvent):
        own, address = event.target, event.addresses[0] if event.addresses else ""
        namespace = own.namespace if own and own.resource else parts and parts.namespace
        name = (own and own.name) or (parts and parts.name) if named else path
        items = [address, namespace, name, _name_of(event.impersonated)]
    user, client, verb, resource, subresource = (clipped(text or "") for text in told)
    address, namespace, name, impersonated = (clipped(text or "") for text in items)
    return Call(
        user, client, verb, resource, subresource, status, address, namespace, name, impersonated
    )


def tells_of_failed_webhook(lines: bytes) -> bool:
    return bool(_failed_open_search().found_in(lines))


@cache
def _failed_open_search() -> Search:
    return Search([re.escape(_FAILED_OPEN)], once=True)


def may_be_change(call: Call) -> bool:
    """Whether it is a write of a kind that can break a control plane."""
    is_deletion = call.verb.startswith("delete") and call.resource in _NEEDED
    is_risky = is_deletion or (call.verb in WRITES and call.resource in _RULES)
    took_effect = call.status < 300 and not call.subresource
    return is_risky and took_effect and call.user not in _HOUSEKEEPERS


def facts_of(event: AuditEvent, call: Call, rest: Rest, writer: Writer, place: Place) -> list[Fact]:
    """What a write tells, however quick it was."""
    is_change = _is_change(call, event.uri)
    if not is_change and isinstance(rest, bytes) and _FAILED_OPEN.encode() not in rest:
        return []
    request = operation_of(event, rest, writer, place)
    assert request.answer and request.subject.request
    asked, facts = request.subject.request, []
    target = "/".join(filter(None, (call.resource, asked.namespace, asked.name)))
    if is_change:
        quote = Quote(f"{call.verb} {target} by {call.user}", "I", request.end_ns, place)
        told = Fact(FactKind.CHANGE, writer, quote, target, method=call.verb, user=call.user)
        facts.append(structs.replace(told, is_audited=True))
    for name in request.answer.failed_open:
        text = f"Failed calling webhook, failing open {name}"
        quote, took_ns = Quote(text, "W", request.end_ns, place), _time_in_webhook(request)
        failure = Failure("timeout" if took_ns >= SLOW_NS else "other", text, webhook=name)
        kind = FactKind.WEBHOOK_FAILED_OPEN
        facts.append(Fact(kind, writer, quote, name, "", took_ns, failure=failure, is_audited=True))
    return facts


def operation_of(event: AuditEvent, rest: Rest, writer: Writer, place: Place) -> Operation:
    details = _DETAILS.decode(rest) if isinstance(rest, bytes) else rest
    start = times.from_datetime(event.received)
    end = max(times.from_datetime(event.logged or event.received), start)
    code = event.status.code if event.status else None
    status = code if code and 100 <= code < 600 else None
    annotations = details.annotations or {}
    subject = requests.answered_subject(
        "connect" if status == _SWITCHING_PROTOCOLS else event.verb,
        event.uri,
        event.user_agent or "",
        details.addresses[0] if details.addresses else "",
        (details.object_ref and details.object_ref.name) or "",
    )
    told = (details.response_status and details.response_status.message) or ""
    user, keys = clipped(_name_of(event.user)), " ".join(annotations)
    latencies = _latencies(annotations) if _LATENCY in keys else None
    mutators = _mutators(annotations) if _MUTATION in keys else ()
    failed_open = _failed_open(annotations) if _FAILED_OPEN in keys else ()
    return Operation(
        subject,
        start,
        end,
        audit_id=clipped(event.audit_id),
        failure=requests.failure_of(status, told, "the audit log"),
        evidence="audit",
        writer=writer,
        place=place,
        size=requests.ANSWERED_SIZE,
        answer=Answer(status, user, latencies, mutators, failed_open),
    )


def _name_of(user: User | None) -> str:
    return (user and user.username) or ""


def _is_change(call: Call, uri: str) -> bool:
    matters = call.resource not in ("secrets", "configmaps") or "/namespaces/kube-system/" in uri
    return may_be_change(call) and matters and "dryRun=" not in uri


def _time_in_webhook(request: Operation) -> int:
    """How long it waited for the webhook that failed open; 0 if that is not known."""
    if lengths := request.answer and request.answer.latencies:
        return max(lengths.validating_webhooks, lengths.mutating_webhooks)
    # A webhook's timeout is a whole number of seconds.
    beyond_ns = request.duration_ns % times.SECOND
    return request.duration_ns - beyond_ns if beyond_ns < 150 * times.MS else 0


def _failed_open(annotations: dict[str, object]) -> tuple[str, ...]:
    names = (str(name)[:253] for key, name in annotations.items() if key.startswith(_FAILED_OPEN))
    return tuple(dict.fromkeys(map(clipped, names)))[:_MAX_WEBHOOKS]


def _latencies(annotations: dict[str, object]) -> Latencies | None:
    parts = {
        key.removeprefix(_LATENCY): length_ns(value)
        for key, value in annotations.items()
        if key.startswith(_LATENCY)
    }
    if not parts:
        return None

    def total(*keys: str) -> int:
        return sum(parts.get(key, 0) for key in keys)

    # The writing lies inside the encoding, so the two are never added.
    writing = max(total("serialize-response-object"), total("response-write"))
    return Latencies(
        total("etcd"),
        total("mutating-webhook"),
        total("validating-webhook"),
        writing + total("transform-response-object", "decode-response-object"),
        total("apf-queue-wait"),
        total("authentication", "authorization", "impersonation"),
    )


def _mutators(annotations: dict[str, object]) -> tuple[str, ...]:
    found = (
        _WEBHOOK_NAME.search(str(value))
        for key, value in annotations.items()
        if key.startswith(_MUTATION)
    )
    return tuple(dict.fromkeys(clipped(match[1]) for match in found if match))[:_MAX_WEBHOOKS]
