"""An incident's row, and the sentences that open the screen."""

from datetime import datetime

import pytest
from support.logs import ROOT
from support.summaries import finding, said, stall, summary_of, summary_of_plane
from support.troubles import (
    LEASE,
    audit,
    etcd,
    failed_webhook,
    held_up,
    in_order,
    klog,
    lost_lease,
    quiet,
    refused,
    server_start,
    slow_syncs,
    traffic,
)

import klog2otel

RECORDINGS = ROOT / "tests" / "recordings"
ALIVE = quiet() + klog(60, "All is well", "I")
SLOW_DISK = {
    "etcd-a": slow_syncs(0, 4),
    "kube-apiserver-a": ALIVE,
    "audit/kube-apiserver-a": in_order(traffic(-5, 0), held_up(0, 6)),
}
LEADERS = {"kube-controller-manager-a": ALIVE, "kube-scheduler-a": ALIVE}


def test_the_worst_incident_opens_the_screen(tmp_path):
    summary = summary_of_plane(tmp_path, SLOW_DISK | LEADERS)
    _, verdict, evidence, step, *_ = (" ".join(p.split()) for p in str(summary).split("\n\n"))
    assert verdict.startswith(
        "etcd's disk was slow on etcd-a for 6.0 s from 12:00:10: 4 syncs took up to 1.5 s."
        " The log states this."
        " 4 requests from 4 clients waited up to 6.0 s, and none failed. No lease was lost."
    )
    assert evidence.startswith("Evidence: 4 syncs took up to 1.5 s [etcd-a 0.log:1] slow fdatasync")
    assert step.startswith("Next: ") and "etcd's disk on etcd-a" in step


def test_the_chain_runs_from_the_root_and_tells_each_thing_once(tmp_path):
    quits = lost_lease(5) + klog(5.1, "leaderelection lost", "F")
    summary = summary_of_plane(tmp_path, SLOW_DISK | {"kube-scheduler-a": quiet() + quits})
    assert [(link["time"][11:19], link["says"]) for link in summary.incidents[0]["chain"]] == [
        ("12:00:10", "etcd's disk was slow on etcd-a"),
        ("12:00:15", "the lease kube-system/kube-scheduler was lost, and its holder exited"),
    ]
    assert said(summary).count("was lost") == 1
    assert [link["is_root"] for link in summary.incidents[0]["chain"]] == [True, False]
    assert summary.incidents[0]["aftermath"].startswith("The lease kube-system/kube-scheduler was")


def test_silent_deaths_are_one_link_of_the_chain():
    logs = sorted((ROOT / "tests/logs/outages/server-killed").glob("kube-system_*"))
    chain = klog2otel.summarize(logs).incidents[0]["chain"]
    own = [link for link in chain if link["server"] == "kube-apiserver-cp-1"]
    assert [(link["time"][11:19], link["kind"], link["count"]) for link in own] == [
        ("06:49:30", "died", 2)
    ]
    assert [link for link in chain if link["is_root"]] == own


def test_a_row_has_the_keys_of_the_contract_and_the_id_of_its_trace(tmp_path):
    lost = {"kube-scheduler-a": quiet() + lost_lease(5)}
    (row,) = summary_of_plane(tmp_path, SLOW_DISK | lost).as_dict()["incidents"]
    traces = klog2otel.read(tmp_path, only="incidents", year=2024, report=klog2otel.Report())
    assert [trace.trace_id for trace in traces] == [row["trace_id"]]
    assert (row["cause"], row["culprit"], row["stated"]) == ("storage_disk", "etcd-a", True)
    assert (row["start"], row["end"]) == ("2024-03-05T12:00:10.000Z", "2024-03-05T12:00:16.000Z")
    assert (row["duration_ms"], row["episodes"]) == (6000, 1)
    assert (row["requests"], row["failed_requests"]) == (4, 0)
    assert "kube-apiserver-a" in row["servers"]
    first = row["evidence"][0]
    assert (first["server"], first["file"], first["line"], first["count"]) == (
        "etcd-a",
        "0.log",
        1,
        4,
    )
    assert "slow fdatasync" in first["text"] and first["time"] == "2024-03-05T12:00:11.500Z"
    assert [(c["kind"], c["subject"], c["time"]) for c in row["consequences"]] == [
        ("lease_lost", "kube-system/kube-scheduler", "2024-03-05T12:00:15.000Z")
    ]
    assert row["aftermath"] == "The lease kube-system/kube-scheduler was lost."


def test_no_lease_is_called_kept_without_its_holders_log(tmp_path):
    assert "No lease" not in said(summary_of_plane(tmp_path / "few", SLOW_DISK))
    renewal = audit(1, 6, "operator", "update", LEASE.replace("kube-scheduler", "own"), code=504)
    logs = SLOW_DISK | LEADERS | {"audit/kube-apiserver-a": in_order(held_up(0, 6), renewal)}
    text = said(summary_of_plane(tmp_path / "all", logs))
    assert "No lease" not in text and "Lease renewals by operator failed" in text


