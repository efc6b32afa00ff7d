import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x><b>" + "wide" * 40 + "</b>"


@pytest.mark.parametrize("script", [True, False], ids=["with JavaScript", "without"])
def test_the_page_follows_the_job_to_its_result(site, open_page, script):
    job = site.post("staged", gate=f"follow-{script}")
    page = open_page(f"{site.url}/jobs/{job}", java_script_enabled=script)
    expect(page.locator("#message")).to_have_text("Packing")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "50")
    expect(page.locator("#early")).to_contain_text("Packing")
    site.open_gate(f"follow-{script}")
    expect(page.locator("#result")).to_contain_text(str(2**70))
    expect(page).to_have_title("All done · Staged")
    assert "refresh" not in site.http.get(f"/jobs/{job}").text


@pytest.mark.parametrize("fail", [False, True], ids=["result", "error"])
def test_markup_shows_as_text_and_fits_a_phone(site, open_page, fail):
    job = site.post("staged", gate=f"markup-{fail}", text=MARKUP, fail=fail)
    page = open_page(f"{site.url}/jobs/{job}", viewport={"width": 320, "height": 640})
    expect(page.locator("#message")).to_have_text(MARKUP)
    expect(page.locator("#early")).to_contain_text(MARKUP)
    site.open_gate(f"markup-{fail}")
    expect(page.get_by_role("alert") if fail else page.locator("#result")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_page_outlasts_a_gateway_restart(site, open_page):
    page = open_page(f"{site.url}/jobs/{site.post('staged', gate='restart')}")
    site.gateways[0].stop()
    expect(page.get_by_role("status")).to_contain_text("connection is lost")
    site.open_gate("restart")
    site.gateways[0].start()
    expect(page.get_by_role("heading", level=1)).to_have_text("All done")
    expect(page.locator("#offline")).to_be_empty()
