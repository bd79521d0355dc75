import subprocess
import sys

import pytest
from support import otlp
from support.logs import ROOT, cli

from benchmarks import inputs


def printed(span):
    return span["attributes"]["klog.name"], span["attributes"]["klog.printed_ms"], span["times"]


def by_block(spans):
    """Each block's spans, in the order of the log."""
    lines = {s["id"][0]: s["attributes"]["klog.line"] for s in spans if not s["parent"]}
    found = {}
    for span in spans:
        found.setdefault(lines[span["id"][0]], []).append(span)
    return [sorted(found[line], key=printed) for line in sorted(found)]


@pytest.mark.parametrize(
    ("form", "name"), [("text", "a.log"), ("cri", "a.log"), ("json", "a.log"), ("gzip", "a.gz")]
)
@pytest.mark.parametrize(
    ("format", "parse"), [("json", otlp.of_json_lines), ("proto", otlp.of_protobuf)]
)
def test_the_baseline_gives_the_same_spans_and_attributes(tmp_path, form, name, format, parse):
    log = inputs.write(tmp_path / name, inputs.dense(100), form)
    theirs = parse(
        subprocess.check_output([sys.executable, ROOT / "benchmarks" / "baseline.py", log, format])
    )
    ours = parse(cli("convert", log, "--only", "blocks", "--format", format).stdout)
    assert len(theirs) == len(ours) > 250
    for their_block, our_block in zip(by_block(theirs), by_block(ours), strict=True):
        for their, our in zip(their_block, our_block, strict=True):
            told = {k: v for k, v in their["attributes"].items() if not k.startswith("klog.time.")}
            assert told == {key: our["attributes"].get(key) for key in told}
            assert abs(their["times"][0] - our["times"][0]) <= 2_000_000
            if "klog.inferred" not in our["attributes"]:
                assert abs(their["times"][1] - our["times"][1]) <= 2_000_000
