"""What the logs print: the fields of a block or of an etcd trace, and a block's own lines."""

import re
from collections.abc import Callable, Iterator

from klog2otel.common.klog_format import CALLER, KLOG_CLOCK, PADDING, PID, TRACE_NUMBER
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.grammar import join_fields, split_fields
from klog2otel.render.contents import Content

Redact = Callable[[Content, str], str]

# Any other field is free text, so a harmless key such as `count` lets no name through.
_FIELDS = {
    "name": Content.NAME,
    "namespace": Content.NAME,
    "webhook": Content.NAME,
    "configuration": Content.NAME,
    "client": Content.NAME,
    "continue": Content.NAME,
    "ID": Content.NAME,
    "pod": Content.NAME,
    "node": Content.NAME,
    "url": Content.URL,
    "user-agent": Content.USER_AGENT,
    "audit-id": Content.AUDIT_ID,
    "key": Content.KEY,
    "range_begin": Content.KEY,
    "range_end": Content.RANGE_END,
    "encoder": Content.SETTINGS,
}
_OPENING = re.compile(
    rf"(?:{KLOG_CLOCK}{PADDING}{PID} (?P<caller>{CALLER})\] )?Trace(?:\[{TRACE_NUMBER}\]:)? ?"
)
# Each pattern, with the number of its group for the name. The fields are in the next group.
_NAMED_LINES = (
    (grammar.HEADER, 1),
    (grammar.OLD_HEADER, 1),
    (grammar.ITEM, 3),
    (grammar.CUT_HEADER, 1),
)


def field(key: str, value: str, redact: Redact) -> tuple[str, str]:
    """A key may be a name too: fields are not escaped, so `,shop:` in an error begins a new one."""
    return redact(Content.TEXT, key), redact(_FIELDS.get(key, Content.TEXT), value)


def block_line(line: str, redact: Redact) -> str:
    """What the grammar has matched as a clock, a length or punctuation stays as it is."""
    shown, done = [], 0
    for start, end, are_fields in _free_parts(line):
        part = line[start:end]
        shown.append(line[done:start])
        shown.append(_fields(part, redact) if are_fields else redact(Content.TEXT, part))
        done = end
    return "".join(shown) + line[done:]


def _free_parts(line: str) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each part that may hold any text, and whether that is fields."""
    opening = _OPENING.match(line)
    if opening and opening["caller"]:
        yield *opening.span("caller"), False
    rest = opening.end() if opening else 0
    for pattern, name in _NAMED_LINES:
        if match := pattern.match(line, rest):
            yield *match.span(name), False
            if match[name + 1]:
                yield *match.span(name + 1), True
            yield match.end(), len(line), False
            return
    if timed := grammar.TIMED.match(line, rest):
        if timed[1]:
            yield *timed.span(1), False
        rest = timed.start(4)
        if gap := grammar.OLD_STEP_FIELDS.search(line, rest):
            yield rest, gap.start(), False
            yield gap.end(), len(line), True
            return
    yield rest, len(line), False


def _fields(text: str, redact: Redact) -> str:
    fields = split_fields(text.rstrip())
    padding = text[len(text.rstrip()) :]
    return join_fields([field(key, value, redact) for key, value in fields]) + padding
