"""Deletes the files of jobs that are past their `keep`, and of posts that never became jobs."""

import asyncio
import logging
from typing import NoReturn

from passoff.files import Files
from passoff.store import Store, StoreAway

log = logging.getLogger("passoff.gateway")


async def clear_trash(store: Store, files: Files) -> NoReturn:
    while True:
        try:
            for job_id in await store.files.trash():
                await asyncio.to_thread(files.delete, job_id)
                await store.files.cleared(job_id)
        except StoreAway:
            pass
        except Exception:
            log.exception("Could not delete the files of an expired job")
            await asyncio.sleep(30)
        await asyncio.sleep(1)
