import os
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.acceptance.waits.talk import FUNCTIONS, mailed, spoken, waiting
from tests.slow.browser.acts import choose, download
from tests.support.servers import serving
from tests.support.stack import EXAMPLES, Stack

PHONE = {"viewport": {"width": 390, "height": 800}}


def look(page, name):
    """`SCREENSHOTS=FOLDER` keeps each screen."""
    assert page.viewport_size["width"] >= page.locator("html").bounding_box()["width"]
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def contacts_file():
    rows = (f"Zoë {n};{'none' if n % 40 == 0 else f'zoe{n}@example.com'};0{n}" for n in range(20_000))
    return "\r\n".join(["Customers in March;;", ";;", "Full name;E-mail;Zip", *rows, ";;"]).encode("cp1252")


@pytest.mark.parametrize("scripts", [True, False])
def test_an_import_goes_through_both_questions_a_killed_worker_and_a_restarted_gateway(stack, open_page, scripts):
    worker = stack.up(EXAMPLES)
    page = open_page(f"{stack.url}/f/import_csv", java_script_enabled=scripts, **PHONE)
    choose(page, "File", "contacts.csv", content=contacts_file())
    look(page, "1-form")
    page.get_by_role("button", name="Submit").click()

    expect(page.get_by_role("heading", name="Which column is which?")).to_be_visible()
    look(page, "2-columns")
    name = page.get_by_label("Name", exact=True)
    expect(name).to_have_value("Full name")
    name.select_option("E-mail")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose two different columns.")
    look(page, "3-refused")
    expect(name).to_have_value("E-mail")
    name.select_option("Full name")

    worker.kill()
    stack.gateways[0].kill()
    stack.gateways[0].start()
    stack.gateways[0].wait_ready()
    worker.start()
    expect(name).to_have_value("Full name")
    page.get_by_role("button", name="Continue").click()

    expect(page.get_by_role("heading", name="Import the good rows?")).to_be_visible()
    look(page, "4-bad-rows")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("201 to 400 of 500")).to_be_visible()
    worker.kill()
    worker.start()
    page.get_by_role("button", name="Continue").click()
    look(page, "5-importing")

    _, content = download(page, "rejected.csv")
    look(page, "6-done")
    lines = content.decode("utf-8-sig").splitlines()
    assert (len(lines), lines[2]) == (501, '"44";"Not an email address";"Zoë 40";"none";"\'040"')
    with closing(sqlite3.connect(stack.folder / "data/contacts.sqlite3")) as database:
        assert database.execute("SELECT count(*), count(DISTINCT email) FROM contacts").fetchone() == (19_500, 19_500)


@pytest.fixture(scope="module")
def talk():
    def answer(request):
        page = f"""<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
        <form data-passoff method="post" action="{stack.url}/f{request.path}"><button>Submit</button></form>
        <script src="{stack.url}/passoff.js"></script>"""
        return 200, page.encode(), {"Content-Type": "text/html"}

    with serving(answer) as site, Stack(PASSOFF_ORIGINS=site.url, PASSOFF_LEASE="2") as stack:
        stack.up(FUNCTIONS)
        stack.site = site.url
        yield stack


def test_the_script_asks_on_the_sites_own_page(talk, open_page):
    page = open_page(f"{talk.site}/asks", **PHONE)
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_label("N", exact=True)).to_have_value("4")
    page.get_by_label("N", exact=True).fill("3")
    page.get_by_label("Note").fill("kept")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".passoff-error")).to_have_text("It must be even.")
    look(page, "7-script")
    page.reload()
    page.get_by_label("N", exact=True).fill("6")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".passoff-result")).to_contain_text("kept")
    expect(page.locator(".passoff-question")).to_have_count(0)


def test_the_script_shows_streamed_text(talk, open_page):
    page = open_page(f"{talk.site}/streams")
    page.get_by_role("button", name="Submit").click()
    run = page.locator(".passoff-result .passoff-text").text_content()
    assert page.locator(".passoff-stream").text_content() == spoken(run, 40)


def test_a_page_ends_with_the_text_of_the_run_that_was_recorded(talk, open_page):
    job = talk.post("streams", words=20, gate="page")
    # The first tab gives its stream up to the second, and asks once a second.
    asking = open_page(f"{talk.url}/jobs/{job}", **PHONE)
    (streaming := asking.context.new_page()).goto(asking.url)
    for page in (asking, streaming):
        expect(page.locator("#text")).to_contain_text("-10 ")
    look(streaming, "8-stream")
    talk.workers[0].kill()
    talk.open_gate("page")
    talk.workers[0].start()
    for page in (asking, streaming):
        expect(page.locator("#heading")).to_have_text("All done")
        expect(page.locator("#text")).to_have_js_property("textContent", spoken(talk.end(job)["result"], 20))


def test_a_signals_address_is_a_form(talk, open_page):
    waiting(talk, job := talk.post("signaled"))
    page = open_page(talk.url + mailed(talk, job), java_script_enabled=False, **PHONE)
    look(page, "9-signal")
    for n, said in (("3", "It must be even."), ("4", "has been received")):
        page.get_by_label("N", exact=True).fill(n)
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("main")).to_contain_text(said)
    assert talk.end(job)["result"] == 4
