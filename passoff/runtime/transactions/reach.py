"""Finds connections: from the handler's locals, the step's call, and the globals that their code names."""

import dis
import gc
import inspect
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import _lru_cache_wrapper, partial
from pathlib import Path
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from passoff.integrations import databases
from passoff.integrations.databases import Library

_DEPTH = 6
_CALLS = 4
_SMALL = 32
_MOST_OBJECTS = 200
_MOST_CACHED = 4096

_Slots = list[tuple[Mapping[str, Any], str]]
"""Variables of modules and classes. Which ones some code names is cached, and their values are not."""
_Opener = Callable[["Search", Any], Iterable[Any]]


class Search:
    """Breadth first, and bounded. It runs none of the app's code: no property, no `__getattr__`, no lazy object."""

    __slots__ = ("found", "is_here", "is_shared", "personal", "shared")

    def __init__(self, is_here: bool) -> None:
        self.is_here = is_here
        """Whether the step sees the same thread-local values as this thread."""
        self.found: dict[int, tuple[object, Library, bool]] = {}
        self.shared: list[Any] = []
        self.personal: list[Any] = []
        self.is_shared = False

    def run(self, frames: list[FrameType], roots: list[Any]) -> dict[int, tuple[object, Library, bool]]:
        roots = roots.copy()
        for frame in frames:
            variables = frame.f_locals
            roots += variables.values()
            # Before Python 3.13 this is a copy that the frame keeps, with all that the handler later lets go of.
            if type(variables) is dict and sys.getrefcount(variables) == 3 and variables is not frame.f_globals:
                variables.clear()
            self.read(_slots_of(frame.f_code, frame.f_globals))
        self._walk(roots)
        if self.shared:
            self.is_shared = True
            self._walk(self.shared)
        if self.personal and self.is_here:
            self.is_shared = False
            self._walk(self.personal)
        return self.found

    def read(self, slots: _Slots) -> None:
        for scope, name in slots:
            self.shared.append(scope.get(name))

    def _walk(self, level: list[Any]) -> None:
        seen: set[int] = set()
        openers = _openers
        for _ in range(_DEPTH):
            below: list[Any] = []
            for value in level:
                if (opener := openers[type(value)]) and id(value) not in seen:
                    if len(seen) > _MOST_OBJECTS and type(value) not in _database_kinds:
                        continue
                    seen.add(id(value))
                    below += opener(self, value)
            if not below:
                return
            level = below


def _connection(library: Library, search: Search, connection: object) -> Iterable[Any]:
    if search.is_shared or id(connection) not in search.found:
        search.found[id(connection)] = (connection, library, search.is_shared)
    return ()


def _function(search: Search, fn: FunctionType) -> Iterable[Any]:
    search.read(_slots_of(fn.__code__, fn.__globals__))
    return _held_by(fn)


def _held_by(fn: FunctionType) -> list[Any]:
    held = gc.get_referents(*fn.__closure__) if fn.__closure__ else []
    if fn.__defaults__:
        held += fn.__defaults__
    if fn.__kwdefaults__:
        held += fn.__kwdefaults__.values()
    return held


def _instance(slots: _Slots, search: Search, instance: object) -> Iterable[Any]:
    search.read(slots)
    held = gc.get_referents(instance)
    # The attributes come one by one, or in a dict, which is opened whatever its size.
    for value in held[:2]:
        if type(value) is dict and _SMALL < len(value) < _MOST_OBJECTS:
            held += value.values()
    return held


def _dict(search: Search, items: dict[Any, Any]) -> Iterable[Any]:
    if dict.__len__(items) <= _SMALL:
        return dict.values(items)
    search.personal.append(dict.get(items, threading.get_ident()))
    return ()


def _cache(search: Search, cached: Any) -> Iterable[Any]:
    return gc.get_referents(cached) if cached.cache_info().currsize <= _SMALL else ()


def _personal(read: Callable[[Any], Iterable[Any]], search: Search, holder: object) -> Iterable[Any]:
    if search.is_here:
        search.personal += read(holder)
    return ()


def _opener_of(kind: type) -> _Opener | None:
    if library := databases.library_of(kind):
        _database_kinds.add(kind)
        return partial(_connection, library)
    if link := databases.link_of(kind):
        _database_kinds.add(kind)
        return lambda _, value: (getattr(value, link, None),)
    if databases.is_registry(kind):
        return partial(_personal, databases.current_session)
    if databases.is_pool(kind):
        return None
    if issubclass(kind, threading.local):
        # To look would run a subclass's `__init__` for this thread.
        if any("__init__" in vars(base) for base in kind.__mro__[:-2]):
            return None
        return partial(_personal, lambda local: threading.local.__getattribute__(local, "__dict__").values())
    if kind is ContextVar:
        return partial(_personal, lambda variable: (variable.get(None),))
    if kind is FunctionType:
        return _function
    if kind is _lru_cache_wrapper:
        return _cache
    if kind is MethodType:
        return lambda _, method: (method.__self__, method.__func__)
    if kind is BuiltinMethodType:
        return lambda _, method: (method.__self__,)
    if issubclass(kind, partial):
        return lambda _, call: (call.func, *call.args, *call.keywords.values())
    if issubclass(kind, dict):
        return _dict
    for base in (list, tuple):
        if issubclass(kind, base):
            sized: Any = base
            return lambda _, items: sized.__iter__(items) if sized.__len__(items) <= _SMALL else ()
    if kind is SimpleNamespace or (_is_own_class(kind) and not issubclass(kind, type)):
        names = _Names()
        names.of_class(kind, _CALLS)
        return partial(_instance, names.slots())
    return None


