import io
import shutil

import pytest

import klog2otel
from browser.viewing import OpenPage


@pytest.fixture(scope="package")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or pytest.skip("needs Chromium")
    expect.set_options(timeout=6_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="package")
def tabs(chromium):
    """Opening a tab is slow, so the tests share one that has a mouse and one that is a phone."""
    options = {
        False: {"viewport": {"width": 1280, "height": 1100}},
        True: {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True},
    }
    return {phone: chromium.new_page(**given) for phone, given in options.items()}


@pytest.fixture
def show(tabs, tmp_path):
    """Opens the page of a log. Any console message or request fails the test."""
    opened = []

    def open_page(source, fragment="", phone=False, scheme="light", **options):
        file = tmp_path / f"{len(opened)}.html"
        log = io.StringIO(source) if isinstance(source, str) else source
        file.write_text(klog2otel.render_page(log, **options), encoding="utf-8")
        if opened:
            opened[-1].close()
        opened.append(OpenPage(tabs[phone], file.as_uri(), fragment, scheme))
        return opened[-1]

    yield open_page
    if opened:
        opened[-1].close()
