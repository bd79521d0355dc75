"""A line of the log as its process wrote it, and what its envelopes told about it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from klog2otel.common.text import shortened
from klog2otel.common.times import Stamp


class Origin(NamedTuple):
    """Who wrote a line. Lines with different origins belong to different processes."""

    host: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    cluster: str | None = None
    unit: str | None = None  # a systemd unit or syslog tag
    instance: str | None = None  # anything else that tells two writers apart

    def covers(self, other: "Origin") -> bool:
        """Whether `other` could be this origin, told in more detail."""
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))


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
    prefix: str = ""  # unknown text that was taken off its front
    held: bool = False  # the first part of a line whose rest is still to come
