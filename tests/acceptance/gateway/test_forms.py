"""Forms as people send them."""

from urllib.parse import quote

import pytest

from tests.acceptance.gateway.site import JSON, MULTIPART, URLENCODED, errors, multipart, received, refusal

WORLD = "Zoë 山田 🙂"


def test_an_unticked_box_is_false_from_a_form_and_the_default_from_json(site):
    form, json = received(site, "name=x"), received(site, "{}", JSON)
    assert (form["news"], form["preferences"], form["maybe"]) == (False, {"digest": False}, None)
    assert (json["news"], json["preferences"], json["maybe"]) == (True, {"digest": True}, None)


@pytest.mark.parametrize("body", ["news=on", "news=true", "news=1", "news=yes", "news=YES", "news=0&news=1"])
def test_a_ticked_box_is_true(site, body):
    assert received(site, body)["news"] is True


def test_a_blank_optional_number_is_none_or_its_default(site):
    form = received(site, "age=&seats=")
    assert (form["age"], form["seats"]) == (None, 2)


def test_a_blank_required_field_is_refused_unless_it_may_be_none(site):
    assert errors(site, "age=&note=", function="strict") == {"#/age": "This field is required."}
    assert received(site, "age=1&note=", function="strict") == {"age": 1, "note": None}


@pytest.mark.parametrize(
    ("body", "colors"),
    [("", []), ("colors=blue", ["blue"]), ("colors=blue&colors=red", ["blue", "red"]), ("colors[]=blue", ["blue"])],
)
def test_a_multi_select_is_always_a_list(site, body, colors):
    assert received(site, body)["colors"] == colors


@pytest.mark.parametrize("body", ["address[city]=Oslo", "address.city=Oslo", "address%5Bcity%5D=Oslo"])
def test_brackets_and_dots_make_nested_models(site, body):
    assert received(site, body)["address"] == {"city": "Oslo", "floor": 1}


def test_numbered_rows_make_a_list_of_models_in_order_without_the_blank_ones(site):
    form = received(site, "items[10][sku]=z&items[0][sku]=x&items[1][sku]=&items[2].sku=y&items.2.count=3")
    assert form["items"] == [{"sku": "x", "count": 1}, {"sku": "y", "count": 3}, {"sku": "z", "count": 1}]


def test_rows_without_numbers_are_refused_rather_than_merged(site):
    assert "items[0]" in errors(site, "items[][sku]=x&items[][sku]=y")["#/items"]


def test_an_optional_group_left_blank_is_none(site):
    assert received(site, "address[city]=&address[floor]=")["address"] is None
    assert errors(site, "address[city]=&address[floor]=3") == {"#/address/city": "This field is required."}


@pytest.mark.parametrize("text", ["a\nb c", "a\r\nb c\r\n", "\ufeffa\r\n\r\n  \r\n b c ", "a\rb c"])
def test_a_list_typed_one_per_line_is_cleaned(site, text):
    assert received(site, "tags=" + quote(text))["tags"] == ["a", "b c"]
    assert received(site, multipart(("tags", text)), MULTIPART)["tags"] == ["a", "b c"]


def test_stray_spaces_capitals_and_a_browsers_date_and_time_are_accepted(site):
    form = received(site, "age=+42+&email=Ada@Example.com+&at=2027-01-31T09:30")
    assert (form["age"], form["email"], form["at"]) == (42, "Ada@example.com", "2027-01-31T09:30:00")


def test_an_international_address_is_accepted(site):
    assert received(site, "email=zoë@bücher.de")["email"] == "zoë@bücher.de"


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("weight", "1,5", "1.5"),
        ("price", "1,5", "1.5"),
        ("price", "-1", "0 or more"),
        ("weight", "nan", "1.5"),
        ("weight", "1e999", "too large"),
        ("age", "1.5", "whole number"),
        ("day", "03/04/2027", "2027-03-04 or 2027-04-03"),
        ("day", "2027-02-30", "YYYY-MM-DD"),
        ("at", "20270131", "YYYY-MM-DDTHH:MM"),
        ("email", "ada", "name@example.com"),
        ("size", "3", "1, 2"),
        ("news", "perhaps", "yes or no"),
    ],
)
def test_a_value_that_would_need_a_guess_is_refused_with_the_form_to_use(site, name, value, advice):
    found = errors(site, f"{name}={value}")
    assert list(found) == [f"#/{name}"]
    assert advice in found[f"#/{name}"]


def test_every_wrong_field_is_named_at_once(site):
    found = errors(site, "age=x&numbers=1%0Ay&items[0][count]=0")
    assert set(found) == {"#/age", "#/numbers/1", "#/items/0/sku", "#/items/0/count"}


def test_unknown_fields_are_ignored_unless_the_model_forbids_them(site):
    assert received(site, "name=x&go=Send&go.x=3&go.y=4") == received(site, "name=x")
    assert errors(site, "age=1&go=Send", function="strict") == {"#/go": "This form has no such field."}


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (f"name={WORLD}", URLENCODED),
        (f"name={quote(WORLD)}", URLENCODED),
        (multipart(("name", WORLD)), MULTIPART),
        (f'{{"name": "{WORLD}"}}', JSON),
    ],
)
def test_text_in_any_script_arrives_intact(site, body, content_type):
    assert received(site, body, content_type)["name"] == WORLD


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b"name=Zo\xeb", URLENCODED),
        (b"name=Zo%EB", URLENCODED),
        (multipart(("name", b"Zo\xeb")), MULTIPART),
        (b'{"name": "Zo\xeb"}', JSON),
    ],
)
def test_bytes_outside_the_declared_charset_are_refused(site, body, content_type):
    assert "not UTF-8" in refusal(site, 400, body, content_type)["detail"]
    assert received(site, body, content_type + "; charset=ISO-8859-1")["name"] == "Zoë"


