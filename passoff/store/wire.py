"""One socket to Redis, which gives up on silence and not on a reply that is merely long."""

import asyncio
from typing import Any

import hiredis
from redis import RedisError
from redis.asyncio import ConnectionPool

SILENCE = 3.0
TROUBLE = (RedisError, OSError, hiredis.ProtocolError)

# Bytes a second. Nothing comes back while a request is on its way, so it is given time for the slowest usable link.
_SLOWEST_LINK = 32 * 1024


def patience_for(size: int) -> float:
    """How long to wait for the first sign of a reply to this many bytes."""
    return SILENCE + size / _SLOWEST_LINK


class Wire:
    """redis-py connects, with whatever TLS and password the URL asks for. The stream is then used directly."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._connection = pool.make_connection()  # type: ignore[no-untyped-call]

    async def send(self, *command: bytes | str | int) -> None:
        if not self._connection.is_connected:
            async with asyncio.timeout(SILENCE):
                await self._connection.connect()
            self._parser = hiredis.Reader()
        if self._connection._writer.is_closing():
            raise ConnectionResetError("Redis closed the connection.")
        self._connection._writer.write(hiredis.pack_command(command))  # type: ignore[arg-type]

    async def receive(self, patience: float = SILENCE) -> Any:
        """An error from Redis is returned, as a `hiredis.ReplyError`."""
        while (reply := self._parser.gets()) is False:
            try:
                data = await self._read(patience)
            except TimeoutError:
                # The silence may have been this process's own, if something kept its loop from running.
                data = await self._read(0.05)
            if not data:
                raise ConnectionResetError("Redis closed the connection.")
            self._parser.feed(data)
            patience = SILENCE
        return reply

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)

    async def _read(self, seconds: float) -> bytes:
        async with asyncio.timeout(seconds):
            data: bytes = await self._connection._reader.read(1024 * 1024)
        return data
