"""Limits that every worker shares."""

import asyncio
from functools import partial

from passoff.errors import Interrupt
from passoff.model.checkup import Status
from passoff.process.driving import drive
from passoff.running import running_attempt
from passoff.runtime.base import BaseAttempt
from passoff.runtime.failures import printable
from passoff.runtime.journal import Journal
from passoff.runtime.sync_bridge import Awaiting, Blocking, SyncBridge
from passoff.runtime.turns import Held, Turn, held


class limit:
    """`with limit("partner", per_second=5, at_once=2):`, or `async with`. Blocks of one name share the limit."""

    def __init__(self, name: str, per_second: float | None = None, at_once: int | None = None) -> None:
        if per_second is None and at_once is None:
            raise ValueError("limit() needs per_second, at_once or both.")
        if per_second is not None and not per_second >= 1e-6:
            raise ValueError("per_second must be above 0.")
        if at_once is not None and not (isinstance(at_once, int) and at_once >= 1):
            raise ValueError("at_once must be a whole number from 1 up.")
        self._terms = (printable(name), per_second, at_once)

    def __enter__(self) -> None:
        if asyncio._get_running_loop():
            raise RuntimeError("In async code, write `async with limit(...)`, which lets other jobs run meanwhile.")
        drive(self._enter(Blocking()))

    async def __aenter__(self) -> None:
        await self._enter(Awaiting())

    def __exit__(self, *_: object) -> None:
        *outer, own = held.get()
        held.set(tuple(outer))
        own.turn.leave()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    async def _enter(self, bridge: SyncBridge) -> None:
        attempt: BaseAttempt | None = running_attempt.get()
        if attempt is None:
            raise RuntimeError("limit() works only in a job. In a thread of your own, use contextvars.copy_context().")
        taking = self._take_turn(attempt, bridge)
        # A thread of an `async def` handler is no branch of it.
        turn = await (attempt.call(taking) if type(bridge) is type(attempt.journal.bridge) else taking)
        held.set((*held.get(), Held(turn, attempt.journal)))

    async def _take_turn(self, attempt: BaseAttempt, bridge: SyncBridge) -> Turn:
        journal = attempt.journal
        while True:
            holder = journal.closer or attempt.job.id
            turn = attempt.host.limits.turn(holder, attempt.job.execution, *self._terms)
            try:
                admitted = await bridge.ask(partial(turn.enter, partial(_has_changed, journal, journal.ended)))
                if isinstance(admitted, Exception):
                    raise admitted
            except BaseException:
                turn.leave()
                raise
            if admitted:
                return turn
            turn.leave()
            # If the job has ended, what closes it may go on as its closer.
            await bridge.ask(journal.ask_if_held)
            journal.check()
            if holder == (journal.closer or holder):
                raise Interrupt


def _has_changed(journal: Journal, ended: Status | None) -> bool:
    return journal.lost or journal.ended != ended
