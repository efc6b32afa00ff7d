"""What Redis knows of the history, and one process's way to that database."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Concatenate, Literal, NotRequired, ParamSpec, TypedDict, TypeVar

from passoff.model.settings import Settings
from passoff.store.connection import Connection
from passoff.store.errors import HistoryAway
from passoff.store.operation import operation

if TYPE_CHECKING:
    from passoff.history.database import Database

log = logging.getLogger("passoff.store")

P = ParamSpec("P")
R = TypeVar("R")

_QUICK, _SLOW = 4, 120
"""Seconds to wait for the database. The first is under `SETTLING` in lua/copies.lua."""
_FORGET_AFTER = 10
_AWAY = "The service cannot reach its history of jobs. Try again in a moment."
_OTHER = (
    "This gateway's PASSOFF_HISTORY is {}, and the installation keeps its jobs in a history. Give every gateway the "
    "same one. If it has moved, copy all of it. If it is lost, delete the key passoff:history in Redis."
)


class State(TypedDict):
    id: str | Literal[False]
    confirmed: int
    has_left: bool
    now: int
    behind: int
    """How many jobs have yet to be copied."""


class _Own(TypedDict):
    id: str
    fence: int
    left: int
    """When the last of its jobs expires."""
    has_gone_back: bool


class _Standing(TypedDict):
    is_own: bool
    backfill: NotRequired[int]
    is_outdated: NotRequired[bool]


class Taken(TypedDict):
    ids: list[str]
    fence: int
    confirmed: int


@operation
def state() -> State: ...
@operation
def _identify(own: _Own | None) -> _Standing: ...
@operation
def origins() -> list[str]: ...
@operation
def backfill(origin_name: str, status: str, cursor: str) -> str: ...
@operation
def backfilled(began: int) -> object: ...
@operation
def take(history_id: str, holder: str, known_fence: int, most: int) -> Taken | Literal[False]:
    """False while it is another's turn."""


@operation
def hold(fence: int) -> object: ...
@operation
def give_up(fence: int) -> object: ...
@operation
def confirm(fence: int, copied: list[str], dropped: list[str], put_off: list[str]) -> bool: ...
@operation
def expire(ids: list[str], as_of: int) -> object: ...
@operation
def release_files(owners: list[tuple[str, str]]) -> object: ...
@operation
def audit() -> object: ...
@operation
def evict(history_id: str) -> bool: ...
@operation
def are_pending(ids: list[str]) -> bool:
    """Whether the history has yet to hear of a change to any of them."""


class HistoryLink:
    """The database, for a process that has made sure that it is the installation's. It is opened on first use."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._settings = connection, settings
        self._database: Database | None = None
        # Its own, so that a database which hangs holds up no upload.
        self._threads = ThreadPoolExecutor(5, "history")
        self._checking = asyncio.Lock()
        self._has_checked = False
        self.is_set = settings.history is not None
        self.holder = secrets.token_hex(8)
        self.writing = asyncio.Lock()
        self.id: str | None = None
        """While it can be used."""
        self.fence = self.backfill = 0
        self.problem: str | None = None
        """For the operator. It may name a host."""
        self._reported = 0.0
        self.is_another = False

    def now(self) -> int:
        return int(self._connection.now() * 1000)

    async def require_agreement(self) -> None:
        """Raises `HistoryAway` if the installation has another history. One that is merely away stops no post."""
        if not self._has_checked:
            await self.check()
        if self.is_another:
            raise HistoryAway(self.problem)

    async def require(self) -> str:
        """Its id. Raises `HistoryAway` unless it can be used."""
        await self.require_agreement()
        if not self.id:
            raise HistoryAway(_AWAY)
        return self.id

    async def read(self, fn: Callable[Concatenate["Database", P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """For a look-up by a key."""
        return await self._guarded(_QUICK, partial(fn, await self._usable(), *args, **kwargs))

    async def run(self, fn: Callable[Concatenate["Database", P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._guarded(_SLOW, partial(fn, await self._usable(), *args, **kwargs))

    async def check(self) -> None:
        async with self._checking:
            try:
                await self._identify()
            except OSError as error:
                self.id = None
                self.report(f"The history cannot be used, so ended jobs stay in Redis: {str(error) or 'no answer'}")
            self._has_checked = True

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("%s%s", "Not ready. " * self.is_another, problem)
        elif self.problem and not problem:
            log.info("The history is in order now")
        self.problem, self._reported = problem, time.monotonic()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._database:
            self._database.close()

    async def _usable(self) -> "Database":
        await self.require()
        return self._open()

    async def _guarded(self, seconds: float, call: Callable[[], R]) -> R:
        try:
            return await self._on_thread(seconds, call)
        except OSError as error:
            self.report(f"The history failed, so ended jobs stay in Redis: {str(error) or 'no answer'}")
            raise HistoryAway(_AWAY) from error

    async def _on_thread(self, seconds: float, call: Callable[[], R]) -> R:
        async with asyncio.timeout(seconds):
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)

    async def _identify(self) -> None:
        own: _Own | None = None
        if self.is_set:
            # Redis first: whatever it has confirmed was in the database before that.
            before = await self._connection.call(state())
            found = await self._on_thread(_QUICK if self._database else _SLOW, lambda: self._open().identify())
            has_gone_back = before["id"] == found.id and found.fence < before["confirmed"]
            own = {"id": found.id, "fence": found.fence, "left": found.last_expiry, "has_gone_back": has_gone_back}
            if has_gone_back:
                log.error("The history has lost its latest writes. The jobs that Redis still has are copied again.")
        standing = await self._connection.call(_identify(own))
        if standing.get("is_outdated"):
            from passoff.history.writing import clear

            await self._on_thread(_SLOW, partial(clear, self._open()))
            return await self._identify()
        was_usable, self.is_another = self.id is not None, not standing["is_own"]
        self.id, self.fence = (own["id"], own["fence"]) if own and standing["is_own"] else (None, 0)
        self.backfill = standing.get("backfill", 0)
        if self.is_another:
            self.report(_OTHER.format("another database" if own else "not set"))
        elif not was_usable or time.monotonic() - self._reported > _FORGET_AFTER:
            self.report(None)

    def _open(self) -> "Database":
        # Only here, so that a process with no history does not carry SQLAlchemy.
        from passoff.history.database import Database

        self._database = self._database or Database(str(self._settings.history), self._settings.history_file)
        return self._database
