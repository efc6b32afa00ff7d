"""Which values are plain data, and how each kind is spelled for a digest."""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from passoff.runtime.inputs.masking import is_secret, mask
from passoff.upload import Upload

FULL = 250_000
"""The most values of one input that are read."""
MARK = "?"
_ABSENT = object()
_DECIMALS = Context(prec=1000, traps=[])
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def spell_text(text: str) -> str:
    if len(text) > 5:
        text = mask(text)
    return f"{len(text)}'{text}"


def _spell_float(number: float) -> str:
    return hex(int(number)) if number.is_integer() else number.hex()


def _spell_datetime(moment: datetime) -> str:
    if datetime.utcoffset(moment) is None:
        return "t" + datetime.isoformat(moment)
    return f"z{datetime.__sub__(moment, _EPOCH)}"


COMMON: dict[type, Callable[[Any], str]] = {int: hex, float: _spell_float, bool: str, type(None): str}


class _Lazy:
    """A sequence of which only the slices that are asked for are made."""

    def __init__(self, size: int, pick: Callable[[slice], Any]) -> None:
        self._size = size
        self._pick = pick

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> Any:
        return self._pick(part)


class _Kind(NamedTuple):
    form: str
    """Either "scalar", or the method of `_Walk` that takes what `convert` returns."""
    convert: Callable[[Any], Any]
    mutable: bool = False


class Field(NamedTuple):
    default: Any = _ABSENT
    factory: Any = None


_OPAQUE = _Kind("scalar", lambda value: MARK)
_SCALARS: dict[type, Callable[[Any], str]] = {
    **COMMON,
    float: lambda value: _spell_float(float.__float__(value)),
    complex: complex.__repr__,
    Decimal: lambda value: f"d{_DECIMALS.normalize(value) or 0}",
    Fraction: lambda value: f"{value.numerator:x}/{value.denominator:x}",
    datetime: _spell_datetime,
    date: lambda value: "t" + date.isoformat(value),
    time: lambda value: "t" + time.isoformat(value),
    timedelta: lambda value: "t" + timedelta.__str__(value),
    range: repr,
    # The text of some IPv6 addresses depends on the version of Python.
    IPv6Address: lambda value: f"ip{int(value)}",
    IPv6Network: lambda value: f"ip{int(value.network_address)}/{value.prefixlen}",
    **dict.fromkeys((UUID, AnyUrl, IPv4Address, IPv4Network), lambda value: spell_text(str(value))),
}


def kind_of(value: object) -> _Kind:
    cls: type = type(value)
    return kind_of_class(cls)


@lru_cache(1024)
def kind_of_class(cls: Any) -> _Kind:
    """Goes by the class alone, because `isinstance` would wake a lazy object."""

    def is_a(module: str, name: str) -> bool:
        return getattr(sys.modules.get(module), name, None) in cls.__mro__

    if issubclass(cls, Enum):
        return _Kind("scalar", _spell_member)
    if is_a("django.db.models", "Model"):
        return _Kind("row", _django_row)
    if any("_sa_class_manager" in vars(base) for base in cls.__mro__):
        return _Kind("row", _sqlalchemy_row)
    if issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls) or (tuple in cls.__mro__ and _is_named(cls)):
        # What can be opened and closed is a client or a connection, whatever it is built from.
        return _OPAQUE if hasattr(cls, "__enter__") or hasattr(cls, "__aenter__") else _record_kind(cls)
    if is_a("sqlite3", "Row") or is_a("sqlalchemy.engine", "Row"):
        return _Kind("ordered", tuple)
    if is_a("sqlalchemy.engine", "RowMapping"):
        return _Kind("unordered", lambda it: dict(it).items())
    if is_a("numpy", "ndarray") or is_a("numpy", "void"):
        return _Kind("ordered", _array, True)
    if is_a("pandas", "DataFrame"):
        return _Kind("ordered", _frame, True)
    if is_a("pandas", "Series"):
        return _Kind("ordered", lambda it: (it.index, _Lazy(len(it), lambda part: it.iloc[part].tolist())), True)
    if is_a("pandas", "Index"):
        return _Kind("ordered", lambda it: _Lazy(len(it), lambda part: it[part].tolist()))
    if is_a("numpy", "generic") and not issubclass(cls, str | bytes):
        return _Kind("scalar", lambda it: COMMON.get(type(it.item()), str)(it.item()))
    return next((kind for base in cls.__mro__ if (kind := _builtin_kind(base, base is cls))), _OPAQUE)


def _builtin_kind(base: Any, exact: bool) -> _Kind | None:
    """A subclass is read through its base, so that none of its own methods run."""
    if base in _SCALARS:
        return _Kind("scalar", _SCALARS[base])
    if base is str:
        return _Kind("text", str.__str__)
    if base in (bytes, bytearray):
        return _Kind("text", _itself if exact else memoryview, base is bytearray)
    if base is _Lazy or (exact and base in (list, tuple)):
        return _Kind("ordered", _itself, base is list)
    if base in (list, tuple):
        return _Kind("ordered", lambda it: _Lazy(base.__len__(it), lambda s: base.__getitem__(it, s)), base is list)
    if base is deque:
        return _Kind("ordered", _deque, True)
    if base is dict:
        return _Kind("unordered", dict.items, True)
    if exact and base in (set, frozenset):
        return _Kind("unordered", _itself, base is set)
    return None


