"""Logs of every kind with a name wherever one can stand. `§` marks each such place."""

import json
import random
import re
import string

from klog2otel.readers.facts import FACT_RULES
from support.logs import at, block, line, step

# What errors say. Each is planted in a block, an audit event, a warning and a fatal line.
ERRORS = [
    'Post "https://§:443/api/§/§/§?§=§&timeout=5s": context deadline exceeded',
    'Get "https://§:§@§/apis/§/§/§/§/§/§": EOF',
    'Get "https://§/apis/§/v1/namespaces/§/§/§/§/§?labelSelector=§%3D§": EOF',
    'image "§/registry/§/§:§" is not allowed, nor is §/api/§/§@§',
    "dial tcp [§]:2379 from client:§ to addr:§: no route",
    'pods "§" is forbidden: User "system:serviceaccount:§:§" cannot get §/§ in §',
    "denied,count:§,len:3 §,§:§,verb:§,error.type:§,klog.kind:§,audit-id:§,type:*§.§,resource:§",
    "open /var/lib/§/§.crt: unknown flag: --§=§ in §.go:12 auditID=§ size=\"§\" '§'",
    'key:"/registry/§/§/§" range_end:"/registry/pods/§/§" at /pods/§/§ and /§/§',
]
_FIELDS = "accept api-group api-version audit-id client count encoder limit mediaType method name"
_MORE_FIELDS = "namespace operation protocol resource resourceVersion scope subresource type verb §"
_PATHS = [
    "/api/v1/namespaces/§/pods/§/proxy/§?§=§&limit=§",
    "/apis/§/v1/namespaces/§/§/§/§",
    "/apis/§/§/§",
    "/api/v1/watch/namespaces/§/pods/§",
    "/apis/coordination.k8s.io/v1/namespaces/§/leases/§",
    "/§/§",
]
_NAMES_IN_SAMPLES = r"192\.0\.2\.\d|(?:a\.)?example\.com|shop|node-a|metrics(?=\.k8s)|(?<=shop/)\w+"


