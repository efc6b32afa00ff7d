import re

from playwright.sync_api import expect

from tests.support.stack import EXAMPLES, Stack

RECORD_THE_BAR = """() => {
    const bar = document.querySelector("progress");
    window.seen = [bar.value];
    new MutationObserver(() => seen.push(bar.value)).observe(bar, {attributes: true});
}"""


def test_the_form_answers_at_once_then_the_bar_climbs_to_100_and_the_result_shows(open_page):
    with Stack(STAND_IN_SECONDS="0.08") as stack:
        # With no worker left, the answer cannot have waited for the work.
        stack.up(EXAMPLES).stop()
        page = open_page(stack.url)
        page.get_by_role("link", name="Signup").click()
        page.get_by_label("Name").fill("Zoë 山田")
        page.get_by_label("Email").fill("zoe@example.com")
        page.get_by_role("button", name="Submit").click()
        expect(page).to_have_url(re.compile(r"/jobs/[\w-]+$"))
        expect(page.locator("#message")).to_contain_text("no worker")
        page.evaluate(RECORD_THE_BAR)

        stack.worker(EXAMPLES)
        expect(page.get_by_role("heading", level=1)).to_have_text("All done")
        expect(page.locator("#percent")).to_have_text("100%")
        seen = page.evaluate("seen")
        assert seen == sorted(seen)
        assert (seen[0], seen[-1]) == (0, 100)
        assert len(set(seen)) > 2
        expect(page.locator("#result")).to_contain_text("User ID")
        expect(page.locator("#result li")).to_have_count(60)

        expect(open_page(page.url).locator("#result li")).to_have_count(60)
