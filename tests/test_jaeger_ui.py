"""The links that `send` prints and the page holds, opened in Jaeger's real UI."""

import re

import pytest
from support.jaeger_ui import JAEGER_UI, jaeger_ui, search_results, span_rows, trace_title
from support.logs import DEMO, EXAMPLE, cli, printed_links

WITH_EACH_FLAG = pytest.mark.parametrize("flags", [[], ["--redact"], ["--shift-to-now"]], ids=str)


@pytest.fixture
def ui(jaeger, browser):
    if not JAEGER_UI.exists():
        pytest.skip("needs Jaeger's UI: run `make jaeger-ui`")
    with jaeger_ui(jaeger, browser) as served:
        yield served


def sent(logs, flags, jaeger, ui):
    return printed_links(cli("send", logs, *flags, "--endpoint", jaeger.http, "--ui", ui.url))


@WITH_EACH_FLAG
def test_every_printed_link_opens_what_it_describes(jaeger, ui, flags):
    links = sent(DEMO, flags, jaeger, ui)
    labels = ["boot", "startup", "incident", "stall", "search", "search", "search", "slowest"]
    assert [label for label, _, _ in links] == labels
    for label, url, description in links:
        with ui.open(url) as page:
            if label == "search":
                assert len(search_results(page)) == int(description.split()[0])
            else:
                assert re.split(r" on |, \d{4}-", description)[0] in trace_title(page)
            if label == "boot":
                assert len({service for service, _ in span_rows(page)}) == 4
            if label == "slowest":
                assert ("etcd", "process raft request") in span_rows(page)


def test_the_search_link_finds_traces_that_are_years_old(jaeger, ui, tmp_path):
    (tmp_path / "old.log").write_text(EXAMPLE.read_text().replace("2026", "2021"))
    links = sent(tmp_path / "old.log", [], jaeger, ui)
    ((url, description),) = [link[1:] for link in links if link[0] == "search"]
    assert " 2021-" in description
    assert len(search_results(ui.open(url))) == int(description.split()[0]) > 50


@WITH_EACH_FLAG
def test_the_pages_link_opens_the_same_trace(jaeger, ui, tmp_path, flags):
    sent(DEMO, flags, jaeger, ui)
    cli("view", DEMO, *flags, "--ui", ui.url, "--no-open", "-o", tmp_path / "page.html")
    page = ui.open((tmp_path / "page.html").as_uri())
    page.locator("#requests tbody tr").first.click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the trace").click()
    assert page.locator("#detail h2").inner_text() in trace_title(opened.value)
