"""`convert` writes what `read` and `write_otlp` write together. Those never encode blocks directly."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.importing import files_under
from support.logs import EXAMPLE, ROOT, UPDATE
from test_properties import damaged_logs

import klog2otel
from klog2otel.batch.tasks import Claim, Grant, Task
from klog2otel.batch.work import work
from klog2otel.options import settle
from klog2otel.render.encoded_blocks import BlockEncoder
from klog2otel.sources.discovery import locate

UUID = "062b63bd-f05c-b51a-bec3-b6e5e2b05b55"
FORMATS = ["json", "proto"]


def both_ways(source, format, **options):
    """Asserts that they agree, and returns how many blocks took the short cut."""
    taken, spans = [], BlockEncoder.spans

    def counting(self, block, trace_id):
        taken.append(spans(self, block, trace_id))
        return taken[-1]

    direct, plain = io.BytesIO(), io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BlockEncoder, "spans", counting)
        traces = klog2otel.read(source(), report=klog2otel.Report(), only="all", **options)
        count = klog2otel.write_otlp(traces, plain, format)
        assert not taken
        report = klog2otel.Report()
        assert klog2otel.convert(source(), direct, format, report=report, **options) == count
    assert direct.getvalue() == plain.getvalue()
    return len(list(filter(None, taken)))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("path", [EXAMPLE, ROOT / "demo" / "slow-disk"], ids=["log", "plane"])
def test_recorded_logs_give_the_same_bytes(path, format):
    assert both_ways(lambda: path, format, service_name="api")


@given(damaged_logs(), st.sampled_from(FORMATS))
@settings(max_examples=150)
def test_any_block_gives_the_same_bytes(log, format):
    assert both_ways(lambda: io.StringIO(f"{log}\n{UPDATE}"), format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "fields",
    [
        "",
        f"audit-id:{UUID} ",
        f"audit-id:{UUID},verb:GET ",
        f"accept:a/b, */*,audit-id:{UUID},verb:GET ",
        f"verb:GET,audit-id:{UUID},url:/api ",
        "audit-id:,verb:GET ",
        "audit-id:mine,verb:GET ",
        "log.file.name:fake,klog.line:1 ",
        f"webhook:a,UID:{UUID} ",
        f"UID:,webhook:a,UID:{UUID} ",
        f"a:b,UID:,webhook:a,UID:{UUID} ",
        "words with no key ",
        f"big:{'x' * 3000} ",
    ],
    ids=lambda fields: fields[:20],
)
def test_printed_fields_give_the_same_bytes(fields, format):
    log = (
        f'I0305 12:00:01.000000       1 trace.go:236] Trace[7]: "Get" {fields}'
        "(05-Mar-2024 12:00:00.000) (total time: 900ms):\n"
        f'Trace[7]: ["Inner" {fields}800ms (12:00:00.100)]\n'
        "Trace[7]: [900.5ms] [900.5ms] END\n"
    )
    is_ordinary = "." not in fields and len(fields) < 2000
    assert both_ways(lambda: io.StringIO(log), format) == is_ordinary


def test_an_import_claims_and_writes_the_same_without_the_short_cut(tmp_path, monkeypatch):
    files = list(locate([str(ROOT / "demo" / "slow-disk"), str(EXAMPLE)], pytest.fail))

    def imported(folder):
        messages = []

        def answer(message):
            messages.append(message)
            return Grant([True] * len(message.pieces)) if isinstance(message, Claim) else None

        folder.mkdir()
        outcome = work(Task(files, settle({}), folder=str(folder)), answer)
        return outcome, messages, files_under(folder)

    direct = imported(tmp_path / "direct")
    monkeypatch.setattr(BlockEncoder, "spans", lambda *_: None)
    assert direct[2] and imported(tmp_path / "plain") == direct


def test_redacted_spans_never_take_the_short_cut():
    assert both_ways(lambda: EXAMPLE, "json", redact=True) == 0


def test_a_file_is_left_as_it_was_if_no_input_can_be_read(tmp_path):
    (output := tmp_path / "traces.jsonl").write_text("earlier")
    report = klog2otel.Report()
    assert klog2otel.convert(EXAMPLE, io.BytesIO(), report=report) > 0
    assert klog2otel.convert(tmp_path / "missing.log", output, report=report) == 0
    assert report.unreadable_files == 1
    with pytest.raises(klog2otel.InputError, match=r"missing\.log"):
        klog2otel.convert(tmp_path / "missing.log", output)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_input_is_never_replaced(tmp_path):
    (log := tmp_path / "a.log").write_text(UPDATE)
    with pytest.raises(klog2otel.OptionError, match="one of the inputs"):
        klog2otel.convert(tmp_path.iterdir(), log)
    assert log.read_text() == UPDATE
