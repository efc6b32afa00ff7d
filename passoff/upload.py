"""A form field that holds a file."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import IO, Any

from pydantic_core import core_schema, from_json, to_json

open_job_file: ContextVar[Callable[[str], IO[bytes]]] = ContextVar("open_job_file")
"""Opens a file of the running job by its stored name."""


def upload_name(number: int) -> str:
    return f"upload-{number:d}"


def upload_reference(number: int, filename: str, content_type: str, size: int, digest: str) -> str:
    """What stands for a file in a stored form. The digest makes a repeated post's content equal, and no other's."""
    return to_json([number, filename, content_type, size, digest]).decode()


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

    @classmethod
    def _read(cls, reference: object) -> "Upload":
        if isinstance(reference, Upload):
            return reference
        match from_json(reference) if isinstance(reference, str) else None:
            case [int(number), str(filename), str(content_type), int(size), _]:
                opener = open_job_file.get()
                return cls(filename, content_type, size, str(reference), lambda: opener(upload_name(number)))
        raise ValueError("This must be a file.")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        as_reference = core_schema.plain_serializer_function_ser_schema(
            lambda upload: upload._reference, when_used="json"
        )
        return core_schema.no_info_plain_validator_function(cls._read, serialization=as_reference)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"type": "string", "format": "binary", "x-upload": True}
