"""One audit event: the few fields that every event is read for, and the rest of a notable one.

Neither form has a field for a request's or a response's body, so no body can reach an output.
A field that Kubernetes may leave out may also be null, as log stores with a schema export it.
"""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field, json

from klog2otel.common import times
from klog2otel.readers import answered
from klog2otel.readers.answered import clipped, length_ns
from klog2otel.records.operations import Answer, Latencies, Operation
from klog2otel.records.provenance import Place, Writer
from klog2otel.report import Notice

_LATENCY = "apiserver.latency.k8s.io/"
_MUTATION = "mutation.webhook.admission.k8s.io/"
_WEBHOOK_NAME = re.compile(r'"webhook": ?"([^"]{1,253})"')
_MAX_WEBHOOKS = 20
_SWITCHING_PROTOCOLS = 101  # the request became a stream, whatever its verb

Moment = Annotated[datetime, Meta(tz=True)]


class Code(Struct, gc=False):
    code: int | None = None


class Target(Struct, gc=False):
    subresource: str | None = None


class Event(Struct, gc=False):
    """The fields that are read from every event, which are enough to count it."""

    audit_id: str = field(name="auditID")
    received: Moment = field(name="requestReceivedTimestamp")
    logged: Moment | None = field(name="stageTimestamp", default=None)
    stage: str = "ResponseComplete"
    verb: str = ""
    user_agent: str | None = field(name="userAgent", default=None)
    status: Code | None = field(name="responseStatus", default=None)
    target: Target | None = field(name="objectRef", default=None)


class _User(Struct):
    username: str | None = None


class _NameOrMessage(Struct):
    name: str | None = None
    message: str | None = None


class Details(Struct, rename="camel"):
    """The further fields that a span needs."""

    uri: str = field(name="requestURI", default="")
    user: _User | None = None
    addresses: list[str] | None = field(name="sourceIPs", default=None)
    object_ref: _NameOrMessage | None = None
    response_status: _NameOrMessage | None = None
    annotations: dict[str, object] | None = None


Rest = bytes | Details  # the rest of an event: its line, if that has not been read yet
_DETAILS = json.Decoder(Details)


def operation_of(event: Event, rest: Rest, writer: Writer, place: Place) -> Operation:
    details = _DETAILS.decode(rest) if isinstance(rest, bytes) else rest
    start = times.from_datetime(event.received)
    end = max(times.from_datetime(event.logged or event.received), start)
    code = event.status.code if event.status else None
    status = code if code and 100 <= code < 600 else None
    annotations = details.annotations or {}
    subject = answered.answered_subject(
        "connect" if status == _SWITCHING_PROTOCOLS else event.verb,
        details.uri,
        event.user_agent or "",
        details.addresses[0] if details.addresses else "",
        (details.object_ref and details.object_ref.name) or "",
    )
    told = (details.response_status and details.response_status.message) or ""
    user = clipped((details.user and details.user.username) or "")
    return Operation(
        subject,
        start,
        end,
        audit_id=clipped(event.audit_id),
        failure=answered.failure_of(status, told, "the audit log"),
        evidence="audit",
        writer=writer,
        place=place,
        size=answered.SIZE,
        answer=Answer(status, user, _latencies(annotations), _mutators(annotations)),
    )


def damage_notice(cause: str, place: Place) -> Notice:
    return Notice("warning", f"an audit event is damaged: {cause}", place.file, place.line)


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