def _itself(value: Any) -> Any:
    return value


def _is_named(cls: type) -> bool:
    return hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def _spell_member(member: Enum) -> str:
    value = member._value_
    if isinstance(member, int | Flag):
        return hex(value)
    # The numbers of `auto()` shift when a member is added.
    return spell_text(value if type(value) is str else member._name_)


def _deque(items: deque[Any]) -> Any:
    size = deque.__len__(items)
    return _Lazy(size, lambda part: list(deque.__iter__(items))[part]) if size <= FULL else (size,)


def _array(value: Any) -> Any:
    array = sys.modules["numpy"].asarray(value)
    return array.shape, _Lazy(array.size, lambda part: array.flat[part].tolist())


def _frame(frame: Any) -> Any:
    height, width = frame.shape

    def column(n: int) -> _Lazy:
        return _Lazy(height, lambda part: frame.iloc[part, n].tolist())

    return frame.columns, frame.index, _Lazy(width, lambda part: [column(n) for n in range(width)[part]])


def _django_row(row: Any) -> tuple[int, str, tuple[Any, ...]]:
    meta = row._meta
    fields = getattr(meta, "pk_fields", [meta.pk])
    return id(row), meta.db_table, tuple(vars(row).get(field.attname) for field in fields)


def _sqlalchemy_row(row: Any) -> tuple[int, str, tuple[Any, ...]]:
    # Reading an attribute of an expired row would run a query.
    state = row._sa_instance_state
    mapper = state.mapper
    key = state.identity or tuple(state.dict.get(mapper.get_property_by_column(c).key) for c in mapper.primary_key)
    return id(row), mapper.base_mapper.local_table.description, key


def _record_kind(cls: Any) -> _Kind:
    fields = {
        name: Field(_ABSENT if info.is_required() or info.default_factory else info.default, info.default_factory)
        for name, info in getattr(cls, "__pydantic_fields__", {}).items()
    }
    if issubclass(cls, BaseModel):

        def of_model(model: BaseModel) -> list[tuple[str, Any, Field]]:
            own = vars(model)
            found = [(name, own[name], field) for name, field in fields.items() if name in own]
            extra = model.__pydantic_extra__
            return [*found, ("**", extra, Field(factory=dict))] if extra is not None else found

        return _Kind("record", of_model, not cls.model_config.get("frozen"))
    if issubclass(cls, tuple):
        defaults, frozen = getattr(cls, "_field_defaults", {}), True
        fields = {name: Field(defaults.get(name, _ABSENT)) for name in getattr(cls, "_fields", ())}
    else:
        frozen = cls.__dataclass_params__.frozen
        fields = {
            f.name: fields.get(f.name) or Field(f.default, f.default_factory if callable(f.default_factory) else None)
            for f in dataclasses.fields(cls)
            # Only its private reference tells an upload from another of the same name and size.
            if f.compare and (not f.name.startswith("_") or cls is Upload)
        }
    return _Kind("record", lambda it: [(name, _get(it, name), field) for name, field in fields.items()], not frozen)


def _get(value: object, name: str) -> object:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return _ABSENT


def is_default(value: object, field: Field) -> bool:
    if not field.factory:
        return field.default is not _ABSENT and _equal(value, field.default)
    form, convert, _ = kind_of(value)
    if form == "record" and type(value) is field.factory:
        return all(not is_plain(part, False) or is_default(part, its) for _, part, its in convert(value))
    return form in ("ordered", "unordered") and not len(convert(value))


def _equal(value: object, default: object) -> bool:
    """Runs nobody's `__eq__`, and costs no more than the size of the default."""
    if value is default:
        return True
    (form, convert, _), other = kind_of(value), kind_of(default)
    if form != other.form or form == "row":
        return False
    one, two = convert(value), other.convert(default)
    if form in ("scalar", "text"):
        return type(one) is type(two) and bool(one == two)
    if len(one) != len(two):
        return False
    if form == "ordered":
        return all(map(_equal, one[:], two[:]))
    if form == "record":
        return all(a[0] == b[0] and _equal(a[1], b[1]) for a, b in zip(one, two, strict=True))
    entries = entries_of(one)
    return all(any(_equal(ours, theirs) for ours in entries) for theirs in entries_of(two))


def is_plain(value: object, frozen: bool) -> bool:
    kind = kind_of(value)
    return kind is not _OPAQUE and not (frozen and kind.mutable)


def entries_of(items: Collection[Any]) -> list[tuple[Any, Any]]:
    """Of a set, or of the items of a dict."""
    # Copied in one go, since a step on another thread may be changing them.
    if not isinstance(items, (set, frozenset)):
        return [(k, None if type(k) is str and is_secret(k, v) else v) for k, v in list(items)]
    return [(item, ...) for item in list(items)]
