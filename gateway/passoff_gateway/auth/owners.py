"""Whose a request is: a ticket's, or that of whoever is signed in to the app in which the gateway is mounted."""

import inspect
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, urlencode
from uuid import UUID

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from passoff.model.messages import _
from passoff.model.options import owner_name
from passoff.model.spec import FunctionSpec
from passoff.model.tickets import Ticket, looks_like_ticket, read_ticket
from passoff_gateway.addresses import address_of
from passoff_gateway.auth.guesses import Guesses
from passoff_gateway.auth.origins import is_own
from passoff_gateway.links import link
from passoff_gateway.problems import Problem
from passoff_gateway.replies import PRIVATE, wants_page

Identify = Callable[[Request], Awaitable[str | int | UUID | None] | str | int | UUID | None]

COOKIE = "passoff_ticket"
BAD_TICKET = _("This link has expired, or is not meant for this form. Go back to the site, and open it again.")


@dataclass(frozen=True, slots=True)
class Owner:
    name: str
    functions: frozenset[str]
    is_signed_in: bool = False

    def may_post(self, spec: FunctionSpec) -> bool:
        return spec.name in self.functions or (self.is_signed_in and spec.public)


class Owners:
    def __init__(
        self, token: str, guesses: Guesses, origins: frozenset[str], identify: Identify | None, functions: Iterable[str]
    ) -> None:
        self._token, self._guesses, self._origins = token, guesses, origins
        self._identify, self._functions = identify, frozenset(functions)

    async def of(self, request: Request) -> Owner | None:
        if (text := sent_ticket(request)) is None:
            if not (self._identify or "cookie" in request.headers) or not self._is_meant(request):
                return None
            if self._identify and (name := await self._signed_in(self._identify, request)):
                return Owner(name, self._functions, is_signed_in=True)
            text = request.cookies.get(COOKIE)
        ticket = self.ticket(request, text) if text else None
        return Owner(ticket.owner, ticket.functions) if ticket else None

    def ticket(self, request: Request, text: str) -> Ticket | None:
        """None unless it is good now. To forge one is to guess the token, and counts as that."""
        self._guesses.admit(address := address_of(request.scope))
        if not (ticket := read_ticket(self._token, text)):
            self._guesses.note_wrong(address, text.encode())
        return None if not ticket or ticket.has_expired else ticket

    def _is_meant(self, request: Request) -> bool:
        """A browser adds its cookies to any site's post, and `PASSOFF_ORIGINS=*` lets that in."""
        origin = request.headers.get("origin")
        is_from_a_page = origin is not None or "sec-fetch-site" in request.headers
        return request.method != "POST" or not is_from_a_page or origin in self._origins - {"*"} or is_own(request)

    @staticmethod
    async def _signed_in(identify: Identify, request: Request) -> str | None:
        found = (
            identify(request) if inspect.iscoroutinefunction(identify) else await run_in_threadpool(identify, request)
        )
        name = await found if inspect.isawaitable(found) else found
        # False is what `user.is_authenticated and user.id` gives.
        return None if name is None or name is False or name == "" else owner_name(name)


def sent_ticket(request: Request) -> str | None:
    """One that the request names itself, as no cookie does."""
    if looks_like_ticket(bearer := request.headers.get("authorization", "")[7:].strip()):
        return bearer
    return request.query_params.get("ticket") if b"ticket=" in request.scope["query_string"] else None


def action_of(spec: FunctionSpec, *, is_owned: bool) -> str:
    """Where a generated form posts. By then, the cookie or the session for which it was drawn may be gone."""
    return f"/f/{spec.name}" + "?owned" * is_owned


def wants_an_owner(request: Request) -> bool:
    return request.scope["query_string"] == b"owned" or sent_ticket(request) is not None


async def trade_for_cookie(owners: Owners, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """For a request with `?ticket=`. An address gets copied and shared, so a browser's is cleaned of it at once."""
    request, ticket = Request(scope), None
    if wants_page(request) and (text := request.query_params.get("ticket")):
        with suppress(Problem):
            ticket = owners.ticket(request, text)
    if not ticket:
        return await app(scope, receive, send)
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "ticket"])
    clean = Response(
        None, 303, {**PRIVATE, "location": f"{link('/' + quote(scope['path'].lstrip('/')))}?{query}".removesuffix("?")}
    )
    lasts, is_secure = int(ticket.until - time.time()) + 1, scope["scheme"] == "https"
    clean.set_cookie(COOKIE, str(text), lasts, path=link("") or "/", secure=is_secure, httponly=True, samesite="lax")
    if request.method == "GET":
        return await clean(scope, receive, send)

    async def with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], clean.raw_headers[-1]]
        await send(message)

    return await app(scope, receive, with_cookie)
