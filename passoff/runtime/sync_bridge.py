"""Lets one coroutine-based engine serve both `def` and `async def` handlers. Under `Blocking` it never suspends."""

import asyncio
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from passoff.process.driving import drive

R = TypeVar("R")

# Seconds, and turns of the loop. Each `gather`, `wait` or `Semaphore` on a result's way takes a turn or two.
_THREADS_SETTLE, _TASKS_SETTLE = 0.005, 8

Args = tuple[Any, ...]
Send = Callable[[Callable[[Any], None]], None]
"""Starts something, and has its reply passed to the callback on any thread."""


class SyncBridge(Protocol):
    async def ask(self, send: Send) -> Any: ...

    async def call(self, fn: Callable[..., Any], args: Args, kwargs: dict[str, Any], finishes: bool = False) -> Any:
        """With `finishes`, a cancel that cannot stop `fn` does not lose its result."""

    def start(self) -> None:
        """Call where the handler is to run."""

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        """From any thread."""

    def when_settled(self, callback: Callable[[], None]) -> None:
        """Once the handler's branches have had time to act on what they have just been given."""


async def _awaited(awaitable: Awaitable[R]) -> R:
    return await awaitable


class _Relay:
    """Wakes threads one after another, each by the one before.

    One reply from Redis can free hundreds. Woken together, they would spend longer contending for the GIL than working.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: deque[threading.Lock] = deque()

    def wake(self, sleeper: "threading.Lock") -> None:
        with self._lock:
            self._line.append(sleeper)
            if len(self._line) == 1:
                sleeper.release()

    def pass_on(self) -> None:
        with self._lock:
            self._line.popleft()
            if self._line:
                self._line[0].release()


_relay = _Relay()


class Blocking:
    """For a handler on its own thread."""

    async def ask(self, send: Send) -> Any:
        done, box = threading.Lock(), []
        done.acquire()

        def reply(value: Any) -> None:
            box.append(value)
            _relay.wake(done)

        send(reply)
        done.acquire()
        _relay.pass_on()
        return box[0]

    async def call(self, fn: Callable[..., Any], args: Args, kwargs: dict[str, Any], finishes: bool = False) -> Any:
        result = fn(*args, **kwargs)
        return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result

    def start(self) -> None:
        pass

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        timer = threading.Timer(seconds, callback)
        timer.daemon = True
        timer.start()

    def when_settled(self, callback: Callable[[], None]) -> None:
        self.later(_THREADS_SETTLE, callback)


class Awaiting:
    """For a handler on an event loop."""

    async def ask(self, send: Send) -> Any:
        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def reply(value: Any) -> None:
            loop.call_soon_threadsafe(_resolve, future, value)

        send(reply)
        return await future

    async def call(self, fn: Callable[..., Any], args: Args, kwargs: dict[str, Any], finishes: bool = False) -> Any:
        if inspect.iscoroutinefunction(fn):
            return await fn(*args, **kwargs)
        thread = asyncio.ensure_future(asyncio.to_thread(lambda: drive(_plainly(fn, args, kwargs))))
        try:
            result = await asyncio.shield(thread)
        except asyncio.CancelledError:
            # A thread cannot be canceled, and the attempt is not over while it runs.
            while not thread.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([thread])
            if not finishes or inspect.isawaitable(result := thread.result()):
                raise
        return await result if inspect.isawaitable(result) else result

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()

    def later(self, seconds: float, callback: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(self._loop.call_later, seconds, callback, context=contextvars.Context())

    def when_settled(self, callback: Callable[[], None], turns: int = _TASKS_SETTLE) -> None:
        self._loop.call_soon(partial(self.when_settled, callback, turns - 1) if turns else callback)


async def _plainly(fn: Callable[..., Any], args: Args, kwargs: dict[str, Any]) -> Any:
    """Turns a StopIteration from `fn`, which would hang a future, into a RuntimeError."""
    return fn(*args, **kwargs)


def _resolve(future: asyncio.Future[Any], value: Any) -> None:
    if not future.done():
        future.set_result(value)