class Planter:
    """Each name holds a mark that nothing else does, so a part of a name is found too."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.marks = []

    def planted(self, template):
        return re.sub("§", lambda _: self.name(), template)

    def word(self):
        self.marks.append("zq" + "".join(self._random.choices(string.ascii_lowercase, k=6)))
        return self.marks[-1]

    def name(self):
        choose, word = self._random, self.word()
        address = ".".join(str(choose.randrange(100, 250)) for _ in range(3))
        groups = f"{choose.randrange(1000, 9999)}:{choose.randrange(1000, 9999)}"
        name, mark = choose.choice(
            [
                *[(word, word)] * 6,
                (f"api-{word}-0", word),
                (f"{word}.k8s.io", word),
                (f"{word.title()}_Server", word[1:]),
                (f"{word}é", word),
                (f"{address}.7", address),
                (f"2001:{groups}::7", groups),
                (f"fd00:{groups[:4]}::{groups[5:]}", groups[:4] + "::"),
                (f"FD00:{groups}:0:0:0:0:A", groups),
            ]
        )
        self.marks[-1] = mark
        return name

    def found_in(self, output):
        """Each name that it holds, with the text around it."""
        output = re.sub(r"x-[0-9a-f]{10}", "x-?", output)  # its random digits may spell a mark
        places = (output.find(mark) for mark in self.marks)
        return [output[max(place - 60, 0) : place + 30] for place in places if place >= 0]


def write_logs(folder, planter):
    """A control plane's files, in folders and envelopes that hold names too."""
    host, unit = planter.word(), planter.word()
    journal = "".join(
        f"Mar  5 12:00:10 {host} {unit}[1]: {text}\n" for text in _blocks().split("\n")
    )
    labels = {
        key: planter.word() for key in ("host", "namespace_name", "pod_name", "container_name")
    }
    exported = ({"log": text, "kubernetes": labels} for text in _blocks().splitlines())
    pod = f"pods/{planter.word()}_{planter.word()}_0a1b2c3d4e5f60718293a4b5c6d7e8f9"
    files = {
        "§/§.log": _start() + _blocks() + _http_lines() + _failures(),
        "§/§.txt": journal,
        f"{pod}/{planter.word()}/0.log": _start() + _blocks(),
        f"{pod}/etcd/0.log": _etcd(),
        "§/§-audit.log": _audit_events(),
        "§/kine-§.log": _kine(),
        "§/§.jsonl": _json_lines(exported),
        **{
            f"§/{n}.log": re.sub(_NAMES_IN_SAMPLES, "§", r.sample) for n, r in enumerate(FACT_RULES)
        },
    }
    for name, content in files.items():
        path = folder / planter.planted(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(planter.planted(content) + "\n", encoding="utf-8")


def _start():
    return (
        line(-9000, "external host was not specified, using §")
        + line(-8999, "Version: v1.29.4-§+§")
        + line(-8000, "Serving securely on [§]:6443")
        + line(-7000, "Waiting for caches to sync for §")
        + line(-7000, "Waiting for caches to sync for *§.§[*§/§.§]")
        + line(-6000, "§ is §", "W", caller="§.go:1")
    )


def _blocks():
    every_field = ",".join(f"{key}:§" for key in f"{_FIELDS} {_MORE_FIELDS}".split())
    requests = [
        block(n, n, 3000, "Update", f"url:{path},client:§,user-agent:§/§ (§),verb:PUT",
              [step("Txn call failed", n, 3000, f"key:/§/§/§,err:{ERRORS[n]}")])
        for n, path in enumerate((_PATHS * 2)[: len(ERRORS)])
    ]  # fmt: skip
    return "".join(requests) + (
        block(20, 20, 3000, "Get", every_field, [step("Syncing § §", 20, 3000, "§")])
        + block(21, 21, 3000, "Get /api/v1/namespaces/§/pods/§")
        + block(22, 22, 3000, "Scheduling §/§")
        + block(23, 23, 3000, "Reconcile § for §")
        + block(24, 24, 3000, "GuaranteedUpdate etcd3: *§.§")
        + block(25, 25, 3000, "Call mutating webhook", "configuration:§,webhook:§,UID:§")
        + 'Trace[26]: "List etcd3: key=/pods/§" (started: 2024-03-05 12:00:10 +0000 UTC m=+1.5)'
        " (total time: 1s): §\n"
        + 'Trace[26]: [1s] [1s] Listed § key:/pods/§\nTrace[26]: "§" [1s] [0s] END §\n'
        + block(28, 28, 3000).replace("trace.go", "§/§.go")
        + line(3001, 'Trace[27]: "Update" url:/api/v1/namespaces/§/pods/§,client:§')
    )


def _http_lines():
    return "".join(
        line(4000 + n, f'"HTTP" verb="{verb}" URI="{path}" latency="2.5s" userAgent="§/v1.2.3"'
             ' audit-ID="§" srcIP="[§]:5123" apf_pl="§" apf_fs="§" resp=429')
        for n, path in enumerate(_PATHS)
        for verb in ("PUT", "§")
    )  # fmt: skip


def _failures():
    return (
        "".join(line(5000 + n, error, "E") for n, error in enumerate(ERRORS))
        + "".join(line(5100 + n, 'unheard of: "§" at §', "E") for n in range(40))
        + line(6000, "Failed calling webhook, failing open §: " + ERRORS[0], "W")
        + line(7000, " ".join(ERRORS[3:6]), "F")
        + "panic: § in §\n\ngoroutine 1 [running]:\n§/§.§()\n"
    )


def _stamp(ms):
    return f"{at(ms):%Y-%m-%dT%H:%M:%S.%f}Z"


def _json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _audit_events():
    return _json_lines(
        {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "auditID": "§",
            "stage": "ResponseComplete",
            "requestURI": _PATHS[n % len(_PATHS)],
            "verb": "update",
            "user": {"username": ("§", "system:node:§", "system:§:§")[n % 3], "groups": ["§"]},
            "sourceIPs": ["§"],
            "userAgent": "§/§",
            "objectRef": {"resource": "§", "namespace": "§", "name": "§"},
            "responseStatus": {"code": (500, 429)[n % 2], "message": error},
            "requestObject": {"data": "§"},
            "requestReceivedTimestamp": _stamp(n),
            "stageTimestamp": _stamp(3000),
            "annotations": {
                "apiserver.latency.k8s.io/mutating-webhook": "2s",
                "mutation.webhook.admission.k8s.io/round_0_index_0": '{"webhook":"§"}',
            },
        }
        for n, error in enumerate([*ERRORS, 'failed calling webhook "§": ' + ERRORS[0]])
    )


def _etcd():
    trace = {
        "detail": "{range_begin:/registry/§/§/§; range_end:/registry/pods/§0; §:§; limit:§; }",
        "duration": "2s",
        "start": _stamp(500),
        "steps": ["trace[1] 'range § from §'  (duration: 1.9s)"],
    }
    stats = {"start time": _stamp(100), "time spent": "1s", "remote": "§", "request size": "§"}
    entries = [
        (-9500, "starting an etcd server", {"etcd-version": "3.5.9-§", "name": "§"}),
        (1100, "request stats", stats | {"response type": "/etcdserverpb.KV/Txn",
                                         "request content": 'compare:<key:"/§/§/§" >'}),
        (2500, "trace[1] range", trace),
        (2600, "trace[2] §", trace),
        (2700, "apply request took too long",
         {"took": "1s", "request": 'key:"/registry/secrets/§/§" ', "error": "§ failed"}),
        (2900, "slow fdatasync", {"took": "2.8s", "local-member-id": "§"}),
    ]  # fmt: skip
    return _json_lines(
        {"level": "warn", "ts": _stamp(ms), "caller": "etcdserver/util.go:1", "msg": message} | keys
        for ms, message, keys in entries
    )


def _kine():
    return (
        f'time="{_stamp(3000)}" level=info msg="Slow SQL (started: 2024-03-05 12:00:10.5 +0000 UTC'
        " m=+7.2) (total time: 2.4s): SELECT § FROM §.kine WHERE name = '/registry/pods/§' OR"
        " name = '§' : [[/registry/pods/§/§ §]]\"\n"
    )
