"""The random moves of test_job_state.py, while jobs are copied, leave Redis, come back and are deleted."""

import asyncio

import pytest

from passoff.model.checkup import ENDS
from passoff.model.search import JobFilter
from passoff.store import checkups, copier, deleting, history, listing
from tests.store.test_job_state import SPEC, World
from tests.support.history import sqlite_in
from tests.support.leaks import maintain
from tests.support.stack import Stack


class WorldWithHistory(World):
    left = 0

    def pick(self, *statuses):
        """RQ's tools see only what is in Redis."""
        job = super().pick(*statuses)
        return job if job and (not self.is_rq or self.client.exists(f"rq:job:{job}")) else None

    async def copy(self):
        await copier.keep_up(self.store)

    async def evict(self):
        if copies := self.client.zrange("passoff:copied", 0, -1):
            self.client.zadd("passoff:copied", dict.fromkeys(self.random.sample(copies, (len(copies) + 1) // 2), 1))
        self.client.config_set("maxmemory", int(self.client.info()["used_memory"] * 1.7))
        await self.store.call(history.evict(self.store.history.id))
        self.client.config_set("maxmemory", 0)
        self.left += sum(not self.client.exists(f"rq:job:{job}") for job in self.status)

    async def delete(self):
        if job := self.pick():
            assert await deleting.delete_job(self.store, job)
            self.remove(job)

    async def check(self):
        await maintain(self.store)
        for process in self.processes:
            await process.renew()
        # What RQ's tools have done is completed by whoever next looks.
        await asyncio.gather(*(checkups.find(self.store, job) for job in self.status))
        await copier.keep_up(self.store)
        listed = await listing.list_jobs(self.store, JobFilter(), count=500)
        assert sorted((job["id"], job["status"]) for job in listed["jobs"]) == sorted(self.status.items())
        assert listed["total"] == len(self.status)
        for job in [job for job, status in self.status.items() if status in ENDS][-10:]:
            assert (await checkups.find(self.store, job))["status"] == self.status[job]
        for job in list(self.gone)[-5:]:
            assert await checkups.find(self.store, job) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_job_is_always_found_once_and_with_its_steps(seed):
    async def play(store):
        world = WorldWithHistory(store, stack, seed)
        moves = {"post": 3, "claim": 8, "write": 12, "finish_together": 2, "cancel": 3, "retry": 6, "lapse": 1}
        moves |= {"copy": 4, "evict": 4, "delete": 1, "check": 2}
        moves |= {f"rq_{name}": 1.5 for name in ("enqueue", "delete", "cancel", "requeue")}
        await store.catalog.publish([SPEC])
        await store.history.check()
        for move in world.random.choices(list(moves), moves.values(), k=500):
            world.is_rq = move.startswith("rq_")
            await getattr(world, move)()
        await world.check()
        assert world.left > 50

    with Stack(PASSOFF_LEASE="3600") as stack:
        stack.env["PASSOFF_HISTORY"] = sqlite_in(stack)
        stack.redis.client.config_set("appendfsync", "no")
        stack.in_store(play, retrying=True)
