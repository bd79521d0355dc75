"""The top of the page, on recordings of real control planes and on small logs."""

from support.logs import DEMO, EXAMPLE, block, line, many

import klog2otel
from browser.viewing import expect, on_pod, recording


def test_the_worst_incident_is_a_chain_whose_links_open_their_lines(show, shared):
    page = show(recording(shared, "etcd-freeze"))
    expect(page.locator("h1")).to_contain_text("for 13 s from 14:37:46")
    lost = page.locator(".chain .link", has_text="kube-system/kube-scheduler").first
    expect(lost.locator(".server")).to_have_text("kube-scheduler-cp-1")
    expect(lost.locator("code")).to_be_hidden()
    lost.locator("summary").press("Enter")
    expect(lost.locator("code")).to_be_visible()
    expect(lost.locator("code")).to_contain_text("failed to renew lease")
    page.get_by_text("The evidence").click()
    expect(page.locator(".evidence")).to_contain_text("retrying of unary invoker failed")
    page.get_by_text("The worst requests that it held").click()
    page.locator(".held button").first.press("Enter")
    expect(page.title_of_details).to_be_in_viewport()
    expect(page.locator(".chips")).to_contain_text("status504")
    page.get_by_role("button", name="Held by the incident “slow storage”").click()
    expect(page.title_of_details).to_have_text("slow storage")

    page.click("#reset")
    marks = {(mark["server"], mark["name"]): mark for mark in page.drawn(role="event")}
    for server in ("kube-scheduler-cp-1", "kube-controller-manager-cp-1"):
        assert {(server, "lease lost"), (server, "dead")} <= marks.keys()
    assert ("kube-apiserver-cp-1", "dead") not in marks
    page.click_on(marks["kube-scheduler-cp-1", "lease lost"])
    expect(page.locator("#detail .raw")).to_contain_text("failed to renew lease")


def test_a_request_runs_down_into_etcd(show):
    page = show(DEMO)
    expect(page.locator("h1")).to_contain_text("disk was slow on etcd-cp-1")
    assert page.drawn(role="event", name="slow sync", server="etcd-cp-1", count=11)
    page.fill("#text", "deployments/scale 200")
    expect(page.locator("#count")).to_contain_text("2 of")
    page.click_on(page.drawn(role="bar", kind="datastore")[-1])
    expect(page.title_of_details).to_have_text("Patch deployments/scale")
    expect(page.locator(".chips dt")).to_have_text(["status", "user", "client", "server"])
    expect(page.locator("#detail .legend")).to_contain_text(["storage", "inside the datastore"])
    colours = [
        page.locator(".span", has_text=name).locator("i").first.get_attribute("style")
        for name in ("Patch deployments/scale", "etcd transaction")
    ]
    assert "--storage" in colours[0] and "--datastore" in colours[1]

    page.click("#reset")
    page.click_on(page.drawn(role="event", kind="boot")[0])
    expect(page.locator("#detail .who")).to_contain_text(["etcd-cp-1", "kube-apiserver-cp-1"])
    expect(page.locator("#errors")).to_contain_text("waiting for ReadIndex response")


def test_three_servers_of_which_one_is_slow(show, shared):
    page = show(recording(shared, "one-bad-server"))
    expect(page.locator("#story .bar")).to_contain_text("on kube-apiserver-cp-2")
    expect(page.locator("#story")).to_contain_text("inferred")
    expect(page.locator(".group b")).to_have_text(
        [
            "control plane",
            "etcd-cp-1",
            *(f"kube-apiserver-cp-{number}" for number in (1, 2, 3)),
            "kube-controller-manager-cp-1",
            "kube-scheduler-cp-2",
        ]
    )
    expect(page.locator(".group [aria-expanded=true]")).to_contain_text(["cp-260 slow, 6 failed"])
    expect(page.locator("#traffic-legend")).to_contain_text("kube-controller-manager")
    spared = page.locator(".group", has_text="kube-apiserver-cp-1").bounding_box()
    page.mouse.move(spared["x"] + spared["width"] / 2, spared["y"] + spared["height"] - 3)
    expect(page.locator("#tooltip")).to_contain_text("Requests in 5 s from 14:43:10")
    expect(page.locator("#tooltip")).to_contain_text("kube-controller-manager: ")


def test_elections_are_marked_on_each_member(show, shared):
    page = show(recording(shared, "etcd-leader-etcd3.6"))
    elected = page.drawn(role="event", name="election")
    assert {mark["server"] for mark in elected} >= {"etcd-cp-1", "etcd-cp-2"}


def test_another_incident_can_be_chosen(show):
    page = show(EXAMPLE)
    expect(page.locator("#story .kind").first).to_contain_text("The worst of")
    page.locator("#incidents button", has_text="mutate.example.com").click()
    expect(page.locator("h1")).to_contain_text("mutate.example.com")
    expect(page.title_of_details).to_have_text("webhook: mutate.example.com")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("Storage")


def test_a_webhook_card_leads_to_its_line_and_leaves_no_other_trace_open(show):
    failed = 'Failed calling webhook, failing open a.example.com: failed calling webhook "a.example.com": EOF'
    page = show(many(40) + line(100_000, failed, "W", "dispatcher.go:210") + many(1, 60))
    page.rows.first.click()
    page.locator(".finding.webhook").get_by_text("Zoom to it").click()
    expect(page.title_of_details).to_have_text("webhook failed open")
    assert page.drawn(role="event", name="webhook failed open")


