"""Following a job through nginx, and over connections that fail."""

import re
import threading

from playwright.sync_api import expect

from passoff_gateway.routes.functions import MAX_WAIT
from tests.slow.browser.acts import choose, download, send, until
from tests.slow.browser.nginx import nginx
from tests.support.proxy import Proxy


def heading(page):
    return page.locator("#heading, .passoff-heading")


def test_the_documented_nginx_config_carries_a_large_upload_and_leaves_the_site_alone(shop, open_page):
    with nginx(shop) as front:
        page = open_page(f"{front.url}/shout.html")
        choose(page, "Paper", "big.txt", content=b"a" * 1_200_000)
        send(page)
        assert download(page, "big.txt") == ("big.txt", b"A" * 1_200_000)
        page.goto(f"{front.url}/f/book")
        send(page, Name="Ada")
        expect(heading(page)).to_have_text("All done")
        job = page.url.rpartition("/")[2]
        page.goto(f"{front.url}/jobs/")
        expect(page.locator("body")).to_have_text("Careers")
        assert job not in front.access_log.read_text()


def test_updates_are_pushed_through_nginx(shop, open_page):
    with nginx(shop) as front:
        page = open_page(f"{front.url}/book.html")
        asked = []
        page.on("request", lambda request: "/checkup/" in request.url and asked.append(request.url))
        send(page, Name="Ada")
        expect(page.locator(".passoff-message")).to_have_text("Booking for Ada")
        shop.open_gate(front.gate)
        expect(heading(page)).to_have_text("All done")
        assert {url.rpartition("/")[2].partition("?")[0] for url in asked} <= {"events", "result"}
        assert sum("events" in url for url in asked) == 1


def test_the_page_and_the_script_outlast_a_gateway_restart_behind_nginx(shop, open_page):
    with nginx(shop) as front:
        embedded = open_page(f"{front.url}/book.html")
        send(embedded, Name="Ada")
        expect(heading(embedded)).to_have_text("Working on it")
        page = open_page(f"{front.url}/jobs/{shop.post('book', name='Ada', gate=front.gate)}")
        with page.expect_response(lambda reply: reply.status == 502 and "/events?" in reply.url):
            shop.gateways[0].kill()
        for each in (page, embedded):
            expect(each.get_by_text("connection is lost")).to_be_visible()
        with page.expect_response(lambda reply: reply.ok and "/events?" in reply.url):
            shop.gateways[0].start()
        shop.open_gate(front.gate)
        for each in (page, embedded):
            expect(heading(each)).to_have_text("All done")
            expect(each.get_by_text("connection is lost")).to_have_count(0)


def test_the_documented_nginx_config_outlasts_the_longest_wait(shop):
    """Its default of 60 s is cut to one, so that the test need not wait."""
    with nginx(shop, "proxy_read_timeout 1s;") as front:
        threading.Timer(2, shop.open_gate, [front.gate]).start()
        url, form = front.url.replace("shop.test", "127.0.0.1") + "/f/book", {"name": "Ada", "gate": front.gate}
        assert shop.http.post(url, json=form, headers={"Prefer": "wait=120"}).status_code == 200
        assert int(re.search(r"proxy_read_timeout (\d+)s", front.location)[1]) > MAX_WAIT


def test_a_proxy_that_hangs_up_on_silence_goes_unnoticed(shop, open_page):
    with nginx(shop, edit=("310s", "1s")) as front:
        page = open_page(f"{front.url}/jobs/{shop.post('book', name='Ada', gate=front.gate)}")
        for _ in range(2):
            page.wait_for_event("request", lambda request: "/events?" in request.url)
        assert page.locator("#offline").text_content() == ""
        shop.open_gate(front.gate)
        expect(heading(page)).to_have_text("All done")


def test_a_stream_that_dies_without_a_word_is_replaced(shop, open_page):
    job = shop.post("book", name="Ada", gate="dark")
    shop.until(job, lambda checkup: checkup["current_step"])
    with Proxy(shop.gateways[0].port) as proxy:
        page = open_page("about:blank")
        page.clock.install()
        with page.expect_event("requestfinished", lambda request: request.resource_type == "fetch"):
            page.goto(f"{proxy.url.replace('redis', 'http')}/jobs/{job}")
        proxy.dark = True
        shop.open_gate("dark")
        shop.end(job)

        def gives_up():
            page.clock.fast_forward(36_000)
            return page.locator("#offline").text_content()

        until(page, gives_up)
        proxy.dark = False
        expect(heading(page)).to_have_text("All done")


def test_ten_visible_tabs_leave_room_for_a_post_and_an_eleventh(shop, open_page):
    with nginx(shop) as front:
        context = open_page("about:blank").context
        tabs = [context.new_page() for _ in range(10)]
        for n, tab in enumerate(tabs):
            tab.goto(f"{front.url}/jobs/{shop.post('book', name=f'Tab {n}', gate=front.gate)}")
        assert {tab.evaluate("document.visibilityState") for tab in tabs} == {"visible"}
        eleventh = context.new_page()
        eleventh.goto(f"{front.url}/book.html")
        send(eleventh, Name="Ada")
        expect(eleventh.locator(".passoff-message")).to_have_text("Booking for Ada")
        shop.open_gate(front.gate)
        for tab in (*tabs, eleventh):
            expect(heading(tab)).to_have_text("All done")
