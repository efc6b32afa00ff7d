"""The route table."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from passoff_gateway.admin import routes as admin
from passoff_gateway.gateway import Gateway
from passoff_gateway.openapi.document import openapi
from passoff_gateway.pages import assets
from passoff_gateway.routes import downloads, events, functions, jobs, metrics, operator, probes, signals, site

Endpoint = Callable[[Gateway, Request], Awaitable[Response]]


async def _job(gateway: Gateway, request: Request) -> Response:
    return await (operator.delete if request.method == "DELETE" else jobs.progress)(gateway, request)


# Routes are tried in order, so the busiest come first.
ROUTES: list[tuple[str, list[str], Endpoint]] = [
    ("/checkup/{id}", ["GET"], jobs.checkup),
    ("/f/{name}", ["GET", "POST"], functions.function),
    ("/checkup/{id}/events", ["GET"], events.events),
    ("/jobs/{id}", ["GET", "DELETE"], _job),
    ("/jobs/{id}/cancel", ["POST"], jobs.cancel),
    ("/jobs/{id}/retry", ["POST"], jobs.retry),
    ("/jobs/{id}/again", ["POST"], jobs.again),
    ("/jobs/{id}/files/{name}", ["GET"], downloads.download),
    ("/jobs/{id}/files.zip", ["GET"], downloads.download_all),
    ("/checkup/{id}/result", ["GET"], jobs.result),
    ("/checkup/{id}/question", ["GET"], jobs.question),
    ("/jobs/{id}/answers/{key}", ["GET", "POST"], signals.answer),
    ("/jobs/{id}/signals/{name:path}", ["POST"], signals.by_name),
    ("/signals/{token}", ["GET", "POST"], signals.by_address),
    ("/passoff.js", ["GET"], site.script),
    ("/jobs", ["GET", "DELETE"], operator.jobs),
    ("/jobs/{id}/log", ["GET"], operator.log),
    ("/metrics", ["GET"], metrics.metrics),
    ("/status", ["GET"], operator.status),
    ("/", ["GET"], site.index),
    (assets.PREFIX + "/{name}", ["GET"], site.asset),
    (assets.PREFIX + "/theme/{name:path}", ["GET"], site.theme_file),
    ("/healthz", ["GET"], probes.health),
    ("/readyz", ["GET"], probes.readiness),
    ("/openapi.json", ["GET"], openapi),
    *admin.ROUTES,
]
