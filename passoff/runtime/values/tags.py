"""JSON that says what each value is, as in `{"$tuple": [1, 2]}`. What JSON holds as it is has no tag."""

import math
import sys
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from passoff.runtime.values.parts import Unstorable, equal, has_fields, is_a, is_numpy, parts_of, set_fields

_FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, bytes, list, tuple, set, dict, Decimal, Counter)}
_BASES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    list: list,
    dict: lambda value: dict(dict.items(value)),
}


class NotLoaded(LookupError):
    """A record names a class that this process has not imported, and a record never causes an import."""


def tag(value: Any) -> Any:
    """A subclass of one of JSON's types that has no tag is stored as that type."""
    try:
        return exact_tag(value)
    except Unstorable as error:
        for base, convert in _BASES.items():
            is_subclass = isinstance(value, base) and type(value) is not base
            if is_subclass and not error.place and equal(value, plain := convert(value)):
                return exact_tag(plain)
        raise


def exact_tag(value: Any) -> Any:
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is str:
        return value if _is_unicode(value) else {"$str": _base64(value.encode(errors="surrogatepass"))}
    if kind is int:
        return value if value.bit_length() < 2000 else {"$int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"$float": str(value)}
    if kind is list:
        return _each(value, enumerate(value))
    if kind is dict and all(type(key) is str and key[:1] != "$" and _is_unicode(key) for key in value):
        return _named(value, value)
    if kind in _WRITERS:
        return {f"${kind.__name__}": _WRITERS[kind](value)}
    return _tag_foreign(value) or _tag_instance(value)


def untag(data: Any) -> Any:
    if type(data) is list:
        return [untag(part) for part in data]
    if type(data) is not dict:
        return data
    if (name := next(iter(data), ""))[:1] == "$":
        return _READERS[name[1:]](untag(data[name]))
    return {key: untag(part) for key, part in data.items()}


def _is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text


def _base64(raw: bytes) -> str:
    return b64encode(raw).decode()


def _each(parent: object, parts: Iterable[tuple[Any, Any]]) -> list[Any]:
    tagged = []
    for key, part in parts:
        try:
            tagged.append(tag(part))
        except Unstorable as error:
            error.under(parent, key)
            raise
    return tagged


def _named(parent: object, parts: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(parts, _each(parent, parts.items()), strict=True))


def _listed(value: Iterable[Any]) -> list[Any]:
    return _each(value, enumerate(value))


def _unplaced(value: Iterable[Any]) -> list[Any]:
    return _each(value, ((None, part) for part in value))


def _pairs(value: dict[Any, Any]) -> list[Any]:
    return [list(pair) for pair in zip(_unplaced(value), _each(value, value.items()), strict=True)]


def _members(value: Iterable[Any]) -> list[Any]:
    return sorted(_unplaced(value), key=to_json)


def _with_factory(value: defaultdict[Any, Any]) -> list[Any]:
    name = getattr(value.default_factory, "__name__", "")
    if _FACTORIES.get(name) is not value.default_factory:
        raise Unstorable.of(value)
    return [name, _pairs(value)]


def _moment(value: datetime | time) -> list[Any]:
    return [value.replace(tzinfo=None).isoformat(), value.fold, _zone(value)]


def _zone(value: datetime | time) -> Any:
    """Its name, or else the offset. pytz calls the name `zone`."""
    zone, offset = value.tzinfo, value.utcoffset()
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        with suppress(LookupError, ValueError):
            if value.replace(tzinfo=ZoneInfo(name)).utcoffset() == offset:
                return name
    if offset is None:
        return None
    is_named = isinstance(zone, timezone) and zone.tzname(None) != timezone(offset).tzname(None)
    return [offset.total_seconds(), value.tzname()] if is_named else [offset.total_seconds()]


def _read_moment(kind: type[datetime | time], text: str, fold: int, zone: Any) -> datetime | time:
    if zone is not None:
        zone = ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone[0]), *zone[1:])
    return kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _tag_foreign(value: Any) -> dict[str, Any] | None:
    if is_numpy(value):
        # A subclass, such as a masked array, is more than its bytes.
        if value.dtype.kind not in "biufcmMSU" or type(value).__module__ != "numpy" or is_a(value, "numpy", "matrix"):
            raise Unstorable.of(value)
        array = import_module("numpy").asarray(value)
        return {"$numpy": [array.dtype.str, list(array.shape) if array is value else None, _base64(array.tobytes())]}
    if is_a(value, "pandas", "Timestamp"):
        return {"$Timestamp": [tag(value.to_pydatetime(warn=False)), value.nanosecond, value.unit]}
    return {"$NaT": None} if is_a(value, "pandas", "NaTType") else None


