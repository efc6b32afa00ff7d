"""Tells the log and Redis of posts that were refused for room, at a rate that a flood cannot raise."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from math import inf
from typing import NoReturn

from passoff.store import Store, StoreAway, statistics
from passoff.store.attention import REFUSED_FOR
from passoff.store.errors import NoRoom

log = logging.getLogger("passoff.gateway")

_LOG_EVERY = 60


class Refusals:
    def __init__(self) -> None:
        self._unsent, self._unlogged = Counter[NoRoom](), Counter[NoRoom]()
        self._logged: dict[NoRoom, float] = {}
        self._are_new = asyncio.Event()

    def note(self, reason: NoRoom) -> None:
        self._unsent[reason] += 1
        self._unlogged[reason] += 1
        self._are_new.set()
        if time.monotonic() - self._logged.get(reason, -inf) > _LOG_EVERY:
            self._logged[reason] = time.monotonic()
            count = self._unlogged.pop(reason)
            log.warning("Refusing posts, since %s. Refused since the last such line: %d.", REFUSED_FOR[reason], count)

    async def report(self, store: Store) -> NoReturn:
        while True:
            await self._are_new.wait()
            self._are_new.clear()
            counts, self._unsent = self._unsent, Counter()
            with suppress(StoreAway):
                await store.connection.call_all(statistics.note_refusals(*each) for each in counts.items())
            await asyncio.sleep(0.5)
