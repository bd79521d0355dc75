"""OTLP over HTTP: one request, and what its answer means."""

import gzip
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from klog2otel.common.json_text import NOT_JSON, from_json
from klog2otel.delivery import answers
from klog2otel.delivery.answers import Accepted, Answer, Post, Refused
from klog2otel.delivery.receiver import USER_AGENT, Receiver
from klog2otel.errors import cause_of
from klog2otel.otlp import as_protobuf
from klog2otel.otlp.batches import Batch

_RETRY_CODES = (429, 502, 503, 504)
_ADVICE = {
    401: answers.CREDENTIALS,
    403: answers.CREDENTIALS,
    404: answers.PATH,
    405: answers.PATH,
    413: answers.TOO_LARGE,
    415: answers.PORTS,
} | dict.fromkeys(_RETRY_CODES, answers.BUSY)


@contextmanager
def poster(receiver: Receiver) -> Iterator[Post[bytes]]:
    def post(batch: Batch[bytes]) -> Answer:
        payload = as_protobuf.request(batch.by_resource)
        headers = {"user-agent": USER_AGENT, **receiver.headers}
        headers["content-type"] = "application/x-protobuf"
        if receiver.gzip:
            payload, headers["content-encoding"] = gzip.compress(payload, 1), "gzip"
        session.post(receiver.url, payload, headers=headers, timeout=receiver.timeout)
        return session.answer

    with AnswerKeepingSession(receiver) as session:
        yield post


class AnswerKeepingSession(requests.Session):
    """Keeps the real answer and returns a success, so that an exporter does not retry too."""

    answer: Answer

    def __init__(self, receiver: Receiver) -> None:
        super().__init__()
        authorize(self, receiver.url, receiver.headers)
        self._receiver = receiver

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        receiver = self._receiver
        # For each request, because $REQUESTS_CA_BUNDLE would override a session's own setting.
        certificate, key = receiver.client_certificate, receiver.client_key
        options["cert"] = (certificate, key) if certificate and key else certificate
        options |= {"verify": receiver.certificate or True, "allow_redirects": False}
        try:
            response = super().request(*arguments, **options)
        except (OSError, ValueError) as error:  # each of requests' errors is one or the other
            self.answer = _failure(error, receiver)
        else:
            is_success = 200 <= response.status_code < 300
            self.answer = (_answer_to_success if is_success else _refusal)(response, receiver)
        success = requests.Response()
        success.status_code = 200
        return success


def authorize(session: requests.Session, url: str, headers: Mapping[str, str]) -> None:
    """Prefer the given header, then the URL's password. Left alone, requests prefers ~/.netrc."""
    parts = urlsplit(url)
    if "authorization" in headers:
        session.auth = lambda request: request
    elif parts.password is not None:
        user, password = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password)
        session.auth = requests.auth.HTTPBasicAuth(user, password)


def root_cause(error: BaseException) -> str:
    """The innermost error, such as "Connection refused", which requests wraps several times."""
    for _ in range(10):
        inner = error.__cause__ or error.__context__ or getattr(error, "reason", None)
        if not isinstance(inner, BaseException):
            break
        error = inner
    return cause_of(error)


def _failure(error: Exception, receiver: Receiver) -> Refused:
    cause = receiver.safe_to_show(root_cause(error))
    if isinstance(error, requests.exceptions.SSLError):
        return Refused(f"TLS failed: {cause}", answers.CERTIFICATE)
    if isinstance(error, requests.Timeout):
        cause, fix = f"no answer in {receiver.timeout:g} s", answers.SLOW
    else:
        cause, fix = f"cannot reach it: {cause}", answers.for_unreachable(receiver)
    return Refused(cause, fix, retry=True, answered=False)


def _answer_to_success(response: requests.Response, receiver: Receiver) -> Answer:
    """Jaeger's UI and login pages also answer 200, so the body must be OTLP's."""
    body, content_type = response.content, response.headers.get("content-type", "")
    is_page = "html" in content_type or body.lstrip().startswith(b"<")
    if not is_page and (reply := _otlp_reply(body, content_type)) is not None:
        partial = reply.partial_success
        return Accepted(partial.rejected_spans, receiver.safe_to_show(partial.error_message))
    what = "a web page" if is_page else "something else"
    cause = f"it answered {response.status_code} with {what}, not OTLP"
    return Refused(cause, f"check --endpoint: {answers.PORTS}")


def _otlp_reply(body: bytes, content_type: str) -> ExportTraceServiceResponse | None:
    """Some receivers answer in JSON, or just `OK`."""
    reply = ExportTraceServiceResponse()
    with suppress(DecodeError, ParseError, TypeError, *NOT_JSON):
        if body.strip() in (b"", b"OK", b"ok"):
            return reply
        if "json" in content_type or body.startswith(b"{"):
            return ParseDict({**from_json(body)}, reply, ignore_unknown_fields=True)
        if body.startswith(b"\x0a"):  # the tag of the response's only field
            return reply.FromString(body)
    return None


def _refusal(response: requests.Response, receiver: Receiver) -> Refused:
    code, content_type = response.status_code, response.headers.get("content-type", "")
    if 300 <= code < 400:
        return Refused(f"it redirects (HTTP {code})", answers.REDIRECT)
    cause, complaint = f"HTTP {code}", ""
    if retry_after := _retry_after(response.headers.get("retry-after", "")):
        cause += f", retry after {retry_after:.0f} s"
    if "protobuf" in content_type:
        with suppress(DecodeError):
            complaint = Status.FromString(response.content).message
    elif "html" not in content_type:
        complaint = response.content.decode(errors="replace")
    if shown := receiver.safe_to_show(complaint):
        cause += f": {shown}"
    fix = _ADVICE.get(code, answers.ITS_LOG)
    return Refused(cause, fix, code in _RETRY_CODES, retry_after, too_large=code == 413)


def _retry_after(value: str) -> float | None:
    """Seconds, or an HTTP date."""
    with suppress(ValueError, OverflowError):
        if value.strip().isdecimal():
            return float(int(value))
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None
