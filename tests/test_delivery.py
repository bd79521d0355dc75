"""`send` and `import` must react to each answer of a receiver in the same way."""

import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import grpc
import pytest
import trustme
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from support.jaeger import free_port
from support.logs import archived, cli, many, read
from support.receivers import PROTOBUF, HttpReceiver, grpc_receiver, partial_success

import klog2otel
from klog2otel.delivery import retrying
from klog2otel.delivery.receiver import receiver_at


@pytest.fixture(params=["send", "import"])
def deliver(request, tmp_path):
    """Delivers ten spans; returns how many were accepted, and the error."""

    def by_send(endpoint, **connection):
        try:
            return klog2otel.send(read(many(10))[0], endpoint, **connection).spans, ""
        except klog2otel.DeliveryError as error:
            assert f"{10 - error.accepted} spans did not arrive" in str(error)
            return error.accepted, str(error)

    def by_import(endpoint, **connection):
        result = klog2otel.import_archive(
            archived(tmp_path / "a.log", many(10)), endpoint=endpoint, force=True, **connection
        )
        return result.spans, " ".join(result.errors)

    return by_send if request.param == "send" else by_import


@pytest.mark.parametrize("code", [429, 502, 503, 504])
def test_a_busy_receiver_is_tried_again(deliver, receiver, code):
    receiver.script = [(code, {}, b"")]
    assert deliver(receiver.url) == (10, "")
    assert (len(receiver.requests), len(receiver.spans)) == (2, 10)


@pytest.mark.parametrize("after", [lambda: "7", lambda: formatdate(time.time() + 8, usegmt=True)])
def test_retry_after_is_honoured(receiver, after):
    class Recording(threading.Event):
        def wait(self, timeout=None):
            waits.append(timeout)
            return False

    waits = []
    receiver.script = [(429, {"retry-after": after()}, b"")]
    assert klog2otel.send(read(many(1))[0], receiver.url, stop=Recording()).spans == 1
    assert [round(wait) in range(3, 10) for wait in waits] == [True]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, {}, b"bad token s3cr3t-value"), ["HTTP 401", "bad token ***", "--header"]),
        ((404, {}, b""), ["HTTP 404", "/v1/traces"]),
        ((400, PROTOBUF, Status(message="bad span").SerializeToString()), ["HTTP 400: bad span"]),
        ((302, {"location": "/login"}, b""), ["redirects"]),
        (
            (200, {"content-type": "text/html"}, b"<!doctype html>"),
            ["a web page", "16686 is Jaeger's UI"],
        ),
        ((200, {}, b"<html>"), ["a web page"]),
        ((200, {"content-type": "application/json"}, b"[]"), ["something else"]),
        ((200, {}, b'{"partialSuccess":{"rejectedSpans":"some"}}'), ["something else"]),
        ((503, {"retry-after": "86400"}, b""), ["HTTP 503", "retry after 86400 s"]),
    ],
)
def test_a_refusal_names_its_cause_and_fix_and_no_secret(deliver, receiver, answer, words):
    receiver.answer = lambda request: answer
    accepted, error = deliver(receiver.url, headers={"Authorization": "Bearer s3cr3t-value"})
    assert (accepted, len(receiver.requests)) == (0, 1)
    assert all(word in error for word in words) and "s3cr3t" not in error


@pytest.mark.parametrize(
    ("headers", "body", "accepted"),
    [
        (PROTOBUF, partial_success(3), 7),
        (PROTOBUF, partial_success(0, "only a warning"), 10),
        ({"content-type": "application/json"}, b'{"partialSuccess":{"rejectedSpans":"4"}}', 6),
        ({"content-type": "application/json"}, b'{"partialSuccess":{}}', 10),
        ({}, b'{"partial_success":{"rejected_spans":2,"error_message":null},"id":1}', 8),
    ],
)
def test_a_partial_success_is_counted_exactly_and_never_retried(
    deliver, receiver, headers, body, accepted
):
    receiver.answer = lambda request: (200, headers, body)
    counted, error = deliver(receiver.url)
    assert (counted, bool(error), len(receiver.requests)) == (accepted, accepted < 10, 1)


