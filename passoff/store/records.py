"""Job and result records, written by RQ's own code."""

import zlib
from base64 import b64decode
from datetime import UTC, datetime
from functools import lru_cache
from math import ceil
from typing import Any, cast

from pydantic_core import from_json, to_json
from redis import Redis
from rq.job import Job
from rq.results import Result

from passoff.model.spec import FunctionSpec

DEFAULT_PRIORITY = 5
IGNORABLE = 10
"""The level below every priority."""

# These objects only format records, but RQ's constructors insist on a connection.
_NO_CONNECTION = cast(Redis, object())


class _Verbatim:
    """An RQ serializer for values that are JSON already."""

    @staticmethod
    def dumps(value: bytes) -> bytes:
        return value


def millis(seconds: float) -> int:
    return ceil(seconds * 1000)


def level_of(priority: int, ignorable: bool) -> int:
    return IGNORABLE if ignorable else priority


def origin_of(queue: str, level: int) -> str:
    """The RQ queue for one priority of a queue."""
    if level == IGNORABLE:
        return f"{queue}.ignorable"
    return queue if level == DEFAULT_PRIORITY else f"{queue}.p{level}"


@lru_cache(maxsize=1024)
def _shared_fields(function: str, origin: str, timeout: float, keep: float) -> dict[str, Any]:
    job = Job(connection=_NO_CONNECTION)
    job.data = b""
    # RQ's default description would show the posted values wherever the job is listed or logged.
    job.description, job.origin, job.timeout = function, origin, ceil(timeout)
    job.result_ttl = job.failure_ttl = ceil(keep)
    return job.to_dict() | {"status": "queued"}


def job_record(spec: FunctionSpec, origin: str, form_json: bytes, now: float) -> dict[str, Any]:
    """The fields of a new job's hash."""
    call = b'["%b",null,[%b],{}]' % (spec.name.encode(), form_json)
    meta = {"current_step": 0, "updated_at": iso(now), "total_steps": spec.steps, "message": None}
    # A small window: zlib spends longer setting up the default one than compressing a form.
    packer = zlib.compressobj(1, wbits=10, memLevel=2)
    data = packer.compress(call) + packer.flush()
    return _shared_fields(spec.name, origin, spec.timeout, spec.keep) | {"data": data, "meta": to_json(meta)}


def read_form(payload: bytes) -> Any:
    return from_json(zlib.decompress(payload))[2][0]


def _result(kind: Result.Type, **fields: Any) -> dict[str, Any]:
    result = Result("", kind, _NO_CONNECTION, **fields)
    result.serializer = _Verbatim  # type: ignore[assignment]
    if result.return_value is None:
        result.return_value = b"null"
    return result.serialize()


def success_record(value_json: bytes, **execution: Any) -> dict[str, Any]:
    return _result(Result.Type.SUCCESSFUL, return_value=value_json, **execution)


def failure_record(traceback: str, **execution: Any) -> dict[str, Any]:
    record = _result(Result.Type.FAILED, exc_string=traceback.encode(errors="backslashreplace").decode(), **execution)
    del record["return_value"]
    return record


def cause_of(message: str) -> dict[str, Any]:
    """Why a process died, in the form in which the scripts record it."""
    return {"message": message, "result": failure_record(message)}


def read_result(stored: str) -> Any:
    return from_json(b64decode(stored))


def read_traceback(stored: str) -> str:
    return zlib.decompress(b64decode(stored)).decode()


def iso(seconds: float) -> str:
    whole, part = divmod(round(seconds * 1000), 1000)
    return f"{_iso_second(whole)}.{part:03}Z"


@lru_cache(maxsize=4096)
def _iso_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]
