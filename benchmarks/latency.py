"""How soon work starts, and how soon a watcher hears of it."""

import asyncio
import re
import resource
import time
from contextlib import suppress
from functools import partial

import psutil
import uvloop

from benchmarks.rig import FUNCTIONS, fresh, megabytes, peer, plain_gateway, post_all
from benchmarks.workers import RQ
from tests.support.stack import wait_for

WATCHERS = 2000
_ENDED = re.compile(rb'"ended":([0-9.]+)')


def _spread(seconds):
    seconds = sorted(seconds)
    return {"median ms": seconds[len(seconds) // 2] * 1000, "p99 ms": seconds[len(seconds) * 99 // 100] * 1000}


def first_step(is_ours):
    with fresh() as stack:
        if is_ours:
            stack.up(FUNCTIONS)
        else:
            peer(stack, *RQ, "--url", stack.redis.url)
        url, waits = stack.url if is_ours else plain_gateway(stack), []
        for _ in range(105):
            request = stack.http.build_request("POST", f"{url}/f/clock", json={})
            sent = time.time()
            job = stack.http.send(request).json()["id"]
            time.sleep(0.05)
            waits.append(wait_for(stack.rq_job(job).return_value) - sent)
        return _spread(waits[5:])


def answer_to_step():
    with fresh() as stack:
        stack.up(FUNCTIONS)
        waits = []
        for _ in range(105):
            url = stack.question(job := stack.post("asking"))["url"]
            request = stack.http.build_request("POST", url, json={})
            time.sleep(0.03)
            sent = time.time()
            stack.http.send(request)
            time.sleep(0.03)
            waits.append(stack.end(job)["result"] - sent)
        return _spread(waits[5:])


def idle_beside_waiting(count):
    """A worker that is started once they all wait, so that none of its memory is left from running them."""
    with fresh() as stack:
        worker, client = stack.worker(FUNCTIONS), stack.redis.client
        for _ in range(count // 10_000):
            post_all(stack, "asking", [{}] * 10_000)
        wait_for(lambda: client.zcard("rq:scheduled:asking") == count, 600)
        ran_them = megabytes(worker)
        worker.stop()
        worker = stack.worker(FUNCTIONS)
        time.sleep(3)

        def seconds():
            return sum(sum(each.cpu_times()[:2]) for each in (psutil.Process(worker.pid), *worker.children()))

        before = seconds()
        time.sleep(10)
        figures = {"MB": megabytes(worker), "CPU ms a second": (seconds() - before) * 100, "MB after running": ran_them}
        return figures | {"Redis MB": client.info("memory")["used_memory"] / 1e6}


async def _watch(port, job, offset, polls, lags):
    await asyncio.sleep(offset)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request = f"GET /checkup/{job}{'' if polls else '/events'} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    last = None
    try:
        while True:
            writer.write(request)
            asked = time.monotonic()
            while data := await reader.read(65536):
                if (found := _ENDED.search(data)) and found[1] != last:
                    lags.append(time.time() - float(last := found[1]))
                if polls and data.endswith(b"}"):
                    break
            await asyncio.sleep(asked + 1 - time.monotonic())
    finally:
        writer.close()


def step_to_watcher(polls):
    """Each watcher has a job of its own, which ends a step every 2 s."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * WATCHERS, hard), hard))

    async def watch_all(port, jobs):
        lags = []
        # 617 shares no factor with the count, so a watcher's turn to poll is unrelated to its job's steps.
        watchers = [_watch(port, job, n * 617 % WATCHERS / WATCHERS, polls, lags) for n, job in enumerate(jobs)]
        asyncio.get_running_loop().call_later(5, lags.clear)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*watchers), 15)
        return lags

    with fresh() as stack:
        stack.up(FUNCTIONS, "--concurrency", WATCHERS)
        jobs = post_all(stack, "watched", [{"offset": 2 * n / WATCHERS} for n in range(WATCHERS)])
        return _spread(uvloop.run(watch_all(stack.gateways[0].port, jobs)))


BENCHMARKS = {
    "first-step": {"Passoff": partial(first_step, True), "Starlette + RQ": partial(first_step, False)},
    "answer": {"Passoff": answer_to_step},
    "waits": {"100,000 waiting": partial(idle_beside_waiting, 100_000), "None": partial(idle_beside_waiting, 0)},
    "watchers": {"Events": partial(step_to_watcher, False), "Polling each second": partial(step_to_watcher, True)},
}
