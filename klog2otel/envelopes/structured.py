"""A record with named fields, from JSON or a table row: Docker, journald, klog's JSON logging,
zap, GKE, EKS, AKS, Loki, Elasticsearch. A new log store needs only its names in `_ROLES`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson

from klog2otel.common.klog_format import KLOG_CLOCK, TRACE_MARK
from klog2otel.common.text import well_formed
from klog2otel.envelopes.line import Line, refined
from klog2otel.envelopes.partials import Partials

# Names in lower case without punctuation, the most trusted first. A name also matches the end
# of a nested key: `resource.labels.pod_name` is `podname`.
_ROLES = {
    "message": "log msg message textpayload line raw body logs logmessage logentry content text",
    "stamp": "ts sourcerealtimestamp sourcerealtimetimestamp time timestamp realtimetimestamp"
    " timegenerated timegeneratedutc timeunixnano tsns date datetime",
    "host": "hostname nodename kuberneteshost host node computer",
    "namespace": "namespacename kubernetesnamespace podnamespace namespace",
    "pod": "podname pod",
    "container": "containername componentname container category",
    "cluster": "clustername cluster",
    "unit": "syslogidentifier systemdunit unit",
    "instance": "logstreamname logstream pid instanceid",
    "severity": "level severity",
    "caller": "caller sourcelocationfile",
    "partial": "containerpartialmessage partialmessage logtag",
}
_ROLE_OF = {
    name: (role, rank) for role, names in _ROLES.items() for rank, name in enumerate(names.split())
}
_ORIGIN_ROLES = ("host", "namespace", "pod", "container", "cluster", "unit", "instance")
_MAX_NESTING = 4
_DOCKER_PART_BYTES = 16 << 10

LOG_TEXT = re.compile(f"{TRACE_MARK}|{KLOG_CLOCK}")
_ESCAPED_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[A-Za-z]")

Found = dict[str, tuple[int, Any]]


@lru_cache(maxsize=4096)
def role_of(key: str) -> tuple[str, int] | None:
    parts = [re.sub(r"[^a-z0-9]", "", part) for part in key.lower().split(".")[-2:]]
    if role := _ROLE_OF.get("".join(parts)):
        return role
    role = _ROLE_OF.get(parts[-1])
    if role is None or parts[0] in ("annotations", "agent", "status", "responsestatus"):
        return None
    return role[0], role[1] + 100  # a field of the record itself outranks a nested one


def severity_of(level: object) -> str:
    letter = level[:1].upper() if isinstance(level, str) else "I"
    return {"W": "W", "E": "E", "C": "E", "F": "F", "P": "F"}.get(letter, "I")


def peel(line: Line, partials: Partials) -> bool:
    """One JSON object on a line."""
    if not line.text.startswith("{"):
        return False
    try:
        record = orjson.loads(line.text.rstrip().removesuffix(","))
    except orjson.JSONDecodeError:
        return False
    return unpack(record, line, partials, holds_block="Trace[" in line.text)


def unpack(record: Mapping[str, Any], line: Line, partials: Partials, holds_block: bool) -> bool:
    """Put a record's message in `line`. False if it has none."""
    if "auditID" in record:  # an audit event is a log's content, not its envelope
        line.text, line.fields = "", record
        return True
    found: Found = {}
    _collect(record, "", found, 0)
    message = _text_of(found["message"][1]) if "message" in found else None
    if message is None or (holds_block and "Trace[" not in message):
        message = _any_log_text(record, 0) or message
    if message is None:
        return False
    if "\x1b" in message:
        message = _ESCAPED_COLOUR.sub("", message)
    if "\r" in message:
        message = message.replace("\r\n", "\n").removesuffix("\r")
    line.text = well_formed(message.removesuffix("\n"))
    if "stamp" in found and isinstance(stamp := found["stamp"][1], str | int | float):
        line.stamp = stamp
    if "caller" in found:
        line.caller = str(found["caller"][1])
    if "severity" in found:
        line.severity = severity_of(found["severity"][1])
    if "msg" in record and "kubernetes" not in record:
        _as_logger_entry(record, line)
        return True
    if told := {r: _name_of(found[r][1]) for r in _ORIGIN_ROLES if r in found}:
        line.origin = refined(line.origin, **told)
    unfinished = _is_partial(record, found, message, partials)
    partials.join(line, str(record.get("stream")), unfinished)
    return True


def has_message(record: Mapping[str, Any]) -> bool:
    found: Found = {}
    _collect(record, "", found, 0)
    return "message" in found


def _collect(record: Mapping[str, Any], path: str, found: Found, depth: int) -> None:
    for key, value in record.items():
        if type(value) is dict:
            if depth < _MAX_NESTING:
                _collect(value, f"{key}.", found, depth + 1)
        elif value is not None and (role := role_of(path + key)):
            name, rank = role
            if name == "message" and _text_of(value) is None:
                continue
            if value == "":
                rank += 1000
            if name not in found or rank < found[name][0]:
                found[name] = rank, value


def _text_of(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value:
        if len(value) == 1 and isinstance(value[0], str):  # Elasticsearch's `fields`
            return value[0]
        if all(isinstance(item, int) and 0 <= item < 256 for item in value):  # journald's bytes
            return bytes(value).decode(errors="replace")
    return None


def _name_of(value: Any) -> str | None:
    name = str(value) if isinstance(value, int) else _text_of(value)
    return name and well_formed(name)


def _any_log_text(value: Any, depth: int) -> str | None:
    """In a record of unknown shape, the text that looks like a log."""
    if isinstance(value, str):
        return value if LOG_TEXT.search(value) else None
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if depth > _MAX_NESTING:
        return None
    texts = [text for item in inside if (text := _any_log_text(item, depth + 1))]
    return (
        "\n".join(dict.fromkeys(texts))
        if isinstance(value, list)
        else max(texts, key=lambda text: "Trace[" in text, default=None)
    )


def _as_logger_entry(record: Mapping[str, Any], line: Line) -> None:
    """A logger's keys belong to its message, and describe no origin."""
    if "level" not in record and line.caller:
        line.severity = "I" if "v" in record else "E"  # klog gives errors no verbosity
    line.fields = record


def _is_partial(record: Mapping[str, Any], found: Found, message: str, partials: Partials) -> bool:
    if "partial" in found:
        last = record.get("CONTAINER_PARTIAL_LAST") or record.get("partial_last")
        return found["partial"][1] in ("true", True, "P") and last != "true"
    if "log" not in record or "stream" not in record or message.endswith("\n"):
        return False
    return partials.docker_marks_ends or len(message) == _DOCKER_PART_BYTES
