import io
import threading

import pytest

from passoff import Client, ClientError
from tests.acceptance.gateway.site import FUNCTIONS
from tests.support.stack import TOKEN, Stack


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        stack.up(FUNCTIONS)
        with Client(stack.url, TOKEN) as stack.client:
            yield stack


def test_submit_wait_cancel_and_retry(site):
    client, form = site.client, {"gate": "client", "text": "a\u2028b\x85c"}
    job = client.submit("gated", form, idempotency_key="k", priority=1)["id"]
    assert client.submit("gated", form, idempotency_key="k", priority=1)["id"] == job
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.3)
    assert client.cancel(job)["status"] == client.wait(job)["status"] == "canceled"
    site.open_gate("client")
    client.retry(job)
    assert client.wait(job)["result"] == form


def test_wait_outlasts_a_gateway_restart(site):
    job = site.client.submit("gated", {"gate": "restart"})["id"]
    checkups = site.client.follow(job)
    next(checkups)
    site.gateways[0].kill()
    site.open_gate("restart")
    threading.Timer(0.5, site.gateways[0].start).start()
    assert list(checkups)[-1]["status"] == "finished"


def test_files_go_with_the_form(site):
    files = {"main": ("a.txt", b"1", "text/plain"), "more": [io.BytesIO(b"22"), ("c", b"333")]}
    result = site.client.wait(site.client.submit("files", {"lines": ["x", "y"]}, files=files)["id"])["result"]
    assert ([facts[2] for facts in result["files"]], result["lines"]) == ([1, 2, 3], ["x", "y"])


def test_a_field_that_is_left_out_gets_its_default_as_in_json(site):
    as_json, as_text = (site.client.submit("everything", {"name": "Ada"}, files=files)["id"] for files in (None, {}))
    assert site.client.wait(as_text)["result"] == site.client.wait(as_json)["result"]


def test_a_refusal_says_why(site):
    with pytest.raises(ClientError, match="count: Enter a whole number") as refusal:
        site.client.submit("files", {"count": "many"})
    assert (refusal.value.status, refusal.value.errors[0]["pointer"]) == (422, "#/count")
    with pytest.raises(ClientError, match="no job with this id"):
        site.client.wait("0" * 32)
    with pytest.raises(TypeError, match="no option dealy"):
        site.client.submit("gated", dealy=1)
