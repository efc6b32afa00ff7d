import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.site import FUNCTIONS
from tests.stack import Stack

expect.set_options(timeout=30_000)


# Not for the whole run: Playwright keeps an event loop running, which would break other modules' `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # With none on PATH, Playwright looks for the one that it installs itself.
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"))


@pytest.fixture
def open_page(browser):
    """Opens a URL in a fresh profile. A script error or a breach of the content security policy fails the test."""
    contexts, complaints = [], []

    def open_page(url, **options):
        contexts.append(context := browser.new_context(**options))
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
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
