"""1,000 jobs of 20 half-second steps on one worker: `python -m benchmarks.waiting`."""

import asyncio
import time
from pathlib import Path

import psutil

from passoff.store import Post, Store
from tests.stack import Stack

FUNCTIONS = Path(__file__).parent / "functions"


async def post_all(stack, function, count, form):
    async with Store(stack.settings) as store:
        spec = await store.catalog.get(function)
        await asyncio.gather(*(store.jobs.post(Post(spec, form)) for _ in range(count)))


def main():
    with Stack(quiet=True) as stack:
        worker = stack.worker(FUNCTIONS, "--concurrency", 1000)
        processes = [psutil.Process(worker.pid), *worker.children()]
        began, peak = time.monotonic(), 0
        asyncio.run(post_all(stack, "stepper", 1000, {"seconds": 0.5}))
        while stack.redis.client.zcard("rq:finished:stepper") < 1000:
            peak = max(peak, sum(process.memory_full_info().pss for process in processes))
            time.sleep(0.1)
        seconds = time.monotonic() - began
    print(f"{seconds:.2f} s, {peak / 1e6:.0f} MB PSS")


if __name__ == "__main__":
    main()
