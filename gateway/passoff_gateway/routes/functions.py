"""A function's form, and posting to it."""

import asyncio
import re
from contextlib import aclosing, suppress

from starlette.requests import Request
from starlette.responses import Response

from passoff.checkup import ENDS, Checkup
from passoff.store import Post, Refused, StoreAway
from passoff_gateway.forms.body import read_body
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import form_page, refused_form_page
from passoff_gateway.problems import Problem, from_store
from passoff_gateway.replies import json_reply, to_progress_page, wants_page

MAX_WAIT = 300

_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)


async def function(gateway: Gateway, request: Request) -> Response:
    spec = await gateway.function(request)
    form = gateway.form(spec)
    if request.method != "POST":
        return form_page(spec, form.shape)
    body = await read_body(request, spec.max_body)
    try:
        post = Post(spec, await form.read(body), _idempotency_key(request), gateway.has_token(request))
        checkup = await gateway.store.jobs.post(post)
    except (Problem, Refused, StoreAway) as error:
        problem = error if isinstance(error, Problem) else from_store(error)
        if wants_page(request) and isinstance(body.content, list) and problem.status in (422, 503):
            return await asyncio.to_thread(refused_form_page, spec, form.shape, body.content, problem)
        raise
    return await _accepted(gateway, request, checkup)


def _idempotency_key(request: Request) -> str | None:
    # The standard puts the key in quotes, and most clients leave them out.
    return request.headers.get("idempotency-key", "").strip('" ') or None


async def _accepted(gateway: Gateway, request: Request, checkup: Checkup) -> Response:
    if wants_page(request):
        return to_progress_page(checkup)
    location = f"/checkup/{checkup['id']}"
    if seconds := _preferred_wait(request):
        checkup = await _wait_for_end(gateway, checkup, seconds)
        if checkup["status"] in ENDS:
            return json_reply(checkup, 200, {"content-location": location})
    return json_reply(checkup, 202, {"location": location})


def _preferred_wait(request: Request) -> float:
    match = _PREFER_WAIT.search(",".join(request.headers.getlist("prefer")))
    return min(float(match[1]), MAX_WAIT) if match else 0


async def _wait_for_end(gateway: Gateway, checkup: Checkup, seconds: float) -> Checkup:
    # The job is accepted by now. A 503 would invite the caller to post it a second time.
    with suppress(TimeoutError, StoreAway):
        async with aclosing(gateway.store.jobs.follow(checkup["id"])) as changes, gateway.waits.at_most(seconds):
            async for change in changes:
                checkup = change
    return checkup
