"""Jaeger's real web UI in a browser, showing what a `Jaeger` from `support.jaeger` holds.

The Go module that the tests build has no UI files. So conda-forge's older `jaeger-query` serves
the UI, and the browser hands the UI's API calls to the Jaeger that has the spans.
"""

from contextlib import contextmanager

from support.jaeger import ROOT, free_port, running

JAEGER_UI = ROOT / ".cache" / "jaeger-ui" / "bin" / "jaeger-query"  # `make jaeger-ui` installs it


class JaegerUi:
    def __init__(self, url, jaeger, context):
        self.url, self._context = url, context

        def forward(route):
            route.fulfill(response=route.fetch(url=route.request.url.replace(url, jaeger.query)))

        # The UI asks a CDN for its icon font, and a test must reach nothing but loopback.
        context.route(
            lambda asked: not asked.startswith((url, "file:")), lambda route: route.abort()
        )
        context.route(f"{url}/api/**", forward)

    def open(self, url):
        """A new tab, which shares this UI's routing with any tab that it opens."""
        page = self._context.new_page()
        page.goto(url)
        return page


@contextmanager
def jaeger_ui(jaeger, browser, width=1400, height=900):
    http, grpc, admin = (f"127.0.0.1:{free_port()}" for _ in range(3))
    command = [
        JAEGER_UI,
        f"--query.http-server.host-port={http}",
        f"--query.grpc-server.host-port={grpc}",
        f"--admin.http.host-port={admin}",
    ]
    settings = {"SPAN_STORAGE_TYPE": "memory", "JAEGER_DISABLED": "true"}
    viewport = {"width": width, "height": height}
    with (
        running(command, settings, [f"http://{http}"]),
        browser.new_context(viewport=viewport, timezone_id="UTC") as context,
    ):
        yield JaegerUi(f"http://{http}", jaeger, context)


def trace_title(page):
    return page.locator(".TracePageHeader--title").inner_text()


def span_rows(page):
    """The service and the name of each span that the waterfall has drawn."""
    page.locator(".span-name").first.wait_for()
    return [
        (row.locator(".span-svc-name").inner_text().strip(), row.locator("small").inner_text())
        for row in page.locator(".span-name").all()
    ]


def search_results(page):
    titles = page.locator(".ResultItemTitle--title")
    titles.first.wait_for()
    return titles.all_inner_texts()


def tidy_for_a_picture(page):
    """Make room for the spans' names, and hide the icons whose font could not be fetched."""
    span_rows(page)
    page.add_style_tag(content=".anticon { visibility: hidden }")
    grip = page.locator(".VerticalResizer--dragger").bounding_box()
    page.mouse.move(grip["x"] + grip["width"] / 2, grip["y"] + 10)
    page.mouse.down()
    page.mouse.move(grip["x"] + 110, grip["y"] + 10, steps=3)
    page.mouse.up()
    page.mouse.move(0, 0)
