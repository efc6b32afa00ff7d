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
from passoff_gateway.problems import Problem, unavailable
from passoff_gateway.replies import PRIVATE, json_reply, wants_page

MAX_WAIT = 300

_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)


async def function(gateway: Gateway, request: Request) -> Response:
    spec = await gateway.function(request)
    form = gateway.form(spec)
    if request.method != "POST":
        return form_page(spec, form.shape)
    body = await read_body(request, spec.max_body)
    try:
        checkup = await gateway.store.jobs.post(Post(spec, await form.read(body)))
    except (Problem, Refused, StoreAway) as error:
        problem = error if isinstance(error, Problem) else unavailable(error)
        if wants_page(request) and isinstance(body.content, list) and problem.status in (422, 503):
            return await asyncio.to_thread(refused_form_page, spec, form.shape, body.content, problem)
        raise
    return await _accepted(gateway, request, checkup)


async def _accepted(gateway: Gateway, request: Request, checkup: Checkup) -> Response:
    if wants_page(request):
        return Response(status_code=303, headers={**PRIVATE, "location": f"/jobs/{checkup['id']}"})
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
