"""The starts of a control plane's components, as one trace."""

import pytest
from support.control_plane import etcd_line, traces_of, written
from support.logs import MS, line, ns
from test_startup import boot

POD = "kube-system_{0}-cp-1_0123abcd/{0}/{1}.log"


def etcd(offset=0):
    return (
        etcd_line(offset, "Running: ", "etcdmain/etcd.go:64")
        + etcd_line(
            offset + 1,
            "starting an etcd server",
            "embed/etcd.go:323",
            **{"etcd-version": "3.6.4", "name": "cp-1"},
        )
        + etcd_line(offset + 40, "starting etcd server")
        + etcd_line(offset + 600, "raft.node: 57 elected leader 57 at term 2", "raft/node.go:370")
        + etcd_line(offset + 610, "ready to serve client requests", "embed/serve.go:139")
    )


def elected(component, offset, leads_after=2000):
    first = {
        "kube-scheduler": line(offset, '"Starting Kubernetes Scheduler" version="v1.34.3"'),
        "kube-controller-manager": line(
            offset, "Version: v1.24.9", caller="controllermanager.go:180"
        ),
    }[component]
    log = (
        first
        + line(offset + 1, '"Golang settings" GOGC=""')
        + line(offset + 20, "Serving securely on 127.0.0.1:1")
    )
    log += line(offset + 30, f"attempting to acquire leader lease kube-system/{component}...")
    leads = line(
        offset + (leads_after or 0), f"successfully acquired lease kube-system/{component}"
    )
    return log + leads * bool(leads_after)


def processes(trace):
    return [
        (
            trace.resource_of(s)["service.name"],
            (s.start_ns - ns(0)) // MS,
            s.duration_ns // MS,
            s.attributes["klog.startup.outcome"],
        )
        for s in trace.spans
        if s.attributes["klog.kind"] == "process"
    ]


def test_a_control_plane_coming_up_is_one_trace(tmp_path):
    files = {
        "a": etcd(),
        "b": boot(offset=1000),
        "c": elected("kube-controller-manager", 4100),
        "d": elected("kube-scheduler", 4200) + elected("kube-scheduler", 30_000),
    }
    first, startup, restart = traces_of(written(tmp_path, files), "boot", "startup")
    assert (first.root.name, restart.root.name) == ("control plane boot", "kube-scheduler boot")
    assert processes(first) == [
        ("etcd", 0, 610, "ready"),
        ("kube-apiserver", 1000, 3000, "ready"),
        ("kube-controller-manager", 4100, 2000, "ready"),
        ("kube-scheduler", 4200, 2000, "ready"),
    ]
    assert [s.name for s in first.spans[2:5]] == [
        "open the store",
        "find a leader",
        "prepare to serve",
    ]
    assert [link.trace_id for span in first.spans for link in span.links] == [startup.trace_id]


@pytest.mark.parametrize(
    "log", [etcd(), elected("kube-controller-manager", 0), elected("kube-scheduler", 0)]
)
def test_a_component_works_from_its_own_log_and_is_no_api_server(tmp_path, log):
    (trace,) = traces_of(written(tmp_path, {"log": log}), "boot", "startup")
    assert trace.kind == "boot" and processes(trace)[0][3] == "ready"


def test_an_api_server_alone_has_its_startup_and_no_boot(tmp_path):
    assert [t.kind for t in traces_of(written(tmp_path, {"log": boot()}), "boot", "startup")] == [
        "startup"
    ]


@pytest.mark.parametrize("leads_after", [None, 86_400_000])
def test_a_standby_is_no_failure(tmp_path, leads_after):
    (trace,) = traces_of(
        written(tmp_path, {"log": elected("kube-scheduler", 0, leads_after)}), "boot"
    )
    assert processes(trace) == [("kube-scheduler", 0, 30, "standby")] and trace.root.error is None


