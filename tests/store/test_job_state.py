"""Random orders of Passoff's operations and RQ's own tools on a real Redis, checked against a model."""

import asyncio
import random
from contextlib import suppress
from datetime import timedelta

import pytest
from rq.exceptions import InvalidJobOperation
from rq.registry import CanceledJobRegistry, clean_registries

from passoff.model.checkup import ENDS
from passoff.model.options import JobOptions
from passoff.store import Refused, attempts, checkups, control, leases, overview, parking
from passoff.store.posting import Post, submit
from tests.store.world import Attempt, Process, spec_of
from tests.support.leaks import maintain
from tests.support.stack import Stack

SPEC = spec_of("f")
PLACES = {
    "scheduled": "scheduled",
    "started": "wip",
    "finished": "finished",
    "failed": "failed",
    "canceled": "canceled",
}
FINISH = attempts.finish(b"MQ==", None)
ENDINGS = [
    (FINISH, "finished"),
    (attempts.fail(b'{"message":"No"}', b"", []), "failed"),
    (attempts.pause(10**8, "sleep", "Sleeping"), "scheduled"),
    (attempts.hand_back(None, None), "queued"),
    (attempts.give_way(), "queued"),
]


class World:
    def __init__(self, store, stack, seed):
        self.store, self.stack, self.client, self.random = store, stack, stack.redis.client, random.Random(seed)
        self.queue = stack.rq_queue("f")
        self.processes = [Process(store, f"p{n}", [SPEC]) for n in range(2)]
        self.status, self.steps, self.gone = {}, {}, set()
        self.attempts, self.unreleased, self.resumed = [], [], 0
        self.owner = {}
        """For each running job, the one attempt whose writes count."""
        self.parked = {}

    def add(self, job, status):
        self.status[job], self.steps[job] = status, set()
        self.gone.discard(job)

    def move(self, job, status):
        self.status[job] = status
        if attempt := self.owner.pop(job, None):
            self.unreleased.append(attempt)
        if status not in ("queued", "scheduled") and (attempt := self.parked.pop(job, None)):
            self.unreleased.append(attempt)

    def remove(self, job):
        self.move(job, None)
        del self.status[job]
        self.gone.add(job)

    def pick(self, *statuses):
        jobs = [job for job, status in self.status.items() if not statuses or status in statuses]
        return self.random.choice(jobs) if jobs else None

    async def post(self):
        delay = self.random.choice([0, 0, 0, 10**6])
        options, count = JobOptions(delay=[delay]), self.random.randint(1, 4)
        keys = [self.random.choice([None, None, str(self.random.random())]) for _ in range(count)]
        posts = (submit(self.store, Post(SPEC, {}, options=options, form_key=key)) for key in keys)
        for checkup in await asyncio.gather(*posts):
            self.add(checkup["id"], "scheduled" if delay else "queued")

    async def claim(self):
        # A job waits for the code of its earlier attempt to stop.
        for attempt in self.unreleased:
            await self.store.call(leases.release(attempt.job.id, attempt.job.execution, "f", None))
        self.unreleased.clear()
        process = self.random.choice(self.processes)
        await process.renew()
        for job in (await process.claim(self.random.randint(1, 4), "f")).jobs:
            assert self.status[job.id] == "queued"
            self.status[job.id], self.owner[job.id] = "started", (attempt := Attempt(self.store.connection, job))
            attempt.process = process
            self.attempts.append(attempt)
            if self.steps[job.id] or self.random.random() < 0.3:
                page = await attempt.write(attempts.read_steps("0"))
                assert set(page["steps"][::2]) - {"repeats"} == self.steps[job.id]
        # Whichever process claimed it, a parked job goes on where it waited.
        for home in self.processes:
            await home.renew()
            for entry in (await home.claim(0, "f")).resumed:
                attempt = self.owner[entry.id] = self.parked.pop(entry.id)
                assert (self.status[entry.id], attempt.process, attempt.job.execution) == (
                    "queued",
                    home,
                    entry.execution,
                )
                assert "values" in await attempt.write(parking.wake([]))
                self.status[entry.id], self.resumed = "started", self.resumed + 1

    async def park(self):
        if not (job := self.pick("started")):
            return
        attempt = self.parked[job] = self.owner.pop(job)
        action, self.status[job] = self.random.choice(ENDINGS[2:])
        assert await attempt.write(action, park=True) is await attempt.repeat(action, park=True) is True

    async def write(self):
        """By a recent attempt, whether or not it still holds its job."""
        if not self.attempts:
            return
        attempt, step = self.random.choice(self.attempts[-8:]), f"step:{self.random.random()}"
        action, status = self.random.choice([(attempts.record(), "started")] * 3 + ENDINGS)
        job, holds = attempt.job.id, self.owner.get(attempt.job.id) is attempt
        assert (await attempt.write(action, steps={step: b"{}\n"}) is True) is holds
        if holds:
            self.steps[job].add(step)
            if status != "started":
                del self.owner[job]
                self.status[job] = status

    async def finish_together(self):
        chosen = self.attempts[-self.random.randint(1, 8) :]
        for attempt, reply in zip(chosen, await asyncio.gather(*(each.write(FINISH) for each in chosen)), strict=True):
            assert (reply is True) is (self.owner.get(attempt.job.id) is attempt)
            if reply is True:
                del self.owner[attempt.job.id]
                self.status[attempt.job.id] = "finished"

    async def cancel(self):
        if job := self.pick():
            with suppress(Refused):
                await control.cancel(self.store, job)
            if self.status[job] not in ENDS:
                self.move(job, "canceled")

    async def retry(self):
        if job := self.pick():
            with suppress(Refused):
                await control.retry(self.store, job)
            if self.status[job] in ("failed", "canceled"):
                self.move(job, "queued")

    async def lapse(self):
        process = self.random.choice(self.processes)
        await leases.reclaim(self.store.connection, process.name, None)
        for job in [job for job, attempt in self.owner.items() if attempt.process is process]:
            self.move(job, "queued")
        self.parked = {job: attempt for job, attempt in self.parked.items() if attempt.process is not process}

    async def rq_enqueue(self):
        """The chosen id is used again and again, whatever has become of its earlier job."""
        job_id = self.random.choice([None, "chosen"])
        if job_id and self.status.get(job_id) in ("queued", "scheduled"):
            return  # RQ would list it twice.
        if self.random.random() < 0.3:
            job, status = self.queue.enqueue_in(timedelta(days=1), "f", {}, job_id=job_id), "scheduled"
        else:
            job, status = self.queue.enqueue("f", {}, job_id=job_id), "queued"
        self.move(job.id, None)
        self.add(job.id, status)
        if job_id:
            await checkups.find(self.store, job_id)

    async def rq_delete(self):
        if job := self.pick():
            self.stack.rq_job(job).delete()
            self.remove(job)

    async def rq_empty(self):
        self.queue.empty()
        for job in [job for job, status in self.status.items() if status == "queued"]:
            self.remove(job)

    async def rq_cancel(self):
        if job := self.pick("queued", "scheduled", "started", "failed"):
            self.stack.rq_job(job).cancel()
            self.move(job, "canceled")

    async def rq_requeue(self):
        if job := self.pick("failed", "canceled", "scheduled"):
            # RQ's cancel is completed by whoever next looks, and a requeue before that undoes it.
            await checkups.find(self.store, job)
            registries = {"failed": self.queue.failed_job_registry, "scheduled": self.queue.scheduled_job_registry}
            registries.get(self.status[job], CanceledJobRegistry(queue=self.queue)).requeue(job)
            self.move(job, "queued")

    async def rq_stop(self):
        if job := self.pick():
            await self.store.call(control.stop(job, None))
            if self.status[job] == "started":
                self.move(job, "failed")

    async def rq_save_a_stale_copy(self):
        if job := self.pick("started"):
            self.client.hset(f"rq:job:{job}", "status", "queued")
            await checkups.find(self.store, job)

    async def rq_info(self):
        with suppress(InvalidJobOperation):
            clean_registries(self.queue)

    async def check(self):
        """Not after every move, so that operations also meet what nobody has cleared up yet."""
        await maintain(self.store)
        for process in self.processes:
            await process.renew()
        pipeline = self.client.pipeline().lrange("rq:queue:f", 0, -1)
        for registry in PLACES.values():
            pipeline.zrange(f"rq:{registry}:f", 0, -1)
        found = zip(["queued", *PLACES], pipeline.execute(), strict=True)
        places = sorted((entry.decode().partition(":")[0], status) for status, entries in found for entry in entries)
        assert places == sorted(self.status.items()), "each job is in exactly one place"

        (row,) = (await overview.overview(self.store))["functions"]
        assert row["jobs"] == {status: list(self.status.values()).count(status) for status in row["jobs"]}
        assert not {entry.split()[-1].decode() for entry in self.client.zrange("passoff:attached", 0, -1)} & self.gone
        if job := self.pick():
            assert (await checkups.find(self.store, job))["status"] == self.status[job]
        for job in list(self.gone)[-3:]:
            assert await checkups.find(self.store, job) is None


