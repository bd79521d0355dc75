from datetime import datetime
from itertools import combinations

import pytest
from support.incidents import written
from support.logs import DEMO, EXAMPLE, archived, block, get, line, many
from support.troubles import LEASE, PODS, audit, in_order, klog, slow_syncs, traffic

from browser.viewing import expect, held, middle_of, on_pod, recording

WHOLE = "2026-12-25 09:53:10 to 09:54:04, UTC"


def overlap(one, other):
    (left, top, width, height), (x, y, across, down) = one["box"], other["box"]
    return min(left + width - x, x + across - left, top + height - y, y + down - top) > 0.5


def test_dragging_does_what_the_hint_says(show):
    page = show(EXAMPLE)
    shown = page.locator("#range")
    expect(page.locator("#hint")).to_contain_text("Drag to choose a range · Shift-drag to pan")
    expect(shown).to_have_text(WHOLE)
    page.drag("#timeline", 0.25, 0.5)
    expect(shown).to_contain_text("09:53:24 to 09:53:37")
    page.keyboard.down("Shift")
    page.drag("#timeline", 0.75, 0.25)
    page.keyboard.up("Shift")
    expect(shown).to_contain_text("09:53:30 to 09:53:44")
    page.drag("#timeline", 0.5, 0.99)
    expect(shown).to_contain_text("09:53:37 to 09:53:44")
    page.click("#reset")
    expect(shown).to_have_text(WHOLE)
    page.drag("#overview", 0.5, 0.75)
    expect(shown).to_contain_text("09:53:37 to 09:53:51")


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(show):
    page = show(EXAMPLE)
    page.hover("#timeline")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator("#range")).not_to_have_text(WHOLE)
    zoomed, scrolled = page.inner_text("#range"), page.evaluate("scrollY")
    page.mouse.wheel(0, 60)
    expect(page.locator("html")).to_have_js_property("scrollTop", scrolled + 60)
    assert page.inner_text("#range") == zoomed


def test_the_keys_are_shown_and_zoom_on_the_selection(show):
    page = show(many(30))
    expect(page.locator("#hint kbd")).to_have_text(list("+−←→↑↓0"))
    page.focus("#timeline")
    for key in ("ArrowDown", "ArrowDown", *"+++++"):
        page.keyboard.press(key)
    (bar,) = page.drawn(role="bar")
    assert bar["id"] in page.fragment
    assert abs(middle_of(bar)["x"] - page.locator("#timeline").bounding_box()["width"] / 2) < 1
    page.keyboard.press("0")
    expect(page.locator("#count")).to_have_text("30 of 30")


def test_a_bar_has_a_tooltip_and_opens_its_trace(show):
    page = show(get(1, 0, 900))
    (bar,) = page.drawn(role="bar")
    page.hover("#timeline", position=middle_of(bar))
    expect(page.locator("#tooltip")).to_contain_text("Get pods · 900 ms")
    page.click_on(bar)
    assert page.fragment == f"#trace={bar['id']}"


def test_each_label_and_cross_selects_its_own_item(show):
    page = show(EXAMPLE)
    crosses = page.drawn(role="cross")
    labels = [it for it in page.drawn(role="label") if it["kind"] != "request" or it["failed"]]
    assert len(crosses) == 4 and len(labels) >= 6
    for drawn in crosses + labels:
        page.click_on(drawn)
        assert page.fragment == f"#trace={drawn['id']}"


def test_a_stall_inside_a_startup_can_be_picked_and_no_label_lies_over_another_item(show):
    begun = (
        line(-1000, "external host was not specified, using 10.0.0.1")
        + line(-900, "Version: v1.28.3")
        + line(-500, "Serving securely on [::]:6443")
    )
    ready = line(9000, 'Resetting endpoints for master service "kubernetes" to [10.0.0.1]')
    page = show(begun + held(4) + held(4, 10, 4300, 5000) + ready)
    (startup,) = page.drawn(role="event", kind="startup")
    stall = page.drawn(role="event", kind="stall")[0]
    assert startup["start"] < stall["start"] < startup["start"] + startup["length"]
    for event in (stall, startup):
        page.click_on(event)
        expect(page.title_of_details).to_have_text(event["name"])
    drawn = [it for it in page.drawn() if it["role"] != "cross"]
    assert not [1 for a, b in combinations(drawn, 2) if a["id"] != b["id"] and overlap(a, b)]


def test_the_legend_follows_the_zoom(show):
    page = show(EXAMPLE)
    expect(page.locator("#legend")).to_contain_text("webhooks 15%")
    page.drag("#timeline", 0.09, 0.14)
    expect(page.locator("#legend")).to_contain_text("webhooks 99%")


