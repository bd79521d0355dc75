"""The lines that differ between releases. Each form follows that release's source."""

import pytest
from support.control_plane import etcd_line
from support.logs import MS, at, block, line, ns, of_kind, read, step


def process_of(log):
    (trace,) = of_kind(log, "boot", only="all", year=2024)
    (process,) = [span for span in trace.spans if span.attributes["klog.kind"] == "process"]
    start, end = ((time - ns(0)) // MS for time in (process.start_ns, process.end_ns))
    return trace.resource_of(process)["service.name"], start, end, process.error


def old_etcd(ms, message, level="I"):
    return f"{at(ms):%Y-%m-%d %H:%M:%S.%f} {level} | {message}\n"


def console_etcd(ms, message, caller, fields="{}"):
    fields = "" if fields == "{}" else f"\t{fields}"
    return f"{at(ms).isoformat(timespec='milliseconds')}Z\tinfo\t{caller}\t{message}{fields}\n"


def json_etcd(version, *preamble):
    began = {"etcd-version": version, "name": "cp-1"}
    return (
        "".join(etcd_line(0, *first) for first in preamble)
        + etcd_line(5, "configuring peer listeners", "embed/etcd.go:124")
        + etcd_line(9, "starting an etcd server", "embed/etcd.go:306", **began)
        + etcd_line(40, "starting etcd server", "etcdserver/server.go:854")
        + etcd_line(600, "published local member to cluster through raft")
        + etcd_line(610, "ready to serve client requests", "embed/serve.go:100")
    )


ENVIRONMENT = "recognized and used environment variable"
ETCD = {
    "3.3": old_etcd(0, f"pkg/flags: {ENVIRONMENT} ETCD_NAME=cp-1")
    + old_etcd(9, "etcdmain: etcd Version: 3.3.15")
    + old_etcd(40, "etcdserver: starting server... [version: 3.3.15, cluster version: 3.3]")
    + old_etcd(600, "raft: raft.node: 8e9e05c5 elected leader 8e9e05c5 at term 2")
    + old_etcd(610, "embed: ready to serve client requests"),
    "3.4": "[WARNING] Deprecated '--logger=capnslog' flag is set; use '--logger=zap' flag instead\n"
    + old_etcd(0, "etcdmain: etcd Version: 3.4.13")
    + "raft2024/03/05 12:00:10 INFO: raft.node: 8e9e05c5 elected leader 8e9e05c5 at term 2\n"
    + old_etcd(610, "embed: ready to serve client requests"),
    "3.4, zap": json_etcd(
        "3.4.13", ("server has been already initialized", "etcdmain/etcd.go:110")
    ),
    "3.5": json_etcd(
        "3.5.9", (ENVIRONMENT, "flags/flag.go:113"), ("Running: ", "etcdmain/etcd.go:73")
    ),
    "3.5, console": console_etcd(0, "Running: ", "etcdmain/etcd.go:73", '{"args": ["etcd"]}')
    + console_etcd(9, "starting an etcd server", "embed/etcd.go:306", '{"etcd-version": "3.5.9"}')
    + console_etcd(610, "ready to serve client requests", "embed/serve.go:100"),
    "3.6": json_etcd(
        "3.6.4", ("Running http and grpc server on single port.", "embed/config.go:1")
    ),
}


@pytest.mark.parametrize("release", ETCD)
def test_etcd_starts_at_its_first_line_and_is_ready_when_it_serves(release):
    assert process_of(ETCD[release]) == ("etcd", 0, 610, None)


@pytest.mark.parametrize(
    ("release", "stop"),
    [
        ("3.3", old_etcd(300, "pkg/osutil: received terminated signal, shutting down...", "N")),
        ("3.5", etcd_line(300, "received signal; shutting down", "osutil/interrupt_unix.go:64")),
    ],
)
def test_etcd_that_is_told_to_stop_on_its_way_up(release, stop):
    *_, end, error = process_of("".join(ETCD[release].splitlines(True)[:-2]) + stop)
    assert end == 300 and "stopped" in error


def election(component, form):
    lock = f"kube-system/{component}"
    forms = {
        "1.18": (
            f"attempting to acquire leader lease  {lock}...",
            f"successfully acquired lease {lock}",
        ),
        "1.24": (
            f"attempting to acquire leader lease {lock}...",
            f"successfully acquired lease {lock}",
        ),
        "1.35": (
            f'"Attempting to acquire leader lease..." lock="{lock}"',
            f'"Successfully acquired lease" lock="{lock}"',
        ),
    }
    candidate, leader = forms[form]
    serving = line(400, "Serving securely on 127.0.0.1:10257")
    return serving + line(500, candidate) + line(3000, leader)


CERTIFICATE = line(0, "Generated self-signed cert in-memory", caller="serving.go:348")
MANAGER, SCHEDULER = "kube-controller-manager", "kube-scheduler"


@pytest.mark.parametrize(
    ("component", "form", "first_lines"),
    [
        (MANAGER, "1.18", line(300, "Version: v1.18.20", caller="controllermanager.go:161")),
        (
            MANAGER,
            "1.24",
            line(300, '"Starting" version="v1.27.3"', caller="controllermanager.go:187"),
        ),
        (
            MANAGER,
            "1.35",
            line(300, '"Starting" version="v1.35.0"', caller="controllermanager.go:189"),
        ),
        (SCHEDULER, "1.18", line(300, "Authorization is disabled", "W", "authorization.go:47")),
        (SCHEDULER, "1.24", line(300, '"Starting Kubernetes Scheduler" version="v1.24.9"')),
        (SCHEDULER, "1.35", line(300, '"Starting Kubernetes Scheduler" version="v1.35.0"')),
    ],
)
def test_an_elected_component_is_up_when_it_leads(component, form, first_lines):
    log = CERTIFICATE + first_lines + election(component, form)
    if "Authorization" in first_lines:  # this scheduler never names itself, so its pod must
        log = "".join(f"[pod/a-1/{component}] {text}" for text in log.splitlines(True))
    assert process_of(log) == (component, 0, 3000, None)


@pytest.mark.parametrize(
    ("wait", "done"),
    [
        ("Waiting for caches to sync for autoregister", "Caches are synced for autoregister"),
        ('"Waiting for caches to sync" controller="a"', '"Caches are synced" controller="a"'),
        ('"Waiting for caches to sync"', '"Caches are synced"'),
        ('"Waiting" for="cache sync"', '"Done waiting" for="cache sync" instance="*v1.Node"'),
    ],
)
def test_a_long_cache_wait_in_each_form(wait, done):
    log = line(0, "external host was not specified") + line(900, "Serving securely on [::]:6443")
    log += line(1000, wait) + line(21_000, done)
    log += line(21_500, 'Resetting endpoints for master service "kubernetes" to [10.0.0.1]')
    assert of_kind(log, "startup")[0].root.attributes["klog.startup.caches_ms"] >= 20_000


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("Get call succeeded", "storage"),
        ("Get call failed", "storage"),
        ("Decode succeeded", "serialization"),
        ("Decode failed", "serialization"),
    ],
)
def test_the_steps_of_a_gets_read_from_etcd(name, part):
    items = ['["Get etcd3" key:/pods/a/b 2000ms (12:00:10.000)', f" {step(name, 0, 2000)}]"]
    (trace,) = of_kind(block(1, 0, 2000, "Get", "url:/api/v1/pods/b,verb:GET", items))
    assert trace.root.attributes[f"klog.time.{part}_ms"] == 2000


