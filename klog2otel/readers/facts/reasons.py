"""What most rules share: the part of an error that says why, and the plain reading of a pattern.

Go wraps an error in one prefix for each caller, and a reader wants the innermost part.
"""

import re
from functools import partial

from klog2otel.error_classes import abridged
from klog2otel.readers.entries import Entry
from klog2otel.readers.rules import Rule
from klog2otel.records.facts import Fact, FactKind
from klog2otel.records.provenance import Writer

MAX_REASON_LENGTH = 240

_WRAPPERS = re.compile(
    r"(?s).*(?:"
    r'\b(?:Get|Post|Put) (?:"[^"\s]{1,2000}"|https?://\S{1,2000}): '
    r'|desc = "?(?:transport: )?(?:Error while dialing:? )?'
    r'|failed to call webhook: |failed calling webhook "[^"]{1,253}": '
    r")"
).match
_TRAILERS = re.compile(
    r'"? (?:logger|lock|interval|reflector|reason)=|; reinitializing|"\. Reconnecting|\n'
    r"|, falling back to slow path"
).search


def unquoted(text: str) -> str:
    """An error as it was before a logger put it in quotes."""
    return text.replace('\\"', '"')


def innermost(error: str) -> str:
    """An error without the request that it names before it, and the logger's keys after it."""
    error = unquoted(abridged(error, 4000)).strip()
    if trailer := _TRAILERS(error):
        error = error[: trailer.start()]
    if wrappers := _WRAPPERS(error):
        error = error[wrappers.end() :]
    if error.count('"') % 2:
        error = error.removesuffix('"')
    return abridged(error, MAX_REASON_LENGTH)


def plain_rule(kind: FactKind, marker: str, pattern: str, sample: str) -> Rule[Fact]:
    """The pattern may have the groups `subject`, `reason` and `member`."""
    return Rule(marker, pattern, sample, partial(plain_fact, kind))


def plain_fact(kind: FactKind, match: re.Match[str], entry: Entry, writer: Writer) -> Fact:
    told = match.groupdict("")
    subject, member = told.get("subject", ""), told.get("member", "")
    reason = innermost(told["reason"]) if "reason" in told else ""
    return Fact(kind, writer, entry.quote(), subject, reason, member=member)
