"""Invented logs of a control plane in trouble. Times are seconds after `NOON`."""

import json

from support.logs import at, line

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
PODS = "/api/v1/namespaces/shop/pods"
MEMBERS = {"a": "8e9e05c52164694d", "b": "91bc3c398fb3c146", "c": "fd422379fda50e48"}


def stamp(second):
    return at(second * 1000).isoformat(timespec="microseconds") + "Z"


def klog(second, message, level="E", caller="server.go:1"):
    return line(second * 1000, message, level, caller)


def etcd(second, message, level="warn", **keys):
    entry = {"level": level, "ts": stamp(second), "caller": "etcdserver/server.go:1"}
    return json.dumps(entry | {"msg": message} | keys) + "\n"


def quiet(first=-600, last=-100):
    """Enough ordinary lines that a log is no short paste."""
    return "".join(klog(first + (last - first) * n / 60, "All is well", "I") for n in range(60))


def audit(start, end, client="app", verb="get", path=PODS + "/cart", code=200, error="", **times):
    """`times` are the latency annotations, in seconds."""
    notes = {f"apiserver.latency.k8s.io/{key.replace('_', '-')}": f"{times[key]}s" for key in times}
    total = {"apiserver.latency.k8s.io/total": f"{end - start:.3f}s"} if times else {}
    event = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": f"{client}-{verb}-{start}-{end}",
        "stage": "ResponseComplete",
        "requestURI": path,
        "verb": verb,
        "user": {"username": client},
        "userAgent": f"{client}/v1",
        "responseStatus": {"code": code} | ({"message": error} if error else {}),
        "requestReceivedTimestamp": stamp(start),
        "stageTimestamp": stamp(end),
        "annotations": notes | total,
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


def in_order(*events):
    """Audit events, each when its request ended."""
    lines = "".join(events).splitlines(keepends=True)
    return "".join(sorted(lines, key=lambda text: json.loads(text)["stageTimestamp"]))


def traffic(first, last):
    """Five quick requests a second."""
    return "".join(audit(n / 5, n / 5 + 0.004, "poller") for n in range(first * 5, last * 5))


def held_up(start, end, clients=("app", "operator", "kubectl", "agent")):
    """Reads that arrive one by one, and wait for etcd until `end`."""
    arrivals = [(start + n * 0.2, client) for n, client in enumerate(clients)]
    return "".join(audit(t, end, client, etcd=round(end - t, 3)) for t, client in arrivals)


def slow_syncs(start, count, took=1.5):
    ends = (start + took * (n + 1) for n in range(count))
    return "".join(etcd(end, "slow fdatasync", took=f"{took}s") for end in ends)


def raft(second, member, message):
    return etcd(
        second, f"raft.node: {MEMBERS[member]} {message.format(**MEMBERS)} at term 3", "info"
    )


def refused(second, address="192.0.2.4:2379", error="connect: connection refused"):
    message = (
        f'[core] grpc: addrConn.createTransport failed to connect to {{Addr: "{address}", }}. Err:'
        f' connection error: desc = "transport: Error while dialing: dial tcp {address}: {error}"'
    )
    return klog(second, message, "W", "logging.go:55")


def failed_webhook(second, name="check.example.com", mode="closed"):
    message = (
        f'Failed calling webhook, failing {mode} {name}: failed calling webhook "{name}": failed to'
        ' call webhook: Post "https://check.shop.svc:443/?timeout=5s": context deadline exceeded'
    )
    return klog(second, message, "W", "dispatcher.go:217")


def lost_lease(second, name="kube-system/kube-scheduler", error="context deadline exceeded"):
    return klog(second, f"failed to renew lease {name}: {error}", "I", "leaderelection.go:297")


def server_start(second, ready=True):
    lines = [
        ("external host was not specified, using 192.0.2.7", "options.go:222"),
        ("Version: v1.29.4", "server.go:148"),
        ("Using reconciler: lease", "instance.go:297"),
        ("Serving securely on [::]:6443", "secure_serving.go:213"),
        ('Resetting endpoints for master service "kubernetes" to [192.0.2.7]', "lease.go:265"),
    ]
    printed = enumerate(lines if ready else lines[:3])
    return "".join(klog(second + n / 2, text, "I", caller) for n, (text, caller) in printed)
