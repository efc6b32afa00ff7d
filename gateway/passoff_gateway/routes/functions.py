"""A function's form, and posting to it."""

import asyncio
import re
from contextlib import aclosing, suppress
from functools import lru_cache
from ipaddress import IPv6Address, IPv6Network

from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import ENDS, Checkup
from passoff.store import Refused, StoreAway, checkups, posting
from passoff.store.posting import Post
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.forms.body import read_body
from passoff_gateway.forms.job_options import read_options
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.views import form_page, refused_form_page
from passoff_gateway.problems import Problem, from_store
from passoff_gateway.replies import json_reply, to_progress_page, wants_page

MAX_WAIT = 300

# A larger post is worth a round trip to Redis, to refuse it before it is read.
_SMALL_POST = 64 * 1024

_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)


async def function(gateway: Gateway, request: Request) -> Response:
    if request.method == "POST":
        refuse_other_sites(request, gateway.store.settings.origins)
    spec = await gateway.function(request)
    form = gateway.form(spec)
    if request.method != "POST":
        return form_page(spec, form.shape)
    post = Post(spec, {}, trusted=gateway.has_token(request), idempotency_key=_idempotency_key(request))
    can_sign = gateway.store.settings.webhook_secret is not None
    post.options = read_options(request, trusted=post.trusted, takes_files=form.shape.holds_file, can_sign=can_sign)
    post.sender = None if post.trusted else _sender(request)
    if int(request.headers.get("content-length", _SMALL_POST + 1)) > _SMALL_POST:
        await posting.check_room(gateway.store, post)
        post.sender = None
    async with Uploads(gateway.store, post.id) as uploads:
        body = await read_body(request, form.shape, spec.max_body, uploads)
        try:
            post.form, post.form_key = await form.read(body)
            checkup = await _post(gateway, post, uploads)
        except (Problem, Refused, StoreAway) as error:
            problem = error if isinstance(error, Problem) else from_store(error)
            if wants_page(request) and isinstance(body.content, list) and problem.status in (422, 429, 503):
                return await asyncio.to_thread(refused_form_page, spec, form.shape, body.content, problem)
            raise
    return await _accepted(gateway, request, checkup)


async def _post(gateway: Gateway, post: Post, uploads: Uploads) -> Checkup:
    # If Redis does not answer, the job may exist. The files then stay, and Redis knows whether they are wanted.
    post.has_files = uploads.owned = uploads.count > 0
    try:
        checkup = await posting.submit(gateway.store, post)
    except Refused:
        uploads.owned = False
        raise
    uploads.owned = checkup["id"] == post.id
    return checkup


def _sender(request: Request) -> str:
    return _address_block(request.client.host if request.client else "")


@lru_cache(maxsize=1024)
def _address_block(host: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        address = IPv6Address(host)
    except ValueError:
        return host[:64]
    return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))


def _idempotency_key(request: Request) -> str | None:
    # The standard puts the key in quotes, and most clients leave them out.
    return request.headers.get("idempotency-key", "").strip('" ') or None


async def _accepted(gateway: Gateway, request: Request, checkup: Checkup) -> Response:
    if wants_page(request):
        return to_progress_page(checkup["id"])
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
        async with aclosing(checkups.follow(gateway.store, checkup["id"])) as changes, gateway.waits.at_most(seconds):
            async for change in changes:
                checkup = checkup | change
                if checkup["status"] in ENDS:
                    break
    return checkup
