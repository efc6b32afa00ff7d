"""Recording a step's exception, and raising it again on replay."""

import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError, from_json, to_json

from passoff.model.storage import KIB
from passoff.runtime.values import exchanges
from passoff.runtime.values.tags import name_of, tag, untag

E = TypeVar("E", bound=Exception)

_LONGEST = 64 * KIB
_MAX_RECORD = 512 * KIB
_DEEPEST = 3
_USERINFO = re.compile(r'://[^\s/?#"\\]*@')


def trace_of(error: BaseException) -> str:
    text = _without_userinfo("".join(traceback.format_exception(error)))
    return text if len(text) <= 32 * KIB else f"{text[: 16 * KIB]}\n[…]\n{text[-16 * KIB :]}"


def find(kind: type[E], error: BaseException) -> E | None:
    """The exception itself, or the first of that kind in a group, such as a TaskGroup raises."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (find(kind, inner) for inner in error.exceptions)), None)
    return error if isinstance(error, kind) else None


def text_of(error: BaseException) -> str:
    try:
        return printable(_without_userinfo(str(error))[: 4 * KIB])
    except Exception:
        return type(error).__name__


def printable(text: str) -> str:
    """Lone surrogates, as in an undecodable file name, cannot be stored."""
    return text.encode(errors="backslashreplace").decode()


def describe(error: Exception) -> dict[str, Any]:
    for longest in (_LONGEST, 8 * KIB, KIB, 128):
        if len(to_json(record := _describe(error, longest, _DEEPEST))) <= _MAX_RECORD:
            return record
    return _outline(error, KIB)


def _outline(error: Exception, longest: int) -> dict[str, Any]:
    text = text_of(error)[:longest]
    return {"types": [name_of(kind) for kind in type(error).__mro__], "text": text, "args": [text]}


def _describe(error: Exception, longest: int, depth: int) -> dict[str, Any]:
    record = _outline(error, longest)
    if isinstance(error, ValidationError):
        problems = [
            [problem["type"], [_cut(step, longest) for step in problem["loc"]], _cut(problem["msg"], longest)]
            for problem in error.errors()[:100]
        ]
        return record | {"invalid": [error.title, problems]}
    if isinstance(error, ExceptionGroup):
        members = [_describe(inner, longest, depth) for inner in error.exceptions[:100]]
        return record | {"group": [printable(_cut(error.message, longest)), members]}
    args = [_keep(arg, longest, depth) for arg in error.args]
    fields = {name: _keep(value, longest, depth) for name, value in _attributes(error).items()}
    record["kept"] = [args, {name: kept for name, kept in fields.items() if kept}]
    return record


def _attributes(error: Exception) -> dict[str, Any]:
    slots = (
        name
        for kind in type(error).__mro__
        for name, member in vars(kind).items()
        # An AttributeError's `obj` could be anything at all.
        if isinstance(member, MemberDescriptorType | GetSetDescriptorType)
        and kind is not BaseException
        and not name.startswith("__")
        and (kind, name) != (AttributeError, "obj")
    )
    found = {name: value for name in slots if (value := getattr(error, name, None)) is not None} | vars(error)
    return exchanges.attributes(error, found, _LONGEST)


def _keep(value: Any, longest: int, depth: int) -> list[Any] | None:
    """How the value is kept, and as what. None if it cannot be."""
    with suppress(Exception):
        if isinstance(value, Exception):
            return ["error", _describe(value, longest, depth - 1)] if depth else None
        if exchange := exchanges.describe(value, _LONGEST):
            kind, facts = exchange
            return [kind, _tagged({name: _cut(fact, longest) for name, fact in facts.items()})]
        tagged = _tagged(_cut(value, longest))
        if isinstance(value, str | bytes | bytearray) or len(to_json(tagged)) <= longest:
            return ["value", tagged]
    return None


def _tagged(value: object) -> Any:
    return from_json(_without_userinfo(to_json(tag(value)).decode()))


def _cut(value: Any, longest: int) -> Any:
    """The end stays as well, because that is where a program says what went wrong."""
    if type(value) in (list, tuple):
        return type(value)(_cut(part, longest) for part in value)
    if isinstance(value, bytes | bytearray):
        return type(value)(_cut(value.decode("latin-1"), longest).encode("latin-1"))
    if not isinstance(value, str) or isinstance(value, Enum):
        return value
    text = _without_userinfo(value)
    return text if len(text) <= longest else f"{text[: longest // 2]}\n[...]\n{text[-longest // 2 :]}"


def _without_userinfo(text: str) -> str:
    return _USERINFO.sub("://", text)


def _revive(kind: str, data: Any) -> Any:
    if kind == "error":
        return rebuild(data)
    return untag(data) if kind == "value" else exchanges.rebuild(kind, untag(data))


def _contents(record: dict[str, Any]) -> dict[str, Any]:
    """The record's text stands in for an argument that was not kept. Records of 0.1.0 hold plain JSON."""
    contents, args = dict(record.get("fields", {})), record["args"]
    if "kept" in record:
        kept_args, fields = record["kept"]
        args = [record["text"]] * len(kept_args)
        for target, entries in ((args, enumerate(kept_args)), (contents, fields.items())):
            for key, kept in entries:
                with suppress(Exception):
                    target[key] = _revive(*kept)
    return contents | {"args": tuple(args)}


def _kinds(base: type[Exception] = Exception) -> Iterator[type[Exception]]:
    yield base
    for kind in type.__subclasses__(base):
        yield from _kinds(kind)


def rebuild(record: dict[str, Any], original: Exception | None = None) -> Exception:
    """The nearest loaded class, with the text and the attributes. A module that a record names is never imported."""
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
            loaded.setdefault(name_of(kind), {})[kind] = None
    for namesakes in filter(None, map(loaded.get, record["types"])):
        newest_first = tuple(reversed(namesakes))
        yield newest_first
        yield newest_first[:1]


def _instance(kinds: tuple[type[Exception], ...], record: dict[str, Any]) -> Exception:
    kind, contents = kinds[0], _contents(record)
    with suppress(Exception):
        if kind.__module__ == "builtins" and str(error := _fill(kind.__new__(kind), contents)) == record["text"]:
            return error

    def missing(error: Exception, name: str) -> Any:
        with suppress(Exception):
            return kind.__getattr__(error, name)  # type: ignore[attr-defined]
        raise AttributeError(
            f"A step's exception keeps only what can be stored, so this {kind.__name__} has no `{name}`. "
            "Catch it inside the step's function, and return what the handler needs."
        )

    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "_replayed": True}
    methods: dict[str, Any] = {"__str__": lambda _: record["text"], "__getattr__": missing}
    # Python itself sets attributes on an exception as it passes, which a frozen dataclass would refuse.
    methods["__setattr__"] = BaseException.__setattr__
    twin: type[Exception] = type(kind.__name__, kinds, names | methods)
    return _fill(twin.__new__(twin), contents)


def _fill(error: Exception, contents: dict[str, Any]) -> Exception:
    for name, value in contents.items():
        with suppress(AttributeError, TypeError):
            BaseException.__setattr__(error, name, value)
    exchanges.reopen(error)
    return error
