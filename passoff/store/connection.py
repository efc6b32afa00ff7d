"""The way to Redis: operations from any thread go out in batches, one script call and one fsync each."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from hiredis import ReplyError
from redis import Redis as BlockingRedis
from redis import RedisError
from redis.asyncio import ConnectionPool, Redis

from passoff.model.record import FORMAT
from passoff.process.background import keep_running
from passoff.store import script
from passoff.store.errors import StoreAway, StoreError
from passoff.store.operation import Op, Reply, SetOp, pack, pack_set, unpack
from passoff.store.wire import SILENCE, TROUBLE, Wire, patience_for

log = logging.getLogger("passoff.store")

R = TypeVar("R")

_BATCH_OPS = 400
_BATCH_BYTES = 256 * 1024
_WORTH_A_BATCH, _LONGEST_GAP, _LONGEST_GATHERING = 64, 0.004, 0.02
_NEVER = 2**53
_UNWRITABLE = ("OOM", "READONLY", "MISCONF")


@cache
def plain_client(url: str) -> BlockingRedis:
    """For RQ's objects, and so for a handler's `get_current_job().connection`. It connects on first use."""
    return BlockingRedis.from_url(url)


def packed_for(op: Op[Any]) -> bytes:
    return pack(op.arguments if type(op) is SetOp else op)


class _Call(NamedTuple):
    """One call of a Lua function: an operation, or a set of them."""

    op: Op[Any]
    parts: list[bytes]

    def packed(self) -> bytes:
        return pack_set(self.op, self.parts) if type(self.op) is SetOp else self.parts[0]

    def values(self, raw: bytes | ReplyError) -> list[Any]:
        if isinstance(raw, bytes):
            return unpack(raw) if type(self.op) is SetOp else [unpack(raw)]
        if str(raw).startswith(_UNWRITABLE):
            return [StoreAway(str(raw).partition(" < ")[0]) for _ in self.parts]
        return [StoreError(f"{self.op.name}: {script.locate(str(raw))}") for _ in self.parts]


class Connection:
    """Every operation is safe to repeat, so a batch whose reply was lost is sent again.

    A retrying connection does that until Redis is back. Any other raises `StoreAway` after one more try.
    """

    def __init__(self, url: str, *, retrying: bool) -> None:
        self._pool = ConnectionPool.from_url(url, protocol=2, socket_timeout=None)
        self._wire = Wire(self._pool)
        self._retrying = retrying
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[bytes, Op[Any], Reply]] = deque()
        self._wake = asyncio.Event()
        self._is_idle = False
        self._expected = 0
        self.answered = 0
        """How many operations have had their reply."""
        self._about_to_send: asyncio.Future[None] | None = None
        self._away = False
        self.clock_offset: float | None = None
        """From this machine's monotonic clock to Redis's."""
        self.is_outdated = asyncio.Event()
        """Set on finding that Redis holds an older format."""
        self._tasks = [self._loop.create_task(keep_running("connection", self._pump))]

    def send(self, op: Op[Any], reply: Reply) -> None:
        """Queues an operation, from any thread. Operations run in the order of these calls."""
        self.send_packed(op, packed_for(op), reply)

    def send_packed(self, op: Op[Any], packed: bytes, reply: Reply) -> None:
        self._waiting.append((packed, op, reply))
        if self._is_idle or len(self._waiting) == self._target():
            self._is_idle = False
            self._loop.call_soon_threadsafe(self._wake.set)

    def expect(self, count: int) -> None:
        """Says that this many operations are about to be sent, so that they share batches. Each batch has a cost."""
        self._expected += count

    def next_batch(self) -> asyncio.Future[None]:
        """Done just before the next batch goes. What its awaiter sends at once goes with that batch."""
        self._about_to_send = self._loop.create_future()
        return self._about_to_send

    async def call(self, op: Op[R]) -> R:
        future: asyncio.Future[R] = self._loop.create_future()
        self.send(op, partial(_resolve, future))
        return await future

    async def call_all(self, ops: Iterable[Op[R]]) -> list[R]:
        """They share batches, within the bounds of each."""
        return await asyncio.gather(*map(self.call, ops))

    def now(self) -> float:
        """Seconds on Redis's clock, never early, as of the last reply."""
        return time.time() if self.clock_offset is None else time.monotonic() + self.clock_offset

    def client(self) -> Redis:
        return Redis(connection_pool=self._pool)

    def listen(self, channel: str, hear: Callable[[str | None], None]) -> asyncio.Task[Any]:
        """Calls `hear` with each message, and with None on subscribing, since some may have been missed."""
        self._tasks.append(self._loop.create_task(keep_running(channel, partial(self._listen, channel, hear))))
        self._tasks = [task for task in self._tasks if not task.done()]
        return self._tasks[-1]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._wire.close()
        await self._pool.disconnect()

    async def _pump(self) -> None:
        while True:
            self._wake.clear()
            self._is_idle = True
            if not self._waiting:
                await self._wake.wait()
                continue
            self._is_idle = False
            await self._gather()
            joiner, self._about_to_send = self._about_to_send, None
            if joiner and not joiner.done():
                joiner.set_result(None)
                await asyncio.sleep(0)
            await self._deliver()
            if joiner:
                # It has its reply now, and may have more to `expect`.
                await asyncio.sleep(0)

    async def _gather(self) -> None:
        """Waits for the operations that are expected, for as long as they keep coming."""
        began = last_growth = time.monotonic()
        while (count := len(self._waiting)) < self._target():
            now = time.monotonic()
            if now - last_growth >= _LONGEST_GAP or now - began >= _LONGEST_GATHERING:
                self._expected = 0
                return
            timer = self._loop.call_later(_LONGEST_GAP, self._wake.set)
            await self._wake.wait()
            self._wake.clear()
            timer.cancel()
            if len(self._waiting) > count:
                last_growth = time.monotonic()

    def _target(self) -> int:
        return min(self._expected, _WORTH_A_BATCH)

    async def _deliver(self) -> None:
        """Operations leave the queue only with their replies. Redis may stop short of the batch's end."""
        try:
            values = await self._insist()
        except TROUBLE as error:
            # Those that queued up behind this batch have waited long enough too.
            values = [StoreAway(str(error)) for _ in range(len(self._waiting))]
        self._expected = max(self._expected - len(values), 0)
        self.answered += len(values)
        for (_, op, reply), value in [(self._waiting.popleft(), value) for value in values]:
            try:
                reply(value)
            except Exception:
                log.exception("The reply to %s.%s could not be taken", op.module, op.name)

    def _front_of_queue(self) -> list[_Call]:
        calls: list[_Call] = []
        size = 0
        for index in range(min(len(self._waiting), _BATCH_OPS)):
            packed, op, _ = self._waiting[index]
            if type(op) is SetOp and calls and calls[-1].op[:2] == op[:2]:
                calls[-1].parts.append(packed)
            else:
                calls.append(_Call(op, [packed]))
            if (size := size + len(packed)) > _BATCH_BYTES:
                break
        return calls

    async def _insist(self) -> list[Any]:
        tries = 0
        while True:
            tries += 1
            try:
                replies = await self._exchange(self._front_of_queue())
            except TROUBLE as error:
                await self._wire.close()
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
                return replies

    async def _exchange(self, calls: list[_Call]) -> list[Any]:
        batch = [call.packed() for call in calls]
        size, sent = sum(map(len, batch)), time.monotonic()
        reply = await self._run("EVALSHA", script.SHA, batch, patience_for(size))
        if isinstance(reply, ReplyError) and str(reply).startswith("NOSCRIPT"):
            reply = await self._run("EVAL", script.SOURCE, batch, patience_for(size + len(script.SOURCE)))
        if isinstance(reply, ReplyError):
            raise RedisError(self._explain(str(reply)))
        now, replies = reply[0], reply[1:]
        self.clock_offset = (now + 1) / 1000 - sent
        if not replies:
            raise RedisError("Redis met the request too late")
        return [value for call, raw in zip(calls, replies, strict=False) for value in call.values(raw)]

    async def _run(self, command: str, code: str, batch: list[bytes], patience: float) -> Any:
        # Redis drops a batch that it meets after we have given up, so a refused post does not run after all.
        deadline = _NEVER if self.clock_offset is None else int((self.now() + patience - 0.5) * 1000)
        await self._wire.send(command, code, 0, FORMAT, "retrying" if self._retrying else deadline, *batch)
        return await self._wire.receive(patience)

    def _explain(self, error: str) -> str:
        kind, _, stored = error.partition(" ")
        if kind != "FORMAT":
            return script.locate(error.partition(" < ")[0] if error.startswith(_UNWRITABLE) else error)
        if float(stored) > FORMAT:
            return f"it holds format {stored}, from a newer Passoff. Upgrade this one."
        self.is_outdated.set()
        return f"its data is being migrated to format {FORMAT}."

    async def _listen(self, channel: str, hear: Callable[[str | None], None]) -> None:
        wire = Wire(self._pool)
        while True:
            try:
                await wire.send("SUBSCRIBE", channel)
                if isinstance(refusal := await wire.receive(), ReplyError):
                    raise RedisError(str(refusal))
                hear(None)
                while True:
                    try:
                        message = await wire.receive(2 * SILENCE)
                    except TimeoutError:
                        await wire.send("PING")
                        message = await wire.receive()
                    if isinstance(message, list) and message[0] == b"message":
                        hear(message[2].decode(errors="surrogateescape"))
            except TROUBLE:
                await asyncio.sleep(0.2)
            finally:
                await wire.close()


def _resolve(future: asyncio.Future[Any], value: Any) -> None:
    if future.done():
        return
    if isinstance(value, Exception):
        future.set_exception(value)
    else:
        future.set_result(value)
