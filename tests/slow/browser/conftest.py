import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.acceptance.gateway.site import FUNCTIONS
from tests.slow.browser import other_site
from tests.support.stack import Stack

expect.set_options(timeout=30_000)


# Not for the whole run: Playwright keeps an event loop running, which would break other modules' `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # With none on PATH, Playwright looks for the one that it installs itself.
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=["--no-proxy-server", "--host-resolver-rules=MAP shop.test 127.0.0.1"],
        )


@pytest.fixture
def open_page(browser):
    """Opens a URL in a fresh profile. A script error or a breach of the content security policy fails the test."""
    contexts, complaints = [], []

    def open_page(url, **options):
        contexts.append(context := browser.new_context(**options))
        context.on("weberror", lambda failure: complaints.append(failure.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        stack.up(FUNCTIONS)
        yield stack


@pytest.fixture(scope="module")
def shop():
    with other_site.shop() as stack:
        yield stack
