"""Takes the README's two pictures from the recording beside this file. Run `make pictures`."""

import tempfile
from pathlib import Path

from playwright.sync_api import Browser
from support.browser import chromium
from support.jaeger import JAEGER, Jaeger
from support.jaeger_ui import jaeger_ui, tidy_for_a_picture

import klog2otel

RECORDING = Path(__file__).with_name("slow-disk")
DOCS = Path(__file__).parents[1] / "docs"
WIDTH = 1280


def picture_the_page(browser: Browser) -> None:
    page = browser.new_page(viewport={"width": WIDTH, "height": 900}, color_scheme="light")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "page.html")
        file.write_text(klog2otel.render_page(RECORDING), encoding="utf-8")
        page.goto(file.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
    bottom = page.evaluate("document.getElementById('columns').offsetTop - 1")
    top_part = {"x": 0, "y": 0, "width": WIDTH, "height": bottom}
    page.screenshot(path=DOCS / "view.png", full_page=True, clip=top_part)


def picture_jaeger(browser: Browser) -> None:
    (boot,) = (trace for trace in klog2otel.read(RECORDING, only="all") if trace.kind == "boot")
    with Jaeger(JAEGER) as jaeger, jaeger_ui(jaeger, browser, WIDTH, 790) as ui:
        klog2otel.send([boot], jaeger.http)
        page = ui.open(f"{ui.url}/trace/{boot.trace_id}")
        tidy_for_a_picture(page)
        page.screenshot(path=DOCS / "jaeger.png")


if __name__ == "__main__":
    with chromium() as browser:
        picture_the_page(browser)
        picture_jaeger(browser)
