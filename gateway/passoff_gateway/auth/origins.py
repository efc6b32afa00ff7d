"""Which other sites' pages may post, and what they may read."""

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from passoff_gateway.problems import Problem

_PREFLIGHT = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"authorization, content-type, idempotency-key, prefer"),
    (b"access-control-max-age", b"7200"),
]
_EXPOSED = (b"access-control-expose-headers", b"location, retry-after")


def refuse_other_sites(request: Request, origins: frozenset[str]) -> None:
    """CORS only hides a reply. A form on any site can still post, so the post itself has to be refused."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if origin in origins or "*" in origins or is_own(request):
        return
    if origin is None and site is None:
        return  # Not a browser.
    named = origin if origin and origin != "null" else "a page that hides its origin"
    raise Problem(
        403,
        f"This service does not take posts from {named}. Its owner can add the site to PASSOFF_ORIGINS.",
        headers={"access-control-allow-origin": "*"},
    )


def is_own(request: Request) -> bool:
    """Whether one of the gateway's own pages sent this. Browsers send Sec-Fetch-Site only to HTTPS and to loopback."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


class SharedReplies:
    """Adds CORS headers, to refusals too. A checkup is open to any site, since its id is the key."""

    def __init__(self, app: ASGIApp, origins: frozenset[str]) -> None:
        self._app = app
        self._origins = {origin.encode() for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = next((value for name, value in scope.get("headers", ()) if name == b"origin"), None)
        if origin is None or not scope["path"].startswith(("/f/", "/checkup/", "/jobs/")):
            return await self._app(scope, receive, send)
        if scope["method"] == "OPTIONS":
            # For every site, so that a refused one gets the 403 that says why.
            await send({"type": "http.response.start", "status": 204, "headers": _PREFLIGHT})
            return await send({"type": "http.response.body"})
        if not (scope["path"].startswith("/checkup/") or origin in self._origins or b"*" in self._origins):
            return await self._app(scope, receive, send)

        async def share(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [header for header in message["headers"] if header != _PREFLIGHT[0]]
                # `*` is enough: no cookie counts here, and nothing is cached.
                message["headers"] = [*headers, _PREFLIGHT[0], _EXPOSED]
            await send(message)

        return await self._app(scope, receive, share)
