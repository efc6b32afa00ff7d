"""Requests that are held open for a job, and must let go when the gateway stops."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive


class Waits:
    def __init__(self) -> None:
        self._open: set[asyncio.Timeout] = set()
        self._ended = False

    @asynccontextmanager
    async def at_most(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, but also times out at `end_all`."""
        async with asyncio.timeout(0 if self._ended else seconds) as timeout:
            self._open.add(timeout)
            try:
                yield timeout
            finally:
                self._open.discard(timeout)

    @asynccontextmanager
    async def while_connected(self, receive: Receive) -> AsyncIterator[None]:
        """Times out when the caller hangs up, or at `end_all`."""
        async with self.at_most(None) as timeout:
            watcher = asyncio.create_task(_end_on_disconnect(receive, timeout))
            try:
                yield
            finally:
                watcher.cancel()

    def end_all(self) -> None:
        self._ended = True
        for timeout in self._open:
            _end(timeout)


def _end(timeout: asyncio.Timeout) -> None:
    if not timeout.expired():
        timeout.reschedule(0)


async def _end_on_disconnect(receive: Receive, timeout: asyncio.Timeout) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    _end(timeout)
