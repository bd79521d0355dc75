"""Roles, runs and roots: who is who, and which of two troubles is the cause of the other."""

import inspect
from pathlib import Path

import pytest
from support.incidents import causes, consequences, incidents_in, records_in, seconds, written
from support.logs import archived
from support.troubles import (
    LEASE,
    MEMBERS,
    PODS,
    audit,
    etcd,
    held_up,
    in_order,
    klog,
    lost_lease,
    quiet,
    raft,
    refused,
    server_start,
    slow_syncs,
    stamp,
    traffic,
)

import klog2otel
from klog2otel.diagnosis.incidents.causes import CAUSES
from klog2otel.error_classes import CLASSES
from klog2otel.records.starts import ProcessRun

API, AUDIT, ETCD, SCHEDULER = (
    "kube-apiserver-a",
    "audit/kube-apiserver-a",
    "etcd-a",
    "kube-scheduler-a",
)
REFUSED = (
    f'Get "https://192.0.2.7:6443{LEASE}": dial tcp 192.0.2.7:6443: connect: connection refused'
)


def stop(second):
    return klog(second, "Shutting down kubernetes service endpoint reconciler", "I")


def etcd_start(second, ready=True):
    began = etcd(second, "starting an etcd server", "info", name="a")
    return began + etcd(second + 1, "ready to serve client requests", "info") * ready


def renewals(first, last):
    message = f"error retrieving resource lock kube-system/kube-scheduler: {REFUSED}"
    return "".join(klog(second, message) for second in range(first, last, 2))


def systemd(second, message):
    return f"Mar  5 {klog(second, '')[6:14]} node-a systemd[1]: {message}\n"


def summary_of(tmp_path, logs):
    return klog2otel.summarize(written(tmp_path, logs), year=2024)


def test_each_error_class_names_a_cause_that_exists():
    assert {row.cause for row in CLASSES.values()} - {None} <= CAUSES.keys()


def test_a_chain_of_three_programs_is_one_incident_that_opens_with_its_root(find_incidents):
    full = etcd(0, "failed to save Raft hard state", "fatal", error="no space left on device")
    [incident] = find_incidents(
        {
            ETCD: etcd_start(-500) + full,
            API: quiet() + "".join(map(refused, range(20))),
            SCHEDULER: lost_lease(12) + klog(12.1, '"Leaderelection lost"'),
        }
    )
    assert (incident.cause, incident.culprit, incident.error.name) == ("crash", ETCD, "disk_full")
    assert [kind for kind, _ in consequences(incident)] == ["died", "symptom", "lease_lost", "died"]
    assert incident.ongoing


@pytest.mark.parametrize(("lost", "expected"), [("", []), (lost_lease(11), [("stopped", API)])])
def test_an_orderly_stop_is_an_incident_only_if_it_cost_a_lease(find_incidents, lost, expected):
    logs = {API: quiet() + stop(0), f"{API}/1": server_start(12), SCHEDULER: renewals(1, 11) + lost}
    assert causes(find_incidents(logs)) == expected


def test_a_start_that_fails_after_a_stop_is_the_root_and_is_dated_at_its_death(find_incidents):
    failed = server_start(5, ready=False) + klog(9, "no such gate", "F")
    [incident] = find_incidents({API: quiet() + stop(0), f"{API}/1": failed})
    assert (incident.cause, seconds(incident)) == ("crash", (9, 9))
    assert [kind for kind, _ in consequences(incident)] == ["stopped", "died"]


@pytest.mark.parametrize(("gap", "expected"), [(20, [("crash", API)]), (4 * 86_400, [])])
def test_days_without_a_log_are_no_death(find_incidents, gap, expected):
    logs = {API: server_start(0), f"{API}/1": server_start(gap)}
    assert causes(find_incidents(logs)) == expected


def test_programs_that_vanish_together_are_the_machines_fault(find_incidents):
    logs = {
        ETCD: etcd_start(0),
        API: server_start(2),
        f"{ETCD}/1": etcd_start(100),
        f"{API}/1": server_start(102),
    }
    assert causes(find_incidents(logs)) == [("machine", "a")]


