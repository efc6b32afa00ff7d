"""Looking at a job. Its id is the only key needed."""

from starlette.requests import Request
from starlette.responses import Response

from passoff.checkup import Checkup
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.replies import json_reply


async def checkup(gateway: Gateway, request: Request) -> Response:
    return json_reply(await _find(gateway, request))


async def _find(gateway: Gateway, request: Request) -> Checkup:
    found = await gateway.store.jobs.checkup(request.path_params["id"])
    if found is None:
        raise Problem(404, "There is no job with this id. The link may be incomplete, or the job is no longer kept.")
    return found
