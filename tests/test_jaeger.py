import gzip
import json
import lzma
import subprocess
from datetime import timedelta

import pytest
import requests
from support import otlp
from support.envelopes import ENVELOPES, timed_lines
from support.jaeger import Jaeger
from support.logs import (
    COMMAND,
    DEMO,
    EXAMPLE,
    EXAMPLES,
    NOON,
    archived,
    cli,
    eventually,
    many,
    printed_links,
)
from test_import import tar


def converted(*logs):
    return otlp.of_json_lines(cli("convert", *logs).stdout)


@pytest.mark.parametrize("command", ["send", "import"])
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_every_span_comes_back_as_it_was(jaeger, command, protocol):
    logs = list(EXAMPLES.glob("*.log")) if command == "send" else [EXAMPLE]
    endpoint = jaeger.grpc if protocol == "grpc" else jaeger.http
    assert cli(command, *logs, "--protocol", protocol, "--endpoint", endpoint).returncode == 0
    assert otlp.by_id(otlp.of_json(jaeger.everything())) == otlp.by_id(converted(*logs))


def test_the_collectors_json_reader_takes_the_files_of_an_import(jaeger, tmp_path):
    """Jaeger embeds the Collector, whose receivers share one reader of OTLP/JSON."""
    cli("import", EXAMPLE, "-o", tmp_path)
    for file in tmp_path.glob("*.jsonl"):
        headers = {"content-type": "application/json"}
        requests.post(
            f"{jaeger.http}/v1/traces", file.read_bytes(), headers=headers
        ).raise_for_status()
    assert otlp.by_id(otlp.of_json(jaeger.everything())) == otlp.by_id(converted(EXAMPLE))


def test_the_five_real_logs_come_back_with_their_startups(shared, jaeger):
    logs = sorted(shared.glob("logs/*.txt"))
    assert cli("send", *logs, "--endpoint", jaeger.http).returncode == 0
    expected = otlp.by_id(converted(*logs))
    stored = [
        span
        for trace_id in {key[0] for key in expected}
        for span in otlp.of_json(jaeger.trace(trace_id))
    ]
    assert otlp.by_id(stored) == expected
    kinds = [span["attributes"]["klog.kind"] for span in stored]
    assert (kinds.count("trace"), kinds.count("startup")) == (258, 5)


def test_a_request_comes_back_with_etcd_beneath_it_and_the_boot_with_four_services(shared, jaeger):
    logs = sorted((shared / "incidents" / "slow-disk-etcd3.6").glob("*/"))
    assert cli("send", *logs, "--endpoint", jaeger.http).returncode == 0
    stored = otlp.by_id(otlp.of_json(jaeger.everything()))
    assert stored == otlp.by_id(converted(*logs))

    def down_to(span):
        above = down_to(stored[span["id"][0], span["parent"]]) if span["parent"] else []
        return [*above, (span["resource"]["service.name"], span["name"])]

    assert [
        ("kube-apiserver", "Update leases"),
        ("kube-apiserver", "GuaranteedUpdate etcd3"),
        ("kube-apiserver", "Txn call completed"),
        ("etcd", "etcd transaction"),
        ("etcd", "process raft request"),
    ] in map(down_to, stored.values())
    (boot,) = jaeger.search("kube-apiserver", **{"klog.kind": "boot"})
    services = {span["resource"]["service.name"] for span in otlp.of_json(jaeger.trace(boot))}
    assert services == {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}


def test_a_tag_search_finds_a_client_a_namespace_a_server_and_failures(jaeger):
    logs = [DEMO, EXAMPLE]
    assert cli("send", *logs, "--endpoint", jaeger.http).returncode == 0
    spans = [s for s in converted(*logs) if s["resource"]["service.name"] == "kube-apiserver"]

    def text(span, key):
        return span["attributes"].get(key, "")

    searches = {
        ("klog.client", "kubelet"): lambda s: text(s, "user_agent.original").startswith("kubelet/"),
        ("klog.namespace", "kube-node-lease"): lambda s: "/kube-node-lease/" in text(s, "url.path"),
        ("service.instance.id", "kube-apiserver-cp-1"): lambda s: "k8s.pod.name" in s["resource"],
        ("klog.failed", "true"): lambda s: s["status"][0] == 2,
    }
    for (tag, value), is_wanted in searches.items():
        expected = {span["id"][0] for span in spans if is_wanted(span)}
        assert set() < expected < {span["id"][0] for span in spans}, tag
        assert jaeger.search("kube-apiserver", **{tag: value}) == expected, tag
    timed_out = {span["id"][0] for span in spans if text(span, "klog.stall.timeouts")}
    failed_stalls = jaeger.search("kube-apiserver", **{"klog.kind": "stall", "klog.failed": "true"})
    assert failed_stalls == timed_out != set()


def test_no_span_of_a_linked_trace_has_a_warning(jaeger):
    """Jaeger warns of a missing parent, a repeated id, and a child that outlasts its parent."""
    done = cli("send", DEMO, "--endpoint", jaeger.http, "--ui", jaeger.query)
    urls = [url for label, url, _ in printed_links(done) if label != "search"]
    assert len(urls) == 5
    for url in urls:
        (trace,) = requests.get(url.replace("/trace/", "/api/traces/")).json()["data"]
        assert not any(span["warnings"] for span in trace["spans"])


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_ui_port_is_no_receiver(jaeger, protocol):
    done = cli(
        "send",
        EXAMPLE,
        "--endpoint",
        jaeger.query,
        "--protocol",
        protocol,
        "--timeout",
        "1s",
        "--retry-for",
        "0",
    )
    assert done.returncode == 1 and "Jaeger's UI" in done.err and "0 spans accepted" in done.err


def test_verify_catches_a_store_that_is_too_small(jaeger_program, tmp_path):
    for n in range(4):
        archived(tmp_path / f"{n}.log", many(50, 1000 + n * 50))
    with Jaeger(jaeger_program, max_traces=100) as small:
        arguments = ["import", tmp_path, "--endpoint", small.http, "--json", "--jobs", 1]
        done = cli(*arguments, "--verify", small.query)
        assert (
            done.returncode == 1
            and "50.0%" in done.err
            and "raise max_traces of Jaeger" in done.err
        )
        assert json.loads(cli(*arguments).out)["spans"] == 100


def test_a_thousand_mixed_files_killed_three_times(jaeger, tmp_path):
    archive, envelopes = tmp_path / "archive", list(ENVELOPES.values())
    packers = [bytes, gzip.compress, lzma.compress, lambda content: tar({"in.log": content})]
    for n in range(1000):
        log = envelopes[n % len(envelopes)](timed_lines(many(5, base=NOON + timedelta(hours=n))))
        content = (
            EXAMPLE.read_bytes()
            if n % 400 == 0
            else b"\x89PNG\1\2\3"
            if n % 50 == 7
            else log.encode()
        )
        archived(archive / str(n % 30) / f"{n}.log", packers[n % 4](content))
    arguments = ["import", archive, "--endpoint", jaeger.http]

    for enough in (300, 1200, 2100):
        with subprocess.Popen(
            [*COMMAND, *arguments, "--max-rate", "800"], stderr=subprocess.DEVNULL
        ) as process:
            eventually(lambda enough=enough: len(jaeger.search("kube-apiserver")) > enough)
            process.kill()
        assert process.returncode == -9
    assert cli(*arguments, "--verify", jaeger.query).returncode == 0
    expected = set(otlp.ids(converted(archive)))
    assert set(otlp.ids(otlp.of_json(jaeger.everything()))) == expected and len(expected) > 4900