@pytest.mark.parametrize(
    ("status", "headline", "blames_memory"),
    [
        ("code=exited, status=1/FAILURE", "k3s exited with an error", False),
        ("code=dumped, status=6/ABRT", "k3s aborted", False),
        ("code=killed, status=9/KILL", "k3s was killed by SIGKILL", True),
        ("code=exited, status=137/n/a", "k3s was killed by SIGKILL", True),
    ],
)
def test_how_a_run_ended_decides_the_advice(tmp_path, status, headline, blames_memory):
    log = archived(tmp_path / "a.log", systemd(0, f"k3s.service: Main process exited, {status}"))
    [row] = klog2otel.summarize(log, year=2024).incidents
    assert row["headline"].startswith(headline)
    assert ("memory" in row["next"]) == blames_memory


def test_a_stop_that_runs_into_its_timeout_is_still_a_stop(tmp_path):
    lines = systemd(0, "Stopping Lightweight Kubernetes...") + systemd(
        90, "k3s.service: Main process exited, code=killed, status=9/KILL"
    )
    assert incidents_in([archived(tmp_path / "a.log", lines)], year=2024) == []


@pytest.mark.parametrize(("deaths", "count"), [(1, 0), (3, 1)])
def test_an_add_on_counts_only_if_it_keeps_dying(find_incidents, deaths, count):
    logs = {f"shop/{n}": klog(n * 60, "no such cart", "F") for n in range(deaths)}
    assert causes(find_incidents({API: quiet()} | logs)) == [("crash", "shop")] * count


def test_an_add_on_leads_if_its_log_is_all_that_was_given(find_incidents):
    assert causes(find_incidents({"shop": klog(0, "no such cart", "F")})) == [("crash", "shop")]


def test_a_crash_looping_add_on_ranks_below_a_slow_disk(tmp_path):
    logs = {f"shop/{n}": klog(500 + n * 60, "no such cart", "F") for n in range(9)}
    rows = summary_of(tmp_path, logs | {ETCD: slow_syncs(0, 4)}).incidents
    assert [row["cause"] for row in rows] == ["storage_disk", "crash"]


@pytest.mark.parametrize(("was_busy", "expected"), [(True, "machine"), (False, "unknown")])
def test_a_silence_in_steady_traffic_that_ends_in_timeouts_is_a_pause(
    find_incidents, was_busy, expected
):
    woke = "".join(
        klog(
            40 + n / 100,
            f'post-timeout activity - time-elapsed: 2ms, GET "{PODS}/{n}" result: <nil>',
        )
        for n in range(4)
    )
    error = klog(
        40, "apiserver received an error that is not an metav1.Status: context deadline exceeded"
    )
    events = in_order(traffic(-20, 0) * was_busy, traffic(41, 60))
    [incident] = find_incidents({API: quiet() + error + woke, AUDIT: events})
    assert incident.cause == expected


def test_timeouts_with_an_audit_id_are_an_incident_in_the_servers_own_log(find_incidents):
    message = (
        '"Timeout or abort while handling" method="GET" URI="/api/v1/nodes/{0}" auditID="id{0}"'
    )
    log = quiet() + "".join(klog(n * 2, message.format(n)) for n in range(5))
    assert causes(find_incidents({API: log})) == [("unknown", None)]


def test_a_client_that_leaves_is_no_timeout(find_incidents):
    left = "".join(
        klog(5, f'post-timeout activity - time-elapsed: 2ms, GET "{PODS}/{n}" result: <nil>')
        for n in range(3)
    )
    events = (audit(4.994, 5, f"app{n}", path=f"{PODS}/{n}", code=504) for n in range(3))
    assert find_incidents({API: quiet() + left, AUDIT: in_order(traffic(0, 10), *events)}) == []


@pytest.mark.parametrize(
    ("left_at", "count"), [(0.1, 0), (-1, 1), (4, 1)], ids=["handed over", "killed", "frozen"]
)
def test_a_third_member_tells_a_handover_by_when_the_old_leader_leaves(
    find_incidents, left_at, count
):
    lines = [
        (0, raft(0, "c", "lost leader {a}")),
        (0.001, raft(0.001, "c", "elected leader {b}")),
        (left_at, etcd(left_at, "peer became inactive", **{"peer-id": MEMBERS["a"]})),
    ]
    assert len(find_incidents({"etcd-c": "".join(text for _, text in sorted(lines))})) == count


