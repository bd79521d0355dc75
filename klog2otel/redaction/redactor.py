"""Stand-ins for whatever may name a cluster's machines, objects or people.

Only what is known to be harmless is kept. One name has one stand-in, wherever it appears.
"""

import hmac
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

from klog2otel.common.klog_format import KLOG_HEADER
from klog2otel.common.times import DURATION
from klog2otel.model import Attributes, Span, Trace
from klog2otel.readers.api_paths import parse_api_path
from klog2otel.readers.blocks import grammar
from klog2otel.readers.blocks.fields import join_fields, split_fields
from klog2otel.readers.blocks.names import general_name
from klog2otel.redaction.vocabulary import COMMON_WORDS, WELL_KNOWN_PROGRAMS

_HARMLESS_KEYS = frozenset(
    """
    accept api-group api-version audit-id count encoder error.type http.request.method klog.kind
    klog.evidence klog.startup.outcome klog.startup.waiting_for klog.wait len limit mediaType method
    network.protocol.version operation protocol resource resourceVersion resourceVersionMatch
    scope subresource type verb
    """.split()
)
_NAME_KEYS = (
    "name",
    "namespace",
    "webhook",
    "configuration",
    "client",
    "client.address",
    "continue",
    "klog.namespace",
)
_NODE_LEASES = "kube-node-lease"  # kept, since it tells heartbeats from leader elections

_WORD = r"[^\W_](?:[\w.@%+-]*[^\W_])?"
_IPV6 = r"(?<![\w:])(?=[0-9a-f]*:[0-9a-f]*:)(?!\d\d:\d\d:\d\d(?!:))[0-9a-f:]{3,39}(?![\w:])"
_NAME = re.compile(rf"{_IPV6}|{_WORD}")
_FREE_TEXT = re.compile(
    rf'(?P<path>/apis?/[^\s"\\?]{{1,2000}})|(?P<key>/registry/[^\s"\\]{{1,2000}})'
    rf'|(?<=")(?P<quoted>[\w.:@-]{{1,253}})(?=\\?")|{_IPV6}|{_WORD}'
)
_QUANTITY = re.compile(rf"\d{{1,19}}|{DURATION}|v\d+\.\d+\.\d+|\w+\.go")
_RELEASE = re.compile(r"/v?\d+(?:\.\d+){1,2}")
_BLOCK_LINE = re.compile(rf"((?:{KLOG_HEADER} )?Trace\[\d+\]: ?)(.*)", re.DOTALL)


