"""The digest of one value: the same in every process, and of bounded cost.

Digests are kept in the records of running jobs, so a change to how a value is spelled here fails those jobs.
"""

import dataclasses
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from enum import Enum, Flag
from fractions import Fraction
from functools import cache, lru_cache
from hashlib import blake2b
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from passoff.upload import Upload

SAMPLE = 500
FULL = 250_000
LENGTH = 10
"""Of a digest."""

_CHARACTERS = 64
"""Text costs one value for each so many."""
_SHORT = 4096
"""Text up to this length is never sampled."""
_FEW = 32
"""Nor is a container with up to so many items."""
_DEEPEST = 40
_MARK = "?"
_ABSENT = object()
_DECIMALS = Context(prec=1000, traps=[])
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SECRET_NAME = re.compile(
    r"(passw(or)?d|passphrase|secret|authorization|(api|secret|private|access)_?key"
    r"|(api|access|refresh|auth|bearer)_?token)$"
)
_SECRET_VARIABLE = re.compile(r"(^|_)SECRET_|(SECRET|PASSW(OR)?D|PASSPHRASE|TOKEN|APIKEY|_KEY|_PASS|CREDENTIALS)$")
_TEMPORARY_NAME = re.compile(r"tmp(?<![a-zA-Z0-9]tmp)[a-z0-9_]{8}(?![a-z0-9])")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")


class Look(NamedTuple):
    digest: str
    whole: bool
    """Whether it covers all of the value."""
    mutable: bool
    cost: int


def look(value: object, limit: int, frozen: bool, keys: dict[int, Any]) -> Look:
    """With `frozen`, the mutable parts do not count. `keys` keeps the keys of ORM rows from one look to the next."""
    walk = _Walk(limit, frozen, keys)
    try:
        return Look(_hash(walk.read(value)), True, walk.mutable, limit - walk.left)
    except _TooLarge:
        size = min(limit, FULL // 2)
        sample = _Sample(size, frozen, keys)
        return Look(_hash(sample.read(value)), False, sample.mutable, limit - walk.left + size - sample.left)


def glance(value: Any) -> str | None:
    """What `look` would give, sooner, if the value is one of the commonest scalars."""
    cls = type(value)
    if cls is str:
        return _hash(_spell_text(value)) if len(value) <= _SHORT else None
    spell = _COMMON.get(cls)
    return _hash(spell(value)) if spell else None


def is_plain(value: object, frozen: bool) -> bool:
    kind = _kind_of(value)
    return kind is not _OPAQUE and not (frozen and kind.mutable)


def is_secret(name: str, value: object) -> bool:
    # As in `reset_password=True`, a flag is never the secret itself.
    return _is_secret_name(name[-24:]) and type(value) is not bool


@lru_cache(4096)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name.lower().replace("-", "_")) is not None


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=LENGTH // 2).hexdigest()


@cache
def _environment() -> tuple[list[str], str, re.Pattern[str]]:
    """Its secrets, its temporary folder, and the pattern of a name directly under any temporary folder."""
    secrets = {text for name, text in os.environ.items() if len(text) >= 8 and _SECRET_VARIABLE.search(name.upper())}
    own = os.environ.get("TMPDIR", "").rstrip("/")
    own = own if own.startswith("/") else "/tmp"
    folders = rf"{re.escape(own)}|(/private)?(/var/folders/[^/]+/[^/]+/T|(/var|/usr)?/tmp)"
    pattern = re.compile(rf"(?<![\w.~-])({folders})/[^/\s'\"?,;:]+")
    return sorted(secrets, key=lambda text: (-len(text), text)), own, pattern


def _mask(text: str) -> str:
    secrets, folder, under_folder = _environment()
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, "\0")
    if "/" in text:
        if "/tmp/" in text or folder in text or "/T/" in text:
            text = under_folder.sub("/\0", text)
        if "@" in text:
            text = _URL_PASSWORD.sub("\\1\0@", text)
    return _TEMPORARY_NAME.sub("\0", text) if "tmp" in text else text


def _spell_text(text: str) -> str:
    if len(text) > 5:
        text = _mask(text)
    return f"{len(text)}'{text}"


def _spell_float(number: float) -> str:
    return hex(int(number)) if number.is_integer() else number.hex()


