"""A record with named fields, from JSON or a table's row: Docker, journald, klog's JSON logging,
zap, GKE, EKS, AKS, Loki, Elasticsearch. `field_names` says what each field stands for."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from klog2otel.common import times
from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.common.klog_format import begins_as_log_text, looks_like_log_text
from klog2otel.common.text import well_formed
from klog2otel.envelopes import audit_events, loggers, origins, stamps
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.context import FileContext
from klog2otel.envelopes.field_names import (
    holds_body,
    is_stores_own_key,
    names_message,
    names_utc,
    role_of,
    severity_of,
)
from klog2otel.envelopes.line import Line, refined
from klog2otel.records.provenance import API_SERVER

_ORIGIN_ROLES = ("host", "namespace", "pod", "container", "cluster", "unit", "instance")
_AKS_AUDIT_CATEGORIES = ("kube-audit", "kube-audit-admin")
_MAX_NESTING = 4
_EMPTY = 1000  # added to the rank of a field with no value
_DOCKER_KEYS = {"log", "stream", "time", "attrs"}
_DOCKER_PART_BYTES = 16 << 10
_LOGGER_ENTRY = re.compile(r'\{(?:"level":|"ts":.{0,300}"msg":)')  # etcd's, or klog's
_KEYS_OF_ENTRIES = {"msg", "level", "stream", "kubernetes"}  # a logger's, Docker's and a shipper's
_KEYS_OF_PATCHES = {"metadata", "spec", "status", "stringData"}
_KEYS_OF_NOTES = {"author", "user", "title", "line"}  # who wrote one, or where its quote is from
_HAS_TIME = re.compile(r"[0-9]:[0-9]{2}|[0-9]{10}").search
_ESCAPED_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[A-Za-z]")


class _Field(NamedTuple):
    rank: int
    key: str
    value: Any


_Fields = dict[str, _Field]  # the best one for each role, and under `event` a nested audit event


def peel(line: Line, context: FileContext) -> bool:
    """One JSON object on a line."""
    if not line.text.startswith("{"):
        return False
    try:
        record = from_json(line.text.rstrip().removesuffix(","))
    except NOT_JSON:
        if _LOGGER_ENTRY.match(line.text) and not shows_event(line.text):
            context.warn(line.number, "a JSON log line is damaged: it is cut, or not JSON")
            if not context.may_hold_bodies:
                line.severity = "I"  # or it would be read as the rest of the entry before it
        return False
    # Behind a runtime's or the journal's stamp, any JSON is something that a process has logged.
    if line.stamp is None:
        fields = entry_fields(record, context)
    else:
        fields = None if line.from_store and is_kubernetes_object(record) else {}
    line.withheld = fields is None
    return line.withheld or unpack(
        record, line, context, fields, bool(looks_like_log_text(line.text))
    )


def entry_fields(
    record: Mapping[str, Any], context: FileContext, is_outermost: bool = True
) -> _Fields | None:
    """None unless the object was logged. Notes, a ticket or a request's body only quote a log.

    Beside those, an entry has a key that only entries have, or its own time, or no field of unknown
    meaning. The fields are empty where none had to be looked at.
    """
    if is_kubernetes_object(record):
        return None
    has_key_of_entry = not _KEYS_OF_ENTRIES.isdisjoint(record)
    if has_key_of_entry or not context.may_quote or audit_events.is_event(record):
        return {}
    fields = _fields_of(record)
    if "event" in fields:
        return fields
    has_message = "message" in fields and names_message(fields["message"].key)
    if "stamp" in fields and _HAS_TIME(str(fields["stamp"].value)):
        is_entry = has_message or _KEYS_OF_NOTES.isdisjoint(record)
    else:
        is_entry = has_message and is_outermost and all(map(role_of, record))
    return fields if is_entry or any(map(is_stores_own_key, record)) else None


def is_kubernetes_object(record: Mapping[str, Any]) -> bool:
    """Or a patch of one. An audit event has a kind too, and does not count."""
    if "kind" in record and "apiVersion" in record:
        return not str(record["apiVersion"]).startswith("audit.")
    return record.keys() <= _KEYS_OF_PATCHES and all(type(it) is dict for it in record.values())


def unpack(
    record: Mapping[str, Any],
    line: Line,
    context: FileContext,
    fields: _Fields | None = None,
    may_hold_log_text: bool = True,
) -> bool:
    """Put a record's message, or the audit event that it is, in `line`. False if it has neither."""
    if audit_events.is_event(record):
        audit_events.hand_on(record, line, context)
        return True
    if record.get("MESSAGE", "") is None:
        context.warn(line.number, stamps.LEFT_OUT)
        line.withheld = True
        return True
    fields = fields or _fields_of(record)
    if "event" in fields:
        _read_stamp(record, fields, "", line, context)
        _read_origin(fields, line, context, True)
        audit_events.hand_on(fields["event"].value, line, context)
        return True
    is_logger_entry = _is_logger_entry(record)
    message = _text_of(fields["message"].value) if "message" in fields else None
    is_doubtful = message is None or (may_hold_log_text and not _is_content(message))
    if is_doubtful and not context.may_hold_bodies:
        other = _any_log_text(record, 0)
        if other and (not is_logger_entry or begins_as_log_text(other)):
            message = other
    if message is None:
        return False
    if "\x1b" in message:
        message = _ESCAPED_COLOUR.sub("", message)
    if "\r" in message:
        message = message.replace("\r\n", "\n").removesuffix("\r")
    line.text = well_formed(message.removesuffix("\n"))
    _read_stamp(record, fields, message, line, context)
    if "caller" in fields:
        line.caller = str(fields["caller"].value)
    if "severity" in fields:
        line.severity = severity_of(fields["severity"].value)
    if is_logger_entry:  # a logger's keys belong to its message, and describe no origin
        if "level" not in record and line.caller:
            line.severity = "I" if "v" in record else "E"  # klog gives errors no verbosity
        loggers.add_fields(record, line)
        return True
    _read_origin(fields, line, context, "cluster" in fields and _is_content(message))
    unfinished = _is_partial(record, fields, message, context)
    context.join_parts(line, str(record.get("stream")), unfinished)
    return True


