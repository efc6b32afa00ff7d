"""The parts of a value, and how a message names one that cannot be stored."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterator, MappingView
from typing import Any

from pydantic import BaseModel

from passoff.errors import Misuse

SEQUENCES = (list, tuple, deque)

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w -]{0,39}")
_REMEDIES = {
    "pandas.DataFrame": "Use df.to_dict('records'), or save it to a file.",
    "pandas.Series": "Use its to_list() or to_dict().",
    "numpy.ndarray": "Make it an array of numbers, or use its tolist().",
    "pydantic.SecretStr": "Read the secret where it is needed.",
    "pydantic.SecretBytes": "Read the secret where it is needed.",
    "django.QuerySet": "Use list(queryset.values()), or the primary keys.",
}


class Unstorable(Exception):
    """Each container adds to `place` as this passes through it."""

    def __init__(self, thing: str, remedy: str) -> None:
        self.thing, self.remedy, self.place = thing, remedy, ""

    @classmethod
    def of(cls, value: object, remedy: str | None = None) -> "Unstorable":
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        name = (
            kind.__name__ if package in ("builtins", "passoff") or package[:1] == "_" else f"{package} {kind.__name__}"
        )
        if isinstance(value, Iterator | MappingView | range):
            remedy = "Make a list of it."
        remedy = remedy or _REMEDIES.get(f"{package}.{kind.__name__}")
        return cls(
            f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}",
            remedy or "Use text, numbers, dates, lists, dicts, dataclasses or pydantic models.",
        )

    def under(self, parent: object, key: object) -> "Unstorable":
        if has_fields(parent):
            step = f".{key}" if _PLAIN_KEY.fullmatch(str(key)) else ".…"
        else:
            # A key such as an address is data, and a message holds none.
            is_plain = type(key) is int or (type(key) is str and _PLAIN_KEY.fullmatch(key))
            step = f"[{key!r}]" if is_plain else "[…]"
        self.place = step + self.place
        return self

    def misuse(self, what: str, form: str = "") -> Misuse:
        found = f"holds {self.thing} at {self.place}" if self.place else f"is {self.thing}"
        return Misuse(f"{what} {found}, which cannot be stored{form}. {self.remedy}")


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance`, for a library that need not be imported."""
    return any(kind.__name__ == name and kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def is_numpy(value: object) -> bool:
    return is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray")


def has_fields(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__") or isinstance(value, BaseModel)


def parts_of(value: Any) -> dict[Any, Any]:
    """By key, index or field name. A set's members have no place, so it has none."""
    if isinstance(value, dict):
        return value
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        own = vars(value)
        fields = {name: own[name] for name in type(value).__pydantic_fields__ if name in own}
        return fields | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    if has_fields(value):
        return {
            field.name: getattr(value, field.name) for field in dataclasses.fields(value) if hasattr(value, field.name)
        }
    return {}


def set_fields(value: Any, fields: dict[str, Any]) -> Any:
    """Past validators and `frozen`, since these are the values that the fields had."""
    for name, part in fields.items():
        if not isinstance(value, BaseModel):
            object.__setattr__(value, name, part)
        elif name in type(value).__pydantic_fields__:
            vars(value)[name] = part
        elif name in value.__private_attributes__ and value.__pydantic_private__ is not None:
            value.__pydantic_private__[name] = part
        elif value.__pydantic_extra__ is not None:
            value.__pydantic_extra__[name] = part
    return value


def equal(value: object, copy: object) -> bool:
    try:
        return bool(copy == value)
    except Exception:
        return False
