"""Tells the log and Redis of posts that were refused for room or for a budget, at a rate that a flood cannot raise."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from math import inf
from typing import NoReturn, cast

from passoff.store import Store, StoreAway, statistics
from passoff.store.attention import REFUSED_FOR
from passoff.store.errors import NoRoom, Reason

log = logging.getLogger("passoff.gateway")

_LOG_EVERY = 60
_WHY = REFUSED_FOR | {
    "rate": "an address is past PASSOFF_RATE_LIMIT",
    "jobs": "an address has too many unfinished jobs",
    "bytes": "an address has stored too much",
}


class Refusals:
    def __init__(self) -> None:
        self._unsent, self._unlogged = Counter[NoRoom](), Counter[str]()
        self._logged: dict[str, float] = {}
        self._are_new = asyncio.Event()

    def note(self, reason: Reason) -> None:
        if reason in REFUSED_FOR:
            self._unsent[cast(NoRoom, reason)] += 1
            self._are_new.set()
        if why := _WHY.get(reason):
            self._unlogged[why] += 1
            if time.monotonic() - self._logged.get(why, -inf) > _LOG_EVERY:
                self._logged[why] = time.monotonic()
                log.warning(
                    "Refusing posts, since %s. Refused since the last such line: %d.", why, self._unlogged.pop(why)
                )

    async def report(self, store: Store) -> NoReturn:
        while True:
            await self._are_new.wait()
            self._are_new.clear()
            counts, self._unsent = self._unsent, Counter()
            with suppress(StoreAway):
                await store.connection.call_all(statistics.note_refusals(*each) for each in counts.items())
            await asyncio.sleep(0.5)
