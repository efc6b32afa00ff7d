"""Reads from a frame's bytecode whether it stands in a `with`, a `try` with a `finally`, or a catch-all.

The source may have changed on disk since it was imported, so only the bytecode can say.
"""

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterator
from types import AsyncGeneratorType, CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, Literal

Kind = Literal["with", "cleanup", "except"]
"""`cleanup` is a `finally` or a catch-all."""

_CATCH_ALLS = ("BaseException", "CancelledError")
_MOST_CACHED = 10_000


class _Code:
    """An exception goes from an instruction to its handler, and from there on to that handler's own.

    Each `with`, `except` and `finally` has a handler that starts with PUSH_EXC_INFO. The handler of that instruction
    covers its body, and nothing else.
    """

    def __init__(self, code: CodeType) -> None:
        self.code = code
        entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        self._handlers: dict[int, int] = {at: each.target for each in entries for at in range(each.start, each.end, 2)}
        instructions = list(dis.get_instructions(code)) if entries else []
        bodies: dict[int | None, list[dis.Instruction]] = defaultdict(list)
        for instruction in instructions:
            bodies[self._handlers.get(instruction.offset)].append(instruction)
        self._kinds = {
            each.offset: _kind_of(bodies[self._handlers[each.offset]])
            for each in instructions
            if each.opname == "PUSH_EXC_INFO"
        }
        self.has_cleanup = any(kind != "except" for kind in self._kinds.values())
        self._places = list(code.co_positions()) if self.has_cleanup else []
        # A `finally` is compiled once more for each way out with no exception. The copies have the same place.
        self._cleanup_places = {each.positions for each in instructions if self._is_in_cleanup_handler(each.offset)}

    def kinds_around(self, offset: int) -> set[Kind]:
        return {self._kinds[at] for at in self._outwards(offset) if at in self._kinds}

    def is_cleanup(self, offset: int) -> bool:
        return bool(self._cleanup_places) and self._places[offset // 2] in self._cleanup_places

    def _is_in_cleanup_handler(self, offset: int) -> bool:
        way = {*self._outwards(offset)}
        return any(
            kind == "cleanup" and at not in way and self._handlers[at] in way for at, kind in self._kinds.items()
        )

    def _outwards(self, offset: int) -> Iterator[int]:
        while offset in self._handlers:
            yield (offset := self._handlers[offset])


def _kind_of(body: list[dis.Instruction]) -> Kind:
    """Takes a handler's instructions, without those of the blocks inside it."""
    if body[1].opname == "WITH_EXCEPT_START":
        return "with"
    tests = [n for n, each in enumerate(body) if each.opname in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH")]
    if not tests or any(each.opname.startswith("LOAD_") and each.argval in _CATCH_ALLS for each in body):
        return "cleanup"
    if body[tests[-1]].opname == "CHECK_EG_MATCH":
        return "except"
    # What no clause names is raised again, unless there is a bare `except`.
    unmatched = next(each.argval for each in body[tests[-1] :] if each.opname.startswith("POP_JUMP"))
    return "cleanup" if any(each.offset == unmatched and each.opname != "RERAISE" for each in body) else "except"


# By identity, since hashing a code object takes longer than all the rest.
_cache: dict[int, _Code] = {}


def _read(code: CodeType) -> _Code:
    found = _cache.get(id(code))
    if found is None:
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        found = _cache[id(code)] = _Code(code)
    return found


def has_cleanup(frame: FrameType) -> bool:
    """Anywhere in its function."""
    return _read(frame.f_code).has_cleanup


def is_in_cleanup(frame: FrameType) -> bool:
    """Whether it is running a `finally` or a catch-all."""
    return _read(frame.f_code).is_cleanup(frame.f_lasti)


def is_guarded(frame: FrameType) -> bool:
    """Whether to unwind it would run cleanup code, or leave some half done."""
    kinds = _read(frame.f_code).kinds_around(frame.f_lasti)
    if kinds - {"except"} or is_in_cleanup(frame):
        return True
    return any(_is_generator_with_cleanup(each) or (kinds and _catches_all(each)) for each in _named_by(frame))


def _named_by(frame: FrameType) -> Iterator[Any]:
    names = frame.f_code.co_names
    for value in (*frame.f_locals.values(), *map(frame.f_globals.get, names)):
        yield value
        if type(value) is ModuleType:
            yield from map(vars(value).get, names)


def _catches_all(value: object) -> bool:
    """For `except errors:`."""
    return any(each is BaseException for each in (value[:20] if type(value) is tuple else [value]))


def _is_generator_with_cleanup(value: object) -> bool:
    """A generator that a loop is reading is on no stack, yet is closed when the loop is left."""
    if type(value) is FunctionType:
        code = value.__code__
    elif type(value) is GeneratorType:
        code = value.gi_code
    elif type(value) is AsyncGeneratorType:
        code = value.ag_code
    else:
        return False
    return bool(code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)) and _read(code).has_cleanup
