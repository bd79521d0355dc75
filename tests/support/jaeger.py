"""A real Jaeger on loopback, with the configuration that compose mounts."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import requests
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.wrappers_pb2 import BytesValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

ROOT = Path(__file__).parents[2]
JAEGER = ROOT / ".cache" / "jaeger"  # `make jaeger` builds it
PORTS = ("OTLP_GRPC", "OTLP_HTTP", "QUERY_HTTP", "QUERY_GRPC")
_given_ports = set()


def free_port():
    """Never the same twice: the kernel offers a port again until a server has taken it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        if (port := probe.getsockname()[1]) in _given_ports:
            return free_port()
    _given_ports.add(port)
    return port


@contextmanager
def running(command, environment, urls):
    """A server's process, from when all of its URLs answer until the block ends."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process:
        try:
            deadline = time.monotonic() + 60
            while not all(map(_answers, urls)):
                assert process.poll() is None, f"{command[0]} ended at once"
                assert time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def _answers(url):
    try:
        requests.get(url, timeout=30)
    except requests.ConnectionError:
        return False
    return True


def _field(number, content):
    """A protobuf field that holds bytes. Jaeger publishes no Python classes for its queries."""
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]


class Jaeger:
    def __init__(self, binary, max_traces=200_000):
        self._binary = binary
        self._settings = {f"JAEGER_{name}": f"127.0.0.1:{free_port()}" for name in PORTS}
        self._settings["JAEGER_MAX_TRACES"] = str(max_traces)
        self.grpc, self.http, self.query, self._query_grpc = (
            f"http://{self._settings[f'JAEGER_{n}']}" for n in PORTS
        )

    def __enter__(self):
        command = [self._binary, "--config", ROOT / "deploy" / "jaeger.yaml"]
        environment = self._settings | {"OTEL_TRACES_SAMPLER": "always_off"}
        urls = [f"{self.query}/api/v3/services", self.http]
        self._stack = ExitStack()
        self.process = self._stack.enter_context(running(command, environment, urls))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def trace(self, trace_id):
        """OTLP/JSON, from API v3."""
        response = requests.get(f"{self.query}/api/v3/traces/{trace_id}", timeout=30)
        return response.json()["result"] if response.ok else {"resourceSpans": []}

    def search(self, service, **tags):
        """The ids of the traces with these tags. API v3 takes tags only over gRPC."""
        pairs = (_field(1, key.encode()) + _field(2, value.encode()) for key, value in tags.items())
        query = [
            _field(1, service.encode()),
            *(_field(3, pair) for pair in pairs),
            _field(4, Timestamp(seconds=1).SerializeToString()),
            _field(5, Timestamp(seconds=4 * 10**9).SerializeToString()),
            b"\x40\x90\x4e",  # search_depth = 10,000
        ]
        with grpc.insecure_channel(self._query_grpc.removeprefix("http://")) as channel:
            find = channel.unary_stream("/jaeger.api_v3.QueryService/FindTraces")
            return {
                span.trace_id.hex()
                for answer in find(_field(1, b"".join(query)), timeout=120)
                for group in TracesData.FromString(answer).resource_spans
                for scope in group.scope_spans
                for span in scope.spans
            }

    def everything(self):
        window = {
            "query.start_time_min": "2001-01-01T00:00:00Z",
            "query.start_time_max": "2100-01-01T00:00:00Z",
        }
        groups = []
        for service in requests.get(f"{self.query}/api/v3/services", timeout=30).json()["services"]:
            query = window | {"query.service_name": service, "query.num_traces": 100_000}
            response = requests.get(f"{self.query}/api/v3/traces", query, timeout=120)
            groups += response.json()["result"]["resourceSpans"]
        return {"resourceSpans": groups}
