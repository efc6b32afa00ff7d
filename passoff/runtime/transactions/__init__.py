"""Notices a step that returns with uncommitted writes, which a rollback would undo and no replay redo."""

import asyncio
import inspect
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from passoff.integrations import databases
from passoff.integrations.databases import Asker, Library, State
from passoff.process.driving import drive
from passoff.runtime.sync_bridge import Awaiting, Blocking, SyncBridge
from passoff.runtime.transactions.reach import Search

_PATIENCE = 30.0
"""How long another step may keep a shared connection in its transaction."""
_GRACE = 1.0
"""The same for code that is in no step."""

_running: set["Watch"] = set()
"""The steps whose function has not returned."""
_doubts: set["_Doubt"] = set()


def watch(
    frames: Callable[[], list[FrameType]], fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> "Watch | None":
    """Call just before the step runs, in the handler's thread or task."""
    if sys.modules.keys().isdisjoint(databases.MODULES):
        return None
    return Watch(frames(), [fn, *args, *kwargs.values()])


class Watch:
    __slots__ = ("_call", "_found", "_frames", "_thread")

    def __init__(self, frames: list[FrameType], call: list[Any]) -> None:
        self._frames = frames
        self._call = call
        self._thread = threading.get_ident()
        self._found: str | None = None
        _running.add(self)

    def wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """For `Awaiting`, where a plain function runs on another thread, whose connections only that thread sees."""
        if inspect.iscoroutinefunction(fn):
            return fn

        def checked(*args: Any, **kwargs: Any) -> Any:
            result = fn(*args, **kwargs)
            if not inspect.isawaitable(result):
                self._found = drive(self._check(Blocking(), []))
            return result

        return checked

    async def open_write(self, bridge: SyncBridge) -> str | None:
        """Call once the step's function has returned. Names the library that holds uncommitted writes."""
        return self._found or await self._check(bridge, self._frames)

    def close(self) -> None:
        if self in _running:
            _running.discard(self)
            # The step raised. The handler may now roll back, which its other steps would take for a clean connection.
            for doubt in list(_doubts):
                if doubt.watch._frames[-1:] == self._frames[-1:]:
                    doubt.settle_before_a_rollback()

    def reaches(self, connection: object) -> bool:
        return id(connection) in Search(self._thread == threading.get_ident()).run([], self._call)

    async def _check(self, bridge: SyncBridge, frames: list[FrameType]) -> str | None:
        _running.discard(self)
        found = Search(True).run(frames, self._call + databases.django_connections())
        for connection, library, is_shared in found.values():
            if await _Doubt(self, connection, library, is_shared).settle(bridge):
                return library.name
        return None


class _Doubt:
    """Whether a connection holds a step's own writes.

    Those stay open for as long as the step waits, so one sight of a clean connection, by any step, clears it.
    """

    def __init__(self, watch: Watch, connection: object, library: Library, is_shared: bool) -> None:
        self.watch = watch
        self._state = State.CLEAN
        self._connection = connection
        self._library = library
        self._is_shared = is_shared
        self._earlier = _running.copy() if is_shared else set()
        self._verdict: bool | None = None

    def is_alone(self) -> bool:
        running = _running.copy()
        return running.isdisjoint(self._earlier) and not any(other.reaches(self._connection) for other in running)

    async def settle(self, bridge: SyncBridge) -> bool:
        asker, began, was_alone = Asker(bridge.call, self.is_alone), time.monotonic(), False
        _doubts.add(self)
        try:
            while self._verdict is None:
                alike = self._alike()
                self._state = await databases.state_of(self._connection, self._library, asker)
                waited = time.monotonic() - began
                if self._state is State.CLEAN:
                    _decide(alike, False)
                elif self._state is State.FOREIGN:
                    _decide([self], False)
                elif not (is_alone := self.is_alone()) and waited < _PATIENCE:
                    was_alone = False
                    await _sleep(bridge, waited)
                elif is_alone and self._is_shared and waited < _GRACE:
                    await _sleep(bridge, waited)
                elif is_alone and not was_alone:
                    was_alone = True  # Once more, since the owner may have ended after the question.
                elif self._state is State.WRITING and self._verdict is None:
                    # This job's failure rolls back the others' writes too, and would look like a clean connection.
                    _decide(self._alike(), True)
                else:
                    _decide([self], False)
            return self._verdict
        finally:
            _doubts.discard(self)

    def settle_before_a_rollback(self) -> None:
        if self._state is State.WRITING and databases.is_in_transaction(self._connection) and self.is_alone():
            _decide([self], True)

    def _alike(self) -> list["_Doubt"]:
        return [doubt for doubt in list(_doubts) if doubt._connection is self._connection]


def _decide(doubts: list[_Doubt], verdict: bool) -> None:
    for doubt in doubts:
        if doubt._verdict is None:
            doubt._verdict = verdict


async def _sleep(bridge: SyncBridge, waited: float) -> None:
    seconds = min(0.001 + waited / 4, 0.05)
    if isinstance(bridge, Awaiting):
        await asyncio.sleep(seconds)  # The pool's threads may all be waiting for this connection.
    else:
        time.sleep(seconds)
