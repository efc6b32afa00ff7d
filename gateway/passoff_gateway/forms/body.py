"""Takes a post's body off the wire, within its size limit."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import parse_qsl

from multipart import (  # type: ignore[import-untyped]
    parse_options_header,
)
from starlette.requests import Request

from passoff.model.spec import MAX_BODY
from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.names import Pairs
from passoff_gateway.forms.parts import Parts
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.text import decode, known_charset, too_large
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.problems import Problem

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


@dataclass(slots=True)
class Body:
    content: str | Pairs
    """JSON text, or a form's names and values in the order sent."""
    size: int
    absent_is_default: bool = False
    """Asked for by a program. From a browser, an absent checkbox is unticked and an absent list is empty."""

    @property
    def is_large(self) -> bool:
        """A thread costs more than a small form does, but a long list would hold up every other request."""
        return self.size > 4096


def most_text(shape: Shape, max_body: int) -> int:
    """How much of a body is held in memory. Only files go straight to storage."""
    return min(max_body, MAX_BODY) if shape.holds_file else max_body


async def read_body(request: Request, shape: Shape, max_body: int, uploads: Uploads) -> Body:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    is_json = media_type == "application/json" or media_type.endswith("+json")
    if media_type and not is_json and media_type not in (URLENCODED, MULTIPART):
        raise _unsupported()
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Problem(415, "Send the body uncompressed.", headers={"accept-encoding": "identity"})
    charset = known_charset(options.get("charset", "UTF-8"))
    absent_is_default = request.headers.get("passoff-absent") == "default"
    max_text = most_text(shape, max_body)
    if media_type == MULTIPART:
        parts = Parts(shape, uploads, charset, max_text)
        return Body(
            await parts.read(_chunks(request, max_body), options.get("boundary", "")),
            parts.text_size,
            absent_is_default,
        )
    data = b"".join([chunk async for chunk in _chunks(request, max_text)])
    if is_json:
        return Body(decode(data, charset).removeprefix("\ufeff"), len(data))
    if media_type == URLENCODED:
        return Body(_parse_urlencoded(data, charset), len(data), absent_is_default)
    if data:
        raise _unsupported()
    return Body("{}", 0)  # `curl -X POST`, to a function that needs no fields.


async def _chunks(request: Request, max_body: int) -> AsyncIterator[bytes]:
    size = 0
    if int(request.headers.get("content-length", 0)) > max_body:
        raise too_large(max_body)
    async for chunk in request.stream():
        size += len(chunk)
        if size > max_body:
            raise too_large(max_body)
        if chunk:
            yield chunk


def _parse_urlencoded(data: bytes, charset: str) -> Pairs:
    try:
        # Parsed as bytes, so that raw and percent-encoded bytes meet the same strict decoding.
        pairs = parse_qsl(data.decode("latin-1"), keep_blank_values=True, encoding="latin-1", max_num_fields=MAX_FIELDS)
    except ValueError:
        raise Problem(413, f"A form may have at most {MAX_FIELDS} fields.") from None
    return [(decode(name.encode("latin-1"), charset), decode(text.encode("latin-1"), charset)) for name, text in pairs]


def _unsupported() -> Problem:
    return Problem(415, f"Send the body with a Content-Type of application/json, {URLENCODED} or {MULTIPART}.")
