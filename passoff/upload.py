"""A form field that holds a file."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from io import TextIOWrapper
from typing import IO, Any, TextIO

from pydantic_core import PydanticCustomError, core_schema, from_json, to_json

from passoff.errors import Fail
from passoff.model.messages import _

NOT_TEXT = _("That is not a text file. Save it as plain text or CSV, and send it again.")

open_job_file: ContextVar[Callable[[str], IO[bytes]]] = ContextVar("open_job_file")
"""Opens a file of the running job by its stored name."""


def upload_name(number: int) -> str:
    return f"upload-{number:d}"


def upload_reference(number: int, filename: str, content_type: str, size: int, digest: str) -> str:
    """What stands for a file in a stored form. The digest makes a repeated post's content equal, and no other's."""
    return to_json([number, filename, content_type, size, digest]).decode()


def read_reference(reference: object) -> tuple[int, str, str, int]:
    with suppress(ValueError):
        match from_json(reference) if isinstance(reference, str) else None:
            case [int(number), str(filename), str(content_type), int(size), _digest]:
                return number, filename, content_type, size
    raise PydanticCustomError("passoff_upload", "This must be a file.")


def saved_encoding(content: bytes) -> str | None:
    """None if it is not text."""
    # Only here, so that a process which reads no text file does not carry chardet's tables.
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(content, True, encoding_era=era, max_bytes=len(content) + 1, prefer_superset=True)
    # A tie, as between £ and Ł, goes to the commonest code page.
    best = max(found, key=lambda each: each["confidence"] * (1.1 if each["encoding"] == "Windows-1252" else 1))
    return best["encoding"]


@dataclass(frozen=True)
class Upload:
    filename: str
    """As the sender gave it. It is only data: never use it as a path."""
    content_type: str
    """As the sender gave it."""
    size: int
    _reference: str = field(repr=False)
    _open: Callable[[], IO[bytes]] = field(repr=False, compare=False)

    def open(self) -> IO[bytes]:
        """A seekable binary file. Close it after use."""
        return self._open()

    def text(self, encoding: str | None = None) -> TextIO:
        """The file as text, in whatever encoding it was saved, with `\\n` for each line end. Close it after use.

        A file that is not text fails the job.
        """
        if encoding is None:
            with self.open() as file:
                encoding = saved_encoding(file.read())
        if encoding is None:
            raise Fail(NOT_TEXT)
        return TextIOWrapper(self.open(), encoding)

    @classmethod
    def _read(cls, reference: object) -> "Upload":
        if isinstance(reference, Upload):
            return reference
        number, filename, content_type, size = read_reference(reference)
        opener = open_job_file.get()
        return cls(filename, content_type, size, str(reference), lambda: opener(upload_name(number)))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        as_reference = core_schema.plain_serializer_function_ser_schema(
            lambda upload: upload._reference, when_used="json"
        )
        return core_schema.no_info_plain_validator_function(cls._read, serialization=as_reference)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"type": "string", "format": "binary", "x-upload": True}