class _Openers(dict[type, _Opener | None]):
    def __missing__(self, kind: type) -> _Opener | None:
        if len(self) > _MOST_CACHED:
            self.clear()
            _database_kinds.clear()
        opener = self[kind] = _opener_of(kind)
        return opener


_openers = _Openers()
_database_kinds: set[type] = set()
_named: dict[int, tuple[CodeType, dict[str, Any], _Slots]] = {}
"""By id, since code from two files can be equal."""


def _slots_of(code: CodeType, scope: dict[str, Any]) -> _Slots:
    entry = _named.get(id(code))
    if entry is None or entry[1] is not scope:
        if len(_named) > _MOST_CACHED:
            _named.clear()
        names = _Names()
        names.of_code(code, scope, _CALLS)
        entry = _named[id(code)] = (code, scope, names.slots())
    return entry[2]


class _Names:
    """Collects the variables that code names, through the app's own functions, classes and modules."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, str], tuple[Mapping[str, Any], str]] = {}
        self._depths: dict[int, int] = {}

    def slots(self) -> _Slots:
        return list(self._slots.values())[:_MOST_OBJECTS]

    def of_code(self, code: CodeType, scope: dict[str, Any], depth: int) -> None:
        if not _is_own(scope) or not self._is_new(code, depth):
            return
        names = code.co_names
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "STORE_GLOBAL" or (instruction.opname == "LOAD_GLOBAL" and name in scope):
                self._of_variable(scope, name, names, depth)
            elif instruction.opname == "IMPORT_NAME":
                module = sys.modules.get(f"{scope.get('__package__')}.{name}") or sys.modules.get(name)
                self._of_value(module, names, depth)
        for constant in code.co_consts:
            if type(constant) is CodeType:
                self.of_code(constant, scope, depth)

    def of_class(self, kind: type, depth: int) -> None:
        for base in kind.__mro__:
            if _is_own_class(base) and self._is_new(base, depth):
                scope = vars(base)
                for name, value in list(scope.items()):
                    if type(value) is FunctionType or not name.startswith(("__", "_abc_", "model_config")):
                        self._of_variable(scope, name, (), depth)

    def _of_variable(self, scope: Mapping[str, Any], name: str, names: tuple[str, ...], depth: int) -> None:
        value = scope.get(name)
        if not self._of_value(value, names, depth) and not (type(value) in (str, bytes, int, float) and value):
            self._slots[id(scope), name] = (scope, name)

    def _of_value(self, value: Any, names: tuple[str, ...], depth: int) -> bool:
        """Returns whether it is a definition, which is taken to stay as it is."""
        kind = type(value)
        if kind is FunctionType:
            self.of_code(value.__code__, value.__globals__, depth - 1)
            if self._is_new(value, depth):
                self._of_value(vars(value).get("__wrapped__"), names, depth)
                if _is_own(value.__globals__) and _held_by(value):
                    self._slots[id(value), ""] = ({"": value}, "")
        elif kind in (staticmethod, classmethod, property):
            self._of_value(value.fget if kind is property else value.__func__, names, depth)
        elif issubclass(kind, type):
            self.of_class(value, depth - 1)
        elif kind is ModuleType:
            scope = vars(value)
            if depth > 0 and _is_own(scope):
                for name in names:
                    if name in scope:
                        self._of_variable(scope, name, names, depth - (type(scope[name]) is ModuleType))
        else:
            if kind is _lru_cache_wrapper:
                self._of_value(value.__wrapped__, names, depth)
            elif "session" in names and databases.is_registry(
                type(found := inspect.getattr_static(value, "session", None))
            ):
                # As in Flask-SQLAlchemy's `db.session`.
                self._slots[id(found), ""] = ({"": found}, "")
            return False
        return True

    def _is_new(self, definition: object, depth: int) -> bool:
        if depth <= self._depths.get(id(definition), -1) or len(self._depths) > _MOST_OBJECTS * 5:
            return False
        self._depths[id(definition)] = depth
        return True


_NOT_OWN = (sysconfig.get_path("stdlib") + "/", f"{Path(__file__).parents[2]}/")


def _is_own(scope: Mapping[str, Any]) -> bool:
    """Whether a module is the app's, and not Python's, Passoff's or an installed package's."""
    file = scope.get("__file__")
    if not isinstance(file, str):
        return "__path__" in scope
    return not file.startswith(_NOT_OWN) and "/site-packages/" not in file and "/dist-packages/" not in file


def _is_own_class(kind: type) -> bool:
    module = sys.modules.get(str(kind.__module__))
    return type(module) is ModuleType and _is_own(vars(module))