def test_times_follow_a_daylight_saving_change(show):
    before, after = datetime(2024, 3, 30, 22), datetime(2024, 3, 31, 8)
    page = show(many(1, base=before) + many(1, 1, base=after), timezone="Europe/Berlin")
    expect(page.locator("#range")).to_contain_text("2024-03-30 21:51:53 to 2024-03-31 08:08:08")
    expect(page.rows.locator("td:first-child")).to_have_text(
        ["03-30 22:00:00.000", "03-31 08:00:02.000"]
    )
    ticks = page.evaluate("""async () => {
        const { ticksOf } = await import("page/axis.js");
        return ticksOf((await import("page/data.js")).wholeRange, 800).map((tick) => tick.label);
    }""")
    assert [tick[6:] for tick in ticks] == ["22:00", "00:00", "04:00", "06:00", "08:00"]


def test_servers_are_labelled_in_order_and_the_quiet_ones_folded(show):
    logs = {"api-10": held(20), "api-2": held(20, 30, 0, 3000), "api-1": block(99, 0, 600)}
    page = show("".join(on_pod(pod, log) for pod, log in logs.items()))
    groups = page.locator(".group button")
    expect(groups).to_contain_text(["api-11 slow", "api-220 slow", "api-1020 slow"])
    expect(page.locator(".group [aria-expanded=true]")).to_contain_text(["api-10"])
    assert len(page.drawn(role="label", kind="request", server="api-10")) == 20
    assert page.drawn(role="bar", server="api-2")
    assert not page.drawn(role="label", kind="request", server="api-2")

    groups.nth(1).press("Enter")
    expect(groups.nth(1)).to_be_focused()
    assert len(page.drawn(role="label", kind="request", server="api-2")) == 20
    groups.nth(2).click()
    page.load(page.fragment)
    expect(page.locator(".group [aria-expanded=true]")).to_contain_text(["api-2"])


def test_the_group_in_view_gets_the_room(show):
    page = show(on_pod("early", held(20)) + on_pod("late", held(20, 30, 60_000, 63_000)))
    expect(page.locator(".group [aria-expanded=true]")).to_contain_text(["early"])
    page.drag("#timeline", 0.8, 0.99)
    expect(page.locator(".group [aria-expanded=true]")).to_contain_text(["late"])


def test_diamonds_and_bands_have_a_legend(show):
    page = show(DEMO, "#all")
    legend = page.locator("#event-legend li")
    expect(legend.filter(has=page.locator(".band"))).to_contain_text(["incident", "waiting"])
    expect(legend.filter(has=page.locator(".diamond"))).to_contain_text(["symptom"])
    expect(show(many(3)).locator("#event-legend .diamond")).to_have_count(0)


def test_long_names_keep_their_node(show):
    nodes = [f"gke-production-europe-west4-default-pool-5f3a9c1e-{end}" for end in ("x7k2", "m4q9")]
    page = show(
        "".join(on_pod(f"kube-apiserver-{node}", many(1, n)) for n, node in enumerate(nodes))
    )
    expect(page.locator(".group b")).to_have_text(["kube-apiserver"] * 2)
    for part in (".group", "#requests small"):
        name = page.locator(f"{part} .name", has_text="x7k2")
        assert name.locator("span").first.evaluate("it => it.scrollWidth > it.clientWidth")
        expect(name.locator("span").last).to_contain_text("x7k2")
        expect(name.locator("span").last).to_be_in_viewport(ratio=0.98)


def test_the_culprit_has_its_own_colour_and_labels(show, shared):
    page = show(recording(shared, "noisy-client"))
    for legend in ("#legend", "#traffic-legend"):
        swatch = page.locator(f"{legend} li", has_text="inventory-sync").locator("i")
        assert "culprit" in swatch.get_attribute("style")
    colours = page.evaluate("""async () => {
        const { requests } = await import("page/data.js");
        const { colourOf } = await import("page/shapes.js");
        return requests.filter((item) => colourOf(item) === "culprit").map((item) => item.client);
    }""")
    assert set(colours) == {"inventory-sync"}
    assert any("inventory-sync" in it["text"] for it in page.drawn(role="label", kind="request"))


def states(page, server):
    """Each state that is drawn, with its start and its length in seconds."""
    drawn = [it for it in page.drawn(kind="state") if it["role"] != "label"]
    origin = min(it["start"] for it in drawn)
    return [
        (it["name"], round((it["start"] - origin) / 1000), round(it["length"] / 1000))
        for it in sorted(drawn, key=lambda it: it["start"])
        if it["server"] == server
    ]


def test_time_without_a_log_does_not_look_like_health(show, tmp_path):
    def lines(*seconds):
        return "".join(line(second * 1000, "hello") for second in seconds)

    logs = {"api-1": lines(0, 100), "api-2": lines(30, 50)}
    page = show([archived(tmp_path / pod, on_pod(pod, log)) for pod, log in logs.items()])
    assert states(page, "api-1") == [("running", 0, 100)]
    assert states(page, "api-2") == [("no log", 0, 30), ("running", 30, 20), ("no sign", 50, 50)]
    expect(page.locator("#event-legend li")).to_have_text(["running", "no sign of it", "no log"])
    page.hover("#timeline", position=middle_of(page.drawn(name="no log")[0]))
    expect(page.locator("#tooltip")).to_contain_text("nothing is known")
    page = show("".join(on_pod(pod, log) for pod, log in logs.items()))
    assert not page.drawn(name="no log")


