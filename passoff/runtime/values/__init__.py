"""Storing values, and getting the same values back.

A value is stored as its annotation's JSON. If that would not bring it back exactly, a first byte marks another form.
"""

import inspect
import math
import re
import sys
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import from_json, to_json

from passoff.errors import Misuse
from passoff.model.annotations import signature_of
from passoff.model.storage import KIB
from passoff.runtime.values.parts import Unstorable, equal, is_numpy, parts_of
from passoff.runtime.values.patches import SCALARS, patch_for, patched, same_builtins
from passoff.runtime.values.tags import NotLoaded, tag, untag

MAX_STEP = 1024 * KIB
MAX_RESULT = 16 * 1024 * KIB
MAX_DATA = 64 * KIB
_MAX_TAGGED = 16 * MAX_STEP
_DEEPEST = 100

_PATCHED = b"~"
"""A line with a patch, then the JSON."""
_UNANNOTATED = b"!"
"""Tagged. An annotation that is added later converts it."""
_WHOLE = b"="
"""Tagged, because its annotation could not carry it."""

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
        raw = _shown(value)
    except (ValueError, TypeError) as error:
        try:
            fault = _fault_in(value)
        except RecursionError:
            fault = _too_deep()
        raise fault.misuse(what, " as JSON") from error
    return check_size(what, raw, limit)


def _shown(value: object) -> bytes:
    raw = to_json(value, fallback=_from_numpy)
    if b"NaN" in raw or b"Infinity" in raw:
        from_json(raw, allow_inf_nan=False)
    return raw


def _from_numpy(value: Any) -> Any:
    if is_numpy(value):
        # As a Python value, a time in nanoseconds would be a bare number.
        return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    raise ValueError(f"A value of type {type(value).__name__} has no form in JSON.")


def _can_show(value: object) -> bool:
    with suppress(ValueError, TypeError):
        return bool(_shown(value))
    return False


def _fault_in(value: Any, depth: int = 0) -> Unstorable:
    if depth > _DEEPEST:
        raise RecursionError
    value = _from_numpy(value) if is_numpy(value) else value
    parts = ((None, part) for part in value) if isinstance(value, set | frozenset) else parts_of(value).items()
    for key, part in parts:
        if not _can_show(part):
            return _fault_in(part, depth + 1).under(value, key)
        if isinstance(value, dict) and not _can_show({key: None}):
            return Unstorable(f"a dict with a key of type {type(key).__name__}", "Use text for keys.")
    if isinstance(value, float):
        return Unstorable("NaN" if math.isnan(value) else "an infinite number", "Use None in its place.")
    if isinstance(value, str):
        return Unstorable("text with a lone surrogate", "Decode it with errors='replace'.")
    if isinstance(value, bytes | bytearray):
        return Unstorable("binary data", "Encode it as base64, or save it to a file.")
    return Unstorable.of(value)


def _too_deep() -> Unstorable:
    return Unstorable("a value that holds itself or is nested too deeply", "Flatten it.")


def round_trip(what: str, shape: TypeAdapter[Any], value: object) -> tuple[bytes, Any]:
    """Returns what to store, and the value as every attempt will see it."""
    try:
        raw = shape.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        copy = shape.validate_json(raw)
    except Exception:
        raw, copy = b"", None
    else:
        check_size(what, raw, MAX_STEP)
        if type(value) in SCALARS:
            if type(copy) is type(value) and copy == value:
                return raw, copy
        elif (shape is _PLAIN or not _has_sets_or_bytes(shape)) and same_builtins(value, copy):
            return raw, copy
    try:
        stored = _exactly(shape, value, raw, copy)
        if stored is raw:
            return raw, copy
        # Tags are not the developer's doing, so they do not count where there is JSON to measure.
        return check_size(what, stored, _MAX_TAGGED if raw else MAX_STEP), _load(shape, stored)
    except Unstorable as error:
        raise error.misuse(what) from None
    except Misuse:
        raise
    except Exception as error:
        is_deep = isinstance(error, RecursionError) or "recursion" in str(error).lower() or "depth" in str(error)
        raise (_too_deep() if is_deep else Unstorable.of(value)).misuse(what) from error


def _exactly(shape: TypeAdapter[Any], value: object, raw: bytes, copy: object) -> bytes:
    if shape is _PLAIN:
        try:
            tagged = tag(value)
        except Unstorable:
            if raw and equal(value, copy):
                return raw
            raise
        return raw if raw and same_builtins(untag(tagged), copy) else _UNANNOTATED + to_json(tagged)
    if not raw:
        return _WHOLE + to_json(tag(value))
    patch = patch_for(value, copy)
    if patch or _has_sets_or_bytes(shape):
        raw = _with_sorted_sets(shape, value, raw)
    return b"%b%b\n%b" % (_PATCHED, to_json(patch), raw) if patch else raw


@lru_cache(maxsize=1024)
def _has_sets_or_bytes(shape: TypeAdapter[Any]) -> bool:
    return bool(re.search(r"'type': '(set|frozenset|bytes)'", repr(shape.core_schema)))


def _with_sorted_sets(shape: TypeAdapter[Any], value: object, raw: bytes) -> bytes:
    """A map's items are hashed, and the order of a set differs between processes, unless it is of integers."""

    def sort(dumped: Any, data: Any) -> bool:
        if isinstance(dumped, set | frozenset) and isinstance(data, list):
            if all(type(member) is int for member in dumped):
                return False
            data.sort(key=to_json)
            return True
        pairs = zip(parts_of(dumped).values(), parts_of(data).values(), strict=False)
        return sum(sort(*pair) for pair in pairs if type(pair[0]) not in SCALARS) > 0

    with suppress(Exception):
        if sort(shape.dump_python(value, by_alias=True, round_trip=True, warnings=False), data := from_json(raw)):
            return to_json(data)
    return raw


def restore(what: str, shape: TypeAdapter[Any], raw: str | bytes) -> Any:
    try:
        return _load(shape, raw.encode() if isinstance(raw, str) else raw)
    except NotLoaded as error:
        raise Misuse(
            f"{what} holds the class {error}, which is not loaded. Import it at the top of the handler's file, "
            "or rename the step so that it runs again."
        ) from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Misuse(
            f"{what} was recorded in a shape that no longer fits the function's annotation or its classes. "
            "Accept the old shape, or rename the step so that it runs again."
        ) from error


def _load(shape: TypeAdapter[Any], stored: bytes) -> Any:
    form = stored[:1]
    if form == _PATCHED:
        patch, _, raw = stored[1:].partition(b"\n")
        return patched(shape.validate_json(raw), from_json(patch))
    if form in (_UNANNOTATED, _WHOLE):
        value = untag(from_json(stored[1:]))
        return value if form == _WHOLE else shape.validate_python(value)
    return shape.validate_json(stored)


def result_shape(fn: Callable[..., Any]) -> TypeAdapter[Any]:
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(fn, type):
        return shape_of(fn, "")
    if not inspect.isroutine(fn) and not hasattr(fn, "__wrapped__"):
        fn = type(fn).__call__
    try:
        hint = getattr(fn, "__annotations__", {}).get("return", Any)
    except NameError:
        hint = signature_of(fn).return_annotation
    return shape_of(Any if hint is inspect.Signature.empty else hint, getattr(fn, "__module__", ""))


def shape_of(hint: Any, module: str) -> TypeAdapter[Any]:
    try:
        return _cached_shape(hint, module)
    except TypeError:
        return _shape(hint, module)


def _shape(hint: Hashable, module: str) -> TypeAdapter[Any]:
    """A hint that pydantic cannot use counts as none."""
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
