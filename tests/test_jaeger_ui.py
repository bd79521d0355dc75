"""The links that `send` prints and the page holds, opened in Jaeger's real UI."""

import re

import pytest
from support.jaeger_ui import JAEGER_UI, jaeger_ui, search_results, trace_title
from support.logs import EXAMPLE, cli, printed_links


@pytest.fixture
def ui(jaeger, browser):
    if not JAEGER_UI.exists():
        pytest.skip("needs Jaeger's UI: run `make jaeger-ui`")
    with jaeger_ui(jaeger, browser) as served:
        yield served


@pytest.fixture
def old_log(tmp_path):
    """Years past the two days that the UI searches by itself."""
    (tmp_path / "old.log").write_text(EXAMPLE.read_text().replace("2026", "2021"))
    return tmp_path / "old.log"


@pytest.mark.parametrize("flags", [[], ["--redact"], ["--shift-to-now"]], ids=str)
def test_every_printed_link_opens_what_it_describes(jaeger, ui, old_log, flags):
    links = printed_links(cli("send", old_log, *flags, "--endpoint", jaeger.http, "--ui", ui.url))
    assert {"startup", "stall", "search", "slowest"} <= {label for label, _, _ in links}
    for label, url, description in links:
        page = ui.open(url)
        if label == "search":
            assert len(search_results(page)) == int(description.split()[0])
        else:
            assert re.split(r" on |, \d{4}-", description)[0] in trace_title(page)