@pytest.mark.parametrize("seed", range(6))
def test_a_job_is_always_in_one_place_and_only_its_attempt_can_write(seed):
    async def play(store):
        world = World(store, stack, seed)
        ours = {
            "post": 3,
            "claim": 8,
            "write": 12,
            "finish_together": 2,
            "park": 2,
            "cancel": 2,
            "retry": 4,
            "lapse": 1,
            "check": 8,
        }
        rqs = {"enqueue": 3, "delete": 2, "empty": 0.3, "cancel": 2, "requeue": 3, "stop": 2, "info": 0.5}
        moves = ours | {f"rq_{name}": weight for name, weight in rqs.items()} | {"rq_save_a_stale_copy": 1}
        await store.catalog.publish([SPEC])
        for move in world.random.choices(list(moves), moves.values(), k=600):
            await getattr(world, move)()
        await world.check()
        assert len(world.attempts) > 50
        assert world.resumed > 3

    with Stack(PASSOFF_LEASE="3600") as stack:
        stack.redis.client.config_set("appendfsync", "no")
        stack.in_store(play, retrying=True)


def test_a_set_leaves_out_the_jobs_that_rqs_tools_have_touched(stack):
    async def check(store):
        await store.catalog.publish([SPEC])
        jobs = [checkup["id"] for checkup in await asyncio.gather(*(submit(store, Post(SPEC, {})) for _ in range(6)))]
        stack.rq_job(jobs[1]).set_status("canceled")
        await (process := Process(store, "p", [SPEC])).renew()
        running = [Attempt(store.connection, job) for job in (await process.claim(6, "f")).jobs]
        stack.rq_job(jobs[3]).cancel()
        stack.rq_job(jobs[4]).delete()
        replies = await asyncio.gather(*(attempt.write(FINISH) for attempt in running))
        assert replies == [True, True, {"ended": "canceled"}, False, True]
        found = [await checkups.find(store, job) for job in jobs]
        statuses = [checkup and checkup["status"] for checkup in found]
        assert statuses == ["finished", "canceled", "finished", "canceled", None, "finished"]

    stack.in_store(check)
