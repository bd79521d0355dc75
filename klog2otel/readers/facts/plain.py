"""The reading that most rules share: a pattern's named groups become a fact's fields."""

import re
from functools import partial

from klog2otel.readers.entries import Entry
from klog2otel.readers.facts.reasons import innermost
from klog2otel.readers.rules import Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer


def plain_rule(kind: FactKind, marker: str, pattern: str, sample: str) -> Rule[Fact]:
    """The pattern may have the groups `subject`, `reason` and `member`."""
    return Rule(marker, pattern, sample, partial(plain_fact, kind))


def plain_fact(kind: FactKind, match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    told = match.groupdict("")
    return Fact(
        kind,
        writer,
        entry.quote(),
        subject=told.get("subject", ""),
        reason=innermost(told["reason"]) if "reason" in told else "",
        member=told.get("member", ""),
    )
