"""Looking at a job. Its id is the only key needed, unless its sender chose that id."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from passoff.model.checkup import Checkup
from passoff.model.origins import parse_origin
from passoff.store import Refused, Store, checkups, control
from passoff.store.again import again as post_again
from passoff.store.checkups import Facts
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import progress_page
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE, json_reply, to_progress_page, wants_page

Found = TypeVar("Found")
Change = Callable[[Store, str], Awaitable[Checkup | None]]

NO_RETRY = {
    "closing": "Its cleanup is still running.",
    "undone": "It has steps that were undone, or that failed to be, and a retry would go on as if all were done.",
    "steps": "It ran steps after its failure or cancel, and a retry would go on as if it had not.",
    "secrets": "Its form had secrets, which have been erased.",
}
_REMEDY = "Start it afresh with `again`, or resume it all the same with `force`."
_NOT_RETRIED = {
    "state": "Only a failed or canceled job can be retried.",
    "closing": f"The job was not retried. {NO_RETRY['closing']} Try again once that is done.",
    "secrets": f"The job was not retried. {NO_RETRY['secrets']} Post it anew.",
    **{reason: f"The job was not retried. {NO_RETRY[reason]} {_REMEDY}" for reason in ("undone", "steps")},
}
_FLAG = TypeAdapter(bool)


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
    if not (spec and spec.public) or "no_cancel" in checkups.config_in(facts):
        gateway.require_token(request)
    return await _change(gateway, request, control.cancel, {"state": "The job has already ended."})


async def retry(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return await _change(gateway, request, partial(control.retry, force=is_forced(request)), _NOT_RETRIED)


async def again(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    job = known(await post_again(gateway.store, request.path_params["id"]))
    if wants_page(request):
        return to_progress_page(job["id"])
    return json_reply(job, 202, {"location": f"/checkup/{job['id']}"})


def is_forced(request: Request) -> bool:
    try:
        return _FLAG.validate_python(request.query_params.get("force", "false") or "true")
    except ValidationError:
        raise Problem(422, "The parameter force must be true or false.") from None


async def _change(gateway: Gateway, request: Request, change: Change, refusals: dict[str, str]) -> Response:
    try:
        job = known(await change(gateway.store, request.path_params["id"]))
    except Refused as refused:
        if refused.reason not in refusals:
            raise
        if not wants_page(request) or refused.reason != "state":
            raise Problem(409, refusals[refused.reason]) from None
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
