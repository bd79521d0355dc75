"""Redacts one value by what it holds, and a whole trace by doing so to each of its values."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from klog2otel.common.klog_format import CALLER, KLOG_CLOCK, PADDING, PID, TRACE_NUMBER
from klog2otel.model import Attributes, Span, Trace
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.grammar import join_fields, split_fields
from klog2otel.redaction.free_text import FreeText
from klog2otel.redaction.names import Names
from klog2otel.redaction.paths import Paths
from klog2otel.render.contents import Content, content_of, content_of_resource

# Short values repeat. With these bounds, those that are remembered take a few megabytes.
_MAX_REMEMBERED = 8192
_MAX_REMEMBERED_LENGTH = 300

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


class Redactor:
    """`given` is the resource that the user asked for, which is left as it is."""

    def __init__(self, key: bytes, given: Mapping[str, str]) -> None:
        self._given = given
        names = Names(key)
        paths = Paths(names)
        free_text = FreeText(names, paths)
        self._by_content: dict[Content, Callable[[str], str]] = {
            Content.KEYWORD: str,
            Content.TEXT: free_text.text,
            Content.NAME: names.name,
            Content.SUBJECT: paths.key,  # which treats what is no key as a name
            Content.USER: names.user,
            Content.USER_AGENT: names.user_agent,
            Content.FLOW: names.flow,
            Content.FILE: names.file,
            Content.VERSION: names.version,
            Content.AUDIT_ID: names.audit_id,
            Content.URL: paths.url,
            Content.QUERY: paths.query,
            Content.KEY: paths.key,
            Content.RANGE_END: paths.range_end,
            Content.SQL: free_text.sql,
            Content.SETTINGS: free_text.words,
        }
        self._remembered = lru_cache(_MAX_REMEMBERED)(self._redacted)

    def value(self, content: Content, value: str) -> str:
        is_short = len(value) <= _MAX_REMEMBERED_LENGTH
        return (self._remembered if is_short else self._redacted)(content, value)

    def field(self, key: str, value: str) -> tuple[str, str]:
        """Of a block or of an etcd trace. Its key may be a name too: fields are not escaped, so
        `,shop:` in an error begins a new one."""
        return self.value(Content.TEXT, key), self.value(_FIELDS.get(key, Content.TEXT), value)

    def trace(self, trace: Trace) -> Trace:
        return replace(
            trace,
            spans=[self._span(span) for span in trace.spans],
            resource=self._resource(trace.resource),
            lines=[(number, self._block_line(line)) for number, line in trace.lines],
        )

    def _redacted(self, content: Content, value: str) -> str:
        return self._by_content[content](value)

    def _block_line(self, line: str) -> str:
        """What the grammar has matched as a clock, a length or punctuation stays as it is."""
        shown, done = [], 0
        for start, end, are_fields in _free_parts(line):
            part = line[start:end]
            shown.append(line[done:start])
            shown.append(self._fields(part) if are_fields else self.value(Content.TEXT, part))
            done = end
        return "".join(shown) + line[done:]

    def _fields(self, text: str) -> str:
        fields = [self.field(key, value) for key, value in split_fields(text.rstrip())]
        return join_fields(fields) + text[len(text.rstrip()) :]

    def _span(self, span: Span) -> Span:
        return replace(
            span,
            name=self.value(Content.TEXT, span.name),
            attributes=self._attributes(span.attributes),
            resource=span.resource and self._resource(span.resource),
            error=span.error and self.value(Content.TEXT, span.error),
            events=tuple(
                replace(event, attributes=self._attributes(event.attributes))
                for event in span.events
            ),
        )

    def _attributes(self, attributes: Attributes) -> Attributes:
        shown: Attributes = {}
        for key, value in attributes.items():
            if not isinstance(value, str):
                shown[key] = value
            elif content := content_of(key):
                shown[key] = self.value(content, value)
            else:
                shown_key, shown_value = self.field(key, value)
                shown[shown_key] = shown_value
        return shown

    def _resource(self, resource: Mapping[str, str]) -> dict[str, str]:
        return {
            key: value
            if value == self._given.get(key)
            else self.value(content_of_resource(key), value)
            for key, value in resource.items()
        }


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
