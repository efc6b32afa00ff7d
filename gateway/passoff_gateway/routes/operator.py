"""What the command line shows an operator."""

from starlette.requests import Request
from starlette.responses import Response

from passoff.store.listing import job_log
from passoff.store.overview import overview
from passoff_gateway.gateway import Gateway
from passoff_gateway.replies import json_reply
from passoff_gateway.routes.jobs import known


async def status(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return json_reply(await overview(gateway.store))


async def log(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return json_reply(known(await job_log(gateway.store, request.path_params["id"])))
