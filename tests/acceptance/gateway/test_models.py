"""A post ends with the value that its model gives."""

import json
from urllib.parse import urlencode

import pytest

from tests.acceptance.gateway.site import (
    ANONYMOUS,
    BROWSER,
    JSON,
    MULTIPART,
    URLENCODED,
    errors,
    multipart,
    received,
    refusal,
    send,
)
from tests.support.html_form import HtmlForm


def got(site, function, body, kind=URLENCODED):
    return received(site, body, kind, function)


def visit(site, function, body, kind=URLENCODED):
    """Posts as a browser, and returns the page that it ends on."""
    reply = send(site, body, kind, function, BROWSER | ANONYMOUS)
    if reply.status_code == 303:
        site.end(reply.headers["location"].split("/")[-1])
        return site.http.get(reply.headers["location"], headers=BROWSER | ANONYMOUS)
    return reply


@pytest.mark.parametrize("body", ["seat_count=4&wants_news=on", "seatCount=4&wantsNews=on"])
def test_a_field_is_read_by_its_name_or_its_alias(site, body):
    assert [*got(site, "booking", body).values()] == [4, True]


@pytest.mark.parametrize("body", ["tel=555", "phone=&tel=555", "tel=1&phone=555"])
def test_a_field_is_read_by_any_of_its_aliases(site, body):
    assert got(site, "call", body)["phone"] == "555"


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("tags=a,b", ["a", "b"]),
        ("tags=a", ["a"]),
        ("tags=a%0Ab", ["a", "b"]),
        ("tags=a,b&tags=c", ["a,b", "c"]),
        ('tags=["a","b"]', ["a", "b"]),
        ("lowered=Hello", ["hello"]),
        ("day=31.01.2027", "2027-01-31"),
        ("zip=123+45", 12345),
        ("zip=12345", 12345),
        ("size=M", "m"),
        ("cents=1.10", 110),
        ("least=-5", 1),
        ("code=ABC", "ABC"),
    ],
)
def test_a_validator_gets_what_it_can_use(site, body, value):
    assert got(site, "own", body)[body.partition("=")[0]] == value


def test_validators_that_need_text_and_numbers_work_side_by_side(site):
    form = got(site, "own", "zip=12345&cents=2&least=7&tags=a,b&lowered=A,B&size=M&late=Xy")
    assert [form[name] for name in ("zip", "cents", "least", "tags", "lowered")] == [12345, 200, 7, ["a", "b"], ["a,b"]]
    assert form["late"] == ["xy"]


def test_a_second_reading_does_not_get_round_a_rule(site):
    assert send(site, "tags=a,b,c,d", function="own").json()["error"]["errors"] == [
        {"pointer": "#/tags", "detail": "Give at most 3 entries."}
    ]


def test_second_readings_are_kept_when_large_and_for_again(site):
    done = send(site, "least=3&tags=" + "a%0A" * 2 + "b" * 20_000, function="own").json()
    again = site.end(site.http.post(f"/jobs/{done['id']}/again").json()["id"])
    assert done["result"]["least"] == again["result"]["least"] == 3


def test_a_models_validator_sees_every_field_and_the_language_still_counts(site):
    assert got(site, "whole", "first=Ada&last=King&gift=false")["name"] == "Ada King"
    assert got(site, "ganz", "name=x&price=1,50&count=1.000&gift=on") == {
        "name": "x",
        "price": 1.5,
        "count": 1000,
        "gift": True,
    }
    assert list(errors(site, "name=x&price=1.500", function="ganz")) == ["#/price"]


def test_json_is_converted_as_the_model_converts_it(site):
    assert [*got(site, "booking", '{"seatCount": "2", "wantsNews": "on"}', JSON).values()] == [2, True]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("tags", '["a","b"]', ["a", "b"]),
        ("tags", "[]", []),
        ("tags", "[urgent]", ["[urgent]"]),
        ("items", '[{"sku": "a"}]', [{"sku": "a", "count": 1}]),
        ("numbers", "1,2", [1, 2]),
        ("numbers", "1, 2; 3", [1, 2, 3]),
    ],
)
def test_a_list_in_one_field(site, name, text, value):
    assert received(site, multipart((name, text)), MULTIPART)[name] == value