class Redactor:
    def __init__(self, key: bytes, given: Mapping[str, str]) -> None:
        self._key = key
        self._given = given  # what the user asked for in so many words
        self._stand_in = lru_cache(maxsize=8192)(self._hashed)
        self._by_key: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(_NAME_KEYS, self.name),
            **dict.fromkeys(("url", "url.path"), self.url),
            **dict.fromkeys(("user-agent", "user_agent.original", "klog.client"), self.user_agent),
            "key": self._storage_key,
            "user.name": self.user,
            "log.file.name": self.file,
            "klog.name": self._printed_name,
            "klog.time.by_webhook": self._webhook_times,
        }

    def trace(self, trace: Trace) -> Trace:
        resource = self._resource(trace.resource)
        lines = [(number, self._line(text)) for number, text in trace.lines]
        return Trace(trace.trace_id, [self._span(span) for span in trace.spans], resource, lines)

    def name(self, value: str) -> str:
        return value if value == _NODE_LEASES else _NAME.sub(lambda m: self._stand_in(m[0]), value)

    def file(self, value: str) -> str:
        return f"{self._stand_in(value)}.log"

    def text(self, value: str) -> str:
        return _FREE_TEXT.sub(self._word, value)

    def _hashed(self, value: str) -> str:
        digest = hmac.digest(self._key, value.encode(errors="replace"), "sha256")
        return f"x-{digest[:5].hex()}"

    def _word(self, match: re.Match[str]) -> str:
        word = match[0]
        if match["path"]:
            return self.url(word)
        if match["key"]:
            return "/registry" + self._storage_key(word.removeprefix("/registry"))
        if match["quoted"] and not (word.isupper() or re.fullmatch(DURATION, word)):
            return self.name(word)  # errors quote names, and a name may be a common word
        common = word.lower() in COMMON_WORDS or _QUANTITY.fullmatch(word)
        return word if common else self._stand_in(word)

    def _span(self, span: Span) -> Span:
        return replace(
            span,
            attributes=self._attributes(span.attributes),
            resource=span.resource and self._resource(span.resource),
            error=span.error and self.text(span.error),
            events=tuple(
                replace(e, attributes=self._attributes(e.attributes)) for e in span.events
            ),
        )

    def _attributes(self, attributes: Attributes) -> Attributes:
        return {k: self._field(k, v) if isinstance(v, str) else v for k, v in attributes.items()}

    def _field(self, key: str, value: str) -> str:
        return value if key in _HARMLESS_KEYS else self._by_key.get(key, self.text)(value)

    def _resource(self, resource: Mapping[str, str]) -> dict[str, str]:
        return {key: self.resource_value(key, value) for key, value in resource.items()}

    def resource_value(self, key: str, value: str) -> str:
        if key == "service.version":
            return value.partition("+")[0].partition("-")[0]
        is_program = key in ("service.name", "k8s.container.name") and value in WELL_KNOWN_PROGRAMS
        return value if is_program or key in self._given else self.name(value)

    def url(self, url: str) -> str:
        path, mark, query = url.partition("?")
        parts = parse_api_path(path)
        if parts is None:
            return _NAME.sub(lambda m: m[0] if m[0] in ("api", "apis") else self.name(m[0]), url)
        scope = f"/namespaces/{self.name(parts.namespace)}" if parts.namespace else ""
        tail = filter(
            None, (parts.resource, parts.name and self.name(parts.name), parts.subresource)
        )
        return f"{parts.root}{scope}/{'/'.join(tail)}{mark}{self.text(query)}"

    def _storage_key(self, key: str) -> str:
        """`/pods/shop/cart-0`: the first part is a type."""
        match = re.fullmatch(r"(/[a-z]+)(/.*)?", key, re.DOTALL)
        return match[1] + self.name(match[2] or "") if match else self.name(key)

    def user_agent(self, agent: str) -> str:
        program = agent.partition("/")[0]
        release = _RELEASE.match(agent, len(program))
        shown = program if program.lower() in WELL_KNOWN_PROGRAMS else self._stand_in(program)
        return shown + (release[0] if release else "")

    def user(self, user: str) -> str:
        kind = re.match(r"system:(?:serviceaccount:|node:)?|", user)
        assert kind
        return kind[0] + self.name(user[kind.end() :])

    def _printed_name(self, name: str) -> str:
        general = general_name(name)
        if name in (general, "List(recursive=true) etcd3"):
            return name
        return general + self.text(name[len(general) :]) if name.startswith(general) else general

    def _webhook_times(self, shares: str) -> str:
        return re.sub(r"[^,=]+(?==)", lambda match: self.name(match[0]), shares)

    def _line(self, line: str) -> str:
        parts = _BLOCK_LINE.fullmatch(line)
        opening, rest = parts.groups() if parts else ("", line)
        for pattern, name in ((grammar.HEADER, 1), (grammar.OLD_HEADER, 1), (grammar.ITEM, 3)):
            if match := pattern.match(rest):
                return opening + self._named_line(match, name)
        if timed := grammar.TIMED.match(rest):
            name_end = grammar.OLD_STEP_FIELDS.search(timed[4] + " a:b")
            assert name_end
            message, fields = timed[4][: name_end.start()], timed[4][name_end.end() :]
            shown = f"{self._printed_name(message.rstrip())} {self._fields(fields)}".rstrip()
            return f"{opening}[{timed[2]}] [{timed[3]}] {shown}"
        return opening + self.text(rest)

    def _named_line(self, match: re.Match[str], name: int) -> str:
        line, fields = match[0], name + 1
        head = line[: match.start(name)] + self._printed_name(match[name])
        if not match[fields]:
            return head + line[match.end(name) :]
        gap = line[match.end(name) : match.start(fields)]
        printed = match[fields].rstrip()
        return head + gap + self._fields(printed) + line[match.start(fields) + len(printed) :]

    def _fields(self, text: str) -> str:
        return join_fields([(key, self._field(key, value)) for key, value in split_fields(text)])
