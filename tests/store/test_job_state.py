"""Random orders of operations against a real Redis, checked against a model of who holds what."""

import asyncio
import random
from contextlib import suppress

import pytest

from passoff.model.checkup import ENDS
from passoff.model.spec import FunctionSpec
from passoff.store import Post, Refused, Store
from passoff.store.holder import Holder
from passoff.store.housekeeping import sweep
from passoff.store.rq_classes import LeasingWorker
from passoff.store.writer import Writer
from tests.support.stack import Stack

SPEC = FunctionSpec(name="f", queue="f", form_schema={})
STATUSES = ["queued", "scheduled", "started", "finished", "failed", "canceled"]


class World:
    def __init__(self, store, client, seed):
        self.store, self.client, self.random = store, client, random.Random(seed)
        self.worker = LeasingWorker(store)
        self.holders = [Holder(store, f"h{n}", [SPEC]) for n in range(2)]
        self.jobs, self.attempts = [], []
        self.owner = {}
        """For each running job, the one attempt whose writes count."""
        self.ends, self.steps = {}, {}

    async def post(self):
        self.jobs.append((await self.store.jobs.post(Post(SPEC, {})))["id"])

    async def claim(self):
        holder = self.random.choice(self.holders)
        await self.worker.renew(holder.name)
        for job in (await holder.claim(self.random.randint(1, 3), 8)).jobs:
            assert job.id not in self.owner
            assert job.id not in self.ends
            assert job.steps.keys() == self.steps.setdefault(job.id, set())
            self.owner[job.id] = attempt = (holder, job, Writer(self.store.connection, job))
            self.attempts.append(attempt)

    async def write(self):
        """By a recent attempt, whether or not it still holds its job."""
        if not self.attempts:
            return
        _, job, writer = attempt = self.random.choice(self.attempts[-6:])
        step = f"step:{self.random.random()}"
        op = self.random.choice(
            [
                *[writer.record()] * 3,
                writer.finish(b"1"),
                writer.fail({"message": "No"}, "No"),
                writer.pause(self.random.choice([0, 1000]), "sleep", "Sleeping"),
                writer.hand_back(None, None),
            ]
        )
        reply = asyncio.get_running_loop().create_future()
        writer.send(op | {"steps": {step: b"{}"}}, reply.set_result)
        assert await reply is (self.owner.get(job.id) is attempt)
        if reply.result():
            self.steps[job.id].add(step)
            if op["op"] != "record":
                del self.owner[job.id]
            if end := {"finish": "finished", "fail": "failed"}.get(op["op"]):
                self.ends[job.id] = end

    async def cancel(self):
        job = self.random.choice(self.jobs)
        with suppress(Refused):
            await self.store.jobs.cancel(job)
        self.owner.pop(job, None)
        self.ends.setdefault(job, "canceled")

    async def retry(self):
        job = self.random.choice(self.jobs)
        with suppress(Refused):
            await self.store.jobs.retry(job)
        if self.ends.get(job) in ("failed", "canceled"):
            del self.ends[job]

    async def lapse(self):
        holder = self.random.choice(self.holders)
        self.client.zadd("passoff:leases", {holder.name: 0}, xx=True)
        await sweep(self.store)
        self.owner = {job: attempt for job, attempt in self.owner.items() if attempt[0] is not holder}

    async def check(self):
        pipeline = self.client.pipeline().lrange("rq:queue:f", 0, -1)
        for registry in ["scheduled", "wip", *STATUSES[3:]]:
            pipeline.zrange(f"rq:{registry}:f", 0, -1)
        for status in STATUSES:
            pipeline.zrange(f"passoff:index:f:{status}", 0, -1)
        *lists, backlog = pipeline.hget("passoff:backlog", "f").execute()
        lists = [sorted(entry[:32].decode() for entry in entries) for entries in lists]
        places = dict(zip(STATUSES, lists[:6], strict=True))

        assert sorted(job for jobs in places.values() for job in jobs) == sorted(self.jobs), "exactly one place"
        assert lists[6:] == lists[:6]
        assert int(backlog or 0) == len(places["queued"]) + len(places["scheduled"])
        assert set(places["started"]) == self.owner.keys()
        assert {job: status for status in ENDS & places.keys() for job in places[status]} == self.ends
        job = self.random.choice(self.jobs)
        assert job in places[(await self.store.jobs.checkup(job))["status"]]


@pytest.mark.parametrize("seed", range(5))
def test_a_job_is_always_in_one_place_and_an_end_changes_only_by_retry(seed):
    async def play(stack):
        async with Store(stack.settings, retrying=True) as store:
            world = World(store, stack.redis.client, seed)
            moves = {world.post: 1, world.claim: 4, world.write: 8, world.cancel: 1, world.retry: 3, world.lapse: 1}
            await store.catalog.publish([SPEC])
            await world.post()
            for move in world.random.choices(list(moves), moves.values(), k=500):
                await move()
                await world.check()
            assert len(world.attempts) > 30

    with Stack(PASSOFF_LEASE="3600") as stack:
        asyncio.run(play(stack))
