"""The Starlette app, and what runs for as long as the gateway does."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp

from passoff.files import Files
from passoff.store import Store, StoreAway
from passoff.store.housekeeping import keep_house
from passoff_gateway import errors
from passoff_gateway.auth.origins import SharedReplies
from passoff_gateway.background.callbacks import Webhooks
from passoff_gateway.background.file_cleanup import clear_trash
from passoff_gateway.gateway import Gateway
from passoff_gateway.urls import ROUTES

log = logging.getLogger("passoff.gateway")


def create_app(gateway: Gateway) -> ASGIApp:
    app = Starlette(
        routes=[Route(path, partial(endpoint, gateway), methods=methods) for path, methods, endpoint in ROUTES],
        exception_handlers=dict.fromkeys(errors.HANDLED, errors.explain),
        lifespan=lambda _: _running(gateway.store, gateway.files),
    )
    # That redirect is built from the Host header and the scheme, which are both wrong behind many proxies.
    app.router.redirect_slashes = False
    return SharedReplies(app, gateway.store.settings.origins)


@asynccontextmanager
async def _running(store: Store, files: Files) -> AsyncIterator[None]:
    async with store:
        chores = [keep_house(store), clear_trash(store, files), _warn_unless_durable(store)]
        if secret := store.settings.webhook_secret:
            chores.append(Webhooks(store, secret.get_secret_value()).run())
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _warn_unless_durable(store: Store) -> None:
    while True:
        try:
            if problem := await store.durability_problem():
                log.warning("%s", problem)
            return
        except StoreAway:
            await asyncio.sleep(1)  # The gateway may start before Redis does.