KEYS = 'duration=2.4s name=GetSQL started="2024-03-05T12:00:10Z"'
STATEMENT = "SELECT id FROM kine WHERE name = ? AND id > ?"


@pytest.mark.parametrize(
    ("message", "keys"),
    [
        (
            f"Slow SQL (started: 2024-03-05 12:00:10 +0000 UTC m=+7.2) (total time: 2.4s): {STATEMENT} : [[/registry/secrets/a 7]]",
            "",
        ),
        (
            f"Slow SQL (started: 2024-03-05 12:00:10 +0000 UTC m=+7.2) (total time: 2.4s): {STATEMENT}",
            "",
        ),
        (f"Slow SQL (total time: 2.4s): {STATEMENT}", ""),
        (f"Slow SQL: {STATEMENT}", KEYS),
        ("Slow SQL: SELECT id FROM kine WHERE name = '/registry/secrets/a' AND id > 7", KEYS),
    ],
)
def test_kines_slow_statement_in_each_form(message, keys):
    log = f'time="2024-03-05T12:00:12.4Z" level=info msg="{message}" {keys}\n'
    (trace,), _ = read(log, only="etcd")
    assert (trace.root.start_ns, trace.root.duration_ns) == (ns(0), 2400 * MS)
    assert STATEMENT in trace.root.attributes.values() and "secrets" not in repr(trace.spans)
