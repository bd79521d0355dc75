"""A line of the log as its process wrote it, and what its envelopes told about it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from klog2otel.common.text import shortened
from klog2otel.common.times import Stamp, split_stamp
from klog2otel.records.provenance import Origin

NumberedText = tuple[int, str]  # a line as the file has it, after its number


@lru_cache(maxsize=4096)
def refined(origin: Origin, **told: str | None) -> Origin:
    """The origin with these parts filled in. Instances add up, as a file's name and a pid do."""
    known = {key: shortened(value, 256) for key, value in told.items() if value}
    if "instance" in known and origin.instance:
        known["instance"] = f"{origin.instance} {known['instance']}"
    return origin._replace(**known)


class Line(Struct, gc=False):
    text: str  # may hold newlines, when a record carried a whole entry
    number: int
    origin: Origin
    stamp: Stamp | None = None  # the time that the innermost envelope gives it
    outer_stamp: Stamp | None = None  # the outermost one's, by which lines are sorted
    from_store: bool = False  # the outer stamp is a log store's, which keeps no order
    was_shuffled: bool = False  # its export had no order, so its place there says nothing
    severity: str | None = None  # I, W, E or F, from a structured logger
    caller: str | None = None
    fields: Mapping[str, Any] | None = None  # a structured entry's keys, or an audit event
    is_audit_event: bool = False  # then it has no text
    local_time: str | None = None  # syslog's stamp, which has no year or zone: `0325 16:58:58`
    prefix: str = ""  # unknown text that was taken off its front
    withheld: bool = False  # it is not passed on: its rest is still to come, or it has no content

    @property
    def outer_time(self) -> int | None:
        """The time by which it is sorted. A stamp with no zone counts as UTC."""
        parts = None if self.outer_stamp is None else split_stamp(self.outer_stamp)
        return parts and parts[0] - (parts[1] or 0)

    def add_stamp(self, stamp: Stamp | None, from_store: bool = False) -> None:
        if stamp is not None:
            if self.stamp is None:
                self.outer_stamp, self.from_store = stamp, from_store
            self.stamp = stamp
