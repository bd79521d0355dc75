"""On real recordings, a redacted output tells the same story as a plain one."""

from collections import Counter

import pytest
from support.logs import ROOT, block

import klog2otel

RECORDINGS = [
    ROOT / "demo/slow-disk",
    *(
        ROOT / "tests/recordings" / name
        for name in """apiserver-killed apiservice-down disk-and-webhook etcd-killed etcd-quota
        leader-killed quorum-lost short-freeze webhook-refused""".split()
    ),
]
# The texts that state a conclusion and hold no name.
_SPAN_KEYS = """error.type klog.evidence klog.incident.cause klog.kind klog.startup.outcome
klog.startup.waiting_for klog.wait audit-id resource verb""".split()
_SERVER_KEYS = {"server", "service.instance.id", "klog.incident.culprit", "klog.subject"}
_SUMMARY_KEYS = "cause end error_type kind operation outcome start time waiting_for".split()


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda path: path.name)
def both(request):
    """The traces and the summary: plain, and then redacted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KLOG2OTEL_REDACT_KEY", "secret")
        return [
            (
                list(klog2otel.read(request.param, only="all", redact=redact)),
                klog2otel.summarize(request.param, redact=redact).as_dict(),
            )
            for redact in (False, True)
        ]


def figures(value, keys, key=None):
    """Its numbers, its booleans and the texts under `keys`."""
    if isinstance(value, dict):
        return {key: figures(inner, keys, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [figures(inner, keys, key) for inner in value]
    return "…" if isinstance(value, str) and key not in keys else value


def spans_of(traces):
    return Counter(
        (
            *(trace.kind, trace.resource_of(span)["service.name"], span.name),
            *(span.start_ns, span.end_ns, bool(span.error), len(span.events), len(span.links)),
            *figures(span.attributes, _SPAN_KEYS).items(),
        )
        for trace in traces
        for span in trace.spans
    )


def test_spans_keep_their_names_kinds_times_and_counts(both):
    (plain, _), (redacted, _) = both
    assert "incident" in {trace.kind for trace in plain}
    assert spans_of(redacted) == spans_of(plain)
    assert {trace.trace_id for trace in plain}.isdisjoint(trace.trace_id for trace in redacted)


def test_the_summary_keeps_its_kinds_causes_counts_and_times(both):
    (_, plain), (_, redacted) = both
    assert figures(redacted, _SUMMARY_KEYS) == figures(plain, _SUMMARY_KEYS)


def test_each_server_has_one_stand_in_which_its_culprits_and_consequences_share(both):
    def shown(traces):
        """The places at which each name appears."""
        places = {}
        for trace in traces:
            for span in trace.spans:
                told = {"server": trace.server, **trace.resource_of(span), **span.attributes}
                for key in told.keys() & _SERVER_KEYS:
                    places.setdefault(told[key], set()).add((key, span.start_ns))
        return Counter(map(frozenset, places.values()))

    (plain, _), (redacted, _) = both
    assert shown(redacted) == shown(plain)


def test_a_lock_on_endpoints_is_still_a_lease_finding(tmp_path):
    log = tmp_path / "a.log"
    fields = "url:/api/v1/namespaces/shop/endpoints/lock,user-agent:app/v1/leader-election,verb:GET"
    log.write_text(block(1, 0, 6000, "Get", fields))
    plain, redacted = (
        [finding.kind for finding in klog2otel.summarize(log, redact=redact).findings]
        for redact in (False, True)
    )
    assert "lease" in plain and redacted == plain
