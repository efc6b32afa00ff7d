import re

import pytest
from playwright.sync_api import expect

from passoff_gateway.auth.passes import Passes, sign_in_link
from tests.acceptance.operating.desk import DESK
from tests.support.history import leave, sqlite_in
from tests.support.stack import TOKEN, Stack


@pytest.fixture(scope="module")
def desk():
    with Stack() as stack:
        stack.env["PASSOFF_HISTORY"] = sqlite_in(stack)
        stack.up(DESK)
        yield stack


@pytest.fixture
def signed_in(desk, open_page):
    def signed_in(path, **options):
        page = open_page(desk.url + sign_in_link(Passes(TOKEN)), **options)
        page.goto(desk.url + path)
        return page

    return signed_in


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


@pytest.mark.parametrize("scripts", [True, False], ids=["with scripts", "without"])
def test_an_operator_finds_a_failed_job_and_retries_it(desk, open_page, scripts):
    partner = f"bank-{scripts}"
    job = desk.run("invoice", customer="Ada", partner=partner, gate=f"post-{scripts}")["id"]
    desk.run("invoice")
    page = open_page(f"{desk.url}/admin/jobs", java_script_enabled=scripts)
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")

    page.get_by_label("Function").select_option("invoice")
    page.get_by_label("Status").select_option("failed")
    press(page, "Show")
    expect(page.locator("tr.job")).to_have_count(1)
    page.get_by_role("link", name=job[:8]).click()
    expect(page.locator("#traceback")).to_contain_text(f"ConnectionError: The partner {partner} is down")
    expect(page.locator("#log")).to_contain_text("Charging Ada")

    desk.open_gate(partner)
    press(page, "Retry")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    desk.open_gate(f"post-{scripts}")
    if not scripts:
        desk.end(job)
        page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("invoice finished")
    expect(page.get_by_role("link", name="receipt.txt")).to_be_visible()
    assert desk.ledger(job) == ["added"]

    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert not page.context.cookies()


def test_an_operator_finds_a_job_by_an_email_address_reads_its_error_and_deletes_it(desk, signed_in):
    job = desk.run("invoice", customer="ada.lovelace@example.com", partner="mail")["id"]
    other = desk.run("invoice", customer="bo@example.com")["id"]
    leave(desk, job)
    page = signed_in("/admin")
    page.get_by_label("Search jobs").fill("Ada.Lovelace@example.com")
    page.keyboard.press("Enter")
    expect(page.locator("tr.job")).to_have_count(1)
    expect(page.locator("tr.job")).to_contain_text("ConnectionError: The partner mail is down")
    page.get_by_role("link", name=job[:8]).click()
    expect(page.locator("#error h2")).to_have_text("ConnectionError: The partner mail is down")
    page.get_by_role("link", name="Delete…").click()
    press(page, "Delete")
    expect(page.get_by_text("Deleted 1 job.")).to_be_visible()
    assert [desk.http.get(f"/checkup/{each}").status_code for each in (job, other)] == [404, 200]


def test_an_owned_jobs_file_can_be_downloaded(desk, signed_in):
    page = signed_in(f"/admin/jobs/{desk.end(desk.post('invoice', {'owner': 'ada'}))['id']}")
    with page.expect_download() as download:
        page.get_by_role("link", name="receipt.txt").click()
    assert download.value.path().read_text() == "Paid"


def test_the_run_button_posts_a_private_functions_form(signed_in):
    page = signed_in("/admin")
    page.get_by_role("link", name="Run register").click()
    page.get_by_label("Name").first.fill("Ada")
    press(page, "Submit")
    expect(page.get_by_role("heading", level=1)).to_have_text("register finished")


def test_a_live_list_leaves_focus_and_selection_alone(desk, signed_in):
    focused, selected, idle = (desk.post("register", {"delay": 1000}, name="Ada") for _ in range(3))
    page = signed_in("/admin/jobs?function=register&status=scheduled")
    link = page.get_by_role("link", name=focused[:8])
    link.focus()
    page.locator(f"#job-{selected} .latest").evaluate("cell => getSelection().selectAllChildren(cell)")
    text = page.evaluate("String(getSelection())")
    for job in (focused, selected, idle):
        desk.http.post(f"/jobs/{job}/cancel")
    new = desk.post("register", {"delay": 1000}, name="Bo")
    expect(page.locator(f"#job-{new}")).to_be_visible()
    expect(page.locator(f"#job-{idle}")).to_have_count(0)
    expect(link).to_be_focused(timeout=1000)
    assert page.evaluate("String(getSelection())") == text != ""
    page.get_by_role("heading", level=1).click()
    expect(page.locator("tr.job")).to_have_count(1)


def test_a_page_says_when_it_has_stopped_being_live(signed_in):
    page = signed_in("/admin")
    page.context.clear_cookies()
    expect(page.locator("#offline")).to_contain_text("You are signed out")


def test_older_jobs_are_a_page_away(desk, signed_in):
    desk.post("remind", {"delay": ",".join(["1000"] * 60)})
    page = signed_in("/admin/jobs?function=remind&status=scheduled")
    expect(page.locator("tr.job")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tr.job")).to_have_count(10)
    page.locator("tr.job a").first.click()
    press(page, "Cancel")
    expect(page.get_by_role("heading", level=1)).to_have_text("remind canceled")


def test_the_buttons_pause_a_queue_and_retry_in_bulk(desk, signed_in):
    job = desk.run("ship")["id"]
    page = signed_in("/admin")
    press(page, "Pause ship")
    expect(page.locator("#queue-ship")).to_contain_text("paused")
    page.get_by_role("link", name="1 failed in ship").click()
    press(page, "Retry it")
    expect(page.get_by_text("Retried 1 job.")).to_be_visible()
    assert desk.checkup(job)["waiting"] == "The queue is paused."
    page.get_by_role("link", name="Overview").click()
    press(page, "Resume ship")
    assert desk.end(job)["attempt"] == 2


def test_visitors_text_stays_text_and_fits_a_phone(desk, signed_in):
    text = '<i id="markup">' + "W" * 150
    job = desk.run("invoice", customer=text, step=text, **{text: text})["id"]
    page = signed_in(f"/admin/jobs/{job}", viewport={"width": 320, "height": 640})
    for section in ("timeline", "input", "result", "log"):
        expect(page.locator(f"#{section}")).to_contain_text(re.compile("<i id="))
    for path in (f"/admin/jobs/{job}", "/admin/jobs", f"/admin/jobs?q={text}", f"/admin/delete?q={text}", "/admin"):
        reply = page.goto(desk.url + path)
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert page.locator("#markup").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path
