"""The Starlette app, and what runs for as long as the gateway does."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp

from passoff.process.background import in_background
from passoff.store import Store, copier, maintenance
from passoff_gateway import errors
from passoff_gateway.auth.origins import SharedReplies
from passoff_gateway.background.callbacks import CallbackSender
from passoff_gateway.background.file_cleanup import clean_up_files
from passoff_gateway.gateway import Gateway
from passoff_gateway.urls import ROUTES

log = logging.getLogger("passoff.gateway")


def create_app(gateway: Gateway) -> ASGIApp:
    app = Starlette(
        routes=[Route(path, partial(endpoint, gateway), methods=methods) for path, methods, endpoint in ROUTES],
        exception_handlers=dict.fromkeys(errors.HANDLED, partial(errors.explain, gateway)),
        lifespan=lambda _: _running(gateway),
    )
    # That redirect is built from the Host header and the scheme, which are both wrong behind many proxies.
    app.router.redirect_slashes = False
    return SharedReplies(app, gateway.store.settings.origins)


@asynccontextmanager
async def _running(gateway: Gateway) -> AsyncIterator[None]:
    async with gateway.store as store:
        works = maintenance.services(store) | copier.services(store)
        works["refusals"] = partial(gateway.refusals.report, store)
        works["files store"] = store.files.watch
        works["file cleanup"] = partial(clean_up_files, store)
        if secret := store.settings.webhook_secret:
            works["callbacks"] = CallbackSender(store, secret.get_secret_value()).run
        warning = asyncio.create_task(_warn_unless_durable(store))
        async with in_background(works):
            yield
        warning.cancel()


async def _warn_unless_durable(store: Store) -> None:
    if problem := await store.durability_problem():
        log.warning("%s", problem)
