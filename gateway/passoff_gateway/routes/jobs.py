"""Looking at a job. Its id is the only key needed, unless it has an owner or its sender chose that id."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from passoff.model.checkup import Checkup
from passoff.model.messages import _
from passoff.model.origins import parse_origin
from passoff.model.waits import answer_path
from passoff.store import Refused, Store, checkups, control, details, rq_tasks, text
from passoff.store.again import again as post_again
from passoff.store.checkups import Facts
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.auth.owners import action_of
from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.prompts import prompted
from passoff_gateway.gateway import FUNCTION, Gateway
from passoff_gateway.links import link, with_links
from passoff_gateway.pages.formatting import labelled
from passoff_gateway.pages.questions import Asking, asking, lay_out_shown
from passoff_gateway.pages.results import lay_out
from passoff_gateway.pages.words import words_of
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE, json_reply, to_progress_page, wants_page, wants_words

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
    if not wants_text(request):
        return json_reply(await said(gateway, request, await find(gateway, request)))
    facts = await find_facts(gateway, request)
    job = await said(gateway, request, await checkups.checkup_of(gateway.store, facts))
    change = await text.read(gateway.store, facts, pieces_seen(request))
    return json_reply(job | {"text": change} if change else job)


def wants_text(request: Request) -> bool:
    return b"text=1" in request.scope["query_string"]


def pieces_seen(request: Request) -> int:
    given = request.headers.get("last-event-id") or request.query_params.get("after", "")
    return int(given) if re.fullmatch("[0-9]{1,12}", given) else 0


async def said(gateway: Gateway, request: Request, job: Checkup) -> Checkup:
    """In its function's language, and for a script with all the words that go around it."""
    spec = await gateway.store.catalog.known(job["function"])
    job = with_links((language := gateway.languages.of(spec)).checkup(job))
    if not wants_words(request):
        return job
    if (error := job["error"]) and "errors" in error:
        shape = gateway.form(spec).shape if spec and spec.public else None
        job = job | {"error": error | {"errors": labelled(error["errors"], shape, language)}}
    return cast(Checkup, {**job, "words": words_of(job, language)})


async def progress(gateway: Gateway, request: Request) -> Response:
    store, facts = gateway.store, await find_facts(gateway, request)
    job = await checkups.checkup_of(store, facts)
    if "redirect" in job:
        return RedirectResponse(job["redirect"], 303, {**PRIVATE, "referrer-policy": "no-referrer"})
    spec = await store.catalog.get(job["function"])
    owner = await gateway.owners.of(request) if "owner" in facts else None
    may_post = spec and (spec.public or (owner and owner.may_post(spec)))
    shape, language = gateway.form(spec).shape if spec and may_post else None, gateway.languages.of(spec)
    errors = job["error"] and job["error"].get("errors")
    if errors and spec and shape and "from_page" in checkups.config_in(facts):
        snapshot = await checkups.find_snapshot(store, job["id"])
        form = snapshot and await details.stored_form(store, facts, snapshot)
        # One field of JSON can hold more rows than a page can.
        if form is not None and to_json(form).count(b'":') <= MAX_FIELDS:
            action = action_of(spec, is_owned="owner" in facts)
            return await asyncio.to_thread(gateway.pages.failed_form, spec, shape, action, form, errors)
    results = await lay_out(store, facts, job, language, request.query_params)
    question, streamed = await _asking(gateway, request, facts), await text.read(store, facts, 0)
    return gateway.pages.progress(
        language.checkup(job), spec, shape, results, question, streamed, may_cancel=bool(may_post or owner)
    )


async def question(gateway: Gateway, request: Request) -> Response:
    facts = await find_facts(gateway, request)
    spec = await gateway.store.catalog.known(parse_origin(facts["origin"]).function)
    return gateway.pages.question_alone(spec, await _asking(gateway, request, facts))


async def _asking(gateway: Gateway, request: Request, facts: Facts) -> Asking | None:
    if not (wait := facts.get("question")):
        return None
    asked = await prompted(gateway.store, gateway.languages, wait)
    shown = await lay_out_shown(gateway.store, asked, facts["id"], request.query_params)
    return await asking(gateway.store, asked, answer_path(facts["id"], wait["key"]), shown)


async def result(gateway: Gateway, request: Request) -> Response:
    store, facts = gateway.store, await find_facts(gateway, request)
    job = await checkups.checkup_of(store, facts)
    spec = await store.catalog.known(job["function"])
    return gateway.pages.results(
        spec, await lay_out(store, facts, job, gateway.languages.of(spec), request.query_params)
    )


async def cancel(gateway: Gateway, request: Request) -> Response:
    refuse_other_sites(request, gateway.store.settings.origins)
    facts = await find_facts(gateway, request)
    spec = await gateway.store.catalog.get(parse_origin(facts["origin"]).function)
    # Only the token and its owner have found an owned job.
    if not ((spec and spec.public) or "owner" in facts) or "no_cancel" in checkups.config_in(facts):
        gateway.require_token(request)
    return await _change(gateway, request, control.cancel, {"state": _("The job has already ended.")})


async def retry(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    return await _change(gateway, request, partial(control.retry, force=is_forced(request)), _NOT_RETRIED)


async def again(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    job = known(await post_again(gateway.store, request.path_params["id"]))
    if wants_page(request):
        return to_progress_page(job["id"])
    return json_reply(await said(gateway, request, job), 202, {"location": link(f"/checkup/{job['id']}")})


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
    if wants_page(request):
        return to_progress_page(request.path_params["id"])
    return json_reply(await said(gateway, request, job))


async def find(gateway: Gateway, request: Request) -> Checkup:
    try:
        facts = await find_facts(gateway, request)
    except Problem as problem:
        if problem.status != 404 or not gateway.has_token(request):
            raise
        return known(await rq_tasks.find(gateway.store, request.path_params["id"]))
    return await checkups.checkup_of(gateway.store, facts)


async def find_facts(gateway: Gateway, request: Request) -> Facts:
    facts = await checkups.find_facts(gateway.store, request.path_params["id"])
    if facts and checkups.config_in(facts).get("private") and not gateway.has_token(request):
        owner = await gateway.owners.of(request)
        facts = facts if owner and owner.name == facts.get("owner") else None
    facts = known(facts)
    request.scope[FUNCTION] = parse_origin(facts["origin"]).function
    return facts


def known(found: Found | None) -> Found:
    if found is None:
        raise Problem(404, _("There is no job with this id. The link may be incomplete, or the job is no longer kept."))
    return found
