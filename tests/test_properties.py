import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import go_trace
from support.envelopes import ENVELOPES, timed_lines
from support.logs import EXAMPLE, MS, UPDATE, of_kind, read, skeleton

import klog2otel
from klog2otel.envelopes.bulk import BulkLines
from klog2otel.options import settle
from klog2otel.pipeline.api import Reading
from klog2otel.readers import scanner
from klog2otel.readers.blocks import grammar


def assert_matches(node, span, spans):
    assert (span.attributes["klog.kind"], span.attributes["klog.name"]) == (node.kind, node.name)
    assert {key: span.attributes[key] for key in node.fields} == node.fields
    assert abs(span.start_ns - node.start) <= 2 * MS
    if span.attributes.get("klog.inferred"):
        assert span.end_ns >= node.end - 2 * MS
    else:
        assert abs(span.end_ns - node.end) <= 2 * MS
    children = [child for child in spans if child.parent_id == span.span_id]
    for child_node, child in zip(node.children, children, strict=True):
        assert span.start_ns <= child.start_ns <= child.end_ns <= span.end_ns
        assert_matches(child_node, child, spans)


@given(go_trace.trees())
@settings(max_examples=200)
def test_printed_trees_come_back(roots):
    traces, report = read(go_trace.log_of(roots), only="blocks")
    assert report.lossless
    for root, trace in zip(roots, traces, strict=True):
        assert trace.root.duration_ns == root.end - root.start
        assert_matches(root, trace.root, trace.spans)


@pytest.mark.parametrize("envelope", ENVELOPES)
@given(go_trace.trees())
@settings(max_examples=20)
def test_no_envelope_changes_an_id_or_a_time(envelope, roots):
    log = go_trace.log_of(roots)
    traces, report = read(ENVELOPES[envelope](timed_lines(log)))
    assert skeleton(traces) == skeleton(read(log)[0])
    assert report.lossless


# The three left out drop klog's header, by which a startup's first lines are known.
@pytest.mark.parametrize("envelope", sorted(ENVELOPES.keys() - {"no klog header", "zap", "logrus"}))
def test_a_real_log_keeps_its_startup_and_stalls_in_any_envelope(envelope):
    klog = "".join(text for text in EXAMPLE.read_text().splitlines(True) if text[0] in "IWET")
    assert skeleton(read(ENVELOPES[envelope](timed_lines(klog)))[0]) == skeleton(read(klog)[0])


@given(go_trace.trees(), st.randoms(use_true_random=False))
def test_blocks_interleaved_line_by_line(roots, chance):
    blocks = [go_trace.printed(root, n).splitlines(True) for n, root in enumerate(roots)]
    expected, mixed = skeleton(of_kind("".join(map("".join, blocks)))), ""
    while any(blocks):
        mixed += chance.choice([lines for lines in blocks if lines]).pop(0)
    assert skeleton(of_kind(mixed)) == expected


@st.composite
def damaged_logs(draw):
    log = go_trace.log_of(draw(go_trace.trees()))
    for _ in range(draw(st.integers(0, 3))):
        place = draw(st.integers(0, len(log)))
        log = (
            log[:place]
            + draw(st.sampled_from(["", "\n", " ", "9", "]", '"', "\\"]))
            + log[place + draw(st.integers(0, 30)) :]
        )
    return log


@given(damaged_logs())
@settings(max_examples=200)
def test_the_short_cut_agrees_with_the_assembler(log):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "plain_block", lambda *_: None)
        the_long_way = read(log)[0]
    assert read(log)[0] == the_long_way


@pytest.mark.parametrize("before", ["", "webhook:a", "UID:", "a:b,UID:", "err:no", "a:{", "a:{b"])
@pytest.mark.parametrize("after", ["", ",more:}", "x"])
def test_the_short_cut_keeps_a_calls_uid_as_printed(before, after):
    uid = "062b63bd-f05c-b51a-bec3-b6e5e2b05b55"
    log = (
        'I0305 12:00:01.000000       1 trace.go:236] Trace[7]: "Create" url:/api'
        " (05-Mar-2024 12:00:00.000) (total time: 900ms):\n"
        f'Trace[7]: ["Call mutating webhook" {before},UID:{uid}{after} 800ms (12:00:00.100)]\n'
        "Trace[7]: [900.5ms] [900.5ms] END\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "plain_block", lambda *_: None)
        the_long_way = read(log)[0]
    assert read(log)[0] == the_long_way and len(the_long_way[0].spans) == 2


PIECES_OF_ENTRIES = [
    *(f"{severity}0305 12:00:0{n}.000001       1 a.go:1] " for n, severity in enumerate("IWE")),
    *("\n", "\n", "\n", "failed", " ", "\xa0", '\\"', '":', "b.go:2", "#012", "Trace"),
    *('{"auditID":"a"', '{"requestObject":', "x" * 5000, "failed to renew lease a/b: "),
    'Trace[5]: ---"cut',
]


@given(
    st.lists(st.sampled_from(PIECES_OF_ENTRIES), max_size=30),
    st.sampled_from(["", "cri", "docker"]),
)
@settings(max_examples=300)
def test_the_short_cut_for_entries_agrees_with_the_long_way(pieces, envelope):
    log = UPDATE + PIECES_OF_ENTRIES[1] + "".join(pieces) + "\n"
    log = ENVELOPES[envelope](timed_lines(log)) if envelope else log

    def conclusions():
        reading = Reading(io.StringIO(log), settle({}), klog2otel.Report())
        return list(map(repr, reading.conclusions())), reading.report.notices

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BulkLines, "origin", None)  # so each line is peeled alone
        the_long_way = conclusions()
    assert conclusions() == the_long_way


@given(damaged_logs())
@settings(max_examples=200)
def test_damage_costs_no_other_block_and_no_child_sticks_out(log):
    traces = of_kind(f"{log}\n{UPDATE}")
    assert set(skeleton(of_kind(UPDATE))) <= set(skeleton(traces))
    for trace in traces:
        spans = {span.span_id: span for span in trace.spans}
        for span in trace.spans[1:]:
            assert (
                spans[span.parent_id].start_ns
                <= span.start_ns
                <= span.end_ns
                <= spans[span.parent_id].end_ns
            )


@given(
    st.lists(
        st.sampled_from(
            [
                "a:",
                ",b:",
                ",a:",
                ",err:",
                ",count:",
                ",user-agent:",
                ",verb:",
                "x",
                ", ",
                ":",
                "//",
                "<nil>",
            ]
        )
    ).map("".join)
)
@settings(max_examples=300)
def test_fields_are_split_without_loss(text):
    assert grammar.join_fields(grammar.split_fields(text)) == text.removeprefix(":")
