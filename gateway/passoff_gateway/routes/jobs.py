"""Looking at a job. Its id is the only key needed."""

from starlette.requests import Request
from starlette.responses import Response

from passoff.checkup import ENDS, Checkup
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import progress_page
from passoff_gateway.problems import Problem
from passoff_gateway.replies import json_reply


async def checkup(gateway: Gateway, request: Request) -> Response:
    return json_reply(await _find(gateway, request))


async def progress(gateway: Gateway, request: Request) -> Response:
    job = await _find(gateway, request)
    spec = await gateway.store.catalog.get(job["function"]) if job["status"] in ENDS else None
    return progress_page(job, gateway.form(spec).shape if spec and spec.public else None)


async def _find(gateway: Gateway, request: Request) -> Checkup:
    found = await gateway.store.jobs.checkup(request.path_params["id"])
    if found is None:
        raise Problem(404, "There is no job with this id. The link may be incomplete, or the job is no longer kept.")
    return found
