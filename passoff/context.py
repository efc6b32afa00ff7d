"""The `ctx` that a handler gets. The logic is in `runtime/`, written once for both kinds of handler."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any, Literal, ParamSpec, TypeVar, overload

from passoff.errors import ItemError
from passoff.model.request import Request
from passoff.model.waits import DEFAULT_TIMEOUT
from passoff.process.driving import drive
from passoff.runtime.attempt import Attempt
from passoff.runtime.outputs import Content

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class _Context:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._call = attempt, attempt.call

    @property
    def job_id(self) -> str:
        return self._attempt.job.job_id

    @property
    def attempt(self) -> int:
        """How many times the handler has been started for this job, from 1."""
        return self._attempt.job.attempt

    @property
    def queued_at(self) -> datetime:
        return self._attempt.job.queued_at

    @property
    def owner(self) -> str | None:
        return self._attempt.job.owner

    @property
    def request(self) -> Request:
        """With `raw=True`: the headers and the exact body of the post."""
        return self._attempt.request

    @property
    def log(self) -> logging.Logger:
        """A logger whose lines are kept with the job."""
        return self._attempt.journal.log.logger

    def progress(self, current: int | None = None, total: int | None = None, message: str | None = None) -> None:
        """Sets progress by hand. Cheap in a tight loop, and the last value always lands."""
        self._attempt.report(self._attempt.journal.set_progress, current, total, message)

    def publish(self, **values: object) -> None:
        """Adds early results to the checkup's `data`."""
        self._attempt.report(self._attempt.journal.publish, values)

    def stream(self, text: str) -> None:
        """Adds to the text that the job's readers see as it comes. A step that runs again takes its own part back."""
        self._attempt.report(self._attempt.stream, text)

    def signal_url(self, name: str) -> str:
        """The address that delivers the signal of this name. Whoever has it can send that signal, and no more."""
        return self._attempt.signal_url(name)


