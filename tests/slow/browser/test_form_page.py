import pytest
from playwright.sync_api import expect

MARKUP = '"><img src=x></textarea><b>bold</b>'


def fill_order(page, name="Ada"):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Email").fill("ada@example.com")
    page.get_by_label("Door code").fill("open sesame")
    page.get_by_label("I accept the terms").check()


def submit(site, page):
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url("**/jobs/*")
    return site.end(page.url.rpartition("/")[2])


def test_each_field_has_the_right_control_with_its_help_default_and_checks(site, open_page):
    page = open_page(f"{site.url}/f/order")
    labels = ["Name", "Email", "Door code", "Seats", "Price", "Day", "Plan", "Green", "Tags", "Notes", "Send me news"]
    types = " ".join(page.get_by_label(label).evaluate("control => control.type") for label in labels)
    assert types == "text email password number number date select-one checkbox textarea textarea checkbox"
    expect(page.get_by_label("Name")).to_have_accessible_description("As it should appear on the label.")
    expect(page.get_by_label("Seats")).to_have_value("2")
    expect(page.get_by_label("Plan")).to_have_value("pro")
    expect(page.get_by_label("Red")).to_be_checked()
    expect(page.get_by_label("Send me news")).to_be_checked()
    page.get_by_label("Seats").fill("10")
    refused = page.locator("input:invalid, select:invalid, textarea:invalid").evaluate_all("l => l.map(c => c.name)")
    assert refused == ["name", "email", "pin", "seats", "terms"]


@pytest.mark.parametrize("script", [True, False], ids=["with JavaScript", "without"])
def test_what_is_entered_reaches_the_handler(site, open_page, script):
    page = open_page(f"{site.url}/f/order", java_script_enabled=script)
    fill_order(page)
    page.get_by_label("Price").fill("19.90")
    page.get_by_label("Blue").check()
    page.get_by_label("Tags").fill("a\n\nb")
    page.get_by_label("Notes").fill("one\ntwo")
    page.get_by_label("SKU").nth(1).fill("x")
    page.get_by_label("Send me news").uncheck()
    expected = {"price": "19.90", "colors": ["red", "blue"], "tags": ["a", "b"], "notes": "one\ntwo", "news": False}
    expected |= {"address": None, "items": [{"sku": "x", "count": 1}], "day": None}
    assert expected.items() <= submit(site, page)["result"].items()


def test_an_untouched_form_gives_the_models_defaults(site, open_page):
    assert submit(site, open_page(f"{site.url}/f/everything"))["result"] == site.run("everything")["result"]


def test_more_rows_can_be_added(site, open_page):
    page = open_page(f"{site.url}/f/order")
    fill_order(page)
    page.get_by_label("SKU").nth(2).fill("third")
    page.get_by_role("button", name="Add another").click()
    expect(page.get_by_role("group", name="Entry 4").get_by_label("SKU")).to_be_focused()
    page.keyboard.type("fourth")
    assert [item["sku"] for item in submit(site, page)["result"]["items"]] == ["third", "fourth"]


def test_a_refused_post_comes_back_as_typed_with_a_sentence_by_each_wrong_field(site, open_page):
    page = open_page(f"{site.url}/f/order")
    fill_order(page, name=MARKUP)
    page.get_by_label("Email").fill("ada@nowhere")
    page.get_by_label("Notes").fill("\n" + MARKUP)
    page.get_by_label("Count").nth(2).fill("5")
    page.get_by_label("Send me news").uncheck()
    page.get_by_role("button", name="Submit").click()

    expect(page.get_by_role("alert")).to_be_focused()
    expect(page.get_by_label("Email")).to_have_accessible_description("Enter an email address, like name@example.com.")
    expect(page.get_by_label("SKU").first).to_have_accessible_description("This field is required.")
    expect(page.get_by_label("Count").first).to_have_value("5")
    expect(page.get_by_label("Name")).to_have_value(MARKUP)
    expect(page.get_by_label("Notes")).to_have_value("\n" + MARKUP)
    expect(page.get_by_label("Send me news")).not_to_be_checked()
    expect(page.locator("img, b")).to_have_count(0)
    assert "sesame" not in page.content()
    page.get_by_role("link", name="Items, entry 1, SKU").click()
    expect(page.get_by_label("SKU").first).to_be_focused()


def test_a_models_own_validator_shows_by_field_on_the_progress_page(site, open_page):
    page = open_page(f"{site.url}/f/order")
    fill_order(page, name="taken")
    submit(site, page)
    expect(page.get_by_role("alert").get_by_role("listitem")).to_have_text("Name: This name is taken.")
