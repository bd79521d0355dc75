"""A page in a browser tab, and the things that a reader does with it."""

import pytest

expect = pytest.importorskip("playwright.sync_api", reason="needs the dev extra").expect
expect.set_options(timeout=20_000)

_DRAWN = """async () => {
  await new Promise(requestAnimationFrame);
  const { canvas } = await import("page/timeline.js");
  const { serverOf } = await import("page/data.js");
  return canvas.targets.map(({ item, ...drawn }) => ({ ...drawn, ...item, server: serverOf(item)?.name }));
}"""


class OpenPage:
    """It passes on to Playwright's page whatever it does not define."""

    def __init__(self, tab, address, fragment, scheme):
        self.tab, self.address, self.complaints = tab, address, []
        self._listeners = {
            "console": lambda message: self.complaints.append(message.text),
            "pageerror": lambda error: self.complaints.append(error),
            "request": lambda it: it.url.startswith(address) or self.complaints.append(it.url),
        }
        for event, listener in self._listeners.items():
            tab.on(event, listener)
        tab.emulate_media(color_scheme=scheme)
        self.load(fragment)

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def load(self, fragment):
        """Opens the page afresh, as following a shared link does."""
        self.tab.goto("about:blank")
        self.tab.goto(self.address + fragment)
        self.tab.wait_for_selector("body[aria-busy=false]")

    def close(self):
        for event, listener in self._listeners.items():
            self.tab.remove_listener(event, listener)
        assert self.complaints == []

    @property
    def fragment(self):
        return self.tab.evaluate("location.hash")

    @property
    def rows(self):
        return self.tab.locator("#requests tbody tr")

    @property
    def title_of_details(self):
        return self.tab.locator("#detail h2")

    def drawn(self, **wanted):
        """The bars, events, crosses and labels on the timeline, each with its item's fields."""
        return [it for it in self.tab.evaluate(_DRAWN) if wanted.items() <= it.items()]

    def click_on(self, drawn):
        self.tab.click("#timeline", position=middle_of(drawn))

    def picture(self):
        return self.tab.evaluate(
            "async () => { await new Promise(requestAnimationFrame); return timeline.toDataURL() }"
        )

    def drag(self, selector, start, end):
        """From one share of an element's width to another."""
        self.tab.locator(selector).scroll_into_view_if_needed()
        box = self.tab.locator(selector).bounding_box()
        self.tab.mouse.move(box["x"] + box["width"] * start, box["y"] + 15)
        self.tab.mouse.down()
        self.tab.mouse.move(box["x"] + box["width"] * end, box["y"] + 15, steps=3)
        self.tab.mouse.up()


def middle_of(drawn):
    left, top, width, height = drawn["box"]
    return {"x": left + width / 2, "y": top + height / 2}


def on_pod(pod, log):
    """A log as `kubectl logs --prefix` prints it."""
    return "".join(f"[pod/{pod}/kube-apiserver] {text}\n" for text in log.splitlines())