class Context(_Context):
    """For `def` handlers."""

    @overload
    def step(self, name: str, fn: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def step(self, name: str, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs `fn` and records its result. A later attempt gets that result without running `fn`."""
        return drive(self._call(self._attempt.steps.run(name, fn, args, kwargs)))

    @overload
    def map(
        self,
        name: str,
        fn: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["raise"] = "raise",
    ) -> list[R]: ...
    @overload
    def map(
        self,
        name: str,
        fn: Callable[[T], R],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["raise"] = "raise",
    ) -> list[R]: ...
    @overload
    def map(
        self,
        name: str,
        fn: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["collect"],
    ) -> list[R | ItemError]: ...
    @overload
    def map(
        self, name: str, fn: Callable[[T], R], items: Iterable[T], *, forks: int = 10, errors: Literal["collect"]
    ) -> list[R | ItemError]: ...
    def map(
        self, name: str, fn: Callable[[T], Any], items: Iterable[T], *, forks: int = 10, errors: str = "raise"
    ) -> list[Any]:
        """Runs `fn(item)` for each item, at most `forks` at once, on any workers. Returns the results in order."""
        return drive(self._call(self._attempt.maps.run(name, fn, items, forks, errors)))

    def submit(self, name: str, function: str | Callable[..., Any], form: Any, **options: Any) -> str:
        """Queues another job, once across attempts, and returns its id."""
        return drive(self._call(self._attempt.submit(name, function, form, options)))

    @overload
    def wait_for(self, name: str, *, timeout: float = DEFAULT_TIMEOUT) -> dict[str, Any]: ...
    @overload
    def wait_for(self, name: str, model: type[R], *, timeout: float = DEFAULT_TIMEOUT) -> R: ...
    def wait_for(self, name: str, model: Any = dict, *, timeout: float = DEFAULT_TIMEOUT) -> Any:
        """Returns the first signal of this name that the model takes, or raises `WaitTimeout`."""
        return drive(self._call(self._attempt.signals.wait("signal", name, model, timeout, None, None)))

    def ask(
        self, name: str, model: type[R], *, show: Any = None, defaults: Any = None, timeout: float = DEFAULT_TIMEOUT
    ) -> R:
        """Shows the model's form to the job's sender, under `name` and `show`. Raises `WaitTimeout`."""
        answer: R = drive(self._call(self._attempt.signals.wait("question", name, model, timeout, show, defaults)))
        return answer

    @overload
    def call(self, name: str, function: Callable[..., Awaitable[R]], form: Any, **options: Any) -> R: ...
    @overload
    def call(self, name: str, function: Callable[..., R], form: Any, **options: Any) -> R: ...
    @overload
    def call(self, name: str, function: str, form: Any, **options: Any) -> Any: ...
    def call(self, name: str, function: str | Callable[..., Any], form: Any, **options: Any) -> Any:
        """Runs another function as a job of its own, and returns its result or raises `CallFailed`."""
        return drive(self._call(self._attempt.call_function(name, function, form, options)))

    def sleep(self, name: str, seconds: float) -> None:
        """Waits without holding a worker's slot, across restarts."""
        drive(self._call(self._attempt.steps.sleep(name, seconds)))

    def save(self, filename: str, data: Content) -> str:
        """Stores an output file, and returns its download path. Saving a name again replaces the file."""
        return drive(self._call(self._attempt.outputs.save(filename, data)))


class AsyncContext(_Context):
    """For `async def` handlers."""

    @overload
    async def step(self, name: str, fn: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def step(self, name: str, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    async def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs `fn` and records its result. A plain function runs on a thread, so it may block."""
        return await self._call(self._attempt.steps.run(name, fn, args, kwargs))

    @overload
    async def map(
        self,
        name: str,
        fn: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["raise"] = "raise",
    ) -> list[R]: ...
    @overload
    async def map(
        self,
        name: str,
        fn: Callable[[T], R],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["raise"] = "raise",
    ) -> list[R]: ...
    @overload
    async def map(
        self,
        name: str,
        fn: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        forks: int = 10,
        errors: Literal["collect"],
    ) -> list[R | ItemError]: ...
    @overload
    async def map(
        self, name: str, fn: Callable[[T], R], items: Iterable[T], *, forks: int = 10, errors: Literal["collect"]
    ) -> list[R | ItemError]: ...
    async def map(
        self, name: str, fn: Callable[[T], Any], items: Iterable[T], *, forks: int = 10, errors: str = "raise"
    ) -> list[Any]:
        """Runs `fn(item)` for each item, at most `forks` at once, on any workers. Returns the results in order."""
        return await self._call(self._attempt.maps.run(name, fn, items, forks, errors))

    async def submit(self, name: str, function: str | Callable[..., Any], form: Any, **options: Any) -> str:
        """Queues another job, once across attempts, and returns its id."""
        return await self._call(self._attempt.submit(name, function, form, options))

    @overload
    async def wait_for(self, name: str, *, timeout: float = DEFAULT_TIMEOUT) -> dict[str, Any]: ...
    @overload
    async def wait_for(self, name: str, model: type[R], *, timeout: float = DEFAULT_TIMEOUT) -> R: ...
    async def wait_for(self, name: str, model: Any = dict, *, timeout: float = DEFAULT_TIMEOUT) -> Any:
        """Returns the first signal of this name that the model takes, or raises `WaitTimeout`."""
        return await self._call(self._attempt.signals.wait("signal", name, model, timeout, None, None))

    async def ask(
        self, name: str, model: type[R], *, show: Any = None, defaults: Any = None, timeout: float = DEFAULT_TIMEOUT
    ) -> R:
        """Shows the model's form to the job's sender, under `name` and `show`. Raises `WaitTimeout`."""
        answer: R = await self._call(self._attempt.signals.wait("question", name, model, timeout, show, defaults))
        return answer

    @overload
    async def call(self, name: str, function: Callable[..., Awaitable[R]], form: Any, **options: Any) -> R: ...
    @overload
    async def call(self, name: str, function: Callable[..., R], form: Any, **options: Any) -> R: ...
    @overload
    async def call(self, name: str, function: str, form: Any, **options: Any) -> Any: ...
    async def call(self, name: str, function: str | Callable[..., Any], form: Any, **options: Any) -> Any:
        """Runs another function as a job of its own, and returns its result or raises `CallFailed`."""
        return await self._call(self._attempt.call_function(name, function, form, options))

    async def sleep(self, name: str, seconds: float) -> None:
        """Waits without holding a worker's slot, across restarts."""
        await self._call(self._attempt.steps.sleep(name, seconds))

    async def save(self, filename: str, data: Content) -> str:
        """Stores an output file, and returns its download path. Saving a name again replaces the file."""
        return await self._call(self._attempt.outputs.save(filename, data))


def context_for(attempt: Attempt) -> Context | AsyncContext:
    return AsyncContext(attempt) if attempt.is_async else Context(attempt)
