"""A planted password reaches its handler, and is found nowhere afterwards."""

import json
import time
from hashlib import sha256
from pathlib import Path

import msgpack
import pytest

from passoff.runtime.inputs.digests import glance
from passoff.store.posting import _digest
from tests.support.history import holds, in_history, in_redis, leave, on_disk, sqlite_in
from tests.support.stack import Stack, wait_for

pytestmark = pytest.mark.xdist_group("secrets")


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        stack.env["PASSOFF_HISTORY"] = sqlite_in(stack)
        stack.up(Path(__file__).with_name("functions"))
        yield stack


def seen(*secrets):
    return sha256(" ".join(secrets).encode()).hexdigest()


def assert_erased(site, word, *jobs):
    wait_for(lambda: all(site.redis.client.zmscore("passoff:copied", [*jobs])))
    wait_for(lambda: not holds(on_disk(site, "data"), word))
    assert not holds(in_redis(site), word)
    assert not holds(in_history(site), word)
    assert not holds(on_disk(site), word)


def test_however_it_is_posted(site):
    word, essay = "planted-Zq81x", "Much to say. " * 5000
    posts = [
        ("signup", {"json": {"password": word, "essay": "findable-Zq81x " * 200, "password_again": word}}),
        ("signup", {"json": {"password": word, "essay": essay}, "headers": {"Idempotency-Key": "k"}}),
        ("signup", {"json": {"pin": word}}),
        ("signup", {"data": {"PIN": word, "_key": "k", "email": "a"}}),
        ("signup", {"files": {"cards[0][number]": (None, word)}}),
        ("webhook", {"json": {"user": {"Password": word}}}),
        ("webhook", {"data": {"user[Password]": word}}),
    ]
    jobs = [site.http.post(f"/f/{name}", **request).raise_for_status().json()["id"] for name, request in posts]
    assert [site.end(job)["result"] for job in jobs] == [seen(word)] * len(jobs)
    assert_erased(site, word, *jobs)
    for contents in (in_redis(site), in_history(site), on_disk(site, "appendonlydir")):
        assert holds(contents, "findable-Zq81x"), "the search sees through compression"
    assert site.http.post(f"/jobs/{jobs[0]}/again").json()["detail"].endswith("have been erased. Post it anew.")


def test_whatever_the_handler_passes_it_through(site):
    word = "careless-Wv29y"
    job = site.run("careless", password=word)
    assert job["result"]["seen"] == seen(f"user=ada@example.com pw={word}", f"{word}!", "other!", f"Refused '{word}'")
    children = [site.end(child) for child in job["result"]["children"]]
    assert [child["result"] for child in children] == [seen(word)] * 2
    wait_for(lambda: seen(word) in site.ledger(job["id"]), what="on_end")
    assert_erased(site, word, job["id"], *job["result"]["children"])
    assert not any(holds(in_redis(site), glance(text)) for text in (word, word[::-1])), "a step's digest would tell"


def test_repeats_tell_passwords_apart_with_no_digest_that_could_be_guessed(site):
    first, same, other = (site.post("signup", password=word) for word in ("guess-1", "guess-1", "guess-2"))
    assert first == same != other
    site.post("signup", email="plain@example.com")
    assert holds(in_redis(site), _digest({"email": "plain@example.com"}, {})), "this is how one would guess"
    assert not holds(in_redis(site), _digest({"password": "guess-1"}, {}))


def test_a_failed_job_keeps_it_for_a_day(site):
    word, client = "retried-Km55p", site.redis.client
    retried, forgotten = (site.run("careless", password=word + gate, needs=gate)["id"] for gate in ("a", "b"))
    assert site.cause(site.checkup(retried)) == "ValueError: Cannot use **********"
    wait_for(lambda: not client.zcard("passoff:closing"))
    assert client.zscore("passoff:secrets", forgotten) / 1000 - time.time() == pytest.approx(86400, abs=60)
    assert not holds(in_redis(site) + in_history(site), word)

    leave(site, retried)
    site.open_gate("a")
    site.http.post(f"/jobs/{retried}/retry").raise_for_status()
    assert site.end(retried)["status"] == "finished"

    site.http.post(f"/jobs/{forgotten}/retry").raise_for_status()
    site.end(forgotten)
    wait_for(lambda: not client.zcard("passoff:closing"))
    state = msgpack.unpackb(client.hget(f"rq:job:{forgotten}", "passoff:state"))
    client.hset(f"rq:job:{forgotten}", "passoff:state", msgpack.packb(state | {"since": state["since"] - 86_400_000}))
    client.zadd("passoff:secrets", {forgotten: 1})
    assert_erased(site, word, retried, forgotten)
    for action in ("retry", "retry?force=true", "again"):
        reply = site.http.post(f"/jobs/{forgotten}/{action}")
        assert (reply.status_code, "have been erased" in reply.text) == (409, True)


def test_one_that_rqs_enqueue_brought_is_taken_out_of_redis(site):
    job = site.rq_queue("signup").enqueue("signup", {"password": "stock-Hh73r"}).id
    assert site.end(job)["result"] == seen("stock-Hh73r")
    wait_for(lambda: site.redis.client.zscore("passoff:copied", job))
    assert not holds(in_redis(site) + in_history(site), "stock-Hh73r")
    assert json.dumps(site.rq_job(job).args) == '[{"password": "**********"}]'
