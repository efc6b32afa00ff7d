"""Probes for a supervisor or a load balancer."""

from starlette.requests import Request
from starlette.responses import Response

from passoff.store import overview
from passoff_gateway.gateway import Gateway
from passoff_gateway.replies import json_reply


async def health(gateway: Gateway, request: Request) -> Response:
    """The process answers. Redis is left out, since restarting the gateway would not bring Redis back."""
    return json_reply({"status": "ok"})


async def readiness(gateway: Gateway, request: Request) -> Response:
    await gateway.store.call(overview.ping())
    await gateway.store.files.require()
    await gateway.store.history.require_agreement()
    return json_reply({"status": "ok"})
