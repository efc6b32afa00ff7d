"""Requests that are held open for a job, and must let go when the gateway stops."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Waits:
    def __init__(self) -> None:
        self._open: set[asyncio.Timeout] = set()
        self._ended = False

    @asynccontextmanager
    async def at_most(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, but also times out at `end_all`."""
        async with asyncio.timeout(0 if self._ended else seconds) as timeout:
            self._open.add(timeout)
            try:
                yield
            finally:
                self._open.discard(timeout)

    def end_all(self) -> None:
        self._ended = True
        for timeout in self._open:
            if not timeout.expired():
                timeout.reschedule(0)
