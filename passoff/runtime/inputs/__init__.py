"""A step's inputs: its plain arguments, and the immutable values that its function carries.

They are keyed "0" by position, "=name" by keyword, "^name" for a variable, and "." for the object of a method.
"""

import dis
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from inspect import CO_NESTED
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import Any

from passoff.model.secrets import Secrets
from passoff.runtime.inputs.digests import LENGTH, SAMPLE, Look, glance, look
from passoff.runtime.inputs.kinds import FULL, is_plain
from passoff.runtime.inputs.masking import is_secret

_ALLOWANCE = 1_000_000
"""How many values an attempt may read for full digests."""
_MOST_ARGUMENTS = 16
_POSITIONS = [str(n) for n in range(_MOST_ARGUMENTS)]
_MORE_POSITIONS, _MANY_KEYWORDS = "*", "**"
_SECRET = ""
"""In place of a digest. It matches anything, so a parameter may be renamed to or from a secret's name."""
_UNBOUND = object()


class Snapshot:
    __slots__ = ("_call", "_cells", "_watched", "digests")

    def __init__(self, digests: dict[str, str], call: "_Call | None" = None) -> None:
        self.digests = digests
        self._call = call
        self._watched: list[tuple[str, object, int, dict[int, Any], str]] = []
        self._cells: list[tuple[str, CellType, object]] = []

    def changed(self) -> str | None:
        """The input that the step has changed, if any."""
        if self._call is None:
            return None
        for key, value, limit, rows, digest in self._watched:
            if look(value, limit, _is_carried(key), rows).digest != digest:
                return self._call.describe(key)
        for name, cell, before in self._cells:
            now = _contents(cell)
            if now is not before and (before is _UNBOUND or _sample(now) != _sample(before)):
                return self._call.describe("^" + name)
        return None


