import asyncio
import time
from datetime import UTC, datetime

import pytest

from passoff import function
from passoff.model.cron import next_tick
from passoff.model.spec import FunctionSpec
from passoff.store import Store
from passoff.store.cron import fire_due_ticks
from tests.support.stack import wait_for

TICKER = """
    from passoff import function
    from tests.support.ledger import mark

    @function(cron="*/2 * * * * *", timezone="Europe/Oslo")
    def ticker(form, ctx):
        mark(ctx.queued_at.timestamp())
"""


def test_one_job_a_tick_however_many_workers_and_one_for_all_missed_ticks(stack):
    functions = stack.write("ticker", TICKER)
    workers = [stack.worker(functions, wait=False) for _ in range(3)]
    wait_for(lambda: len(stack.ledger()) >= 4)
    for worker in workers:
        worker.stop()
    time.sleep(5)
    stack.worker(functions)
    count = len(stack.ledger())
    wait_for(lambda: len(stack.ledger()) >= count + 2)
    periods = [entry["mark"] // 2 for entry in stack.ledger()]
    assert len(set(periods)) == len(periods)


def test_processes_that_meet_the_same_tick_make_one_job(stack):
    async def race():
        async with Store(stack.settings) as store:
            await store.catalog.publish([FunctionSpec(name="f", queue="f", form_schema={}, cron="0 0 1 1 *")])
            stack.redis.client.zadd("passoff:cron", {"f": 1})
            await asyncio.gather(*(fire_due_ticks(store) for _ in range(5)))

    asyncio.run(race())
    assert len(stack.redis.client.keys("rq:job:*")) == 1


def test_ticks_do_not_pile_up_while_no_worker_runs(stack):
    stack.up(stack.write("ticker", TICKER)).stop()

    def jobs():
        return stack.http.get("/status").json()["functions"][0]["jobs"]

    wait_for(lambda: jobs()["skipped"] >= 2)
    assert jobs()["queued"] == 1


def ticks(line, start, count):
    """In Oslo, where 02:00 becomes 03:00 on 28 March 2027, and 03:00 becomes 02:00 on 31 October. Given in UTC."""
    at, found = datetime.fromisoformat(start + "Z").timestamp(), []
    for _ in range(count):
        at = next_tick(line, "Europe/Oslo", at)
        found.append(datetime.fromtimestamp(at, UTC).strftime("%d %H:%M"))
    return found


def test_daylight_saving_neither_drops_nor_doubles_a_tick():
    assert ticks("30 2 * * *", "2027-03-27T00:00", 3) == ["27 01:30", "28 01:00", "29 00:30"]
    assert ticks("30 2 * * *", "2027-10-30T00:00", 3) == ["30 00:30", "31 00:30", "01 01:30"]
    assert ticks("30 2 * * *", "2027-10-31T01:10", 1) == ["01 01:30"], "asked during the second 02:10"
    assert ticks("30 * * * *", "2027-10-31T00:00", 3) == ["31 00:30", "31 01:30", "31 02:30"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cron": "daily"}, "cron='daily'"),
        ({"cron": "0 0 30 2 *"}, "cron="),
        ({"cron": "* * * * *", "timezone": "Oslo"}, "timezone='Oslo'"),
    ],
)
def test_a_bad_cron_line_or_zone_is_named(options, words):
    def nightly(form): ...

    with pytest.raises(ValueError, match=words):
        function(**options)(nightly)
