import asyncio
import time
from dataclasses import dataclass

import httpx

from passoff import Fail, limit

MOST_REDIRECTS = 5

# No connection is kept, since a list is mostly of different hosts. Sizes are those on the wire, so nothing is inflated.
client = httpx.AsyncClient(
    timeout=None,
    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
    headers={"Accept-Encoding": "identity"},
)


@dataclass
class Request:
    url: str
    per_host: int
    seconds: float
    max_bytes: int


@dataclass
class Page:
    status: int
    size: int
    content_type: str
    seconds: float


async def fetch(request: Request) -> Page:
    """Whatever this raises becomes a row of the report."""
    url = checked(request.url)
    for _ in range(MOST_REDIRECTS + 1):
        # The clock starts after the wait for a turn.
        async with limit(f"host {url.host}", at_once=request.per_host):
            try:
                async with asyncio.timeout(request.seconds):
                    page, location = await get(url, request.max_bytes)
            except TimeoutError:
                raise Fail(f"No answer within {request.seconds:g} s") from None
            except httpx.HTTPError as error:
                raise Fail(f"{type(error).__name__}: {error}") from None
        if not location:
            return page
        url = checked(str(url.join(location)))
    raise Fail(f"More than {MOST_REDIRECTS} redirects")


def checked(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or len(text.split()) > 1:
        raise Fail("Not one http or https URL")
    return url


async def get(url: httpx.URL, max_bytes: int) -> tuple[Page, str | None]:
    began, size = time.monotonic(), 0
    # A request of our own making carries none of the cookies that the client has been sent.
    reply = await client.send(httpx.Request("GET", url, headers=client.headers), stream=True)
    try:
        async for chunk in reply.aiter_raw():
            if (size := size + len(chunk)) > max_bytes:
                raise Fail(f"Larger than {max_bytes:,} bytes")
    finally:
        await reply.aclose()
        client.cookies.clear()
    content_type = reply.headers.get("content-type", "")[:200]
    page = Page(reply.status_code, size, content_type, round(time.monotonic() - began, 3))
    return page, reply.headers["location"] if reply.has_redirect_location else None
