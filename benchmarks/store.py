"""What a job costs Redis: beside 0.1.0, and among many queues or behind another function's backlog."""

import asyncio
import time
from contextlib import contextmanager
from functools import partial

from rq import Queue

from benchmarks.gateway import POST, wrk
from benchmarks.rig import FUNCTIONS, fresh, time_at
from passoff.model.options import JobOptions
from passoff.store.posting import Post, submit
from tests.support.released import FORMAT_1, use_release
from tests.support.stack import wait_for


@contextmanager
def _metered(client):
    """Yields a dict that afterwards holds the commands and the microseconds of CPU that Redis spent."""

    def read():
        facts = client.info()
        return facts["total_commands_processed"], (facts["used_cpu_user"] + facts["used_cpu_sys"]) * 1e6

    spent, before = {}, read()
    yield spent
    spent["commands"], spent["µs"] = (after - earlier for after, earlier in zip(read(), before, strict=True))


def _prepare(stack):
    stack.redis.client.config_set("auto-aof-rewrite-percentage", 0)
    worker = stack.up(FUNCTIONS)
    return worker, partial(stack.redis.client.zcard, "rq:finished:empty")


def job_cost(commit=None):
    with fresh() as stack:
        if commit:
            use_release(stack, commit)
        client, (worker, finished) = stack.redis.client, _prepare(stack)
        with _metered(client) as live:
            wrk(stack, f"{stack.url}/f/empty", POST, seconds=5)
            wait_for(lambda: not client.exists("rq:queue:empty", "rq:wip:empty"), timeout=300)
        first = finished()
        worker.stop()
        with _metered(client) as posting:
            wrk(stack, f"{stack.url}/f/empty", POST, seconds=5)
        count = client.llen("rq:queue:empty")
        stack.gateways[0].stop()
        worker.start()
        time_at(finished, first + 1)
        with _metered(client) as running:
            left = client.llen("rq:queue:empty")
            time_at(finished, first + count)
        return {
            "commands from post to end": live["commands"] / first,
            "µs to post": posting["µs"] / count,
            "µs to run": running["µs"] / left,
        }


def _post(stack, function, queues, at_once):
    async def post(store):
        spec, waiting = await store.catalog.get(function), iter(queues)

        async def sender():
            for queue in waiting:
                await submit(store, Post(spec, {}, options=JobOptions(queue=queue)))

        await asyncio.gather(*(sender() for _ in range(at_once)))

    stack.in_store(post, retrying=True, listening=False)


def crowded(queues=1, others=0, count=30_000):
    """Every queue has a backlog. `others` are jobs of another function, ahead in the same queue, that nobody serves."""
    with fresh() as stack:
        client, (worker, _) = stack.redis.client, _prepare(stack)
        worker.stop()
        names = [f"q{n}" for n in range(queues)]
        _post(stack, "stepper", ["q0"] * others, 400)
        _post(stack, "empty", names * (count // queues), 400)
        with _metered(client) as posting:
            _post(stack, "empty", names * (2000 // queues), 1)
        only_empty = stack.write("work", "from passoff import function\n@function\ndef empty(form): pass\n")
        with _metered(client) as running:
            stack.worker(only_empty, wait=False)
            time_at(lambda: int(client.hget("passoff:totals", "empty finished") or 0), count + 2000)
        return {"µs a lone post": posting["µs"] / 2000, "µs to run": running["µs"] / (count + 2000)}


def enqueued(count):
    """A backlog that stock RQ made, and that no process has seen."""
    with fresh() as stack:
        stack.rq_queue("empty").enqueue_many([Queue.prepare_data("empty", [{}])] * count)
        finished = partial(stack.redis.client.zcard, "rq:finished:empty")
        stack.worker(FUNCTIONS)
        began, first = time.monotonic(), finished()
        return {"a second": (count - first) / (time_at(finished, count) - began)}


def migration(seconds):
    """Of the one-step jobs that 0.1.0 accepts and runs in that time."""
    with fresh() as stack:
        current, client = dict(stack.env), stack.redis.client
        use_release(stack, FORMAT_1)
        stack.up(FUNCTIONS)
        wrk(stack, f"{stack.url}/f/clock", POST, seconds=seconds)
        for process in (*stack.workers, *stack.gateways):
            process.kill()
        stack.env, count = current, int(client.hget("passoff:totals", "clock posted"))
        stack.gateway()
        began = time.monotonic()
        wait_for(lambda: client.get("passoff:format") == b"2", timeout=600)
        return {"jobs": count, "a second": count / (time.monotonic() - began)}


BENCHMARKS = {
    "enqueued": {"2,000 jobs": partial(enqueued, 2000), "20,000 jobs": partial(enqueued, 20_000)},
    "migration": {"Small": partial(migration, 2), "Large": partial(migration, 20)},
    "job-cost": {"Passoff": job_cost, "Passoff 0.1.0": partial(job_cost, FORMAT_1)},
    "crowded": {
        "One queue": crowded,
        "500 queues": partial(crowded, queues=500),
        "Behind 100,000 other jobs": partial(crowded, others=100_000),
    },
}
