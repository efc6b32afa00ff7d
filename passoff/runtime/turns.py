"""The turns at shared limits that a handler's code holds."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Protocol

from passoff.runtime.journal import Journal
from passoff.store.operation import Reply


class Turn(Protocol):
    def enter(self, is_lost: Callable[[], bool], reply: Reply) -> None: ...

    def leave(self) -> None: ...


class Held:
    """One `with limit(...)`. A paused job holds no share, so a branch that has waited takes its own again."""

    def __init__(self, turn: Turn, journal: Journal) -> None:
        self.turn, self._journal, self._owner = turn, journal, _branch()
        self._pauses: int | None = journal.pauses
        self._is_retaking = False

    def give_up(self) -> None:
        """Ahead of a pause, which would never come while a sibling waits for this share."""
        if self._owner == _branch():
            self._pauses = None
            self.turn.leave()

    async def take_again(self) -> None:
        journal = self._journal
        while self._is_retaking:
            await journal.bridge.ask(lambda reply: journal.bridge.later(0.01, partial(reply, None)))
        if self._pauses != journal.pauses:
            self._is_retaking = True
            try:
                await journal.bridge.ask(partial(self.turn.enter, lambda: journal.is_over))
                self._pauses = journal.pauses
            finally:
                self._is_retaking = False


held: ContextVar[tuple[Held, ...]] = ContextVar("held", default=())
"""Per thread or task, since one `limit` object can be shared by many jobs."""


def _branch() -> object:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else threading.get_ident()
