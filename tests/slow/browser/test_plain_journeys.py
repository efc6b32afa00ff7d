"""Journeys over the gateway's own pages, from the generated form or from a static page with no script."""

import re

import pytest
from playwright.sync_api import expect

from tests.slow.browser.acts import choose, download, lose_first_reply, middle_of_submit, runs, send, until
from tests.slow.browser.other_site import MARKUP

either_way = pytest.mark.parametrize("script", [True, False], ids=["with JavaScript", "without"])


def heading(page):
    return page.get_by_role("heading", level=1)


def key(page):
    return page.locator("[name=_key]").input_value()


@either_way
def test_an_upload_comes_back_as_a_download(shop, open_page, script):
    name = f"履歴書 {MARKUP}.txt"
    page = open_page(f"{shop.url}/f/shout", java_script_enabled=script)
    expect(page.get_by_label("Paper")).to_have_attribute("accept", ".txt")
    choose(page, "Paper", name)
    choose(page, "Extras", "a.txt", "b.txt")
    send(page)
    expect(page.locator("#result li")).to_have_text(["a.txt", "b.txt"])
    expect(page.locator("img, b")).to_have_count(0)
    saved_as, content = download(page, name)
    assert saved_as.startswith("履歴書")
    assert content == b"QUIET WORDS"


def test_only_the_jobs_own_files_become_links(shop, open_page):
    page = open_page(f"{shop.url}/jobs/{shop.run('links')['id']}")
    expect(page.locator("#outcome a")).to_have_text(["Download all as a zip file", "deep.txt", "draft.txt"])


def test_a_refused_upload_keeps_its_key_and_names_the_file_to_choose_again(shop, open_page):
    page = open_page(f"{shop.url}/f/shout")
    first = key(page)
    page.reload()
    second = key(page)
    choose(page, "Paper", MARKUP)
    page.get_by_label("Email").fill("ada@nowhere")
    send(page)
    expect(page.get_by_label("Paper")).to_have_accessible_description(f"Any text file. Choose again: {MARKUP}")
    expect(page.locator("img, b, [type=file][value]")).to_have_count(0)
    assert first != second == key(page)


def test_a_double_click_makes_one_job(shop, open_page):
    page = open_page(f"{shop.url}/f/book")
    page.get_by_label("Name").fill("Twice")
    posts, button = lose_first_reply(page), middle_of_submit(page)
    page.mouse.click(*button)
    until(page, lambda: runs(shop, "Twice"))
    page.mouse.click(*button)
    expect(heading(page)).to_have_text("All done")
    assert (len(posts), runs(shop, "Twice")) == (2, 1)


@either_way
def test_the_visitor_can_cancel(shop, open_page, script):
    job = shop.post("book", name="Ada", gate=f"cancel-{script}")
    page = open_page(f"{shop.url}/jobs/{job}", java_script_enabled=script)
    page.get_by_role("button", name="Cancel").click()
    shop.until(job, lambda checkup: checkup["status"] == "canceled")
    shop.open_gate(f"cancel-{script}")
    expect(heading(page)).to_have_text("Canceled")
    expect(page.get_by_role("button")).to_have_count(0)


def test_a_private_functions_page_offers_no_cancel(shop, open_page):
    page = open_page(f"{shop.url}/jobs/{shop.post('internal', name='Ada', gate='private')}")
    expect(page.locator("#message")).to_have_text("Working")
    expect(page.get_by_role("button")).to_have_count(0)
    shop.open_gate("private")


@either_way
def test_success_leads_to_the_redirect_with_no_referer(shop, open_page, script):
    job = shop.post("leave", name="Ada", gate=f"leave-{script}")
    page = open_page(f"{shop.url}/jobs/{job}", java_script_enabled=script)
    shop.open_gate(f"leave-{script}")
    expect(page).to_have_url(f"{shop.other_site}/thanks?job={job}")
    assert [visit.headers["referer"] for visit in shop.visits if job in visit.path] == [None]


def test_a_repeat_of_a_finished_post_reaches_the_redirect(shop, open_page):
    page = open_page(f"{shop.url}/f/leave")
    first = shop.http.post("/f/leave", data={"name": "Ada", "_key": key(page)}, headers={"Authorization": ""}).json()
    shop.end(first["id"])
    page.get_by_label("Email").fill("")
    send(page, Name="Ada")
    expect(page).to_have_url(f"{shop.other_site}/thanks?job={first['id']}")


def test_a_late_cancel_reaches_the_redirect(shop, open_page):
    job = shop.post("leave", name="Ada", gate="late")
    page = open_page("about:blank")
    page.route("**/checkup/**", lambda route: route.abort())
    page.goto(f"{shop.url}/jobs/{job}")
    shop.open_gate("late")
    shop.end(job)
    page.get_by_role("button", name="Cancel").click()
    expect(heading(page)).to_have_text("Thanks")


def test_a_static_page_with_no_script_gets_the_whole_journey(shop, open_page):
    page = open_page(f"{shop.other_site}/book")
    send(page, Name=MARKUP, Email="ada@nowhere")
    expect(page.get_by_label("Email")).to_have_accessible_description(re.compile("Enter an email address"))
    page.get_by_label("Email").fill("ada@example.com")
    send(page)
    expect(page.locator("#result")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def test_an_unlisted_site_is_told_which_setting_to_change(shop, open_page):
    page = open_page(f"{shop.unlisted_site}/book")
    send(page, Name="Stranger")
    expect(page.locator("main")).to_contain_text("PASSOFF_ORIGINS")


def test_markup_in_a_description_or_an_address_shows_as_text(shop, open_page):
    source = f'''
        from passoff import function

        @function(public=True)
        def marked(form: dict, ctx):
            """{MARKUP}"""
    '''
    shop.worker(shop.write("marked", source))
    page = open_page("about:blank")
    for path in ("/", "/f/marked"):
        page.goto(shop.url + path)
        expect(page.locator("main")).to_contain_text(MARKUP)
    page.goto(f"{shop.url}/f/{MARKUP}")
    expect(heading(page)).to_have_text("Not found")
    expect(page.locator("img, b")).to_have_count(0)


def test_the_time_left_reads_the_same_with_and_without_javascript(shop, open_page):
    url = f"{shop.url}/jobs/{shop.post('paced', name='Ada', gate='paced')}"
    outlook = open_page(url).locator("#outlook")
    expect(outlook).to_have_text(re.compile(r"About \d+ minutes left"))
    expect(open_page(url, java_script_enabled=False).locator("#outlook")).to_have_text(outlook.text_content())
    shop.open_gate("paced")