def test_a_batch_that_is_too_large_is_split(deliver, receiver):
    receiver.answer = lambda request: (413 if len(request.body) > 900 else 200, {}, b"")
    assert deliver(receiver.url) == (10, "") and len(receiver.spans) == 10


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_refused_connection(deliver, protocol):
    accepted, error = deliver(
        f"http://127.0.0.1:{free_port()}", protocol=protocol, retry_for="0", timeout="500ms"
    )
    assert accepted == 0 and "onnection refused" in error and "start the receiver" in error


def test_a_receiver_that_does_not_answer(deliver, receiver):
    released = threading.Event()
    receiver.answer = lambda request: (released.wait(), (503, {}, b""))[1]
    accepted, error = deliver(receiver.url, timeout="200ms", retry_for="0")
    released.set()
    assert accepted == 0 and "no answer in 0.2 s" in error


def test_headers_and_compression(deliver, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-a=from%20variable,x-b=variable")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP")
    assert deliver(receiver.url, headers={"X-B": "flag"}) == (10, "")
    (request,) = receiver.requests
    assert [request.headers[name] for name in ("x-a", "x-b", "content-encoding")] == [
        "from variable",
        "flag",
        "gzip",
    ]
    assert request.path == "/v1/traces" and request.headers["user-agent"].startswith("klog2otel/")


