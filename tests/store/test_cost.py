"""What a job costs Redis, counted in commands. `make bench` has the times."""

import asyncio
from contextlib import contextmanager

import pytest

from passoff.model.options import JobOptions
from passoff.store import attempts
from passoff.store.posting import Post, submit
from passoff.worker.rotation import Rotation
from tests.store.world import TERMS, Attempt, Process, spec_of
from tests.support.stack import Stack

OURS, OTHER = spec_of("ours"), spec_of("other")


@contextmanager
def counting(stack):
    def read():
        return stack.redis.client.info("stats")["total_commands_processed"]

    counts, before = [], read()
    yield counts
    counts.append(read() - before)


async def post_all(store, spec, queues):
    await asyncio.gather(*(submit(store, Post(spec, {}, options=JobOptions(queue=queue))) for queue in queues))


async def run_some(store, process, rotation, room):
    claim = await process._claimer.claim(rotation.plan(room, 8), room, TERMS)
    rotation.claimed(claim.jobs, claim.waits)
    assert len(claim.jobs) == room
    await asyncio.gather(*(Attempt(store.connection, job).write(attempts.finish(b"MQ==", None)) for job in claim.jobs))


def costs(queues, others):
    """Commands for a lone post, and for each job when they are posted 16 and claimed 40 at a time."""

    async def measure(store):
        names = [f"q{n}" for n in range(queues)]
        await store.catalog.publish([OURS, OTHER])
        await post_all(store, OTHER, ["q0"] * others)
        await post_all(store, OURS, names * (5000 // queues))
        rotation, process = Rotation([OURS], [], []), Process(store, "p", [OURS])
        for name in names:
            rotation.hear(f"ours@{name}")
        await process.renew()
        with counting(stack) as lone:
            await post_all(store, OURS, ["q0"])
        with counting(stack) as posting:
            for _ in range(10):
                await post_all(store, OURS, ["q0"] * 16)
        with counting(stack) as running:
            for _ in range(10):
                await run_some(store, process, rotation, 40)
        return lone[0], posting[0] / 160, running[0] / 400

    with Stack() as stack:
        stack.redis.client.config_set("appendonly", "no")
        measured = stack.in_store(measure, retrying=True, listening=False)
        stack.redis.kill()
    return measured


def test_an_empty_job_takes_at_most_18_commands_from_post_to_end():
    _, posting, running = costs(1, 0)
    assert posting + running <= 18


@pytest.mark.parametrize(("queues", "others"), [(500, 0), (1, 20_000)])
def test_neither_many_queues_nor_another_functions_backlog_doubles_a_cost(queues, others):
    for crowded, alone in zip(costs(queues, others), costs(1, 0), strict=True):
        assert crowded <= 2 * alone
