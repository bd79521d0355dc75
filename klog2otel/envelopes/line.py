"""A line of the log as its process wrote it, and what its envelopes told about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from klog2otel.common.text import shortened
from klog2otel.common.times import Stamp
from klog2otel.records.origin import Origin


@lru_cache(maxsize=4096)
def refined(origin: Origin, **told: str | None) -> Origin:
    known = {key: shortened(value, 256) for key, value in told.items() if value}
    if "instance" in known and origin.instance:
        known["instance"] = f"{origin.instance} {known['instance']}"
    return origin._replace(**known)


@dataclass(slots=True)
class Line:
    text: str  # may hold newlines, when a record carried a whole entry
    number: int
    origin: Origin
    stamp: Stamp | None = None  # when an envelope saw it
    severity: str | None = None  # I, W, E or F, from a structured logger
    caller: str | None = None
    fields: Mapping[str, Any] | None = None  # a structured entry's keys, or a whole audit event
    local_time: str | None = None  # syslog's stamp, which has no year or zone: `0325 16:58:58`
    prefix: str = ""  # unknown text that was taken off its front
    held: bool = False  # the first part of a line whose rest is still to come
