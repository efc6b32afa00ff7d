"""One process's access to Redis."""

import asyncio
from typing import TYPE_CHECKING, Self

from redis import RedisError

from passoff.store.catalog import Catalog
from passoff.store.connection import Connection
from passoff.store.job_files import JobFiles
from passoff.store.jobs import Jobs

if TYPE_CHECKING:
    from passoff.model.settings import Settings

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Store:
    """Opens whether or not Redis is there. A `retrying` store waits for Redis; any other raises `StoreAway`.

    One that is not `listening` costs nothing when jobs change, but its `follow` and catalog lag.
    """

    def __init__(self, settings: "Settings", *, retrying: bool = False, listening: bool = True) -> None:
        self.settings = settings
        self._retrying = retrying
        self._listening = listening

    async def __aenter__(self) -> Self:
        self.connection = Connection(self.settings.redis_url, retrying=self._retrying)
        self.catalog = Catalog(self.connection)
        self.jobs = Jobs(self.connection, self.settings.backlog, self.settings.rate_limit)
        self.files = JobFiles(self.connection)
        self.callbacks_wait = asyncio.Event()
        if self._listening:
            self.connection.listen("passoff:changes", self._hear)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.connection.close()

    async def ping(self) -> None:
        await self.connection.call("ping")

    async def durability_problem(self) -> str | None:
        """What in Redis's configuration could lose an accepted job, if Redis will say."""
        try:
            async with asyncio.timeout(2):
                config = await self.connection.client().config_get(*_DURABLE)
        except (RedisError, OSError):
            return None
        wanted = [f"`{name} {value}`" for name, value in _DURABLE.items() if config.get(name, value) != value]
        return f"Redis can lose accepted jobs. Configure it with {', '.join(wanted)}." if wanted else None

    def _hear(self, words: list[str] | None) -> None:
        if words is None or "catalog" in words:
            self.catalog.forget()
        if words is None or "callbacks" in words:
            self.callbacks_wait.set()
        self.jobs.hear(words)
