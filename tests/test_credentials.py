"""No credential reaches an output, and no healthy text is taken for one."""

import gzip
import io
import json

import pytest
from support.logs import DEMO, ROOT, block, line, of_kind, step
from support.planting import Planter, write_logs
from test_redaction_leaks import unpacked

import klog2otel
from klog2otel.common.text import shortened
from klog2otel.credentials import masked
from klog2otel.error_classes import abridged

# `§` stands for the secret, of which no piece may be left.
SECRET = "Qz7Zq9Qz7Zq9"
FORMS = r"""
parse "postgres://§:§%zz@db.test:5432/k3s": invalid URL escape
parse "postgres://§:§/§?§#§@§@db.test/k3s": invalid port ":§" after host
mysql://§:§@tcp(db.test:3306)/k3s?tls=true
cannot open §:§@tcp(db.test:3306)/k3s
cannot open §:§@/k3s
dial §:§@db.test:5432: refused
--etcd-servers=https://§:§@a.test:2379,https://§:§@b.test:2379
Get "https://§@git.test/a.git": EOF
{"url":"https:\/\/§:§@a.test\/b"}
redis://:§@cache.test:6379
host=db.test user=k3s password=§ dbname=k3s
host=db.test password='§ §' dbname=k3s
host=db.test password=§,§&§;§)§ dbname=k3s
host=db.test password=[§ dbname=k3s
Server=db.test;Pwd=§;Database=k3s
err="bad config: password=\"§ §\" user=k3s"
PGPASSWORD=§ K3S_TOKEN=§ AWS_SECRET_ACCESS_KEY=§ DB_PASS=§
{"password": "§", "client_secret":"§", "apiKey":"§", "user":"a"}
{Username:a Password:§ BearerToken:§ Host:b}
login failed with password: §
Post "https://a.test/review?timeout=5s&token=§": EOF
Get "https://a.test/b?X-Amz-Credential=§%2F§&X-Amz-Signature=§&X-Amz-Security-Token=§"
Get "https://a.test/b?sv=2021&sig=§%3D&se=1" and /c?key=§ and /d?a=1\u0026access_token=§
Authorization: Bearer §
map[Authorization:[Basic §==] Accept:[*/*]]
curl -H "Authorization: token §" -H "X-Api-Key: §" -H "Cookie: a=§; b=§"
rejected bearer §.§
cannot verify eyJhbGciOiJSUzI1NiJ9.§.§: expired
joining with K10aaaabbbbccccddddeeeeffff0000111122223333444455556666777788889999::§:§
k3s server --token § --agent-token=§ --etcd-s3-secret-key § --cluster-secret §
FLAG: --oidc-client-secret="§"
["server","--token","§","--disable","traefik"]
COMMAND=/usr/bin/etcdctl --user=root:§ get / && curl -u "ann:§" https://a.test
k3s server --vpn-auth=name=tailscale,joinKey=tskey-auth-§-§
kubeadm join --certificate-key §
key -----BEGIN EC PRIVATE KEY-----\n§\n§\n-----END EC PRIVATE KEY----- is bad
client-key-data: §==
URI="/api/v1/namespaces/a/pods/b/exec?command=psql&command=postgres%3A%2F%2Fa%3A§%40db&tty=true"
/exec?command=k3s&command=--token&command=§&container=a and /exec?command=PGPASSWORD%3D§+psql
/login?next=https%253A%252F%252Fa.test%252F%253Ftoken%253D§
map[X-Api-Key:[§] X-Vault-Token:[§]] err:X-Auth-Token: §
{Name:DB_PASSWORD,Value:§,ValueFrom:nil} {"name":"API_TOKEN","value":"§"}
{"auths":{"registry.test":{"auth":"§=="}}}
--vpn-auth=name=headscale,joinKey=§ --auth-key=§
invalid token "§" given
cannot parse line="code\":200},\"requestObject\":{\"data\":{\"a\":\"§\"
dump an error event: record={"responseObject"=>{"data"=>{"a"=>"§"}}}
sha256~§§ and k8s-aws-v1.§§
Slow SQL (total time: 6.1s): INSERT INTO kine(name, value) values(?, ?) : [[/registry/§ [§ §]]]
Slow SQL: INSERT INTO kine(name, value) values('/registry/§', [§]byte)
EXEC (try: 0) [/registry/§ [§]] : DELETE FROM kine
""".strip().splitlines()