class Inputs:
    """One for each attempt."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._allowance = _ALLOWANCE
        self._used: dict[tuple[int, int], object] = {}

    def snapshot(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        """Call just before the step runs."""
        if not kwargs and (simple := _of_scalars(fn, args)) is not None:
            return Snapshot(simple)
        call = _Call(fn, args, kwargs)
        snapshot = Snapshot({}, call)
        digests = snapshot.digests
        for key, value in call.inputs.items():
            if digest := glance(value):
                digests[key] = digest
            elif is_plain(value, frozen := _is_carried(key)):
                rows: dict[int, Any] = {}
                limit, seen = SAMPLE, look(value, SAMPLE, frozen, rows)
                digests[key] = seen.digest
                if not seen.whole and self._is_first_use(value, call):
                    limit, seen = FULL, look(value, FULL, frozen, rows)
                    digests[key] += seen.digest
                    self._spend(value, call, seen)
                if seen.mutable:
                    snapshot._watched.append((key, value, limit, rows, seen.digest))
        for key in call.secrets:
            digests[key] = _SECRET
        snapshot._cells = call.rebound
        return snapshot

    def differing(
        self,
        recorded: dict[str, str],
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        seal: Callable[[str], str] = str,
    ) -> str | None:
        """The input that is not what it was when the step ran, if any."""
        call = _Call(fn, args, kwargs)
        for key in {**call.inputs, **recorded}:
            value, before, frozen = call.inputs.get(key, _UNBOUND), recorded.get(key), _is_carried(key)
            if before == _SECRET or key in call.secrets:
                continue
            plain = is_plain(value, frozen)
            if before is None or not plain:
                # Variables come and go as code is tidied.
                if not frozen and (plain or before is not None):
                    return call.describe(key)
            elif seal(glance(value) or look(value, SAMPLE, frozen, {}).digest) != before[:LENGTH]:
                return call.describe(key)
            elif before[LENGTH:]:
                seen = look(value, FULL, frozen, {})
                # Paid for again, or each attempt would add its own allowance to the work of every later replay.
                self._spend(value, call, seen)
                if seal(seen.digest) != before[LENGTH:]:
                    return call.describe(key)
        return None

    def _is_first_use(self, value: object, call: "_Call") -> bool:
        use = id(value), id(call.code)
        with self._lock:
            if self._allowance <= 0 or use in self._used:
                return False
            self._used[use] = None
            return True

    def _spend(self, value: object, call: "_Call", seen: Look) -> None:
        with self._lock:
            self._allowance -= seen.cost * (2 if seen.mutable else 1)
            # Holding the value keeps its id from passing to another. One of unbounded size is not worth the memory.
            self._used[id(value), id(call.code)] = value if seen.whole else None


def sealed(digests: dict[str, str], secrets: Secrets) -> dict[str, str]:
    """As they are recorded. An input may have been made from a secret in any way."""
    if not secrets:
        return digests
    return {key: secrets.seal(both[:LENGTH]) + secrets.seal(both[LENGTH:]) for key, both in digests.items()}


class _Call:
    """What a step is given, once partials, methods and decorators are unwrapped."""

    __slots__ = ("code", "inputs", "names", "rebound", "secrets")

    def __init__(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        inputs: dict[str, Any] = {}
        bound = 0
        for _ in range(32):
            cls = type(fn)
            if cls is FunctionType and "__wrapped__" not in fn.__dict__:
                break
            if issubclass(cls, partial):
                fn, args, kwargs = fn.func, (*fn.args, *args), {**fn.keywords, **kwargs}
            elif cls is MethodType:
                inputs["."], fn, bound = fn.__self__, fn.__func__, 1
            else:
                try:
                    # Not `getattr`, which a proxy or a mock would answer.
                    fn = object.__getattribute__(fn, "__wrapped__")
                except AttributeError:
                    inputs.setdefault(".", fn.__self__ if cls is BuiltinMethodType else fn)
                    break
        self.inputs = inputs
        self.code = code = fn.__code__ if type(fn) is FunctionType else None
        self.names = names = code.co_varnames[bound : code.co_argcount] if code else ()
        self.rebound: list[tuple[str, CellType, object]] = []
        self.secrets: list[str] = []

        for n, value in enumerate(args[:_MOST_ARGUMENTS]):
            inputs[_POSITIONS[n]] = value
        if len(args) > _MOST_ARGUMENTS:
            inputs[_MORE_POSITIONS] = args[_MOST_ARGUMENTS:]
        for n in _secret_positions(names):
            if n < len(args):
                self._add(_POSITIONS[n], names[n], inputs.pop(_POSITIONS[n]))
        if len(kwargs) > _MOST_ARGUMENTS:
            inputs[_MANY_KEYWORDS] = dict(kwargs)
        elif kwargs:
            for name, value in kwargs.items():
                self._add("=" + name, name, value)
        if code and _has_variables(code):
            self._add_variables(fn, code, names[: len(args)], kwargs)

    def describe(self, key: str) -> str:
        if key.isdigit():
            n = int(key)
            return f"the argument `{self.names[n]}`" if n < len(self.names) else f"argument {n + 1}"
        return {
            "=": f"the argument `{key[1:]}`",
            "^": f"the variable `{key[1:]}`",
            ".": "the object that the method belongs to",
            "*": "a keyword argument" if key == _MANY_KEYWORDS else f"an argument after the {_MOST_ARGUMENTS}th",
        }[key[0]]

    def _add(self, key: str, name: str, value: object) -> None:
        if is_secret(name, value):
            self.secrets.append(key)
        else:
            self.inputs[key] = value

    def _add_variables(self, fn: Any, code: CodeType, given: tuple[str, ...], kwargs: dict[str, Any]) -> None:
        if fn.__closure__:
            rebinds = _rebinds(code)
            for name, cell in zip(code.co_freevars, fn.__closure__, strict=True):
                value = _contents(cell)
                self._add("^" + name, name, value)
                # Only these are watched: the handler itself may rebind the others while the step runs.
                if name in rebinds:
                    self.rebound.append((name, cell, value))
        if fn.__defaults__ or fn.__kwdefaults__:
            defaults = zip(
                reversed(code.co_varnames[: code.co_argcount]), reversed(fn.__defaults__ or ()), strict=False
            )
            for name, value in (*defaults, *(fn.__kwdefaults__ or {}).items()):
                if name not in given and name not in kwargs:
                    self._add("^" + name, name, value)


def _of_scalars(fn: Any, args: tuple[Any, ...]) -> dict[str, str] | None:
    """A short cut for the commonest step: a function that carries nothing, with a few scalars at most."""
    if type(fn) is not FunctionType or fn.__closure__ or fn.__dict__ or len(args) > _MOST_ARGUMENTS:
        return None
    if (fn.__defaults__ or fn.__kwdefaults__) and _has_variables(fn.__code__):
        return None
    if args and _secret_positions(fn.__code__.co_varnames):
        return None
    digests = {}
    for n, value in enumerate(args):
        if not (digest := glance(value)):
            return None
        digests[_POSITIONS[n]] = digest
    return digests


def _has_variables(code: CodeType) -> bool:
    return bool(code.co_flags & CO_NESTED) or code.co_name == "<lambda>"


def _is_carried(key: str) -> bool:
    return key[0] in "^."


def _sample(value: object) -> str:
    return look(value, SAMPLE, False, {}).digest


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


@lru_cache(1024)
def _secret_positions(names: tuple[str, ...]) -> list[int]:
    return [n for n, name in enumerate(names[:_MOST_ARGUMENTS]) if is_secret(name, None)]


@lru_cache(1024)
def _rebinds(code: CodeType) -> frozenset[str]:
    """The outer variables that this code, or a function inside it, assigns with `nonlocal`."""
    names = {op.argval for op in dis.get_instructions(code) if op.opname in ("STORE_DEREF", "DELETE_DEREF")}
    inner = (_rebinds(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(names.union(*inner).intersection(code.co_freevars))
