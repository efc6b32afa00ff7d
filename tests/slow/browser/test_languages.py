"""A German bakery's themed form, on a gateway whose own language is English."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from passoff_gateway.language import SHIPPED
from tests.slow.browser.firefox import firefox
from tests.support import messages
from tests.support.servers import serving
from tests.support.stack import Stack

BAKERY = Path(__file__).with_name("bakery")
ALL_TEXT = """() => [document.title, document.body.innerText,
    ...[...document.querySelectorAll("[aria-label], [placeholder], option")].flatMap(
        (each) => [each.ariaLabel, each.placeholder, each.label])].join(" ")"""


def words(texts):
    plain = (re.sub(r"\{.*?\}", "", " ".join(text) if isinstance(text, tuple | list) else text) for text in texts)
    return set(re.findall(r"[^\W\d_]{2,}", " ".join(plain).lower()))


GERMAN = [message for message in messages.read(SHIPPED / "de.po") if message.id]
ENGLISH = words(message.id for message in GERMAN) - words(message.string for message in GERMAN)


def assert_no_english(page):
    assert words([page.evaluate(ALL_TEXT)]) & ENGLISH == set()


@pytest.fixture(scope="module")
def bakery():
    def answer(request):
        cure = '<meta name="referrer" content="strict-origin">' * ("cured" in request.path)
        script = f'<script src="{stack.url}/passoff.js"></script>' * ("script" in request.path)
        page = f"""<!doctype html><html lang="de"><meta charset="utf-8">{cure}<title>Laden</title>
        <form data-passoff method="post" action="{stack.url}/f/bestellung">
        <label>Kunde <input name="kunde"></label> <input type="hidden" name="adresse" value="a@example.com">
        <label>Menge <input name="menge" type="number"></label> <button>Absenden</button></form>{script}"""
        return 200, page.encode(), {"Content-Type": "text/html", "Referrer-Policy": "same-origin"}

    with serving(answer) as server:
        site = server.url.replace("127.0.0.1", "localhost")
        with Stack(PASSOFF_THEME=str(BAKERY / "theme"), PASSOFF_ORIGINS=site) as stack:
            stack.other_site = site
            stack.up(BAKERY / "functions")
            yield stack


def send(page, **typed):
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.locator("form > button").click()


@pytest.mark.parametrize("script", [True, False], ids=["JavaScript", "none"])
def test_a_typo_the_correction_the_wait_and_the_result_show_no_english(bakery, open_page, script):
    page = open_page(f"{bakery.url}/f/bestellung", java_script_enabled=script)
    expect(page.locator("html")).to_have_attribute("lang", "de")
    expect(page.locator("form > button")).to_have_css("background-color", "rgb(154, 52, 18)")
    expect(page.locator("h1")).to_have_css("font-family", "Georgia, serif")
    expect(page.get_by_role("link", name="Bäckerei Müller").locator("img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.get_by_label("Preis")).to_have_value("2,5")
    if script:
        page.locator("[data-add]").click()
        expect(page.locator(".rows > .group > legend").last).to_have_text("Eintrag 4")
    assert_no_english(page)

    send(page, Kunde="Mülller", Adresse="a@example.com", Menge="1.000", Preis="1.500")
    expect(page.locator(".error")).to_have_text(re.compile("1,5 .* 1500"))
    assert_no_english(page)

    send(page, Preis="1,50")
    expect(page.locator(".error")).to_have_text("Diesen Kunden kennen wir nicht.")
    expect(page.get_by_label("Kunde")).to_have_value("Mülller")
    expect(page.get_by_label("Preis")).to_have_value("1,50")
    assert_no_english(page)

    send(page, Kunde=(name := f"Müller-{script}"))
    expect(page.locator("#message")).to_have_text("Backen")
    expect(page.locator("#steps")).to_contain_text("1 von 2")
    assert_no_english(page)

    bakery.open_gate(name)
    expect(page.locator("#result dd").first).to_have_text("1500,0")
    expect(page.locator("#result img")).to_have_js_property("naturalWidth", 240)
    expect(page.locator(".size").last).to_have_text(re.compile(r"1,5\skB"))
    assert_no_english(page)
    page.locator("[rel=next]").click()
    expect(page.locator(".pager span")).to_have_text("201 bis 400 von 1.201")
    page.goto(page.url.partition("?")[0] + "/files/none")
    assert_no_english(page)


def test_the_script_shows_no_english_either(bakery, open_page):
    page = open_page(f"{bakery.other_site}/script")
    send(page, Kunde="Laden", Menge="0")
    expect(page.locator(".passoff-error")).to_contain_text("1")
    assert_no_english(page)
    send(page, Menge="1000")
    expect(page.locator(".passoff-message")).to_have_text("Backen")
    assert_no_english(page)
    bakery.open_gate("Laden")
    expect(page.locator(".passoff-picture")).to_have_js_property("naturalWidth", 240)
    page.locator(".passoff-pager [rel=next]").click()
    expect(page.locator(".passoff-pager span")).to_have_text("201 bis 400 von 1.201")
    assert page.url == f"{bakery.other_site}/script"
    assert_no_english(page)
    page.route("**/f/*", lambda route: route.abort())
    send(page, Menge="2")
    expect(page.locator(".passoff-problem")).to_contain_text("Verbindung")
    assert_no_english(page)


def test_the_cure_for_a_hidden_origin_works(bakery, open_page):
    send(page := open_page(f"{bakery.other_site}/"), Kunde="Ada", Menge="1")
    expect(page.locator(".lead")).to_contain_text('<meta name="referrer" content="strict-origin">')
    send(page := open_page(f"{bakery.other_site}/cured"), Kunde="Ada", Menge="1")
    expect(page.locator("#message")).to_have_text("Backen")
    bakery.open_gate("Ada")


def test_an_arabic_page_runs_from_the_right_and_fits_a_phone(bakery, open_page):
    page = open_page(f"{bakery.url}/f/talab", viewport={"width": 360, "height": 740})
    expect(page.locator("h1")).to_have_css("direction", "rtl")
    bakery.open_gate("ليلى")
    send(page, **{"الاسم": "ليلى", "البريد": "a@example.com", "الكمية": "2", "أيام": "٣/٤/٢٠٢٧"})
    expect(page.locator("#result dd").first).to_have_text("5.0")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_journey_in_firefox(bakery, tmp_path):
    with firefox(tmp_path) as browser:
        browser.call("Navigate", url=f"{bakery.url}/f/bestellung")
        for name, text in {"kunde": "Mülller", "adresse": "a@example.com", "menge": "1.000", "preis": "1,25"}.items():
            browser.type(f"[name={name}]", text)
        browser.click("form > button")
        browser.wait_for_text("Diesen Kunden kennen wir nicht.")
        browser.type("[name=kunde]", "Fuchs")
        browser.click("form > button")
        browser.wait_for_text("1 von 2")
        bakery.open_gate("Fuchs")
        browser.wait_for_text("1250,0")

        browser.call("Navigate", url=f"{bakery.other_site}/script")
        browser.type("[name=kunde]", "Fuchs")
        browser.type("[name=menge]", "3")
        browser.click("form > button")
        browser.wait_for_text("7,5")
