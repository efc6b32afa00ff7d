"""All that the two clients do differently."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any

import httpx


class AsyncWire:
    def __init__(self, **options: Any) -> None:
        self._options = options
        self._latest: tuple[object, httpx.AsyncClient] | None = None

    @property
    def _http(self) -> httpx.AsyncClient:
        """A connection belongs to one event loop, and a program may call `asyncio.run` again and again."""
        loop, latest = asyncio.get_running_loop(), self._latest
        if not latest or latest[0] is not loop:
            latest = self._latest = loop, httpx.AsyncClient(**self._options)
        return latest[1]

    async def request(self, method: str, path: str, **request: Any) -> httpx.Response:
        return await self._http.request(method, path, **request)

    async def stream(self, path: str, timeout: float) -> AsyncGenerator[httpx.Response | bytes, None]:
        """Yields the pieces of the body, or else a refusal whole."""
        async with self._http.stream("GET", path, timeout=timeout) as reply:
            if not reply.is_success:
                await reply.aread()
                yield reply
            async for piece in reply.aiter_bytes():
                yield piece

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingWire(AsyncWire):
    """It never suspends, so it needs no event loop."""

    def __init__(self, **options: Any) -> None:
        self._blocking = httpx.Client(**options)

    async def request(self, method: str, path: str, **request: Any) -> httpx.Response:
        return self._blocking.request(method, path, **request)

    async def stream(self, path: str, timeout: float) -> AsyncGenerator[httpx.Response | bytes, None]:
        with self._blocking.stream("GET", path, timeout=timeout) as reply:
            if not reply.is_success:
                reply.read()
                yield reply
            for piece in reply.iter_bytes():
                yield piece

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._blocking.close()
