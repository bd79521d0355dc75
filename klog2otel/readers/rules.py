"""A rule says which log entries mean something. Its marker keeps them from being skipped."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from klog2otel.readers.entries import Entry
from klog2otel.records.provenance import Writer

T = TypeVar("T")


@dataclass(frozen=True)
class Rule(Generic[T]):
    """`read` turns an entry that holds `marker` and matches `pattern` into a record, or declines.

    The marker is also sought in the file's raw bytes, so it must hold no character that JSON
    escapes, such as a quote or `<`. `sample` is a line that the rule reads, and a test tries it.
    """

    marker: str
    pattern: str
    sample: str
    read: Callable[[re.Match[str], Entry, Writer], T | None]

    @cached_property
    def search(self) -> Callable[[str], re.Match[str] | None]:
        return re.compile(self.pattern).search


def first_reading(
    rules: Iterable[Rule[T]], entry: Entry, writer: Writer, text: str = ""
) -> T | None:
    """What the first rule that fits makes of an entry. Rules search `text`, or all of it."""
    text = text or entry.text
    for rule in rules:
        if rule.marker in text and (match := rule.search(text)):
            if (record := rule.read(match, entry, writer)) is not None:
                return record
    return None