def test_a_healthy_log_says_so(show, shared):
    page = show(recording(shared, "healthy"))
    expect(page.locator("#story[data-tells=health] h1")).to_contain_text("no incident")
    expect(page.title_of_details).to_have_text("control plane boot")
    assert not page.drawn(failed=True)


def test_an_empty_page_says_what_was_given_and_what_to_fetch(show, tmp_path):
    (tmp_path / "app.log").write_text(line(0, "hello"))
    page = show(tmp_path / "app.log")
    expect(page.locator("#story[data-tells=nothing]")).to_contain_text("Given: app.log.")
    expect(page.locator("#unseen")).to_contain_text("Give the logs of kube-apiserver")
    expect(page.locator("#notes")).to_contain_text("name no year")
    expect(show("", report=klog2otel.Report()).locator("#timeline")).to_be_hidden()


def test_a_paste_with_no_time_has_a_story_and_no_timeline(show):
    page = show("panic: runtime error: invalid memory address\n", report=klog2otel.Report())
    expect(page.locator("h1")).to_be_visible()
    assert "1970" not in page.inner_text("body")


def test_the_filters_of_the_command_are_named(show):
    page = show(many(5) + block(9, 20_000, 24_000), min_duration="3s")
    expect(page.locator("#notes")).to_contain_text("--min-duration")
    expect(page.locator("#notes")).to_contain_text("It shows 1 of the 6 slow blocks")
    assert "Filtered by" in page.inner_text("#heading")
    page = show(EXAMPLE, only="stalls")
    expect(page.locator("#notes")).to_contain_text("made with --only stalls")
    expect(page.locator("#story[data-tells=nothing]")).to_contain_text("within these filters")
    assert len(page.drawn(role="event", kind="stall")) == 3


def test_redacting_and_shifting_reach_every_part(show):
    page = show(DEMO, redact=True, shift_to_now=True)
    everything = page.everything()
    assert [name for name in ("cp-1", "shop", "db-operator", "127.0.0") if name in everything] == []
    times = page.evaluate("""async () => {
        const { page, items } = await import("page/data.js");
        const lines = page.incidents[0].evidence.map((line) => line.time);
        const all = [...items.filter((item) => item.name !== "no sign").map((item) => item.start), ...lines, page.rates[0].bins[0][0], Date.parse(page.errors[0].first)];
        return all.map((time) => Date.now() - time);
    }""")
    assert max(times) - min(times) < 70_000 and min(times) > 0


def test_a_crash_loop_gives_each_death_its_reason_and_lists_each_error_once(show, shared):
    page = show(recording(shared, "crash-loop"))
    reasons = ["context deadline exceeded", "no such file", "address already in use"]
    expect(page.locator("h1")).to_contain_text("3 times")
    expect(page.locator(".chain p")).to_contain_text(reasons)
    expect(page.locator("#endings td:nth-child(3)")).to_contain_text(reasons)
    expect(page.locator("#endings tr", has_text="exited while starting")).to_have_count(3)
    deaths = page.drawn(role="event", name="dead", server="kube-apiserver-cp-1")
    assert len(deaths) == 3
    page.click_on(deaths[1])
    expect(page.locator("#detail .raw")).to_contain_text(reasons[1])
    citations = page.locator("#errors small").all_inner_texts()
    assert len(citations) == len(set(citations)) > 3


def test_why_there_is_little_to_show_stands_above_the_timeline(show):
    page = show(EXAMPLE)
    expect(page.locator("#unseen")).to_contain_text("add the audit log")
    assert page.locator("#unseen").bounding_box()["y"] < page.locator("#plot").bounding_box()["y"]


def test_the_storys_text_can_be_selected(show):
    page = show(DEMO)
    for text in (".chain p", ".chain code"):
        box = page.locator(text).first.bounding_box()
        page.mouse.move(box["x"] + 55, box["y"] + 10)
        page.mouse.down()
        page.mouse.move(box["x"] + 170, box["y"] + 10, steps=2)
        page.mouse.up()
        selected = page.evaluate("String(getSelection())")
        assert len(selected) > 10 and selected in page.locator(text).first.inner_text()


def test_the_story_is_copied_as_markdown(show):
    page, draft = show(EXAMPLE), klog2otel.summarize(EXAMPLE).as_markdown()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_text("Copy as Markdown").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == draft
    page.evaluate("delete Navigator.prototype.clipboard")  # as over plain HTTP
    page.get_by_text("Copy as Markdown").click()
    expect(page.locator("#story textarea")).to_have_value(draft)


def test_the_list_names_each_incidents_server_and_keeps_its_selection_in_view(show):
    def failing(n):
        text = f'failing closed w{n}.test: failed calling webhook "w{n}.test": EOF'
        return "".join(
            line(n * 3_600_000 + ms, f"Failed calling webhook, {text}", "W", "dispatcher.go:225")
            for ms in range(0, 20_000, 2000)
        )

    page = show("".join(on_pod(f"api-{n % 2}", failing(n)) for n in range(9)))
    expect(page.locator("#incidents button", has_text="w3.test")).to_contain_text("api-1")
    last = page.locator("#incidents button").last
    last.click()
    expect(page.locator("#story .kind")).to_have_text("Incident 9 of 9")
    expect(last).to_be_in_viewport(ratio=0.95)
    expect(last).to_be_focused()
    page.load(page.fragment)
    expect(last).to_be_in_viewport(ratio=0.95)


def test_the_line_of_an_inferred_root_is_not_shown_as_its_proof(show, shared):
    page = show(sorted((shared / "outages" / "server-killed").glob("*/**/*.log*")))
    expect(page.locator(".chain .root")).to_be_visible()
    expect(page.locator(".chain .root code")).to_be_hidden()
