"""JSON replies, and the headers that every reply carries."""

import re
from collections.abc import Mapping

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

_ACCEPTS_HTML = re.compile(r"text/html(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


def wants_page(request: Request) -> bool:
    return _ACCEPTS_HTML.search(request.headers.get("accept", "")) is not None


def json_reply(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None, media_type: str = "application/json"
) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, {**PRIVATE, **(headers or {})}, media_type)


def to_progress_page(job_id: str) -> Response:
    return Response(status_code=303, headers={**PRIVATE, "location": f"/jobs/{job_id}"})
