"""Storing values as JSON, and getting the same values back."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from passoff.errors import Misuse
from passoff.model.storage import KIB

MAX_STEP = 1024 * KIB
MAX_RESULT = 16 * 1024 * KIB
MAX_DATA = 64 * KIB

_PLAIN: TypeAdapter[Any] = TypeAdapter(Any)


def check_size(what: str, raw: bytes, limit: float) -> bytes:
    if len(raw) > limit:
        raise Misuse(
            f"{what} takes {len(raw):,} bytes as JSON, and the limit is {limit:,}. "
            "Put it in a file or a database, and pass on where it is."
        )
    return raw


def as_json(what: str, value: object, limit: float) -> bytes:
    """For values that are shown, and never read back into the handler."""
    try:
        raw = to_json(value)
        if b"NaN" in raw or b"Infinity" in raw:
            from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        raise Misuse(
            f"{what} cannot be stored as JSON. Use text, finite numbers, lists, dicts, dates or pydantic models."
        ) from error
    return check_size(what, raw, limit)


def round_trip(what: str, shape: TypeAdapter[Any], value: object) -> tuple[bytes, Any]:
    """Returns the JSON, and the value as every attempt will see it."""
    cause = None
    try:
        raw = shape.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        back = shape.validate_json(raw)
        same = bool(back == value)
    except Exception as error:
        same, cause = False, error
    if not same:
        raise Misuse(
            f"{what} is of type {type(value).__name__}, and would not come back equal from JSON. Use plain JSON "
            "values, or annotate the function with the exact type, such as a pydantic model, a date or a tuple."
        ) from cause
    return check_size(what, raw, MAX_STEP), back


def restore(what: str, shape: TypeAdapter[Any], raw: str | bytes) -> Any:
    try:
        return shape.validate_json(raw)
    except ValidationError as error:
        raise Misuse(
            f"{what} was recorded in a shape that no longer fits the function's annotation. "
            "Accept the old shape, or rename the step so that it runs again."
        ) from error


def result_shape(fn: Callable[..., Any]) -> TypeAdapter[Any]:
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(fn, type):
        return shape_of(fn, "")
    if not inspect.isroutine(fn) and not hasattr(fn, "__wrapped__"):
        fn = type(fn).__call__
    return shape_of(getattr(fn, "__annotations__", {}).get("return", Any), getattr(fn, "__module__", ""))


def shape_of(hint: Any, module: str) -> TypeAdapter[Any]:
    try:
        return _cached_shape(hint, module)
    except TypeError:
        return _shape(hint, module)


def _shape(hint: Hashable, module: str) -> TypeAdapter[Any]:
    """A hint that pydantic cannot use leaves plain JSON, and `round_trip` says so if that is not enough."""
    try:
        scope = vars(sys.modules[module]) if module in sys.modules else {}
        resolved = get_type_hints(SimpleNamespace(__annotations__={"it": hint}), scope, include_extras=True)["it"]
        if get_origin(resolved) in (Awaitable, Coroutine):
            resolved = get_args(resolved)[-1]
        if resolved is Any:
            return _PLAIN
        with suppress(PydanticUserError):  # A model has a configuration of its own.
            return TypeAdapter(resolved, config={"ser_json_bytes": "base64", "val_json_bytes": "base64"})
        return TypeAdapter(resolved)
    except Exception:
        return _PLAIN


_cached_shape = lru_cache(maxsize=1024)(_shape)
