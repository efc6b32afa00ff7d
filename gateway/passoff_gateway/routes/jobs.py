"""Looking at a job. Its id is the only key needed, unless its sender chose that id."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from passoff.model.checkup import Checkup
from passoff.model.origins import parse_origin
from passoff.store import Refused, Store, checkups, control
from passoff.store.checkups import Facts
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import progress_page
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE, json_reply, to_progress_page, wants_page

Found = TypeVar("Found")
Change = Callable[[Store, str], Awaitable[Checkup | None]]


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
    facts = await find_facts(gateway, request)
    spec = await gateway.store.catalog.get(parse_origin(facts["origin"]).function)
    if not (spec and spec.public):
        gateway.require_token(request)
    return await _change(gateway, request, control.cancel, "The job has already ended.")


async def retry(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return await _change(gateway, request, control.retry, "Only a failed or canceled job can be retried.")


async def _change(gateway: Gateway, request: Request, change: Change, refusal: str) -> Response:
    try:
        job = known(await change(gateway.store, request.path_params["id"]))
    except Refused:
        if not wants_page(request):
            raise Problem(409, refusal) from None
    return to_progress_page(request.path_params["id"]) if wants_page(request) else json_reply(job)


async def find(gateway: Gateway, request: Request) -> Checkup:
    return await checkups.checkup_of(gateway.store, await find_facts(gateway, request))


async def find_facts(gateway: Gateway, request: Request) -> Facts:
    facts = await checkups.find_facts(gateway.store, request.path_params["id"])
    is_hidden = facts and checkups.config_in(facts).get("private") and not gateway.has_token(request)
    return known(None if is_hidden else facts)


def known(found: Found | None) -> Found:
    if found is None:
        raise Problem(404, "There is no job with this id. The link may be incomplete, or the job is no longer kept.")
    return found