def test_a_missing_part_of_a_rotated_log_shows(show, tmp_path):
    folder = tmp_path / "kube-system_kube-apiserver-a_1" / "kube-apiserver"
    archived(folder / "0.log.20240305-120100", line(0, "hello") + line(50_000, "hello"))
    archived(folder / "0.log", line(900_000, "hello") + line(950_000, "hello"))
    page = show(sorted(folder.iterdir()))
    assert states(page, page.drawn()[0]["server"]) == [
        ("running", 0, 50),
        ("no sign", 50, 850),
        ("running", 900, 50),
    ]


def test_an_orderly_restart_shows_no_fault(show, shared):
    page = show(sorted((shared / "outages" / "maintenance").glob("*/**/*.log*")))
    assert [name for name, _, _ in states(page, "etcd-cp-2")][:3] == [
        "running",
        "stopped",
        "running",
    ]
    assert not page.drawn(role="event", failed=True)
    expect(page.locator("#endings tr").first).to_contain_text("was stopped in order")


def test_nothing_runs_on_a_machine_that_is_paused(show, shared):
    page = show(sorted((shared / "outages" / "machine-paused").glob("*/**/*.log*")))
    for server in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        drawn = states(page, f"{server}-cp-1")
        assert [length for name, _, length in drawn if name == "paused"] == [42]
        assert sum(length for name, _, length in drawn if name == "running") < 25
    expect(page.locator("#event-legend")).to_contain_text("paused")


@pytest.mark.parametrize(
    ("meanwhile", "paused"),
    [("", {"kube-apiserver-a", "etcd-a"}), (slow_syncs(20, 1), {"kube-apiserver-a"})],
    ids=["the machine", "the server alone"],
)
def test_a_pause_is_drawn_only_for_what_stood_still(show, tmp_path, meanwhile, paused):
    timeout = 'post-timeout activity - time-elapsed: 2ms, GET "{}/{}" result: <nil>'
    woke = "".join(klog(40 + n / 100, timeout.format(PODS, n)) for n in range(4))
    woke += klog(
        40, "apiserver received an error that is not an metav1.Status: context deadline exceeded"
    )
    before, after = klog(-20, "hello"), klog(60, "hello")
    logs = {
        "kube-apiserver-a": before + woke + after,
        "audit/kube-apiserver-a": in_order(traffic(-20, 0), traffic(41, 60)),
        "etcd-a": before + meanwhile + after,
        "etcd-b": before + after,
    }
    page = show(written(tmp_path, logs), "#all")
    assert {it["server"] for it in page.drawn(name="paused")} == paused
    assert states(page, "etcd-b") == [("running", 0, 80)]


def test_a_silence_in_an_audit_log_is_not_drawn_as_running(show, tmp_path):
    heartbeats = (audit(n, n + 0.01, "kube-scheduler", "update", LEASE) for n in range(0, 20, 2))
    events = in_order(traffic(0, 20), traffic(45, 60), *heartbeats)
    page = show(written(tmp_path, {"audit/kube-apiserver-a": events}), "#all")
    drawn = states(page, page.drawn(kind="state")[0]["server"])
    assert drawn == [("running", 0, 20), ("no sign", 20, 25), ("running", 45, 15)]


def test_a_silent_death_is_not_dated_at_the_last_line(show, shared):
    page = show(sorted((shared / "outages" / "data-damaged").glob("*/**/*.log*")))
    assert [name for name, _, _ in states(page, "etcd-cp-1") if name in ("died", "dead")] == [
        "died",
        *["dead"] * 3,
    ]
    expect(page.locator("#endings tr").first).to_contain_text("at some time before its next start")


def test_the_control_plane_comes_first_and_a_quiet_client_has_no_lane(show, tmp_path):
    failed = (
        'Failed to update lock: Put "https://10.0.0.1/apis/x/leases/a": context deadline exceeded'
    )
    logs = {
        "kube-apiserver": many(2),
        "cart": line(0, "hello") + line(3000, "hello"),
        "billing": line(0, failed, "E", "leaderelection.go:369"),
    }
    page = show(
        [archived(tmp_path / name, on_pod(f"{name}-1", log, name)) for name, log in logs.items()]
    )
    expect(page.locator(".group b")).to_have_text(["kube-apiserver-1", "billing-1"])


def test_no_state_is_claimed_outside_the_time_that_was_asked_for(show, shared):
    page = show(recording(shared, "crash-loop"), "#all", until="2026-12-25T14:41:57Z")
    drawn = page.drawn(kind="state")
    until = datetime.fromisoformat("2026-12-25T14:41:57Z").timestamp() * 1000
    assert max(it["start"] + it["length"] for it in drawn) == pytest.approx(until, abs=1)
    assert sum(it["name"] == "dead" and it["role"] == "event" for it in drawn) == 1
