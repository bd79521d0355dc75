"""How conclusions are shown: as traces, and as the names, texts and times of a summary or a page.

Credentials are masked here, names are redacted and times are shifted. That comes after diagnosis
and after the ids were made, so it changes no conclusion.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from klog2otel.credentials import is_secret_name, masked, masked_value
from klog2otel.diagnosis.plane.division import name_of
from klog2otel.diagnosis.plane.servers import Servers
from klog2otel.model import Attributes, Trace
from klog2otel.options import Settings
from klog2otel.records.incidents import Incident, Stall
from klog2otel.records.kinds import Traced
from klog2otel.records.provenance import UNKNOWN_COMPONENT, ControlPlane, Server, Writer
from klog2otel.render.attributes import Rendering, file_name
from klog2otel.render.contents import Content
from klog2otel.render.ids import Ids
from klog2otel.render.traces import trace_of

# The kubelet's folder of a pod is NAMESPACE_POD_UID, and holds a folder for each container.
_POD_FOLDER = re.compile(r"[^/_]+_([^/_]+_[0-9a-f]{4})[0-9a-f-]{28,32}/[^/]+/")
# Its link to a container's log is POD_NAMESPACE_CONTAINER-ID.log.
_CONTAINER_LINK = re.compile(r"([^/_]+_)[^/_]+_[^/_]+-([0-9a-f]{8})[0-9a-f]{56}(?=\.log)")
_DOMAIN = re.compile(r"(?<=\w)(?:\.[\w-]+)+\.[a-z]+$")
_LONG_ID = re.compile(r"([0-9a-f]{8})[0-9a-f]{16,}")

if TYPE_CHECKING:
    from klog2otel.redaction.redactor import Redactor

# Most values repeat. With these bounds, those that are remembered take a few megabytes at most.
_MAX_KNOWN_CLEAN = 8192
_MAX_KNOWN_LENGTH = 300


class LogLabel(NamedTuple):
    who: str  # empty if the file's name says it, or if nothing does
    file: str  # empty if only one file was read

    def __str__(self) -> str:
        return f"{self.who} {self.file}".strip()

    def at_line(self, line: int) -> str:
        return f"{self}:{line}" if self.file else f"{self} line {line}".lstrip()


class Presenter:
    """Whatever comes from a log or a path passes through here before it reaches an output."""

    def __init__(self, settings: Settings, servers: Servers) -> None:
        self.settings, self.servers = settings, servers
        self.ids = Ids(settings.shift_ns, settings.redaction_key is not None)
        self._rendering = Rendering(self.ids, settings.resource, settings.arguments)
        self._clean_texts: set[str] = set()
        self._plain_keys: set[str] = set()  # those that name no secret
        self._redactor: Redactor | None = None
        if settings.redaction_key is not None:
            from klog2otel.redaction import redactor

            self._redactor = redactor.Redactor(settings.redaction_key, settings.resource)

    def rendered(self, record: Traced) -> Trace:
        """The record's spans. Unlike `trace`, this needs no knowledge of the other records."""
        trace = trace_of(record, self._rendering, self.settings.shift_to_now)
        self._mask(trace)
        return self._redactor.trace(trace) if self._redactor else trace

    def trace(self, record: Traced) -> Trace:
        trace = self.rendered(record)
        trace.server = self.server(record.writer)
        if isinstance(record, (Stall, Incident)):
            trace.harm = record.harm
        return trace

    def trace_id(self, record: Traced) -> str:
        return self.ids.of(record)

    def time(self, time_ns: int) -> int:
        return time_ns + self.settings.shift_ns

    def server(self, writer: Writer) -> str:
        return self.server_name(self.servers.of(writer))

    def server_name(self, server: Server) -> str:
        """Among several control planes, it begins with its own."""
        cluster = self.servers.has_several_planes and self.cluster(server.control_plane)
        return f"{cluster}/{self.name(server.name)}" if cluster else self.name(server.name)

    def cluster(self, plane: ControlPlane) -> str | None:
        """A lone bundle is no cluster's name."""
        name = name_of(plane) if self.servers.has_several_planes else plane[1]
        return self.name(name) if name else None

    def component(self, server: Server) -> str:
        return self.name(server.component)

    def service(self, writer: Writer) -> str:
        """Its `service.name`, with its version if that is known."""
        name = self.settings.resource.get("service.name") or self.name(writer.component)
        return f"{name} {self._shown(Content.VERSION, writer.version)}" if writer.version else name

    def file(self, path: str) -> str:
        """Its name alone, as spans give it."""
        return self._shown(Content.FILE, file_name(path))

    def file_label(self, path: str) -> str:
        """As much of its path as tells it from the other files."""
        return self._shown(Content.FILE, self.servers.file_label(path))

    def log_label(self, writer: Writer, path: str) -> LogLabel:
        """Whose log a file is. `at_line` makes a citation of it."""
        file = self._file_among_others(writer, path)
        file = file and self._shown(Content.FILE, file)
        # kube-apiserver needs no mention beside apiserver.log.
        names = (name for name in self._whose_log(writer) if name.removeprefix("kube-") not in file)
        return LogLabel(" ".join(names), file)

    def name(self, name: str) -> str:
        """Of an object, a webhook, a machine or a program; or an address or a storage key."""
        return self._shown(Content.SUBJECT, name)

    def text(self, text: str) -> str:
        """A log line, an error, or the name of a span or a cache."""
        return self._shown(Content.TEXT, text)

    def path(self, path: str) -> str:
        return self._shown(Content.URL, path)

    def client(self, client: str) -> str:
        """A user agent, or its first part."""
        return self._shown(Content.USER_AGENT, client)

    def user(self, user: str) -> str:
        return self._shown(Content.USER, user)

    def audit_id(self, audit_id: str) -> str:
        return self._shown(Content.AUDIT_ID, audit_id)

    def field(self, key: str, value: str) -> tuple[str, str]:
        """One that a block prints, as its span shows it."""
        key, value = masked(key), masked_value(key, value)
        return self._redactor.field(key, value) if self._redactor else (key, value)

    def _whose_log(self, writer: Writer) -> list[str]:
        """The component, and its server where that tells more."""
        servers, origin = self.servers, writer.origin
        server = servers.of(writer)
        has_peers = any(s.component == server.component and s != server for s in servers.every())
        name = "" if server.is_named_by_path else self.name(server.name)
        name = name if origin.pod else _DOMAIN.sub("", name)
        if servers.is_audit_log(writer.log):
            return ["audit", name] if name and has_peers else ["audit"]
        component = server.component
        if component == UNKNOWN_COMPONENT:
            component = origin.container or origin.unit or (origin.instance or "").partition(" ")[0]
        component = component and self.name(component)
        if name and component in name:
            return [name]
        return [word for word in (component, name if origin.pod or has_peers else "") if word]

    def _file_among_others(self, writer: Writer, path: str) -> str:
        """Beside a pod's name, a file need only be told from that pod's other files."""
        servers = self.servers
        if all(other == path for other in servers.files):
            return ""
        tail, pod = servers.file_label(path), writer.origin.pod
        if pod and pod in path and not servers.is_audit_log(writer.log):
            parts = tail.split("/")
            rivals = [f.replace("\\", "/") for f in servers.files if f != path and pod in f]
            tails = ("/".join(parts[-length:]) for length in range(1, len(parts)))
            tail = next((t for t in tails if not any(r.endswith(f"/{t}") for r in rivals)), tail)
        tail = _CONTAINER_LINK.sub(r"\1…\2…", tail)
        return _LONG_ID.sub(r"\1…", _POD_FOLDER.sub(r"\1…/", tail))

    def _shown(self, content: Content, value: str) -> str:
        value = masked(value)
        return self._redactor.value(content, value) if self._redactor else value

    def _mask(self, trace: Trace) -> None:
        for span in trace.spans:
            if span.name not in self._clean_texts:
                span.name = self._masked("", span.name)
            span.error = span.error and masked(span.error)
            self._mask_values(span.attributes)
            for event in span.events:
                self._mask_values(event.attributes)
        if trace.lines:
            numbers, lines = zip(*trace.lines, strict=True)
            text = "\n".join(lines)  # as one, since a private key runs over several
            if (shown := masked(text)) != text:
                trace.lines = list(zip(numbers, shown.split("\n"), strict=True))

    def _mask_values(self, attributes: Attributes) -> None:
        clean, plain_keys = self._clean_texts, self._plain_keys
        for key, value in attributes.items():
            if isinstance(value, str) and not (value in clean and key in plain_keys):
                attributes[key] = self._masked(key, value)

    def _masked(self, key: str, value: str) -> str:
        if key not in self._plain_keys:
            if is_secret_name(key):
                return masked_value(key, value)
            _remember(key, self._plain_keys)
        if (shown := masked(value)) == value:
            _remember(value, self._clean_texts)
        return shown


def _remember(text: str, known: set[str]) -> None:
    if len(known) >= _MAX_KNOWN_CLEAN:
        known.clear()
    if len(text) <= _MAX_KNOWN_LENGTH:
        known.add(text)
