"""The official OTLP exporters, with the answer that they would keep to themselves."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import requests
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from klog2otel.delivery import advice
from klog2otel.delivery.over_http import client_identity, judged
from klog2otel.delivery.receiver import GRPC, USER_AGENT, Receiver
from klog2otel.delivery.retrying import Accepted, Refused, Verdict

_GRPC_LOGGER = "opentelemetry.exporter.otlp.proto.grpc.exporter"
_HEADER_LOGGER = "opentelemetry.util.re"  # it quotes a header that it dislikes
_UNEXPLAINED = Refused("the exporter failed", advice.ITS_LOG)


class _WatchedSession(requests.Session):
    """Keeps the true verdict and shows the exporter a success, so that it does not retry too."""

    def __init__(self, receiver: Receiver) -> None:
        super().__init__()
        self._receiver = receiver
        self.verdict: Verdict = _UNEXPLAINED

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        send, identity = super().send, client_identity(self._receiver)
        options |= {"allow_redirects": False, "cert": identity}
        options["verify"] = self._receiver.certificate or options.get("verify", True)
        self.verdict = judged(lambda: send(request, **options), self._receiver)
        success = requests.Response()
        success.status_code = 200
        return success


class OfficialExporter:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._logged: list[str] = []
        self._session = _WatchedSession(receiver)
        for name in (_GRPC_LOGGER, _HEADER_LOGGER):
            # First, or the exporter's own filter would hide a failure that repeats.
            logging.getLogger(name).filters.insert(0, self._keep)
        self._exporter = self._grpc() if receiver.protocol == GRPC else self._http()

    def attempt(self, spans: Sequence[ReadableSpan]) -> Verdict:
        self._logged.clear()
        self._session.verdict = _UNEXPLAINED
        result = self._exporter.export(spans)
        if self._receiver.protocol != GRPC:
            return self._session.verdict
        return Accepted() if result is SpanExportResult.SUCCESS else self._grpc_refusal()

    def close(self) -> None:
        self._exporter.shutdown()
        self._session.close()
        for name in (_GRPC_LOGGER, _HEADER_LOGGER):
            logging.getLogger(name).removeFilter(self._keep)

    def _keep(self, record: logging.LogRecord) -> bool:
        self._logged.append(record.getMessage())
        return False

    def _grpc_refusal(self) -> Refused:
        """The gRPC exporter tells its status only to its logger."""
        from klog2otel.delivery.over_grpc import refusal

        told = re.search(
            r"StatusCode\.(\w+)(?:, error details: (.*))?", "".join(self._logged[-1:]), re.DOTALL
        )
        return refusal(told[1], told[2] or "", None, self._receiver) if told else _UNEXPLAINED

    def _http(self) -> Any:
        from opentelemetry.exporter.otlp.proto.http import Compression
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        receiver = self._receiver
        return OTLPSpanExporter(
            endpoint=receiver.url,
            headers={"user-agent": USER_AGENT, **receiver.headers},
            timeout=receiver.timeout,
            compression=Compression.Gzip if receiver.gzip else Compression.NoCompression,
            session=self._session,
        )

    def _grpc(self) -> Any:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        from klog2otel.delivery import over_grpc

        receiver = self._receiver
        credentials = over_grpc.credentials_for(receiver)
        options: Any = over_grpc.CHANNEL_OPTIONS  # the exporter declares only text values
        return OTLPSpanExporter(
            endpoint=receiver.url,
            insecure=credentials is None,
            credentials=credentials,
            headers=dict(receiver.headers),
            timeout=receiver.timeout,
            compression=over_grpc.compression_for(receiver),
            channel_options=options,
        )
