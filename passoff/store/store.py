"""One process's access to Redis, the files and the history."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from passoff.model.settings import Settings
from passoff.store.catalog import Catalog
from passoff.store.connection import Connection
from passoff.store.disk import Disk
from passoff.store.files import FileStore
from passoff.store.history import HistoryLink
from passoff.store.wire import TROUBLE

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Store:
    """Opens whether or not Redis is there. A `retrying` store waits for Redis; any other raises `StoreAway`.

    One that is not `listening` costs nothing when jobs change, but its `watching` and catalog lag.
    """

    def __init__(self, settings: Settings, *, retrying: bool = False, listening: bool = True) -> None:
        self.settings = settings
        self.disk = Disk(settings)
        self._retrying = retrying
        self._listening = listening
        self._watchers: dict[str, set[asyncio.Event]] = {}

    async def __aenter__(self) -> Self:
        self.connection = Connection(self.settings.redis_url, retrying=self._retrying)
        self.call = self.connection.call
        self.catalog = Catalog(self.connection)
        self.files = FileStore(self.connection, self.settings)
        self.history = HistoryLink(self.connection, self.settings)
        if self._listening:
            self.connection.listen("passoff:changes", self._hear)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.connection.close()
        self.history.close()

    @contextmanager
    def watching(self, word: str) -> Iterator[asyncio.Event]:
        """The event is set whenever Redis announces the word: a job's id, or `!callbacks`."""
        watchers = self._watchers.setdefault(word, set())
        watchers.add(announced := asyncio.Event())
        try:
            yield announced
        finally:
            watchers.discard(announced)
            if not watchers:
                del self._watchers[word]

    async def durability_problem(self) -> str | None:
        """What in Redis's configuration could lose an accepted job, if Redis will say."""
        try:
            async with asyncio.timeout(2):
                config = await self.connection.client().config_get(*_DURABLE)
        except TROUBLE:
            return None
        wanted = [f"`{name} {value}`" for name, value in _DURABLE.items() if config.get(name, value) != value]
        return f"Redis can lose accepted jobs. Configure it with {', '.join(wanted)}." if wanted else None

    def _hear(self, message: str | None) -> None:
        if message is None or "!catalog" in message:
            self.catalog.forget()
        for word in self._watchers if message is None else self._watchers.keys() & message.split():
            for announced in self._watchers[word]:
                announced.set()
