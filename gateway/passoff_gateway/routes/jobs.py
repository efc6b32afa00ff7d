"""Looking at a job. Its id is the only key needed."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from passoff.model.checkup import Checkup
from passoff.store import Refused
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import progress_page
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE, json_reply, to_progress_page, wants_page

Found = TypeVar("Found")


async def checkup(gateway: Gateway, request: Request) -> Response:
    return json_reply(await find(gateway, request))


async def progress(gateway: Gateway, request: Request) -> Response:
    job = await find(gateway, request)
    if "redirect" in job:
        return RedirectResponse(job["redirect"], 303, {**PRIVATE, "referrer-policy": "no-referrer"})
    spec = await gateway.store.catalog.get(job["function"])
    return progress_page(job, gateway.form(spec).shape if spec and spec.public else None)


async def cancel(gateway: Gateway, request: Request) -> Response:
    refuse_other_sites(request, gateway.store.settings.origins)
    job = await find(gateway, request)
    spec = await gateway.store.catalog.get(job["function"])
    if not (spec and spec.public):
        gateway.require_token(request)
    return await _change(request, gateway.store.jobs.cancel, "The job has already ended.")


async def retry(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return await _change(request, gateway.store.jobs.retry, "Only a failed or canceled job can be retried.")


async def _change(request: Request, change: Callable[[str], Awaitable[Checkup | None]], refusal: str) -> Response:
    try:
        job = known(await change(request.path_params["id"]))
    except Refused:
        if not wants_page(request):
            raise Problem(409, refusal) from None
    return to_progress_page(request.path_params["id"]) if wants_page(request) else json_reply(job)


async def find(gateway: Gateway, request: Request) -> Checkup:
    return known(await gateway.store.jobs.checkup(request.path_params["id"]))


def known(found: Found | None) -> Found:
    if found is None:
        raise Problem(404, "There is no job with this id. The link may be incomplete, or the job is no longer kept.")
    return found
