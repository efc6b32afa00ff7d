"""An app's own code around every attempt and every step. The integrations stand on the same hooks."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from passoff.model.annotations import parameters_of
from passoff.model.record import ClaimedJob

Hook = TypeVar("Hook", bound=Callable[..., Iterator[None]])


@dataclass(frozen=True, slots=True)
class Run:
    """What a hook is called with, if it takes an argument."""

    function: str
    job_id: str
    attempt: int
    owner: str | None
    step: str | None = None
    """The name of the step, or for an item that of its function."""


def run_of(job: ClaimedJob, step: str | None = None) -> Run:
    return Run(job.function, job.job_id, job.attempt, job.owner, step)


Wrapper = Callable[[Run], AbstractContextManager[None]]

attempt_hooks: list[Wrapper] = []
step_hooks: list[Wrapper] = []
failure_hooks: list[Callable[[Run, BaseException | str], None]] = []
"""Told once of each failure that is for the operator."""
pause_hooks: list[Callable[[], None]] = []
"""Called where a handler is about to sleep or to wait, perhaps in place."""
exit_hooks: list[Callable[[], object]] = []
"""Called before a job process ends, since it runs no `atexit`."""


def around_attempt(hook: Hook) -> Hook:
    """A generator function that yields once. Each run of a handler, or of a map's fork, takes place at that yield."""
    attempt_hooks.append(_as_wrapper(hook))
    return hook


def around_step(hook: Hook) -> Hook:
    """As `around_attempt`, for each step or item that really runs, on the thread that runs it."""
    step_hooks.append(_as_wrapper(hook))
    return hook


def _as_wrapper(hook: Callable[..., Any]) -> Wrapper:
    if not inspect.isgeneratorfunction(hook) or len(parameters := parameters_of(hook)) > 1:
        raise TypeError(f"The hook {hook.__name__} must be a `def` with one `yield`, and at most one parameter.")
    manager = contextmanager(hook)
    return manager if parameters else lambda _: manager()


@contextmanager
def entered(hooks: list[Wrapper], run: Run) -> Iterator[None]:
    """A hook sees an exception, and cannot swallow it: there would be no result to go on with."""
    raised = None
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(hook(run))
        try:
            yield
        except BaseException as error:
            raised = error
            raise
    if raised:
        raise raised


def within_step_hooks(fn: Callable[..., Any], run: Run) -> Callable[..., Any]:
    async def awaiting(make: Callable[[], Awaitable[Any]]) -> Any:
        with entered(step_hooks, run):
            return await make()

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await awaiting(lambda: fn(*args, **kwargs))

    def called(*args: Any, **kwargs: Any) -> Any:
        with entered(step_hooks, run):
            result = fn(*args, **kwargs)
        return awaiting(lambda: result) if inspect.isawaitable(result) else result

    return awaited if inspect.iscoroutinefunction(fn) else called


def report_failure(run: Run, cause: BaseException | str) -> None:
    for hook in failure_hooks:
        hook(run, cause)
