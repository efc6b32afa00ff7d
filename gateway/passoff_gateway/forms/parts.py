"""Reads a multipart body part by part, so that files never gather in memory."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from urllib.parse import unquote

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    ParserLimitReached,
    PushMultipartParser,
)

from passoff.model.messages import _
from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.fields import RawField, charset_of
from passoff_gateway.forms.names import split_name
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.text import too_many_fields
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.problems import Problem

_EXTENDED_NAME = re.compile(r";\s*filename\*=utf-8'[\w-]*'([^;\s\"]+)\s*(?:;|$)", re.IGNORECASE)
_ENCODED_WORD = re.compile(r"=\?utf-8\?[bq]\?.*\?=", re.IGNORECASE)


class Parts:
    def __init__(self, shape: Shape, uploads: Uploads, charset: str, max_text: int) -> None:
        self._shape, self._uploads, self._charset, self._max_text = shape, uploads, charset, max_text
        self._fields: list[RawField] = []
        self.text_size = self._count = 0

    async def read(self, chunks: AsyncIterator[bytes], boundary: str) -> list[RawField]:
        try:
            # A later part may name the charset, so headers are kept as bytes.
            with PushMultipartParser(boundary, max_segment_count=MAX_FIELDS, header_charset="latin-1") as parser:
                async for chunk in chunks:
                    for event in parser.parse(chunk):
                        if isinstance(event, MultipartSegment):
                            await self._begin(event)
                        elif event is None:
                            await self._end()
                        else:
                            await self._add(bytes(event))
        except ParserLimitReached:
            if self._count >= MAX_FIELDS:
                raise too_many_fields() from None
            raise Problem(413, "A part has too many headers, or one that is too long.") from None
        except MultipartError as error:
            raise Problem(400, f"The multipart body is malformed or cut short: {error.args[0]}.") from None
        return self._fields

    async def _begin(self, part: MultipartSegment) -> None:
        self._part, self._text, self._is_stored = part, bytearray(), False
        self._count += 1
        self._name = _plain_words(part.name)
        self._filename, self._use = self._filename_of(part), "text"
        encoding = part.header("Content-Transfer-Encoding", "binary").lower()
        is_encoded = encoding not in ("binary", "8bit", "7bit")
        if self._filename is None and not is_encoded:
            return
        name = self._name.decode(charset_of(self._fields, self._charset), "replace")
        shapes = self._shape.at(split_name(name, self._shape.names)[0])
        if shapes and is_encoded:
            raise Problem(415, "A part has a Content-Transfer-Encoding, such as base64. Send its bytes as they are.")
        self._use = "file" if any(shape.kind == "file" for shape in shapes) else "text" if shapes else "none"
        if self._use == "file" and self._filename:
            await self._store()

    def _filename_of(self, part: MultipartSegment) -> str | None:
        """RFC 7578 has only `filename`, but .NET puts the real name in `filename*`."""
        if extended := _EXTENDED_NAME.search(part["Content-Disposition"]):
            return unquote(extended[1])
        if part.filename is None:
            return None
        return _plain_words(part.filename).decode(charset_of(self._fields, self._charset), "replace")

    async def _store(self) -> None:
        await self._uploads.begin()
        self._is_stored = True

    async def _add(self, data: bytes) -> None:
        if self._use == "file":
            if not self._is_stored:
                await self._store()
            await self._uploads.write(data)
        elif self._use == "text":
            self.text_size += len(data)
            if self.text_size > (most := self._max_text):
                raise Problem(
                    413,
                    _(
                        "The post is too large. This function takes at most {limit:,} bytes besides its files.",
                        limit=most,
                    ),
                )
            self._text += data

    async def _end(self) -> None:
        """A file input with nothing chosen sends an empty part with an empty filename, which adds nothing."""
        part, filename = self._part, self._filename
        if self._is_stored:
            upload = await self._uploads.end(filename or "", part.content_type or "application/octet-stream")
            self._fields.append(RawField(self._name, upload))
        elif self._use == "text" and (self._text or filename != ""):
            self._fields.append(RawField(self._name, bytes(self._text), part.charset, is_file=filename is not None))


def _plain_words(parameter: str) -> bytes:
    """.NET writes a name that is not ASCII as mail does."""
    if _ENCODED_WORD.fullmatch(parameter):
        with suppress(HeaderParseError, UnicodeError, LookupError):
            return str(make_header(decode_header(parameter))).encode()
    return parameter.encode("latin-1")
