import re

from support.logs import EXAMPLE, block, step

from browser.viewing import expect


def test_a_request_shows_its_waterfall_text_and_link(show):
    items = ['["Call mutating webhook" 800ms (12:00:10.100)]', step("Done", 500, 900)]
    log = "\n\n" + block(2**63 - 1, 0, 900, items=items)
    page = show(log, ui="http://jaeger.test/", timezone="Asia/Kolkata")
    page.rows.click()
    expect(page.locator("#detail .raw dt")).to_have_text(["3", "4", "5", "6"])
    expect(page.locator(".facts")).to_contain_text(str(2**63 - 1))
    expect(page.locator(".track .inferred")).to_have_count(1)
    expect(page.locator(".track .gap")).to_have_count(1)
    expect(page.locator("#range")).to_contain_text("12:00:10, Asia/Kolkata")
    expect(page.get_by_role("link")).to_have_attribute(
        "href", re.compile(r"^http://jaeger\.test/trace/\w{32}$")
    )


def test_a_stall_and_its_requests_lead_to_each_other_by_keyboard(show):
    page = show(EXAMPLE)
    page.click_on(max(page.drawn(role="event", kind="stall"), key=lambda stall: stall["length"]))
    page.locator(".waterfall .span", has_text="Create pods").press("Enter")
    expect(page.title_of_details).to_have_text("Create pods")
    expect(page.locator("#detail")).to_be_focused()
    page.get_by_role("button", name="Held by storage stall at 09:53:34").press("Enter")
    expect(page.title_of_details).to_have_text("storage stall")


def test_a_request_in_a_startup_opens_in_one_click(show, shared):
    page = show(shared.glob("logs/001*.txt"))
    page.click("#reset")
    page.click_on(page.drawn(role="event", kind="startup")[0])
    page.locator(".waterfall .span", has_text="Create events").click()
    expect(page.locator("#detail .raw").first).to_contain_text("Trace[")
