"""What a visitor and an operator see of an undo."""

import pytest
from playwright.sync_api import expect

from tests.slow.handlers.app import FUNCTIONS, App
from tests.support.stack import AUTH


@pytest.fixture(scope="module")
def app():
    with App() as stack:
        stack.up(FUNCTIONS)
        yield stack


def test_the_progress_page_follows_the_undo_after_a_cancel(app, open_page):
    app.paused(job := app.post("order", sleep=True, hold="uncharge", gate="page"))
    page = open_page(f"{app.url}/jobs/{job}")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#undo")).to_contain_text("is being undone")
    app.open_gate("page")
    expect(page.locator("#undo")).to_contain_text("has been undone")


def test_the_operator_is_led_to_a_failed_undo_and_runs_it_again(app, open_page):
    app.paused(job := app.post("order", sleep=True, fail="uncharge", final=True, mended="operator"))
    app.cancel(job)
    page = open_page(f"{app.url}/admin", extra_http_headers=AUTH)
    page.locator("#attention").get_by_role("link").click()
    expect(page.locator("#problem")).to_contain_text("'Undoing: Charging' failed with Fail: No uncharge.")
    expect(page.locator("#buttons button")).to_have_text(["Force a retry", "Run again"])
    app.open_gate("operator")
    page.get_by_role("button", name="Try what failed again").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("order canceled undone")
    expect(page.locator("#problem")).to_have_count(0)


def test_the_script_offers_no_cancel_for_a_job_that_is_not_cancelable(app, open_page):
    page = open_page(f"{app.url}/f/firm", bypass_csp=True)
    page.set_content(
        '<form data-passoff action="/f/firm" method="post"><input name="n" value="1"><button>Go</button></form>'
    )
    page.add_script_tag(url="/passoff.js")
    page.get_by_role("button", name="Go").click()
    expect(page.locator(".passoff-message")).to_contain_text("Paused until")
    expect(page.locator(".passoff-cancel")).to_be_hidden()
