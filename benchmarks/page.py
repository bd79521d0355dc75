"""How quickly the page opens and zooms, in headless Chromium."""

import shutil
import statistics
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measuring import KLOG2OTEL, seconds_and_peak, show

_ZOOM = """async () => {
  const canvas = document.getElementById("timeline"), frames = [];
  const { left, top, width } = canvas.getBoundingClientRect();
  for (let step = 0; step < 120; step++) {
    const began = performance.now();
    const at = { clientX: left + width / 2, clientY: top + 60, ctrlKey: true };
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: step < 60 ? -20 : 20, ...at }));
    await new Promise(requestAnimationFrame);
    frames.push(performance.now() - began);
  }
  return frames;
}"""


def measure_page(log: Path) -> None:
    chromium = shutil.which("chromium")
    if not chromium or not find_spec("playwright"):
        return show("page", "not run: it needs Chromium and `make install EXTRAS=dev`")
    from playwright.sync_api import sync_playwright

    file = log.with_suffix(".html")
    written, peak = seconds_and_peak([KLOG2OTEL, "view", log, "--no-open", "-o", file])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        openings = []
        for _ in range(3):
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            began = time.perf_counter()
            page.goto(file.as_uri())
            page.wait_for_selector("body[aria-busy=false]")
            openings.append(time.perf_counter() - began)
        frames = sorted(page.evaluate(_ZOOM))
    show(
        "page of 50,000 blocks",
        f"{file.stat().st_size / 1e6:.0f} MB, written in {written:.1f} s with {peak:.0f} MB held,"
        f" opens in {statistics.median(openings):.2f} s;"
        f" a zoom frame takes {statistics.median(frames):.0f} ms,"
        f" 95% within {frames[len(frames) * 95 // 100]:.0f} ms",
    )
