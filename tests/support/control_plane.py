"""Lines of an audit log, of etcd and of kine, at milliseconds after NOON."""

import json

import klog2otel
from support.logs import NOON, at

CART = "/api/v1/namespaces/shop/pods/cart"
CART_KEY = "/registry/pods/shop/cart"


def stamp(ms, base=NOON):
    return at(ms, base).isoformat(timespec="microseconds") + "Z"


def compact(value):
    return json.dumps(value, separators=(",", ":")) + "\n"


def event(audit_id, start, end, uri=CART, verb="get", code=200, latencies=None, **more):
    told = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": audit_id,
        "stage": "ResponseComplete",
        "requestURI": uri,
        "verb": verb,
        "user": {"username": "ann"},
        "sourceIPs": ["192.0.2.7"],
        "userAgent": "kubelet/v1.34.3",
        "responseStatus": {"code": code},
        "requestReceivedTimestamp": stamp(start),
        "stageTimestamp": stamp(end),
        "annotations": {f"apiserver.latency.k8s.io/{k}": v for k, v in (latencies or {}).items()},
    }
    return compact(told | more)


def arrival(audit_id, start, **more):
    return event(audit_id, start, start, stage="RequestReceived", responseStatus=None, **more)


def etcd_line(ms, message, caller="etcdserver/server.go:1", level="info", **fields):
    return compact({"level": level, "ts": stamp(ms), "caller": caller, "msg": message, **fields})


def etcd_trace(number, start, end, name="range", key=CART_KEY, steps=()):
    detail = f"{{range_begin:{key}; range_end:; }}" if name == "range" else "{read_only:false; }"
    return etcd_line(
        end,
        f"trace[{number}] {name}",
        "traceutil/trace.go:172",
        detail=detail,
        duration=f"{end - start}ms",
        start=stamp(start),
        end=stamp(end),
        steps=[f"trace[{number}] '{text}'  (duration: {ms}ms)" for text, ms in steps],
    )


def request_stats(start, end, method="Txn", key=CART_KEY):
    fields = {
        "start time": stamp(start),
        "time spent": f"{end - start}ms",
        "response type": f"/etcdserverpb.KV/{method}",
        "request content": f'compare:<target:MOD key:"{key}" mod_revision:4 >',
    }
    return etcd_line(end, "request stats", "v3rpc/interceptor.go:202", "warn", **fields)


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return [folder / name for name in files]


def traces_of(paths, *kinds, **options):
    traces = klog2otel.read(paths, only="all", report=klog2otel.Report(), year=2024, **options)
    return sorted((t for t in traces if t.kind in kinds), key=lambda trace: trace.root.start_ns)
