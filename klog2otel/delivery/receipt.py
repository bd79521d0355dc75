"""What was delivered, and the Jaeger links that open it."""

from dataclasses import dataclass, field
from urllib.parse import urlencode

from klog2otel.common.times import MINUTE
from klog2otel.model import Trace

_MAX_LINKS = 3
_MAX_SERVICES = 1000


@dataclass
class Receipt:
    """`spans` counts what the receiver accepted. The rest says where to look for them."""

    spans: int = 0
    start_ns: int | None = None
    end_ns: int | None = None
    startup_trace_ids: list[str] = field(default_factory=list)
    slowest_trace_id: str | None = None
    _slowest_ns: int = field(default=-1, init=False, repr=False)
    _services: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def links(self, ui: str) -> list[tuple[str, str]]:
        """Labels and URLs for the Jaeger UI at `ui`, whose own search looks back only two days."""
        ui = ui.rstrip("/")
        links = [("startup", f"{ui}/trace/{trace_id}") for trace_id in self.startup_trace_ids]
        if self.start_ns and self.end_ns:
            window = {
                "start": (self.start_ns - MINUTE) // 1000,
                "end": (self.end_ns + MINUTE) // 1000,
            }
            for service in sorted(self._services, key=lambda s: -self._services[s])[:_MAX_LINKS]:
                query = {"service": service, **window, "lookback": "custom", "limit": 1500}
                links.append(("search", f"{ui}/search?{urlencode(query)}"))
        if self.slowest_trace_id:
            links.append(("slowest", f"{ui}/trace/{self.slowest_trace_id}"))
        return links


def note_trace(receipt: Receipt, trace: Trace) -> None:
    root, service = trace.root, trace.resource.get("service.name", "")
    receipt.start_ns = min(receipt.start_ns or root.start_ns, root.start_ns)
    receipt.end_ns = max(receipt.end_ns or root.end_ns, root.end_ns)
    if service in receipt._services or len(receipt._services) < _MAX_SERVICES:
        receipt._services[service] = receipt._services.get(service, 0) + 1
    kind = trace.kind
    if kind == "startup":
        receipt.startup_trace_ids = [*receipt.startup_trace_ids, trace.trace_id][-_MAX_LINKS:]
    elif root.duration_ns * (kind == "trace") > receipt._slowest_ns:
        receipt.slowest_trace_id = trace.trace_id
        receipt._slowest_ns = root.duration_ns * (kind == "trace")
