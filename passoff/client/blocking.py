"""`Client`: `AsyncClient`'s logic, run to its end on the calling thread."""

import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar
from uuid import UUID

from passoff.client.awaited import AsyncClient
from passoff.client.wires import BlockingWire
from passoff.process.driving import drive

P = ParamSpec("P")
R = TypeVar("R")


class _Logic(AsyncClient):
    _make_wire = BlockingWire


def _driven(coroutine: Coroutine[Any, Any, R]) -> R:
    """An event loop on this thread would adopt the generators that start meanwhile, and close them at its own end."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        return drive(coroutine)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _call(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Client", P], R]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return _driven(method(self._logic, *args, **kwargs))

    return blocking


def _iterate(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate["Client", P], Iterator[R]]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        values = method(self._logic, *args, **kwargs)
        try:
            while True:
                yield _driven(values.__anext__())
        except StopAsyncIteration:
            return
        finally:
            _driven(values.aclose())

    return blocking


class Client:
    """Safe to share between threads."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 30) -> None:
        self._logic = _Logic(url, token, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ticket(self, owner: str | int | UUID, *, functions: Iterable[str] = (), expires: float = 900) -> str:
        return self._logic.ticket(owner, functions=functions, expires=expires)

    submit = _call(AsyncClient.submit)
    signal = _call(AsyncClient.signal)
    answer = _call(AsyncClient.answer)
    checkup = _call(AsyncClient.checkup)
    cancel = _call(AsyncClient.cancel)
    retry = _call(AsyncClient.retry)
    again = _call(AsyncClient.again)
    delete = _call(AsyncClient.delete)
    wait = _call(AsyncClient.wait)
    get = _call(AsyncClient.get)
    download = _call(AsyncClient.download)
    close = _call(AsyncClient.close)
    jobs = _iterate(AsyncClient.jobs)
    follow = _iterate(AsyncClient.follow)
