"""Takes a post's body off the wire, within its size limit."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import parse_qsl

from multipart import (  # type: ignore[import-untyped]
    parse_options_header,
)
from starlette.requests import Request

from passoff.model.spec import MAX_BODY, FunctionSpec
from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.fields import RawField, decode_fields
from passoff_gateway.forms.names import Pairs, split_name
from passoff_gateway.forms.parts import Parts
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.text import known_charset, too_large, too_many_fields
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.problems import Problem

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

# What `fetch`, `curl -d` and Java send with JSON, unless they are told otherwise.
_MAY_BE_JSON = ("", "text/plain", URLENCODED)
_STARTS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[{`]|\[(?![^\]=&]*\][^&\"]*=))")
_NO_FIELD_NAME = re.compile(r"[{}\"<>\n]|: ")


@dataclass(slots=True)
class Body:
    content: bytes | Pairs
    """JSON, or a form's names and values in the order sent."""
    size: int
    charset: str
    from_program: bool = False
    """It leaves a field out to get its default, and writes numbers in no language. A browser does neither."""
    raw: bytes | None = None

    @property
    def is_large(self) -> bool:
        """A thread costs more than a small form does, but a long list would hold up every other request."""
        return self.size > 4096


def most_text(shape: Shape, spec: FunctionSpec) -> int:
    """How much of a body is held in memory. Only files go straight to storage."""
    return min(spec.max_body, MAX_BODY) if shape.holds_file and not spec.raw else spec.max_body


async def read_body(request: Request, shape: Shape, spec: FunctionSpec, uploads: Uploads) -> Body:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    is_json = media_type == "application/json" or media_type.endswith("+json")
    if not is_json and media_type not in (*_MAY_BE_JSON, MULTIPART):
        raise _unsupported()
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Problem(415, "Send the body uncompressed.", headers={"accept-encoding": "identity"})
    charset, max_text = known_charset(options.get("charset", "UTF-8")), most_text(shape, spec)
    if media_type == MULTIPART:
        parts, kept = Parts(shape, uploads, charset, max_text), list[bytes]()
        chunks = _chunks(request, spec.max_body)
        fields = await parts.read(_keeping(chunks, kept) if spec.raw else chunks, options.get("boundary", ""))
        data, size = b"".join(kept), parts.text_size
    else:
        data = b"".join([chunk async for chunk in _chunks(request, max_text)])
        if is_json or _STARTS_AS_JSON.match(data) or (not data and media_type != URLENCODED):
            # With no body, it is `curl -X POST` to a function that needs no fields.
            return Body(data or (b"" if is_json else b"{}"), len(data), charset, raw=data if spec.raw else None)
        if media_type != URLENCODED:
            raise _unsupported()
        fields, size = _parse_urlencoded(data), len(data)
    has_files = media_type == MULTIPART and any(field.is_file for field in fields)
    pairs = (
        await asyncio.to_thread(decode_fields, fields, charset, shape)
        if has_files
        else decode_fields(fields, charset, shape)
    )
    if media_type == URLENCODED and data.strip() and _is_no_form(data, pairs, shape):
        raise Problem(415, f"The body is not {URLENCODED}, as its Content-Type says. JSON needs application/json.")
    return Body(pairs, size, charset, request.headers.get("passoff-absent") == "default", data if spec.raw else None)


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


async def _keeping(chunks: AsyncIterator[bytes], kept: list[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        kept.append(chunk)
        yield chunk


def _parse_urlencoded(data: bytes) -> list[RawField]:
    try:
        # Parsed as bytes, so that raw and percent-encoded bytes meet the same strict decoding.
        pairs = parse_qsl(data.decode("latin-1"), keep_blank_values=True, encoding="latin-1", max_num_fields=MAX_FIELDS)
    except ValueError:
        raise too_many_fields() from None
    return [RawField(name.encode("latin-1"), text.encode("latin-1")) for name, text in pairs]


def _is_no_form(data: bytes, pairs: Pairs, shape: Shape) -> bool:
    """Any text passes for a form of unknown fields, which would run with the defaults."""
    if b"=" in data and not (pairs and _NO_FIELD_NAME.search(pairs[0][0])):
        return False
    return not any(split_name(name, shape.names)[0][0] in shape.names for name, _ in pairs)


def _unsupported() -> Problem:
    return Problem(415, f"Send the body with a Content-Type of application/json, {URLENCODED} or {MULTIPART}.")
