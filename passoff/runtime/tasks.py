"""Naming a map's function so that another process can find it, and nothing else."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from passoff.errors import Misuse
from passoff.model.annotations import parameters_of
from passoff.runtime.values import shape_of


def _is_own(module: str, handler: Callable[..., Any]) -> bool:
    package = handler.__module__.rpartition(".")[0]
    return module == handler.__module__ or bool(package and module.startswith(package + "."))


def name_task(fn: Callable[..., Any], handler: Callable[..., Any]) -> str:
    if callable(fn) and getattr(fn, "__name__", "") != "<lambda>":
        for module in (getattr(fn, "__module__", None) or "", handler.__module__):
            if _is_own(module, handler) and module in sys.modules:
                for name, value in list(vars(sys.modules[module]).items()):
                    if value is fn:
                        return f"{module}:{name}"
    raise Misuse(
        "ctx.map runs its function on other workers, so it cannot be a lambda, a method or a nested function. "
        "Define it with `def` at the top level of a file in the function's folder, or import it by name at the top of "
        "handler.py, and put what it needs in the items."
    )


def find_task(task: str, handler: Callable[..., Any]) -> Callable[..., Any]:
    module, _, name = task.partition(":")
    try:
        fn = getattr(importlib.import_module(module), name, None) if _is_own(module, handler) else None
    except Exception as error:
        raise Misuse(f"The file that holds {name} could not be imported. Mend it, and retry the job.") from error
    if not callable(fn) or name.startswith("__"):
        raise Misuse(f"This worker's code has no function {name} for the map. Retry the job once the workers agree.")
    found: Callable[..., Any] = fn
    return found


def item_shape(fn: Callable[..., Any]) -> TypeAdapter[Any]:
    try:
        hint = parameters_of(fn)[0].annotation
    except (IndexError, ValueError):
        hint = Any
    return shape_of(Any if hint is inspect.Parameter.empty else hint, getattr(fn, "__module__", ""))
