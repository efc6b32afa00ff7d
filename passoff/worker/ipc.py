"""The link between a process and its child: JSON messages over a socket, whose closing ends the child."""

import asyncio
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

from passoff.process.lifeline import die_with_parent

FIXED_HASHES = {"PYTHONHASHSEED": "0"}
"""For every process that runs handlers, so that a set has the same order wherever its job goes on."""


class ForkedProcess:
    """A child made by fork, which has no imports to repeat. Make it before any thread or event loop exists."""

    def __init__(self, main: Callable[[int], None]) -> None:
        self.socket, theirs = socket.socketpair()
        self.returncode: int | None = None
        self.pid = os.fork()
        if self.pid:
            theirs.close()
            return
        try:
            self.socket.close()
            # The same import path as a child that is started afresh.
            del sys.path[: 0 if sys.flags.safe_path else 1]
            main(theirs.detach())
        except BaseException:
            traceback.print_exc()
        finally:
            exit_now(1)

    async def wait(self) -> int:
        return await asyncio.shield(self._ended)

    @cached_property
    def _ended(self) -> asyncio.Future[int]:
        return asyncio.ensure_future(asyncio.to_thread(self._reap))

    def _reap(self) -> int:
        self.returncode = code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return code


class Child:
    """The parent's end."""

    def __init__(
        self,
        process: asyncio.subprocess.Process | ForkedProcess,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.process = process
        self._reader, self._writer = reader, writer

    @classmethod
    async def start(cls, module: str, orders: dict[str, Any], *, own_group: bool = False) -> "Child":
        ours, theirs = socket.socketpair()
        with theirs:
            # -P: a file in the working folder must not stand in for a library.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module, str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                env=os.environ | FIXED_HASHES,
                start_new_session=own_group,
            )
        return await cls.adopt(process, ours, orders)

    @classmethod
    async def adopt(
        cls, process: asyncio.subprocess.Process | ForkedProcess, ours: socket.socket, orders: dict[str, Any]
    ) -> "Child":
        reader, writer = await asyncio.open_connection(sock=ours, limit=2**24)
        writer.write(json.dumps(orders).encode() + b"\n")
        return cls(process, reader, writer)

    async def messages(self) -> AsyncIterator[dict[str, Any]]:
        with suppress(ConnectionError):
            while (line := await self._reader.readline()).endswith(b"\n"):
                yield json.loads(line)

    def signal(self, signum: int) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signum)

    async def wait(self) -> int:
        code = await self.process.wait()
        self._writer.close()
        return code


def describe_exit(code: int) -> str:
    """Says how a process ended, after "The process running this job"."""
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), most likely for using too much memory"
    if code < 0:
        return f"crashed ({signal.Signals(-code).name if -code in signal.valid_signals() else -code})"
    return f"exited with code {code}"


class ParentLink:
    """The child's end."""

    def __init__(self, descriptor: int) -> None:
        die_with_parent()
        # Ctrl-C reaches the whole group. The parent decides what it means.
        signal.signal(signal.SIGINT, lambda *_: None)
        os.register_at_fork(after_in_child=_restore_signals)
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        with self._socket.makefile("rb") as lines:
            self.orders: dict[str, Any] = json.loads(lines.readline())

    def tell(self, **message: Any) -> None:
        # A frozen parent reads nothing, and must not hold the child up.
        with suppress(OSError):
            self._socket.send(json.dumps(message).encode() + b"\n", socket.MSG_DONTWAIT)

    def exit_when_cut(self) -> None:
        asyncio.get_running_loop().add_reader(self._socket.fileno(), exit_now, 1)


def _restore_signals() -> None:
    """For a process that a handler forks. It would ignore SIGTERM, and pass it on to our event loop as our own."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def exit_now(code: int) -> NoReturn:
    """Exits without waiting for threads, which may be stuck."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)
