"""Undo what quoting and rich-text editors do to a block's punctuation."""

import re

from klog2otel.common.escapes import QUOTED_TEXT, unescaped
from klog2otel.common.klog_format import TRACE_NUMBER

_LEAD = r" *(?:---|\|\|\||\[)?"
_DOUBLED = re.compile(rf'{_LEAD}""(?! )')
_ESCAPED = re.compile(rf'(Trace(?:\[{TRACE_NUMBER}\]:)?{_LEAD}(?=\\+"){QUOTED_TEXT})"?')
_TYPOGRAPHY = str.maketrans("\xa0“”", ' ""')
_DASHES = re.compile(r"^( *)(?:—-?|–-)")
_MAX_QUOTINGS = 3


def unquoted(text: str) -> str:
    """Blocks that stand in a line as escaped strings, which no known envelope claimed."""
    for _ in range(_MAX_QUOTINGS):
        text, found = _ESCAPED.subn(lambda match: unescaped(match[1]) + "\n", text)
        if not found:
            break
    return text


def repaired(text: str) -> str:
    """A line that did not parse, as it probably was."""
    if _DOUBLED.match(text):
        return text.replace('""', '"')
    if "&quot;" in text[:16]:
        import html

        return html.unescape(text)
    text = _DASHES.sub(r"\1---", text.translate(_TYPOGRAPHY))
    return text.lstrip() if text.lstrip().startswith('"') else text
