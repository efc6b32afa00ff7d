"""What Redis knows of the files store: which one it is, and when a job's files may go."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NoReturn, ParamSpec, TypedDict, TypeVar

from passoff.files import Files, open_files, write_file
from passoff.model.settings import Settings
from passoff.model.storage import FileRef
from passoff.store.connection import Connection
from passoff.store.errors import FilesAway, StoreAway
from passoff.store.operation import operation

log = logging.getLogger("passoff.store")

P = ParamSpec("P")
R = TypeVar("R")

MARKERS = "installation"
"""Beside the jobs' folders. It holds an empty file named for the id that Redis has."""

_CONFIRM_EVERY, _PATIENCE = 1.0, 5000


class _Identity(TypedDict):
    id: str | Literal[False]
    is_free: bool


class _Due(TypedDict):
    uids: list[str]
    """Those whose files Redis knows of no use for."""
    has_left: bool
    """Some may belong to jobs that are in the history alone."""


@operation
def expect(uids: list[str]) -> object:
    """Call before storing a job's first file. Unless the job is then posted, its files are deleted a day later."""


@operation
def postpone(uids: list[str], wait: int) -> object:
    """Puts off a deletion that failed."""


@operation
def discard(uids: list[str]) -> object:
    """Has expected files deleted now, unless a job has come to own them."""


@operation
def due() -> _Due:
    """Each is listed until it is `deleted`."""


@operation
def unowned(uids: list[str]) -> list[str]:
    """Those that may have files, which no job in Redis owns."""


@operation
def deleted(uid: str) -> object: ...
@operation
def secrets_due() -> list[str]:
    """The jobs whose secrets should be erased now, each as its uid and perhaps its id."""


@operation
def secrets_erased(entry: str) -> object: ...
@operation
def _identify(known: str | None, offered: str | None, patience: int) -> _Identity: ...


def make_marker(files: Files) -> str:
    marker = secrets.token_hex(8)
    write_file(files, MARKERS, marker, b"")
    return marker


def check_marker(files: Files, marker: str) -> None:
    try:
        files.open(MARKERS, marker).close()
    except FileNotFoundError:
        raise FilesAway(
            f"This process does not share the installation's files store: {files} has no {MARKERS}/{marker}. "
            "Give every gateway and worker the same PASSOFF_FILES. If the store has moved, copy all of it. "
            "If it is lost, make that file, empty, in the new one."
        ) from None


class FileStore:
    """The files, for a process that has made sure that they are the ones which every other process sees."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._settings = settings
        self._backend: Files | None = None
        self._confirmed: str | None = None
        self._checking = asyncio.Lock()
        self._reported: str | None = None

    @property
    def backend(self) -> Files:
        self._backend = self._backend or open_files(self._settings)
        return self._backend

    @property
    def is_shared(self) -> bool:
        return self._confirmed is not None

    async def require(self) -> None:
        """Raises `FilesAway` unless this process has the installation's store."""
        if not self._confirmed:
            await self._check()

    async def wait_until_shared(self) -> None:
        while not self._confirmed:
            try:
                await self._check()
            except StoreAway:
                await asyncio.sleep(_CONFIRM_EVERY / 4)

    async def run(self, fn: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs a blocking call to the backend on a thread."""
        await self.require()
        try:
            return await asyncio.to_thread(fn, *args, **kwargs)
        except FileNotFoundError:
            raise
        except OSError as error:
            log.warning("The files store failed: %s", error)
            raise FilesAway("The files store cannot be used just now.") from error

    async def read(self, uid: str, stored: str) -> bytes:
        return await self.run(self.backend.read, uid, *FileRef.parse(stored))

    async def watch(self) -> NoReturn:
        """Vouches for the store for as long as this process runs, and notices if Redis comes to name another."""
        while True:
            with suppress(StoreAway):
                await self._check()
            await asyncio.sleep(_CONFIRM_EVERY)

    async def _check(self) -> None:
        async with self._checking:
            try:
                self._confirmed = await self._identify()
            except (FilesAway, OSError) as error:
                self._confirmed = None
                problem = str(error) if isinstance(error, FilesAway) else f"The files store cannot be used: {error}"
                if problem != self._reported:
                    log.error("Not ready. %s", problem)
                self._reported = problem
                # The rest names paths and hosts, which are not for whoever can reach /readyz.
                raise FilesAway(problem.partition(":")[0] + ". Its log says more.") from None
            if self._reported:
                self._reported = None
                log.info("The files store is the installation's now")

    async def _identify(self) -> str:
        found = await self._connection.call(_identify(self._confirmed, None, _PATIENCE))
        if found["id"] and found["id"] == self._confirmed:
            return found["id"]
        if found["id"]:
            try:
                await asyncio.to_thread(check_marker, self.backend, found["id"])
            except FilesAway:
                if not found["is_free"]:
                    raise
            else:
                return found["id"]
        offered = await asyncio.to_thread(make_marker, self.backend)
        if (await self._connection.call(_identify(None, offered, _PATIENCE)))["id"] == offered:
            return offered
        await asyncio.to_thread(self.backend.delete, MARKERS, offered)
        return await self._identify()
