"""A job's input, less its secrets. A value is shown only when nothing suggests that it is one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from passoff_gateway.admin.formatting import counted
from passoff_gateway.forms.shape import Shape

MASK = "••••••"

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^A-Za-z]+")
_SECRET_WORDS = re.compile(
    r"passw|passphrase|passcode|secret|token|credential|authori[sz]ation|cookie|signature|cardnumber"
    r"|(api|access|private)key|\b(pass|pwd?|keys?|pin|t?otp|cv[cv]|card|iban|ssn|auth|jwt|session)\b"
)
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*+:)[^\s/]*(?=@)")


def masked(form: Any, shape: Shape) -> Any:
    return _masked(form, [shape])


def _masked(value: Any, candidates: Iterable[Shape]) -> Any:
    """In a union the value could be any member's, so one member that calls it secret is enough."""
    shapes = _with_members(candidates)
    # A field that the model does not know may be a secret one that has been renamed since the post.
    if not shapes or any(shape.secret or _has_secret_keys(shape) for shape in shapes):
        return MASK
    if isinstance(value, dict):
        return {
            key: MASK if _looks_secret(key) else _masked(inner, _fields(shapes, key)) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_masked(inner, _items(shapes, n)) for n, inner in enumerate(value)]
    if not isinstance(value, str):
        return value
    if any(shape.kind == "file" for shape in shapes):
        with suppress(ValueError):
            match from_json(value):
                case [_, str(filename), _, int(size), _]:
                    return f"{filename} (a file of {counted(size, 'byte')})"
    return _PASSWORD_IN_URL.sub(rf"\1{MASK}", value)


def _with_members(shapes: Iterable[Shape]) -> set[Shape]:
    found: set[Shape] = set()
    todo = list(shapes)
    while todo:
        if (shape := todo.pop()) not in found:
            found.add(shape)
            todo += shape.members
    return found


def _fields(shapes: set[Shape], key: str) -> Iterator[Shape]:
    for shape in shapes:
        if shape.kind == "any":
            yield shape
        elif shape.kind == "object" and key in shape.fields:
            yield shape.fields[key]
        elif shape.kind == "object" and shape.extra and shape.schema.get("additionalProperties") is not False:
            yield shape.extra


def _items(shapes: set[Shape], index: int) -> Iterator[Shape]:
    for shape in shapes:
        if shape.kind in ("list", "any"):
            yield shape.item
        elif shape.kind == "tuple" and str(index) in shape.fields:
            yield shape.fields[str(index)]


def _has_secret_keys(shape: Shape) -> bool:
    return bool(shape.schema.get("propertyNames", {}).get("writeOnly"))


def _looks_secret(key: str) -> bool:
    return _SECRET_WORDS.search(_WORD_BREAK.sub(" ", key).lower()) is not None
