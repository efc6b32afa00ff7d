"""What a handler declares about its job's end."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar, overload

from passoff.errors import Misuse
from passoff.model.annotations import signature_of
from passoff.model.checkup import JobError, Status
from passoff.running import protected, running_step

P = ParamSpec("P")
R = TypeVar("R")
Form = TypeVar("Form")


@dataclass(frozen=True)
class Outcome(Generic[Form]):
    """What `on_end` is called with."""

    id: str
    status: Status
    form: Form | None
    """None if the model refused it."""
    result: Any
    """As JSON values, as the checkup shows it."""
    error: JobError | None
    owner: str | None = None


@overload
def undoable(fn: Callable[P, Awaitable[R]], undo: Callable[[R], object]) -> Callable[P, Awaitable[R]]: ...
@overload
def undoable(fn: Callable[P, R], undo: Callable[[R], object]) -> Callable[P, R]: ...
def undoable(fn: Callable[..., Any], undo: Callable[[Any], object]) -> Callable[..., Any]:
    """A step function. If the job fails, times out or is canceled, `undo` is called with what the step returned."""
    if not takes_one_argument(undo):
        raise TypeError("undoable(fn, undo) needs an undo that takes one argument: what the step returned.")

    def call(*args: Any, **kwargs: Any) -> Any:
        _refuse_if_hidden()
        return fn(*args, **kwargs)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        _refuse_if_hidden()
        return await fn(*args, **kwargs)

    step = functools.wraps(fn, updated=())(await_call if inspect.iscoroutinefunction(fn) else call)
    vars(step)["__undoable__"] = step, fn, undo
    return step


def _refuse_if_hidden() -> None:
    if running_step.get() and not protected.get():
        raise Misuse(
            "An undoable function was called inside a step, where it would never be undone. "
            "Give it to ctx.step itself, as in ctx.step(name, undoable(fn, undo), argument)."
        )


def takes_one_argument(fn: Callable[..., Any]) -> bool:
    try:
        signature_of(fn).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions have no signature.
    return True


def split_undoable(step: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[[Any], object] | None]:
    """The function to run, and its undo if it has one."""
    if isinstance(step, functools.partial):
        fn, undo = split_undoable(step.func)
        return (functools.partial(fn, *step.args, **step.keywords) if undo else step), undo
    found = vars(step).get("__undoable__") if inspect.isfunction(step) else None
    if not found:
        return step, None
    # A decorator's `functools.wraps` copies the mark, and the step must run through that decorator.
    return (found[1] if found[0] is step else step), found[2]