@pytest.mark.parametrize(("began", "count"), [(20, 0), (900, 1)])
def test_an_aggregated_api_that_comes_up_with_the_cluster_is_no_outage(
    find_incidents, began, count
):
    error = "v1beta1.metrics.k8s.io failed with: failing or missing response from https://m: EOF"
    lines = "".join(klog(began + n * 10, error) for n in range(6))
    assert len(find_incidents({API: server_start(0) + lines + quiet(1200, 1300)})) == count


@pytest.mark.parametrize("since", [302, 597, 3000])
def test_a_chronic_error_does_not_split_a_fault(find_incidents, since):
    error = "v1beta1.metrics.k8s.io failed with: failing or missing response from https://m: EOF"
    noise = "".join(klog(second, error) for second in range(-since, 300, 5))
    logs = {API: noise, AUDIT: held_up(0, 4) + held_up(7, 12), ETCD: slow_syncs(0, 8)}
    assert [i.cause for i in find_incidents(logs)] == ["apiservice", "storage_disk"]


def test_a_request_counts_for_each_incident_in_which_it_lost_time(find_incidents):
    both = audit(0, 9, "ci", "create", PODS, 201, etcd=7.8, validating_webhook=1.1)
    slow_calls = (
        audit(n, n + 1, "ci", "create", PODS, 201, validating_webhook=0.9) for n in (1, 2)
    )
    found = find_incidents({AUDIT: in_order(both, held_up(0, 9), *slow_calls)})
    assert {i.cause: i.longest_wait_ns // 10**9 for i in found}["storage"] == 9


def test_the_kubelets_log_alone_shows_a_crash_loop(find_incidents):
    error = "back-off 40s restarting failed container=etcd pod=etcd-a_kube-system(5d1c)"
    log = "".join(klog(n * 12, f'"Error syncing pod, skipping" err="{error}"') for n in range(4))
    assert causes(find_incidents({"kubelet": log})) == [("crash", "etcd")]


def test_each_run_of_a_core_program_is_told_with_how_it_ended(tmp_path):
    logs = {
        API: server_start(0) + stop(10),
        f"{API}/1": server_start(20, ready=False) + klog(25, "no such gate", "F"),
        f"{API}/2": server_start(40),
    }
    runs = records_in(written(tmp_path, logs), ProcessRun, year=2024)
    assert [(run.how_ended, run.reason, bool(run.ready_ns)) for run in runs] == [
        ("stopped", "", True),
        ("quit", "no such gate", False),
        (None, "", True),
    ]


def test_episodes_days_apart_are_one_row_and_separate_traces(tmp_path):
    logs = {AUDIT: held_up(0, 3) + held_up(86_400, 86_408) + held_up(172_800, 172_803)}
    summary = summary_of(tmp_path, logs)
    [row] = summary.incidents
    assert (row["episodes"], row["requests"], row["longest_wait_ms"]) == (3, 12, 8000)
    assert (row["start"][:10], row["worst_start"][:10], row["end"][:10]) == (
        "2024-03-05",
        "2024-03-06",
        "2024-03-07",
    )
    traces = list(klog2otel.read(tmp_path, only="incidents"))
    assert len(traces) == 3
    assert row["trace_id"] == traces[1].trace_id


@pytest.mark.parametrize(
    ("logs", "status"),
    [
        ({API: server_start(0), AUDIT: traffic(0, 60)}, "healthy"),
        ({SCHEDULER: quiet()}, "unknown"),
        ({AUDIT: traffic(0, 3)}, "unknown"),
        ({AUDIT: in_order(traffic(0, 60), audit(20, 28, etcd=7.9))}, "unknown"),
        ({AUDIT: in_order(traffic(0, 60), held_up(20, 28))}, "incident"),
    ],
    ids=["covered", "only a client", "too short", "one long wait", "a stall"],
)
def test_healthy_needs_logs_that_could_have_shown_trouble(tmp_path, logs, status):
    summary = summary_of(tmp_path, logs)
    assert (summary.status, summary.verdict is not None) == (status, status == "healthy")


def test_a_dump_whose_programs_keep_restarting_is_not_healthy(tmp_path):
    def dump(attempt):
        rows = (("etcd", 1), ("kube-scheduler", attempt))
        table = "".join(
            f"51fa7f97fe107   c7aad43836fa5   9 seconds ago   Running   {name}   {n}   c8a16\n"
            for name, n in rows
        )
        text = f"==> container status <==\n{table}\n==> kube-apiserver [0a1b2c3d4e5f] <==\n"
        log = archived(tmp_path / "dump.txt", text + server_start(-700) + quiet())
        return klog2otel.summarize(log, year=2024)

    assert dump(1).status == "healthy"
    assert "kube-scheduler had been restarted 26 times" in dump(26).conclusion


def test_explain_gives_each_candidate_with_its_reason(tmp_path):
    logs = {
        API: quiet(),
        AUDIT: held_up(0, 12) + held_up(200, 200.9, "ab"),
        SCHEDULER: lost_lease(10),
    }
    summary = summary_of(tmp_path, logs)
    told = {(row["cause"], row["is_incident"]): row["why"] for row in summary.candidates}
    assert told.keys() == {("storage", True), ("storage", False), ("unknown", False)}
    assert "2 requests" in told["storage", False]
    assert "follows from" in told["unknown", False]
    assert all(why in " ".join(summary.explain().split()) for why in told.values())


def test_a_run_that_printed_only_its_usage_and_its_error_is_read_in_a_folder(find_incidents):
    usage = "Usage:\n" + "      --flag string   what it does\n" * 400
    lines = f"{usage}Error: unknown flag: --port\n".splitlines(keepends=True)
    failed = "".join(f"{stamp(20)} stderr F {line}" for line in lines)
    [incident] = find_incidents({SCHEDULER: quiet(), f"{SCHEDULER}/1": failed})
    assert (incident.culprit, incident.error.name, seconds(incident)) == (
        SCHEDULER,
        "unknown_flag",
        (20, 20),
    )


@pytest.mark.parametrize(("count", "expected"), [(4, []), (100, [("unknown", None)])])
def test_many_quick_failures_are_an_incident(find_incidents, count, expected):
    failed = (audit(n / 5, n / 5 + 0.01, f"app{n % 3}", code=500) for n in range(count))
    assert causes(find_incidents({AUDIT: in_order(traffic(0, 30), *failed)})) == expected


@pytest.mark.parametrize(("verb", "status"), [("update", "unknown"), ("get", "healthy")])
def test_a_silence_in_an_audit_log_that_records_heartbeats_is_not_called_healthy(
    tmp_path, verb, status
):
    heartbeats = (audit(n, n + 0.01, "kube-scheduler", verb, LEASE) for n in range(0, 20, 2))
    summary = summary_of(tmp_path, {AUDIT: in_order(traffic(0, 20), traffic(45, 60), *heartbeats)})
    assert summary.status == status
    assert ("silent for 25 s" in " ".join(str(summary).split())) == (status == "unknown")


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_a_cause_stands_alone_and_is_documented(cause):
    assert "incidents.causes" not in inspect.getsource(inspect.getmodule(cause.rule))
    assert f"\n| `{cause.name}`" in (Path(__file__).parents[1] / "docs/incidents.md").read_text()


def test_the_last_run_of_a_loop_explains_the_failures_that_lead_up_to_it(find_incidents):
    logs = {
        f"{ETCD}/7": etcd_start(900, ready=False) + etcd(901, "cannot start", "fatal"),
        API: quiet() + "".join(map(refused, range(0, 910, 5))),
        SCHEDULER: lost_lease(12) + klog(12.1, '"Leaderelection lost"'),
    }
    assert causes(find_incidents(logs)) == [("crash", ETCD)]


def test_a_death_does_not_explain_a_lease_that_is_lost_hours_later(find_incidents):
    logs = {API: quiet() + klog(0, "no such gate", "F"), SCHEDULER: lost_lease(7200)}
    assert causes(find_incidents(logs)) == [("crash", API), ("unknown", None)]


def test_a_server_that_answers_again_is_not_still_down(find_incidents):
    logs = {API: quiet() + klog(0, "no such gate", "F"), AUDIT: traffic(200, 220)}
    [incident] = find_incidents(logs)
    assert not incident.ongoing
    [incident] = find_incidents(logs | {f"{API}/1": server_start(201)})
    assert incident.recovery.values[1] == incident.start_ns + 203 * 10**9


def test_a_silent_death_is_dated_at_the_failures_that_last_until_the_next_start(find_incidents):
    refusals = "".join(map(refused, [100, *range(300, 320)]))
    logs = {ETCD: etcd_start(0), f"{ETCD}/1": etcd_start(320), API: quiet() + refusals}
    [incident] = find_incidents(logs)
    assert (incident.cause, seconds(incident)[0]) == ("crash", 300)


def test_an_error_that_a_process_lived_with_is_not_why_it_vanished(find_incidents):
    error = "remote error: tls: bad certificate"
    noise = "".join(etcd(n, "rejected connection", error=error) for n in range(5, 100, 5))
    [incident] = find_incidents({ETCD: etcd_start(0) + noise, f"{ETCD}/1": etcd_start(110)})
    assert (incident.cause, incident.error, incident.stated) == ("crash", None, False)


def test_an_audit_log_that_spans_a_gap_does_not_make_it_a_death(find_incidents):
    logs = {
        ETCD: etcd_start(0),
        API: server_start(1),
        f"{ETCD}/1": etcd_start(86_401),
        f"{API}/1": server_start(86_402),
        AUDIT: traffic(4, 10) + traffic(86_404, 86_410),
    }
    assert find_incidents(logs) == []


def test_a_machine_that_keeps_going_down_is_one_condition(tmp_path):
    logs = {f"{ETCD}/{n}": etcd_start(n * 100) for n in range(5)}
    logs |= {f"{API}/{n}": server_start(n * 100 + 2) for n in range(5)}
    assert [row["cause"] for row in summary_of(tmp_path, logs).incidents] == ["machine"]


def test_programs_that_end_without_words_when_etcd_does_are_one_incident(tmp_path):
    exited = "{}.service: Main process exited, code=exited, status=2/INVALIDARGUMENT"
    units = ("kube-scheduler", "kube-apiserver", "etcd")
    log = archived(tmp_path / "a.log", "".join(systemd(0, exited.format(unit)) for unit in units))
    assert causes(incidents_in([log], year=2024)) == [("crash", "etcd")]


@pytest.mark.parametrize(("step", "count"), [(15, 0), (0, 1)], ids=["in turn", "together"])
def test_members_that_are_away_in_turn_are_a_rolling_restart(find_incidents, step, count):
    away = 10 if step else 40
    times = sorted((n * step + second, n) for n in range(3) for second in range(away))
    log = "".join(refused(second, f"192.0.2.{n}:2379") for second, n in times)
    assert len(find_incidents({API: quiet() + log + quiet(100, 200)})) == count


@pytest.mark.parametrize(("syncs", "cause"), [(1, "storage_leader"), (4, "storage_disk")])
def test_a_leader_that_is_lost_amid_many_slow_syncs_had_a_slow_disk(find_incidents, syncs, cause):
    log = raft(1, "a", "lost leader {a}") + raft(2, "a", "elected leader {b}")
    [incident] = find_incidents({ETCD: log + slow_syncs(0, syncs, took=3)})
    assert incident.cause == cause


@pytest.mark.parametrize(("tried_at", "cause"), [(40, "machine"), (35, "unknown")])
def test_leaders_that_fail_and_give_up_at_once_show_a_pause(find_incidents, tried_at, cause):
    def leader(name):
        error = f'Get "https://192.0.2.7:6443{LEASE}?timeout=5s": context deadline exceeded'
        tried = klog(tried_at, f"error retrieving resource lock kube-system/{name}: {error}")
        return tried + lost_lease(40, f"kube-system/{name}")

    timeout = 'post-timeout activity - time-elapsed: 2ms, GET "{}/{}" result: <nil>'
    logs = {f"{name}-a": leader(name) for name in ("kube-scheduler", "kube-controller-manager")}
    logs[API] = quiet() + "".join(klog(40, timeout.format(PODS, n)) for n in range(4))
    assert [incident.cause for incident in find_incidents(logs)] == [cause]


@pytest.mark.parametrize(("went_on", "advice"), [(False, "killed"), (True, "load balancer")])
def test_the_way_to_a_server_is_blamed_only_if_it_went_on_logging(tmp_path, went_on, advice):
    logs = {API: quiet() + quiet(10, 90) * went_on, SCHEDULER: renewals(0, 60)}
    [row] = summary_of(tmp_path, logs).incidents
    assert advice in row["next"]


def test_failures_that_begin_as_the_logs_end_are_not_healthy(tmp_path):
    logs = {API: server_start(-600), AUDIT: traffic(0, 60), SCHEDULER: renewals(60, 68)}
    assert summary_of(tmp_path, logs).status == "unknown"


@pytest.mark.parametrize(
    ("client", "code", "length", "status"),
    [
        ("kube-scheduler", 401, 30, "unknown"),
        ("system:kube-scheduler", 403, 4, "healthy"),
        ("stray", 401, 30, "healthy"),
    ],
)
def test_an_audit_log_of_lasting_refusals_is_not_healthy(tmp_path, client, code, length, status):
    refusals = (audit(n, n + 0.01, client, code=code) for n in range(length))
    assert summary_of(tmp_path, {AUDIT: in_order(traffic(0, 60), *refusals)}).status == status


def test_a_client_that_retries_has_one_episode(tmp_path):
    logs = {SCHEDULER: renewals(0, 10) + lost_lease(10), f"{SCHEDULER}/1": renewals(125, 160)}
    logs[SCHEDULER] += renewals(20, 120)
    [row] = summary_of(tmp_path, logs).incidents
    assert row["episodes"] == 1


@pytest.mark.parametrize(("last", "is_said"), [(6, False), (90, True)])
def test_no_lease_is_called_kept_while_the_fault_goes_on(tmp_path, last, is_said):
    failed = (audit(n / 4, n / 4 + 0.01, f"app{n % 3}", code=500) for n in range(24))
    logs = {name: quiet() for name in (SCHEDULER, "kube-controller-manager-a")}
    [row] = summary_of(tmp_path, logs | {AUDIT: in_order(traffic(0, last), *failed)}).incidents
    assert ("No lease was lost" in row["impact"]) == is_said


def test_among_add_ons_one_death_is_nothing_and_two_refused_together_are_an_incident(
    find_incidents,
):
    logs = {
        name: "".join(klog(n, f"{name} failed to list: {REFUSED}") for n in range(20))
        + quiet(100, 200)
        for name in ("shop", "dns")
    }
    found = find_incidents(logs | {"helm": klog(-900, "no such chart", "F")})
    assert causes(found) == [("api_unreachable", "192.0.2.7:6443")]


@pytest.mark.parametrize(("verb", "count"), [("update", 2), ("get", 1)])
def test_a_dead_member_explains_no_stall_after_writes_went_on(find_incidents, verb, count):
    calls = (audit(n, n + 0.01, "kube-scheduler", verb, LEASE) for n in range(0, 200, 2))
    logs = {
        ETCD: etcd_start(-500) + etcd(0, "cannot go on", "fatal"),
        AUDIT: in_order(*calls, held_up(200, 205)),
    }
    assert len(find_incidents(logs)) == count


def test_programs_that_are_stopped_together_again_and_again_are_one_incident(find_incidents):
    closing = (etcd(n * 300 + 250, "closed etcd server", "info") for n in range(3))
    logs = {f"{ETCD}/{n}": etcd_start(n * 300) + line for n, line in enumerate(closing)}
    logs |= {f"{API}/{n}": server_start(n * 300 + 2) + stop(n * 300 + 250) for n in range(3)}
    assert causes(find_incidents(logs)) == [("stopped", ETCD)]


def test_a_restart_that_only_the_audit_log_shows_is_no_pause(tmp_path):
    heartbeats = (audit(n, n + 0.01, "kube-scheduler", "update", LEASE) for n in range(0, 20, 2))
    probes = (audit(45 + n / 10, 45.01 + n / 10, path="/readyz", code=500) for n in range(30))
    events = in_order(traffic(0, 20), traffic(45, 90), *heartbeats, *probes)
    [doubt] = summary_of(tmp_path, {AUDIT: events}).as_dict()["doubts"]
    assert "an API server that starts" in doubt["headline"]


def test_requests_that_fail_with_an_error_of_their_own_show_no_pause(find_incidents):
    error = "etcdserver: mvcc: database space exceeded"
    failed = (audit(40, 40.01 + n / 100, f"app{n}", code=500, error=error) for n in range(9))
    found = find_incidents({AUDIT: in_order(traffic(0, 20), traffic(40, 60), *failed)})
    assert causes(found) == [("storage_unreachable", None)]


def test_a_refused_certificate_and_its_expiry_are_one_incident(find_incidents):
    expired = "x509: certificate has expired or is not yet valid"
    error = f'"Unable to authenticate the request" err="{expired}"'
    log = "".join(
        klog(n, error) + refused(n + 0.5, error="remote error: tls: bad certificate") * (n > 9)
        for n in range(60)
    )
    assert causes(find_incidents({API: quiet() + log})) == [("access", None)]


def test_a_verdict_names_the_filter_that_it_was_reached_with():
    log = Path(__file__).parents[1] / "examples/apiserver.log"
    assert (
        "filters: --only leaves incidents out" in klog2otel.summarize(log, only="stalls").conclusion
    )


def own_probes(first, last):
    """What a starting server asks itself."""
    times = (n / 10 for n in range(first * 10, last * 10))
    return "".join(audit(t, t + 0.01, "system:apiserver", path="/readyz", code=500) for t in times)


def test_starts_that_only_the_audit_log_shows_do_not_add_up_to_an_incident(find_incidents):
    events = in_order(traffic(0, 90), own_probes(0, 12), own_probes(24, 36))
    assert find_incidents({AUDIT: events}) == []


def test_a_start_does_not_lengthen_the_unreadiness_that_follows_it(find_incidents):
    probes = (audit(t, t + 0.01, "kubelet", path="/readyz", code=500) for t in range(15, 60, 3))
    [incident] = find_incidents({AUDIT: in_order(traffic(0, 90), own_probes(0, 5), *probes)})
    assert round(seconds(incident)[0]) == 15


def test_a_start_that_never_gets_ready_is_an_incident(find_incidents):
    [incident] = find_incidents({AUDIT: in_order(traffic(0, 40), own_probes(0, 40))})
    assert incident.ongoing


def test_an_audit_log_that_ends_in_refusals_of_a_leader_is_not_healthy(tmp_path):
    refusals = (audit(t, t + 0.01, "kube-scheduler", code=401) for t in range(52, 60))
    summary = summary_of(tmp_path, {AUDIT: in_order(traffic(0, 60), *refusals)})
    assert summary.as_dict()["status"] == "unknown"


def test_a_panic_is_told_as_one_though_the_logger_printed_it_first(tmp_path):
    log = etcd_start(0) + etcd(5, "no such peer", "panic") + "panic: no such peer\n"
    [incident] = summary_of(tmp_path, {ETCD: log}).as_dict()["incidents"]
    assert "panic" in incident["headline"]
    assert "stack trace" in incident["next"]


def test_answers_with_only_the_last_words_of_an_error_belong_to_it(find_incidents):
    whole = 'unable to transform key "/registry/secrets/shop/a": invalid padding on input'
    errors = [whole, "Internal error occurred: invalid padding on input"] * 12
    failed = (audit(9 + n, 9.01 + n, code=500, error=error) for n, error in enumerate(errors))
    [incident] = find_incidents({AUDIT: in_order(traffic(0, 60), *failed)})
    assert (incident.error.name, incident.failed_request_count) == ("undecryptable", 24)


def test_slight_symptoms_of_two_kinds_do_not_add_up_to_an_incident(find_incidents):
    stray = audit(10, 10.01, path="/readyz", code=500), audit(45, 45.01, code=500)
    assert find_incidents({AUDIT: in_order(traffic(0, 120), *stray)}) == []


def test_a_bare_log_of_k3s_is_one_program_before_its_first_line_too(tmp_path):
    first = f'time="{stamp(20)}" level=info msg="Starting k3s v1.30.6+k3s1 (5b1c77d0)"\n'
    log = server_start(-300) + klog(10, "no such table", "F") + first + server_start(21)
    (tmp_path / "node.log").write_text(log)
    summary = klog2otel.summarize(tmp_path / "node.log", year=2024)
    [incident] = summary.as_dict()["incidents"]
    assert (incident["culprit"], incident["ongoing"]) == ("k3s", False)
    assert "servers" not in str(summary)


def test_a_bootstrap_of_openshift_that_gives_up_is_an_incident(tmp_path):
    words = "Error: waiting for pods: timed out waiting for the condition"
    log = systemd(5, words).replace("systemd[1]", "bootkube.sh[41]")
    log += systemd(5, "bootkube.service: Main process exited, code=exited, status=1/FAILURE")
    (tmp_path / "journal.txt").write_text(log)
    [incident] = klog2otel.summarize(tmp_path / "journal.txt", year=2024).as_dict()["incidents"]
    assert (incident["cause"], incident["culprit"]) == ("crash", "bootkube")
