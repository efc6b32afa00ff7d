"""`/openapi.json`."""

from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import Response

from passoff_gateway.gateway import Gateway
from passoff_gateway.links import link
from passoff_gateway.openapi import functions
from passoff_gateway.openapi.fixed import OPERATOR_PATHS, PATHS
from passoff_gateway.openapi.parts import SCHEMAS
from passoff_gateway.replies import json_reply

_INFO = {
    "title": "Passoff",
    "version": version("passoff"),
    "description": "Post to a function to queue a job, then follow the job by its id. "
    "Private functions and the operator's routes are listed only when this description is fetched with the token.",
}


async def openapi(gateway: Gateway, request: Request) -> Response:
    trusted = gateway.has_token(request)
    specs = [spec for spec in await gateway.store.catalog.all() if spec.public or trusted]
    can_sign = gateway.store.settings.webhook_secret is not None
    paths = {
        f"/f/{spec.name}": functions.path_item(spec, gateway.form(spec).shape, can_sign=can_sign) for spec in specs
    }
    forms = {name: schema for spec in specs for name, schema in functions.schemas(spec).items()}
    return json_reply(
        {
            "openapi": "3.1.0",
            "info": _INFO,
            # With no host, it is that from which this was fetched, which is right behind any proxy.
            **({"servers": [{"url": link("")}]} if link("") else {}),
            "paths": paths | PATHS | (OPERATOR_PATHS if trusted else {}),
            "components": {
                "schemas": SCHEMAS | forms,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )
