"""Names are planted wherever a log can hold one, and sought in every output."""

import base64
import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.logs import ROOT, cli
from support.planting import ERRORS, Planter, write_logs

import klog2otel
from klog2otel.redaction.redactor import Redactor
from klog2otel.render.contents import Content

_EVERY_KIND = "trace startup stall api_request etcd sql boot incident"
_COMMANDS = [
    "convert",
    "convert --format proto",
    "summary",
    "summary --json",
    "summary --format markdown",
    "view -o -",
]


def unpacked(page):
    """With the page's compressed data in place of its base64, which could spell anything."""
    return re.sub(
        r"H4sI[\w+/]+=*", lambda packed: gzip.decompress(base64.b64decode(packed[0])).decode(), page
    )


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, planter = tmp_path_factory.mktemp("logs"), Planter(0)
    write_logs(folder, planter)
    return folder, planter


def assert_hidden_by_redaction(planter, output_of):
    assert planter.found_in(output_of()), "the output would show no name anyway"
    assert planter.found_in(output_of("--redact")) == []


@pytest.mark.parametrize("command", _COMMANDS)
def test_no_name_reaches_what_a_command_prints(planted, command):
    folder, planter = planted
    assert_hidden_by_redaction(
        planter, lambda *flags: unpacked(cli(*command.split(), *flags, folder).out)
    )


def test_no_name_reaches_the_files_of_an_import(planted, tmp_path):
    folder, planter = planted

    def written(*flags):
        output = tmp_path / f"spans{len(flags)}"
        cli("import", folder, "-o", output, "-j", 1, *flags)
        files = sorted(path for path in output.rglob("*") if path.is_file())
        return "".join(str(path) + path.read_bytes().decode(errors="replace") for path in files)

    assert_hidden_by_redaction(planter, written)


def test_no_name_reaches_a_receiver_or_the_links_that_send_prints(planted, receiver):
    folder, planter = planted
    arguments = ["send", folder, "--endpoint", receiver.url, "--ui", receiver.url]
    assert_hidden_by_redaction(planter, lambda *flags: cli(*arguments, *flags).out)
    receiver.requests.clear()
    cli(*arguments, "--redact")
    sent = b"".join(request.body for request in receiver.requests).decode(errors="replace")
    assert "Update pods" in sent and planter.found_in(sent) == []


@pytest.mark.parametrize("seed", range(1, 4))
def test_no_name_reaches_a_trace_of_any_kind(tmp_path, seed):
    planter = Planter(seed)
    write_logs(tmp_path, planter)
    traces = list(klog2otel.read(tmp_path, only="all", redact=True, report=klog2otel.Report()))
    assert {trace.kind for trace in traces} >= set(_EVERY_KIND.split())
    assert planter.found_in(repr(traces)) == []


_PIECES = [
    *"/api/ /apis/ /v1/ /namespaces/ /pods/ /registry/ /watch/ https:// system: range_end:".split(),
    *'audit-ID= ,count: ?limit= \' " \\" / : = & , ; ( ) [ ] { } -- 12:00:10 500ms'.split(),
    *(" ", "\n", " § ", ":§ ", "/§/", '"§"', "=§&", *ERRORS),
]


@given(st.lists(st.sampled_from(_PIECES), max_size=12), st.integers(0, 1000))
def test_no_name_survives_in_a_value_whatever_the_value_is_taken_for(pieces, seed):
    planter, redactor = Planter(seed), Redactor(b"key", {})
    value = planter.planted("".join(pieces))
    for content in set(Content) - {Content.KEYWORD}:
        assert planter.found_in(redactor.value(content, value)) == [], (content, value)


@pytest.mark.parametrize("command", ["convert", "summary --json", "summary", "view -o -"])
def test_no_name_of_a_real_recording_reaches_an_output(command):
    def names_in(*flags):
        output = unpacked(cli(*command.split(), *flags, ROOT / "demo/slow-disk").out)
        return set(re.findall(r"cp-1|\bshop\b|worker-\d|127\.0\.0\.1|slow-disk|4a82a6a3d5", output))

    assert names_in() and not names_in("--redact")
