"""Checks that accepted traces were stored, through Jaeger's or Tempo's query API."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import requests

from klog2otel.batch.identity import TRACE_KEY_BYTES, trace_id_in
from klog2otel.common.safe_to_show import safe_to_show, safe_url
from klog2otel.delivery.over_http import authorize, root_cause
from klog2otel.delivery.receiver import Receiver
from klog2otel.errors import DeliveryError

_SAMPLE = 500
_SETTLING_PAUSES = (1, 2, 4)  # seconds; a store may index a little after it accepts
_SETTINGS = {
    "Jaeger": "raise max_traces of Jaeger's memory store, or use Badger",
    "Tempo": "set Tempo's max_traces_per_user to 0, or lower --max-rate",
}


@dataclass
class Verification:
    looked_up: int = 0
    missing: int = 0
    lost_units: dict[int, bytes] = field(default_factory=dict)  # each with a missing trace
    advice: str = ""


def verify(url: str, receiver: Receiver, samples: Mapping[int, bytes]) -> Verification:
    by_unit = {
        unit: [joined[i : i + TRACE_KEY_BYTES] for i in range(0, len(joined), TRACE_KEY_BYTES)]
        for unit, joined in samples.items()
    }
    every = list(dict.fromkeys(key for keys in by_unit.values() for key in keys))
    count = min(len(every), _SAMPLE)
    sample = [every[i * (len(every) - 1) // max(count - 1, 1)] for i in range(count)]
    with requests.Session() as session:
        store = _Store(url, receiver, session)
        missing = [key for key in sample if not store.holds(key)]
        for pause in _SETTLING_PAUSES if missing else ():
            time.sleep(pause)
            before, missing = missing, [key for key in missing if not store.holds(key)]
            if not missing or (missing == before and store.product == "Jaeger"):
                break
        result = Verification(len(sample), len(missing), advice=store.advice)
        for unit, keys in by_unit.items() if missing else ():
            if lost := next((key for key in keys if not store.holds(key)), None):
                result.lost_units[unit] = lost
    return result


class _Store:
    def __init__(self, url: str, receiver: Receiver, session: requests.Session) -> None:
        self._url, self._receiver, self._session = url.rstrip("/"), receiver, session
        self.product: str | None = None
        # Credentials go only to the host that they were given for.
        same_host = urlsplit(url).hostname == urlsplit(receiver.url).hostname
        self._headers = {
            k: v for k, v in receiver.headers.items() if same_host or k == "x-scope-orgid"
        }
        authorize(session, url, self._headers)

    @property
    def advice(self) -> str:
        return _SETTINGS.get(self.product or "") or "; or ".join(_SETTINGS.values())

    def holds(self, key: bytes) -> bool:
        response = self._get(f"{self._url}/api/traces/{trace_id_in(key)}")
        head = response.content[:200].lstrip()
        if re.match(rb'\{\s*"data"', head):
            self.product = "Jaeger"
        elif response.ok and re.match(rb'\{\s*"(?:batches|trace|resourceSpans)"', head):
            self.product = "Tempo"
        elif response.ok or b"page not found" in head or head.startswith(b"<"):
            raise self._failure("it is not the query API of Jaeger (port 16686) or Tempo (3200)")
        if response.status_code not in (200, 404):
            raise self._failure(f"HTTP {response.status_code}")
        return response.ok

    def _get(self, url: str) -> requests.Response:
        try:
            return self._session.get(
                url,
                headers={"accept": "application/json", **self._headers},
                timeout=max(self._receiver.timeout, 30),
                verify=self._receiver.certificate or True,
                allow_redirects=False,
            )
        except (OSError, ValueError) as error:
            secrets = [self._url, *self._headers.values()]
            raise self._failure(safe_to_show(root_cause(error), secrets)) from None

    def _failure(self, cause: str) -> DeliveryError:
        return DeliveryError(f"--verify {safe_url(self._url)}: {cause}; nothing was verified")
