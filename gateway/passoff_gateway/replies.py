"""JSON replies, and the headers that every reply carries."""

import re
from collections.abc import Mapping

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from passoff_gateway.links import link

PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

_PRIVATE_ENCODED = [(name.encode(), value.encode()) for name, value in PRIVATE.items()]
_ACCEPTS_HTML = re.compile(r"text/html(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)
_JAVAS_DEFAULT = "text/html, image/gif, image/jpeg"


def wants_page(request: Request) -> bool:
    accept = request.headers.get("accept", "")
    if not _ACCEPTS_HTML.search(accept) or accept.startswith(_JAVAS_DEFAULT):
        return False
    return "json" not in request.headers.get("content-type", "").partition(";")[0].lower()


def wants_words(request: Request) -> bool:
    """The scripts ask for all that they show."""
    return b"words=1" in request.scope["query_string"]


class _Json(Response):
    """With its usual headers encoded once, since most replies are of this kind."""

    background = None

    def __init__(self, body: bytes, status: int, more_headers: list[tuple[bytes, bytes]]) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [*_PRIVATE_ENCODED, (b"content-length", b"%d" % len(body)), *more_headers]


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    more = [(b"content-type", b"application/json")]
    if headers:
        more += [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
    return _Json(to_json(content, inf_nan_mode="null"), status, more)


def see(path: str) -> Response:
    return Response(status_code=303, headers={**PRIVATE, "location": link(path)})


def to_progress_page(job_id: str) -> Response:
    return see(f"/jobs/{job_id}")
