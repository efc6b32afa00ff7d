import threading

import pytest
from standardwebhooks import Webhook

from tests.support.servers import serving
from tests.support.stack import Stack, wait_for

SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture(scope="module")
def signing():
    with Stack(PASSOFF_WEBHOOK_SECRET=SECRET) as stack:
        stack.up()
        stack.gateway()
        yield stack


def verified(request):
    return Webhook(SECRET).verify(request.body, dict(request.headers))


def wait_until_settled(stack):
    wait_for(lambda: not stack.redis.client.exists("passoff:callbacks"), timeout=60)


def test_the_final_checkup_is_signed_and_retried_and_follows_no_redirect(signing):
    answers = iter([(500, b""), (307, b"", {"Location": "/elsewhere"}), (204, b"")])
    with serving(lambda _: next(answers)) as receiver:
        done = signing.end(signing.post("echo", {"callback": f"{receiver.url}/hook?a=1"}, text="Zoë"))
        wait_until_settled(signing)
    assert [(request.path, verified(request)) for request in receiver.requests] == [("/hook?a=1", done)] * 3
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
    assert signing.log(done["id"])[-1]["text"] == "Try 3 of the callback was answered 204."


def test_every_kind_of_end_is_told_once_with_no_traceback(signing):
    with serving(lambda _: (410, b"")) as receiver:
        callback = {"callback": receiver.url}
        failed = signing.end(signing.post("wrong", callback, how="raise"))["id"]
        signing.http.post(f"/jobs/{failed}/retry")
        signing.end(failed)
        signing.http.post(f"/jobs/{signing.post('echo', callback | {'delay': 1000})}/cancel")
        wait_until_settled(signing)
    assert sorted(verified(request)["status"] for request in receiver.requests) == ["canceled", "failed", "failed"]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 3
    assert not any(b"operator-only" in request.body for request in receiver.requests)


def test_a_callback_outlasts_the_crash_of_its_sender_and_its_jobs_keep():
    released = threading.Event()
    with Stack(PASSOFF_WEBHOOK_SECRET=SECRET) as stack, serving(lambda _: released.wait() and (200, b"")) as receiver:
        stack.up()
        stack.post("brief", {"callback": receiver.url}, by=4)
        wait_for(lambda: receiver.requests)
        stack.gateways[0].kill()
        released.set()
        stack.gateway()
        wait_until_settled(stack)
    assert [verified(request)["result"] for request in receiver.requests] == [0.25, 0.25]


def test_a_callback_needs_a_secret_and_a_web_address(signing, shared_stack):
    unsigned = shared_stack.http.post("/f/echo", params={"callback": "http://127.0.0.1:1"})
    assert (unsigned.status_code, "PASSOFF_WEBHOOK_SECRET" in unsigned.text) == (422, True)
    assert "option callback must be" in signing.http.post("/f/echo?callback=file:///x").json()["detail"]
