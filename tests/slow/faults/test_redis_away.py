"""Redis that is killed, loses replies, stalls or fills up."""

import asyncio
import itertools
import signal
import time

import pytest

from passoff.store import Store, StoreAway, checkups, control
from tests.support.proxy import Proxy
from tests.support.stack import HANDLERS, wait_for


@pytest.mark.parametrize("seconds", [5, 60])
def test_jobs_record_their_work_and_go_on_when_redis_is_back(stack, seconds):
    """With default settings. The worker is the last to get through, so the gateway meets a lapsed lease."""
    with Proxy(stack.redis.port) as proxy:
        gateway = stack.gateway()
        worker = stack.worker(HANDLERS, "--concurrency", 2, PASSOFF_REDIS_URL=proxy.url)
        running = [stack.post(name, hold=2, gate="go") for name in ("squares", "async_squares")]
        wait_for(lambda: len(stack.ledger()) == 6)
        jobs = [*running, stack.post("squares")]
        processes = worker.children()

        stack.redis.kill()
        stack.open_gate("go")
        refused = stack.http.post("/f/echo", json={})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        time.sleep(seconds)
        proxy.dark = True
        stack.redis.start()
        time.sleep(1)
        proxy.dark = False

        for job in jobs:
            done = stack.end(job)
            assert (done["status"], done["attempt"], stack.ledger(job)) == ("finished", 1, [0, 1, 2, 3, 4])
        assert gateway.alive
        assert worker.children() == processes
        assert stack.run("echo")["status"] == "finished"


def test_a_write_whose_reply_was_lost_has_its_effect_once(stack):
    lost, requests = [], itertools.count(1)

    def lose_every_other(request):
        kinds = [
            kind
            for kind in (b"post", b"claim", b"record", b"finish_all")
            if b"%c%b" % (0xA0 + len(kind), kind) in request
        ]
        is_lost = kinds and next(requests) % 2
        lost.extend(kinds if is_lost else [])
        return is_lost

    with Proxy(stack.redis.port) as front, Proxy(stack.redis.port) as back:
        stack.gateway(PASSOFF_REDIS_URL=front.url)
        stack.worker(PASSOFF_REDIS_URL=back.url)
        stack.redis.client.set("rq:suspended", 1)
        front.lose_reply_to = lose_every_other
        job = stack.post("wordy")
        back.lose_reply_to = lose_every_other
        stack.redis.client.delete("rq:suspended")
        done, log = stack.end(job), stack.log(job)

    assert set(lost) == {b"post", b"claim", b"record", b"finish_all"}
    assert (done["result"], done["attempt"], stack.ledger(job)) == ("done", 1, [0, 1, 2, 3, 4])
    assert [line["text"] for line in log] == [f"Line {n}" for n in range(5)]
    assert len(stack.rq_job(job).results()) == 1
    assert stack.redis.client.hget("passoff:totals", "wordy posted") == b"1"


def test_a_post_refused_while_redis_stalled_does_not_run_later(stack):
    stack.up()
    stack.run("echo")
    stack.redis.signal(signal.SIGSTOP)
    try:
        assert stack.http.post("/f/wordy", json={}).status_code == 503
    finally:
        stack.redis.signal(signal.SIGCONT)
    stack.run("echo")
    assert stack.ledger() == []


def test_the_last_fifth_of_memory_is_kept_for_accepted_jobs(stack):
    stack.up()
    job = stack.post("squares", hold=0, gate="go")
    client = stack.redis.client
    client.set("ballast", b"x" * 30_000_000)
    client.config_set("maxmemory", int(client.info("memory")["used_memory"] / 0.85))
    refused = stack.http.post("/f/echo", json={})
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "30")
    stack.open_gate("go")
    assert stack.end(job)["status"] == "finished"
    client.delete("ballast")
    assert wait_for(lambda: stack.http.post("/f/echo", json={}).status_code == 202)


def test_checkups_are_answered_while_redis_is_too_full_to_write(stack):
    async def write_and_look(job):
        async with Store(stack.settings) as store:
            return await asyncio.gather(
                store.call(control.set_paused("echo", True)), checkups.find(store, job), return_exceptions=True
            )

    stack.up()
    done = stack.run("echo")
    stack.redis.client.config_set("maxmemory", 1)
    refusal, checkup = asyncio.run(write_and_look(done["id"]))
    assert (type(refusal), checkup) == (StoreAway, done)


def test_a_worker_alone_frees_a_full_redis_of_expired_jobs(stack):
    stack.up()
    job = stack.run("brief", by=1)["id"]
    stack.gateways[0].kill()
    stack.redis.client.config_set("maxmemory", 1)
    assert wait_for(lambda: not stack.redis.client.exists(f"rq:job:{job}", f"passoff:steps:{job}"))


def test_an_idle_worker_stops_while_redis_is_away(stack):
    worker = stack.worker(PASSOFF_GRACE="1000")
    stack.redis.kill()
    wait_for(lambda: worker.output.count("Redis is away") == 3)
    assert worker.stop() == 0


def test_workers_publish_again_to_a_redis_that_came_back_empty(stack):
    stack.up()
    stack.redis.client.flushall()
    wait_for(lambda: stack.redis.client.exists("passoff:catalog"))
    assert stack.run("echo")["status"] == "finished"


def test_data_from_a_newer_passoff_is_left_alone(stack):
    stack.up()
    stack.redis.client.set("passoff:format", 3)
    assert stack.http.post("/f/echo", json={}).status_code == 503
    assert "from a newer Passoff" in stack.gateways[0].output
    stack.redis.client.set("passoff:format", 2)
