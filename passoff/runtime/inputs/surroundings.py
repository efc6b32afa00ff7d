"""What of its handler's a step can change, besides its arguments. A replay would lose that change too."""

from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinMethodType, FrameType, FunctionType, MethodType
from typing import Any

from passoff.runtime.inputs.kinds import is_plain, kind_of

_ITERATORS = ("builtins", "itertools", "csv", "_csv")


def variables_of(fn: Any, frames: Callable[[], list[FrameType]]) -> dict[str, object]:
    """The mutable data that each attempt makes anew, and that the function closes over or is a method of."""
    while type(fn) is partial:
        fn = fn.func
    held = [value for value in _held_by(fn) if is_plain(value, False) and kind_of(value).mutable]
    if not held:
        return {}
    return {
        name: value
        for frame in frames()
        for name, value in frame.f_locals.items()
        if any(value is each for each in held)
        and name not in frame.f_code.co_freevars
        and not any(value is each for each in frame.f_globals.values())
    }


def is_used_up(value: object) -> bool:
    """Whether it is an iterator, such as a generator or a CSV reader, which a step's reading moves on."""
    return hasattr(type(value), "__next__") and type(value).__module__ in _ITERATORS


def _held_by(fn: Any) -> Iterator[object]:
    if type(fn) in (MethodType, BuiltinMethodType):
        yield fn.__self__
    elif type(fn) is FunctionType:
        for cell in fn.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:
                continue
