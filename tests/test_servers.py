"""Which logs are one server, and what each server is called."""

from itertools import permutations

import pytest
from support.control_plane import event, traces_of, written
from support.logs import get, line
from test_boot import POD


def servers(paths):
    traces = traces_of(paths, "trace", "api_request")
    return [(trace.server, trace.resource.get("service.instance.id")) for trace in traces]


def test_plain_logs_are_named_by_the_shortest_tail_that_tells_them_apart(tmp_path):
    names = ["x/one/api.log", "x/two/api.log", "x/api-10.0.0.1", "x/api-10.0.0.2"]
    paths = written(
        tmp_path, {name: get(n, n * 1000, n * 1000 + 600) for n, name in enumerate(names)}
    )
    expected = [
        (name, None) for name in ("one/api.log", "two/api.log", "api-10.0.0.1", "api-10.0.0.2")
    ]
    assert all(servers(order) == expected for order in permutations(paths))


@pytest.mark.parametrize(("address", "name"), [("192.0.2.5", "192.0.2.5"), ("127.0.0.1", None)])
def test_an_advertised_address_names_a_server(tmp_path, address, name):
    log = line(0, f"external host was not specified, using {address}") + get(1, 10, 900)
    assert servers(written(tmp_path, {"api.log": log})) == [(name or "api.log", name)]


def test_a_pod_is_one_server_over_its_restarts_and_its_audit_log(tmp_path):
    files = {
        POD.format("kube-apiserver", 0): get(1, 0, 900),
        POD.format("kube-apiserver", 1): get(2, 9000, 9900),
        "audit/cp-1-audit.log": event("a", 20_000, 20_900),
        "audit/cp-11-audit.log": event("b", 30_000, 30_900),
    }
    pod = ("kube-apiserver-cp-1",) * 2
    assert servers(written(tmp_path, files)) == [pod, pod, pod, ("cp-11-audit.log", None)]


def test_a_shared_request_shows_whose_audit_log_it_is(tmp_path):
    files = {
        "a": get(1, 0, 900, more="audit-id:x,"),
        "b": get(2, 1000, 1900),
        "c": event("x", 0, 900) + event("y", 2000, 2900),
    }
    assert [name for name, _ in servers(written(tmp_path, files))] == ["a", "b", "a"]


def test_a_lone_audit_log_is_named_after_the_lone_server_but_its_spans_claim_nothing(tmp_path):
    files = {POD.format("kube-apiserver", 0): get(1, 0, 900), "audit.log": event("a", 2000, 2900)}
    assert servers(written(tmp_path, files))[1] == ("kube-apiserver-cp-1", None)
