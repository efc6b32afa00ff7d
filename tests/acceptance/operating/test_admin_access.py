"""Who gets into the dashboard."""

import re

import httpx
import pytest

from passoff_gateway.app import ROUTES
from passoff_gateway.auth.passes import Passes, sign_in_link
from passoff_infra.cli.new_app import create_app
from tests.acceptance.gateway.site import BROWSER
from tests.acceptance.operating.desk import DESK
from tests.support.dev import Dev
from tests.support.stack import AUTH, TOKEN, Stack

FRIEND = "https://friend.example"
OWN = {"Sec-Fetch-Site": "same-origin"}
ADMIN = [(method, path) for path, methods, _ in ROUTES if path.startswith("/admin") for method in methods]


@pytest.fixture(scope="module")
def desk():
    with Stack(PASSOFF_ORIGINS=FRIEND) as stack:
        stack.up(DESK)
        stack.failed = stack.run("invoice", partner="never")["id"]
        yield stack


@pytest.fixture
def visitor(desk):
    with httpx.Client(base_url=desk.url, trust_env=False, verify=False) as client:
        yield client


def cookie(value):
    return {"Cookie": f"passoff_admin={value}"}


def filled(desk, path):
    return path.format(key="0", id=desk.failed, name="admin.css" if "assets" in path else "invoice")


def assert_untouched(desk):
    assert [desk.checkup(desk.failed)[fact] for fact in ("status", "attempt")] == ["failed", 1]
    assert not any(queue["paused"] for queue in desk.http.get("/status").json()["queues"])


@pytest.mark.parametrize(
    "credentials",
    [
        {},
        {"Authorization": "Bearer wrong"},
        cookie(TOKEN),
        cookie(Passes("another token").issue("cookie", 3600)),
        cookie(Passes(TOKEN).issue("cookie", -1)),
        cookie("9" + Passes(TOKEN).issue("cookie", -1)),
        cookie(Passes(TOKEN).issue("link", 3600)),
    ],
    ids=["nothing", "wrong", "the token as a cookie", "another token's", "expired", "extended", "a link's pass"],
)
def test_no_route_answers_without_the_token(desk, visitor, credentials):
    assert len(ADMIN) > 10
    for method, path in ADMIN:
        for accept in ({}, BROWSER):
            reply = visitor.request(method, filled(desk, path), headers=credentials | accept | OWN)
            assert reply.status_code == 401, (method, path)
            assert "invoice" not in reply.text.replace(filled(desk, path), "")
            assert "set-cookie" not in reply.headers
    assert_untouched(desk)


@pytest.mark.parametrize(
    "source",
    [{"Origin": FRIEND}, {"Origin": FRIEND, "Sec-Fetch-Site": "same-site"}, {"Origin": "null"}],
    ids=["a listed site", "a sibling", "hidden"],
)
def test_no_other_site_can_act(desk, visitor, source):
    for credentials in (cookie(Passes(TOKEN).issue("cookie", 3600)), AUTH):
        for path in (path for method, path in ADMIN if method == "POST"):
            reply = visitor.post(filled(desk, path), data={"token": TOKEN}, headers=credentials | source)
            assert reply.status_code == 403, path
    assert_untouched(desk)


def test_a_cookie_acts_only_when_the_browser_says_where_from(desk, visitor):
    visitor.post("/admin/sign-in", data={"token": TOKEN})
    assert visitor.post("/admin/queues/invoice/resume").status_code == 403
    assert visitor.post("/admin/queues/invoice/resume", headers={"Origin": desk.url}).status_code == 303


def test_the_cookie_is_guarded_and_opens_only_the_dashboard_on_any_gateway(desk, visitor):
    value, *flags = visitor.post("/admin/sign-in", data={"token": TOKEN}).headers["set-cookie"].split("; ")
    assert TOKEN not in value
    assert set(flags) == {"HttpOnly", "Max-Age=43200", "Path=/admin", "SameSite=lax"}
    assert visitor.get(f"{desk.gateway().url}/admin", headers={"Cookie": value}).status_code == 200
    assert visitor.get("/status", headers={"Cookie": value}).status_code == 401


@pytest.mark.parametrize("sign", [{"X-Forwarded-Proto": "https"}, {"Origin": "https://jobs.example", **OWN}])
def test_the_cookie_is_secure_on_https(visitor, sign):
    assert "; Secure" in visitor.post("/admin/sign-in", data={"token": TOKEN}, headers=sign).headers["set-cookie"]


def test_signing_in_leads_only_to_the_dashboard(visitor):
    def lands(wanted):
        return visitor.post("/admin/sign-in", data={"token": TOKEN, "next": wanted}).headers["location"]

    assert lands("/admin/jobs?status=failed") == "/admin/jobs?status=failed"
    assert {lands(place) for place in (FRIEND, "//friend.example", "/admin/../f/x", "/admin/sign-out")} == {"/admin"}


def test_a_long_sign_in_is_refused(visitor):
    assert visitor.post("/admin/sign-in", data={"token": TOKEN, "next": "x" * 20_000}).status_code == 413


def test_a_link_signs_in_only_while_it_lasts(visitor):
    for stale in (Passes(TOKEN).issue("link", -1), Passes(TOKEN).issue("cookie", 60), TOKEN):
        assert "no longer works" in visitor.get("/admin/sign-in", params={"pass": stale}, headers=BROWSER).text
    assert not visitor.cookies
    assert visitor.get(sign_in_link(Passes(TOKEN))).headers["location"] == "/admin"
    assert visitor.get("/admin").status_code == 200


def test_dev_prints_a_link_that_signs_in(tmp_path):
    create_app(tmp_path / "app")
    dev = Dev(tmp_path / "app", [], tmp_path / "dev.log")
    try:
        dev.wait_until_ready()
        output = dev.log.read_text()
        assert (tmp_path / "app/.passoff/token").read_text().strip() not in output
        reply = dev.http.get(re.search(r"Dashboard: (\S+).*\nPassoff is ready", output)[1], follow_redirects=True)
        assert (reply.status_code, str(reply.url)) == (200, f"{dev.url}/admin")
    finally:
        dev.close()
