"""Other sites, floods and full queues."""

import socket

import pytest

from passoff.model.settings import BadSetting, load_settings
from tests.acceptance.gateway.site import ANONYMOUS, FUNCTIONS, jobs
from tests.support.stack import Stack

SHOP = "https://shop.example"


@pytest.fixture(scope="module")
def guarded():
    with Stack(PASSOFF_ORIGINS="https://Shop.example:443/, http://localhost:3000", PASSOFF_RATE_LIMIT="5") as stack:
        stack.up(FUNCTIONS)
        yield stack


def post(stack, address, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return stack.http.post("/f/gated", data={"a": "1"}, headers={**ANONYMOUS, "X-Forwarded-For": address, **headers})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example", "Sec_Fetch_Site": "cross-site"},
        {"Origin": "https://blog.shop.example", "Sec_Fetch_Site": "same-site"},
        {"Origin": "http://shop.example"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_a_post_from_another_site_is_refused_by_name(guarded, headers):
    before = jobs(guarded)
    reply = post(guarded, "192.0.2.1", **headers)
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (403, "*")
    assert "PASSOFF_ORIGINS" in reply.json()["detail"]
    assert jobs(guarded) == before


def test_listed_sites_and_our_own_pages_may_post(guarded):
    assert post(guarded, "192.0.2.2", Origin=guarded.url).status_code == 202
    assert post(guarded, "192.0.2.2", Origin="https://behind.proxy", Sec_Fetch_Site="same-origin").status_code == 202
    reply = post(guarded, "192.0.2.2", Origin=SHOP, Sec_Fetch_Site="cross-site")
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (202, "*")
    stranger = {"Origin": "https://evil.example"}
    assert "access-control-allow-origin" not in guarded.http.get("/f/gated", headers=stranger).headers
    assert guarded.http.post(f"/jobs/{reply.json()['id']}/cancel", headers=stranger).status_code == 403


@pytest.mark.parametrize(
    ("addresses", "neighbour"),
    [(["192.0.2.3"] * 6, "192.0.2.4"), ([f"2001:db8::{n}" for n in range(6)], "2001:db8:1::")],
)
def test_anonymous_posts_are_limited_per_address(guarded, addresses, neighbour):
    *accepted, refused = (post(guarded, address, Origin=SHOP) for address in addresses)
    assert [reply.status_code for reply in (*accepted, refused)] == [202] * 5 + [429]
    assert 0 < int(refused.headers["retry-after"]) <= 60
    assert refused.headers["access-control-allow-origin"] == "*"
    assert post(guarded, neighbour).status_code == 202
    assert guarded.http.post("/f/gated", headers={"X-Forwarded-For": addresses[0]}).status_code == 202


def test_an_untrusted_sender_cannot_choose_its_address(stack):
    stack.env |= {"PASSOFF_TRUSTED_PROXIES": "192.0.2.0/24", "PASSOFF_RATE_LIMIT": "1"}
    stack.up(FUNCTIONS)
    assert [post(stack, f"198.51.100.{n}").status_code for n in range(2)] == [202, 429]


def test_a_full_queue_refuses_even_before_a_large_body_is_sent(stack):
    stack.env["PASSOFF_BACKLOG"] = "2"
    worker = stack.up(FUNCTIONS)
    worker.stop()
    assert [stack.http.post("/f/files").status_code for _ in range(3)] == [202, 202, 503]
    assert stack.http.post("/f/gated").status_code == 202, "another queue has room"
    with socket.create_connection(("127.0.0.1", stack.gateways[0].port), timeout=20) as sender:
        sender.sendall(b"POST /f/files HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n")
        assert sender.recv(100).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ORIGINS", "shop.example"),
        ("ORIGINS", "https://shop.example/form"),
        ("TRUSTED_PROXIES", "nginx"),
        ("RATE_LIMIT", "-1"),
    ],
)
def test_a_malformed_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"PASSOFF_{name}", value)
    with pytest.raises(BadSetting, match=f"PASSOFF_{name} must be"):
        load_settings()
