"""The supervisor's end of the process that has imported one version of the handlers."""

import asyncio
import logging
import signal
import socket
from collections import deque
from typing import Any

from passoff.model.spec import FunctionSpec
from passoff.worker import job_process
from passoff.worker.ipc import Child, ForkedProcess

log = logging.getLogger("passoff.worker")

_SLOW_IMPORT = 10


class _Copy:
    """A process that the template has forked, and whose end it reports."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.ended: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    @property
    def returncode(self) -> int | None:
        return self.ended.result() if self.ended.done() else None

    async def wait(self) -> int:
        return await asyncio.shield(self.ended)


class Template:
    """If it cannot be forked, it becomes the first job process itself, and each further one imports afresh."""

    def __init__(self, child: Child, requests: socket.socket, orders: dict[str, Any]) -> None:
        self.child, self._requests, self.orders = child, requests, orders
        self.specs: list[FunctionSpec] = []
        self.importing: str | None = None
        self.broken: dict[str, str] = {}
        """The folders that it could not import, and why."""
        self.can_fork = self.has_ended = self._is_used = False
        self._asked: deque[asyncio.Future[_Copy | None]] = deque()
        self._copies: dict[int, _Copy] = {}

    @classmethod
    async def spawn(cls, orders: dict[str, Any], first: ForkedProcess | None) -> "Template":
        if first:
            requests, child = first.socket.dup(), await Child.adopt(first, first.socket)
        else:
            ours, theirs = socket.socketpair()
            requests, child = ours.dup(), await Child.start(job_process.__name__, ours, theirs)
        child.send(**orders, is_template=True)
        return cls(child, requests, orders)

    async def load(self) -> bool:
        """Returns False if the process has ended instead."""
        warning = asyncio.get_running_loop().call_later(_SLOW_IMPORT, self._warn_of_import)
        try:
            async for message in self.child.messages():
                self.importing = message.get("importing")
                if "broken" in message:
                    self.broken[message["broken"]] = message["why"]
                if "specs" in message:
                    self.specs = [*map(FunctionSpec.model_validate_json, message["specs"])]
                    self.can_fork = not message["obstacle"]
                    if message["obstacle"]:
                        log.info("Each job process will import the handlers itself, since %s.", message["obstacle"])
                    return True
            return False
        finally:
            warning.cancel()

    def _warn_of_import(self) -> None:
        log.warning("Still importing %s. No job starts here until that is done.", self.importing or "Passoff")

    async def follow(self) -> int:
        """For one that can fork, or that has failed to load. Returns when it has ended, and with it all its copies."""
        code = await self.child.follow(self._hear)
        self.has_ended = True
        self._requests.close()
        for asked in self._asked:
            asked.set_result(None)
        for copy in self._copies.values():
            copy.ended.set_result(-signal.SIGKILL)
        return code

    async def start(self, orders: dict[str, Any], function: str | None = None) -> Child | None:
        """A job process: a shared one, or one for a job of this function. None, after a while, if none can be had."""
        try:
            if child := await (self._fork() if self.can_fork else self._import_afresh(function)):
                child.send(**orders, lifeline=child.lifeline(), mark=child.mark)
                return child
        except OSError as error:
            log.error("Could not start a job process: %s", error)
        await asyncio.sleep(0 if self.has_ended else 1)
        return None

    async def _import_afresh(self, function: str | None) -> Child:
        if not (function or self._is_used):
            self._is_used = True
            self._requests.close()
            return self.child
        child = await Child.start(job_process.__name__, *socket.socketpair())
        specs = [spec for spec in self.specs if function in (None, spec.name)]
        only = specs[0].folder if function else None
        child.send(**self.orders, only=only, expected=[spec.name for spec in specs], is_template=False)
        return child

    async def _fork(self) -> Child | None:
        ours, theirs = socket.socketpair()
        copy = None
        try:
            with theirs:
                socket.send_fds(self._requests, [b"\n"], [theirs.fileno()])
            self._asked.append(asked := asyncio.get_running_loop().create_future())
            copy = await asyncio.shield(asked)
        except OSError:
            self.child.signal(signal.SIGKILL)
        if copy:
            return await Child.adopt(copy, ours)
        ours.close()
        return None

    def _hear(self, message: dict[str, Any]) -> None:
        match message:
            case {"forked": None}:
                self._asked.popleft().set_result(None)
            case {"forked": pid}:
                self._copies[pid] = _Copy(pid)
                self._asked.popleft().set_result(self._copies[pid])
            case {"exited": pid, "code": code} if pid in self._copies:
                self._copies.pop(pid).ended.set_result(code)
