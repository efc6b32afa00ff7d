"""The gateway inside another ASGI app."""

import asyncio
import json
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from functools import partial

from starlette.types import ASGIApp, Receive, Scope, Send

from passoff.model.settings import Settings, load_settings
from passoff.store import Store
from passoff_gateway.app import create_app, running
from passoff_gateway.auth.owners import Identify
from passoff_gateway.auth.token import load_token
from passoff_gateway.gateway import Gateway


class Mounted:
    """Starts at its first request and runs until its event loop ends, since a mounted app hears of no lifespan."""

    def __init__(self, identify: Identify | None, functions: Iterable[str]) -> None:
        self._identify, self._functions = identify, [functions] if isinstance(functions, str) else [*functions]
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if not self._task or self._task.done() or self._task.get_loop() is not asyncio.get_running_loop():
            self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()
            self._task = asyncio.create_task(self._run(self._app), context=Context())
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _run(self, app: "asyncio.Future[ASGIApp]") -> None:
        try:
            settings = _settings()
            gateway = Gateway(Store(settings), load_token(settings), self._identify, self._functions)
            async with running(gateway):
                _at_a_request_to_stop(gateway.waits.end_all)
                app.set_result(create_app(gateway))
                await asyncio.Event().wait()
        except Exception as error:
            if app.done():
                raise
            app.set_exception(error)


def _at_a_request_to_stop(action: Callable[[], None]) -> None:
    """A server waits for its requests before it tells any app, and an event stream lasts as long as its job."""
    loop = asyncio.get_running_loop()

    def pass_on(servers_own: Callable[..., object], *arguments: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(action)
        servers_own(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ():
        if callable(servers_own := signal.getsignal(number)):
            signal.signal(number, partial(pass_on, servers_own))


def _settings() -> Settings:
    """With no Redis named, those of the `passoff dev` that is running in this folder."""
    settings = load_settings()
    if "redis_url" not in settings.model_fields_set:
        with suppress(FileNotFoundError):
            dev = json.loads((settings.data / "dev.json").read_text())
            return settings.model_copy(update={"redis_url": dev["redis_url"], "history": dev["history"]})
    return settings
