"""A function's form, and posting to it."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress

from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import ENDS, Checkup
from passoff.model.options import JobOptions
from passoff.model.request import Headers
from passoff.model.request import Request as KeptRequest
from passoff.model.spec import FunctionSpec
from passoff.store import Refused, StoreAway, checkups, posting
from passoff.store.errors import HistoryAway
from passoff.store.posting import Post
from passoff_gateway.auth.origins import refuse_other_sites
from passoff_gateway.auth.owners import action_of
from passoff_gateway.forms.body import Body, most_text, read_body
from passoff_gateway.forms.job_options import read_options
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.gateway import Gateway
from passoff_gateway.links import link, with_links
from passoff_gateway.problems import Problem, from_store
from passoff_gateway.replies import json_reply, to_progress_page, wants_page

MAX_WAIT = 300

# A larger post is worth a round trip to Redis, to refuse it before it is read.
_SMALL_POST = 64 * 1024

_NOTHING = nullcontext()
_PREFER_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+)', re.IGNORECASE)


async def function(gateway: Gateway, request: Request) -> Response:
    if request.method == "POST":
        refuse_other_sites(request, gateway.store.settings.origins)
    sender = gateway.anonymous_address(request)
    spec, owner = await gateway.function(request, trusted=not sender)
    action = action_of(spec, is_owned=bool(owner))
    if request.method != "POST":
        return gateway.pages.form(spec, gateway.form(spec).shape, action)
    size = _declared_size(request)
    most = most_text(gateway.form(spec).shape, spec)
    with gateway.holdings.hold(sender, most if size is None else min(size, most)):
        accepted = await accept(gateway, request, spec, sender, action, owner)
        return accepted if isinstance(accepted, Response) else await _accepted(gateway, request, spec, accepted)


async def accept(
    gateway: Gateway, request: Request, spec: FunctionSpec, sender: str | None, action: str, owner: str | None = None
) -> Checkup | Response:
    """Makes a job of the request's body. A browser that is refused gets its form back, which posts to `action`."""
    store, form, body = gateway.store, gateway.form(spec), None
    post = Post(spec, {}, trusted=not sender, idempotency_key=_idempotency_key(request), sender=sender)
    post.digest_key, can_sign = gateway.digest_key, store.settings.webhook_secret is not None
    post.options = read_options(request, trusted=post.trusted, takes_files=form.shape.holds_file, can_sign=can_sign)
    if owner:
        post.options = JobOptions(owner=owner)
    try:
        async with _reserving(gateway, request, post), Uploads(store, post.id, anonymous=bool(sender)) as uploads:
            body = await read_body(request, form.shape, spec, uploads)
            async with gateway.large_posts if body.is_large else _NOTHING:
                post.form, post.form_key, post.readings = await form.read(body)
                post.from_page = bool(sender) and isinstance(body.content, list) and wants_page(request)
                if body.raw is not None:
                    post.request = KeptRequest(Headers(request.headers.items()), body.raw)
                if not gateway.tracing:
                    return await _post(gateway, post, uploads, body)
                with gateway.tracing(spec.name, request.headers) as post.trace:
                    return await _post(gateway, post, uploads, body)
    except (Problem, Refused, StoreAway) as error:
        if isinstance(error, Refused):
            gateway.refusals.note(error.reason)
        problem = error if isinstance(error, Problem) else from_store(error)
        if body and wants_page(request) and isinstance(body.content, list) and problem.status in (422, 429, 503):
            return await asyncio.to_thread(gateway.pages.refused_form, spec, form.shape, action, body.content, problem)
        raise


def _declared_size(request: Request) -> int | None:
    """None for a body that comes in chunks."""
    if length := request.headers.get("content-length"):
        return int(length)
    return None if "transfer-encoding" in request.headers else 0


def _reserving(gateway: Gateway, request: Request, post: Post) -> AbstractAsyncContextManager[None]:
    if (size := _declared_size(request)) is None:
        return posting.reserving(gateway.store, post, post.spec.max_body)
    if size <= _SMALL_POST or size > post.spec.max_body:
        return _NOTHING
    if (space := gateway.store.disk.of_files()) and not space.has_room(size, anonymous=bool(post.sender)):
        raise Refused({"refused": "disk"})
    return posting.reserving(gateway.store, post, size)


async def _post(gateway: Gateway, post: Post, uploads: Uploads, body: Body) -> Checkup:
    # If Redis does not answer, the job may exist. The files then stay, and Redis knows whether they are wanted.
    post.has_files = uploads.owned = uploads.count > 0
    post.uploaded = uploads.size
    try:
        checkup = await posting.submit(gateway.store, post, is_large=body.is_large)
    except (Refused, HistoryAway):
        uploads.owned = False
        raise
    uploads.owned = checkup["id"] == post.id
    return checkup


def _idempotency_key(request: Request) -> str | None:
    # The standard puts the key in quotes, and most clients leave them out.
    return request.headers.get("idempotency-key", "").strip('" ') or None


async def _accepted(gateway: Gateway, request: Request, spec: FunctionSpec, checkup: Checkup) -> Response:
    if wants_page(request):
        return to_progress_page(checkup["id"])
    location, language = link(f"/checkup/{checkup['id']}"), gateway.languages.of(spec)
    if seconds := _preferred_wait(request):
        checkup = await _wait_for_end(gateway, checkup, seconds)
        if checkup["status"] in ENDS:
            return json_reply(with_links(language.checkup(checkup)), 200, {"content-location": location})
    return json_reply(with_links(language.checkup(checkup)), 202, {"location": location})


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
