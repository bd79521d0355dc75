"""The URLs that open a trace or a search in Jaeger's UI, or in Grafana for Tempo."""

from dataclasses import dataclass
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from klog2otel.common.json_text import to_json
from klog2otel.common.safe_to_show import safe_url
from klog2otel.common.times import MINUTE, MS
from klog2otel.delivery.receiver import is_local

# As docker-compose.yml and deploy/grafana-datasources.yaml set them.
_JAEGER_PORT, _GRAFANA_PORT = 16686, 3000
_TEMPO_OTLP_PORTS = (14317, 14318)
_TEMPO_DATA_SOURCE = "tempo"

_MARGIN_NS = MINUTE  # on both sides of a link's time range
SEARCH_LIMIT = 1500  # the most that Jaeger's search form allows


@dataclass(frozen=True)
class Jaeger:
    url: str

    def trace_url(self, trace_id: str, start_ns: int, end_ns: int) -> str:
        return f"{self.url}/trace/{trace_id}"

    def search_url(self, service: str, start_ns: int, end_ns: int) -> str:
        window = {"start": (start_ns - _MARGIN_NS) // 1000, "end": (end_ns + _MARGIN_NS) // 1000}
        query = {"service": service, **window, "lookback": "custom", "limit": SEARCH_LIMIT}
        return f"{self.url}/search?{urlencode(query)}"


@dataclass(frozen=True)
class Grafana:
    """The form is that of "Generate Explore URLs from external tools" in Grafana's manual."""

    url: str
    data_source: str

    def trace_url(self, trace_id: str, start_ns: int, end_ns: int) -> str:
        return self._explore_url({"query": trace_id}, start_ns, end_ns)

    def search_url(self, service: str, start_ns: int, end_ns: int) -> str:
        traceql = f"{{resource.service.name={to_json(service).decode()}}}"
        return self._explore_url({"query": traceql, "limit": SEARCH_LIMIT}, start_ns, end_ns)

    def _explore_url(self, query: dict[str, str | int], start_ns: int, end_ns: int) -> str:
        source = {"type": "tempo", "uid": self.data_source}
        pane = {
            "datasource": self.data_source,
            "queries": [{"refId": "A", "datasource": source, "queryType": "traceql", **query}],
            "range": {
                "from": str((start_ns - _MARGIN_NS) // MS),
                "to": str((end_ns + _MARGIN_NS) // MS),
            },
        }
        panes = quote(to_json({"a": pane}), safe=":,")
        return f"{self.url}/explore?schemaVersion=1&panes={panes}"


def ui_at(url: str) -> Jaeger | Grafana:
    """Grafana is known by its port or by the path `/explore`. Any other URL is Jaeger's."""
    address, query = safe_url(url).rstrip("/"), url.partition("?")[2]
    if address.endswith("/explore") or urlsplit(address).netloc.endswith(f":{_GRAFANA_PORT}"):
        data_source = parse_qs(query).get("datasource", [_TEMPO_DATA_SOURCE])[0]
        return Grafana(address.removesuffix("/explore"), data_source)
    return Jaeger(address)


def ui_beside(endpoint: str) -> str | None:
    """Where docker-compose.yml serves the UI of a receiver on this machine."""
    if not is_local(endpoint):
        return None
    parts = urlsplit(endpoint)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"http://{host}:{_GRAFANA_PORT if parts.port in _TEMPO_OTLP_PORTS else _JAEGER_PORT}"
