"""What the logs print: the fields of a block or of an etcd trace, and a block's own lines."""

import re
from collections.abc import Callable

from klog2otel.common.klog_format import KLOG_HEADER, TRACE_NUMBER
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.fields import join_fields, split_fields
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
    "url": Content.URL,
    "user-agent": Content.USER_AGENT,
    "audit-id": Content.AUDIT_ID,
    "key": Content.KEY,
    "range_begin": Content.KEY,
    "range_end": Content.RANGE_END,
    "encoder": Content.SETTINGS,
}
_BEFORE_BLOCK_TEXT = re.compile(rf"(?:{KLOG_HEADER} )?Trace(?:\[{TRACE_NUMBER}\]:)? ?")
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
    opening = _BEFORE_BLOCK_TEXT.match(line)
    shown, done = [], 0
    for (start, end), are_fields in _parts(line, opening.end() if opening else 0):
        part = line[start:end]
        shown.append(redact(Content.TEXT, line[done:start]))
        shown.append(_fields(part, redact) if are_fields else redact(Content.TEXT, part))
        done = end
    return "".join(shown) + redact(Content.TEXT, line[done:])


def _parts(line: str, start: int) -> list[tuple[tuple[int, int], bool]]:
    """Where the line's name and its fields are. Without its quotes, a name reads as plain words."""
    for pattern, name in _NAMED_LINES:
        if match := pattern.match(line, start):
            fields = [(match.span(name + 1), True)] if match[name + 1] else []
            return [(match.span(name), False), *fields]
    timed = grammar.TIMED.match(line, start)
    gap = timed and grammar.OLD_STEP_FIELDS.search(line, *timed.span(4))
    return [((gap.end(), timed.end(4)), True)] if timed and gap else []


def _fields(text: str, redact: Redact) -> str:
    fields = split_fields(text.rstrip())
    padding = text[len(text.rstrip()) :]
    return join_fields([field(key, value, redact) for key, value in fields]) + padding
