import base64
import gzip
import re

import pytest
from support.logs import EXAMPLES, UPDATE, block, cli, get, line, of_kind, step

import klog2otel

SECRETS = ["payroll", "alice", "10.9.8.7", "fd00:9::7", "acme", "db-0", "edge-7"]
LOG = (
    line(0, "external host was not specified, using 10.9.8.7")
    + line(1, 'dial tcp [fd00:9::7]:2379: lookup etcd.acme.io, user "alice" in payroll', "W")
    + line(2, "Failed calling webhook, failing open hook.acme.io: Post https://hook.payroll.svc", "W")
    + block(
        1, 0, 900, "Update",
        "client:fd00:9::7,name:db-0,namespace:payroll,url:/api/v1/namespaces/payroll/pods/db-0,user-agent:acme-sync/v1.2 (alice),verb:PUT,mine:alice",
        [step("Txn call failed", 0, 900, 'key:/pods/payroll/db-0,err:pods "db-0" is forbidden: User alice@acme.io at 10.9.8.7')],
    )
    + block(2, 0, 901, "Get /api/v1/namespaces/payroll/pods/db-0", items=[step("About to write a response", 0, 901)])
    + block(3, 0, 902, "Scheduling payroll/db-0")
    + block(4, 0, 903, "Call mutating webhook", "configuration:acme,webhook:hook.acme.io")
    + 'Trace[5]: "List etcd3: key=/pods/payroll, limit: 0" (started: 2019-03-05 12:00:10 +0000 UTC m=+1) (total time: 1s):\n'
    + "Trace[5]: [1s] [1s] Listed key:/pods/payroll\n"
)  # fmt: skip


def unpacked(page):
    return page + "".join(
        gzip.decompress(base64.b64decode(c)).decode()
        for c in re.findall(r'class="(?:items|words|details)">([^<]+)', page)
    )


@pytest.mark.parametrize(
    "command", [["convert"], ["summary"], ["summary", "--json"], ["view", "-o", "-"]]
)
def test_no_secret_reaches_any_output(tmp_path, command):
    log = tmp_path / "acme.log"
    log.write_text("".join(f"Mar  5 12:00:10 edge-7 k3s[1]: {text}\n" for text in LOG.splitlines()))
    assert "acme" in cli(*command, log).out
    output = unpacked(cli(*command, "--redact", log).out)
    assert "Update pods" in output and [secret for secret in SECRETS if secret in output] == []


def test_the_audit_logs_users_are_replaced():
    users = {
        t.root.attributes.get("user.name")
        for t in klog2otel.read(EXAMPLES.glob("*.log"), redact=True)
    }
    assert all(re.fullmatch(r"x-[0-9a-f]{10}", user) for user in users - {None}) and len(users) > 1


def test_one_name_has_one_stand_in_that_depends_on_a_key(monkeypatch):
    root, _, call, *_ = of_kind(UPDATE, redact=True)[0].spans
    namespace, name = re.fullmatch(
        "/api/v1/namespaces/(.+)/secrets/(.+)", root.attributes["url"]
    ).groups()
    assert call.attributes["key"] == f"/secrets/{namespace}/{name}"
    assert namespace in of_kind(get(1, 0, 600), redact=True)[0].root.attributes["url"]
    monkeypatch.setenv("KLOG2OTEL_REDACT_KEY", "another")
    assert namespace not in of_kind(UPDATE, redact=True)[0].root.attributes["url"]


def test_redaction_keeps_times_and_changes_ids():
    (plain,), (redacted,) = of_kind(UPDATE), of_kind(UPDATE, redact=True)
    assert plain.trace_id != redacted.trace_id
    assert [(s.name, s.start_ns, s.end_ns) for s in plain.spans] == [
        (s.name, s.start_ns, s.end_ns) for s in redacted.spans
    ]
