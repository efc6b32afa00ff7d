import pytest

from tests.acceptance.gateway.site import (
    ANONYMOUS,
    BROWSER,
    JSON,
    MULTIPART,
    URLENCODED,
    errors,
    received,
    refusal,
    send,
)


def test_a_post_is_answered_with_its_checkup_and_where_to_find_it(site):
    reply = site.http.post("/f/anything", json={"a": 1}, headers=ANONYMOUS)
    assert reply.status_code == 202
    assert reply.headers["location"] == f"/checkup/{reply.json()['id']}"
    assert site.end(reply.json()["id"])["result"] == {"a": 1}


def test_a_browser_is_sent_to_the_progress_page(site):
    reply = site.http.post("/f/anything", data={"a": "1"}, headers=BROWSER)
    assert reply.status_code == 303
    assert site.end(reply.headers["location"].removeprefix("/jobs/"))["result"] == {"a": "1"}


def test_a_post_with_no_body_is_an_empty_json_form(site):
    assert received(site, b"", "")["news"] is True


def test_a_wait_that_runs_out_gives_202_and_the_latest_checkup(site):
    reply = send(site, "gate=late", function="staged", headers={"Prefer": "respond-async, wait=1"})
    assert reply.status_code == 202
    site.open_gate("late")
    assert site.end(reply.json()["id"])["status"] == "finished"


@pytest.mark.parametrize("credentials", ["", "Bearer wrong", "Basic dGVzdA==", b"Bearer \xe9"])
def test_a_private_function_needs_the_token(site, credentials):
    assert "public=True" in refusal(site, 401, "", function="private", headers={"Authorization": credentials})["detail"]
    form = site.http.get("/f/private", headers={"Authorization": credentials})
    assert (form.status_code, form.headers["www-authenticate"]) == (401, "Bearer")


def test_a_private_jobs_id_is_enough_to_watch_it(site):
    job = site.run("private", a=1)["id"]
    assert site.http.get(f"/checkup/{job}", headers=ANONYMOUS).json()["result"] == {"a": 1}
    page = site.http.get(f"/jobs/{job}", headers=ANONYMOUS)
    assert page.status_code == 200
    assert "/f/private" not in page.text


def test_the_index_lists_private_functions_only_for_the_token(site):
    listed = {entry["name"] for entry in site.http.get("/").json()["functions"]}
    public = {entry["name"] for entry in site.http.get("/", headers=ANONYMOUS).json()["functions"]}
    assert listed - public == {"private"}
    page = site.http.get("/", headers=ANONYMOUS | BROWSER).text
    assert "/f/order" in page
    assert "/f/private" not in page


@pytest.mark.parametrize("name", ["nope", "%00", "%ff", "x" * 3000], ids=["plain", "null", "binary", "long"])
def test_an_unknown_function_is_404(site, name):
    assert "no function" in refusal(site, 404, "a=1", function=name)["detail"]


@pytest.mark.parametrize("path", ["/checkup/" + "0" * 32, "/checkup/%00%ff*", "/jobs/nope", "/_passoff/x.css", "/x"])
def test_an_unknown_job_or_address_is_404_as_a_problem_or_a_page(site, path):
    problem, page = site.http.get(path), site.http.get(path, headers=BROWSER)
    assert (problem.status_code, problem.json()["title"]) == (404, "Not Found")
    assert (page.status_code, page.headers["content-type"]) == (404, "text/html; charset=utf-8")


def test_a_wrong_method_is_405_with_the_right_ones(site):
    reply = site.http.delete("/f/order")
    assert reply.status_code == 405
    assert "POST" in reply.headers["allow"]


def test_json_that_breaks_the_schema_is_422_naming_each_field(site):
    assert errors(site, '{"age": "x", "address": {}, "items": [{"sku": "a", "count": 0}], "day": "1"}', JSON) == {
        "#/age": "Enter a whole number in digits only, like 42.",
        "#/address/city": "This field is required.",
        "#/items/0/count": "Enter 1 or more.",
        "#/day": "Enter a date as YYYY-MM-DD, like 2027-01-31.",
    }


@pytest.mark.parametrize(
    "body",
    ["", "{", '{"a": NaN}', '{"a": 1e999}', r'{"a": "\ud800"}', "[" * 100_000, '{"a":' * 40 + "1" + "}" * 40],
    ids=["empty", "cut", "nan", "infinite", "surrogate", "bottomless", "deep"],
)
def test_malformed_json_is_400(site, body):
    assert "JSON" in refusal(site, 400, body, JSON, "anything")["detail"]


@pytest.mark.parametrize("body", ["[]", "null", "1", '"x"'])
def test_json_that_is_not_an_object_is_422(site, body):
    assert "object" in errors(site, body, JSON, "anything")["#"]


@pytest.mark.parametrize("content_type", [JSON, URLENCODED, MULTIPART])
def test_a_body_over_max_body_is_413_whether_or_not_its_length_is_declared(site, content_type):
    for body in (b"a" * 101, iter([b"a" * 60, b"a" * 60])):
        assert "100 bytes" in refusal(site, 413, body, content_type, "private")["detail"]


def test_pages_are_private_and_run_only_our_own_scripts(site):
    for path in ("/", "/f/everything", f"/jobs/{site.post('anything')}", "/nowhere"):
        headers = site.http.get(path, headers=BROWSER).headers
        assert (headers["cache-control"], headers["referrer-policy"]) == ("no-store", "same-origin")
        assert headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["content-security-policy"]


def test_the_log_holds_no_job_id_and_no_value(site):
    job = site.run("anything", word="xyzzy")["id"]
    refusal(site, 422, "age=xyzzy")
    assert job not in site.gateways[0].output
    assert "xyzzy" not in site.gateways[0].output
