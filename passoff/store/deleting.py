"""Deleting jobs on request, from Redis, the files and the history."""

import asyncio
import time
from typing import Literal, NamedTuple, TypedDict

from passoff.model.search import JobFilter
from passoff.store import copier, files, listing, stock
from passoff.store.checkups import JOB_ID, Missing
from passoff.store.errors import Refused
from passoff.store.operation import operation
from passoff.store.store import Store

_WAIT_FOR_CLOSING = 5


class _Gone(TypedDict):
    uid: str


class Deleted(NamedTuple):
    deleted: int
    closing: int
    """How many were left, since their undo or cleanup was still running."""


@operation
def _delete(id: str) -> _Gone | Missing | Literal["closing"]: ...


async def delete_job(store: Store, job_id: str) -> bool:
    """Returns whether there was such a job."""
    done = await _delete_all(store, [job_id] if JOB_ID.fullmatch(job_id) else [], time.monotonic() + _WAIT_FOR_CLOSING)
    await _scrub(store, done)
    if done.closing:
        raise Refused({"refused": "closing"})
    return done.deleted > 0


async def delete_matching(store: Store, wanted: JobFilter) -> Deleted:
    total, deadline = Deleted(0, 0), None
    async for job_ids in listing.all_ids(store, wanted):
        deadline = deadline or time.monotonic() + _WAIT_FOR_CLOSING
        done = await _delete_all(store, job_ids, deadline)
        total = Deleted(total.deleted + done.deleted, total.closing + done.closing)
    await _scrub(store, total)
    return total


async def _delete_all(store: Store, job_ids: list[str], deadline: float) -> Deleted:
    link, copied, uids = store.history, set[str](), set[str]()
    await link.require_agreement()
    if link.is_set:
        copies = await link.run(lambda database: database.files_of(job_ids))
        copied, uids = set(copies), set(filter(None, copies.values()))
    deleted, waiting = set[str](), job_ids
    while True:
        outcomes = dict(zip(waiting, await store.connection.call_all(map(_delete, waiting)), strict=True))
        strays = [job_id for job_id, outcome in outcomes.items() if outcome == "stray"]
        waiting = strays if await stock.adopt(store, strays) else []
        for job_id, outcome in outcomes.items():
            if outcome == "closing":
                waiting.append(job_id)
            elif isinstance(outcome, dict):
                deleted.add(job_id)
                uids.add(outcome["uid"])
            elif outcome == "left" and job_id in copied:
                deleted.add(job_id)
        if not waiting or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    if link.is_set:
        await copier.catch_up_with(store, [job_id for job_id in job_ids if job_id not in waiting])
    for uid in await store.call(files.unowned([*uids])):
        await store.files.run(store.files.backend.delete, uid)
        await store.call(files.deleted(uid))
    return Deleted(len(deleted), len(waiting))


async def _scrub(store: Store, done: Deleted) -> None:
    if done.deleted and store.history.is_set:
        async with store.history.writing:
            await store.history.run(lambda database: database.scrub())
