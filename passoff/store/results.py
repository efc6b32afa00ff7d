"""Entries of RQ's result stream, encoded as RQ encodes them."""

import zlib
from base64 import b64decode, b64encode
from typing import Literal, NotRequired, TypedDict

from pydantic_core import to_json

from passoff.model.storage import FileRef

ResultEntry = list[str | bytes]
"""Fields and their values, in turn."""


Crash = Literal["own", "shared", "killed", "worker"]
"""What died: a process with one job; one with many, by itself or by SIGKILL; or its whole worker."""


class Cause(TypedDict):
    """Why Passoff itself ends an attempt or a job."""

    message: str
    result: ResultEntry
    kind: NotRequired[Crash]


def write_value(value_json: bytes) -> bytes:
    return b64encode(value_json)


def read_value(stored: str) -> bytes:
    return b64decode(stored)


def write_traceback(text: str) -> bytes:
    return b64encode(zlib.compress(text.encode(errors="backslashreplace")))


def read_traceback(stored: str) -> str:
    return zlib.decompress(b64decode(stored)).decode()


def failure_entry(text: str) -> ResultEntry:
    return ["type", "2", "exc_string", write_traceback(text)]


def cause_of(message: str) -> Cause:
    return {"message": message, "result": failure_entry(message)}


def crash_of(kind: Crash, message: str) -> Cause:
    return cause_of(message) | {"kind": kind}


def placeholder(uid: str, file: FileRef) -> bytes:
    """What RQ's tools see in place of a large form or result."""
    return to_json({"passoff_file": f"{uid}/{file.name}", "bytes": file.size})
