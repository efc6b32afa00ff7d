"""Waiting for a turn at a shared limit. The waiting is done on the connection's loop."""

import asyncio
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Literal, TypedDict

from passoff.store.connection import Connection
from passoff.store.operation import Op, Reply, operation

# Starts are spaced 6% wider than the rate asks, so that the jitter of a network does not bunch them over it.
_MARGIN = 1.06
# A start that is later than this could bunch with the following ones, so it gives up its turn, but not for ever.
_TOO_LATE, _MOST_TURNS_MISSED = 0.045, 3


class _Admission(TypedDict, total=False):
    wait: float
    """Milliseconds until the start that has been reserved. Absent while the token is still behind others."""


@operation
def _enter(id: str, execution: str, name: str, token: str, gap: float | None) -> _Admission | Literal[False]: ...
@operation
def _leave(id: str, execution: str, name: str, token: str) -> object: ...


class Limits:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.loop = asyncio.get_running_loop()
        self._waiting: dict[str, asyncio.Event] = {}
        self._listening = False
        self._round_trip = 0.0

    def turn(self, job_id: str, execution: str, name: str, per_second: float | None, at_once: int | None) -> "Turn":
        return Turn(self, job_id, execution, name, per_second, at_once)

    async def wait_for_turn(
        self, token: str, request: Op[_Admission | Literal[False]], is_paced: bool, is_lost: Callable[[], bool]
    ) -> bool:
        if not self._listening:
            self._listening = True
            self.connection.listen("passoff:turns", self._hear)
        called = self._waiting[token] = asyncio.Event()
        missed = 0
        try:
            while True:
                called.clear()
                asked = time.monotonic()
                reply = await self.connection.call(request)
                if reply is False:
                    return False
                if not reply:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(called.wait(), 1)
                    continue
                answered = time.monotonic()
                self._round_trip += (answered - asked - self._round_trip) / 10
                while (left := answered + reply["wait"] / 1000 - time.monotonic()) > 0 and not is_lost():
                    await asyncio.sleep(min(left, 0.5))
                if is_lost():
                    return False
                # A delay that every start has bunches none of them.
                late = time.monotonic() - asked - reply["wait"] / 1000 - self._round_trip
                if not is_paced or late < _TOO_LATE or missed == _MOST_TURNS_MISSED:
                    return True
                missed += 1
        finally:
            del self._waiting[token]

    def _hear(self, tokens: str | None) -> None:
        for token in self._waiting if tokens is None else self._waiting.keys() & tokens.split():
            self._waiting[token].set()


class Turn:
    """One `with limit(...)`. Its methods can be called from any thread."""

    def __init__(
        self, limits: Limits, job_id: str, execution: str, name: str, per_second: float | None, at_once: int | None
    ) -> None:
        self._limits = limits
        self._holds_a_share = at_once is not None
        self._token = f"{secrets.token_hex(8)}/{at_once or 0}"
        self._is_paced = per_second is not None
        self._request = _enter(job_id, execution, name, self._token, per_second and 1000 * _MARGIN / per_second)
        self._leaving = _leave(job_id, execution, name, self._token)

    def enter(self, is_lost: Callable[[], bool], reply: Reply) -> None:
        """The reply is false if the attempt has lost its job."""

        def done(future: Future[bool]) -> None:
            reply(not future.cancelled() and (future.exception() or future.result()))

        waiting = self._limits.wait_for_turn(self._token, self._request, self._is_paced, is_lost)
        self._waiting = asyncio.run_coroutine_threadsafe(waiting, self._limits.loop)
        self._waiting.add_done_callback(done)

    def leave(self) -> None:
        self._waiting.cancel()
        if self._holds_a_share:
            # Through the loop, so that it follows any request that the canceled wait has still to send.
            loop = self._limits.loop
            loop.call_soon_threadsafe(loop.call_soon, self._limits.connection.send, self._leaving, lambda _: None)
