from playwright.sync_api import expect

from tests.slow.browser import other_site
from tests.slow.browser.acts import send, until


def test_a_visitor_over_the_rate_limit_keeps_what_they_typed(open_page):
    with other_site.shop(PASSOFF_RATE_LIMIT="1") as shop:
        generated, embedded = open_page(f"{shop.url}/f/book"), open_page(f"{shop.other_site}/book?script=1")

        def is_limited():
            return shop.http.post("/f/book", json={"name": "Bob"}, headers={"Authorization": ""}).status_code == 429

        for page in (generated, embedded):
            until(page, is_limited)
            with page.expect_response(lambda reply: reply.status == 429):
                send(page, Name="Ada")
            expect(page.get_by_role("alert")).to_contain_text("Try again")
            expect(page.get_by_label("Name")).to_have_value("Ada")
