"""Random orders of waits, signals, timeouts, calls, crashes and cancels on a real Redis, checked against a model."""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from pydantic_core import from_json

from passoff.model.checkup import ENDS
from passoff.model.places import ANYTHING
from passoff.store import Refused, attempts, checkups, control, leases, signals
from passoff.store.forms import store_form
from passoff.store.posting import Post, submit
from tests.store.world import Attempt, Process, spec_of
from tests.support.stack import Stack

SPEC = spec_of("f")
LONG = 10**8


class World:
    def __init__(self, store, seed):
        self.store, self.random, self.process = store, random.Random(seed), Process(store, "p", [SPEC])
        self.jobs, self.gone_attempts, self.seen = {}, [], set()

    def add(self, job_id, caller=None):
        self.jobs[job_id] = SimpleNamespace(id=job_id, status="queued", attempt=None, caller=caller, waits={})

    def wait(self, job, key):
        blank = SimpleNamespace(state=None, kept=[], judged=0, is_news=False, child=None)
        return job.waits.setdefault(key, blank)

    def pick(self, *statuses):
        jobs = [job for job in [*self.jobs.values()][-8:] if not statuses or job.status in statuses]
        return self.random.choice(jobs) if jobs else None

    def leave(self, job, status):
        self.gone_attempts += [job.attempt] * bool(job.attempt)
        job.status, job.attempt = status, None

    def keep(self, job, wait, value):
        wait.kept.append(value)
        if wait.state == "open" and job.status == "scheduled":
            job.status = "queued"
        elif wait.state == "open":
            wait.is_news = True

    def close(self, wait, state):
        wait.state, wait.is_news = state, False
        if wait.child and wait.child.status not in ENDS:
            self.seen.add("a child canceled")
            self.end(wait.child, "canceled")

    def end(self, job, status):
        self.leave(job, status)
        for wait in [wait for wait in job.waits.values() if wait.state == "open"]:
            self.close(wait, "dropped")
        if job.caller and job.caller.waits["call"].state == "open":
            self.keep(job.caller, job.caller.waits["call"], status)

    async def post(self):
        self.add((await submit(self.store, Post(SPEC, {})))["id"])

    async def claim(self):
        for attempt in self.gone_attempts:
            await self.store.call(leases.release(attempt.job.id, attempt.job.execution, "f", None))
        self.gone_attempts.clear()
        await self.process.renew()
        for claimed in (await self.process.claim(50, "f")).jobs:
            job = self.jobs[claimed.id]
            assert job.status == "queued"
            job.status, job.attempt = "started", Attempt(self.store.connection, claimed)
        await self.check()

    async def signal(self):
        if not (job := self.pick()):
            return
        wait, value = self.wait(job, key := self.random.choice("ab")), self.random.randrange(4)
        found = await signals.find(self.store, job.id, key)
        done = await signals.deliver(self.store, found, store_form(job.id, value, ANYTHING), value, b"")
        if wait.state == "taken" or value in wait.kept:
            assert done == "repeat"
        elif job.status in ENDS or wait.state in ("timed out", "withdrawn"):
            assert done == "late"
        else:
            assert done == "accepted"
            self.keep(job, wait, value)
        self.seen.add(done)

    async def take(self):
        if not (job := self.pick("started")):
            return None
        wait = self.wait(job, key := self.random.choice(["a", "b", "call"]))
        if wait.state in ("taken", "withdrawn"):
            return None
        if key == "call" and not wait.state:
            post = Post(SPEC, {}, caller={"uid": job.id, "key": key, "ids": [job.id]})
            action = signals.start_call(key, post.as_job(post.stored_form(), 0), post.starts(), LONG)
            assert await job.attempt.write(action) is await job.attempt.repeat(action) is True
            self.add(post.id, job)
            wait.state, wait.child = "open", self.jobs[post.id]
        # Odd values are those that the handler's model refuses.
        lasts, refused = self.random.choice([0, LONG, LONG]), None
        while True:
            opening = None if key == "call" else {"kind": "signal", "wait": lasts, "prompt": b"{}"}
            action = signals.take(key, opening, refused)
            reply = await job.attempt.write(action)
            assert reply == await job.attempt.repeat(action)
            if wait.judged == len(wait.kept):
                break
            value = from_json(reply["signal"])["status" if key == "call" else "form"]
            assert value == wait.kept[wait.judged], "in the order in which they were acknowledged"
            wait.judged = refused = reply["number"]
            if key == "call" or value % 2 == 0:
                await job.attempt.write(attempts.record(), closed={key: "taken"})
                self.seen.add("a call returned" if key == "call" else "taken")
                return self.close(wait, "taken")
        times_out = wait.state == "timed out" or (not wait.state and not lasts)
        assert (reply == "timed out") is times_out
        wait.state, wait.is_news = "timed out" if times_out else "open", False
        self.seen.add(wait.state)

    async def withdraw(self):
        job = self.pick("started")
        for key in [key for key, wait in job.waits.items() if wait.state == "open"][:1] if job else ():
            await job.attempt.write(attempts.record(), closed={key: "withdrawn"})
            self.close(job.waits[key], "withdrawn")

    async def pause(self):
        if (job := self.pick("started")) and any(wait.state == "open" for wait in job.waits.values()):
            await job.attempt.write(attempts.pause(LONG, "wait", None))
            job.attempt, job.status = None, "queued" if any(w.is_news for w in job.waits.values()) else "scheduled"
            for wait in job.waits.values():
                wait.is_news = False

    async def finish(self):
        if job := self.pick("started"):
            await job.attempt.write(attempts.finish(b"MQ==", None))
            job.attempt = None
            self.end(job, "finished")

    async def cancel(self):
        if job := self.pick("queued", "started", "scheduled"):
            with suppress(Refused):
                await control.cancel(self.store, job.id)
            self.end(job, "canceled")

    async def crash(self):
        await leases.reclaim(self.store.connection, "p", None)
        for job in [job for job in self.jobs.values() if job.status == "started"]:
            self.leave(job, "queued")

    async def check(self):
        """A lost wake-up would leave a job scheduled."""
        for job in [*self.jobs.values()][-12:]:
            assert (await checkups.find_facts(self.store, job.id))["state"]["status"] == job.status


@pytest.mark.parametrize("seed", range(5))
def test_a_wait_has_one_winner_and_no_acknowledged_signal_is_lost(seed):
    async def play(store):
        world = World(store, seed)
        moves = {"post": 2, "claim": 5, "signal": 8, "take": 12, "pause": 4, "check": 3}
        moves |= {"withdraw": 0.5, "finish": 1.5, "cancel": 0.7, "crash": 0.5}
        await store.catalog.publish([SPEC])
        for move in world.random.choices(list(moves), moves.values(), k=2000):
            await getattr(world, move)()
        assert len(world.seen) == 8, world.seen

    with Stack(PASSOFF_LEASE="3600") as stack:
        stack.redis.client.config_set("appendfsync", "no")
        stack.in_store(play, retrying=True)
