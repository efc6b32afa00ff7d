"""The Starlette app, and what runs for as long as the gateway does."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from passoff.process.background import in_background
from passoff.store import Store, copier, maintenance
from passoff_gateway import errors, links
from passoff_gateway.auth.origins import SharedReplies
from passoff_gateway.auth.owners import trade_for_cookie
from passoff_gateway.background.callbacks import CallbackSender
from passoff_gateway.background.file_cleanup import clean_up_files
from passoff_gateway.gateway import Gateway
from passoff_gateway.urls import ROUTES

log = logging.getLogger("passoff.gateway")


def create_app(gateway: Gateway) -> ASGIApp:
    app = Starlette(
        routes=[Route(path, partial(endpoint, gateway), methods=methods) for path, methods, endpoint in ROUTES],
        exception_handlers=dict.fromkeys(errors.HANDLED, partial(errors.explain, gateway)),
        lifespan=lambda _: running(gateway),
    )
    # That redirect is built from the Host header and the scheme, which are both wrong behind many proxies.
    app.router.redirect_slashes = False
    settings = gateway.store.settings
    shared = SharedReplies(app, settings.origins)
    public_path = (settings.public_url.path or "").rstrip("/") if settings.public_url else ""
    roots = frozenset(path.split("/")[1] for path, _methods, _endpoint in ROUTES)

    def front(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http":
            if public_path or scope.get("root_path"):
                scope = links.enter(scope, public_path, roots)
            if b"ticket=" in scope["query_string"]:
                return trade_for_cookie(gateway.owners, shared, scope, receive, send)
        return shared(scope, receive, send)

    return front


@asynccontextmanager
async def running(gateway: Gateway) -> AsyncIterator[None]:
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
