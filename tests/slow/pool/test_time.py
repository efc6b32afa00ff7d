"""A timeout counts the time for which a job could run, whatever the clocks do."""

import time

import pytest

from tests.slow.pool.conftest import PoolApp
from tests.support.stack import wait_for

HOURS = 2 * 3600


@pytest.mark.parametrize("gap", ["Redis is away", "the machine sleeps"])
def test_a_gap_does_not_count_against_the_timeout(app, gap):
    worker = app.start()
    app.reach(job := app.post("waits_briefly", gate="go"), "in")
    processes = [app.redis, worker, *app.gateways]
    if gap == "Redis is away":
        app.redis.kill()
        time.sleep(60)
        app.redis.start()
    else:
        for process in processes:
            app.freeze(process)
        time.sleep(12)
        for process in processes:
            app.thaw(process)
    (lease,) = app.redis.client.keys("passoff:lease:*")[:1]
    woke = time.time()
    wait_for(lambda: float(app.redis.client.hget(lease, "beat")) / 1000 > woke + 1.1)
    app.open_gate("go")
    assert (app.end(job)["status"], app.ledger(job)) == ("finished", ["in", "out"])


def test_timeouts_and_crash_recovery_outlast_a_jump_of_redis_clock():
    with PoolApp(PASSOFF_LEASE="2") as app:
        app.use_edited("store/lua/clock.lua", "= tonumber(time[1]),", "= time[1] + (redis.call('GET', 'skew') or 0),")
        app.gateway()
        first, client = app.start(), app.redis.client
        app.reach(before := app.post("waits_briefly", gate="early"), "in")
        client.set("skew", HOURS)
        wait_for(lambda: int(client.hget("passoff:clock", "heard")) > (time.time() + HOURS / 2) * 1000)
        app.open_gate("early")
        assert app.end(before)["status"] == "finished"

        app.reach(orphan := app.post("waits", gate="go"), "in")
        app.start("--queue", "waits_briefly")
        first.kill()
        app.reach(late := app.post("waits_briefly", gate="never"), "in")
        client.delete("skew")
        app.start()
        app.open_gate("go")
        assert "timeout" in app.end(late)["error"]["message"]
        assert app.end(orphan)["status"] == "finished"
        # The check for leaked keys would wait for the times that were set meanwhile.
        app.redis.kill()
