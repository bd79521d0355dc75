"""OTLP over HTTP: one request, and what its answer means."""

import gzip
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import orjson
import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from klog2otel.delivery import advice
from klog2otel.delivery.answers import Accepted, Answer, Refused
from klog2otel.delivery.receiver import USER_AGENT, Receiver
from klog2otel.errors import cause_of
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Batch

_RETRY_CODES = (429, 502, 503, 504)
_ADVICE = {
    401: advice.CREDENTIALS,
    403: advice.CREDENTIALS,
    404: f"check the path (usually /v1/traces) and the port: {advice.PORTS}",
    405: f"check the path (usually /v1/traces) and the port: {advice.PORTS}",
    413: advice.TOO_LARGE,
    415: advice.PORTS,
} | dict.fromkeys(_RETRY_CODES, advice.BUSY)


class HttpPoster:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._session = requests.Session()
        authorize(self._session, receiver.url, receiver.headers)

    def post(self, batch: Batch[bytes]) -> Answer:
        receiver, payload = self._receiver, as_protobuf.request(batch.by_resource)
        headers = {
            "user-agent": USER_AGENT,
            **receiver.headers,
            "content-type": "application/x-protobuf",
        }
        if receiver.gzip:
            payload, headers["content-encoding"] = gzip.compress(payload, 1), "gzip"
        return answer_to(
            lambda: self._session.post(
                receiver.url,
                payload,
                headers=headers,
                timeout=receiver.timeout,
                allow_redirects=False,
                **tls_options(receiver),
            ),
            receiver,
        )

    def close(self) -> None:
        self._session.close()


def authorize(session: requests.Session, url: str, headers: Mapping[str, str]) -> None:
    """Prefer the given header, then the URL's password. Left alone, requests prefers ~/.netrc."""
    parts = urlsplit(url)
    if "authorization" in headers:
        session.auth = lambda request: request
    elif parts.password is not None:
        user, password = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password)
        session.auth = requests.auth.HTTPBasicAuth(user, password)


def tls_options(receiver: Receiver) -> dict[str, Any]:
    """For each request, because $REQUESTS_CA_BUNDLE would override a session's own setting."""
    certificate, key = receiver.client_certificate, receiver.client_key
    identity = {"cert": (certificate, key) if certificate and key else certificate}
    return {**identity, "verify": receiver.certificate} if receiver.certificate else identity


def answer_to(request: Callable[[], requests.Response], receiver: Receiver) -> Answer:
    try:
        return _answer_in(request(), receiver)
    except requests.exceptions.SSLError as error:
        return Refused(
            f"TLS failed: {receiver.safe_to_show(root_cause(error))}", advice.CERTIFICATE
        )
    except requests.Timeout:
        return Refused(
            f"no answer in {receiver.timeout:g} s", advice.SLOW, retry=True, answered=False
        )
    except (OSError, ValueError) as error:  # all of requests' errors are one or the other
        cause = receiver.safe_to_show(root_cause(error))
        return Refused(
            f"cannot reach it: {cause}", advice.for_unreachable(receiver), True, answered=False
        )


def root_cause(error: BaseException) -> str:
    for _ in range(10):
        inner = error.__cause__ or error.__context__ or getattr(error, "reason", None)
        if not isinstance(inner, BaseException):
            break
        error = inner
    return cause_of(error)


def _answer_in(response: requests.Response, receiver: Receiver) -> Answer:
    code, body = response.status_code, response.content
    kind = response.headers.get("content-type", "")
    if 200 <= code < 300:
        accepted = None if "html" in kind else _acceptance(body, kind)
        if accepted:
            return Accepted(accepted.rejected_spans, receiver.safe_to_show(accepted.message))
        what = (
            "a web page" if "html" in kind or body.lstrip().startswith(b"<") else "something else"
        )
        return Refused(
            f"it answered {code} with {what}, not OTLP", f"check --endpoint: {advice.PORTS}"
        )
    if 300 <= code < 400:
        return Refused(
            f"it redirects (HTTP {code})", f"give the final URL, and {advice.CREDENTIALS}"
        )
    said = receiver.safe_to_show(_complaint(body, kind))
    after = _retry_after(response.headers.get("retry-after", ""))
    cause = (
        f"HTTP {code}"
        + (f", retry after {after:.0f} s" if after else "")
        + (f": {said}" if said else "")
    )
    return Refused(
        cause, _ADVICE.get(code, advice.ITS_LOG), code in _RETRY_CODES, after, too_large=code == 413
    )


def _acceptance(body: bytes, kind: str) -> Accepted | None:
    try:
        if body.strip() in (b"", b"OK", b"ok"):
            return Accepted()
        if "json" in kind or body.startswith(b"{"):
            reply = orjson.loads(body)
            told = reply.get("partialSuccess") or reply.get("partial_success") or {}
            count = told.get("rejectedSpans") or told.get("rejected_spans") or 0
            return Accepted(
                int(count), str(told.get("errorMessage") or told.get("error_message") or "")
            )
        if not body.startswith(b"\x0a"):  # the reply's only field
            return None
        partial = ExportTraceServiceResponse.FromString(body).partial_success
        return Accepted(partial.rejected_spans, partial.error_message)
    except (DecodeError, ValueError, TypeError, AttributeError):
        return None


def _complaint(body: bytes, kind: str) -> str:
    if "protobuf" in kind:
        try:
            return str(Status.FromString(body).message)
        except DecodeError:
            return ""
    return "" if "html" in kind else body[:10_000].decode(errors="replace")


def _retry_after(value: str) -> float | None:
    """Seconds, or an HTTP date."""
    try:
        seconds = (
            int(value)
            if value.strip().isdecimal()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
        return max(float(seconds), 0)
    except (ValueError, OverflowError):
        return None