def test_no_lease_is_called_kept_while_another_incident_lost_one(tmp_path):
    webhook = "".join(failed_webhook(n) for n in range(1, 5))
    denied = 'failed calling webhook "check.example.com": context deadline exceeded'
    calls = [audit(n - 0.6, n, "deployer", "create", code=500, error=denied) for n in range(1, 5)]
    logs = (
        SLOW_DISK
        | LEADERS
        | {
            "kube-apiserver-a": quiet() + webhook,
            "audit/kube-apiserver-a": in_order(held_up(0, 6), *calls),
            "kube-scheduler-a": quiet() + lost_lease(5),
        }
    )
    disk, hook = summary_of_plane(tmp_path, logs).incidents
    assert "was lost" in disk["aftermath"] and (hook["requests"], hook["aftermath"]) == (4, "")


def test_an_inferred_cause_says_so():
    (row,) = summary_of(quiet() + stall(1, 0, 5000)).incidents
    assert not row["stated"] and "inferred" in row["basis"]


def test_the_next_step_never_asks_for_a_log_that_was_given(tmp_path):
    logs = {"kube-apiserver-a": quiet() + stall(1, 0, 5000)}
    alone = summary_of_plane(tmp_path / "alone", logs)
    assert (
        "etcd's log" in alone.incidents[0]["next"] and "etcd's log" in finding(alone, "stall").next
    )
    with_etcd = summary_of_plane(tmp_path / "both", logs | {"etcd-a": etcd(-30, "ready", "info")})
    assert "etcd's log" not in said(with_etcd) + finding(with_etcd, "stall").next


def test_a_stall_that_an_incident_explains_stays_in_the_json_and_follows_its_advice():
    summary = summary_of(quiet() + "".join(refused(n / 10) for n in range(20)) + stall(1, 0, 5000))
    assert finding(summary, "stall").incident == summary.incidents[0]["trace_id"]
    assert finding(summary, "stall").next == summary.incidents[0]["next"]
    assert "connection refused" in said(summary) and "disk latency" not in said(summary)


def test_the_worse_incident_comes_first_though_it_is_the_later():
    webhook = "".join(failed_webhook(n, mode="open") for n in range(5))
    summary = summary_of(quiet() + webhook + stall(1, 600_000, 9000) + lost_lease(608))
    assert [row["cause"] for row in summary.incidents] == ["storage", "webhook"]


def test_starts_that_die_after_ready_are_a_crash_loop():
    log = "".join(
        server_start(60 * n) + klog(60 * n + 4, "Proxy exited: no such file", "F") for n in range(3)
    )
    summary = summary_of(log)
    assert "died 3 times" in said(summary)
    assert 'The error was "Proxy exited: no such file".' in said(summary)
    assert [(row["outcome"], row["died_later"]) for row in summary.startups] == [
        ("ready", True)
    ] * 3


def test_a_paste_with_no_time_has_a_row_without_times_or_a_trace():
    summary = summary_of("Error: unknown flag: --insecure-port\n")
    (row,) = summary.incidents
    assert (row["cause"], row["start"], row["trace_id"]) == ("crash", None, None)
    assert "unknown flag: --insecure-port" in said(summary)
    assert "1970" not in said(summary) + summary.as_markdown() + str(summary.as_dict())


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        ("a", "It hit kube-apiserver-a, and spared kube-apiserver-b."),
        ("ab", "Both API servers were hit."),
    ],
)
def test_it_says_whether_one_server_was_hit_or_all(tmp_path, slow, words):
    logs = {f"kube-apiserver-{name}": ALIVE for name in "ab"}
    for name, delay in (("a", 0), ("b", 0.05)):
        work = held_up(delay, 8 + delay) if name in slow else traffic(-5, 15)
        logs[f"audit/kube-apiserver-{name}"] = in_order(work)
    assert words in said(summary_of_plane(tmp_path, logs))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("apiserver-killed", "a lack of memory"),
        ("apiservice-down", "The aggregated API v1beta1.usage.acme.test did not answer"),
        ("disk-and-webhook", "etcd's disk was slow on etcd-ctl-a"),
        ("disk-and-webhook", "webhook check.rules.acme.test was failing"),
        ("etcd-killed", "etcd-ctl-a died"),
        ("etcd-quota", "The datastore was full"),
        ("leader-killed", "etcd lost its leader etcd-ctl-a"),
        ("quorum-lost", "etcd lost its quorum"),
    ],
)
def test_a_recorded_fault_is_named_on_one_screen(name, words):
    folders = [path for path in (RECORDINGS / name).iterdir() if path.is_dir()]
    summary = klog2otel.summarize(folders, report=klog2otel.Report())
    lines = str(summary).splitlines()
    assert words in said(summary) and len(lines) <= 50 and max(map(len, lines)) <= 100
    start, end = map(datetime.fromisoformat, (summary.start, summary.end))
    for row in summary.incidents:
        assert (
            start
            <= datetime.fromisoformat(row["start"])
            <= datetime.fromisoformat(row["end"])
            <= end
        )
