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
from typing import Any, NoReturn, Protocol

from passoff import hooks
from passoff.process.children import kill_marked, kill_tree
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
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)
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


class Process(Protocol):
    @property
    def pid(self) -> int: ...
    @property
    def returncode(self) -> int | None: ...

    async def wait(self) -> int: ...


class Child:
    """The parent's end."""

    def __init__(self, process: Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.process = process
        self._reader, self._writer = reader, writer
        self._lifeline: int | None = None
        self.mark = os.urandom(12).hex()

    @classmethod
    async def start(cls, module: str, ours: socket.socket, theirs: socket.socket) -> "Child":
        with theirs:
            # -P: a file in the working folder must not stand in for a library.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module, str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                env=os.environ | FIXED_HASHES,
            )
        return await cls.adopt(process, ours)

    @classmethod
    async def adopt(cls, process: Process, ours: socket.socket) -> "Child":
        return cls(process, *await asyncio.open_connection(sock=ours, limit=2**26))

    def send(self, **message: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message).encode() + b"\n")

    def lifeline(self) -> str:
        """For the child's `lead_group`."""
        unused, self._lifeline = os.pipe()
        os.close(unused)
        return f"/proc/{os.getpid()}/fd/{self._lifeline}"

    async def messages(self) -> AsyncIterator[dict[str, Any]]:
        with suppress(ConnectionError):
            while (line := await self._reader.readline()).endswith(b"\n"):
                yield json.loads(line)

    def signal(self, signum: int) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signum)

    def kill(self) -> None:
        """With those of its descendants that have left its group."""
        if self.process.returncode is None:
            kill_tree(self.process.pid)

    async def follow(self, hear: Callable[[dict[str, Any]], object]) -> int:
        """Passes its messages on until it has ended, and returns its exit code."""

        async def listen() -> None:
            async for message in self.messages():
                hear(message)

        listening = asyncio.create_task(listen())
        # A process that the child forked may hold the socket open, so only the child's own end counts.
        code = await self.process.wait()
        if self._lifeline is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            os.close(self._lifeline)
            if code:
                await asyncio.to_thread(kill_marked, self.mark)
        await asyncio.wait([listening], timeout=0.2)
        listening.cancel()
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
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self._unread = b""

    def has_message(self) -> bool:
        return b"\n" in self._unread

    def receive(self) -> dict[str, Any]:
        """Waits for the next message."""
        while not self.has_message():
            self._read()
        line, _, self._unread = self._unread.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def listen(self, hear: Callable[[dict[str, Any]], None]) -> None:
        def pass_on() -> None:
            while self.has_message():
                hear(self.receive())

        def on_data() -> None:
            self._read()
            pass_on()

        asyncio.get_running_loop().add_reader(self.socket.fileno(), on_data)
        pass_on()

    def tell(self, **message: Any) -> None:
        # A frozen parent reads nothing, and must not hold the child up.
        with suppress(OSError):
            self.socket.send(json.dumps(message).encode() + b"\n", socket.MSG_DONTWAIT)

    def insist(self, **message: Any) -> None:
        """For a message that may be long, or must not be lost."""
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def _read(self) -> None:
        with suppress(ConnectionError):
            if received := self.socket.recv(65536):
                self._unread += received
                return
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        exit_now(1)


def restore_signals() -> None:
    """For a process that a handler forks. It would ignore SIGTERM, and pass it on to our event loop as our own."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def exit_now(code: int) -> NoReturn:
    """Exits without waiting for threads, which may be stuck."""
    for hook in hooks.exit_hooks:
        with suppress(Exception):
            hook()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code)
