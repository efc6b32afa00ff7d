"""What an attempt can do, on Redis and on the store of `passoff.testing`. Both must answer alike."""

import asyncio
import json

import pytest

from passoff.model.origins import Origin
from passoff.model.record import read_form
from passoff.store import attempts, checkups, closing, control, leases, maps, parking
from passoff.store.forms import StoredForm
from passoff.store.memory import MemoryStore
from passoff.store.operation import as_map
from passoff.store.posting import Post, new_job, new_job_id, submit
from passoff.store.results import write_traceback, write_value
from tests.store.world import Attempt, Process, spec_of
from tests.support.stack import Stack

RECORD, READ = attempts.record(), attempts.read_steps("0")
LINE = b'{"at":1,"attempt":1,"level":"INFO","text":"Hello"}'


class InMemory:
    async def post(self, post):
        self.store = MemoryStore(post.id, post.as_job(post.stored_form(), 0))

    async def claim(self):
        return Attempt(self.store, self.store.claim())

    async def resume(self):
        assert self.store.claim() is None

    async def cancel(self):
        self.store.end("canceled", None)

    async def undo(self):
        return self.store.job.state.get("undo")

    async def crash(self):
        self.store.reclaim()

    async def outcome(self):
        job = self.store.job
        status = job.state["status"].replace("deferred", "started")
        return status, json.loads(job.meta)["current_step"], json.loads(self.store.result or "null"), self.store.error

    async def form_of(self, job_id):
        return read_form(self.store.submitted[job_id].call)


class InRedis:
    def __init__(self, store, stack):
        self.store, self.stack = store, stack

    async def post(self, post):
        await self.store.catalog.publish([post.spec, spec_of("child")])
        self.post_, self.process = post, Process(self.store, post.id, [post.spec])
        await submit(self.store, post)

    async def claim(self):
        name = self.post_.spec.name
        await self.process.renew()
        while not (jobs := (await self.process.claim(1, name, f"{name}.forks")).jobs):
            await asyncio.sleep(0.005)
        return Attempt(self.store.connection, jobs[0])

    async def resume(self):
        while not (await self.process.claim(1, self.post_.spec.name)).resumed:
            await asyncio.sleep(0.005)

    async def cancel(self):
        await control.cancel(self.store, self.post_.id)

    async def undo(self):
        return (await checkups.find(self.store, self.post_.id)).get("undo")

    async def crash(self):
        await leases.reclaim(self.store.connection, self.process.name, None)

    async def outcome(self):
        checkup = await checkups.find(self.store, self.post_.id)
        return checkup["status"], checkup["current_step"], checkup["result"], checkup["error"]

    async def form_of(self, job_id):
        return self.stack.rq_job(job_id).args[0]


@pytest.fixture(scope="module")
def redis_stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(params=["memory", "redis"])
def play(request):
    """Runs `scenario(store, attempt)` on a new job's first attempt."""

    async def start(store, scenario):
        job_id = new_job_id()
        await store.post(Post(spec_of(f"f{job_id}", steps=3), {"name": "Ada"}, job_id))
        await scenario(store, await store.claim())

    if request.param == "memory":
        return lambda scenario: asyncio.run(start(InMemory(), scenario))
    stack = request.getfixturevalue("redis_stack")
    return lambda scenario: stack.in_store(lambda store: start(InRedis(store, stack), scenario))


def conforms(scenario):
    return lambda play: play(scenario)


async def steps_of(attempt):
    return as_map((await attempt.write(READ))["steps"])


async def start_map(attempt, items, collect=False):
    job = attempt.job
    await attempt.write(maps.put_items("k", 0, items[:1]))
    await attempt.write(maps.put_items("k", 1, items[1:]))
    fork = {"parent": job.id, "uid": job.uid, "task": "handler:fn", "key": "k", "collect": collect, "forks": 1}
    config = {"keep": 1000, "timeout": 10**6, "fork": fork}
    fork_job = new_job(Origin(job.function, job.function, forks=True), config, b"{}", 0)
    plan = {"key": "k", "count": len(items), "forks": 1, "base": 10, "shown": 10}
    assert await attempt.write(maps.start_map(plan, fork_job, b'"total_steps":20,"message":null}', "Spreading")) is True


async def next_item(fork, outcome=None, take=True):
    reply = await fork.write(maps.next_item(outcome, take)) or {}
    return (reply["item"], reply["stored"], reply["tries"]) if "item" in reply else reply