def test_a_comma_that_may_not_part_two_numbers_is_asked_about(site):
    assert "1200 or 1; 200" in errors(site, "numbers=1,200")["#/numbers"]


def test_each_of_several_boxes_is_one_entry(site):
    assert received(site, "tags=first%0D%0Aanswer&tags=second")["tags"] == ["first\nanswer", "second"]


def test_rows_may_have_any_numbers(site):
    body = "items[1798761600000][sku]=c&items[1042][sku]=b&items[999][sku]=a"
    assert [row["sku"] for row in received(site, body)["items"]] == ["a", "b", "c"]


def test_numbers_and_dates_are_read_in_the_functions_language(site):
    assert errors(site, "age=1.000") == {"#/age": "This could mean 1 or 1000. Type the one that you mean."}
    form = got(site, "bestellung", "menge=1.000&preis=1,50&gewicht=1.5&tag=03.04.2027")
    assert [form[name] for name in ("menge", "preis", "gewicht", "tag")] == [1000, "1.50", 1.5, "2027-04-03"]
    sentence = errors(site, "preis=1.500", function="bestellung")["#/preis"]
    assert "1,5 " in sentence and "1500" in sentence


def test_a_programs_numbers_are_in_no_language(site):
    form = received(site, "gewicht=1.234", function="bestellung", headers={"Passoff-Absent": "default"})
    assert form["gewicht"] == 1.234


def test_a_list_a_tagged_union_or_a_number_may_be_the_whole_form(site):
    assert [row["seatCount"] for row in got(site, "batch", '[{"seatCount": 2}, {}]', JSON)] == [2, 1]
    assert got(site, "event", '{"type": "refunded"}', JSON) == got(site, "event", "type=refunded")
    assert got(site, "count", "7", JSON) == got(site, "count", "_value=7") == 7
    assert list(errors(site, '[{}, {"seatCount": "x"}]', JSON, "batch")) == ["#/1/seatCount"]
    assert list(errors(site, '{"type": "paid", "paid": {}, "cents": "x"}', JSON, "event")) == ["#/cents"]
    assert errors(site, '{"type": "lost"}', JSON, "event") == {"#/type": "Choose one of: paid, refunded."}


def test_such_a_form_has_a_page_too(site):
    page = HtmlForm(site.http.get("/f/batch").text)
    page.named("_value[1][seatCount]")[0]["value"] = "many"
    page = HtmlForm((refused := visit(site, "batch", urlencode(page.values))).text)
    assert (refused.status_code, page.values["_value[0][seatCount]"]) == (422, "many")


@pytest.mark.parametrize("name", ["passwort", "api_key", "old"])
def test_a_secret_is_not_written_back_into_a_page(site, name):
    page = visit(site, "call", f"{name}=hunter22&age=x").text
    assert "hunter22" not in page
    assert HtmlForm(page).named(name)[0]["type"] == "password"


def test_a_form_that_the_model_refuses_in_the_worker_comes_back_as_typed(site):
    typed = {"menge": "3", "preis": "1,50", "gewicht": "0,25", "tag": "2027-01-31", "nummern": "1\n2"}
    typed["kunde"] = "<Niemand>"
    body = multipart(*typed.items(), ("pin", "hunter22"), ("beleg", "x", '; filename="Beleg.pdf"'))
    page = visit(site, "bestellung", body, MULTIPART).text
    form = HtmlForm(page)
    assert typed.items() <= form.values.items()
    assert [control["name"] for control in form.controls if "aria-invalid" in control] == ["kunde"]
    assert "Diesen Kunden gibt es nicht." in page and "Beleg.pdf" in page
    assert "hunter22" not in page and "**" not in page and "<Niemand>" not in page


def test_a_form_that_a_program_posted_is_not_shown_to_whoever_has_the_link(site):
    job = send(site, json.dumps({"kunde": "<Niemand>", "menge": 4711}), JSON, "bestellung").json()["id"]
    page = site.http.get(f"/jobs/{job}", headers=BROWSER | ANONYMOUS).text
    assert "Diesen Kunden gibt es nicht." in page
    assert "4711" not in page.replace(job, "")


def test_text_cannot_pass_for_a_file_under_any_name(site):
    refusal(site, 422, 'beleg=[1,"a","b",1,""]', function="bestellung")