@pytest.mark.parametrize("charset", ["klingon", "hex", "utf-7", "unicode_escape"])
def test_an_unknown_charset_is_refused(site, charset):
    assert "charset" in refusal(site, 415, "name=x", f"{URLENCODED}; charset={charset}")["detail"]


def test_a_file_input_left_empty_is_ignored(site):
    assert received(site, multipart(("name", "", '; filename=""')), MULTIPART)["name"] == "nobody"


@pytest.mark.parametrize("missing", [3, 8, 12, 1000])
def test_a_multipart_body_cut_short_is_refused(site, missing):
    body = multipart(("name", "Ada"), ("age", "36"))[:-missing]
    assert "cut short" in refusal(site, 400, body, MULTIPART)["detail"]


@pytest.mark.parametrize("content_type", ["text/plain", ""])
def test_other_content_types_are_refused(site, content_type):
    assert JSON in refusal(site, 415, "name=x", content_type)["detail"]


def test_numbers_keep_every_digit(site):
    form = received(site, f"age={10**30 + 1}&price=0.10000000000000000001")
    assert (form["age"], form["price"]) == (10**30 + 1, "0.10000000000000000001")
    assert received(site, f'{{"age": {10**30 + 1}}}', JSON)["age"] == 10**30 + 1


def test_enums_sets_tuples_dicts_unions_and_aliases_are_read(site):
    body = "size=2&numbers=7&numbers=7&point[0]=1&point[1]=x&stock[a.b]=3&either=all&pet[kind]=dog&pet[good]=on&a.b=c"
    expected = {"size": 2, "numbers": [7], "point": [1, "x"], "stock": {"a.b": 3}, "either": "all", "dotted": "c"}
    expected["pet"] = {"kind": "dog", "good": True}
    assert expected.items() <= received(site, body).items()


def test_a_model_may_hold_itself(site):
    assert received(site, "child[child][age]=3")["child"]["child"]["age"] == 3


def test_a_union_that_holds_itself_is_answered_however_deep_the_mistake(site):
    deepest = "#" + "/of" * 30 + "/op"
    assert received(site, "op=or&of.op=and", function="search") == {"op": "or", "of": {"op": "and"}}
    assert list(errors(site, '{"op": "or", "of": ' * 30 + '{"op": "x"}' + "}" * 30, JSON, "search")) == [deepest]
    body = "".join("of." * depth + "op=or&" for depth in range(30)) + "of." * 30 + "op=x"
    assert list(errors(site, body, function="search")) == [deepest]


def test_a_wrong_union_member_is_explained_by_its_own_tag(site):
    assert list(errors(site, "pet[kind]=dog&pet[good]=x")) == ["#/pet/good"]
    assert list(errors(site, '{"pet": {"kind": "dog", "lives": 1}}', JSON)) == ["#/pet/good"]


def test_a_dict_form_gets_whatever_was_posted(site):
    form = received(site, "a=+1&b=x&b=y&c[]=z&d[e]=f&g[0]=h&i=&j[7]=k", function="anything")
    assert form == {"a": " 1", "b": ["x", "y"], "c": ["z"], "d": {"e": "f"}, "g": ["h"], "i": "", "j": {"7": "k"}}
    assert list(errors(site, "a=1&a[b]=2", function="anything")) == ["#/a"]


def test_passwords_are_not_trimmed_or_echoed(site):
    assert received(site, "key=+k+&password=+hunter22+", function="login") == [" k ", " hunter22 "]
    assert "hunter" not in str(refusal(site, 422, '{"key": ["hunter"], "password": "hunter"}', JSON, "login"))


@pytest.mark.parametrize(
    ("most", "too_many", "limit"),
    [
        ("&".join(["tags=a"] * 1000), "&".join(["tags=a"] * 1001), "1000 fields"),
        ("a" + "[b]" * 31 + "=1", "a" + "[b]" * 32 + "=1", "32 levels"),
    ],
    ids=["fields", "nesting"],
)
def test_limits_are_stated(site, most, too_many, limit):
    assert received(site, most)["name"] == "nobody"
    assert limit in refusal(site, 413, too_many)["detail"]


def test_the_field_limit_holds_for_multipart(site):
    assert len(received(site, multipart(*[("tags", "a")] * 1000), MULTIPART)["tags"]) == 1000
    assert "1000 fields" in refusal(site, 413, multipart(*[("tags", "a")] * 1001), MULTIPART)["detail"]


def test_a_long_wrong_list_gets_a_short_answer(site):
    assert len(errors(site, "numbers=" + "x%0A" * 5000)) == 100
    assert len(errors(site, '{"tags": [' + "1," * 5000 + "1]}", JSON)) == 100
    assert list(errors(site, '{"tags": [' + "1," * 500_000 + "1]}", JSON)) == ["#/tags/0"]
    assert list(errors(site, '{"items": [' + "{}," * 300_000 + "{}]}", JSON)) == ["#/items/0/sku"]
