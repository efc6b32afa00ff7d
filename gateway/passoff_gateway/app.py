"""The route table, and what runs for as long as the gateway does."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from passoff.files import Files
from passoff.store import Store, StoreAway
from passoff.store.housekeeping import keep_house
from passoff_gateway import errors
from passoff_gateway.admin import routes as admin
from passoff_gateway.gateway import Gateway
from passoff_gateway.openapi.document import openapi
from passoff_gateway.origins import SharedReplies
from passoff_gateway.pages import assets
from passoff_gateway.routes import downloads, events, functions, jobs, metrics, operator, probes, site
from passoff_gateway.trash import clear_trash
from passoff_gateway.webhooks import Webhooks

log = logging.getLogger("passoff.gateway")

Endpoint = Callable[[Gateway, Request], Awaitable[Response]]

# Routes are tried in order, so the busiest come first.
ROUTES: list[tuple[str, list[str], Endpoint]] = [
    ("/checkup/{id}", ["GET"], jobs.checkup),
    ("/f/{name}", ["GET", "POST"], functions.function),
    ("/checkup/{id}/events", ["GET"], events.events),
    ("/jobs/{id}", ["GET"], jobs.progress),
    ("/jobs/{id}/cancel", ["POST"], jobs.cancel),
    ("/jobs/{id}/retry", ["POST"], jobs.retry),
    ("/jobs/{id}/files/{name}", ["GET"], downloads.download),
    ("/passoff.js", ["GET"], site.script),
    ("/jobs/{id}/log", ["GET"], operator.log),
    ("/metrics", ["GET"], metrics.metrics),
    ("/status", ["GET"], operator.status),
    ("/", ["GET"], site.index),
    (assets.PREFIX + "/{name}", ["GET"], site.asset),
    ("/healthz", ["GET"], probes.health),
    ("/readyz", ["GET"], probes.readiness),
    ("/openapi.json", ["GET"], openapi),
    *admin.ROUTES,
]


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
