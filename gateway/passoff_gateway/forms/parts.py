"""Reads a multipart body part by part, so that files never gather in memory."""

from collections.abc import AsyncIterator

from multipart import (  # type: ignore[import-untyped]
    MultipartError,
    MultipartSegment,
    ParserLimitReached,
    PushMultipartParser,
)

from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.names import Pairs, split_name
from passoff_gateway.forms.shape import Shape
from passoff_gateway.forms.text import decode, known_charset, too_large
from passoff_gateway.forms.uploads import Uploads
from passoff_gateway.problems import Problem


class Parts:
    def __init__(self, shape: Shape, uploads: Uploads, charset: str, max_text: int) -> None:
        self._shape, self._uploads, self._charset, self._max_text = shape, uploads, charset, max_text
        self._pairs: Pairs = []
        self.text_size = 0

    async def read(self, chunks: AsyncIterator[bytes], boundary: str) -> Pairs:
        try:
            with PushMultipartParser(boundary, max_segment_count=MAX_FIELDS, header_charset=self._charset) as parser:
                async for chunk in chunks:
                    for event in parser.parse(chunk):
                        if isinstance(event, MultipartSegment):
                            await self._begin(event)
                        elif event is None:
                            await self._end()
                        else:
                            await self._add(bytes(event))
        except ParserLimitReached:
            raise Problem(413, f"A form may have at most {MAX_FIELDS} fields, each with a few short headers.") from None
        except MultipartError as error:
            raise Problem(400, f"The multipart body is malformed or cut short: {error.args[0]}.") from None
        return self._pairs

    async def _begin(self, part: MultipartSegment) -> None:
        self._part, self._text = part, bytearray()
        self._use = "text"
        if part.filename is not None:
            fields = self._shape.at(split_name(part.name, self._shape.fields)[0])
            self._use = "file" if any(field.kind == "file" for field in fields) else "text" if fields else "none"
        self._is_stored = False
        if self._use == "file" and part.filename:
            await self._store()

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
            if self.text_size > self._max_text:
                raise too_large(self._max_text, "bytes besides its files")
            self._text += data

    async def _end(self) -> None:
        """A file input with nothing chosen sends an empty part with an empty filename, which adds nothing."""
        part = self._part
        if self._is_stored:
            content_type = part.content_type or "application/octet-stream"
            self._pairs.append((part.name, await self._uploads.end(part.filename, content_type)))
        elif self._use == "text" and (self._text or part.filename != ""):
            charset = known_charset(part.charset or self._charset)
            try:
                self._pairs.append((part.name, decode(bytes(self._text), charset)))
            except Problem:
                if part.filename is None:
                    raise
                detail = f"The field {part.name!r} takes text, and its file is not {charset} text. Save it as UTF-8."
                raise Problem(400, detail) from None
