"""The way to Redis: operations from any thread go out in batches, one script call and one fsync each."""

import asyncio
import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import msgpack
from redis import RedisError
from redis.asyncio import ConnectionPool, Redis
from redis.connection import parse_url
from redis.exceptions import NoScriptError
from redis.exceptions import TimeoutError as RedisTimeout

log = logging.getLogger("passoff.store")

# In order: each part uses only those before it.
_PARTS = """keys prelude limits job forks checkup callbacks post control lease claim attempt map files cron catalog
    sweep overview admin scaler dispatch"""
SCRIPT = "\n".join(files(__package__).joinpath(f"lua/{part}.lua").read_text() for part in _PARTS.split())
_SHA = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()

_BATCH_OPS = 400
_BATCH_BYTES = 4 * 1024 * 1024
_TIMEOUT = 3.0
_NEVER = 2**53
_TROUBLE = (RedisError, OSError)

Reply = Callable[[Any], None]
"""Gets an operation's reply, or an exception, on the connection's loop."""


class StoreAway(Exception):
    """Redis did not answer, or takes no writes."""


class StoreError(Exception):
    """An operation failed inside Redis."""


def check_url(url: str) -> str:
    parse_url(url)  # type: ignore[no-untyped-call]
    return url


def pack(op: dict[str, Any]) -> bytes:
    # Lua's MessagePack predates the binary type, and its strings are bytes anyway.
    packed: bytes = msgpack.packb(op, use_bin_type=False, unicode_errors="backslashreplace")
    return packed


def as_bytes(text: str) -> bytes:
    """Recovers a binary value from a reply."""
    return text.encode(errors="surrogateescape")


class Connection:
    """Every operation is safe to repeat, so a batch whose reply was lost is sent again.

    A retrying connection does that until Redis is back. Any other raises `StoreAway` after one more try.
    """

    def __init__(self, url: str, *, retrying: bool) -> None:
        self._pool = ConnectionPool.from_url(url, protocol=2, socket_timeout=None)
        self._socket = self._pool.make_connection()  # type: ignore[no-untyped-call]
        self._retrying = retrying
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[bytes, Reply]] = deque()
        self._wake = asyncio.Event()
        self._woken = False
        self._away = False
        self._clock_offset: float | None = None
        self._tasks = [self._loop.create_task(self._pump())]

    def send(self, op: bytes, reply: Reply) -> None:
        """Queues a packed operation, from any thread. Operations run in the order of these calls."""
        self._waiting.append((op, reply))
        if not self._woken:
            self._woken = True
            self._loop.call_soon_threadsafe(self._wake.set)

    async def call(self, op: str, /, **arguments: Any) -> Any:
        future = self._loop.create_future()

        def reply(value: Any) -> None:
            if not future.done():
                future.set_result(value)

        self.send(pack({"op": op, **arguments}), reply)
        value = await future
        if isinstance(value, Exception):
            raise value
        return value

    def now(self) -> float:
        """Seconds on Redis's clock, never early, as of the last reply."""
        return time.time() if self._clock_offset is None else time.monotonic() + self._clock_offset

    def client(self) -> Redis:
        return Redis(connection_pool=self._pool)

    def listen(self, channel: str, hear: Callable[[list[str] | None], None]) -> None:
        """Calls `hear` with each message's words, and with None on subscribing, since some may have been missed."""
        self._tasks.append(self._loop.create_task(self._listen(channel, hear)))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._socket.disconnect(nowait=True)
        await self._pool.disconnect()

    async def _pump(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._woken = False
            while self._waiting:
                await self._deliver(self._next_batch())

    def _next_batch(self) -> list[tuple[bytes, Reply]]:
        batch: list[tuple[bytes, Reply]] = []
        size = 0
        while self._waiting and len(batch) < _BATCH_OPS and size < _BATCH_BYTES:
            batch.append(self._waiting.popleft())
            size += len(batch[-1][0])
        return batch

    async def _deliver(self, batch: list[tuple[bytes, Reply]]) -> None:
        try:
            values = await self._insist([op for op, _ in batch])
        except _TROUBLE as error:
            # Those that queued up behind this batch have waited long enough too.
            batch.extend(self._waiting.popleft() for _ in range(len(self._waiting)))
            values = [StoreAway(str(error)) for _ in batch]
        for (_, reply), value in zip(batch, values, strict=True):
            reply(value)

    async def _insist(self, ops: list[bytes]) -> list[Any]:
        tries = 0
        while True:
            tries += 1
            try:
                values = await self._exchange(ops)
            except _TROUBLE as error:
                await self._socket.disconnect(nowait=True)
                if tries == 1 and not isinstance(error, TimeoutError):
                    continue
                if not self._away:
                    self._away = True
                    log.warning("Redis is away: %s", str(error) or "no answer")
                if not self._retrying:
                    raise
                await asyncio.sleep(0.1)
            else:
                if self._away:
                    self._away = False
                    log.info("Redis is back")
                return values

    async def _exchange(self, ops: list[bytes]) -> list[Any]:
        sent = time.monotonic()
        # Redis drops a batch that it meets after we have given up, so a refused post does not run after all.
        deadline = int((self.now() + _TIMEOUT - 0.5) * 1000) if self._clock_offset is not None else _NEVER
        give_up = "retrying" if self._retrying else deadline
        async with asyncio.timeout(_TIMEOUT):
            try:
                await self._socket.send_command("EVALSHA", _SHA, 0, give_up, *ops)
                raw = await self._socket.read_response()
            except NoScriptError:
                await self._socket.send_command("EVAL", SCRIPT, 0, give_up, *ops)
                raw = await self._socket.read_response()
        answer = msgpack.unpackb(raw, unicode_errors="surrogateescape")
        self._clock_offset = (answer["now"] + 1) / 1000 - sent
        if answer.get("late"):
            raise RedisTimeout("Redis met the request too late")
        values: list[Any] = answer["replies"]
        for position, text, is_unwritable in answer["errors"]:
            values[position] = StoreAway(text) if is_unwritable else StoreError(text)
        return values

    async def _listen(self, channel: str, hear: Callable[[list[str] | None], None]) -> None:
        while True:
            socket = self._pool.make_connection()  # type: ignore[no-untyped-call]
            try:
                async with asyncio.timeout(_TIMEOUT):
                    await socket.send_command("SUBSCRIBE", channel)
                    await socket.read_response()
                hear(None)
                pinged = False
                while (message := await socket.read_response(timeout=2 * _TIMEOUT)) or not pinged:
                    if pinged := message is None:
                        await socket.send_command("PING")
                    elif message[0] == b"message":
                        hear(message[2].decode().split())
            except _TROUBLE:
                await asyncio.sleep(0.2)
            finally:
                await socket.disconnect(nowait=True)
