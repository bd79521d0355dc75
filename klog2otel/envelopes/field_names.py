"""What the keys and columns of log stores stand for. A new store needs only its names here.

A row whose cells have no names, such as Loki's `[time, line]`, gets them from what the cells hold.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from klog2otel.common.klog_format import looks_like_log_text
from klog2otel.common.times import split_stamp
from klog2otel.envelopes.audit_marks import shows_event
from klog2otel.envelopes.dates import CONSOLE_DATE

# Names in lower case without punctuation, the most trusted first. A name also matches the end
# of a nested key: `resource.labels.pod_name` is `podname`.
_NAMES = {
    "message": "log msg message textpayload line raw body logs logmessage logentry content text"
    " bodystringvalue",
    "stamp": "ts sourcerealtimestamp sourcerealtimetimestamp time timestamp realtimetimestamp"
    " timegenerated timegeneratedutc timeunixnano tsns date datetime",
    "host": "hostname nodename kuberneteshost host node computer",
    "namespace": "namespacename kubernetesnamespace podnamespace namespace",
    "pod": "podname pod",
    "container": "containername componentname container category",
    "cluster": "clustername cluster",
    "cloud resource": "resourceid loggroupname loggroup loggroupidentifier",
    "unit": "syslogidentifier systemdunit unit",
    "stream": "logstreamname logstream instanceid googleapiscomresourcename componentlocation",
    "instance": "pid",
    "severity": "level severity",
    "caller": "caller sourcelocationfile",
    "partial": "containerpartialmessage partialmessage logtag",
}
# Notes, tickets and the bodies of audit events use these keys too, and those of prose above all.
_EVERYDAY_KEYS = ("message", "log", "logs", "line", "raw")
_KEYS_OF_PROSE = ("text", "body", "content")
_NESTED = 100  # added to a rank, since a field of the record itself outranks a nested one
_OTHER_PARENTS = ("annotations", "agent", "status", "responsestatus")

# Azure adds a type (`log_s`) or a zone (`TimeGenerated [UTC]`), and Elasticsearch a subfield.
_SUFFIX = re.compile(r"(?i)(?:[_ ][sgtd]|\.keyword| ?[\[(][^\])]{1,60}[\])])$")
_NO_LETTER = re.compile(r"[^a-z0-9]+")
_UTC = re.compile(r"utc[\])]?$")
_BODY = re.compile(r"(?i)(?:request|response)[_ ]?object|proto ?payload")

_MAX_TIME_LENGTH = 40


class FieldRole(NamedTuple):
    name: str  # a key of `_NAMES`
    rank: int  # of several fields in one role, the lowest wins


_ROLE_OF = {
    name: FieldRole(role, rank)
    for role, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}


def without_suffix(key: str) -> str:
    return _SUFFIX.sub("", key.strip())


def letters_of(key: str) -> str:
    """What is left of a name however a spreadsheet's user has spelled it."""
    return _NO_LETTER.sub("", key.lower())


@lru_cache(maxsize=256)
def names_utc(key: str) -> bool:
    return bool(_UTC.search(key.strip().lower()))


@lru_cache(maxsize=4096)
def holds_body(key: str) -> bool:
    """Whether the field is a request's or a response's body, which is never read."""
    return bool(_BODY.search(key))


@lru_cache(maxsize=4096)
def role_of(key: str) -> FieldRole | None:
    if key == "@log":  # in CloudWatch's query results this is the log group, not a message
        return _ROLE_OF["loggroup"]
    if holds_body(key):
        return None
    parts = [letters_of(part) for part in without_suffix(key).split(".")[-2:]]
    role = _ROLE_OF.get("".join(parts))
    if role is None and parts[0] not in _OTHER_PARENTS and (own := _ROLE_OF.get(parts[-1])):
        role = FieldRole(own.name, own.rank + _NESTED)
    return role


def is_stores_own_key(key: str) -> bool:
    """Whether it names a message as only a store or a logger does, such as `textPayload`."""
    return names_message(key) and key not in _EVERYDAY_KEYS


def names_message(key: str) -> bool:
    role = role_of(key)
    return role is not None and role.name == "message" and key not in _KEYS_OF_PROSE


def severity_of(level: object) -> str:
    """A logger's level as klog's letter."""
    letter = level[:1].upper() if isinstance(level, str) else "I"
    return {"W": "W", "E": "E", "C": "E", "F": "F", "P": "F"}.get(letter, "I")


def record_of_unnamed(cells: Sequence[Any]) -> dict[str, Any]:
    """Its message is the cells that look like log text, or else the longest beside a time."""
    stamps = [cell for cell in cells if _is_time(cell)]
    texts = [cell for cell in cells if isinstance(cell, str) and cell not in stamps]
    event = next(filter(shows_event, texts), None)
    message = event or "\n".join(filter(looks_like_log_text, texts))
    return {
        "message": message or (max(texts, key=len) if stamps and texts else None),
        "timestamp": stamps[0] if stamps else None,
    }


def _is_time(cell: Any) -> bool:
    if not isinstance(cell, str | int) or len(str(cell)) > _MAX_TIME_LENGTH:
        return False
    return bool(split_stamp(cell) or CONSOLE_DATE.fullmatch(str(cell)))
