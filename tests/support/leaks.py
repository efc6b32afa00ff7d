"""The check that ends every test: once all jobs are past `keep` and all leases over, nothing of them remains."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from passoff.files import open_files
from passoff.store import Refused, Store
from passoff.store.housekeeping import sweep

FOR_GOOD = {
    "rq:queues",
    "passoff:format",
    "passoff:clock",
    "passoff:catalog",
    "passoff:homes",
    "passoff:folders",
    "passoff:totals",
}
EXPIRE_NOW = """
for _, key in ipairs(redis.call('KEYS', '*')) do
  if redis.call('PTTL', key) >= 0 then redis.call('DEL', key) end
end
"""


def leaked_keys(stack):
    # On a thread, since a browser test has an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _let_time_pass(stack)).result()
    # RQ's own cleanup drops killed workers from these sets.
    keys = {key for key in stack.redis.all_keys() - FOR_GOOD if not key.startswith("rq:workers")}
    return keys | set(stack.stored_files())


async def _let_time_pass(stack):
    client = stack.redis.client
    client.config_set("maxmemory", 0)
    client.delete("passoff:cron", "passoff:paused")
    async with Store(stack.settings, retrying=True, listening=False) as store:
        for holder in client.zrange("passoff:leases", 0, -1):
            await store.connection.call("bury", holder=holder.decode())
        jobs = [key.removeprefix("rq:job:") for key in stack.redis.all_keys() if key.startswith("rq:job:")]
        await asyncio.gather(*(_end(store, job) for job in jobs))
        client.eval(EXPIRE_NOW, 0)
        client.zunionstore("passoff:expiry", {"passoff:expiry": 0})
        client.zunionstore("passoff:callbacks", {"passoff:callbacks": 0})
        await sweep(store)
        client.zunionstore("passoff:trash", {"passoff:trash": 0})
        for job in await store.files.trash():
            open_files(stack.settings).delete(job)
            await store.files.cleared(job)


async def _end(store, job):
    with suppress(Refused):
        await store.jobs.cancel(job)