def _spell_datetime(moment: datetime) -> str:
    if datetime.utcoffset(moment) is None:
        return "t" + datetime.isoformat(moment)
    return f"z{datetime.__sub__(moment, _EPOCH)}"


_COMMON: dict[type, Callable[[Any], str]] = {int: hex, float: _spell_float, bool: str, type(None): str}


class _TooLarge(Exception):
    pass


class _Walk:
    """Spells out all of a value, or raises. Which of the two it does never depends on the order of a dict or a set."""

    def __init__(self, limit: int, frozen: bool, keys: dict[int, Any]) -> None:
        self.limit = self.left = limit
        self.frozen = frozen
        self.keys = keys
        self.mutable = False
        self.path: dict[int, int] = {}

    def read(self, value: Any) -> str:
        self.left -= 1
        if self.left < 0:
            self.ran_out()
        cls: type = type(value)
        if cls is str and len(value) < _CHARACTERS:
            return _spell_text(value)
        if spell := _COMMON.get(cls):
            return spell(value)
        form, convert, mutable = _kind(cls)
        if form == "scalar":
            return str(convert(value))
        path = self.path
        if (mutable and self.frozen) or len(path) >= _DEEPEST:
            return _MARK
        if id(value) in path:
            return f"^{len(path) - path[id(value)]}"
        self.mutable |= mutable
        path[id(value)] = len(path)
        text: str = getattr(self, form)(convert(value))
        del path[id(value)]
        return text

    def ran_out(self) -> None:
        raise _TooLarge

    def text(self, value: str | bytes) -> str:
        if len(value) > self.limit * _CHARACTERS:
            raise _TooLarge
        return self.whole_text(value)

    def whole_text(self, value: str | bytes) -> str:
        text = _spell_text(_decode(value))
        # The price is that of the masked text, or a longer secret could tip a value over the limit.
        self.left -= len(text) // (_CHARACTERS + 4)
        if self.left < 0:
            self.ran_out()
        return text if isinstance(value, str) else "b" + text

    def ordered(self, items: Any) -> str:
        if len(items) > self.left:
            raise _TooLarge
        return f"[{','.join(map(self.read, items[:]))}]"

    def unordered(self, items: Collection[Any]) -> str:
        if len(items) > self.left:
            raise _TooLarge
        entries = []
        for key, value in _entries(items):
            self.left += 1
            entries.append(f"{self.read(key)}:{self.read(value)}")
        return f"{{{','.join(sorted(entries))}}}"

    def record(self, fields: list[tuple[str, Any, "_Field"]]) -> str:
        kept = {}
        for name, value, field in fields:
            if not is_plain(value, self.frozen) or is_secret(name, value):
                continue
            if not _is_default(value, field):
                kept[name] = value
            elif not self.frozen and _kind_of(value).form not in ("scalar", "text"):
                self.mutable = True
        return self.unordered(kept.items())

    def row(self, row: tuple[int, str, tuple[Any, ...]]) -> str:
        identity, table, key = row
        self.mutable = True
        # Django clears the key of a row that it deletes.
        if any(part is None for part in key):
            key = self.keys.get(identity, key)
        self.keys[identity] = key
        return self.ordered((table, *key))


