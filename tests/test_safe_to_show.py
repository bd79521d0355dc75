import pytest
from hypothesis import given
from hypothesis import strategies as st

from klog2otel.common.safe_to_show import safe_to_show, safe_url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://a.test/x.log?X-Amz-Signature=s3cr3t", "https://a.test/x.log"),
        ("https://a.test:9000/x.log?by=me@b.test&sig=s3cr3t", "https://a.test:9000/x.log"),
        ("https://a.test/x.log#token=s3cr3t", "https://a.test/x.log"),
        ("https://me:s3/cr3t@a.test/v1?k=a@b", "https://a.test/v1"),
        ("https://me:12/s3cr3t@a.test", "https://a.test"),
        ("https://me:s3@c?r 3t@a.test", "https://a.test"),
        ("https://me:s3?cr=3t@a.test", "https://me:***"),
        ("https://s3cr3t@a.test/", "https://a.test/"),
        ("me:s3/cr3t@a.test:4317", "a.test:4317"),
        ("https://a.test/etcd@1.log", "https://a.test/etcd@1.log"),
        ("http://[::1]:4318/v1/traces", "http://[::1]:4318/v1/traces"),
        ("s3://bucket/10:00/api-?.log", "s3://bucket/10:00/api-?.log"),
        ("s3://key:s3/cr3t@bucket/a.log", "s3://bucket/a.log"),
    ],
)
def test_a_url_loses_its_credentials_and_its_query(url, shown):
    assert safe_url(url) == shown


@pytest.mark.parametrize(
    ("message", "secrets", "shown"),
    [
        ("503, url='https://a.test/x?sig=s3cr3t'", [], "503, url='https://a.test/x'"),
        ("gave up on url: /x?sig=s3cr3t (refused)", [], "gave up on url: /x (refused)"),
        ("bad key s3cr3t, host", ["https://a.test/?k=s3cr3t&h=host"], "bad key ***, host"),
        ("got Basic bWU6cC93 (me:p/w)", ["https://me:p%2Fw@a.test"], "got Basic *** (me:***)"),
        ("wrong password p/w", ["Basic bWU6cC93"], "wrong password ***"),
        ("token abcdefghijklmn... expired", ["Bearer abcdefghijklmnopq"], "token ***... expired"),
        (r'{"token": "ab\/cd+ef"} ab%2Fcd%2Bef', ["ab/cd+ef"], '{"token": "***"} ***'),
        ("no session s3cr3t", ["a=1; session=s3cr3t"], "no session ***"),
        ("ops stops", ["ops"], "*** stops"),
        ("two\nlines \x1b[2J\u202e", [], r"two lines \x1b[2J\u202e"),
        ("x" * 10**6, [], "x" * 299 + "…"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_message_keeps_its_meaning_and_no_secret(message, secrets, shown):
    assert safe_to_show(message, secrets) == shown


@given(st.text("QZ/?#@:=&% '", min_size=1, max_size=12))
def test_no_letter_of_any_password_is_shown(password):
    url = f"https://me:Q{password.replace('@', '') if '=' in password else password}@a.test/in"
    assert not {"Q", "Z"} & set(safe_url(url) + safe_to_show(f"cannot open {url}", [url]))
