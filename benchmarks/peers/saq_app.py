"""SAQ, which stores results and acknowledges late. As a script: `empty COUNT` queues work, and `work N` runs it."""

import asyncio
import os
import sys

import uvloop
from saq import Queue, Worker


async def empty(_):
    pass


async def main(kind, count):
    queue = Queue.from_url(os.environ["PASSOFF_REDIS_URL"])
    if kind == "work":
        await Worker(queue, [empty], concurrency=count).start()
    for _ in range(count // 20):
        await asyncio.gather(*(queue.enqueue(kind) for _ in range(20)))


uvloop.run(main(sys.argv[1], int(sys.argv[2])))