def has_content(record: Mapping[str, Any]) -> bool:
    """Whether it is one record, rather than something that holds records."""
    return audit_events.is_event(record) or bool({"message", "event"} & _fields_of(record).keys())


def _is_content(message: str) -> bool:
    return bool(looks_like_log_text(message)) or shows_event(message)


def _fields_of(record: Mapping[str, Any]) -> _Fields:
    return _collect(record, "", {}, 0)


def _collect(record: Mapping[str, Any], path: str, fields: _Fields, depth: int) -> _Fields:
    for key, value in record.items():
        if type(value) is dict:
            if "auditID" in value or "protoPayload" in value:
                fields["event"] = _Field(0, key, value)
            elif depth < _MAX_NESTING and not (holds_body(key) or is_kubernetes_object(value)):
                _collect(value, f"{key}.", fields, depth + 1)
        elif value is not None and (role := role_of(path + key)):
            if role.name == "message" and _text_of(value) is None:
                continue
            rank = role.rank + _EMPTY if value in ("", "-") else role.rank  # Kibana prints a dash
            if role.name not in fields or rank < fields[role.name].rank:
                fields[role.name] = _Field(rank, key, value)
    return fields


def _is_logger_entry(record: Mapping[str, Any]) -> bool:
    return "msg" in record and "kubernetes" not in record


def _read_stamp(
    record: Mapping[str, Any], fields: _Fields, message: str, line: Line, context: FileContext
) -> None:
    if (field := fields.get("stamp")) is None:
        return
    stamp = field.value if isinstance(field.value, int | float) else _text_of(field.value)
    stamp = stamp and context.dates.read(stamp, context.note, beside=message)
    if stamp and names_utc(field.key) and times.instant_ns(stamp) is None:
        stamp = f"{stamp}Z"
    keeps_order = _is_logger_entry(record) or "MESSAGE" in record or record.keys() <= _DOCKER_KEYS
    line.add_stamp(stamp or None, from_store=not keeps_order)


def _read_origin(fields: _Fields, line: Line, context: FileContext, wraps_log: bool) -> None:
    told = {role: _name_of(fields[role]) for role in _ORIGIN_ROLES if role in fields}
    if "cluster" in told:
        # A workload, such as Elasticsearch, may name a cluster of its own.
        is_export = wraps_log or not {"pod", "container", "stream"}.isdisjoint(fields)
        context.names_clusters |= is_export and not (line.origin.pod or line.origin.container)
        if not context.names_clusters:
            del told["cluster"]
    if (container := told.get("container")) in _AKS_AUDIT_CATEGORIES:
        told["container"] = API_SERVER
    elif container and fields["container"].key.endswith("component_name"):  # GKE's
        told["container"] = origins.FULL_NAMES.get(container, container)
    if "cloud resource" in fields and not told.get("cluster"):
        told["cluster"] = origins.cluster_named_in(_name_of(fields["cloud resource"]) or "")
    if told:
        line.origin = refined(line.origin, **told)
    if "stream" in fields and (stream := _name_of(fields["stream"])):
        line.origin = origins.with_stream(line.origin, stream)


def _text_of(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value:
        if len(value) == 1 and isinstance(value[0], str):  # Elasticsearch's `fields`
            return value[0]
        if all(isinstance(item, int) and 0 <= item < 256 for item in value):  # journald's bytes
            return bytes(value).decode(errors="replace")
    return None


def _name_of(field: _Field) -> str | None:
    name = str(field.value) if isinstance(field.value, int) else _text_of(field.value)
    return well_formed(name) if name and field.rank < _EMPTY and name != "None" else None


def _any_log_text(value: Any, depth: int) -> str | None:
    """In a record of unknown shape, the longest text that looks like a log's."""
    if isinstance(value, str):
        return value if looks_like_log_text(value) else None
    if depth > _MAX_NESTING:
        return None
    if isinstance(value, list):
        texts = filter(None, (_any_log_text(item, depth + 1) for item in value))
        return "\n".join(dict.fromkeys(texts))
    if isinstance(value, dict) and not (
        audit_events.is_event(value) or is_kubernetes_object(value)
    ):
        inside = (item for key, item in value.items() if not holds_body(key))
        texts = filter(None, (_any_log_text(item, depth + 1) for item in inside))
        return max(texts, key=len, default=None)
    return None


def _is_partial(
    record: Mapping[str, Any], fields: _Fields, message: str, context: FileContext
) -> bool:
    if "partial" in fields:
        last = record.get("CONTAINER_PARTIAL_LAST") or record.get("partial_last")
        return fields["partial"].value in ("true", True, "P") and last != "true"
    if "log" not in record or "stream" not in record or message.endswith("\n"):
        return False
    return context.docker_marks_ends or len(message) == _DOCKER_PART_BYTES
