"""A function's parameters and annotations, read so that one name which is not there yet spoils no other."""

import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints

# From Python 3.14 on, merely asking for a signature evaluates its annotations. 3 is `Format.FORWARDREF`.
_LEAVE_UNKNOWN: dict[str, Any] = {"annotation_format": 3} if sys.version_info >= (3, 14) else {}


def signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(fn, **_LEAVE_UNKNOWN)


def parameters_of(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    return [*signature_of(fn).parameters.values()]


def resolved(hint: Any, fn: Callable[..., Any]) -> Any:
    """Raises `NameError` for a name that the function's module lacks."""
    holder = SimpleNamespace(__annotations__={"it": hint})
    return get_type_hints(holder, getattr(inspect.unwrap(fn), "__globals__", {}), include_extras=True)["it"]
