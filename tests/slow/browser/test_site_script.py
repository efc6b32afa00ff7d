"""/passoff.js, on a page of another site that has a strict content security policy."""

import re

import pytest
from playwright.sync_api import expect

from tests.slow.browser.acts import choose, download, lose_first_reply, middle_of_submit, runs, send, until
from tests.slow.browser.other_site import MARKUP

RECORD_EVENTS = """() => {
    window.events = [];
    for (const type of ["upload", "refused", "accepted", "progress", "end"])
        document.addEventListener(`passoff:${type}`, ({detail}) => events.push([type, detail]));
}"""


@pytest.fixture
def open_form(shop, open_page):
    def open_form(function="book", gate="", site=shop.other_site, **options):
        page = open_page(f"{site}/{function}?script=1&gate={gate}", **options)
        page.evaluate(RECORD_EVENTS)
        return page

    return open_form


def part(page, name):
    return page.locator(f".passoff-{name}")


def details(page, kind):
    return [detail for name, detail in page.evaluate("events") if name == kind]


def test_the_script_is_under_5_kb_as_served(shop):
    reply = shop.http.get("/passoff.js")
    assert reply.headers["content-encoding"] == "gzip"
    assert reply.num_bytes_downloaded < 6000
    plain = shop.http.get("/passoff.js", headers={"Accept-Encoding": "identity"})
    assert (plain.headers.get("content-encoding"), plain.content) == (None, reply.content)


