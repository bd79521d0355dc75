"""Redacts one value by what it holds, and a whole trace by doing so to each of its values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

from klog2otel.model import Attributes, Span, Trace
from klog2otel.redaction import printed
from klog2otel.redaction.free_text import FreeText
from klog2otel.redaction.names import Names
from klog2otel.redaction.paths import Paths
from klog2otel.render.contents import Content, content_of, content_of_resource

# Short values repeat. With these bounds, those that are remembered take a few megabytes.
_MAX_REMEMBERED = 8192
_MAX_REMEMBERED_LENGTH = 300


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
        return printed.field(key, value, self.value)

    def trace(self, trace: Trace) -> Trace:
        return replace(
            trace,
            spans=[self._span(span) for span in trace.spans],
            resource=self._resource(trace.resource),
            lines=[(number, printed.block_line(line, self.value)) for number, line in trace.lines],
        )

    def _redacted(self, content: Content, value: str) -> str:
        return self._by_content[content](value)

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
