"""Keyed three-step jobs from anonymous visitors, through a 256 MB Redis. One in a hundred fails.

At a tenth of the jobs and at the end, prints the time, the disk and memory, and how long reading takes.
"""

import argparse
import asyncio
import json
import random
import time
from contextlib import nullcontext
from statistics import median

import psycopg
import uvloop

from benchmarks.rig import FUNCTIONS, megabytes
from tests.support.postgres import postgres
from tests.support.stack import Stack, wait_for

SENDERS, MOST_QUEUED = 64, 2000
SYLLABLES = [first + second for first in "bcdfghjklmnprstvwz" for second in ("a", "e", "i", "o", "u", "an", "er", "il")]


def form_of(number):
    chance = random.Random(number)
    first, last, firm = ("".join(chance.choices(SYLLABLES, k=count)) for count in (2, 3, 3))
    name, email = f"{first} {last}".title(), f"{first}.{last}{number % 1000}@{firm}.example.com"
    return {"name": name, "email": email, "company": f"{firm.title()} Ltd", "seats": number % 100 + 1}


def request_of(number):
    body = json.dumps(form_of(number))
    address = f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
    headers = f"X-Forwarded-For: {address}\r\nIdempotency-Key: key-{number}\r\nContent-Type: application/json"
    return f"POST /f/signup HTTP/1.1\r\nHost: x\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Run:
    def __init__(self, stack):
        self.stack, self.worker = stack, stack.up(FUNCTIONS)
        self.posted, self.seconds, self.oldest = 0, 0.0, None
        self.peaks = dict.fromkeys(("gateway", "worker", "Redis"), 0.0)

    async def post_up_to(self, count):
        began, has_room = time.monotonic(), asyncio.Event()
        watching = asyncio.create_task(self._watch(has_room))
        await asyncio.gather(*(self._send(count, has_room) for _ in range(SENDERS)))
        while self.stack.redis.client.exists("rq:queue:signup", "rq:wip:signup", "passoff:uncopied", "passoff:copying"):
            await asyncio.sleep(0.05)
        watching.cancel()
        self.seconds += time.monotonic() - began

    async def _send(self, count, has_room):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.stack.gateways[0].port)
        while await has_room.wait() and (number := self.posted) < count:
            self.posted += 1
            writer.write(request_of(number))
            reply = await reader.readuntil(b"\r\n\r\n")
            assert reply.startswith(b"HTTP/1.1 202"), reply
            body = await reader.readuntil(b'"error":null}')
            self.oldest = self.oldest or (json.loads(body)["id"] if number == 0 else None)
        writer.close()

    async def _watch(self, has_room):
        """Visitors do not outrun the workers for good, so the senders wait for them."""
        client, measured = self.stack.redis.client, 0.0
        while True:
            (has_room.set if client.llen("rq:queue:signup") < MOST_QUEUED else has_room.clear)()
            if time.monotonic() - measured > 5:
                sizes = megabytes(self.stack.gateways[0]), megabytes(self.worker), client.info()["used_memory"] / 1e6
                self.peaks = {
                    name: max(peak, size) for (name, peak), size in zip(self.peaks.items(), sizes, strict=True)
                }
                measured = time.monotonic()
            await asyncio.sleep(0.05)

    def disk(self):
        if (url := self.stack.env["PASSOFF_HISTORY"]).startswith("sqlite"):
            return sum(path.stat().st_size for path in self.stack.folder.glob("history.db*"))
        with psycopg.connect(url) as connection:
            return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]

    def report(self):
        rate, peaks = (
            self.posted / self.seconds,
            ", ".join(f"{name} {size:.0f} MB" for name, size in self.peaks.items()),
        )
        print(f"{self.posted:,} jobs: {self.seconds:.0f} s, {rate:,.0f} a second; history {self.disk() / 1e6:,.0f} MB")
        print(f"  most memory since the last report: {peaks}")
        print(f"  the oldest has left Redis: {not self.stack.redis.client.exists(f'rq:job:{self.oldest}')}")
        self.peaks = dict.fromkeys(self.peaks, 0.0)
        first = form_of(0)
        assert [job["id"] for job in self.stack.http.get(f"/jobs?q={first['email']}").json()["jobs"]] == [self.oldest]
        repeat = self.stack.http.post(
            "/f/signup", json=first, headers={"Idempotency-Key": "key-1", "Authorization": ""}
        )
        assert repeat.status_code == 422, "another job's key, with other content"
        for path in (
            f"/checkup/{self.oldest}",
            *(f"/jobs?q={words}" for words in (first["email"], first["name"], self.oldest[:8], "example.com")),
            *(f"/jobs?q={words}" for words in ("nobody@example.com", "server refused", "ltd&status=canceled", "qq")),
            *("/jobs?status=failed", "/jobs?until=2020-01-01", "/jobs?owner=nobody"),
            *("/admin", "/admin?span=week", "/admin/failures", "/admin/jobs", f"/admin/jobs?q={first['email']}"),
            f"/admin/jobs/{self.oldest}",
        ):
            times = [self.stack.http.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(5)]
            print(f"  {median(times):7.1f} ms, at worst {max(times):7.1f}  {path}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make history ARGS=")
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with postgres() if options.postgresql else nullcontext() as url, Stack(quiet=True) as stack:
        stack.env["PASSOFF_HISTORY"] = url or f"sqlite:///{stack.folder}/history.db"
        stack.redis.client.config_set("maxmemory", "256mb")
        run = Run(stack)
        wait_for(lambda: stack.redis.client.exists("passoff:history"))
        for count in (options.jobs // 10, options.jobs):
            uvloop.run(run.post_up_to(count))
            run.report()
        # The check for leaked keys is for tests.
        stack.redis.kill()
