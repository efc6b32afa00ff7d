"""What a value lost on its way through JSON, and putting that back.

A patch is `{name of the copy's type: tagged value}`, which replaces the copy, or `[step, patch]` for each part.
"""

import marshal
from copy import copy as shallow_copy
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from passoff.runtime.values.parts import SEQUENCES, Unstorable, equal, has_fields, parts_of, set_fields
from passoff.runtime.values.tags import exact_tag, tag, untag

SCALARS = frozenset({type(None), bool, int, float, str, bytes, date, UUID})
"""Two of one such type are the same if they are equal."""


def same_builtins(value: Any, copy: Any) -> bool:
    """An exact comparison at C's speed, except that it takes any buffer for bytes. Version 2 ignores identity."""
    try:
        return marshal.dumps(value, 2) == marshal.dumps(copy, 2)
    except ValueError:
        return False


def patch_for(value: Any, copy: Any) -> Any:
    """Empty if the copy is as good as it can be made."""
    kind = type(value)
    if kind is type(copy):
        is_simple = kind in SCALARS or (kind is datetime and (value.tzinfo or UTC) is UTC and not value.fold)
        if is_simple and value == copy:
            return None
        if _lines_up(value, copy):
            return _patch_parts(value, copy)
    try:
        tagged = exact_tag(value)
    except Unstorable:
        if equal(value, copy):
            return _patch_equal(value, copy)
        tagged = tag(value)
    return None if kind is type(copy) and _tags_as(copy, tagged) else {type(copy).__name__: tagged}


def _tags_as(copy: Any, tagged: Any) -> bool:
    try:
        return same_builtins(tag(copy), tagged)
    except Unstorable:
        return False


def _lines_up(value: Any, copy: Any) -> bool:
    """Whether two values of one type can differ only in their parts."""
    if isinstance(value, dict):
        return (
            len(value) == len(copy)
            and getattr(value, "default_factory", None) is getattr(copy, "default_factory", None)
            and (same_builtins([*value], [*copy]) or not any(map(patch_for, value, copy)))
        )
    if isinstance(value, SEQUENCES):
        return len(value) == len(copy) and getattr(value, "maxlen", None) == getattr(copy, "maxlen", None)
    return has_fields(value)


def _patch_equal(value: Any, copy: Any) -> Any:
    """An equal copy stands in for a type that has no tag, but it keeps the zones and the parts."""
    if isinstance(value, datetime) and type(copy) is datetime:
        return patch_for(copy.replace(tzinfo=value.tzinfo, fold=value.fold), copy)
    return _patch_parts(value, copy)


def _patch_parts(value: Any, copy: Any) -> list[Any]:
    patch, copies = [], _by_step(copy) if isinstance(copy, dict) else parts_of(copy)
    for index, (key, part) in enumerate(parts_of(value).items()):
        step = _step(index, key)
        other = copies.get(step, ...)
        if type(part) is type(other) and type(part) in SCALARS and part == other:
            continue
        try:
            if inner := patch_for(part, other):
                patch.append([step, inner])
        except Unstorable as error:
            # A field that its class does not compare, such as a lock, is no part of the value.
            if not (has_fields(value) and equal(value, copy)):
                error.under(value, key)
                raise
    return patch


def _step(index: int, key: object) -> int | str:
    return key if type(key) is str else index


def _by_step(value: dict[Any, Any]) -> dict[int | str, Any]:
    return {_step(index, key): part for index, (key, part) in enumerate(value.items())}


def patched(copy: Any, patch: Any) -> Any:
    """Where a changed annotation has made something else of a part, the annotation wins."""
    if isinstance(patch, dict):
        [(was, tagged)] = patch.items()
        value = untag(tagged)
        return value if type(copy).__name__ == was or type(copy) is type(value) else copy
    parts, inner = parts_of(copy), dict(patch)
    if has_fields(copy):
        # It may be a default, which other instances share.
        return set_fields(
            shallow_copy(copy),
            {name: patched(parts.get(name, ...), inner[name]) for name in inner if _fits(parts, name, inner[name])},
        )
    changed = {
        key: patched(part, inner[step])
        for index, (key, part) in enumerate(parts.items())
        if (step := _step(index, key)) in inner
    }
    if isinstance(copy, tuple):
        return getattr(copy, "_make", tuple)((parts | changed).values())
    for key, part in changed.items():
        copy[key] = part
    return copy


def _fits(fields: dict[str, Any], name: object, patch: Any) -> bool:
    """`...` stands for a field that the copy lacked from the first, such as a private attribute."""
    return name in fields or "ellipsis" in patch
