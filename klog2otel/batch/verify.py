"""Checks that accepted traces were stored, through Jaeger's or Tempo's query API."""

import re
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

import requests

from klog2otel.batch.identity import TRACE_KEY_BYTES, trace_id_in
from klog2otel.batch.ledger import Ledger
from klog2otel.batch.result import ImportResult
from klog2otel.common.safe_to_show import safe_to_show, safe_url
from klog2otel.common.text import counted
from klog2otel.delivery.over_http import authorize, root_cause
from klog2otel.delivery.receiver import Receiver
from klog2otel.errors import DeliveryError

_SAMPLE = 500
_SETTLING_PAUSES = (1, 2, 4)  # seconds; a store may index a little after it accepts
_FOR_JAEGER = "raise max_traces of Jaeger's memory store, or use Badger"
_FOR_TEMPO = "set Tempo's max_traces_per_user to 0, or lower --max-rate"


def verify_samples(
    url: str, receiver: Receiver, samples: Mapping[int, bytes], ledger: Ledger, result: ImportResult
) -> None:
    """Adds to `result`. The ledger forgets each unit of which a sampled trace is missing."""
    by_unit = {
        unit: [joined[i : i + TRACE_KEY_BYTES] for i in range(0, len(joined), TRACE_KEY_BYTES)]
        for unit, joined in samples.items()
    }
    every = list(dict.fromkeys(key for keys in by_unit.values() for key in keys))
    count = min(len(every), _SAMPLE)
    sample = [every[i * (len(every) - 1) // max(count - 1, 1)] for i in range(count)]
    try:
        with _QueryApi(url, receiver) as store:
            missing = store.missing_once_settled(sample)
            doubted = by_unit.items() if missing else ()
            firsts = {unit: next(filter(store.lacks, keys), None) for unit, keys in doubted}
    except DeliveryError as error:
        result.errors.append(str(error))
        return
    if missing:
        lost = {unit: key for unit, key in firsts.items() if key}
        ledger.forget(lost)
        result.errors.append(
            f"{len(missing) / count:.1%} of {counted(count, 'sampled trace')} were accepted but are"
            f" not stored: {store.advice}. The same command then sends"
            f" {counted(len(lost), 'log')} again"
        )
    result.verified_traces, result.missing_traces = count, len(missing)


class _QueryApi(requests.Session):
    """Raises DeliveryError if it cannot be asked."""

    def __init__(self, url: str, receiver: Receiver) -> None:
        super().__init__()
        self._url, self._receiver = url.rstrip("/"), receiver
        self.advice = f"{_FOR_JAEGER}; or {_FOR_TEMPO}"  # until an answer shows which it is
        # Credentials go only to the host that they were given for.
        same_host = urlsplit(url).hostname == urlsplit(receiver.url).hostname
        given = {k: v for k, v in receiver.headers.items() if same_host or k == "x-scope-orgid"}
        self.headers.update({"accept": "application/json", **given})
        self._secrets = [self._url, *given.values()]
        authorize(self, url, given)

    def missing_once_settled(self, keys: list[bytes]) -> list[bytes]:
        missing = list(filter(self.lacks, keys))
        for pause in _SETTLING_PAUSES if missing else ():
            time.sleep(pause)
            before, missing = missing, list(filter(self.lacks, missing))
            if not missing or (missing == before and self.advice == _FOR_JAEGER):
                break
        return missing

    def lacks(self, key: bytes) -> bool:
        try:
            response = self.get(
                f"{self._url}/api/traces/{trace_id_in(key)}",
                timeout=max(self._receiver.timeout, 30),
                verify=self._receiver.certificate or True,
                allow_redirects=False,
            )
        except (OSError, ValueError) as error:
            raise self._failure(safe_to_show(root_cause(error), self._secrets)) from None
        head = response.content[:200].lstrip()
        if re.match(rb'\{\s*"data"', head):
            self.advice = _FOR_JAEGER
        elif response.ok and re.match(rb'\{\s*"(?:batches|trace|resourceSpans)"', head):
            self.advice = _FOR_TEMPO
        elif response.ok or b"page not found" in head or head.startswith(b"<"):
            raise self._failure("it is not the query API of Jaeger (port 16686) or Tempo (3200)")
        if response.status_code not in (200, 404):
            raise self._failure(f"HTTP {response.status_code}")
        return not response.ok

    def _failure(self, cause: str) -> DeliveryError:
        return DeliveryError(f"--verify {safe_url(self._url)}: {cause}; nothing was verified")
