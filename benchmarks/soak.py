"""Ten minutes at half the peak rate, with a `keep` of 10 s. Prints the memory of each process every minute."""

import asyncio
import time

import uvloop

from benchmarks.gateway import POST, wrk
from benchmarks.rig import FUNCTIONS, fresh, megabytes
from tests.support.stack import TOKEN, wait_for

SENDERS, MINUTES = 32, 10
REQUEST = f"POST /f/brief HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()


def finished(stack):
    return int(stack.redis.client.hget("passoff:totals", "brief finished") or 0)


def peak_rate():
    """Jobs a second from post to end, with the gateway, the worker and Redis all at work."""
    with fresh() as stack:
        stack.up(FUNCTIONS)
        began = time.monotonic()
        wrk(stack, f"{stack.url}/f/brief", POST, seconds=15)
        wait_for(lambda: not stack.redis.client.exists("rq:queue:brief"), timeout=300)
        return finished(stack) / (time.monotonic() - began)


async def send(port, every, first):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    due = time.monotonic() + first
    while True:
        await asyncio.sleep(due - time.monotonic())
        due += every
        writer.write(REQUEST)
        reply = await reader.readuntil(b'"error":null}')
        assert reply.startswith(b"HTTP/1.1 202")


async def soak(stack, worker, rate):
    gateway = stack.gateways[0]
    async with asyncio.TaskGroup() as group:
        senders = [group.create_task(send(gateway.port, SENDERS / rate, n / rate)) for n in range(SENDERS)]
        for minute in range(1, MINUTES + 1):
            await asyncio.sleep(60)
            used = stack.redis.client.info("memory")["used_memory"] / 1e6
            sizes = f"gateway {megabytes(gateway):.1f} MB, worker {megabytes(worker):.1f} MB, Redis {used:.1f} MB"
            print(f"minute {minute}: {finished(stack):,} finished, {sizes}", flush=True)
        for sender in senders:
            sender.cancel()


if __name__ == "__main__":
    rate = peak_rate() / 2
    print(f"Half the peak is {rate:.0f} jobs a second", flush=True)
    with fresh() as stack:
        uvloop.run(soak(stack, stack.up(FUNCTIONS), rate))
