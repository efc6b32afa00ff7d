"""Work that must go on for as long as its process does."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import NoReturn

log = logging.getLogger("passoff.background")

Work = Callable[[], Awaitable[object]]

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 10.0


async def keep_running(name: str, work: Work) -> NoReturn:
    """Starts `work` again whenever it ends. The wait doubles for as long as it keeps ending soon."""
    wait = _FIRST_WAIT
    while True:
        began = time.monotonic()
        try:
            await work()
        except Exception:
            log.exception("The background task %r failed. Starting it again.", name)
        wait = _FIRST_WAIT if time.monotonic() - began > _LONGEST_WAIT else min(2 * wait, _LONGEST_WAIT)
        await asyncio.sleep(wait)


@asynccontextmanager
async def in_background(works: Mapping[str, Work]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(keep_running(name, work), name=name) for name, work in works.items()]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
