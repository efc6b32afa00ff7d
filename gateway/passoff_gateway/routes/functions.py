"""Posting to a function."""

import re
from contextlib import aclosing, suppress

from starlette.requests import Request
from starlette.responses import Response

from passoff.checkup import ENDS, Checkup
from passoff.store import Post, StoreAway
from passoff_gateway.forms.body import read_body
from passoff_gateway.gateway import Gateway
from passoff_gateway.replies import PRIVATE, json_reply, wants_page

MAX_WAIT = 300

_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)


async def form(gateway: Gateway, request: Request) -> Response:
    spec = await gateway.function(request)
    body = await read_body(request, spec.max_body)
    checkup = await gateway.store.jobs.post(Post(spec, await gateway.form(spec).read(body)))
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