@conforms
async def test_a_claim_has_the_form_and_the_progress(store, attempt):
    job = attempt.job
    assert (job.attempt, read_form(job.call), job.data, job.fork) == (1, {"name": "Ada"}, None, None)
    assert json.loads(job.meta)["total_steps"] == 3


@conforms
async def test_a_later_attempt_gets_what_an_earlier_one_wrote(store, first):
    changes = {"meta": b'{"current_step":2}', "data": b'{"a":1}', "log": [LINE, LINE], "inline": 7, "spilled": 9}
    assert await first.write(attempts.hand_back(None, None), steps={"step:é": b"{}\n1"}, **changes) is True
    assert await store.outcome() == ("queued", 2, None, None)
    second = await store.claim()
    job = second.job
    assert (job.attempt, job.meta, job.data) == (2, '{"current_step":2}', '{"a":1}')
    assert (job.state["inline"], job.state["spilled"]) == (7, 9)
    assert await second.write(READ) == {"steps": ["step:é", "{}\n1"], "cursor": "0", "logged": 2}


@conforms
async def test_an_attempt_that_lost_its_job_changes_nothing(store, first):
    await store.crash()
    assert await first.write(RECORD, steps={"step:late": b"{}\n"}) is False
    second = await store.claim()
    assert await first.write(attempts.finish(write_value(b"1"), None)) is False
    assert (await steps_of(second), (await store.outcome())[0]) == ({}, "started")


@conforms
async def test_a_write_that_is_sent_twice_counts_once(store, attempt):
    assert await attempt.write(RECORD, log=[LINE]) is await attempt.repeat(RECORD, log=[LINE]) is True
    assert (await attempt.write(READ))["logged"] == 1


@conforms
async def test_finishing_is_final(store, attempt):
    assert await attempt.write(attempts.finish(write_value(b'{"a":[1]}'), None), meta=b'{"current_step":3}') is True
    assert await attempt.write(attempts.fail(b'{"message":"No"}', write_traceback("No"), [])) is False
    assert await store.outcome() == ("finished", 3, {"a": [1]}, None)


@conforms
async def test_failing_keeps_the_error(store, attempt):
    assert await attempt.write(attempts.fail(b'{"message":"No"}', write_traceback("No"), ["step:a"])) is True
    assert await store.outcome() == ("failed", 0, None, {"message": "No"})


@conforms
async def test_a_pause_ends_the_attempt_and_time_passes(store, attempt):
    await attempt.write(attempts.pause(300, "sleep", None))
    assert await attempt.write(RECORD) is False
    assert (await store.outcome())[0] == "scheduled"
    again = await store.claim()
    assert again.job.attempt == 2
    await again.write(attempts.give_way())
    assert (await store.outcome())[0] == "queued"


@conforms
async def test_a_submit_makes_one_job_with_its_step(store, attempt):
    (found,) = await attempt.write(attempts.look_up("child"))
    assert json.loads(found)["name"] == "child"
    post = Post(spec_of("child"), {})
    assert await attempt.write(attempts.expect_files([])) is await attempt.write(attempts.own_files()) is True
    for form in (b'{"n":1}', b'{"n":2}'):
        assert (
            await attempt.write(
                attempts.submit(post.as_job(StoredForm(form, {}), 0), post.starts(), 9, "step:s", b"{}\n")
            )
            is True
        )
    assert (await store.form_of(post.id), await steps_of(attempt)) == ({"n": 1}, {"step:s": "{}\n"})


@conforms
async def test_a_map_runs_its_items_in_order_and_resumes_its_parent(store, parent):
    await start_map(parent, [b'"a"', b'"b"', b'"c"'], collect=True)
    assert await parent.write(RECORD) is False
    fork = await store.claim()
    assert (fork.job.job_id, fork.job.state["number"]) == (parent.job.id, 0)
    assert await next_item(fork) == (0, '"a"', 0)
    assert await next_item(fork, {"value": b"1", "inline": 5, "spilled": 6}) == (1, '"b"', 0)
    assert (await fork.repeat(maps.next_item({"value": b"1", "inline": 5}, True)))["item"] == 1
    assert await store.outcome() == ("started", 11, None, None)
    assert await next_item(fork, {"error": b"{}"}) == (2, '"c"', 0)
    assert await next_item(fork, {"value": b"3"}) == {}
    assert await fork.write(attempts.finish(write_value(b"null"), None)) is True
    assert await store.outcome() == ("queued", 13, None, None)
    again = await store.claim()
    assert (again.job.state["inline"], again.job.state["spilled"]) == (5, 6)
    assert await steps_of(again) == {"mapped:k": "3"}
    assert await again.write(maps.results("k", 1, 3)) == ["e{}", "r3"]


