"""Deletes the files of jobs that are gone, and of posts that never became jobs."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn

from passoff.store import Store, StoreAway, files

log = logging.getLogger("passoff.gateway")

_TRY_AGAIN_AFTER, _LOOK_AGAIN_AFTER = 60_000, 5000


async def clean_up_files(store: Store) -> NoReturn:
    while True:
        with suppress(StoreAway):
            await store.files.require()
            while store.files.is_shared and (due := await store.call(files.due()))["uids"]:
                # A worker that was frozen may call a job's files abandoned, if the job has left Redis meanwhile.
                kept = await _in_history(store, due["uids"]) if due["has_left"] else set()
                await store.call(files.postpone([*kept], _LOOK_AGAIN_AFTER))
                for uid in set(due["uids"]) - kept:
                    await _delete(store, uid)
        await asyncio.sleep(1)


async def _in_history(store: Store, uids: list[str]) -> set[str]:
    return await store.history.read(lambda database: database.owners(uids, store.history.now()))


async def _delete(store: Store, uid: str) -> None:
    """One that fails is put off, so that it holds up no other."""
    try:
        await asyncio.to_thread(store.files.backend.delete, uid)
    except Exception as error:
        log.error("Could not delete the files of a job that is gone: %s", error, extra={"job_id": uid})
        await store.call(files.postpone([uid], _TRY_AGAIN_AFTER))
    else:
        await store.call(files.deleted(uid))
