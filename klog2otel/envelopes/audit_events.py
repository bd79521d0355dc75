"""Audit events, handed on in Kubernetes' own shape whichever store held them.

Only the fields in `_KEPT` are handed on, so that no request or response body goes any further.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from klog2otel.common import times
from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import QUOTED_TEXT, unescaped
from klog2otel.envelopes import gke_audit
from klog2otel.envelopes.audit_marks import (
    LEGACY_MARK,
)
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.field_names import letters_of, names_utc, without_suffix
from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.origins import cluster_named_in
from klog2otel.records.provenance import API_SERVER

ID_OF_DAMAGED = "idOfDamaged"  # the only field of an event that cannot be parsed; it may be empty

_AUDIT_ID = re.compile(r'"auditID[\\"]{1,8}: ?[\\"]{1,8}([^\\"]{1,200})')

# Before 1.9 an event may have only the time of its request's arrival.
_OLDEST_VERSIONS = ("audit.k8s.io/v1alpha1", "audit.k8s.io/v1beta1")
_LEGACY_PAIRS = re.compile(rf' ([a-z-]+)="({QUOTED_TEXT})"').findall
_LEGACY_NAMES = {"id": "auditID", "method": "verb", "uri": "requestURI", "user-agent": "userAgent"}

_TEXTS = ("auditID", "stage", "requestURI", "verb", "userAgent")
_TIMES = ("requestReceivedTimestamp", "stageTimestamp")
_OBJECTS = ("user", "sourceIPs", "objectRef", "responseStatus", "annotations", "impersonatedUser")
_KEPT = (*_TEXTS, *_TIMES, *_OBJECTS)
# The AKSAudit tables capitalise Kubernetes' names, and rename the two times.
_FIELD_OF_COLUMN = {name.lower(): name for name in _KEPT} | {
    "requestreceivedtime": "requestReceivedTimestamp",
    "stagereceivedtime": "stageTimestamp",
}
_IDENTIFYING_KEYS = ("auditID", "AuditId", "RequestReceivedTime", "RequestReceivedTime [UTC]")
_TELLING_KEYS = frozenset((*_IDENTIFYING_KEYS, *gke_audit.IDENTIFYING_KEYS))
_AZURE_SPELLING = {letters_of(name): name for name in ("AuditId", "PodName", "_ResourceId")}
_HAS_SECONDS = re.compile(r":[0-9]{2}:[0-9]{2}")


def is_event(record: Mapping[str, Any]) -> bool:
    if _TELLING_KEYS.isdisjoint(record):
        return False
    return any(map(record.get, _IDENTIFYING_KEYS)) or gke_audit.is_entry(record)


def column_named(name: str) -> str:
    """A table's column, spelled as in Azure's audit tables if it is one of theirs."""
    return _AZURE_SPELLING.get(letters_of(name), name.strip())


def are_event_columns(columns: list[str]) -> bool:
    return is_event(dict.fromkeys(columns, "a value"))


def hand_on(record: Mapping[str, Any], line: Line, context: FileContext) -> None:
    """Make `line` the event that this record is."""
    if gke_audit.is_entry(record):
        event = gke_audit.event_of(record, line, context)
    elif "auditID" in record and _is_nested(record):
        event = {key: record[key] for key in _KEPT if key in record}
        if _TIMES[0] not in event and record.get("apiVersion") in _OLDEST_VERSIONS:
            event[_TIMES[0]] = record.get("timestamp")
    else:
        event = _event_of_row(record, line, context)
    line.text, line.fields, line.is_audit_event = "", event, True
    line.withheld = event is None
    stamp = event and (event.get("stageTimestamp") or event.get("requestReceivedTimestamp"))
    if isinstance(stamp, str):
        line.add_stamp(stamp, from_store="auditID" not in record)


def peel_legacy(line: Line, context: FileContext) -> bool:
    """`--audit-log-format=legacy`: the time of the arrival, then `AUDIT: id="…" stage="…" …`"""
    if not line.text.startswith(LEGACY_MARK) or (time := times.instant_ns(line.stamp)) is None:
        return False
    pairs = {key: unescaped(value) for key, value in _LEGACY_PAIRS(line.text)}
    code = pairs.get("response", "")
    event: dict[str, Any] = {name: pairs.get(key) for key, name in _LEGACY_NAMES.items()}
    event |= {
        "stage": pairs.get("stage", "ResponseComplete"),
        "user": {"username": pairs.get("user")},
        "sourceIPs": [pairs.get("ip", "")],
        "responseStatus": {"code": int(code) if code.isdecimal() and len(code) == 3 else None},
        _TIMES[0]: times.to_datetime(time).isoformat(),
    }
    hand_on(event, line, context)
    return True


def hand_on_damaged(remains: str, line: Line, context: FileContext) -> None:
    """Make `line` a damaged event. Of what `remains` of it, only its id is kept."""
    context.may_hold_bodies = True
    audit_id = _AUDIT_ID.search(remains)
    line.fields = {ID_OF_DAMAGED: audit_id[1] if audit_id else ""}
    line.text, line.prefix, line.is_audit_event = "", "", True


def _is_nested(record: Mapping[str, Any]) -> bool:
    """Whether it is Kubernetes' own JSON, rather than a row with the same names."""
    if "user" in record:
        return isinstance(record["user"], dict)
    return not any("." in key for key in record)


def _event_of_row(row: Mapping[str, Any], line: Line, context: FileContext) -> dict[str, Any]:
    event: dict[str, Any] = {}
    for column, value in row.items():
        name, _, inner = _field_of(column).partition(".")
        if not name or value in (None, "", "None"):  # the Azure CLI prints null as None
            continue
        if inner:
            if isinstance(parent := event.setdefault(name, {}), dict):
                parent[inner.strip('"')] = value
        elif name in _TIMES:
            event[name] = _zoned_time(value, column, context)
        else:
            event[name] = _decoded(value) if name in _OBJECTS else value
    if isinstance(event.get("sourceIPs"), str):
        event["sourceIPs"] = event["sourceIPs"].split(", ")
    pod, resource = row.get("PodName"), row.get("_ResourceId")
    if isinstance(pod, str) and pod:
        line.origin = refined(line.origin, pod=pod, container=API_SERVER)
    if isinstance(resource, str):
        line.origin = refined(line.origin, cluster=cluster_named_in(resource))
    return event


@lru_cache(maxsize=1024)
def _field_of(column: str) -> str:
    """Such as `requestURI` or `user.username`; empty for a column that is not kept."""
    outer, dot, inner = without_suffix(column).partition(".")
    name = _FIELD_OF_COLUMN.get(letters_of(outer), "")
    return name + dot + inner if name in _OBJECTS or not dot else ""


def _decoded(value: Any) -> Any:
    """Tables hold an object as JSON text."""
    with suppress(*NOT_JSON):
        return from_json(value) if isinstance(value, str) else value
    return value


def _zoned_time(value: Any, column: str, context: FileContext) -> Any:
    """What is no time, or only one to the minute, is left as it is for the reader to refuse."""
    is_precise = isinstance(value, str) and _HAS_SECONDS.search(value)
    stamp = context.dates.read(value, context.note) if is_precise else None
    parts = None if stamp is None else times.split_stamp(stamp)
    if parts is None:
        return str(value)
    reading, offset = parts
    if offset is None and not names_utc(column):
        context.note("its audit times name no zone, so UTC is assumed; export them in UTC")
    return times.to_datetime(reading - (offset or 0)).isoformat()