@conforms
async def test_an_item_that_waits_lets_the_next_one_by(store, parent):
    await start_map(parent, [b"0", b"1"])
    fork = await store.claim()
    await next_item(fork)
    assert await next_item(fork, {"wait": 1000, "tries": 1}) == (1, "1", 0)
    wait = (await next_item(fork, {"value": b"1"}))["wait"]
    assert 0 < wait <= 1001
    await fork.write(attempts.pause(wait, "retry", None))
    assert await next_item(await store.claim()) == (0, "0", 1)


@conforms
async def test_a_fork_keeps_its_item_through_a_crash_and_can_decline_the_next(store, parent):
    await start_map(parent, [b"0", b"1"])
    await next_item(await store.claim())
    await store.crash()
    fork = await store.claim()
    assert await next_item(fork, take=False) == (0, "0", 0)
    assert await next_item(fork, {"value": b"0"}, take=False) == {"wait": 0}


@conforms
async def test_the_first_failure_stops_a_map(store, parent):
    await start_map(parent, [b"0", b"1", b"2"])
    fork = await store.claim()
    await next_item(fork)
    await next_item(fork, {"value": b"0"})
    assert await next_item(fork, {"error": b'{"item":1}'}) == {}
    await fork.write(attempts.finish(write_value(b"null"), None))
    assert await steps_of(await store.claim()) == {"mapped:k": "1", "failed:k": '{"item":1}'}


@conforms
async def test_a_fork_that_fails_takes_its_parent_with_it(store, parent):
    await start_map(parent, [b"0", b"1"])
    await (await store.claim()).write(attempts.fail(b'{"message":"No"}', write_traceback("No"), []))
    assert await store.outcome() == ("failed", 0, None, {"message": "No"})


@conforms
async def test_a_parked_attempt_goes_on_as_the_same_attempt(store, attempt):
    assert await attempt.write(attempts.pause(1, "sleep", None), park=True, steps={"a": b"1"}, inline=2) is True
    assert (await store.outcome())[0] == "scheduled"
    await store.resume()
    assert await attempt.write(parking.wake(["a", "b"])) == {"values": ["1", False], "inline": 2, "spilled": 0}
    assert await attempt.write(attempts.finish(write_value(b"1"), None)) is True


@conforms
async def test_an_attempt_with_nothing_to_close_is_only_told_of_the_end(store, attempt):
    await store.cancel()
    assert await attempt.write(RECORD, steps={"step:late": b"{}\n"}) == {"ended": "canceled"}


@conforms
async def test_an_attempt_closes_its_job_in_place(store, attempt):
    await attempt.write(RECORD, duties={"cleanup": False, "undo": True, "reacted": False})
    await store.cancel()
    reply = await attempt.write(attempts.finish(write_value(b"1"), None), steps={"step:late": b"{}\n"})
    assert (reply["ended"], await store.undo()) == ("canceled", "running")
    attempt._writer.id = reply["closer"]
    assert await steps_of(attempt) == {"step:late": "{}\n"}
    assert await attempt.write(closing.finish(None, [], True)) is True
    assert (await store.undo(), (await store.outcome())[0]) == ("done", "canceled")


@conforms
async def test_a_closer_that_crashes_is_claimed_with_its_jobs_form_and_records(store, first):
    duties = {"cleanup": True, "undo": True, "reacted": False}
    failure = attempts.fail(b'{"message":"No"}', write_traceback("No"), [])
    assert (await first.write(failure, duties=duties, steps={"step:a": b"{}\n"}))["ended"] == "failed"
    await store.crash()
    closer = await store.claim()
    job = closer.job
    assert (job.job_id, job.attempt, job.closes["status"], job.state["cleanup"]) == (first.job.id, 2, "failed", True)
    assert (read_form(job.call), await steps_of(closer)) == ({"name": "Ada"}, {"step:a": "{}\n"})
    assert await first.write(RECORD) is False
    outcome = {"error": '{"message":"No"}', "result": False, "file": False, "report": False}
    assert await closer.write(closing.outcome()) == outcome
    await closer.write(closing.finish("Look at it.", [], False))
    assert await store.undo() == "failed"
