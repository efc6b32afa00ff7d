"""Which other sites' pages may post, and what they may read."""

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from passoff.model.messages import _
from passoff_gateway.problems import Problem

_PREFLIGHT = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"GET, POST"),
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
    if origin and origin != "null":
        detail = _(
            "This service does not take posts from {site}. Its owner can add the site to PASSOFF_ORIGINS.", site=origin
        )
    else:
        detail = _(
            "The page that sent this hides its origin, as it does under {policies}. Its owner can add {cure} to it, "
            "and its site to PASSOFF_ORIGINS.",
            policies="Referrer-Policy: same-origin / no-referrer",
            cure='<meta name="referrer" content="strict-origin">',
        )
    raise Problem(403, detail, headers={"access-control-allow-origin": "*"})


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
        if origin is None or not scope["path"].startswith(("/f/", "/checkup/", "/jobs")):
            return await self._app(scope, receive, send)
        if scope["method"] == "OPTIONS":
            # For every site, so that a refused one gets the 403 that says why. No header gives a page more rights.
            asked = b",".join(value for name, value in scope["headers"] if name == b"access-control-request-headers")
            allowed = [*_PREFLIGHT, (b"access-control-allow-headers", asked or b"*")]
            await send({"type": "http.response.start", "status": 204, "headers": allowed})
            return await send({"type": "http.response.body"})
        if not (scope["path"].startswith("/checkup/") or origin in self._origins or b"*" in self._origins):
            return await self._app(scope, receive, send)

        async def share(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [header for header in message["headers"] if header != _PREFLIGHT[0]]
                # With `*`, a browser shows no reply to a request that had cookies. Nothing is cached.
                message["headers"] = [*headers, _PREFLIGHT[0], _EXPOSED]
            await send(message)

        return await self._app(scope, receive, share)
