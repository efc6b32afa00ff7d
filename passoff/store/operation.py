"""The typed border between Python and Lua.

A function with no body, marked `@operation`, declares the Lua function of the same name and parameters in the file
beside it. Calling it sends nothing: it returns an `Op` for `Connection.call`, whose reply has the declared type.
Lua has one kind of empty table, which arrives as an empty list, and its `nil` arrives as False.
"""

import inspect
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import msgpack

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

Reply = Callable[[Any], None]
"""Gets an operation's reply, or an exception, on the connection's loop."""


class Op(NamedTuple, Generic[R_co]):
    module: str
    name: str
    arguments: tuple[Any, ...]


class SetOp(Op[R_co]):
    """Sent together with the like ones beside it. Its Lua takes a list of argument lists, and returns a list."""


class Action(NamedTuple, Generic[R_co]):
    """An operation that only `attempts.write` runs, behind the fence. In Lua its first parameter is the job."""

    module: str
    name: str
    arguments: tuple[Any, ...]


def operation(declared: Callable[P, R]) -> Callable[P, Op[R]]:
    return _describer(Op, declared)


def set_operation(declared: Callable[P, R]) -> Callable[P, Op[R]]:
    return _describer(SetOp, declared)


def action(declared: Callable[P, R]) -> Callable[P, Action[R]]:
    return _describer(Action, declared)


def _describer(kind: Any, declared: Callable[..., Any]) -> Callable[..., Any]:
    module, name = declared.__module__.rpartition(".")[2], declared.__name__.lstrip("_")

    def describe(*args: Any, **kwargs: Any) -> Any:
        return kind(module, name, inspect.signature(declared).bind(*args, **kwargs).args if kwargs else args)

    vars(describe).update(__wrapped__=declared, kind=kind)
    return describe


def pack(value: object) -> bytes:
    # Lua's MessagePack predates the binary type, and its strings are bytes anyway.
    packed: bytes = msgpack.packb(value, use_bin_type=False, unicode_errors="backslashreplace")
    return packed


def pack_set(op: Op[Any], packed_arguments: list[bytes]) -> bytes:
    packer = msgpack.Packer(use_bin_type=False)
    # The Lua's one argument is an empty list here, whose header is the last byte.
    head = packer.pack((op.module, op.name, [[]]))[:-1]
    return b"".join([head, packer.pack_array_header(len(packed_arguments)), *packed_arguments])


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, unicode_errors="surrogateescape")


def as_map(flat: list[str]) -> dict[str, str]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