def _read_numpy(dtype: str, shape: list[int] | None, content: str) -> Any:
    array = import_module("numpy").frombuffer(bytearray(b64decode(content)), dtype)
    return array[0] if shape is None else array.reshape(shape)


def _read_timestamp(moment: datetime, nanosecond: int, unit: str) -> Any:
    return import_module("pandas").Timestamp(moment, nanosecond=nanosecond).as_unit(unit)


def _tag_instance(value: Any) -> dict[str, Any]:
    if isinstance(value, Enum):
        return {"$enum": [_findable(value), tag(value.value), equal(value, value.value)]}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return {"$namedtuple": [_findable(value), _listed(value)]}
    if isinstance(value, BaseModel):
        return {"$model": [_findable(value), _pairs_of(value, parts_of(value)), sorted(value.model_fields_set)]}
    if has_fields(value):
        return {"$dataclass": [_findable(value), _pairs_of(value, parts_of(value) | getattr(value, "__dict__", {}))]}
    # What else pydantic knows, such as a URL or an IP address.
    with suppress(Exception):
        if (shape := _shape(value.__class__)) and not isinstance(value, Iterable):
            raw = shape.dump_json(value, warnings=False)
            if equal(value, shape.validate_json(raw)):
                return {"$pydantic": [_findable(value), raw.decode()]}
    raise Unstorable.of(value)


def _pairs_of(parent: object, fields: dict[str, Any]) -> list[Any]:
    return [list(pair) for pair in _named(parent, fields).items()]


@lru_cache(maxsize=256)
def _shape(kind: Any) -> Any:
    with suppress(Exception):
        return TypeAdapter(kind)
    return None


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _findable(value: object) -> str:
    with suppress(NotLoaded):
        if _loaded(name := name_of(type(value))) is type(value):
            return name
    raise Unstorable.of(value, "Define its class at the top level of a module, so that a replay can find it.")


def _loaded(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in path.split("."):
        # Not `getattr`, which a lazy module answers with an import.
        found = getattr(found, "__dict__", {}).get(step)
    if not isinstance(found, type):
        raise NotLoaded(f"{module}.{path}")
    return found


def _read_enum(name: str, value: object, equals_its_value: bool) -> Any:
    try:
        return _loaded(name)(value)
    except NotLoaded:
        if equals_its_value:
            return value
        raise


def _read_model(name: str, pairs: list[Any], given: list[str]) -> Any:
    kind, fields = _loaded(name), dict(pairs)
    declared = {key: fields[key] for key, field in kind.model_fields.items() if key in fields or field.is_required()}
    return set_fields(kind.model_construct(_fields_set=set(given), **declared), fields)


def _read_dataclass(name: str, pairs: list[Any]) -> Any:
    kind = _loaded(name)
    return set_fields(kind.__new__(kind), dict(pairs))


_AS_TEXT = (Decimal, UUID, complex, type(Path()), PurePosixPath)
_WRITERS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys(_AS_TEXT, lambda value: tag(str(value))),
    **dict.fromkeys((dict, OrderedDict, Counter), _pairs),
    **dict.fromkeys((set, frozenset), _members),
    **dict.fromkeys((bytes, bytearray), _base64),
    **dict.fromkeys((datetime, time), _moment),
    tuple: _listed,
    deque: lambda value: [_listed(value), value.maxlen],
    defaultdict: _with_factory,
    date: date.isoformat,
    timedelta: lambda value: [value.days, value.seconds, value.microseconds],
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (*_AS_TEXT, float, tuple, set, frozenset, dict, OrderedDict)},
    "str": lambda data: b64decode(data).decode(errors="surrogatepass"),
    "int": lambda data: int(data, 16),
    "bytes": b64decode,
    "bytearray": lambda data: bytearray(b64decode(data)),
    "Counter": lambda data: Counter(dict(data)),
    "deque": lambda data: deque(*data),
    "defaultdict": lambda data: defaultdict(_FACTORIES.get(data[0]), data[1]),
    "date": date.fromisoformat,
    "datetime": lambda data: _read_moment(datetime, *data),
    "time": lambda data: _read_moment(time, *data),
    "timedelta": lambda data: timedelta(*data),
    "numpy": lambda data: _read_numpy(*data),
    "Timestamp": lambda data: _read_timestamp(*data),
    "NaT": lambda _: import_module("pandas").NaT,
    "enum": lambda data: _read_enum(*data),
    "namedtuple": lambda data: _loaded(data[0])._make(data[1]),
    "model": lambda data: _read_model(*data),
    "dataclass": lambda data: _read_dataclass(*data),
    "pydantic": lambda data: _shape(_loaded(data[0])).validate_json(data[1]),
}
