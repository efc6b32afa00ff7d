"""The check that ends every test: once all jobs are past `keep` and all leases over, nothing of them remains."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgpack

from passoff.store import Refused, Store, control, copier, files, leases, maintenance

FOR_GOOD = {
    "rq:queues",
    "passoff:format",
    "passoff:clock",
    "passoff:catalog",
    "passoff:homes",
    "passoff:inboxes",
    "passoff:folders",
    "passoff:totals",
    "passoff:files-store",
    "passoff:history",
}
# RQ's own cleanup drops killed workers from its sets.
FAMILIES_FOR_GOOD = ("passoff:origins", "rq:workers")
EXPIRE_NOW = """
for _, key in ipairs(redis.call('KEYS', '*')) do
  if redis.call('PTTL', key) >= 0 then redis.call('DEL', key) end
end
"""


def lasting_keys(stack):
    """Those that belong to some job or process."""
    return {key for key in stack.redis.all_keys() - FOR_GOOD if not key.startswith(FAMILIES_FOR_GOOD)}


def leaked_keys(stack):
    # On a thread, since a browser test has an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, asyncio.wait_for(_let_time_pass(stack), 120)).result()
    return lasting_keys(stack) | set(stack.stored_files())


async def maintain(store):
    for service in maintenance.SHARED:
        await service(store)


async def _let_time_pass(stack):
    client = stack.redis.client
    client.config_set("maxmemory", 0)
    client.delete("passoff:cron", "passoff:paused")
    async with Store(stack.settings, retrying=True, listening=False) as store:
        for lease in client.zrange("passoff:leases", 0, -1):
            await leases.reclaim(store.connection, lease.decode(), None)
        jobs = [key.removeprefix("rq:job:") for key in stack.redis.all_keys() if key.startswith("rq:job:")]
        await asyncio.gather(*(_end(store, job) for job in jobs))
        for closer in client.keys("rq:job:*-closing-*"):
            if client.hget(closer, "status") in (b"queued", b"scheduled"):
                client.hset(closer, "status", "canceled")
                await _end(store, closer.decode().removeprefix("rq:job:"))
        await maintain(store)
        client.eval(EXPIRE_NOW, 0)
        _age(client)
        await maintain(store)
        if client.exists("passoff:history"):
            await _empty_history(stack, store)
        while uids := (await store.call(files.due()))["uids"]:
            for uid in uids:
                store.files.backend.delete(uid)
                await store.call(files.deleted(uid))


async def _empty_history(stack, store):
    stack.redis.client.hdel("passoff:history", "holder")
    await store.history.run(_sql, "UPDATE passoff_jobs SET expires = 0")
    await copier.keep_up(store)
    await copier.catch_up_fully(store)
    for table in ("jobs", "texts", "repeats", "counts"):
        assert not await store.history.run(_sql, f"SELECT * FROM passoff_{table} LIMIT 3"), table


def _sql(database, statement):
    with database.transaction() as connection:
        found = connection.exec_driver_sql(statement)
        return found.all() if found.returns_rows else None


def _age(client):
    """Brings every time that has been set into the past. What is at +inf was never going to end, and stays."""
    pipeline = client.pipeline(transaction=False)
    for entry in client.zrangebyscore("passoff:attached", 0, "(inf"):
        key = b"rq:job:" + entry.split()[-1]
        if state := client.hget(key, "passoff:state"):
            aged = msgpack.unpackb(state, raw=True) | {b"since": 0}
            pipeline.hset(key, "passoff:state", msgpack.packb(aged, use_bin_type=False))
    for key in ["passoff:attached", "passoff:callbacks", "passoff:files", *client.keys("rq:finished:*")]:
        if members := client.zrangebyscore(key, 0, "(inf"):
            pipeline.zadd(key, dict.fromkeys(members, 1))
    pipeline.execute()


async def _end(store, job):
    with suppress(Refused):
        await control.cancel(store, job)
