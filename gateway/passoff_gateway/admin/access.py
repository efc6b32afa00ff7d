"""Who may use the dashboard: signing in and out, and the guard on every other route."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from passoff_gateway.addresses import address_of
from passoff_gateway.admin.render import page
from passoff_gateway.auth.origins import is_own
from passoff_gateway.auth.passes import COOKIE_SECONDS
from passoff_gateway.gateway import Gateway
from passoff_gateway.links import link
from passoff_gateway.problems import Problem
from passoff_gateway.replies import see, wants_page

Endpoint = Callable[[Gateway, Request], Awaitable[Response]]

COOKIE = "passoff_admin"

_MAX_SIGN_IN = 16 * 1024
_OWN_PAGE = re.compile(r"/admin(/failures|/tasks|/run/[\w-]+|/jobs(/[\w-]+)?)?(\?[\w=&%.+~*-]*)?", re.ASCII)


def guarded(endpoint: Endpoint) -> Endpoint:
    return partial(_guard, endpoint)


async def _guard(endpoint: Endpoint, gateway: Gateway, request: Request) -> Response:
    has_token = gateway.has_token(request)
    if not has_token and not _has_cookie(gateway, request):
        query = request.scope["query_string"].decode("latin-1")
        return _ask_for_token(request, f"{request.scope['path']}?{query}".removesuffix("?"))
    if request.method == "POST":
        _refuse_other_sites(request, by_cookie=not has_token)
    return await endpoint(gateway, request)


async def sign_in(gateway: Gateway, request: Request) -> Response:
    if request.method == "POST":
        _refuse_other_sites(request, by_cookie=False)
        with gateway.holdings.hold(address_of(request.scope), _MAX_SIGN_IN):
            form = await _read_form(request)
        destination = form.get("next", "")
        if not gateway.is_token(request, form.get("token", "").strip().encode()):
            return _ask_for_token(request, destination, "That is not the token.")
        return _admit(gateway, request, destination)
    link = request.query_params.get("pass")
    if link and gateway.passes.accepts("link", link):
        return _admit(gateway, request, "/admin")
    if _has_cookie(gateway, request):
        return see("/admin")
    return _ask_for_token(request, "/admin", link and "That link no longer works. Use the token.")


async def sign_out(gateway: Gateway, request: Request) -> Response:
    return _with_cookie(see("/admin"), request, "", 0)


def _has_cookie(gateway: Gateway, request: Request) -> bool:
    return gateway.passes.accepts("cookie", request.cookies.get(COOKIE, ""))


def _refuse_other_sites(request: Request, *, by_cookie: bool) -> None:
    """PASSOFF_ORIGINS lets a site post forms, not run the service. SameSite alone would trust sibling hosts and ports.

    The header gets no exception, since a proxy may add it to all that a signed-in browser sends.
    """
    from_browser = by_cookie or "origin" in request.headers or "sec-fetch-site" in request.headers
    if from_browser and not is_own(request):
        raise Problem(403, "The dashboard takes posts only from its own pages.")


def _ask_for_token(request: Request, destination: str, error: str | None = None) -> Response:
    challenge = {"www-authenticate": "Bearer"}
    if not wants_page(request):
        raise Problem(401, error or "Sign in, or send the token as 'Authorization: Bearer TOKEN'.", headers=challenge)
    return page("sign_in.html", 401, challenge, destination=_own_page(destination), error=error)


def _admit(gateway: Gateway, request: Request, destination: str) -> Response:
    value = gateway.passes.issue("cookie", COOKIE_SECONDS)
    return _with_cookie(see(_own_page(destination)), request, value, COOKIE_SECONDS)


def _own_page(destination: str) -> str:
    return destination if _OWN_PAGE.fullmatch(destination) else "/admin"


def _with_cookie(reply: Response, request: Request, value: str, seconds: int) -> Response:
    # The browser's Origin tells of HTTPS even behind a proxy whose X-Forwarded-Proto is not trusted.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    # Lax, so that a link to a job in an alert opens signed in. No GET changes a job or a queue.
    reply.set_cookie(COOKIE, value, seconds, path=link("/admin"), secure=secure, httponly=True, samesite="lax")
    return reply


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_SIGN_IN:
            raise Problem(413, "That is too long to be the token.")
    return dict(parse_qsl(body.decode(errors="replace")))