HEALTHY = r"""
"Unable to authenticate the request" err="[invalid bearer token, service account token has expired]"
failed to fetch token: serviceaccounts "cart" not found
failed to get token: Post "https://10.0.0.1:6443/api/v1/namespaces/a/serviceaccounts/b/token": EOF
cannot verify token: x509: certificate has expired, token: square/go-jose: error in primitive
unable to verify password: hash does not match
"Syncing" secret="kube-system/k3s-serving" pullSecret="regcred" secret=shop/db-1
FLAG: --token-auth-file="/etc/tokens.csv" --enable-bootstrap-token-auth="true" --token=""
--tls-private-key=/etc/tls/key.pem --initial-cluster-token=etcd-1 --auth-token=simple
private-key=C:\certs\ca-key.pem CSINodeExpandSecret=true|false --db-password string
docker run --user 1000:1000 and kubectl --user system:admin
--token is required, or use --token --server
url:/api/v1/namespaces/a/serviceaccounts/b/token,subresource:token,name:my-token,verb:POST
/api/v1/pods?continue=eyJ2IjoibWV0YS5rOHMuaW8vdjEiLCJydiI6MX0&limit=500
key:"/registry/events/default/master.17c3a5b2e4f6a8d9" key=/registry/secrets/a/b
Get "https://10.0.0.1:6443/apis/user.openshift.io/v1/users/ann@example.com": EOF
User "oidc:ann@example.com" cannot get resource "secrets"
docker-pullable://registry.test:5000/cart:v1@sha256:0123456789abcdef
k8s.io/client-go@v0.29.0/tools/cache/reflector.go:229: failed to list *v1.Secret: Unauthorized
Basic authentication is deprecated; Authorization: Bearer <masked>
{AutomountServiceAccountToken:nil Secret:&SecretVolumeSource{SecretName:a} bypass=1}
listening on https://[::1]:6443 and unix://@kine and https://localhost:6443
kube://kubernetes-admin@kubernetes/kube-system_etcd-a_0123abcd/etcd/0.log
/api/v1/secrets?fieldSelector=type%3Dbootstrap.kubernetes.io%2Ftoken&labelSelector=a+in+%28b%29
/exec?command=cat&command=%2Fvar%2Frun%2Fsecrets%2Ftoken&container=a
secret "db-password-2024" not found, {Name:DB_PASSWORD,Value:,ValueFrom:&EnvVarSource{}}
kube://arn:aws:eks:eu-west-1:1234:cluster/shop
dial https://10.0.0.1:6443: connection refused
""".strip().splitlines()


def is_clean(text):
    return "Qz" not in text and "Zq" not in text


@pytest.mark.parametrize("form", FORMS)
def test_a_credential_is_masked_wherever_its_text_is_cut(form):
    text = form.replace("§", SECRET)
    assert masked(masked(text)) == masked(text)
    for length in range(1, len(text) + 1):
        assert is_clean(shown := masked(shortened(text, length))), shown
        assert is_clean(shown := masked(abridged(text, length + 8))), shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('parse "mysql://a:b@tcp(db:3306)/k3s": EOF', 'parse "mysql://***@tcp(db:3306)/k3s": EOF'),
        ('Post "/a?token=b&timeout=5s": EOF', 'Post "/a?token=***&timeout=5s": EOF'),
        ('err="(password=b): no" a=1', 'err="(password=***): no" a=1'),
        ("token 07401b.f395accd246ae52d is unknown", "token 07401b.*** is unknown"),
        ("a pager cut postgres://k3s:hunt", "a pager cut postgres://***"),
        ("-----BEGIN PRIVATE KEY-----\nMIIE\nvQ", "-----BEGIN PRIVATE KEY-----***\n\n"),
    ],
)
def test_only_the_credential_goes(text, shown):
    assert masked(text) == shown


