"""The few kinds into which error messages fall."""

import re
from functools import lru_cache

from klog2otel.records.operations import FailureKind

_WORDS: dict[FailureKind, str] = {
    "timeout": r"(?i)deadline ?exceeded|time(?:d |-)?out",
    "canceled": r"(?i)cancell?ed",
    "connection": r"connection (?:refused|reset|lost)|no route to host|broken pipe|\bEOF\b",
    "denied": r"(?i)denied|forbidden|unauthorized",
    "conflict": r"already exists|has been modified",
    "not_found": r"not found",
}
_LONGEST_REMEMBERED = 2000


def failure_kind(message: str) -> FailureKind:
    return (_remembered_kind if len(message) <= _LONGEST_REMEMBERED else _kind)(message)


def _kind(message: str) -> FailureKind:
    return next((kind for kind, words in _WORDS.items() if re.search(words, message)), "other")


_remembered_kind = lru_cache(maxsize=256)(_kind)