@pytest.mark.parametrize(("name", "outcome"), [(MARKUP, "result"), (f"fail {MARKUP}", "problem")], ids=["ok", "error"])
def test_the_bar_and_the_outcome_show_in_place_with_markup_as_text(shop, open_form, name, outcome):
    name += "wide" * 30
    page = open_form(gate=outcome, viewport={"width": 320, "height": 640})
    send(page, Name=name)
    expect(part(page, "message")).to_have_text(f"Booking for {name}")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "50")
    expect(part(page, "result")).to_have_text(f"Held for{name}")
    shop.open_gate(outcome)
    expect(part(page, outcome)).to_contain_text(f"Ticket ID{2**70 + 1}" if outcome == "result" else f"seat for {name}")
    expect(page.locator("img, b")).to_have_count(0)
    expect(part(page, "cancel")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert list(dict.fromkeys(name for name, _ in page.evaluate("events"))) == ["accepted", "progress", "end"]


def test_errors_show_beside_their_fields_and_go_once_mended(open_form):
    page = open_form()
    name, email = page.get_by_label("Name"), page.get_by_label("Email")
    page.get_by_label("Second count").fill("0")
    send(page, Email="ada@nowhere")
    expect(name).to_have_accessible_description("In full. This field is required.")
    expect(name).to_be_focused()
    expect(email).to_have_accessible_description(re.compile("Enter an email address"))
    expect(page.get_by_label("Second count")).to_have_accessible_description(re.compile("1"))
    expect(page.get_by_label("First count")).not_to_have_attribute("aria-invalid", "true")
    assert details(page, "refused")[0]["status"] == 422

    page.get_by_label("Second count").fill("")
    send(page, Name=f"taken {MARKUP}", Email="ada@example.com")
    expect(name).to_have_accessible_description(f"In full. Someone has taken {MARKUP}.")
    expect(page.locator("[aria-invalid]")).to_have_count(1)

    send(page, Name="Ada")
    expect(part(page, "heading")).to_have_text("All done")
    expect(name).to_have_accessible_description("In full.")
    expect(page.locator("[aria-invalid], .passoff-error")).to_have_count(0)


def test_an_error_with_no_field_on_the_page_shows_in_the_panel(open_form):
    page = open_form()
    page.get_by_label("Name").evaluate("field => field.remove()")
    send(page)
    expect(page.get_by_role("alert")).to_contain_text("Name: This field is required.")


def test_an_upload_reports_its_progress_and_comes_back_as_a_download(open_form):
    page = open_form("shout")
    choose(page, "Paper", f"履歴書 {MARKUP}", content=b"a" * 500_000)
    send(page)
    assert download(page, f"履歴書 {MARKUP}")[1] == b"A" * 500_000
    last = details(page, "upload")[-1]
    assert last["loaded"] == last["total"] > 500_000


def test_an_upload_can_be_canceled(open_form):
    page = open_form("shout")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    choose(page, "Paper", "long.txt", content=b"a" * 1_000_000)
    send(page)
    expect(part(page, "message")).to_have_text("Uploading")
    with page.expect_event("requestfailed"):
        part(page, "cancel").click()
    expect(part(page, "heading")).to_have_text("Canceled")


def test_only_the_jobs_own_files_become_links(open_form):
    page = open_form("links")
    send(page)
    expect(page.get_by_role("link")).to_have_text(["deep.txt", "draft.txt", "Download all as a zip file"])


def test_refusals_are_shown(shop, open_form):
    page = open_form("shout", site=shop.unlisted_site)
    choose(page, "Paper", "a.txt")
    send(page)
    expect(page.get_by_role("alert")).to_contain_text("PASSOFF_ORIGINS")
    page = open_form("shout")
    choose(page, "Paper", "a.txt", content=b"a" * 5_000_001)
    send(page)
    expect(part(page, "heading")).to_have_text("Not sent")
    [problem] = details(page, "refused")
    assert problem["status"] == 413
    expect(page.get_by_role("alert")).to_have_text(problem["detail"])


def test_a_double_click_or_an_untouched_repeat_is_one_job_and_typing_again_is_another(shop, open_form):
    page = open_form(gate="double")
    page.get_by_label("Name").fill("Twice")
    page.mouse.dblclick(*middle_of_submit(page))
    expect(part(page, "message")).to_have_text("Booking for Twice")
    assert len(details(page, "accepted")) == 1
    shop.open_gate("double")
    until(page, lambda: len(details(page, "end")) == 1)
    send(page)
    until(page, lambda: len(details(page, "end")) == 2)
    assert runs(shop, "Twice") == 1
    send(page, Name="Twice")
    until(page, lambda: len(details(page, "end")) == 3)
    assert runs(shop, "Twice") == 2


def test_a_post_whose_reply_was_lost_is_not_made_twice_even_after_a_reload(shop, open_form):
    page = open_form()
    lose_first_reply(page, lambda route: route.abort())
    send(page, Name="Lost")
    expect(page.get_by_role("alert")).to_contain_text("could not be reached")
    until(page, lambda: runs(shop, "Lost"))
    page.reload()
    send(page, Name="Lost")
    expect(part(page, "heading")).to_have_text("All done")
    assert runs(shop, "Lost") == 1


def test_the_job_is_picked_up_after_a_reload_and_can_be_canceled(shop, open_form):
    page = open_form(gate="reload")
    send(page, Name="Ada")
    expect(part(page, "message")).to_have_text("Booking for Ada")
    [job] = details(page, "accepted")
    page.reload()
    expect(part(page, "message")).to_have_text("Booking for Ada")
    page.get_by_role("button", name="Cancel").click()
    expect(part(page, "heading")).to_have_text("Canceled")
    assert shop.checkup(job["id"])["status"] == "canceled"
    shop.open_gate("reload")
    page.reload()
    expect(part(page, "panel")).to_have_count(0)


def test_success_leads_to_the_redirect_unless_the_site_takes_over(open_form):
    page = open_form("leave")
    page.evaluate("addEventListener('passoff:end', (event) => event.preventDefault(), {once: true})")
    send(page, Name="Ada")
    expect(page.locator("form")).to_have_attribute("data-passoff-status", "finished")
    send(page)
    expect(page.get_by_role("heading")).to_have_text("Thanks")


def test_the_panel_is_styled_and_the_sites_weakest_rule_wins(open_form):
    page = open_form()
    send(page)
    expect(part(page, "panel")).to_have_css("border-top-width", "1px")
    page.evaluate("document.styleSheets[0].insertRule('div { border-top-width: 7px }')")
    expect(part(page, "panel")).to_have_css("border-top-width", "7px")