@pytest.mark.parametrize("text", HEALTHY)
def test_healthy_text_stays(text):
    assert masked(text) == text


def test_no_line_of_a_real_control_plane_changes():
    paths = [*DEMO.rglob("*.gz"), *(ROOT / "tests/recordings/quorum-lost").glob("kube*/*/*.gz")]
    lines = [it for path in paths for it in gzip.decompress(path.read_bytes()).splitlines()[:1500]]
    assert len(lines) > 2000
    assert [it for it in map(bytes.decode, lines) if masked(it) != it] == []


def every_output(log, **options):
    """`log` makes the source anew."""
    report = klog2otel.Report()
    summary = klog2otel.summarize(log(), **options)
    traces = list(klog2otel.read(log(), only="all", report=report, **options))
    klog2otel.convert(log(), spans := io.BytesIO(), **options)
    return {
        "screen": str(summary),
        "markdown": summary.as_markdown(),
        "json": json.dumps(summary.as_dict()),
        "traces": repr(traces) + repr(report.notices),
        "spans": spans.getvalue().decode(),
        "page": unpacked(klog2otel.render_page(log(), **options)),
    }


def test_no_credential_reaches_an_output_from_any_kind_of_error(tmp_path, monkeypatch):
    dsn = f"postgres://{SECRET}:{SECRET}@db.test/k3s?password={SECRET} "
    monkeypatch.setattr("support.planting.ERRORS", [dsn * 9])
    write_logs(tmp_path, Planter(0))
    outputs = every_output(lambda: tmp_path)
    assert all("***@db.test" in outputs[name] for name in ("json", "spans", "page"))
    assert [name for name, output in outputs.items() if SECRET[:5] in output] == []


def test_a_block_is_masked_in_all_its_parts_and_keeps_its_ids():
    def log(secret):
        fields = f"url:/api/v1/pods?access_token={secret},token:{secret},verb:GET"
        failed = step("Txn call failed", 0, 600, f"err:dial https://a:{secret}@b.test")
        return block(1, 0, 600, "List", fields, [failed]) + block(2, 5000, 5600, "List", fields)

    for name, output in every_output(lambda: io.StringIO(log(SECRET))).items():
        assert SECRET not in output, name
    first, _ = of_kind(log(SECRET))
    assert first.root.attributes["url.query"] == "access_token=***"
    assert first.trace_id == of_kind(log("other"))[0].trace_id


def test_a_credential_in_a_blocks_name_leaves_its_id_as_it_was_released():
    (trace,) = of_kind(block(1, 0, 600, f"Get https://a:{SECRET}@b.test/c"))
    assert (trace.trace_id, SECRET in repr(trace)) == ("5c0bc6a1261b2ff1332f567ddef8ac95", False)


@pytest.mark.parametrize("redact", [False, True])
def test_kines_arguments_reach_no_output_from_a_startup(redact):
    log = line(0, "external host was not specified, using 192.0.2.1") + (
        'time="2024-03-05T12:00:18Z" level=warning msg="Slow SQL (started: 2024-03-05 12:00:12.0'
        " +0000 UTC m=+7.2) (total time: 6.1s): INSERT INTO kine(name, value) values(?, ?) :"
        ' [[/registry/secrets/shop/db [115 51 99 114]]]"\n'
    )
    outputs = every_output(lambda: io.StringIO(log), redact=redact, year=2024)
    assert "Slow SQL" in outputs["spans"]
    assert [name for name, output in outputs.items() if "115 51" in output] == []


def test_notices_and_errors_are_masked():
    text = f"cannot read token={SECRET}"
    shown = "cannot read token=***"
    assert klog2otel.Notice("error", text).message == str(klog2otel.InputError(text)) == shown
