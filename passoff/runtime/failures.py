"""Recording a step's exception, and raising it again on replay."""

import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError, from_json, to_json

from passoff.model.storage import KIB

E = TypeVar("E", bound=Exception)

_SLOTS = ("errno", "strerror", "filename", "name", "value")


def trace_of(error: BaseException) -> str:
    text = "".join(traceback.format_exception(error))
    return text if len(text) <= 32 * KIB else f"{text[: 16 * KIB]}\n[…]\n{text[-16 * KIB :]}"


def find(kind: type[E], error: BaseException) -> E | None:
    """The exception itself, or the first of that kind in a group, such as a TaskGroup raises."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (find(kind, inner) for inner in error.exceptions)), None)
    return error if isinstance(error, kind) else None


def text_of(error: BaseException) -> str:
    try:
        return printable(str(error)[: 4 * KIB])
    except Exception:
        return type(error).__name__


def printable(text: str) -> str:
    """Lone surrogates, as in an undecodable file name, cannot be stored."""
    return text.encode(errors="backslashreplace").decode()


def _is_plain(value: object) -> bool:
    with suppress(Exception):
        raw = to_json(value) if isinstance(value, str | int | float | list | dict | None) else b""
        return len(raw) <= 8 * KIB and bool(from_json(raw, allow_inf_nan=False) == value)
    return False


def describe(error: Exception) -> dict[str, Any]:
    fields = {name: value for name in _SLOTS if (value := getattr(error, name, None)) is not None} | vars(error)
    record: dict[str, Any] = {
        "types": [_name_of(kind) for kind in type(error).__mro__],
        "text": text_of(error),
        "args": list(error.args) if _is_plain(list(error.args)) else [text_of(error)],
        "fields": {name: value for name, value in fields.items() if _is_plain(value)},
    }
    if isinstance(error, ValidationError):
        problems = [[problem["type"], problem["loc"], problem["msg"]] for problem in error.errors()[:100]]
        record["invalid"] = [error.title, problems]
    if isinstance(error, ExceptionGroup):
        record["group"] = [printable(error.message), [describe(inner) for inner in error.exceptions[:100]]]
    return record


def _kinds(base: type[Exception] = Exception) -> Iterator[type[Exception]]:
    yield base
    for kind in type.__subclasses__(base):
        yield from _kinds(kind)


def rebuild(record: dict[str, Any], original: Exception | None = None) -> Exception:
    """The nearest loaded class, with the text and the JSON attributes. A record never causes an import."""
    if "invalid" in record:
        title, problems = record["invalid"]
        details = [
            InitErrorDetails(type=PydanticCustomError(kind, text), loc=tuple(place), input=None)
            for kind, place, text in problems
        ]
        return ValidationError.from_exception_data(title, details)
    if "group" in record:
        message, members = record["group"]
        originals = original.exceptions if isinstance(original, ExceptionGroup) else [None] * len(members)
        return ExceptionGroup(message, list(map(rebuild, members, originals)))
    for kinds in _choices(record, original):
        with suppress(TypeError):
            return _instance(kinds, record)
    return Exception(record["text"])


def _choices(record: dict[str, Any], original: Exception | None) -> Iterator[tuple[type[Exception], ...]]:
    """Bases for the copy, best first. With the original at hand, the loaded classes seldom need to be searched."""
    if original is not None:
        yield (type(original),)
    # Classes that are made at run time, as botocore's are, can share a name. The copy must pass for any of them.
    loaded: dict[str, dict[type[Exception], None]] = {}
    for kind in _kinds():
        if "_replayed" not in vars(kind):
            loaded.setdefault(_name_of(kind), {})[kind] = None
    for namesakes in filter(None, map(loaded.get, record["types"])):
        newest_first = tuple(reversed(namesakes))
        yield newest_first
        yield newest_first[:1]


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _instance(kinds: tuple[type[Exception], ...], record: dict[str, Any]) -> Exception:
    kind = kinds[0]
    error = _fill(kind.__new__(kind), record)
    with suppress(Exception):
        if str(error) == record["text"] and kind.__module__ == "builtins":
            return error

    def missing(_: object, name: str) -> Any:
        raise AttributeError(
            f"A step's exception keeps only its JSON attributes, so this {kind.__name__} has no `{name}`. "
            "Catch it inside the step's function, and return what the handler needs."
        )

    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "_replayed": True}
    methods: dict[str, Any] = {"__str__": lambda _: record["text"], "__getattr__": missing}
    # Python itself sets attributes on an exception as it passes, which a frozen dataclass would refuse.
    methods["__setattr__"] = BaseException.__setattr__
    twin: type[Exception] = type(kind.__name__, kinds, names | methods)
    return _fill(twin.__new__(twin), record)


def _fill(error: Exception, record: dict[str, Any]) -> Exception:
    for name, value in (record.get("fields", {}) | {"args": tuple(record["args"])}).items():
        with suppress(AttributeError, TypeError):
            BaseException.__setattr__(error, name, value)
    return error
