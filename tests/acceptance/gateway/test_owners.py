"""An owned job is for the token and its owner. To everyone else it does not exist."""

import re

import httpx
import jwt
import pytest

from passoff import Client, ClientError
from passoff.model.tickets import write_ticket
from tests.support.stack import TOKEN, Stack, wait_for

HANDLERS = """
    from pydantic import BaseModel
    from passoff import function
    from tests.support.ledger import gate, mark

    class Form(BaseModel):
        gate: str = ""

    @function
    def report(form: Form, ctx):
        ctx.publish(file=ctx.save("report.txt", f"For {ctx.owner}"))
        ctx.step("Waiting", gate, form.gate)
        return ctx.owner

    @function(cancelable=False)
    def firm(form: Form): gate(form.gate)

    @function
    def parent(form, ctx): return ctx.submit("Handing on", "report", {})

    @function(public=True)
    def anyones(form, ctx): return ctx.owner
"""
PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def app():
    with Stack(PASSOFF_ORIGINS="*") as stack:
        stack.env["PASSOFF_HISTORY"] = f"sqlite:///{stack.folder}/history.db"
        stack.up(stack.write("work", HANDLERS))
        yield stack


def ticket(owner, *functions, expires=900):
    return Client("http://127.0.0.1:1", TOKEN).ticket(owner, functions=functions, expires=expires)


def caller(app, bearer=None, **options):
    headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
    return httpx.Client(base_url=app.url, headers=headers, trust_env=False, **options)


def addresses(job):
    return [
        *(f"/checkup/{job}{end}" for end in ("", "/events", "/result")),
        *(f"/jobs/{job}{end}" for end in ("", "/files/report.txt", "/files.zip")),
    ]


def test_everyone_else_gets_the_answer_for_a_job_that_does_not_exist(app):
    job = app.post("report", {"owner": "ada"}, gate="never")
    app.until(job, lambda checkup: checkup["data"])
    unsigned = jwt.encode({"aud": "passoff", "sub": "ada", "exp": 2**32}, None, "none")
    forged = write_ticket("another-token-0123456789", "ada", [], 900)
    for bearer in (None, ticket("bob", "report"), ticket("Ada"), ticket("ada", expires=-1), forged, unsigned):
        with caller(app, bearer) as other:
            for path, absent in zip(addresses(job), addresses("0" * 32), strict=True):
                assert (reply := other.get(path)).status_code == 404, path
                assert reply.text == other.get(absent).text
            assert other.post(f"/jobs/{job}/cancel").status_code == 404
    with caller(app, ticket("ada")) as ada:
        assert ada.post(f"/jobs/{job}/cancel").json()["status"] == "canceled"
        assert [ada.get(path).status_code for path in addresses(job)] == [200] * 6


def test_a_ticket_is_no_token(app):
    job = app.post("firm", {"owner": "ada"}, gate="firm")
    with caller(app, ticket("ada", "report")) as ada:
        for request in (
            f"POST /jobs/{job}/cancel",
            f"POST /jobs/{job}/retry",
            f"POST /jobs/{job}/again",
            f"GET /jobs/{job}/log",
            f"DELETE /jobs/{job}",
            "DELETE /jobs?owner=ada",
            "GET /status",
            "GET /metrics",
            "POST /f/firm",
            "POST /f/report?owner=bob",
            "POST /f/report?priority=0",
        ):
            assert ada.request(*request.split()).status_code == 401, request
    app.open_gate("firm")
    with pytest.raises(TypeError, match="signed with the token"):
        Client(app.url, ticket("ada")).ticket("bob")


def test_an_owner_posts_as_themselves_and_lists_only_their_own_jobs(app):
    with Client(app.url, ticket(7, "report")) as seven, Client(app.url, ticket(8, "report")) as eight:
        mine, theirs = (client.submit("report", idempotency_key="same")["id"] for client in (seven, eight))
        assert (seven.wait(mine)["result"], eight.wait(theirs)["result"]) == ("7", "8")
        wait_for(lambda: [job["id"] for job in seven.jobs()] == [mine])
        assert theirs not in [job["id"] for job in seven.jobs(q=theirs)]
        assert not [job for job in seven.jobs(owner="8") if job["id"] == theirs]
    with pytest.raises(ClientError) as refused:
        list(Client(app.url).jobs())
    assert refused.value.status == 401


def test_a_job_that_an_owned_job_submits_has_the_same_owner(app):
    child = app.end(app.post("parent", {"owner": "ada"}))["result"]
    assert app.end(child)["result"] == "ada"
    assert caller(app).get(f"/checkup/{child}").status_code == 404


def test_a_job_with_no_owner_opens_by_its_id(app):
    job = app.run("report")["id"]
    for bearer in (None, ticket("bob"), ticket("bob", expires=-1)):
        assert caller(app, bearer).get(f"/jobs/{job}/files/report.txt").text == "For None"


def test_a_page_trades_its_ticket_for_a_cookie_and_a_clean_address(app):
    with caller(app) as browser:
        traded = browser.get("/f/report", params={"ticket": ticket("ada", "report"), "gate": "x"}, headers=PAGE)
        assert (traded.status_code, traded.headers["location"]) == (303, "/f/report?gate=x")
        assert "HttpOnly" in traded.headers["set-cookie"]
        page = browser.post("/f/report", data={"gate": ""}, headers=PAGE | {"Origin": app.url}).headers["location"]
        assert (browser.get(page).status_code, caller(app).get(page).status_code) == (200, 404)
        assert app.end(page.rpartition("/")[2])["result"] == "ada"

        # Another site's page cannot act as the owner, though any may post.
        job = app.post("report", {"owner": "ada"}, gate="never")
        elsewhere = {"Origin": "http://elsewhere.test"}
        assert browser.post("/f/report", headers=elsewhere).status_code == 401
        assert browser.post(f"/jobs/{job}/cancel", headers=elsewhere).status_code == 404
        assert "access-control-allow-credentials" not in browser.get(f"/checkup/{job}", headers=elsewhere).headers
        assert browser.post(f"/jobs/{job}/cancel").status_code == 200


def test_an_expired_ticket_never_makes_a_job_that_anyone_can_open(app):
    refused = caller(app, ticket("ada", "anyones", expires=-1)).post("/f/anyones")
    assert refused.status_code == 401
    assert "This link has expired" in refused.json()["detail"]

    with caller(app) as browser:
        form = browser.get(f"/f/anyones?ticket={ticket('ada', 'anyones')}", headers=PAGE, follow_redirects=True)
        action = re.search('action="(.*?)"', form.text)[1]
        assert app.end(browser.post(action).json()["id"])["result"] == "ada"
        browser.cookies.clear()
        assert browser.post(action).status_code == 401


def test_another_services_jwt_is_neither_a_ticket_nor_a_guess(app):
    for n in range(12):
        assert caller(app, jwt.encode({"sub": str(n)}, "k" * 32)).post("/f/anyones").status_code == 202