class _Sample(_Walk):
    """Spells out lengths, ends, and as much between the ends as the limit allows."""

    def ran_out(self) -> None:
        pass

    def within(self, share: int, value: object) -> str:
        rest, self.left = self.left - share, share
        text = self.read(value)
        self.left += rest
        return text

    def text(self, value: str | bytes) -> str:
        size, width = len(value), 8 * _CHARACTERS
        if size <= max(self.left * _CHARACTERS, _SHORT):
            return self.whole_text(value)
        count, pieces = max(self.left // 8, 2), []
        self.left -= count * 8
        for start in (n * (size - width) // (count - 1) for n in range(count)):
            # A piece may hold half of a temporary name or a secret, which only its surroundings show.
            around = _decode(value[max(start - width // 2, 0) : start + width + width // 2])
            pieces.append(_decode(value[start : start + width]) if _mask(around) == around else _MARK)
        return f"{size}~{''.join(pieces)}"

    def ordered(self, items: Any) -> str:
        size, before = len(items), self.left
        if before <= 0 or not size:
            return f"[{size}~]"
        parts = [self.within(before // min(size, 3), item) for item in items[:1]]
        # The first item tells what one costs, and so how many of them the limit allows.
        cost = max(before - self.left, 1)
        count = size if size <= _FEW else max(self.left // cost, 1)
        picked = items[size - 1 : 0 : -max(-((1 - size) // count), 1)]
        for n, item in enumerate(picked):
            parts.append(self.within(max(self.left // (len(picked) - n), min(2 * cost, self.left // 2)), item))
        return f"[{size}~{','.join(parts)}]"

    def unordered(self, items: Collection[Any]) -> str:
        left = self.left
        # No sample can ignore their order without reading every key.
        if left <= 0 or len(items) > max(left, _FEW):
            return f"{{{len(items)}~}}"
        by_key: dict[str, Any] = {}
        for key, value in _entries(items):
            before = self.left
            text = self.within(min(left // len(items), _FEW), key)
            self.left = min(self.left + 1, before)
            # Values whose keys are spelled alike have no order.
            by_key[text] = None if text in by_key else value
        keys = sorted(by_key)
        return f"{{{len(items)}~{','.join(keys)}{self.ordered([by_key[key] for key in keys])}}}"


def _decode(value: str | bytes) -> str:
    return value if isinstance(value, str) else str(value, "latin-1")


def _entries(items: Collection[Any]) -> list[tuple[Any, Any]]:
    """Of a set, or of the items of a dict."""
    # Copied in one go, since a step on another thread may be changing them.
    if not isinstance(items, (set, frozenset)):
        return [(k, None if type(k) is str and is_secret(k, v) else v) for k, v in list(items)]
    return [(item, ...) for item in list(items)]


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


class _Field(NamedTuple):
    default: Any = _ABSENT
    factory: Any = None


_OPAQUE = _Kind("scalar", lambda value: _MARK)
_SCALARS: dict[type, Callable[[Any], str]] = {
    **_COMMON,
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
    **dict.fromkeys((UUID, AnyUrl, IPv4Address, IPv4Network), lambda value: _spell_text(str(value))),
}


def _kind_of(value: object) -> _Kind:
    cls: type = type(value)
    return _kind(cls)


@lru_cache(1024)
def _kind(cls: Any) -> _Kind:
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
        return _Kind("scalar", lambda it: _COMMON.get(type(it.item()), str)(it.item()))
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
    return _spell_text(value if type(value) is str else member._name_)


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
        name: _Field(_ABSENT if info.is_required() or info.default_factory else info.default, info.default_factory)
        for name, info in getattr(cls, "__pydantic_fields__", {}).items()
    }
    if issubclass(cls, BaseModel):

        def of_model(model: BaseModel) -> list[tuple[str, Any, _Field]]:
            own = vars(model)
            found = [(name, own[name], field) for name, field in fields.items() if name in own]
            extra = model.__pydantic_extra__
            return [*found, ("**", extra, _Field(factory=dict))] if extra is not None else found

        return _Kind("record", of_model, not cls.model_config.get("frozen"))
    if issubclass(cls, tuple):
        defaults, frozen = getattr(cls, "_field_defaults", {}), True
        fields = {name: _Field(defaults.get(name, _ABSENT)) for name in getattr(cls, "_fields", ())}
    else:
        frozen = cls.__dataclass_params__.frozen
        fields = {
            f.name: fields.get(f.name) or _Field(f.default, f.default_factory if callable(f.default_factory) else None)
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


def _is_default(value: object, field: _Field) -> bool:
    if not field.factory:
        return field.default is not _ABSENT and _equal(value, field.default)
    form, convert, _ = _kind_of(value)
    if form == "record" and type(value) is field.factory:
        return all(not is_plain(part, False) or _is_default(part, its) for _, part, its in convert(value))
    return form in ("ordered", "unordered") and not len(convert(value))


def _equal(value: object, default: object) -> bool:
    """Runs nobody's `__eq__`, and costs no more than the size of the default."""
    if value is default:
        return True
    (form, convert, _), other = _kind_of(value), _kind_of(default)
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
    entries = _entries(one)
    return all(any(_equal(ours, theirs) for ours in entries) for theirs in _entries(two))
