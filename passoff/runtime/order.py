"""Steps that ran side by side reach the handler in the same order on every attempt."""

import heapq
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from passoff.runtime.journal import Journal
from passoff.store.operation import Reply


class Order:
    """Of those that are ready, the one that first ended goes first, and the handler has time to act on each."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._ready: list[tuple[float, int, Reply]] = []
        self._numbers = count()
        self._gone: set[int] = set()
        self._is_taken = False
        self._holder: int | None = None
        self._latest = 0.0

    def stamp(self) -> float:
        """For one that ends now."""
        with self._journal.lock:
            self._latest = round(max(self._journal.link.now(), self._latest + 2e-6), 6)
            return self._latest

    @asynccontextmanager
    async def turn(self, ended: float) -> AsyncIterator[None]:
        number = next(self._numbers)
        try:
            await self._journal.bridge.ask(partial(self._add, ended, number))
            yield
        finally:
            with self._journal.lock:
                if self._holder == number:
                    self._holder = None
                    self._journal.bridge.when_settled(self._pass_on)
                else:
                    self._gone.add(number)

    def _add(self, ended: float, number: int, reply: Reply) -> None:
        with self._journal.lock:
            heapq.heappush(self._ready, (ended, number, reply))
            if not self._is_taken:
                self._is_taken = True
                self._journal.bridge.when_settled(self._pass_on)

    def _pass_on(self) -> None:
        with self._journal.lock:
            while self._ready:
                _, number, reply = heapq.heappop(self._ready)
                if number not in self._gone:
                    self._holder = number
                    return reply(None)
                self._gone.remove(number)
            self._is_taken = False
