"""Takes a post's body off the wire, within its size limit."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from encodings import normalize_encoding
from encodings.aliases import aliases
from urllib.parse import parse_qsl

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    ParserLimitReached,
    PushMultipartParser,
    parse_options_header,
)
from starlette.requests import Request

from passoff_gateway.forms.limits import MAX_FIELDS
from passoff_gateway.forms.text import decode
from passoff_gateway.problems import Problem

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

# Python also has codecs that are no charset, and UTF-7, which can decode to text that has no UTF-8 form.
_NO_CHARSET = {"base64_codec", "bz2_codec", "hex_codec", "mbcs", "quopri_codec", "rot_13", "uu_codec", "zlib_codec"}
_CODECS = set(aliases.values()) - _NO_CHARSET - {"utf_7"}

Pairs = list[tuple[str, str]]


@dataclass(slots=True)
class Body:
    content: str | Pairs
    """JSON text, or a form's names and values in the order sent."""
    size: int


async def read_body(request: Request, max_body: int) -> Body:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    is_json = media_type == "application/json" or media_type.endswith("+json")
    if media_type and not is_json and media_type not in (URLENCODED, MULTIPART):
        raise _unsupported()
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Problem(415, "Send the body uncompressed.", headers={"accept-encoding": "identity"})
    charset = _known_charset(options.get("charset", "UTF-8"))
    chunks = _chunks(request, max_body)
    if media_type == MULTIPART:
        pairs = await _read_multipart(chunks, options.get("boundary", ""), charset)
        return Body(pairs, sum(len(name) + len(value) for name, value in pairs))
    data = b"".join([chunk async for chunk in chunks])
    if is_json:
        return Body(decode(data, charset).removeprefix("\ufeff"), len(data))
    if media_type == URLENCODED:
        return Body(_parse_urlencoded(data, charset), len(data))
    if data:
        raise _unsupported()
    return Body("{}", 0)  # `curl -X POST`, to a function that needs no fields.


async def _chunks(request: Request, max_body: int) -> AsyncIterator[bytes]:
    size = 0
    if int(request.headers.get("content-length", 0)) > max_body:
        raise _too_large(max_body)
    async for chunk in request.stream():
        size += len(chunk)
        if size > max_body:
            raise _too_large(max_body)
        if chunk:
            yield chunk


def _parse_urlencoded(data: bytes, charset: str) -> Pairs:
    try:
        # Parsed as bytes, so that raw and percent-encoded bytes meet the same strict decoding.
        pairs = parse_qsl(data.decode("latin-1"), keep_blank_values=True, encoding="latin-1", max_num_fields=MAX_FIELDS)
    except ValueError:
        raise Problem(413, f"A form may have at most {MAX_FIELDS} fields.") from None
    return [(decode(name.encode("latin-1"), charset), decode(text.encode("latin-1"), charset)) for name, text in pairs]


async def _read_multipart(chunks: AsyncIterator[bytes], boundary: str, charset: str) -> Pairs:
    pairs: Pairs = []
    data = bytearray()
    try:
        with PushMultipartParser(boundary, max_segment_count=MAX_FIELDS, header_charset=charset) as parser:
            async for chunk in chunks:
                for event in parser.parse(chunk):
                    if isinstance(event, MultipartSegment):
                        part = event
                        if part.filename:
                            raise Problem(415, "This function takes no files.")
                    elif event is not None:
                        data += event
                    else:
                        # A file input with nothing chosen sends an empty part with an empty filename.
                        if data or part.filename is None:
                            pairs.append((part.name, decode(bytes(data), _known_charset(part.charset or charset))))
                        data.clear()
    except ParserLimitReached:
        raise Problem(413, f"A form may have at most {MAX_FIELDS} fields, each with a few short headers.") from None
    except MultipartError as error:
        raise Problem(400, f"The multipart body is malformed or cut short: {error.args[0]}.") from None
    return pairs


def _known_charset(charset: str) -> str:
    if charset != "UTF-8":
        name = normalize_encoding(charset.lower())
        if not charset.isascii() or not charset.isprintable() or aliases.get(name, name) not in _CODECS:
            raise Problem(415, "The charset in Content-Type is unknown. Send the body as UTF-8.")
    return charset


def _unsupported() -> Problem:
    return Problem(415, f"Send the body with a Content-Type of application/json, {URLENCODED} or {MULTIPART}.")


def _too_large(max_body: int) -> Problem:
    return Problem(413, f"The post is too large. This function takes at most {max_body:,} bytes.")