@pytest.mark.parametrize(
    ("credentials", "headers", "sent"),
    [
        ("", {"Authorization": "Bearer mine"}, "Bearer mine"),
        ("me:p%2Fw@", {"Authorization": "Bearer mine"}, "Bearer mine"),
        ("me:p%2Fw@", {}, "Basic bWU6cC93"),
        ("", {}, "Basic bmV0OnJj"),
    ],
)
def test_netrc_is_used_only_when_no_credentials_are_given(
    deliver, receiver, tmp_path, monkeypatch, credentials, headers, sent
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login net password rc")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert deliver(receiver.url.replace("//", f"//{credentials}"), headers=headers) == (10, "")
    assert receiver.requests[0].headers["authorization"] == sent


def test_a_receiver_that_repeats_the_request_gives_no_secret_away(deliver, receiver):
    def repeating(request):
        key = request.path.partition("=")[2]
        return 400, {}, f"{request.headers['authorization']} is not for key {key}".encode()

    receiver.answer = repeating
    error = deliver(receiver.url.replace("//", "//me:hunter2@") + "/in?key=s3cr3t")[1]
    assert error.startswith(f"{receiver.url}/in: HTTP 400: Basic *** is not for key ***;")


def test_a_password_with_a_slash_is_explained_and_not_shown():
    with pytest.raises(klog2otel.OptionError, match="%2F") as caught:
        receiver_at("http://me:hun/ter2@127.0.0.1:4318", {})
    assert str(caught.value).startswith("--endpoint http://127.0.0.1:4318: ")


def test_the_exporter_does_not_log_a_header_that_it_dislikes(receiver, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", 'cookie=a="s3cr3t"; b=2')
    klog2otel.send(read(many(1))[0], receiver.url)
    assert (receiver.requests[0].headers["cookie"], caplog.text) == ('a="s3cr3t"; b=2', "")


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return made


def test_tls_over_http_with_a_client_certificate(deliver, authority, tmp_path, monkeypatch):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("client.example")
    for name, pem in (("CERTIFICATE", client.cert_chain_pems[0]), ("KEY", client.private_key_pem)):
        pem.write_to_path(tmp_path / name)
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_CLIENT_{name}", str(tmp_path / name))
    with HttpReceiver(tls=context) as receiver:
        assert "--certificate" in deliver(receiver.url)[1]
        assert deliver(receiver.url, certificate=tmp_path / "ca.pem") == (10, "")


def test_tls_and_headers_over_grpc(deliver, authority, tmp_path):
    issued = authority.issue_cert("127.0.0.1")
    credentials = grpc.ssl_server_credentials(
        [(issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())]
    )
    with grpc_receiver(credentials=credentials) as receiver:
        assert (
            "--certificate"
            in deliver(receiver.url, protocol="grpc", timeout="1s", retry_for="0")[1]
        )
        given = {"certificate": tmp_path / "ca.pem", "compression": "gzip"}
        given["headers"] = {"X-A": "b", "x-bin": "c"}
        assert deliver(receiver.url, protocol="grpc", **given) == (10, "")
    assert (len(receiver.spans), receiver.metadata["x-a"], receiver.metadata["x-bin"]) == (
        10,
        "b",
        b"c",
    )


def test_grpc_refuses_credentials(deliver):
    with grpc_receiver(
        lambda context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "not s3cr3t")
    ) as receiver:
        accepted, error = deliver(receiver.url, protocol="grpc", headers={"token": "s3cr3t"})
    assert (
        accepted == 0
        and "UNAUTHENTICATED" in error
        and "--header" in error
        and "s3cr3t" not in error
    )


def test_grpc_batches_are_split_to_the_receivers_limit(deliver):
    with grpc_receiver(options=[("grpc.max_receive_message_length", 900)]) as receiver:
        assert deliver(receiver.url, protocol="grpc", timeout="700ms") == (10, "")
    assert len(receiver.spans) == 10


def test_retry_info_and_partial_success_over_grpc(deliver):
    calls = []

    def answer(context):
        calls.append(1)
        if len(calls) == 1:
            status = Status(code=8)
            status.details.add().Pack(RetryInfo(retry_delay={"nanos": 10_000_000}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "slow down")
        return partial_success(2)

    with grpc_receiver(answer) as receiver:
        accepted, error = deliver(receiver.url, protocol="grpc")
    assert (len(calls), accepted) == (2, 8) and "rejected some spans (too old)" in error


def test_grpc_exhaustion_without_retry_info_is_final(deliver):
    calls = []

    def answer(context):
        calls.append(1)
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "over quota")

    with grpc_receiver(answer) as receiver:
        accepted, error = deliver(receiver.url, protocol="grpc")
    assert (len(calls), accepted) == (1, 0) and "RESOURCE_EXHAUSTED: over quota" in error


def test_two_grpc_sends_at_once_each_get_their_own_error():
    both_arrived = threading.Barrier(2)

    def error_from(code):
        def answer(context):
            both_arrived.wait(20)
            context.abort(grpc.StatusCode[code], "no")

        with grpc_receiver(answer) as receiver, pytest.raises(klog2otel.DeliveryError) as caught:
            klog2otel.send(traces, receiver.url, protocol="grpc")
        return str(caught.value)

    traces, codes = read(many(1))[0], ["UNAUTHENTICATED", "INVALID_ARGUMENT"]
    with ThreadPoolExecutor(2) as pool:
        errors = list(pool.map(error_from, codes))
    assert [code in error for code, error in zip(codes, errors, strict=True)] == [True, True]


def test_an_endpoint_that_never_answered_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_CONTACT_SECONDS", 0)
    with pytest.raises(klog2otel.DeliveryError, match="refused"):
        klog2otel.send(read(many(1))[0], f"127.0.0.1:{free_port()}", stop=threading.Event())


@pytest.mark.parametrize(
    ("flag", "variables", "url"),
    [
        (None, {}, "http://localhost:4318/v1/traces"),
        (None, {"PROTOCOL": "grpc", "ENDPOINT": ""}, "http://localhost:4317"),
        (None, {"ENDPOINT": "https://a.test/otlp/"}, "https://a.test/otlp/v1/traces"),
        (
            None,
            {"ENDPOINT": "https://a.test", "TRACES_ENDPOINT": "https://b.test"},
            "https://b.test",
        ),
        ("https://c.test/in", {"TRACES_ENDPOINT": "https://b.test"}, "https://c.test/in"),
        ("c.test:4317", {"PROTOCOL": "grpc"}, "https://c.test:4317"),
    ],
)
def test_which_endpoint_counts(monkeypatch, flag, variables, url):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    assert receiver_at(flag, {}).url == url


def test_the_timeout_variable_is_in_milliseconds(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "2500")
    assert receiver_at(None, {}).timeout == 2.5


def test_send_exits_1_with_its_accounts(tmp_path, receiver):
    receiver.answer = lambda request: (401, {}, b"")
    done = cli(
        "send",
        archived(tmp_path / "a.log", many(3)),
        "--endpoint",
        receiver.url.replace("//", "//me:hunter2@"),
    )
    assert (done.returncode, done.out) == (1, "") and "hunter2" not in done.err
    assert done.err.endswith("0 spans accepted, 3 not delivered\n")