@pytest.mark.parametrize(
    ("others_end", "expected"),
    [(9000, (8000, "unfinished")), (60_000, (30, "standby"))],
)
def test_a_process_that_cannot_read_its_lease_is_no_standby(tmp_path, others_end, expected):
    refused = "error retrieving resource lock kube-system/kube-scheduler: connection refused"
    log = elected("kube-scheduler", 0, None) + line(4000, refused, "E") + line(8000, refused, "E")
    (trace,) = traces_of(written(tmp_path, {"a": log, "b": line(others_end, "alive")}), "boot")
    assert processes(trace) == [("kube-scheduler", 0, *expected)] and trace.root.error is None


def test_a_start_that_died_has_its_reason(tmp_path):
    died = line(50, '"command failed" err="address already in use"', "E")
    files = {
        POD.format("kube-scheduler", 0): line(0, "Generated self-signed cert in-memory") + died,
        POD.format("kube-apiserver", 0): boot(300, 100),
        POD.format("kube-apiserver", 1): boot(offset=9000),
    }
    (trace,) = traces_of(written(tmp_path, files), "boot")
    assert [span.error for span in trace.spans if span.attributes["klog.kind"] == "process"] == [
        '"command failed" err="address already in use"; still waiting for: configure',
        "the process began again before it was ready; still waiting for: node_authorizer",
        None,
    ]


def test_all_components_in_one_process(tmp_path):
    log = (
        etcd()
        + boot(offset=1000)
        + elected("kube-controller-manager", 4100, 50)
        + elected("kube-scheduler", 4200)
    )
    (trace,) = traces_of(written(tmp_path, {"k3s": log}), "boot")
    assert [(name, outcome) for name, _, _, outcome in processes(trace)] == [
        (name, "ready")
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    ]


KUBELET_ERRORS = "".join(
    line(ms, "no network", "E", "cni.go:1") for ms in range(5000, 600_000, 30_000)
)


@pytest.mark.parametrize("component", ["kube-scheduler", "kube-controller-manager"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [(3, (20, "ready not logged")), (4, (30, "standby"))],
    ids=["no election", "standby"],
)
def test_the_other_errors_of_k3s_do_not_prolong_a_start(tmp_path, component, lines, expected):
    start = "".join(elected(component, 4100).splitlines(True)[:lines])
    log = boot(offset=1000) + start + KUBELET_ERRORS + line(600_000, "out of memory", "F")
    (trace,) = traces_of(written(tmp_path, {"k3s": log}), "boot")
    assert processes(trace)[1:] == [(component, 4100, *expected)]


CLOUD_MANAGER = elected("kube-controller-manager", 4110).replace("/kube-", "/cloud-")


def test_a_cloud_controller_manager_is_no_restart_of_the_one_in_its_process(tmp_path):
    managers = elected("kube-controller-manager", 4100, 50) + CLOUD_MANAGER
    log = boot(offset=1000) + "".join(sorted(managers.splitlines(True)))
    (trace,) = traces_of(written(tmp_path, {"k3s": log}), "boot")
    assert processes(trace)[1:] == [("kube-controller-manager", 4100, 50, "ready")]


def test_a_cloud_controller_manager_keeps_its_own_name(tmp_path):
    (trace,) = traces_of(written(tmp_path, {"log": CLOUD_MANAGER}), "boot")
    assert processes(trace) == [("cloud-controller-manager", 4110, 2000, "ready")]


@pytest.mark.parametrize(
    "stop",
    [
        line(5000, '"command failed" err="finished without leader elect"', "E"),
        line(5000, "finished without leader elect", "F"),
    ],
)
def test_a_standby_that_is_told_to_stop_has_not_failed(tmp_path, stop):
    log = elected("kube-scheduler", 0, None) + stop
    (trace,) = traces_of(written(tmp_path, {"log": log}), "boot")
    assert processes(trace) == [("kube-scheduler", 0, 30, "standby")]


def test_a_service_name_renames_only_the_api_server(tmp_path):
    (trace,) = traces_of(
        written(tmp_path, {"a": etcd(), "b": boot(offset=1000)}), "boot", service_name="prod"
    )
    assert [name for name, *_ in processes(trace)] == ["etcd", "prod"]
